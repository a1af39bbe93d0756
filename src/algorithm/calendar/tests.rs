use jiff::civil::{Date, date};
use jiff::tz::{TimeZone, offset};
use jiff::{Timestamp, ToSpan};
use proptest::prelude::*;

use super::*;

fn zone(name: &str) -> Zone {
    Zone::named(TimeZone::get(name).unwrap())
}

fn instant(time: Timestamp) -> Instant {
    Instant::from_micros(time.as_microsecond().max(0) as u64)
}

/// Checks that windows start at each of `starts`, which are in UTC, and nowhere between.
#[track_caller]
fn assert_starts(calendar: &Calendar, anchor: Option<&str>, starts: &str) {
    let anchor = anchor.map(|word| Anchor::parse(word.as_bytes()).unwrap());
    let utc = |start: &str| TimeZone::UTC.to_timestamp(start.parse().unwrap()).unwrap();
    let starts: Vec<_> = starts.split(' ').map(utc).map(instant).collect();
    for pair in starts.windows(2) {
        for inside in [pair[0], pair[1] - Span::from_micros(1)] {
            assert_eq!(calendar.around(inside, anchor), pair[0]..pair[1]);
        }
    }
}

#[test]
fn months_count_from_january_1970() {
    for (months, starts) in [
        (1, "1970-01-01 1970-02-01 1970-03-01"),
        (1, "2100-01-01 2100-02-01 2100-03-01"),
        (3, "2026-10-01 2027-01-01 2027-04-01 2027-07-01"),
        (5, "2026-09-01 2027-02-01 2027-07-01"),
        (12, "2027-01-01 2028-01-01 2029-01-01"),
        (120, "2020-01-01 2030-01-01 2040-01-01"),
    ] {
        assert_starts(&Calendar::Months(months, Zone::UTC), None, starts);
    }
}

#[test]
fn months_count_from_an_anchor_without_drift() {
    for (months, anchor, starts) in [
        (1, "2026-01-31", "2027-01-31 2027-02-28 2027-03-31 2027-04-30 2027-05-31"),
        (1, "2026-01-30", "2028-01-30 2028-02-29 2028-03-30"),
        (1, "2099-05-15", "2027-01-15 2027-02-15"),
        (3, "2026-11-30", "2026-08-30 2026-11-30 2027-02-28 2027-05-30"),
        (12, "2024-02-29", "2026-02-28 2027-02-28 2028-02-29 2029-02-28"),
        (1, "1769851800", "2027-01-31T09:30 2027-02-28T09:30 2027-03-31T09:30"),
        // The day of the month is that in the rule's zone, whatever offset the anchor came with.
        (1, "2026-01-31T23:00:00-05:00", "2027-02-01T04:00 2027-03-01T04:00"),
        (1, "0001-01-15", "1970-01-01 1970-01-15 1970-02-15"),
        (120, "9999-12-31", "2019-12-31 2029-12-31"),
    ] {
        assert_starts(&Calendar::Months(months, Zone::UTC), Some(anchor), starts);
    }
}

#[test]
fn windows_keep_to_the_zones_clocks() {
    let (east, paris) = (Zone::fixed(offset(8)), Calendar::Months(1, zone("Europe/Paris")));
    assert_starts(
        &Calendar::Every(Span::DAY, east.clone()),
        None,
        "2027-01-14T16:00 2027-01-15T16:00",
    );
    assert_starts(
        &Calendar::Every(Span::WEEK, east.clone()),
        None,
        "2027-01-10T16:00 2027-01-17T16:00",
    );
    assert_starts(&Calendar::Months(12, east), None, "2026-12-31T16:00 2027-12-31T16:00");
    assert_starts(&paris, Some("2026-01-15"), "2027-03-14T23:00 2027-04-14T22:00");
    assert_starts(&paris, Some("2026-01-15T12:00:00+01:00"), "2027-03-15T11:00 2027-04-15T10:00");
    // Samoa had no 30 December 2011.
    let samoa = Calendar::Every(Span::DAY, zone("Pacific/Apia"));
    assert_starts(&samoa, None, "2011-12-29T10:00 2011-12-30T10:00 2011-12-31T10:00");
}

#[test]
fn any_length_counts_from_an_anchor_on_the_zones_clocks() {
    let (fortnight, shift) = (Span::WEEK.times(2), Span::HOUR.times(8));
    for (length, name, anchor, starts) in [
        (Span::WEEK, "UTC", "2027-01-10", "2026-12-27 2027-01-03 2027-01-10 2027-01-17"),
        (Span::WEEK, "UTC", "0001-01-07", "2027-01-10 2027-01-17"),
        (Span::WEEK, "UTC", "9999-12-26", "2027-01-10 2027-01-17"),
        (Span::SECOND.times(7), "UTC", "1800000003", "2027-01-15T07:59:56 2027-01-15T08:00:03"),
        // Chicago's clocks go forward on 14 March 2027, and back on 7 November.
        (fortnight, "America/Chicago", "2027-01-10", "2027-03-07T06:00 2027-03-21T05:00"),
        (
            Span::DAY,
            "America/Chicago",
            "2026-07-01T09:30:00-05:00",
            "2027-03-13T15:30 2027-03-14T14:30 2027-03-15T14:30",
        ),
        (
            shift,
            "America/Chicago",
            "2027-01-10",
            "2027-11-07T05:00 2027-11-07T14:00 2027-11-07T22:00",
        ),
        (
            Span::HOUR,
            "America/Chicago",
            "2027-01-10",
            "2027-03-14T07:00 2027-03-14T08:00 2027-03-14T09:00",
        ),
        (
            Span::HOUR,
            "America/Chicago",
            "2027-01-10",
            "2027-11-07T05:00 2027-11-07T06:00 2027-11-07T08:00",
        ),
    ] {
        assert_starts(&Calendar::Every(length, zone(name)), Some(anchor), starts);
    }
}

#[test]
fn the_first_day_of_every_month_agrees_with_jiff() {
    let epoch = date(1970, 1, 1);
    for month in -200..12 * 2_400 {
        assert_eq!(epoch + first_day(month).days(), epoch + month.months());
    }
}

proptest! {
    #[test]
    fn a_window_is_whole_periods_from_its_anchor(
        time in 0..=Instant::LAST.micros(),
        months in 1..=120_u8,
        anchor in (-20_000..100_000).prop_map(|days: i32| date(1970, 1, 1) + days.days()),
        name in prop::sample::select(&["UTC", "America/Havana", "Pacific/Kiritimati"][..]),
    ) {
        let (time, rules) = (Instant::from_micros(time), TimeZone::get(name).unwrap());
        let midnight = |day: Date| instant(rules.to_timestamp(day.into()).unwrap());
        let start = |window: i32| midnight(anchor + (window * i32::from(months)).months());
        let first = -4_000 / i32::from(months);
        let next = (first..).find(|window| start(*window) > time).unwrap();

        let anchor = Anchor::parse(anchor.to_string().as_bytes()).ok();
        let window = Calendar::Months(months, zone(name)).around(time, anchor);
        prop_assert_eq!(window, start(next - 1)..start(next));
    }
}
