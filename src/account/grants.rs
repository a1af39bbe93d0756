//! A key's credit: the grants that still have units, and those that are remembered by their ids.
//!
//! ```text
//! | code | when the last is forgotten, in seconds, or 0 for never | fields in a row: 1 | table |
//!
//! a row:  | serial | unit | left | lapse, or 0 | when it was last needed | amount | id | lengths | text | ...
//! ```
//!
//! `unit` and `id` are fingerprints. The text, for reports, is the id and then the unit's name, 8 bytes
//! to a field. Only a call that looks at the credit reads any row.

use std::cell::OnceCell;

use smallvec::SmallVec;

use super::receipts::{Draw, Draws, Id};
use crate::error::{Error, Quoted, Result};
use crate::stored::{Draft, Fields, Layout, Put, Row, Table, ensure_intact};
use crate::units::{Instant, MAX_COUNT, Span};

const MAX_GRANTS: usize = 1_000;

/// How long an id is remembered once its grant has no units.
const MEMORY: Span = Span::WEEK;

const LEFT: usize = 2;
const LAPSE: usize = 3;
/// Once it has no units, its id is remembered from this time.
const NEEDED: usize = 4;
const AMOUNT: usize = 5;
const ID: usize = 6;
const LENGTHS: usize = 7;
const TEXT: usize = 8;

/// What credit is counted in: the fingerprint of a unit's name, or 0 for the plain count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Unit(u64);

impl Unit {
    pub fn of(name: Option<&[u8]>) -> Self {
        Self(name.map_or(0, |name| Id::of(name).0))
    }
}

/// A grant as it was given, and what is left of it.
pub struct Grant {
    pub id: Vec<u8>,
    pub unit: Option<Vec<u8>>,
    pub amount: u64,
    pub left: u64,
    /// [`Instant::NEVER`] if it doesn't. Revoking makes it lapse.
    pub lapse: Instant,
}

/// What drawing on a grant needs of its row.
#[derive(Clone, Copy)]
struct Balance {
    /// Receipts refer to it by this. A later grant has a higher one, and none is used twice.
    serial: u64,
    unit: Unit,
    /// 0 once it has lapsed.
    left: u64,
    lapse: Instant,
    forgotten_at: Instant,
}

pub struct Grants<'a> {
    now: Instant,
    table: Table<'a>,
    /// One for each row.
    balances: OnceCell<SmallVec<[Balance; 2]>>,
    stored_end: Instant,
}

impl<'a> Grants<'a> {
    pub(super) fn none(now: Instant) -> Self {
        Self::of(Table::new(Layout::new([4], false)), Instant::EPOCH, now)
    }

    fn of(table: Table<'a>, stored_end: Instant, now: Instant) -> Self {
        Self { now, table: table.without_journal(), balances: OnceCell::new(), stored_end }
    }

    pub(super) fn read(fields: &mut Fields<'a>, now: Instant) -> Result<Self> {
        let (end, columns) =
            (fields.number()?.saturating_mul(Span::SECOND.micros()), fields.byte()?.into());
        ensure_intact(columns > TEXT)?;
        Ok(Self::of(Table::read(fields, columns, false, MAX_GRANTS)?, instant_or_never(end), now))
    }

    pub(super) fn write(&self, draft: &mut Draft) -> Result<()> {
        let end = Some(self.lapses_at()).filter(|end| *end != Instant::NEVER);
        draft
            .head
            .number(end.map_or(0, |end| end.ceil(Span::SECOND).seconds()))
            .byte(self.table.columns() as u8);
        self.table.write(MAX_GRANTS, |row| self.balances()[row].forgotten_at > self.now, draft)
    }

    /// When the last is forgotten.
    pub(super) fn lapses_at(&self) -> Instant {
        let ends =
            self.balances.get().and_then(|all| all.iter().map(|grant| grant.forgotten_at).max());
        ends.unwrap_or(self.stored_end)
    }

