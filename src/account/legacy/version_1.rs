//! The values of format version 1, which held one rule's usage and not its shape.
//!
//! Such a state waits whole inside the account until a limit of its own algorithm is written. If it
//! is a monthly quota and the first call after an upgrade is for another algorithm, the quota must
//! still be there for its own next call.
//!
//! ```text
//! | code | the old key's expiry: 7 | area: 6 |
//! ```

use crate::account::limit::Shape;
use crate::algorithm::{Bucket, Kind, Log, Numbers, Terms, Usage};
use crate::error::{Error, Result};
use crate::stored::{
    Area, Draft, Fields, Head, Layout, MAX_ENTRIES, Put, Series, Table, WIDE, ensure_intact,
};
use crate::units::{Instant, MAX_COUNT, MAX_IN_USE, Span, divide_up};

/// A bucket's level has so many bits of fraction. That is finer than any drop, so rounding it up
/// gives the drops that were rounded down.
const ONE: u128 = 1 << 53;

pub enum Version1<'a> {
    State(Box<Version1State<'a>>),
    Ban(Instant),
    /// A log's header without its slots, which a replica that had lost the key makes out of the
    /// next patch.
    Remnant,
}

pub struct Version1State<'a> {
    pub kind: Kind,
    /// Whole units in use as last written, and how many of them were past the limit.
    pub units: u64,
    debt: u64,
    /// The instant from which they lapse.
    since: Instant,
    detail: Detail<'a>,
    pub expiry: Instant,
    /// The old value, and its area if it is inside an account already.
    bytes: &'a [u8],
    area: Option<Area<'a>>,
}

enum Detail<'a> {
    Count,
    Level(u128),
    Counters { period: Span, current: u64, previous: u64 },
    Entries(Box<Series<'a>>),
}

impl<'a> Version1<'a> {
    /// Reads the `fields` after the tag of the value `bytes`, whose key lasts until `expiry`.
    pub fn read(bytes: &'a [u8], mut fields: Fields<'a>, expiry: Instant) -> Result<Self> {
        let kind = match fields.letter() {
            b'G' => Kind::Gcra,
            b'Q' => Kind::Leaky,
            b'F' => Kind::Fixed,
            b'T' => Kind::Token,
            b'C' => Kind::Counter,
            b'L' => Kind::Log,
            b'B' => {
                let until = fields.instant()?;
                return ensure_intact(fields.left() == 0).map(|()| Self::Ban(until));
            }
            _ => return Err(Error::unknown_format()),
        };
        let (since, mut debt) = (fields.instant()?, 0);
        let (units, detail) = match kind {
            Kind::Gcra | Kind::Leaky => {
                let level =
                    u128::from(fields.fixed::<8>()?) | u128::from(fields.fixed::<5>()?) << 64;
                (level.div_ceil(ONE) as u64, Detail::Level(level))
            }
            Kind::Counter => {
                let period = Span::from_micros(fields.fixed::<WIDE>()?);
                ensure_intact((Span::MILLISECOND..=Span::LONGEST).contains(&period))?;
                let (current, previous) = (units(&mut fields)?, units(&mut fields)?);
                let weighed = (since.floor(period) + period).since(since).scale(previous);
                (
                    current + divide_up(weighed, period.micros()),
                    Detail::Counters { period, current, previous },
                )
            }
            Kind::Log => {
                let total = units(&mut fields)?;
                debt = units(&mut fields)?;
                let Some(entries) = entries(total, &mut fields)? else { return Ok(Self::Remnant) };
                (total, Detail::Entries(entries.into()))
            }
            _ => (units(&mut fields)?, Detail::Count),
        };
        // The debt is left out if there is none.
        if fields.left() > 0 {
            debt = fields.fixed::<WIDE>()?;
            ensure_intact(debt > 0 && fields.left() == 0)?;
        }
        ensure_intact(debt < units && units <= MAX_IN_USE)?;
        Ok(Self::State(
            Version1State { kind, units, debt, since, detail, expiry, bytes, area: None }.into(),
        ))
    }
}

fn units(fields: &mut Fields) -> Result<u64> {
    let units = fields.fixed::<WIDE>()?;
    ensure_intact(units <= MAX_IN_USE).map(|()| units)
}

