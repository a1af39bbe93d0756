//! The two kinds of key that are not accounts: those of `RL.ACQUIRE` and of `CL.THROTTLE`.

use std::collections::BTreeMap;

use super::{Judged, NoAnswer::Error, NoAnswer::Unfixed, first, millis};
use crate::call::{MILLISECOND, Name};
use support::SECOND;

/// When each holder's lease lapses.
#[derive(Clone, Debug, Default)]
pub struct Holders(BTreeMap<Name, u64>);

impl Holders {
    fn live(&self, time: u64) -> u64 {
        self.0.values().filter(|lapses| time < **lapses).count() as u64
    }

    pub fn acquire(&mut self, limit: u64, ttl: u64, holder: Name, now: u64) -> [i64; 5] {
        if limit == 0 {
            return [1, 0, 0, -1, 0];
        }
        let holds = self.0.get(holder).is_some_and(|lapses| now < *lapses);
        let turn = first(now, |time| holds || self.live(time) < limit);
        if turn == now {
            self.0.insert(holder, now + ttl);
        }
        let (remaining, reset) = (limit.saturating_sub(self.live(now)), self.lapses(now));
        [(turn > now).into(), limit as i64, remaining as i64, millis(turn, now), millis(reset, now)]
    }

    pub fn release(&mut self, holder: Name, now: u64) -> bool {
        self.0.remove(holder).is_some_and(|lapses| now < lapses)
    }

    pub fn expiry(&self, now: u64) -> Option<u64> {
        (self.live(now) > 0).then(|| self.lapses(now).next_multiple_of(MILLISECOND))
    }

    fn lapses(&self, now: u64) -> u64 {
        first(now, |time| self.live(time) == 0)
    }
}

const NANOS: i128 = 1_000_000_000;

/// The time at which the limit resets, in Unix nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct Throttle(i128);

impl Throttle {
    pub fn expiry(&self, now: u64) -> Option<u64> {
        let resets = (self.0 as u64).div_ceil(1_000);
        (now < resets).then(|| resets.next_multiple_of(SECOND))
    }

    pub fn call(&mut self, numbers: [i64; 4], now: u64) -> Judged<[i64; 5]> {
        let [max_burst, count, seconds, quantity] = numbers.map(i128::from);
        if max_burst < -1 || count <= 0 || seconds <= 0 {
            return Err(Error);
        }
        let (now, limit, interval) =
            (i128::from(now) * 1_000, max_burst + 1, seconds * NANOS / count);
        if interval == 0 {
            return Err(Error);
        }
        let (capacity, asked) = (limit * interval, quantity * interval);
        let mut used = (self.0 - now).max(0);
        if asked.abs() > i64::MAX.into() {
            return Err(Error);
        } else if now + capacity > i64::MAX.into() {
            return Err(Unfixed("the edge of redis-cell's range of times"));
        }
        let whole_seconds = |nanos: i128| (nanos + NANOS - 1) / NANOS;
        let is_refused = quantity >= 0 && used + asked > capacity;
        let wait = match is_refused && asked <= capacity {
            true => whole_seconds(used + asked - capacity),
            false => -1,
        };
        if !is_refused && quantity != 0 {
            used = (used + asked).max(0);
            self.0 = now + used;
        }
        let remaining = (capacity - used).max(0) / interval;
        Ok([is_refused.into(), limit, remaining, wait, whole_seconds(used)].map(|n| n as i64))
    }
}
