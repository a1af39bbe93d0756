//! Any text as `ratelimit.policies`. It is taken whole, or it leaves the old policies in force.

#![no_main]

use ratelimit_fuzz::mistakes::check_is_civil;
use ratelimit_fuzz::{Reply, Session, lawful_call, with_memory};

libfuzzer_sys::fuzz_target!(|text: &[u8]| with_memory(|memory| {
    if let Err(complaint) = memory.configure(text) {
        check_is_civil(&Reply::Error(complaint));
        return memory.check("RL.CHECK k free 1", "0 3 2 0 334 [[0 3 2 0 334]]");
    }
    let text = str::from_utf8(text).expect("policies are text").trim_start_matches('\u{feff}');
    for (name, rule) in text.split([';', '\n', '\r']).filter_map(|entry| entry.split_once(':')) {
        let by_name = lawful_call(memory, &["RL.CHECK_RO", "k", name.trim_ascii(), "1"]);
        assert_eq!(by_name, lawful_call(memory, &["RL.CHECK_RO", "k", rule, "1"]));
    }
}));
