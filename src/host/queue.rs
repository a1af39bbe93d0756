//! The clients that `BLOCK` holds. Each can be found in O(log n) by its turn, its key and id, or its
//! handle.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use super::api::raw;
use crate::account::Id;
use crate::command::Held;
use crate::units::Instant;

/// The server's handle for a blocked client.
pub type Blocked = *mut raw::RedisModuleBlockedClient;

/// Past this many departures that no call has acted on, the turns of further ones stay spent.
const MAX_DEPARTED: usize = 20_000;

/// A turn, and the order of arrival among equal turns.
type Place = (Instant, u64);

/// Stands for a database and a key's name, so that a long name costs a waiter no more memory.
/// It is a hash with a secret seed, so no client can choose a name that matches another's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId(u64);

#[derive(Default)]
pub struct WaitQueue {
    by_turn: BTreeMap<Place, (Blocked, Held)>,
    by_key: BTreeSet<(KeyId, Id, Place)>,
    by_client: BTreeMap<Blocked, (KeyId, Place)>,
    /// Clients without an `ID` that have left, and when their units lapse anyway. A callback can't
    /// write, so the next call on the key cancels their turns.
    departed: BTreeMap<(KeyId, Id), Option<Instant>>,
    arrivals: u64,
    hasher: RandomState,
    /// The server's timer, and the turn that it is set for.
    pub timer: Option<(raw::RedisModuleTimerID, Instant)>,
}

impl WaitQueue {
    pub fn len(&self) -> usize {
        self.by_turn.len()
    }

    pub fn key_id(&self, database: i32, name: &[u8]) -> KeyId {
        KeyId(self.hasher.hash_one((database, name)))
    }

    pub fn insert(&mut self, client: Blocked, key: KeyId, reply: Held) {
        let place = (reply.turn, self.arrivals);
        self.arrivals += 1;
        self.by_key.insert((key, reply.id, place));
        self.by_turn.insert(place, (client, reply));
        self.by_client.insert(client, (key, place));
    }

    /// Takes `client` out, if it is here, and returns the reply that it was waiting for.
    pub fn remove(&mut self, client: Blocked) -> Option<Held> {
        let (key, place) = self.by_client.remove(&client)?;
        let (_, reply) = self.by_turn.remove(&place)?;
        self.by_key.remove(&(key, reply.id, place));
        Some(reply)
    }

    /// The earliest turn, and the client that has it.
    pub fn first(&self) -> Option<(Instant, Blocked)> {
        self.by_turn.first_key_value().map(|((turn, _), (client, _))| (*turn, *client))
    }

    /// The clients on `key`, or those with one `id`, whose turns are later than `now`.
    pub fn waiting_on(&self, key: KeyId, id: Option<Id>, now: Instant) -> Vec<Blocked> {
        let (first, last) = id.map_or((Id(0), Id(u64::MAX)), |id| (id, id));
        let all = self
            .by_key
            .range((key, first, (Instant::EPOCH, 0))..=(key, last, (Instant::LAST_STORED, 0)));
        all.filter(|(.., (turn, _))| *turn > now).map(|(.., place)| self.by_turn[place].0).collect()
    }

    /// Notes that `client` is leaving. One with an `ID` keeps its turn, since it may resend.
    pub fn note_departure(&mut self, client: Blocked) {
        if let Some((key, place)) = self.by_client.get(&client)
            && let (_, held) = &self.by_turn[place]
            && held.is_private
            && self.departed.len() < MAX_DEPARTED
        {
            self.departed.insert((*key, held.id), held.lapses_at());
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

    pub fn forget_lapsed(&mut self, now: Instant) {
        self.departed.retain(|_, lapse| *lapse > Some(now));
    }
}
