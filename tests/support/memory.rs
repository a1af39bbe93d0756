//! The module over a keyspace in memory, for tests and fuzzing that need millions of calls.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};

use ratelimit::internal::{
    self, Change, Client, Error, Held, Id, Instant, Key, Keyspace, Module, Output, SortedSet,
    Standing, Write, WriteKind,
};

use crate::reply::{Reply, START, Session, split};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    String(Vec<u8>),
    SortedSet(BTreeMap<Vec<u8>, i64>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub value: Value,
    /// In Unix milliseconds. As in a server, the key lives through that millisecond.
    pub expiry: Option<u64>,
}

pub type Keys = BTreeMap<Vec<u8>, Stored>;

/// It cannot hold a reply, so `BLOCK` behaves as it does in `MULTI`.
pub struct Memory {
    /// The clock, in Unix microseconds.
    pub now: u64,
    pub keys: Keys,
    pub module: Module,
}

impl Default for Memory {
    fn default() -> Self {
        Self { now: START, keys: Keys::new(), module: Module::default() }
    }
}

impl Memory {
    /// Sets `ratelimit.policies`.
    pub fn configure(&mut self, text: &[u8]) -> Result<(), String> {
        self.module
            .configure(text, Instant::from_micros(self.now))
            .map_err(|error| error.to_string())
    }

    /// Stores a string with no expiry.
    pub fn set(&mut self, key: &str, bytes: &[u8]) {
        self.keys.insert(key.into(), Stored { value: Value::String(bytes.into()), expiry: None });
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        match &self.keys.get(key.as_bytes())?.value {
            Value::String(bytes) => Some(bytes),
            Value::SortedSet(_) => None,
        }
    }

    /// Runs `line` until it opens the key `faulty`, and counts the parts of a reply that it has sent.
    pub fn parts_sent_before_a_panic_on(&mut self, faulty: &str, line: &str) -> usize {
        let words: Vec<_> = split(line).into_iter().map(Vec::from).collect();
        let mut call = Call { faulty: Some(faulty.into()), ..Call::new(self.now, &mut self.keys) };
        let ended = panic::catch_unwind(AssertUnwindSafe(|| self.module.call(&mut call, &words)));
        assert!(ended.is_err(), "{line} did not open {faulty}");
        call.parts.into_inner().len()
    }
}

impl Session for Memory {
    fn call(&mut self, words: &[&[u8]]) -> Reply {
        let now = self.now;
        for word in words {
            if self
                .keys
                .get(*word)
                .is_some_and(|stored| stored.expiry.is_some_and(|last| last < now / 1_000))
            {
                self.keys.remove(*word);
            }
        }
        let mut call = Call::new(now, &mut self.keys);
        let result = self
            .module
            .call(&mut call, &words.iter().map(|word| word.to_vec()).collect::<Vec<_>>());
        let mut parts = call.parts.into_inner().into_iter();
        let reply =
            result.map_or_else(|error| Reply::Error(error.to_string()), |()| assemble(&mut parts));
        assert!(parts.next().is_none(), "a call sends exactly one reply");
        reply
    }
}

struct Call<'a> {
    now: u64,
    keys: &'a mut Keys,
    parts: RefCell<Vec<Part>>,
    /// A key that panics when it is opened.
    faulty: Option<Vec<u8>>,
}

impl<'a> Call<'a> {
    fn new(now: u64, keys: &'a mut Keys) -> Self {
        Self { now, keys, parts: RefCell::default(), faulty: None }
    }
}

enum Part {
    Array(usize),
    Whole(Reply),
}

fn assemble(parts: &mut impl Iterator<Item = Part>) -> Reply {
    match parts.next().expect("a complete reply") {
        Part::Array(len) => Reply::Array((0..len).map(|_| assemble(parts)).collect()),
        Part::Whole(reply) => reply,
    }
}

impl Output for Call<'_> {
    fn array(&self, len: usize) {
        self.parts.borrow_mut().push(Part::Array(len));
    }

    fn map(&self, pairs: usize) {
        self.array(2 * pairs);
    }

    fn integer(&self, value: i64) {
        self.parts.borrow_mut().push(Part::Whole(Reply::Integer(value)));
    }

    fn bytes(&self, value: &[u8]) {
        self.parts.borrow_mut().push(Part::Whole(Reply::Bytes(value.into())));
    }

    fn error(&self, error: &Error) {
        self.parts.borrow_mut().push(Part::Whole(Reply::Error(error.to_string())));
    }

    fn ok(&self) {
        self.bytes(b"OK");
    }

    fn null(&self) {
        self.parts.borrow_mut().push(Part::Whole(Reply::Null));
    }
}