    fn balances(&self) -> &[Balance] {
        self.balances.get_or_init(|| {
            self.table.select([0, 1, LEFT, LAPSE, NEEDED]).map(|row| self.balance(&row)).collect()
        })
    }

    fn balance(&self, row: &[u64]) -> Balance {
        let lapse = instant_or_never(row[LAPSE]);
        let ended = if row[LEFT] == 0 { lapse.min(instant_or_never(row[NEEDED])) } else { lapse };
        let left = if lapse > self.now { row[LEFT].min(MAX_COUNT) } else { 0 };
        Balance {
            serial: row[0],
            unit: Unit(row[1]),
            left,
            lapse,
            forgotten_at: (ended + MEMORY).min(Instant::NEVER),
        }
    }

    fn remembered(&self) -> impl Iterator<Item = (usize, &Balance)> {
        self.balances().iter().enumerate().filter(|(_, grant)| grant.forgotten_at > self.now)
    }

    /// Stores `fields` in `row`, which may be one past the last.
    fn set(&mut self, row: usize, fields: Row) {
        self.balances();
        let (balance, balances) =
            (self.balance(&fields), self.balances.get_mut().expect("just read"));
        if row == balances.len() {
            balances.push(balance);
            self.table.push(fields);
        } else {
            balances[row] = balance;
            self.table.set(row, fields);
        }
    }

    fn set_left(&mut self, row: usize, left: u64) {
        let mut fields = self.table.row(row);
        fields[LEFT] = left;
        if left == 0 {
            fields[NEEDED] = fields[NEEDED].max(self.now.micros());
        }
        self.set(row, fields);
    }

    /// Sees that a grant is remembered until then even if it is spent, since a surplus may come back.
    pub(super) fn keep(&mut self, serial: u64, until: Instant) {
        let needed = until.ceil(Span::SECOND) - MEMORY;
        let found = self.remembered().find(|(_, grant)| grant.serial == serial);
        if let Some((row, grant)) = found
            && needed.micros() > self.table.get(row, NEEDED)
            && (grant.left == 0 || needed > self.now)
        {
            let mut fields = self.table.row(row);
            fields[NEEDED] = needed.micros();
            self.set(row, fields);
        }
    }

    pub fn credit(&self, unit: Unit) -> u64 {
        self.balances().iter().filter(|grant| grant.unit == unit).map(|grant| grant.left).sum()
    }

    /// The unit and the lapse of the grant with this `serial`, if that is still remembered.
    pub(super) fn terms_of(&self, serial: u64) -> Option<(Unit, Instant)> {
        let found = self.remembered().find(|(_, grant)| grant.serial == serial);
        found.map(|(_, grant)| (grant.unit, grant.lapse))
    }

    /// Takes `units` from the grants that lapse soonest, towards a `cost`.
    pub(super) fn draw(&mut self, unit: Unit, mut units: u64, cost: u64) -> Draws {
        let live = self.remembered().filter(|(_, grant)| grant.unit == unit && grant.left > 0);
        let mut live: SmallVec<[_; 2]> =
            live.map(|(row, grant)| (grant.lapse, grant.serial, row, grant.left)).collect();
        live.sort_unstable();
        let mut draws = Draws::new();
        for &(_, grant, row, left) in &live {
            let share = units.min(left);
            if share == 0 {
                break;
            }
            self.set_left(row, left - share);
            draws.push(Draw { grant, units: share, cost });
            units -= share;
        }
        draws
    }

    /// Returns units that were drawn from a grant, unless it has lapsed since.
    pub(super) fn give_back(&mut self, serial: u64, units: u64) {
        let found =
            self.remembered().find(|(_, grant)| grant.serial == serial && grant.lapse > self.now);
        if let Some((row, grant)) = found {
            self.set_left(row, (grant.left + units).min(self.table.get(row, AMOUNT)));
        }
    }

