//! The clients that `BLOCK` holds, for a turn or in a key's line. Each can be found in O(log n) by
//! its handle, by when it is next due, by its key and id, and by its position in line.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::ptr;
use std::rc::Rc;

use super::api::{Arg, OwnedArg, raw};
use crate::account::Id;
use crate::command::table::Action;
use crate::command::{Held, Standing};
use crate::units::Instant;

/// The server's handle for a blocked client.
pub type Blocked = *mut raw::RedisModuleBlockedClient;

/// Stands for a database and a key's name, so that no look-up has to copy or compare a long name.
/// It is a hash with a secret seed, so no client can choose a name that matches another's.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId(u64);

/// A copy of the call that a client waits in.
pub struct SavedCall {
    pub database: i32,
    pub action: Action,
    args: Box<[OwnedArg]>,
}

impl SavedCall {
    pub fn new(database: i32, action: Action, args: &[Arg]) -> Self {
        Self {
            database,
            action,
            args: args.iter().map(|arg| OwnedArg::new(arg.as_ref())).collect(),
        }
    }

    pub fn args(&self) -> &[Arg] {
        // SAFETY: an `OwnedArg` is laid out as a pointer, and its string lives as long as it does.
        unsafe { Arg::slice(self.args.as_ptr().cast(), self.args.len()) }
    }

    /// A call with `BLOCK` has one key, which is its first argument.
    pub fn key(&self) -> &Arg {
        &self.args()[0]
    }
}

pub struct Waiter {
    pub call: Rc<SavedCall>,
    pub reply: Held,
    key: KeyId,
    /// When it next needs attention: at its reply's time or, as the first in a line, sooner.
    due: Instant,
    /// Its position in line, which also orders waiters that are due together.
    arrival: u64,
}

#[derive(Default)]
pub struct WaitQueue {
    waiters: BTreeMap<Blocked, Waiter>,
    by_due: BTreeSet<(Instant, u64, Blocked)>,
    by_id: BTreeSet<(KeyId, Id, Blocked)>,
    lines: BTreeMap<(KeyId, u64), Blocked>,
    /// The line that [`Self::wake_next_lines`] woke last.
    last_woken: KeyId,
    /// The calls of clients without an `ID` that have left. The next call on the key cancels their
    /// turns, or else the next tick that may write.
    departed: BTreeMap<(KeyId, Id), Rc<SavedCall>>,
    arrivals: u64,
    hasher: RandomState,
    /// The server's timer, and the time that it is set for.
    pub timer: Option<(raw::RedisModuleTimerID, Instant)>,
}

impl WaitQueue {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn key_id(&self, database: i32, name: &[u8]) -> KeyId {
        KeyId(self.hasher.hash_one((database, name)))
    }

    pub fn get(&self, client: Blocked) -> Option<&Waiter> {
        self.waiters.get(&client)
    }

    /// The client that is due first, and when.
    pub fn first_due(&self) -> Option<(Instant, Blocked)> {
        self.by_due.first().map(|(due, _, client)| (*due, *client))
    }

    /// A call that is sent again takes its id's position in line, and the earlier one is refused.
    pub fn add(&mut self, client: Blocked, key: KeyId, call: SavedCall, reply: Held) {
        self.arrivals += 1;
        let (joins, mut arrival) = (reply.is_in_line, self.arrivals);
        if let Some(earlier) = self.in_line(key, reply.id).filter(|_| joins) {
            arrival = self.waiters[&earlier].arrival;
            self.answer_now(earlier, |refusal| refusal);
        }
        self.insert(client, Waiter { call: Rc::new(call), key, due: reply.due, arrival, reply });
        if joins && self.first_in_line(key) == Some(client) {
            self.wake_line(key);
        }
    }

    fn insert(&mut self, client: Blocked, waiter: Waiter) {
        self.by_due.insert((waiter.due, waiter.arrival, client));
        self.by_id.insert((waiter.key, waiter.reply.id, client));
        if waiter.reply.is_in_line {
            self.lines.insert((waiter.key, waiter.arrival), client);
        }
        self.waiters.insert(client, waiter);
    }

