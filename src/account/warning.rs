//! What a meter remembers of `WARN`, so that each mark warns once in a window.
//!
//! ```text
//! | code | until: 7 | level |
//! ```

use super::limit::Limit;
use crate::error::Result;
use crate::stored::{Fields, Put};
use crate::units::{Instant, divide_up};

#[derive(Clone, Copy)]
pub struct Warning {
    /// The end of the window.
    pub until: Instant,
    /// The mark at which it last warned, in units. So a higher limit moves the mark past it.
    level: u64,
}

impl Warning {
    pub fn read(fields: &mut Fields) -> Result<Self> {
        Ok(Self { until: fields.instant()?, level: fields.units()? })
    }

    pub fn write(&self, head: &mut Vec<u8>) {
        head.instant(self.until).number(self.level);
    }

    /// Notes a charge dated `at`, which leaves `used` units in a window that lasts `until` then.
    /// Returns the highest mark that it has reached, if that has not warned yet.
    pub fn note(
        last: &mut Option<Self>,
        limit: &Limit,
        used: u64,
        at: Instant,
        until: Instant,
    ) -> Option<u8> {
        let earlier = last.as_mut().filter(|last| at < last.until).map_or(0, |last| {
            // A `RENEW` window's end moves.
            last.until = last.until.max(until);
            last.level
        });
        let level = |percent: u8| divide_up(u128::from(limit.size()) * u128::from(percent), 100);
        let percent = *limit.marks.iter().rfind(|percent| level(**percent) <= used)?;
        (level(percent) > earlier).then(|| {
            *last = Some(Self {
                until: last.map_or(until, |last| last.until.max(until)),
                level: level(percent),
            });
            percent
        })
    }
}
