//! A limit of a plan, and the shape by which it finds its meter.

use std::cell::OnceCell;
use std::rc::Rc;

use arrayvec::ArrayVec;

use crate::algorithm::{Kind, Period, Rule};
use crate::error::{Error, Result};
use crate::stored::{Fields, Put, ensure_intact};
use crate::units::Span;

/// The most limits in a plan.
pub const MAX_LIMITS: usize = 8;

pub const MAX_MARKS: usize = 4;

/// The bits of a meter's code that belong to its shape.
const KIND: u8 = 0x0F;
const SHADOW: u8 = 0x10;
const HAS_UNIT: u8 = 0x20;

const MAX_UNIT_BYTES: usize = 64;

pub type Plan = Rc<[Limit]>;

#[derive(Clone, Debug)]
pub struct Limit {
    pub rule: Rule,
    /// The unit of the cost that it counts, if not the plain count.
    pub unit: Option<Box<str>>,
    pub shadow: bool,
    pub penalty: Option<Penalty>,
    /// Whether it may draw on the credit of its unit.
    pub credit: bool,
    /// The percentages of `WARN`, from the lowest.
    pub marks: ArrayVec<u8, MAX_MARKS>,
    /// Its canonical text, once a reply or an event has needed it.
    pub text: OnceCell<Rc<str>>,
}

/// `BAN length [ESCALATE longest]`.
#[derive(Clone, Copy, Debug)]
pub struct Penalty {
    pub length: Span,
    pub longest: Option<Span>,
}

impl Limit {
    pub fn shape(&self) -> Shape<'_> {
        let unit = self.unit.as_deref().map(str::as_bytes);
        Shape { kind: self.rule.kind, shadow: self.shadow, period: self.rule.period, unit }
    }

    /// The most units available at once.
    pub fn size(&self) -> u64 {
        self.rule.numbers.limit
    }

    /// Whether it refuses everything, whatever the account holds.
    pub fn is_closed(&self) -> bool {
        self.size() == 0 && !self.credit
    }

    pub fn is_lease(&self) -> bool {
        self.rule.kind == Kind::Lease
    }
}

/// Limits of one shape share a meter, whatever their numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape<'a> {
    pub kind: Kind,
    pub shadow: bool,
    pub period: Period,
    pub unit: Option<&'a [u8]>,
}

impl<'a> Shape<'a> {
    /// Whether a record's `code` has no bits but those of a shape.
    pub(super) fn is_all_of(code: u8) -> bool {
        code & !(KIND | SHADOW | HAS_UNIT) == 0
    }

    /// Reads the start of the record with this `code`, if that is a meter's.
    #[inline(always)]
    pub(super) fn read(code: u8, fields: &mut Fields<'a>) -> Result<Option<Self>> {
        if code & KIND == KIND {
            return Ok(None);
        }
        let kind = Kind::from_code(code & KIND).ok_or_else(Error::unknown_format)?;
        let period = Period::read(fields)?;
        ensure_intact(kind == Kind::Fixed || matches!(period, Period::Every(_)))?;
        let mut unit = None;
        if code & HAS_UNIT != 0 {
            let len = usize::from(fields.byte()?);
            ensure_intact(len <= MAX_UNIT_BYTES)?;
            unit = Some(fields.bytes(len)?);
        }
        Ok(Some(Self { kind, shadow: code & SHADOW != 0, period, unit }))
    }

    /// Starts a meter's record. `flags` are the bits of its code that are not the shape's.
    #[inline(always)]
    pub(super) fn write(&self, flags: u8, head: &mut Vec<u8>) {
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags = flags | flag(self.shadow, SHADOW) | flag(self.unit.is_some(), HAS_UNIT);
        head.byte(self.kind.code() | flags);
        self.period.write(head);
        if let Some(unit) = self.unit {
            head.byte(unit.len() as u8).bytes(unit);
        }
    }
}
