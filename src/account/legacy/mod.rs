//! Opens what earlier releases stored. Nothing writes these forms now; `docs/storage.md` has them.

mod version_1;
pub mod version_2;

pub use version_1::{Version1, Version1State};
