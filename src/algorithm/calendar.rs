//! Windows that follow the calendar: a local day, week or month.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::error::{Error, Result};
use crate::units::Instant;

#[derive(Clone, Debug)]
pub enum Calendar {
    Day(TimeZone),
    /// From Monday.
    Week(TimeZone),
    Month(TimeZone),
}

impl Calendar {
    /// The window that holds `instant`, from one local midnight to another.
    pub(super) fn around(&self, instant: Instant) -> Result<Range<Instant>> {
        self.find(instant)
            .map_err(|_| Error::new("the server's clock is outside the calendar's range"))
    }

    fn find(&self, instant: Instant) -> std::result::Result<Range<Instant>, jiff::Error> {
        let (Self::Day(zone) | Self::Week(zone) | Self::Month(zone)) = self;
        // A midnight that a change of clocks skips becomes the moment of the change, and one
        // that it repeats is the first of the two.
        let midnight = |date: Date| {
            let timestamp = zone.to_timestamp(date.into());
            timestamp.map(|at| Instant::from_micros(at.as_microsecond().max(0) as u64))
        };
        let today = zone.to_datetime(Timestamp::from_microsecond(instant.micros() as i64)?).date();
        let (first, length) = match self {
            Self::Day(_) => (today, 1.day()),
            Self::Week(_) => {
                (today.checked_sub(today.weekday().to_monday_zero_offset().days())?, 1.week())
            }
            Self::Month(_) => (today.first_of_month(), 1.month()),
        };
        let next = first.checked_add(length)?;
        let end = midnight(next)?;
        if instant < end {
            Ok(midnight(first)?..end)
        } else {
            // Clocks went back across midnight: the date is yesterday's again, the window is not.
            Ok(end..midnight(next.checked_add(length)?)?)
        }
    }
}