    /// Takes `client` out, if it is here. If it was first in a line, the next is due at once.
    pub fn remove(&mut self, client: Blocked) -> Option<Waiter> {
        let waiter = self.waiters.remove(&client)?;
        self.by_due.remove(&(waiter.due, waiter.arrival, client));
        self.by_id.remove(&(waiter.key, waiter.reply.id, client));
        if waiter.reply.is_in_line {
            let was_first = self.first_in_line(waiter.key) == Some(client);
            self.lines.remove(&(waiter.key, waiter.arrival));
            if was_first {
                self.wake_line(waiter.key);
            }
        }
        Some(waiter)
    }

    pub fn set_due(&mut self, client: Blocked, due: Instant) {
        if let Some(waiter) = self.waiters.get_mut(&client) {
            self.by_due.remove(&(waiter.due, waiter.arrival, client));
            self.by_due.insert((due, waiter.arrival, client));
            waiter.due = due;
        }
    }

    /// Ends the wait of `client`. It is to be sent what `answer` makes of its reply.
    pub fn answer_now(&mut self, client: Blocked, answer: impl FnOnce(Held) -> Held) {
        if let Some(waiter) = self.remove(client) {
            let reply = answer(waiter.reply).at_once();
            self.insert(client, Waiter { due: reply.due, reply, ..waiter });
        }
    }

    /// The clients on `key`, or those with one `id`.
    fn on_key(&self, key: KeyId, id: Option<Id>) -> impl Iterator<Item = (Blocked, &Held)> {
        let from = self.by_id.range((key, id.unwrap_or(Id(0)), ptr::null_mut())..);
        from.take_while(move |found| found.0 == key && id.is_none_or(|id| found.1 == id))
            .map(|(.., client)| (*client, &self.waiters[client].reply))
    }

    /// The clients on `key`, or those with one `id`, that have turns later than `now`.
    pub fn booked(&self, key: KeyId, id: Option<Id>, now: Instant) -> Vec<Blocked> {
        let booked = self.on_key(key, id).filter(|(_, reply)| !reply.is_in_line && reply.due > now);
        booked.map(|(client, _)| client).collect()
    }

    pub fn has_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    pub fn in_line(&self, key: KeyId, id: Id) -> Option<Blocked> {
        self.on_key(key, Some(id)).find(|(_, reply)| reply.is_in_line).map(|(client, _)| client)
    }

    pub fn first_in_line(&self, key: KeyId) -> Option<Blocked> {
        self.lines.range((key, 0)..=(key, u64::MAX)).next().map(|(_, client)| *client)
    }

    /// Where `client` stands, if it is in a line.
    pub fn standing(&self, client: Blocked) -> Option<Standing> {
        let Waiter { key, reply, .. } = self.get(client).filter(|found| found.reply.is_in_line)?;
        Some(Standing { is_first: self.first_in_line(*key) == Some(client), deadline: reply.due })
    }

    /// Makes the first in `key`'s line due at once.
    pub fn wake_line(&mut self, key: KeyId) {
        if let Some(first) = self.first_in_line(key) {
            self.set_due(first, Instant::EPOCH);
        }
    }

    /// Wakes up to `most` lines, going round all of them from one call to the next.
    pub fn wake_next_lines(&mut self, most: usize) {
        let mut began_with = None;
        for _ in 0..most {
            let later = self.lines.range((self.last_woken, u64::MAX)..);
            let next = later.chain(&self.lines).next().map(|((key, _), _)| *key);
            let Some(key) = next.filter(|_| next != began_with) else { return };
            began_with = began_with.or(next);
            self.last_woken = key;
            self.wake_line(key);
        }
    }

    /// Takes out a client that has left. One with an `ID` keeps its turn, since it may resend.
    pub fn depart(&mut self, client: Blocked) {
        if let Some(Waiter { key, reply, call, .. }) = self.remove(client)
            && reply.is_private
        {
            self.departed.insert((key, reply.id), call);
        }
    }

    pub fn has_departed(&self) -> bool {
        !self.departed.is_empty()
    }

    pub fn departed(&self, key: KeyId) -> Vec<Id> {
        self.departed.range((key, Id(0))..=(key, Id(u64::MAX))).map(|((_, id), _)| *id).collect()
    }

    pub fn forget_departed(&mut self, key: KeyId, ids: &[Id]) {
        ids.iter().for_each(|id| _ = self.departed.remove(&(key, *id)));
    }

    pub fn first_departed(&self) -> Option<Rc<SavedCall>> {
        self.departed.values().next().cloned()
    }
}