/// `None` if the header is sound but the slots that it describes are not there.
fn entries<'a>(units: u64, fields: &mut Fields<'a>) -> Result<Option<Series<'a>>> {
    let (newest, base) = (fields.instant()?, fields.fixed::<WIDE>()?);
    let (oldest, len) = (fields.fixed::<2>()? as usize, fields.fixed::<2>()? as usize);
    let [in_journal, time, total] =
        [fields.byte()?, fields.byte()?, fields.byte()?].map(usize::from);
    ensure_intact((1..=WIDE).contains(&time) && (1..=WIDE).contains(&total))?;
    let (slot, slots) = (time + total, fields.left() / (time + total));
    ensure_intact(
        (1..=MAX_ENTRIES).contains(&len) && fields.left() == slots * slot && slots < 1 << 15,
    )?;

    let journal = fields.inline_area((slots / 4).min(8) * slot)?;
    let ring = fields.inline_area(fields.left())?;
    if in_journal * slot > journal.len() {
        return Ok(None);
    }
    let layout = Layout::new([time, total], false);
    let table = Table::of(layout, ring, oldest, len, journal.part(0, in_journal * slot));
    let series = table.and_then(|mut table| {
        table.detach();
        Series::of(table, units, base, newest)
    });
    Ok(series.ok())
}

impl<'a> Version1State<'a> {
    /// Reads the record that holds it inside an account.
    pub fn read(fields: &mut Fields<'a>) -> Result<Box<Self>> {
        let (expiry, area) = (fields.instant()?, fields.area()?);
        if let Some(Ok(Head::Other(old))) = Head::of(area.bytes())
            && let Version1::State(mut state) = Version1::read(area.bytes(), old, expiry)?
        {
            state.area = Some(area);
            return Ok(state);
        }
        Err(Error::damaged())
    }

    pub fn write(&self, draft: &mut Draft) -> Result<()> {
        draft.head.instant(self.expiry);
        match self.area {
            Some(area) => draft.keep_area(area),
            None => draft.new_area(self.bytes.len(), |out| out.extend_from_slice(self.bytes))?,
        }
        Ok(())
    }

    /// As a key does, it lives through the millisecond of its expiry.
    pub fn is_live(&self, now: Instant) -> bool {
        now < self.expiry + Span::MILLISECOND
    }

    /// Whether a limit of this shape could have written it.
    pub fn suits(&self, shape: Shape) -> bool {
        shape.kind == self.kind && shape.unit.is_none()
    }

    /// This state as the usage of a rule of its own algorithm. The old limit is not known, but it had
    /// room for all but the debt, so the usage has a limit of at least that.
    pub fn usage(&self, terms: Terms) -> Usage<'a> {
        let (rule, length) = (terms.rule, terms.rule.period.length());
        let limit = rule.numbers.limit.max(self.units - self.debt).min(MAX_COUNT);
        let numbers = Numbers { limit, ..rule.numbers };
        let charges = match &self.detail {
            Detail::Entries(entries) => {
                return Usage::Log(Log::with_entries(
                    limit,
                    length,
                    self.since,
                    (**entries).clone(),
                ));
            }
            Detail::Level(level) => {
                let drops = length.scale((level / ONE) as u64)
                    + length.scale((level % ONE) as u64).div_ceil(ONE);
                let bucket = Bucket::with_level(numbers, length, self.since, drops);
                return if self.kind == Kind::Gcra {
                    Usage::Gcra(bucket.into())
                } else {
                    Usage::Leaky(bucket.into())
                };
            }
            // Counters of another period mean nothing here, so they become one sum.
            Detail::Counters { period, current, previous } if *period == length => {
                vec![(self.since - length, *previous), (self.since, *current)]
            }
            _ => vec![(self.since, self.units)],
        };
        // A month that is in progress runs to its end, even if this call has an anchor.
        let unanchored = terms.anchored_window(self.since, None);
        let window =
            if unanchored.start == self.since { unanchored } else { terms.window(self.since) };
        let mut usage = Usage::new(self.kind, rule.period, numbers);
        for (at, units) in charges {
            usage.advance(at);
            _ = usage.take(units, &|_| window.clone());
        }
        usage
    }
}
