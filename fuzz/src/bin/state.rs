//! Every kind of stored state, damaged, and then read by any command.

#![no_main]

use ratelimit_fuzz::mistakes::{
    CUSTOMERS, Dice, VERSION_1, WRITES, damage, from_hex, mistyped_call, numbered,
};
use ratelimit_fuzz::{Input, Session, Stored, Value, lawful_call, with_memory};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| with_memory(|memory| {
    let mut input = Input(bytes);
    if input.roll(5) == 1 {
        memory.set("k", &from_hex(input.one_of(VERSION_1)));
    }
    for _ in 0..input.roll(5) {
        memory.run(input.one_of(CUSTOMERS));
    }
    let write = input.one_of(WRITES);
    for call in 0..input.roll(80) {
        memory.now += 1_000;
        memory.run(&numbered(write, call));
    }
    while !input.0.is_empty() {
        if let Some(stored) = memory.keys.get_mut(&b"k"[..]) {
            spoil(stored, &mut input);
        }
        input.step_clock(memory);
        lawful_call(memory, &mistyped_call(&mut input));
    }
}));

fn spoil(stored: &mut Stored, input: &mut Input) {
    match (input.roll(4), &mut stored.value) {
        (0, _) => {}
        (1, _) => stored.expiry = input.one_of(&[None, Some(i64::MAX as u64)]),
        (_, Value::String(bytes)) => (0..=input.roll(4)).for_each(|_| damage(bytes, input)),
        (_, Value::SortedSet(members)) => {
            let member = input.one_of(&[&b"\xC1S"[..], b":ann", b":bob", b"stranger"]);
            let score = i64::from_le_bytes(std::array::from_fn(|_| input.roll(256) as u8));
            members.insert(member.into(), score >> input.roll(64));
        }
    }
}
