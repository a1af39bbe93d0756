//! The bytes of a key: reading fields, and drafting the least write that stores new ones.
//!
//! A value is a tag and a *head* of small fields. A part that can grow large, such as a log, keeps
//! its bulk in an *area* after the head, so that a call can change a few bytes of it in place.
//! Every such part is a [`Table`].
//!
//! ```text
//! | 0xC1 | A | head | padding |
//! | 0xC1 | P | size: 3 | head room: 2 | head | padding | area | area | ... | 0 |
//! ```
//!
//! No UTF-8 text and no MessagePack value starts with 0xC1. A letter names one format for ever.
//! This module knows nothing of what the fields mean; `docs/storage.md` has every layout.

mod area;
mod bytes;
mod draft;
mod fields;
mod layout;
mod series;
mod table;

pub use area::{Area, width_of};
pub use bytes::Put;
pub use draft::{Draft, WriteKind};
pub use fields::{Fields, Head, ensure_intact};
pub use layout::{Layout, Row};
pub use series::{Entry, MAX_ENTRIES, Series};
pub use table::Table;

/// The first byte of each record that is not a meter. A meter's never has these low four bits.
pub mod code {
    pub const BAN: u8 = 0x1F;
    pub const VERSION_1: u8 = 0x4F;
    pub const LEASES: u8 = 0x5F;
    pub const RECEIPTS: u8 = 0x6F;
    pub const ASSIGNMENTS: u8 = 0xBF;
    pub const GRANTS: u8 = 0xCF;
    /// These add to the meter that they follow.
    pub const TICKETS: u8 = 0x7F;
    pub const BACKLOG: u8 = 0x8F;
    pub const BLOCKS: u8 = 0x9F;
    pub const WARNING: u8 = 0xAF;
}

const MAGIC: u8 = 0xC1;

/// The letter of an account that is all head.
const HEAD_ONLY: u8 = b'A';

/// The letter of an account with areas.
const WITH_AREAS: u8 = b'P';

/// The bytes of a [`WITH_AREAS`] value before its head.
const PREAMBLE_BYTES: usize = 7;

/// The bytes of an instant.
pub const WIDE: usize = 7;

/// Up to this size, one `SET` is shorter than a transaction of patches, and cheaper.
pub const SENT_WHOLE_BYTES: usize = 192;

/// The units in which a duration can be stored, by the number in its low two bits.
const SPAN_UNITS: [u64; 4] = [1, 1_000_000, 60_000_000, 3_600_000_000];
