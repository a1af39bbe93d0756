//! The latest events, read as a feed that reports any loss.
//!
//! Events are numbered in order, and a cursor is the number of the next one to read. Each type has
//! a backlog of its own, so a flood of one type pushes out no other. A read merges the backlogs of
//! the types that it asks for.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::hash::{BuildHasher, RandomState};
use std::iter;
use std::rc::Rc;

use super::Glob;
use super::shown::{ShownKey, shown};
use crate::error::{Error, Result};
use crate::units::Instant;
use crate::words::{digits, is};

/// Of each type.
pub const KEPT_EVENTS: usize = 10_000;

const MAX_CURSOR_BYTES: usize = 64;
const MAX_TYPE_LIST_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Limited,
    Shadowed,
    Banned,
    Unbanned,
    Policies,
    Warned,
    Assigned,
    Unassigned,
    Granted,
    Revoked,
    Reset,
}

impl EventType {
    /// In the order of declaration.
    const NAMED: [(Self, &str); 11] = [
        (Self::Limited, "limited"),
        (Self::Shadowed, "shadowed"),
        (Self::Banned, "banned"),
        (Self::Unbanned, "unbanned"),
        (Self::Policies, "policies"),
        (Self::Warned, "warned"),
        (Self::Assigned, "assigned"),
        (Self::Unassigned, "unassigned"),
        (Self::Granted, "granted"),
        (Self::Revoked, "revoked"),
        (Self::Reset, "reset"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }
}

/// A set of types, with bit `n` for the type declared `n`th.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct EventTypes(u16);

impl EventTypes {
    pub const ALL: Self = Self(u16::MAX);
    const NONE: Self = Self(0);
    pub const EXPECTED: &str = "limited, shadowed, banned, unbanned, policies, warned, assigned, \
        unassigned, granted, revoked or reset, or several joined by commas";

    /// Reads a list such as `banned,unbanned`.
    pub fn parse(list: &[u8]) -> Result<Self> {
        let invalid = |word| Error::invalid("TYPE", word, Self::EXPECTED);
        if list.len() > MAX_TYPE_LIST_BYTES {
            return Err(invalid(list));
        }
        list.split(|byte| *byte == b',').map(<[u8]>::trim_ascii).try_fold(
            Self::NONE,
            |types, word| {
                let named = Self::ALL.iter().find(|event_type| is(word, event_type.name()));
                Ok(types.with(named.ok_or_else(|| invalid(word))?))
            },
        )
    }

    fn with(self, event_type: EventType) -> Self {
        Self(self.0 | 1 << event_type as u8)
    }

    fn contains(self, event_type: EventType) -> bool {
        self.0 >> event_type as u8 & 1 == 1
    }

    fn iter(self) -> impl Iterator<Item = EventType> {
        let all = EventType::NAMED.iter().map(|(event_type, _)| *event_type);
        all.filter(move |event_type| self.contains(*event_type))
    }
}

pub struct Event {
    pub time: Instant,
    pub event_type: EventType,
    pub key: Option<ShownKey>,
    /// The name that the call gave its plan, or that was assigned or unassigned.
    pub policy: Option<Rc<str>>,
    /// When the ban, the assignment or the grant ends.
    pub until: Option<Instant>,
    /// The ACL user who made the change by hand.
    pub user: Option<Rc<[u8]>>,
    /// Boxed, so that an event without them pays for one word.
    pub details: Option<Box<Details>>,
}

impl Event {
    pub fn new(event_type: EventType, key: Option<ShownKey>, time: Instant) -> Self {
        Self { time, event_type, key, policy: None, until: None, user: None, details: None }
    }

    /// An event on `key`, under a plan's `name`.
    pub fn on(event_type: EventType, key: &[u8], name: Option<&[u8]>, time: Instant) -> Self {
        let policy = name.map(|name| String::from_utf8_lossy(name).into());
        Self { policy, ..Self::new(event_type, Some(shown(key)), time) }
    }

    pub fn by(self, user: Option<&[u8]>) -> Self {
        Self { user: user.map(|name| shown(name).as_slice().into()), ..self }
    }

