//! A cache of expiries as the server's strings, for replication. Making and freeing such a string
//! would cost 3% of a call, and many keys expire in the same second.

use super::api::{OwnedArg, RedisModuleString};
use crate::keyspace::Expiry;

/// One for each second of the next four minutes. More would not stay in the processor's cache.
const SLOTS: usize = 256;

pub struct Texts(Box<[Option<(Expiry, OwnedArg)>]>);

impl Default for Texts {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| None).collect())
    }
}

impl Texts {
    /// The expiry in Unix milliseconds, as a string that lives at least until the next call.
    #[inline(always)]
    pub fn get(&mut self, expiry: Expiry) -> *mut RedisModuleString {
        match &mut self.0[expiry.seconds() as usize % SLOTS] {
            Some((known, text)) if *known == expiry => text.as_ptr(),
            slot => fill(slot, expiry),
        }
    }
}

#[cold]
fn fill(slot: &mut Option<(Expiry, OwnedArg)>, expiry: Expiry) -> *mut RedisModuleString {
    slot.insert((expiry, OwnedArg::number(expiry.millis()))).1.as_ptr()
}
