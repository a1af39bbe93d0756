//! The keys with the most calls, by one Misra-Gries summary for each of the last five minutes.
//!
//! A summary counts up to [`CANDIDATES`] keys. When it is full and another key comes, it takes the
//! same amount off that key and off every candidate, and drops those that reach zero. Taking 1 off
//! any key so takes 1 off 1,025 keys, which can happen only `calls / 1025` times. That is the most
//! by which a count is too low, in one summary or in their sum. A count is never too high.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::shown::{ShownKey, shown};
use crate::units::Instant;

const CANDIDATES: usize = 1_024;
const MINUTES: u64 = 5;

type ByFingerprint<T> = HashMap<u64, T, BuildHasherDefault<AlreadyHashed>>;

#[derive(Default)]
pub struct Ranking([Summary; MINUTES as usize]);

impl Ranking {
    pub fn add(&mut self, fingerprint: u64, key: &[u8], calls: u64, now: Instant) {
        let minute = now.seconds() / 60;
        let summary = &mut self.0[(minute % MINUTES) as usize];
        if summary.minute != minute {
            summary.minute = minute;
            summary.candidates.clear();
            summary.index.clear();
        }
        summary.add(fingerprint, key, calls);
    }

    /// Up to `count` keys and their calls, highest first.
    pub fn top(&self, count: usize, now: Instant) -> Vec<(&[u8], u64)> {
        let minute = now.seconds() / 60;
        let recent = self
            .0
            .iter()
            .filter(|summary| (summary.minute..summary.minute + MINUTES).contains(&minute));
        let mut sums = ByFingerprint::default();
        for candidate in recent.flat_map(|summary| &summary.candidates) {
            sums.entry(candidate.fingerprint).or_insert((&candidate.key[..], 0)).1 +=
                candidate.calls;
        }
        let mut ranked: Vec<_> = sums.into_values().collect();
        ranked.sort_unstable_by_key(|(key, calls)| (Reverse(*calls), *key));
        ranked.truncate(count);
        ranked
    }
}

struct Summary {
    minute: u64,
    candidates: Vec<Candidate>,
    /// Each key's place in `candidates`.
    index: ByFingerprint<usize>,
}

struct Candidate {
    fingerprint: u64,
    calls: u64,
    key: ShownKey,
}

impl Default for Summary {
    fn default() -> Self {
        let index = HashMap::with_capacity_and_hasher(CANDIDATES, Default::default());
        Self { minute: 0, candidates: Vec::with_capacity(CANDIDATES), index }
    }
}

impl Summary {
    fn add(&mut self, fingerprint: u64, key: &[u8], mut calls: u64) {
        if let Some(place) = self.index.get(&fingerprint) {
            self.candidates[*place].calls += calls;
            return;
        }
        if self.candidates.len() == CANDIDATES {
            let least =
                self.candidates.iter().map(|candidate| candidate.calls).fold(calls, u64::min);
            self.take_from_all(least);
            calls -= least;
        }
        // If the key has calls left, a candidate had fewer, and has made room.
        if calls > 0 {
            self.index.insert(fingerprint, self.candidates.len());
            self.candidates.push(Candidate { fingerprint, calls, key: shown(key) });
        }
    }

    fn take_from_all(&mut self, calls: u64) {
        self.candidates.retain_mut(|candidate| {
            candidate.calls -= calls;
            candidate.calls > 0
        });
        self.index.clear();
        self.index.extend(self.candidates.iter().map(|candidate| candidate.fingerprint).zip(0..));
    }
}

/// A fingerprint is its own hash.
#[derive(Default)]
struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| hash.rotate_left(8) ^ u64::from(*byte));
    }

    fn write_u64(&mut self, fingerprint: u64) {
        self.0 = fingerprint;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_summary_takes_the_same_amount_from_every_key() {
        let now = Instant::from_micros(0);
        // Key 0 has 100 calls and the other candidates have 3 each, when key 5000 comes.
        for (calls, first, second) in [(1, 99, ("1", 2)), (2, 98, ("1", 1)), (16, 97, ("5000", 13))]
        {
            let mut ranking = Ranking::default();
            let mut add =
                |key: u64, calls| ranking.add(key, key.to_string().as_bytes(), calls, now);
            add(0, 100);
            (1..CANDIDATES as u64).for_each(|key| add(key, 3));
            add(5_000, calls);
            assert_eq!(ranking.top(2, now), [(&b"0"[..], first), (second.0.as_bytes(), second.1)]);
        }
    }
}
