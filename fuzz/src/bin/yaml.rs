//! Any bytes as a policy file in YAML. It is taken, or refused with a short, printable error.

#![no_main]

use std::{env, fs, process};

use ratelimit::internal::{Instant, Module};
use ratelimit_fuzz::Reply;
use ratelimit_fuzz::mistakes::check_is_civil;

thread_local!(static MODULE: Module = Module::default());

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let path = env::temp_dir().join(format!("ratelimit-fuzz-{}.yaml", process::id()));
    fs::write(&path, text).unwrap();
    let loaded = MODULE.with(|module| module.load_policies(&path, Instant::EPOCH));
    fs::remove_file(&path).unwrap();
    if let Err(error) = loaded {
        check_is_civil(&Reply::Error(error.to_string()));
    }
});
