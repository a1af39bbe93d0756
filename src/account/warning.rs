//! What a meter remembers of `WARN`, so that each mark warns once in a window.
//!
//! ```text
//! | code | the window's start: 7 | its end: 7 | level |      for each window that has warned
//! ```

use std::ops::Range;

use super::limit::Limit;
use crate::error::Result;
use crate::stored::{Fields, Put, code};
use crate::units::{Instant, divide_up};

/// A long queue can warn for many windows to come. Past this many, the last but one is forgotten.
const MAX_WINDOWS: usize = 4;

struct Warning {
    window: Range<Instant>,
    /// The mark at which it last warned, in units. So a higher limit moves the mark past it.
    level: u64,
}

/// In the order of their windows.
#[derive(Default)]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    pub fn read(fields: &mut Fields) -> Result<Self> {
        let mut all = Vec::new();
        while all.len() < MAX_WINDOWS && fields.skip(code::WARNING) {
            all.push(Warning {
                window: fields.instant()?..fields.instant()?,
                level: fields.units()?,
            });
        }
        Ok(Self(all))
    }

    pub fn write(&self, head: &mut Vec<u8>) {
        for Warning { window, level } in &self.0 {
            head.byte(code::WARNING).instant(window.start).instant(window.end).number(*level);
        }
    }

    pub fn lapses_at(&self) -> Option<Instant> {
        self.0.last().map(|warning| warning.window.end)
    }

    pub fn advance(&mut self, now: Instant) {
        self.0.retain(|warning| warning.window.end > now);
    }

    /// Follows a window that has moved, as under `RENEW`, and returns the level at which it has warned.
    pub fn follow(&mut self, window: &Range<Instant>) -> Option<&mut u64> {
        let overlaps =
            |known: &Range<Instant>| known.start < window.end && window.start < known.end;
        let warning = self.0.iter_mut().find(|warning| overlaps(&warning.window))?;
        warning.window = window.clone();
        Some(&mut warning.level)
    }

    /// Notes that `window` has so many units `used`. Returns the highest mark of `limit` that this
    /// reaches, unless it has warned.
    pub fn note(&mut self, limit: &Limit, used: u64, window: Range<Instant>) -> Option<u8> {
        let level = |percent: u8| divide_up(u128::from(limit.size()) * u128::from(percent), 100);
        let known = self.follow(&window);
        let percent = *limit.marks.iter().rfind(|percent| level(**percent) <= used)?;
        match known {
            Some(known) if *known >= level(percent) => return None,
            Some(known) => *known = level(percent),
            None => {
                self.0.push(Warning { window, level: level(percent) });
                self.0.sort_unstable_by_key(|warning| warning.window.end);
                if self.0.len() > MAX_WINDOWS {
                    self.0.remove(MAX_WINDOWS - 1);
                }
            }
        }
        Some(percent)
    }
}
