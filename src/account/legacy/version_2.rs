//! The records of format version 2 that have since changed. Their rows are read where they lie.

use crate::account::leases::{Leases, MAX_LEASES};
use crate::account::receipts::{MAX_RECEIPTS, Receipts};
use crate::error::Result;
use crate::stored::{Area, Fields, Layout, Table, WIDE, ensure_intact};
use crate::units::Instant;

/// It said that a new shape had no meter to copy, and means nothing now.
pub const NO_DONOR: u8 = 0x0F;
pub const LEASES: u8 = 0x2F;
pub const RECEIPTS: u8 = 0x3F;

pub fn leases<'a>(fields: &mut Fields<'a>, now: Instant) -> Result<Leases<'a>> {
    let (written, area) = (fields.instant()?, fields.area()?);
    let rows = Leases::layout().capacity(area);
    ensure_intact(rows <= MAX_LEASES)?;
    Ok(Leases::of(written.max(now), Table::of(Leases::layout(), area, 0, rows, Area::EMPTY)?))
}

pub fn receipts<'a>(fields: &mut Fields<'a>, now: Instant) -> Result<Receipts<'a>> {
    let (written, kept, first) =
        (fields.instant()?, fields.fixed::<4>()?, usize::from(fields.byte()?));
    let columns =
        fields.bytes(first >> 3)?.iter().flat_map(|byte| [byte & 7, byte >> 3 & 7, byte >> 6, 0]);
    let layout = Layout::new(
        [8, WIDE, 5, first & 7, 0, 0, 0].into_iter().chain(columns.map(usize::from)),
        true,
    );
    let (oldest, len, area) =
        (fields.number()? as usize, fields.number()? as usize, fields.area()?);
    let (capacity, row_bytes) = (layout.capacity(area), layout.row_bytes());
    ensure_intact((1..=MAX_RECEIPTS).contains(&capacity))?;

    // The journal held the filled rows of a block of the ring, even those that had been dropped.
    let filled = (oldest + len) % capacity % (capacity / 8).clamp(1, 8);
    let dropped = filled.saturating_sub(len) * row_bytes;
    let journal = fields.inline_area(filled * row_bytes)?;
    let table =
        Table::of(layout, area, oldest, len, journal.part(dropped, journal.len() - dropped))?;
    Ok(Receipts::of(written, kept, table, now))
}
