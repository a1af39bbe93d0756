//! Any text as a rule. One that `RL.CHECK` takes must mean the same as a command.

#![no_main]

use ratelimit_fuzz::{Reply, lawful_call, with_memory};

libfuzzer_sys::fuzz_target!(|rule: &[u8]| with_memory(|memory| {
    let checked = lawful_call(memory, &[b"RL.CHECK", &b"checked"[..], rule, b"1"]);
    let words: Vec<_> = rule.split(u8::is_ascii_whitespace).filter(|w| !w.is_empty()).collect();
    // A single word is the name of a policy.
    let [family, arguments @ ..] = &words[..] else { return };
    if arguments.is_empty() {
        return;
    }
    let command = [b"RL.", *family].concat();
    let direct = lawful_call(memory, &[&[&command[..], b"direct"], arguments].concat());
    if !matches!(checked, Reply::Error(_)) {
        assert_eq!(checked.five(), direct.five());
        assert_eq!(memory.get("checked"), memory.get("direct"));
    }
}));
