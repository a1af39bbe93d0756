//! Any text as a plan. The canonical text of one that is taken must mean the same, and so must a
//! single limit as a command.

#![no_main]

use ratelimit_fuzz::{Reply, Session, lawful_call, with_memory};

libfuzzer_sys::fuzz_target!(|plan: &[u8]| with_memory(|memory| {
    let mut take = |key: &[u8], plan: &[u8]| {
        lawful_call(memory, &[b"RL.TAKE", key, plan, b"ID", b"job", b"VERBOSE"])
    };
    let typed = take(b"typed", plan);
    if matches!(typed, Reply::Error(_)) {
        return;
    }
    let limits = typed.field("limits").items();
    let rules: Vec<_> = limits.iter().map(|limit| limit.field("rule").to_string()).collect();
    let canonical = take(b"canonical", rules.join(", ").as_bytes());
    assert_eq!(canonical.items()[..14], typed.items()[..14], "{rules:?}");
    assert_eq!(memory.get("canonical"), memory.get("typed"));

    // A key keeps an assigned plan as text, which must read back as the same limits.
    if lawful_call(memory, &[b"RL.ASSIGN", &b"assigned"[..], b"api", plan]).to_string() == "OK" {
        let assigned = memory.run("RL.TAKE assigned api ID job VERBOSE");
        assert_eq!(assigned.items()[..14], typed.items()[..14], "{rules:?}");
    }

    // In a command, ANCHOR is the call's, which is only for months.
    if let [rule] = &rules[..]
        && !rule.starts_with("LEASE")
        && (!rule.contains(" ANCHOR ")
            || rule.split(' ').nth(2).is_some_and(|period| period.ends_with("mo")))
    {
        let call = format!("RL.{} ID job", rule.replacen(' ', " direct ", 1));
        lawful_call(memory, &call.split(' ').collect::<Vec<_>>()).five();
        assert_eq!(memory.get("direct"), memory.get("typed"));
    }
}));
