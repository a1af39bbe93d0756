//! Reads an account from its key, and drafts its next value.

use smallvec::SmallVec;

use super::legacy::{Version1, Version1State, version_2};
use super::meter::State;
use super::{
    Account, Assignments, Ban, Grants, Leases, MAX_COLUMNS, MAX_LIVE_METERS, Meter, Receipts, Shape,
};
use crate::error::{Error, Result};
use crate::keyspace::{Change, Expiry, Key, Value, Write};
use crate::standalone::wrong_type;
use crate::stored::{Fields, Head, Put, code, ensure_intact};
use crate::units::{Instant, Span};

/// Every live meter, every lapsed one with a column, and one of each other record.
const MAX_RECORDS: usize = MAX_LIVE_METERS + MAX_COLUMNS as usize + 16;

impl<'a> Account<'a> {
    /// An account with nothing in it. It is too large to move, so [`Self::load`] fills it in where it stands.
    #[inline(always)]
    pub fn new(now: Instant) -> Self {
        Self {
            now,
            meters: SmallVec::new(),
            receipts_dropped: 0,
            value: &[],
            records: SmallVec::new(),
            promised: 0,
            ban: None,
            leases: None,
            receipts: None,
            assignments: None,
            grants: None,
            version_1: None,
            changed: false,
        }
    }

    pub fn load(&mut self, key: &'a impl Key) -> Result<()> {
        self.value = match key.value() {
            Value::Missing => return Ok(()),
            Value::String(value) => value,
            _ => return Err(wrong_type(key)),
        };
        match Head::of(self.value).ok_or_else(|| wrong_type(key))?? {
            Head::Account(fields) => self.read_records(fields)?,
            Head::Other(fields) => {
                // A value with no expiry is kept for as long as any duration can be.
                let expiry = key.expiry().map_or(u64::MAX, |millis| millis.saturating_mul(1_000));
                let expiry = Instant::from_micros(expiry).min(self.now + Span::HORIZON);
                match Version1::read(self.value, fields, expiry)? {
                    Version1::State(state) => self.version_1 = Some(state),
                    Version1::Ban(until) => self.ban = Some(Ban::until(until)),
                    Version1::Remnant => {}
                }
            }
            // As a key that was evicted, it has nothing in use. The next write replaces it.
            Head::Remnant => {}
        }
        Ok(())
    }

    fn read_records(&mut self, mut fields: Fields<'a>) -> Result<()> {
        let now = self.now;
        for count in 0..=MAX_RECORDS {
            let start = fields;
            let Some(code) = fields.next_record()? else { return ensure_intact(count > 0) };
            if let Some(shape) = Shape::read(code, &mut fields)? {
                self.meters.push(Meter::read(code, shape, &mut fields)?);
                self.records.push(start);
                continue;
            }
            let fields = &mut fields;
            match code {
                code::BAN => {
                    self.ban = Some(Ban::read(fields)?).filter(|ban| ban.lapses_at() > now)
                }
                code::LEASES => self.leases = Some(Leases::read(fields, now)?),
                code::RECEIPTS => self.receipts = Some(Receipts::read(fields, now)?),
                code::ASSIGNMENTS => self.assignments = Some(Assignments::read(fields, now)?),
                code::GRANTS => self.grants = Some(Grants::read(fields, now)?),
                code::VERSION_1 => {
                    self.version_1 =
                        Some(Version1State::read(fields)?).filter(|old| old.is_live(now));
                }
                version_2::LEASES => self.leases = Some(version_2::leases(fields, now)?),
                version_2::RECEIPTS => self.receipts = Some(version_2::receipts(fields, now)?),
                version_2::NO_DONOR => {}
                _ => return Err(Error::unknown_format()),
            }
        }
        Err(Error::damaged())
    }

    /// Fills in `write`, if the account has changed. With `is_rationed`, a large value that can't be
    /// patched is an error.
    pub fn draft(&mut self, write: &mut Write, is_rationed: bool) -> Result<()> {
        if !self.changed && self.meters.iter().all(|meter| meter.state != State::Changed) {
            return Ok(());
        }
        let (now, draft) = (self.now, &mut write.draft);
        draft.begin(self.value.len(), is_rationed);
        self.receipts.take_if(|receipts| receipts.lapses_at().is_none());

        let mut lapses_at = None;
        for (index, meter) in self.meters.iter_mut().enumerate() {
            // A meter that this call has only looked at keeps its stored numbers and time.
            match (meter.state, self.records.get(index).copied()) {
                (State::Opened | State::Unsaved, Some(mut fields)) => {
                    let code = fields.byte()?;
                    Shape::read(code, &mut fields)?;
                    meter.revert(Meter::read(code, meter.shape, &mut fields)?);
                }
                (State::Unsaved | State::Changed, None) if !meter.shape.shadow => {
                    self.version_1.take_if(|old| old.suits(meter.shape));
                }
                _ => {}
            }
            meter.column.take_if(|_| self.receipts.is_none());
            match meter.lapses_at().filter(|lapse| *lapse > now) {
                None if meter.column.is_none() => continue,
                None => meter.advance(now),
                lapse => lapses_at = lapses_at.max(lapse),
            }
            meter.write(draft)?;
        }
        if let Some(ban) = self.ban.filter(|ban| ban.lapses_at() > now) {
            ban.write(draft.head.byte(code::BAN));
            lapses_at = lapses_at.max(Some(ban.lapses_at()));
        }
        if let Some(leases) = &mut self.leases
            && let lapse @ Some(_) = leases.down_to(0)
        {
            draft.head.push(code::LEASES);
            leases.write(draft)?;
            lapses_at = lapses_at.max(lapse);
        }
        if let Some(receipts) = &mut self.receipts {
            draft.head.push(code::RECEIPTS);
            receipts.write(draft)?;
            lapses_at = lapses_at.max(receipts.lapses_at());
        }
        if let Some(assignments) = self.assignments().filter(|all| !all.names.is_empty()) {
            draft.head.push(code::ASSIGNMENTS);
            assignments.write(draft)?;
            lapses_at = lapses_at.max(assignments.lapses_at());
        }
        if let Some(grants) = self.grants().filter(|grants| grants.lapses_at() > now) {
            draft.head.push(code::GRANTS);
            grants.write(draft)?;
            lapses_at = lapses_at.max(Some(grants.lapses_at()));
        }
        if let Some(old) = &self.version_1 {
            draft.head.push(code::VERSION_1);
            old.write(draft)?;
            lapses_at = lapses_at.max(Some(old.expiry));
        }

        finish(write, self.value, lapses_at, now)
    }
}

/// Completes the `write` that replaces the `old` value, of an account that lapses then.
#[inline(always)]
pub(super) fn finish(
    write: &mut Write,
    old: &[u8],
    lapses_at: Option<Instant>,
    now: Instant,
) -> Result<()> {
    write.change = match lapses_at.filter(|lapse| *lapse > now) {
        Some(lapse) => Some(Change::String(write.draft.finish(old)?, Expiry::after(lapse))),
        None => (!old.is_empty()).then_some(Change::Delete),
    };
    Ok(())
}
