//! When keys expire, and that time as text for replication.
//!
//! A key expires on the whole second after it is full. So a key that is used a few times a second
//! is not deleted and made again between calls, a busy log's expiry rarely has to be sent, and
//! keys share their expiry's text, which would otherwise cost 3% of each call to make and free.

use super::api::{OwnedWord, RedisModuleString};
use crate::units::{Instant, Span};

/// Every second of the coming hour has a slot of its own.
const SLOTS: usize = 4_096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Expiry {
    second: u64,
}

impl Expiry {
    pub fn after(full_at: Instant) -> Self {
        Self { second: full_at.micros().div_ceil(Span::SECOND.micros()) }
    }

    pub fn millis(self) -> u64 {
        self.second * 1_000
    }
}

pub struct Texts(Box<[Option<(Expiry, OwnedWord)>]>);

impl Default for Texts {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| None).collect())
    }
}

impl Texts {
    /// The expiry in Unix milliseconds, as a string that lives at least until the next call.
    #[inline]
    pub fn get(&mut self, expiry: Expiry) -> *mut RedisModuleString {
        match &mut self.0[expiry.second as usize % SLOTS] {
            Some((known, text)) if *known == expiry => text.as_ptr(),
            slot => slot.insert((expiry, OwnedWord::number(expiry.millis()))).1.as_ptr(),
        }
    }
}
