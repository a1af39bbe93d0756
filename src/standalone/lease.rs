//! `RL.ACQUIRE` and `RL.RELEASE`: at most `limit` holders at once, each until its own lapse.
//!
//! A key can have 100,000 holders, so they live in a sorted set and not in an account.
//!
//! | member | score |
//! |---|---|
//! | [`MARKER`], which tells our set from a user's | minus the time of the last `RL.ACQUIRE` |
//! | `:` and a holder | when its lease lapses |
//!
//! Times are Unix microseconds, which a score holds exactly. A lapsed lease counts for nothing,
//! and each write removes a few, so the set never outgrows the most holders it has had.

use arrayvec::ArrayVec;

use super::recognise::{MARKER, wrong_type};
use crate::algorithm::{Outcome, Verdict};
use crate::error::{Error, Result};
use crate::keyspace::{Change, Key, Keyspace, Members, SortedSet, Value, Write};
use crate::stored::ensure_intact;
use crate::units::{Instant, Span};

pub const MAX_HOLDERS: u64 = 100_000;
pub const MAX_HOLDER_BYTES: usize = 256;

/// The most lapsed leases that one call reads or removes.
const SWEEP: u64 = 32;

pub struct Acquire<'a> {
    pub limit: u64,
    pub ttl: Span,
    pub holder: &'a [u8],
}

pub fn acquire<K: Keyspace>(
    keyspace: &mut K,
    name: &K::Arg,
    Acquire { limit, ttl, holder }: Acquire,
    now: Instant,
    write: &mut Write,
) -> Result<Outcome> {
    if limit == 0 {
        return Ok(Outcome::CLOSED);
    }
    keyspace.update_one(name, write, |key, write| {
        let (holders, member) = (Holders::of(key, now)?, member(holder));
        let held = holders.held_until(&member)?;
        let others_end = holders.last_lapse_without(held)?;
        if held.is_none() && holders.live >= limit {
            let verdict = Verdict::Later(holders.down_to(limit - 1)?);
            return Ok(Outcome { verdict, limit, remaining: 0, reset_at: others_end });
        }

        let lapse = holders.at + ttl;
        let reset_at = others_end.map_or(lapse, |end| end.max(lapse));
        let added = [(-score(holders.at), MARKER.to_vec()), (score(lapse), member)].into();
        write.change = Some(holders.change(None, added, reset_at));
        let remaining = limit.saturating_sub(holders.live + u64::from(held.is_none()));
        Ok(Outcome { verdict: Verdict::Now, limit, remaining, reset_at: Some(reset_at) })
    })
}

/// Ends `holder`'s lease, and says whether it had a live one.
pub fn release<K: Keyspace>(
    keyspace: &mut K,
    name: &K::Arg,
    holder: &[u8],
    now: Instant,
    write: &mut Write,
) -> Result<bool> {
    keyspace.update_one(name, write, |key, write| {
        let (holders, member) = (Holders::of(key, now)?, member(holder));
        let Some(held) = holders.held_until(&member)? else {
            return Ok(false);
        };
        write.change = Some(match holders.last_lapse_without(Some(held))? {
            Some(reset_at) => holders.change(Some(member), ArrayVec::new(), reset_at),
            None => Change::Delete,
        });
        Ok(true)
    })
}

/// The number of live leases in `key`.
pub fn live(key: &impl Key, now: Instant) -> Result<u64> {
    Ok(Holders::of(key, now)?.live)
}

struct Holders<'a> {
    /// `None` while no lease is live.
    set: Option<&'a dyn SortedSet>,
    /// The clock, or the last write if the clock has stepped back behind it.
    at: Instant,
    live: u64,
    lapsed: u64,
    /// When the first live lease lapses, if few enough have lapsed for us to have come to it.
    next_lapse: Option<f64>,
}

impl<'a> Holders<'a> {
    fn of(key: &'a impl Key, now: Instant) -> Result<Self> {
        let set = match key.value() {
            Value::Missing => {
                return Ok(Self { set: None, at: now, live: 0, lapsed: 0, next_lapse: None });
            }
            Value::SortedSet(set) => set,
            _ => return Err(wrong_type(key)),
        };
        let marker = set.score(MARKER).ok_or_else(Error::foreign)?;
        let at = now.max(instant(-marker)?);

        // Ranks rely on the marker being the lowest member, and the only one below zero.
        let (mut seen, mut below_zero, mut next_lapse) = (0, 0, None);
        set.ascend(&mut |lapse| {
            next_lapse = Some(lapse).filter(|lapse| *lapse > score(at) as f64);
            seen += u64::from(next_lapse.is_none());
            below_zero += u64::from(lapse <= 0.0);
            next_lapse.is_none() && seen <= SWEEP + 1
        });
        ensure_intact(below_zero == 1)?;
        let live = if seen <= SWEEP + 1 { set.size() - seen } else { set.count_above(score(at))? };
        Ok(Self {
            set: Some(set).filter(|_| live > 0),
            at,
            live,
            lapsed: set.size() - 1 - live,
            next_lapse,
        })
    }

    /// When `member`'s lease lapses, if it is live.
    fn held_until(&self, member: &[u8]) -> Result<Option<Instant>> {
        let lapse = self.set.and_then(|set| set.score(member)).map(instant).transpose()?;
        Ok(lapse.filter(|lapse| *lapse > self.at))
    }

    /// When only `most` leases will be live, which is fewer than now.
    fn down_to(&self, most: u64) -> Result<Instant> {
        let lapse = match (self.next_lapse, self.set) {
            (Some(next), _) if most + 1 == self.live => Some(next),
            (_, Some(set)) => set.score_at(set.size() - 1 - most)?,
            _ => None,
        };
        instant(lapse.ok_or_else(Error::damaged)?)
    }

    /// When the last live lease lapses, leaving out one that lapses at `held`.
    fn last_lapse_without(&self, held: Option<Instant>) -> Result<Option<Instant>> {
        let Some(set) = self.set.filter(|_| self.live > u64::from(held.is_some())) else {
            return Ok(None);
        };
        let (mut to_skip, mut last) = (held.map(|held| score(held) as f64), 0.0);
        set.descend(&mut |lapse| {
            last = lapse;
            to_skip.take() == Some(lapse)
        });
        instant(last).map(Some)
    }

    fn change(
        &self,
        removed: Option<Vec<u8>>,
        added: ArrayVec<(i64, Vec<u8>), 2>,
        reset_at: Instant,
    ) -> Change {
        Change::Members(Box::new(Members {
            swept: self.lapsed.min(SWEEP),
            removed,
            added,
            expiry: reset_at.millis(),
        }))
    }
}

fn member(holder: &[u8]) -> Vec<u8> {
    [b":", holder].concat()
}

fn score(instant: Instant) -> i64 {
    instant.micros() as i64
}

fn instant(score: f64) -> Result<Instant> {
    let instant = Instant::from_micros(score as u64);
    ensure_intact(instant <= Instant::LAST && instant.micros() as f64 == score).map(|()| instant)
}
