//! What reports show of a key or of a user's name.

use arrayvec::ArrayVec;

pub const SHOWN_BYTES: usize = 128;

pub type ShownKey = ArrayVec<u8, SHOWN_BYTES>;

pub fn shown(key: &[u8]) -> ShownKey {
    ShownKey::try_from(&key[..key.len().min(SHOWN_BYTES)]).unwrap_or_default()
}