    pub fn row_of(&self, id: &[u8]) -> Option<usize> {
        let Id(id) = Id::of(id);
        self.remembered().map(|(row, _)| row).find(|row| self.table.get(*row, ID) == id)
    }

    fn get(&self, row: usize) -> Grant {
        let (fields, Balance { left, lapse, .. }) = (self.table.row(row), self.balances()[row]);
        let mut text = fields[TEXT..].iter().flat_map(|field| field.to_le_bytes());
        let mut next = |len: u64| text.by_ref().take(usize::from(len as u8)).collect::<Vec<_>>();
        let (id, unit) = (next(fields[LENGTHS]), next(fields[LENGTHS] >> 8));
        Grant {
            id,
            unit: Some(unit).filter(|unit| !unit.is_empty()),
            amount: fields[AMOUNT].min(MAX_COUNT),
            left,
            lapse,
        }
    }

    /// Those that are remembered, oldest first.
    pub fn list(&self) -> Vec<Grant> {
        let mut rows: Vec<_> = self.remembered().map(|(row, grant)| (grant.serial, row)).collect();
        rows.sort_unstable();
        rows.into_iter().map(|(_, row)| self.get(row)).collect()
    }

    /// Adds a grant, and says whether its id is new.
    pub fn add(&mut self, Grant { id, unit, amount, lapse, .. }: &Grant) -> Result<bool> {
        if let Some(old) = self.row_of(id).map(|row| self.get(row)) {
            if (old.amount, &old.unit) == (*amount, unit) {
                return Ok(false);
            }
            let unit = old.unit.map(|unit| format!("{}=", unit.escape_ascii())).unwrap_or_default();
            let (id, amount) = (Quoted(id), old.amount);
            return Err(Error::new(format_args!(
                "grant {id} was for {unit}{amount}; use a new id for more credit"
            )));
        }
        let all = self.balances();
        let row = all.iter().position(|grant| grant.forgotten_at <= self.now).unwrap_or(all.len());
        if row == MAX_GRANTS {
            return Err(Error::new(format_args!(
                "a key remembers at most {MAX_GRANTS} grants, each for 7 days after its last unit; make fewer, larger ones"
            )));
        }
        let serial = all
            .iter()
            .map(|grant| grant.serial.saturating_add(1))
            .fold(self.now.seconds(), u64::max);
        let lapse = if *lapse == Instant::NEVER { 0 } else { lapse.micros() };
        let (name, Unit(unit)) = (unit.as_deref().unwrap_or_default(), Unit::of(unit.as_deref()));
        let lengths = (name.len() << 8 | id.len()) as u64;
        let mut fields =
            Row::from_slice(&[serial, unit, *amount, lapse, 0, *amount, Id::of(id).0, lengths]);
        let text = [id, name].concat();
        fields.extend(
            text.chunks(8)
                .map(|bytes| bytes.iter().rfold(0, |field, byte| field << 8 | u64::from(*byte))),
        );
        self.set(row, fields);
        Ok(true)
    }

    /// Ends a grant, and returns it as it was, unless it had ended already. One that is spent ends too,
    /// so that no surplus can go back to it.
    pub fn revoke(&mut self, id: &[u8]) -> Option<Grant> {
        let row = self.row_of(id).filter(|row| self.balances()[*row].lapse > self.now)?;
        let (grant, mut fields) = (self.get(row), self.table.row(row));
        fields[LAPSE] = self.now.micros();
        // Emptied too, so that a clock that steps back brings no units back.
        if grant.left > 0 {
            (fields[LEFT], fields[NEEDED]) = (0, self.now.micros());
        }
        self.set(row, fields);
        Some(grant)
    }
}

fn instant_or_never(micros: u64) -> Instant {
    if micros == 0 {
        Instant::NEVER
    } else {
        Instant::from_micros(micros).min(Instant::LAST_STORED)
    }
}