    pub fn with(self, details: Details) -> Self {
        Self { details: Some(details.into()), ..self }
    }
}

/// What only some types of event have.
#[derive(Default)]
pub struct Details {
    /// The limit that refused or warned, or the plan that was assigned.
    pub rule: Option<Rc<str>>,
    /// The units that were refused, granted or revoked.
    pub cost: Option<u64>,
    /// As the refusal gave it, so -1 for never.
    pub wait_ms: Option<i64>,
    /// The mark that a warning is for.
    pub percent: Option<u8>,
    /// A grant's id.
    pub grant: Option<Box<[u8]>>,
    /// A grant's unit.
    pub unit: Option<Box<str>>,
}

#[derive(Clone, Copy)]
pub enum Cursor {
    Oldest,
    Now,
    /// Written `run-number`, or if some types are `ahead` as `run.ahead-number`.
    At {
        /// A run lasts from the module's load to its unload.
        run: u64,
        /// That of the next event to read.
        number: u64,
        /// A reader who starts from the oldest gets each type from its oldest kept event on. These
        /// types' are still ahead, so what they have dropped is no loss to this reader.
        ahead: EventTypes,
    },
}

impl Cursor {
    pub fn parse(word: &[u8]) -> Result<Self> {
        let position = || {
            let (run, number) = str::from_utf8(word).ok()?.split_once('-')?;
            let (run, ahead) = run.split_once('.').unwrap_or((run, "0"));
            let [run, ahead, number] = [run, ahead, number].map(|part| digits(part.as_bytes()));
            Some(Self::At {
                run: run?,
                number: number?,
                ahead: EventTypes(ahead?.try_into().ok()?),
            })
        };
        match word {
            b"0" => Some(Self::Oldest),
            b"$" => Some(Self::Now),
            _ if word.len() > MAX_CURSOR_BYTES => None,
            _ => position(),
        }
        .ok_or_else(|| Error::invalid("cursor", word, "0, $ or a cursor from an earlier reply"))
    }
}

impl Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Oldest => f.write_str("0"),
            Self::Now => f.write_str("$"),
            Self::At { run, number, ahead: EventTypes::NONE } => write!(f, "{run}-{number}"),
            Self::At { run, number, ahead } => write!(f, "{run}.{}-{number}", ahead.0),
        }
    }
}

/// Which events a reader wants, and how many at most.
pub struct Filter {
    pub types: EventTypes,
    pub pattern: Option<Glob>,
    pub count: usize,
}

impl Filter {
    fn matches(&self, event: &Event) -> bool {
        let key = event.key.as_deref().unwrap_or_default();
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches(key))
    }
}

/// The answer to one read.
pub struct Page<'a> {
    /// Each event, with the cursor that follows it.
    pub events: Vec<(Cursor, &'a Event)>,
    pub next: Cursor,
}

pub struct Events {
    /// Random, so that we can tell a cursor from another node or from before a restart.
    run: u64,
    next_number: u64,
    backlogs: [Backlog; EventType::NAMED.len()],
}

impl Default for Events {
    fn default() -> Self {
        let run = RandomState::new().hash_one(()) >> 16;
        Self { run, next_number: 0, backlogs: Default::default() }
    }
}

impl Events {
    pub fn push(&mut self, event: Event) {
        self.backlogs[event.event_type as usize].push(self.next_number, event);
        self.next_number += 1;
    }

    pub fn read(&self, cursor: Cursor, filter: &Filter) -> Result<Page<'_>> {
        let (first, ahead) = self.resolve(cursor)?;
        if self.dropped_from(first, filter.types).any(|event_type| !ahead.contains(event_type)) {
            return Err(lost("newer events have replaced those at the cursor"));
        }
        let events: Vec<_> = (self.merged_from(first, filter.types))
            .filter(|(_, event)| filter.matches(event))
            .take(filter.count)
            .collect();
        let next = match events.last() {
            Some((last, _)) if events.len() == filter.count => last + 1,
            _ => self.next_number,
        };
        let ahead = self.dropped_from(next, filter.types).fold(EventTypes::NONE, EventTypes::with);
        let at = |number, ahead| Cursor::At { run: self.run, number, ahead };
        let events =
            events.into_iter().map(|(number, event)| (at(number + 1, EventTypes::NONE), event));
        Ok(Page { events: events.collect(), next: at(next, ahead) })
    }

    /// The number of the next event to read, and the types whose oldest is ahead of the reader.
    fn resolve(&self, cursor: Cursor) -> Result<(u64, EventTypes)> {
        match cursor {
            Cursor::Oldest => Ok((0, EventTypes::ALL)),
            Cursor::Now => Ok((self.next_number, EventTypes::NONE)),
            Cursor::At { run, .. } if run != self.run => {
                Err(lost("the cursor is from another node or from before a restart"))
            }
            Cursor::At { number, .. } if number > self.next_number => {
                Err(Error::new("invalid cursor: it is past the latest event"))
            }
            Cursor::At { number, ahead, .. } => Ok((number, ahead)),
        }
    }

    /// Those of `types` that have dropped event `first` or a later one.
    fn dropped_from(&self, first: u64, types: EventTypes) -> impl Iterator<Item = EventType> {
        types
            .iter()
            .filter(move |event_type| first < self.backlogs[*event_type as usize].complete_from)
    }

    /// The kept events of `types` from number `first` on, in order.
    fn merged_from(&self, first: u64, types: EventTypes) -> impl Iterator<Item = &(u64, Event)> {
        let from_first = |event_type| self.backlogs[event_type as usize].since(first).peekable();
        let mut feeds: Vec<_> = types.iter().map(from_first).collect();
        iter::from_fn(move || {
            let heads = feeds.iter_mut().filter_map(|feed| Some((feed.peek()?.0, feed)));
            heads.min_by_key(|(number, _)| *number)?.1.next()
        })
    }
}

