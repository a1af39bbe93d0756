//! Lends the engine the keys of a call, safely beside other modules.
//!
//! A handle points into its key's value, and so do we. But another module's listener can delete any
//! key, and the server runs listeners in the middle of our call:
//!
//! | when we | the event is |
//! |---|---|
//! | open a key that has just expired, or for reading one that is missing | `expired`, `keymiss` |
//! | create or delete a key | `new`, and the server's own event for keys |
//! | announce a write | `set` and the like |
//!
//! So none of these may happen while another key is open. Opening a key that exists is safe, and
//! so is changing a string in place. [`open_several`] sees to the first row, and [`super::commit`] to
//! the others.

use std::{ptr, slice};

use arrayvec::ArrayVec;

use super::api::Arg;
use super::call::Call;
use super::commit::commit;
use super::key::{Contents, READ, READ_AND_WRITE, ServerKey};
use crate::error::Result;
use crate::keyspace::{Key, Keyspace, MAX_KEYS, Value, Write};

impl Keyspace for Call<'_> {
    type Arg = Arg;
    type Key = ServerKey;

    fn read<'n, T>(
        &mut self,
        names: impl ExactSizeIterator<Item = Option<&'n Arg>>,
        look: impl FnOnce(&[ServerKey]) -> Result<T>,
    ) -> Result<T> {
        self.with_keys(names, READ, |keys| look(keys))
    }

    fn glance<T>(&mut self, name: &Arg, look: impl FnOnce(&ServerKey) -> Result<T>) -> Result<T> {
        // SAFETY: it is the only key, and is dropped within the call.
        unsafe { ServerKey::closed(self.context(), name.as_ptr()).glance(look) }
    }

    #[inline(always)]
    fn update<'n, T>(
        &mut self,
        names: impl ExactSizeIterator<Item = Option<&'n Arg>>,
        writes: &mut [Write],
        decide: impl FnOnce(&[ServerKey], &mut [Write]) -> Result<T>,
    ) -> Result<T> {
        self.with_keys(
            names,
            READ_AND_WRITE,
            #[inline(always)]
            |keys| {
                let decided = decide(keys, writes)?;
                // SAFETY: the keys were opened for writing, and nothing has touched one since.
                unsafe { commit(self.host, keys, writes) }.map(|()| decided)
            },
        )
    }
}

impl Call<'_> {
    /// Lends `work` the keys, open. Of several keys, those that are missing are left closed.
    #[inline(always)]
    fn with_keys<'n, T>(
        &self,
        mut names: impl ExactSizeIterator<Item = Option<&'n Arg>>,
        mode: u32,
        work: impl FnOnce(&mut [ServerKey]) -> T,
    ) -> T {
        // SAFETY: the keys are dropped before this function returns, within the call.
        let closed = |name: Option<&Arg>| unsafe {
            ServerKey::closed(self.context(), name.map_or(ptr::null_mut(), Arg::as_ptr))
        };
        if names.len() == 1 {
            let mut only = closed(names.next().flatten());
            if !only.name.is_null() {
                // SAFETY: it is the only key, and the engine can reach no other while it is lent.
                unsafe { only.open(mode) };
            }
            return work(slice::from_mut(&mut only));
        }
        let mut keys = ArrayVec::<_, MAX_KEYS>::new();
        keys.extend(names.map(closed));
        open_several(&mut keys, mode);
        work(&mut keys)
    }
}

/// Opens each key alone, again and again, until a whole round finds none newly missing. No listener
/// has run in that round, so the keys that it found still exist, and can be open together.
fn open_several(keys: &mut [ServerKey], mode: u32) {
    let mut missing: u64 =
        (0..keys.len()).map(|index| u64::from(keys[index].name.is_null()) << index).sum();
    let (mut before_round, mut last) = (!missing, None);
    while before_round != missing {
        before_round = missing;
        for index in (0..keys.len()).filter(|index| before_round >> index & 1 == 0) {
            if let Some(last) = last.replace(index) {
                keys[last].close();
            }
            // SAFETY: every key is closed.
            unsafe { keys[index].open(mode) };
            if !keys[index].exists() {
                missing |= 1 << index;
                keys[index].close();
            }
        }
    }
    for index in (0..keys.len()).filter(|index| missing >> index & 1 == 0 && Some(*index) != last) {
        // SAFETY: the key is closed and exists, so opening it runs no listener.
        unsafe { keys[index].open(mode) };
    }
}

impl Key for ServerKey {
    #[inline]
    fn value(&self) -> Value<'_> {
        match self.contents {
            Contents::Missing => Value::Missing,
            // SAFETY: the key is open, so its buffer is live. Changing or closing it needs `&mut`.
            Contents::String(bytes) => Value::String(unsafe { &*bytes }),
            Contents::SortedSet => Value::SortedSet(self),
            Contents::Other => Value::Other,
        }
    }

    fn expiry(&self) -> Option<u64> {
        self.expires_at()
    }
}
