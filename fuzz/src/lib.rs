//! What the fuzz targets share: the module in memory, and the laws that every call must keep.

use std::cell::RefCell;

use support::mistakes::{Dice, POLICIES, check_is_civil, may_last};
pub use support::{Memory, Reply, SECOND, START, Session, Stored, Value, mistakes, split};

/// Runs `case` with no keys. The module is reused, since building one reads the zone database.
pub fn with_memory(case: impl FnOnce(&mut Memory)) {
    thread_local!(static MEMORY: RefCell<Memory> = RefCell::default());
    MEMORY.with_borrow_mut(|memory| {
        memory.now = START;
        memory.keys.clear();
        memory.configure(POLICIES.as_bytes()).expect("good policies");
        case(memory);
    });
}

/// Makes a call, and checks that an error changes nothing and that a written key will expire
/// unless it knows its customer.
pub fn lawful_call(memory: &mut Memory, words: &[impl AsRef<[u8]>]) -> Reply {
    let now = memory.now / 1_000;
    memory.keys.retain(|_, stored| stored.expiry.is_none_or(|last| last >= now));
    let before = memory.keys.clone();
    let reply = memory.call(&words.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    check_is_civil(&reply);
    if let Reply::Error(text) = &reply {
        assert_eq!(memory.keys, before, "{text}");
    }
    for (_, written) in memory.keys.iter().filter(|(key, now)| before.get(*key) != Some(now)) {
        let may_last = matches!(&written.value, Value::String(bytes) if may_last(bytes));
        assert!(written.expiry.is_some() || may_last, "{written:?}");
    }
    reply
}

/// The fuzzer's bytes, read as choices. Past their end every choice is the first.
pub struct Input<'a>(pub &'a [u8]);

impl Input<'_> {
    /// Leaves the clock, or steps it either way by anything from a microsecond to a year.
    pub fn step_clock(&mut self, memory: &mut Memory) {
        let step = self.one_of(&[0, 1, 1_000, SECOND, 600 * SECOND, 123_456 * SECOND]);
        let step = step as i64 * (self.roll(256) as i64 - 32);
        memory.now = memory.now.saturating_add_signed(step).clamp(START / 2, START * 2);
    }
}

impl Dice for Input<'_> {
    fn roll(&mut self, bound: usize) -> usize {
        self.0.split_off_first().map_or(0, |byte| usize::from(*byte) % bound)
    }
}
