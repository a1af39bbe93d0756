//! All that the engine needs from a database: to look at keys, and to commit what it has drafted.

use std::slice;

use arrayvec::ArrayVec;

use crate::error::Result;
use crate::stored::{Draft, WriteKind};
use crate::units::{Instant, Span, round_up};

/// The most keys that a call can have open.
pub const MAX_KEYS: usize = 64;

/// Keys are only ever lent, all those of a call together, and the keyspace is borrowed meanwhile.
/// So nothing can touch a key between the engine's look at it and the commit.
///
/// A name of `None` is lent as a missing key, and must get no write. Other names must differ.
pub trait Keyspace {
    /// One argument of the call.
    type Arg: AsRef<[u8]> + 'static;
    type Key: Key;

    fn read<'n, T>(
        &mut self,
        names: impl ExactSizeIterator<Item = Option<&'n Self::Arg>>,
        look: impl FnOnce(&[Self::Key]) -> Result<T>,
    ) -> Result<T>;

    /// Reads a key that may be somebody else's, and leaves even its encoding as it was.
    fn glance<T>(
        &mut self,
        name: &Self::Arg,
        look: impl FnOnce(&Self::Key) -> Result<T>,
    ) -> Result<T> {
        self.read([Some(name)].into_iter(), |keys| look(&keys[0]))
    }

    /// Lends the keys to `decide`, and commits the `writes` that it fills in: all of them or, after
    /// an error, none.
    fn update<'n, T>(
        &mut self,
        names: impl ExactSizeIterator<Item = Option<&'n Self::Arg>>,
        writes: &mut [Write],
        decide: impl FnOnce(&[Self::Key], &mut [Write]) -> Result<T>,
    ) -> Result<T>;

    /// As [`Self::update`], for the one key `name`. `write` is a buffer, and is left clear.
    fn update_one<T>(
        &mut self,
        name: &Self::Arg,
        write: &mut Write,
        decide: impl FnOnce(&Self::Key, &mut Write) -> Result<T>,
    ) -> Result<T> {
        let (names, writes) = ([Some(name)].into_iter(), slice::from_mut(write));
        let result = self.update(names, writes, |keys, writes| decide(&keys[0], &mut writes[0]));
        write.clear();
        result
    }
}

pub trait Key {
    fn value(&self) -> Value<'_>;

    /// In Unix milliseconds. A key lives through that whole millisecond.
    fn expiry(&self) -> Option<u64>;
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Missing,
    String(&'a [u8]),
    SortedSet(&'a dyn SortedSet),
    Other,
}

/// Each method takes O(log n), and O(1) more for each score that it visits.
pub trait SortedSet {
    fn size(&self) -> u64;

    fn score(&self, member: &[u8]) -> Option<f64>;

    /// Visits scores from the lowest up, for as long as `visit` returns true.
    fn ascend(&self, visit: &mut dyn FnMut(f64) -> bool);

    /// Likewise from the highest down.
    fn descend(&self, visit: &mut dyn FnMut(f64) -> bool);

    /// The score of the member at `rank`, from 0 for the lowest.
    fn score_at(&self, rank: u64) -> Result<Option<f64>>;

    fn count_above(&self, score: i64) -> Result<u64>;
}

/// What is to become of one key.
#[derive(Default)]
pub struct Write {
    pub change: Option<Change>,
    pub draft: Draft,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    /// The string that the draft holds.
    String(WriteKind, Option<Expiry>),
    Members(Box<Members>),
    Delete,
}

/// Changes to a sorted set, in this order. They never leave it empty.
#[derive(Debug, PartialEq, Eq)]
pub struct Members {
    /// So many are removed, from rank 1 up.
    pub swept: u64,
    pub removed: Option<Vec<u8>>,
    pub added: ArrayVec<(i64, Vec<u8>), 2>,
    /// In Unix milliseconds.
    pub expiry: u64,
}

impl Write {
    /// The bytes of a string that it writes.
    pub fn size(&self) -> usize {
        if let Some(Change::String(kind, _)) = self.change { self.draft.size(kind) } else { 0 }
    }

    pub fn clear(&mut self) {
        self.change = None;
        self.draft.recycle();
    }
}

/// When a string expires: on the first whole second at which all in it has lapsed.
///
/// So a key that is used a few times a second is not deleted and made again between calls, and
/// most writes have an expiry that was seen before, which is cheaper to replicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry(u64);

impl Expiry {
    /// `None` for [`Instant::NEVER`].
    pub fn after(lapses_at: Instant) -> Option<Self> {
        (lapses_at != Instant::NEVER)
            .then_some(Self(round_up(lapses_at.micros(), Span::SECOND.micros())))
    }

    pub fn seconds(self) -> u64 {
        self.0
    }

    pub fn millis(self) -> u64 {
        self.0 * 1_000
    }
}
