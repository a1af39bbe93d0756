//! Runs of mistyped calls, under a clock that jumps. Whatever they store must read back.

#![no_main]

use ratelimit_fuzz::mistakes::{check_expiry, mistyped_call};
use ratelimit_fuzz::{Input, Session, lawful_call, with_memory};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| with_memory(|memory| {
    let mut input = Input(bytes);
    while !input.0.is_empty() {
        input.step_clock(memory);
        lawful_call(memory, &mistyped_call(&mut input));
        check_expiry(&memory.run("RL.INSPECT k VERBOSE"));
    }
}));
