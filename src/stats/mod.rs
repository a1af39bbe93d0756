//! What this node has decided, in bounded memory: totals, history, rankings and events.
//!
//! It is told of each call after the commit, and never touches a key.

mod events;
mod glob;
mod history;
mod packed;
mod ranking;
mod recent;
mod sampler;
mod shown;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::rc::Rc;

pub use events::{Cursor, Details, Event, EventType, EventTypes, Filter, KEPT_EVENTS};
pub use glob::Glob;

use crate::algorithm::Kind;
use crate::engine::Status;
use crate::units::Instant;
use events::Events;
use history::History;
use ranking::Ranking;
use recent::RecentKeys;
use sampler::Sampler;

/// A longer key's fingerprint covers only its length and this much of each end.
const HASHED_KEY_BYTES: usize = 1_024;

/// What became of one key of a call.
pub struct KeyReport<'a> {
    pub status: Status,
    /// An index into the names last given to [`Stats::set_policies`].
    pub policy: Option<usize>,
    /// The name that the call gave its plan.
    pub name: Option<&'a [u8]>,
    /// Fetching the bytes is a call to the server, which most allowed calls can skip.
    pub key: &'a dyn AsRef<[u8]>,
    /// The end of the ban, if this call started one.
    pub banned_until: Option<Instant>,
    /// Of a refusal. Only one that sends an event asks.
    pub details: &'a dyn Fn() -> Details,
}

/// How many calls, keys or limits had each status.
#[derive(Clone, Copy, Default)]
pub struct Tally([u64; 5]);

impl Tally {
    fn add(&mut self, status: Status) {
        self.0[status as usize] += 1;
    }

    /// The counts that add up to the whole, by name.
    pub fn parts(&self) -> [(&'static str, u64); 4] {
        let [allowed, repeated, shadowed, limited, banned] = self.0;
        [
            ("allowed", allowed),
            ("limited", limited + banned),
            ("shadowed", shadowed),
            ("repeated", repeated),
        ]
    }

    /// How many of the limited started a ban.
    pub fn banned(&self) -> u64 {
        self.0[Status::Banned as usize]
    }
}

/// The figures kept for all calls, and again for each policy.
#[derive(Default)]
struct Series {
    tally: Tally,
    history: History,
}

impl Series {
    #[inline]
    fn add(&mut self, status: Status, now: Instant) {
        self.tally.add(status);
        self.history.add(status, now.seconds());
    }
}

/// Things that calls got away with, but that an operator should know of.
#[derive(Default)]
pub struct Oddities {
    /// Calls whose cost named a unit that the plan lacks.
    pub unknown_units: u64,
    /// Unsettled receipts that a full key dropped before they lapsed.
    pub receipts_dropped: u64,
    /// Times that an assignment was passed over, because this node lacks its policy.
    pub assignments_skipped: u64,
}

#[derive(Default)]
pub struct Stats {
    pub oddities: Oddities,
    calls: Series,
    errors: u64,
    by_kind: [Tally; Kind::NAMES.len()],
    by_policy: Vec<(Rc<str>, Series)>,
    most_refused: Ranking,
    most_allowed: Ranking,
    sampler: Sampler,
    events: Events,
    recent: RecentKeys,
    /// Keyed at random, so that a client cannot choose keys that collide.
    hasher: RandomState,
}

// `make bench-instructions` finds the first three functions by name, so they are never inlined.
impl Stats {
    /// Counts one limit of a call under its algorithm.
    #[inline(never)]
    pub fn count_limit(&mut self, kind: Kind, status: Status) {
        self.by_kind[kind as usize].add(status);
    }

    /// Counts one key of a call under its policy, ranks it, and sends its event if it has one.
    #[inline(never)]
    pub fn count_key(&mut self, report: KeyReport, now: Instant) {
        if let Some((_, series)) = report.policy.and_then(|index| self.by_policy.get_mut(index)) {
            series.add(report.status, now);
        }
        if matches!(report.status, Status::Allowed | Status::Shadowed)
            && let Some(calls) = self.sampler.pick(now)
        {
            self.rank_allowed(report.key, calls, now);
        }
        if report.status >= Status::Shadowed {
            self.note_refusal(&report, now);
        }
    }

    /// Counts a whole call, whose `status` is the gravest of its keys'.
    #[inline(never)]
    pub fn count_call(&mut self, status: Status, now: Instant) {
        self.calls.add(status, now);
    }

    #[cold]
    fn rank_allowed(&mut self, key: &dyn AsRef<[u8]>, calls: u64, now: Instant) {
        let key = key.as_ref();
        self.most_allowed.add(self.fingerprint(key), key, calls, now);
    }