impl Client for Call<'_> {
    fn now(&self) -> Instant {
        Instant::from_micros(self.now)
    }

    fn user(&self) -> Option<Vec<u8>> {
        None
    }

    fn can_hold(&self) -> bool {
        false
    }

    fn hold(&self, _: &Self::Arg, reply: Held) {
        panic!("{reply:?} was held although it cannot be");
    }

    fn refuse_held(&self, _: &Self::Arg, _: Instant) {}

    fn cancel_held(&self, _: &Self::Arg, _: Id) {}

    fn departed(&self, _: &Self::Arg) -> Vec<Id> {
        Vec::new()
    }

    fn forget_departed(&self, _: &Self::Arg, _: &[Id]) {}

    fn has_line(&self, _: &Self::Arg) -> bool {
        false
    }

    fn wake_line(&self, _: &Self::Arg) {}

    fn cancel_in_line(&self, _: &Self::Arg, _: Id) -> bool {
        false
    }

    fn standing(&self) -> Option<Standing> {
        None
    }

    fn stay_in_line(&self, _: Instant) {}
}

impl Keyspace for Call<'_> {
    type Arg = Vec<u8>;
    type Key = Lent;

    fn read<'n, T>(
        &mut self,
        names: impl ExactSizeIterator<Item = Option<&'n Self::Arg>>,
        look: impl FnOnce(&[Lent]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.update(names, &mut [], |keys, _| look(keys))
    }

    fn update<'n, T>(
        &mut self,
        names: impl ExactSizeIterator<Item = Option<&'n Self::Arg>>,
        writes: &mut [Write],
        decide: impl FnOnce(&[Lent], &mut [Write]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let names: Vec<_> = names.collect();
        assert!(self.faulty.as_ref().is_none_or(|key| !names.contains(&Some(key))), "a faulty key");
        let mut keys: Vec<_> =
            names.iter().map(|name| Lent(name.and_then(|name| self.keys.remove(name)))).collect();
        let decided = decide(&keys, writes);
        if decided.is_ok() {
            keys.iter_mut().zip(&*writes).for_each(|(key, write)| key.commit(write));
        }
        for (name, key) in names.into_iter().zip(keys) {
            if let Some(stored) = key.0 {
                self.keys.insert(name.expect("only a named key is written").clone(), stored);
            }
        }
        decided
    }
}

/// A key taken out of the keyspace for the length of a call.
struct Lent(Option<Stored>);

impl Lent {
    fn commit(&mut self, Write { change, draft }: &Write) {
        let Some(change) = change else { return };
        let ranked = self.ranked();
        self.0 = match (change, self.0.take().map(|stored| stored.value)) {
            (Change::Delete, _) => None,
            (Change::String(WriteKind::Whole, expiry), _) => Some(Stored {
                value: Value::String(draft.head.clone()),
                expiry: expiry.map(|expiry| expiry.millis()),
            }),
            (Change::String(WriteKind::Patches, expiry), Some(Value::String(mut value))) => {
                for (offset, bytes) in [(0, &draft.head[..])].into_iter().chain(draft.runs()) {
                    value[offset..][..bytes.len()].copy_from_slice(bytes);
                }
                Some(Stored {
                    value: Value::String(value),
                    expiry: expiry.map(|expiry| expiry.millis()),
                })
            }
            (Change::String(..), _) => panic!("a patch to a key that holds no string"),
            (Change::Members(change), _) => {
                let swept = |rank: usize| (1..=change.swept as usize).contains(&rank);
                let kept = ranked.into_iter().enumerate().filter(|(rank, _)| !swept(*rank));
                let kept = kept
                    .map(|(_, pair)| pair)
                    .filter(|(_, member)| Some(member) != change.removed.as_ref());
                let members =
                    kept.chain(change.added.clone()).map(|(score, member)| (member, score));
                Some(Stored {
                    value: Value::SortedSet(members.collect()),
                    expiry: Some(change.expiry),
                })
            }
        };
    }

    fn ranked(&self) -> Vec<(i64, Vec<u8>)> {
        let Some(Stored { value: Value::SortedSet(members), .. }) = &self.0 else {
            return Vec::new();
        };
        let mut ranked: Vec<_> =
            members.iter().map(|(member, score)| (*score, member.clone())).collect();
        ranked.sort();
        ranked
    }
}

impl Key for Lent {
    fn value(&self) -> internal::Value<'_> {
        match self.0.as_ref().map(|stored| &stored.value) {
            None => internal::Value::Missing,
            Some(Value::String(bytes)) => internal::Value::String(bytes),
            Some(Value::SortedSet(_)) => internal::Value::SortedSet(self),
        }
    }

    fn expiry(&self) -> Option<u64> {
        self.0.as_ref()?.expiry
    }
}

impl SortedSet for Lent {
    fn size(&self) -> u64 {
        self.ranked().len() as u64
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        self.ranked().iter().find(|(_, name)| name == member).map(|(score, _)| *score as f64)
    }

    fn ascend(&self, visit: &mut dyn FnMut(f64) -> bool) {
        _ = self.ranked().iter().all(|(score, _)| visit(*score as f64));
    }

    fn descend(&self, visit: &mut dyn FnMut(f64) -> bool) {
        _ = self.ranked().iter().rev().all(|(score, _)| visit(*score as f64));
    }

    fn score_at(&self, rank: u64) -> Result<Option<f64>, Error> {
        Ok(self.ranked().get(rank as usize).map(|(score, _)| *score as f64))
    }

    fn count_above(&self, least: i64) -> Result<u64, Error> {
        Ok(self.ranked().iter().filter(|(score, _)| *score > least).count() as u64)
    }
}
