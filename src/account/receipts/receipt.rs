//! One receipt, and its row in the table.
//!
//! ```text
//! | id | turn | lapse in seconds x 2, plus 1 if settled | granted | draw | column | column | ...
//!
//! a draw:    | the grant's serial, or 0 | units | the call's cost in their unit |
//! a column:  | units + 1, or 0 if not charged | the charge's time - turn | note | units off the meter |
//! ```
//!
//! Most fields are always 0 and so take no bytes: a plan of three limits with costs of 1, 8,000 and
//! 900 makes a receipt of 25 bytes.

use std::hash::Hasher;

use arrayvec::ArrayVec;
use siphasher::sip::SipHasher13;
use smallvec::SmallVec;

use crate::account::limit::MAX_LIMITS;
use crate::stored::Row;
use crate::units::{Instant, MAX_COUNT, Span};

pub const ID: usize = 0;
pub const TURN: usize = 1;
pub const LAPSE: usize = 2;
pub const DRAW: usize = 4;
pub const FIRST_COLUMN: usize = 7;
pub const COLUMN_FIELDS: usize = 4;
/// Within a column.
pub const OFF_METER: usize = 3;

/// The bit of the [`LAPSE`] field.
pub const SETTLED: u64 = 1;

/// The note of a shadow limit that would have refused.
const SKIPPED: u64 = 2;

/// The fingerprint that stands for an id. Among 10,000 receipts, a new id is mistaken for an old
/// one about once in 10^15 calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u64);

impl Id {
    /// The keys are fixed, since every node and every later release must agree.
    pub fn of(id: &[u8]) -> Self {
        let mut hasher = SipHasher13::new_with_keys(0, 0);
        hasher.write(id);
        Self(hasher.finish())
    }
}

#[derive(Clone)]
pub struct Receipt {
    pub id: Id,
    pub turn: Instant,
    /// It is stored as the next whole second.
    pub lapse: Instant,
    pub is_settled: bool,
    /// The call's plain count.
    pub granted: u64,
    /// A call that draws on several grants gets another receipt for each.
    pub draw: Option<Draw>,
    /// By column. An id that meets a new meter in a later call gets another receipt for it. `None` is
    /// for a shadow limit that would have refused.
    pub charges: ArrayVec<(u8, Option<Charged>), MAX_LIMITS>,
}

/// What a receipt records of one meter.
#[derive(Clone, Copy)]
pub struct Charged {
    pub units: u64,
    pub at: Instant,
    /// How many of the units the meter doesn't hold: credit paid for them, or `RL.RESET` forgave them.
    pub off_meter: u64,
}

/// What a call drew from one grant.
#[derive(Clone, Copy)]
pub struct Draw {
    pub grant: u64,
    pub units: u64,
    /// The call's whole cost in that unit, from which a surplus is worked out.
    pub cost: u64,
}

pub type Draws = SmallVec<[Draw; 1]>;

impl Receipt {
    pub fn new(id: Id, turn: Instant, granted: u64) -> Self {
        Self {
            id,
            turn,
            lapse: turn,
            is_settled: false,
            granted,
            draw: None,
            charges: ArrayVec::new(),
        }
    }

    pub fn charge(&self, column: u8) -> Option<Option<Charged>> {
        self.charges.iter().find(|(own, _)| *own == column).map(|(_, charged)| *charged)
    }

    pub(super) fn lapse_field(&self) -> u64 {
        self.lapse.ceil(Span::SECOND).seconds() << 1 | u64::from(self.is_settled)
    }

    pub(super) fn to_row(&self) -> Row {
        let columns = self.charges.iter().map(|(column, _)| usize::from(*column) + 1).max();
        let mut row = Row::from_elem(0, FIRST_COLUMN + columns.unwrap_or(0) * COLUMN_FIELDS);
        let [grant, units, cost] =
            self.draw.map_or([0; 3], |Draw { grant, units, cost }| [grant, units, cost]);
        let own =
            [self.id.0, self.turn.micros(), self.lapse_field(), self.granted, grant, units, cost];
        row[..FIRST_COLUMN].copy_from_slice(&own);
        for (column, charged) in &self.charges {
            let fields = match *charged {
                Some(Charged { units, at, off_meter }) => {
                    [units + 1, at.since(self.turn).micros(), 0, off_meter]
                }
                None => [1, 0, SKIPPED, 0],
            };
            let start = FIRST_COLUMN + usize::from(*column) * COLUMN_FIELDS;
            row[start..][..COLUMN_FIELDS].copy_from_slice(&fields);
        }
        row
    }

    /// Damage reads as some receipt with every field in range.
    pub(super) fn from_row(row: &[u64]) -> Self {
        let mut receipt = Self::new(Id(row[ID]), instant(row[TURN]), row[3].min(MAX_COUNT));
        (receipt.lapse, receipt.is_settled) = (lapse(row[LAPSE]), row[LAPSE] & SETTLED != 0);
        let [units, cost] = [row[DRAW + 1], row[DRAW + 2]].map(|count| count.min(MAX_COUNT));
        receipt.draw = (row[DRAW] > 0).then_some(Draw { grant: row[DRAW], units, cost });
        for (column, &[units, lag, note, off_meter]) in (0..).zip(row[FIRST_COLUMN..].as_chunks().0)
        {
            // Release 0.2 made the note odd if the refill that brought the turn covered the charge too.
            let at =
                instant(receipt.turn.micros().saturating_add(lag)) - Span::from_micros(note & 1);
            let cost = units.saturating_sub(1).min(MAX_COUNT);
            let charged = Charged { units: cost, at, off_meter: off_meter.min(cost) };
            if units > 0 && !receipt.charges.is_full() {
                receipt.charges.push((column, (units > 1 || note < SKIPPED).then_some(charged)));
            }
        }
        receipt
    }
}

pub fn instant(micros: u64) -> Instant {
    Instant::from_micros(micros).min(Instant::LAST_STORED)
}

/// The time in a row's [`LAPSE`] field.
pub fn lapse(field: u64) -> Instant {
    instant((field >> 1).saturating_mul(Span::SECOND.micros()))
}