fn lost(why: &str) -> Error {
    Error::new(format_args!("events were lost: {why}; read again from cursor 0"))
}

/// The latest [`KEPT_EVENTS`] events of one type, with their numbers.
#[derive(Default)]
struct Backlog {
    events: VecDeque<(u64, Event)>,
    /// No event with this number or a later one has been dropped.
    complete_from: u64,
}

impl Backlog {
    fn push(&mut self, number: u64, event: Event) {
        let len = self.events.len();
        if len == KEPT_EVENTS
            && let Some((dropped, _)) = self.events.pop_front()
        {
            self.complete_from = dropped + 1;
        } else if len == self.events.capacity() {
            // Left to itself, it would double past what is ever kept.
            self.events.reserve_exact(len.clamp(1, KEPT_EVENTS - len));
        }
        self.events.push_back((number, event));
    }

    fn since(&self, first: u64) -> impl Iterator<Item = &(u64, Event)> {
        self.events.range(self.events.partition_point(|(number, _)| *number < first)..)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each event's time is its number.
    fn push(events: &mut Events, event_type: EventType, count: usize) {
        for _ in 0..count {
            events.push(Event::new(event_type, None, Instant::from_micros(events.next_number)));
        }
    }

    /// The numbers of the events, and the next cursor.
    fn read(
        events: &Events,
        cursor: &str,
        types: &str,
        count: usize,
    ) -> Result<(Vec<u64>, String)> {
        let filter = Filter { types: EventTypes::parse(types.as_bytes())?, pattern: None, count };
        let page = events.read(Cursor::parse(cursor.as_bytes())?, &filter)?;
        Ok((
            page.events.iter().map(|(_, event)| event.time.micros()).collect(),
            page.next.to_string(),
        ))
    }

    #[test]
    fn every_type_is_read_by_its_name_and_several_in_order() {
        let mut events = Events::default();
        let names = "limited,shadowed,banned,unbanned,policies,warned,assigned,unassigned,granted,revoked,reset";
        for event_type in EventTypes::ALL.iter().chain(EventTypes::ALL.iter()) {
            push(&mut events, event_type, 1);
        }
        for (name, number) in names.split(',').zip(0..) {
            assert_eq!(read(&events, "0", name, 9).unwrap().0, [number, number + 11], "{name}");
        }
        assert_eq!(read(&events, "0", "reset,banned,warned", 5).unwrap().0, [2, 5, 10, 13, 16]);
        assert!(read(&events, "0", names, 99).unwrap().0.into_iter().eq(0..22));
    }

    #[test]
    fn a_loss_is_reported_only_for_a_type_that_was_asked_for_and_after_the_cursor() {
        let mut events = Events::default();
        let (_, start) = read(&events, "$", "granted", 1).unwrap();
        push(&mut events, EventType::Granted, 1);
        push(&mut events, EventType::Warned, KEPT_EVENTS);
        let (_, after_two) = read(&events, &start, "granted,warned", 2).unwrap();
        push(&mut events, EventType::Warned, 1);

        assert_eq!(read(&events, &start, "granted,reset", 9).unwrap().0, [0]);
        assert!(read(&events, &start, "granted,warned", 9).is_err());
        assert_eq!(read(&events, &after_two, "granted,warned", 1).unwrap().0, [2]);
        push(&mut events, EventType::Warned, 1);
        assert!(read(&events, &after_two, "granted,warned", 1).is_err());
    }

    #[test]
    fn a_reader_from_the_oldest_pages_past_a_flood_and_then_hears_of_losses() {
        let mut events = Events::default();
        push(&mut events, EventType::Granted, 3);
        push(&mut events, EventType::Limited, KEPT_EVENTS + 100);
        let mut cursor = "0".to_string();
        for expected in [0, 1, 2, 106] {
            let (numbers, next) = read(&events, &cursor, "granted,limited", 1).unwrap();
            assert_eq!(numbers, [expected]);
            cursor = next;
            push(&mut events, EventType::Limited, 1);
        }
        assert_eq!(read(&events, &cursor, "granted,limited", 1).unwrap().0, [107]);
        push(&mut events, EventType::Limited, 1);
        assert!(read(&events, &cursor, "granted,limited", 1).is_err());
    }

    #[test]
    fn a_backlog_takes_memory_only_as_its_events_come() {
        let mut events = Events::default();
        push(&mut events, EventType::Limited, 3 * KEPT_EVENTS);
        push(&mut events, EventType::Shadowed, 3);
        let capacities = events.backlogs.map(|backlog| backlog.events.capacity());
        assert_eq!(capacities, [KEPT_EVENTS, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    }
}