    /// Notes a refusal, or one that a shadow rule would have made.
    #[inline(never)] // Keeps the allowed path's frame small.
    fn note_refusal(&mut self, report: &KeyReport, now: Instant) {
        let key = report.key.as_ref();
        let fingerprint = self.fingerprint(key);
        let (event_type, is_due) = if report.status == Status::Shadowed {
            // Under another fingerprint, so that this event doesn't silence a real refusal's.
            (EventType::Shadowed, self.recent.insert(!fingerprint, now))
        } else {
            self.most_refused.add(fingerprint, key, 1, now);
            let first_in_a_minute = self.recent.insert(fingerprint, now);
            match report.banned_until {
                Some(_) => (EventType::Banned, true),
                None => (EventType::Limited, first_in_a_minute),
            }
        };
        if is_due {
            let event = Event::on(event_type, key, report.name, now).with((report.details)());
            self.send(Event { until: report.banned_until, ..event });
        }
    }

    pub fn send(&mut self, event: Event) {
        self.events.push(event);
    }

    fn fingerprint(&self, key: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        match (key.first_chunk::<HASHED_KEY_BYTES>(), key.last_chunk::<HASHED_KEY_BYTES>()) {
            (Some(start), Some(end)) => (key.len(), start, end).hash(&mut hasher),
            _ => hasher.write(key),
        }
        hasher.finish()
    }

    pub fn count_error(&mut self) {
        self.errors += 1;
    }

    /// Follows a change of policies. A name that stays keeps its figures.
    pub fn set_policies(&mut self, names: impl Iterator<Item = Rc<str>>, now: Instant) {
        let mut old: BTreeMap<_, _> = self.by_policy.drain(..).collect();
        self.by_policy = names
            .map(|name| old.remove_entry(&name).unwrap_or((name, Series::default())))
            .collect();
        self.events.push(Event::new(EventType::Policies, None, now));
    }

    pub fn calls(&self) -> Tally {
        self.calls.tally
    }

    pub fn errors(&self) -> u64 {
        self.errors
    }

    pub fn by_algorithm(&self) -> impl Iterator<Item = (&str, Tally)> {
        Kind::NAMES.into_iter().zip(self.by_kind)
    }

    pub fn by_policy(&self) -> impl Iterator<Item = (&str, Tally)> {
        self.by_policy.iter().map(|(name, series)| (&**name, series.tally))
    }

    /// The history of one policy's keys, or of all calls.
    pub fn history(&self, policy: Option<usize>) -> &History {
        &policy.map_or(&self.calls, |policy| &self.by_policy[policy].1).history
    }

    pub fn most_refused(&self) -> &Ranking {
        &self.most_refused
    }

    pub fn most_allowed(&self) -> &Ranking {
        &self.most_allowed
    }

    pub fn events(&self) -> &Events {
        &self.events
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Instant = Instant::from_micros(1_000_000);
    const LATER: Instant = Instant::from_micros(9_000_000);

    fn events(stats: &Stats) -> Vec<&Event> {
        let filter = Filter { types: EventTypes::ALL, pattern: None, count: KEPT_EVENTS };
        let page = stats.events().read(Cursor::Oldest, &filter).unwrap();
        page.events.into_iter().map(|(_, event)| event).collect()
    }

    #[test]
    fn a_keys_status_picks_its_ranking_and_its_event() {
        for (status, allowed, refused, event) in [
            (Status::Allowed, 1, 0, None),
            (Status::Repeated, 0, 0, None),
            (Status::Shadowed, 1, 0, Some(EventType::Shadowed)),
            (Status::Limited, 0, 1, Some(EventType::Limited)),
            (Status::Banned, 0, 1, Some(EventType::Banned)),
        ] {
            let mut stats = Stats::default();
            let banned_until = (status == Status::Banned).then_some(LATER);
            stats.count_key(
                KeyReport {
                    status,
                    policy: None,
                    name: None,
                    key: b"k",
                    banned_until,
                    details: &Details::default,
                },
                NOW,
            );
            let ranked = [stats.most_allowed(), stats.most_refused()].map(|r| r.top(9, NOW).len());
            assert_eq!(ranked, [allowed, refused], "{status:?}");
            let sent = events(&stats).first().map(|event| (event.event_type, event.until));
            assert_eq!(sent, event.map(|event_type| (event_type, banned_until)), "{status:?}");
        }
    }

    #[test]
    fn bans_and_unbans_by_hand_name_their_user_and_count_as_no_call() {
        let mut stats = Stats::default();
        let event = |event_type| Event::on(event_type, b"k", None, NOW);
        stats.send(Event { until: Some(LATER), ..event(EventType::Banned).by(Some(b"ops")) });
        stats.send(event(EventType::Unbanned).by(Some(&[b'u'; 999])));
        stats.send(event(EventType::Unbanned).by(None));
        let sent = events(&stats).into_iter().map(|e| (e.event_type, e.until, e.user.as_deref()));
        assert!(sent.eq([
            (EventType::Banned, Some(LATER), Some(&b"ops"[..])),
            (EventType::Unbanned, None, Some(&[b'u'; shown::SHOWN_BYTES][..])),
            (EventType::Unbanned, None, None),
        ]));
        assert_eq!(stats.calls().0, [0; 5]);
    }
}
