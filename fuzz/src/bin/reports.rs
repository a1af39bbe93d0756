//! Any words for `RL.EVENTS`, `RL.USAGE` and `RL.TOP`, with a key of the fuzzer's to report on.

#![no_main]

use ratelimit_fuzz::mistakes::Dice;
use ratelimit_fuzz::{Input, Reply, Session, lawful_call, with_memory};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| with_memory(|memory| {
    let mut input = Input(bytes);
    let command = input.one_of(&["RL.EVENTS", "RL.USAGE", "RL.TOP"]);
    let latest = memory.run("RL.EVENTS $").items()[0].bytes().to_vec();
    input.step_clock(memory);
    memory.call(&[b"RL.CHECK", &input.noise(), b"free", b"4"]);

    // No fuzzer would guess a live cursor, so `@` stands for the one before that refusal.
    let arguments = input.0.split(|byte| *byte == b' ');
    let arguments = arguments.map(|word| if word == b"@" { &latest } else { word });
    let words: Vec<_> = [command.as_bytes()].into_iter().chain(arguments).collect();
    if let Reply::Array(rows) = lawful_call(memory, &words) {
        assert!(rows.len() <= 3_600);
    }
}));
