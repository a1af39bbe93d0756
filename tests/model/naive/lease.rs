//! `RL.ACQUIRE` and `RL.RELEASE`.

use std::collections::BTreeMap;

use super::search::millis_until;
use super::{CLOSED, Failure, Five, Key, State};

#[derive(Clone, Default)]
pub struct Leases {
    /// The key's own clock, which never runs back past the last lease granted.
    granted: u64,
    lapses: BTreeMap<&'static str, u64>,
}

pub fn acquire(
    key: &mut Option<Key>,
    limit: u64,
    ttl: u64,
    holder: &'static str,
    now: u64,
) -> Result<Five, Failure> {
    if limit == 0 {
        return Ok(CLOSED);
    }
    let mut leases = live_leases(key, now)?;
    let limited = !leases.lapses.contains_key(holder) && leases.lapses.len() as u64 >= limit;
    if !limited {
        leases.granted = leases.granted.max(now);
        leases.lapses.insert(holder, leases.granted + ttl);
        *key = store(&leases);
    }
    let holders_at = |time| leases.lapses.values().filter(|lapse| time < **lapse).count() as u64;
    Ok(Five {
        limited,
        limit,
        remaining: limit.saturating_sub(holders_at(now)),
        wait: if limited { millis_until(now, |time| holders_at(time) < limit) } else { 0 },
        reset: millis_until(now, |time| holders_at(time) == 0),
    })
}

pub fn release(key: &mut Option<Key>, holder: &str, now: u64) -> Result<bool, Failure> {
    let mut leases = live_leases(key, now)?;
    let held = leases.lapses.remove(holder).is_some();
    if held {
        *key = store(&leases);
    }
    Ok(held)
}

fn live_leases(key: &Option<Key>, now: u64) -> Result<Leases, Failure> {
    let mut leases = match key.as_ref().map(|key| &key.state) {
        None => Leases::default(),
        Some(State::Leases(leases)) => leases.clone(),
        Some(_) => return Err(Failure::WrongType),
    };
    leases.lapses.retain(|_, lapse| now < *lapse);
    Ok(leases)
}

fn store(leases: &Leases) -> Option<Key> {
    leases.lapses.values().max().map(|last| Key::new(State::Leases(leases.clone()), *last))
}
