//! Windows that follow the calendar. Expected instants are written in UTC.

use std::fs;

use jiff::Timestamp;

use support::{Server, Session};

fn micros(time: &str) -> u64 {
    format!("{time}Z").parse::<Timestamp>().unwrap().as_microsecond() as u64
}

#[test]
fn a_window_runs_from_one_local_midnight_to_another() {
    let (server, mut client) = Server::start();
    for (what, rule, start, end) in [
        ("a plain day", "1d TZ Asia/Kolkata", "2027-01-14T18:30", "2027-01-15T18:30"),
        (
            "a day named by its length",
            "86400 tz asia/KOLKATA",
            "2027-01-14T18:30",
            "2027-01-15T18:30",
        ),
        ("23 hours in spring", "1d TZ America/New_York", "2027-03-14T05:00", "2027-03-15T04:00"),
        ("25 hours in autumn", "1d TZ America/New_York", "2027-11-07T04:00", "2027-11-08T05:00"),
        (
            "up to a skipped midnight",
            "1d TZ America/Havana",
            "2027-03-13T05:00",
            "2027-03-14T05:00",
        ),
        ("from a skipped midnight", "1d TZ America/Havana", "2027-03-14T05:00", "2027-03-15T04:00"),
        (
            "from a repeated midnight",
            "1d TZ America/Havana",
            "2027-11-07T04:00",
            "2027-11-08T05:00",
        ),
        ("a week with a change", "1w TZ Europe/Paris", "2027-03-21T23:00", "2027-03-28T22:00"),
        ("a month with a change", "1mo TZ Europe/Paris", "2027-09-30T22:00", "2027-10-31T23:00"),
        ("a common February", "month", "2027-02-01T00:00", "2027-03-01T00:00"),
        ("a leap February", "1month ALIGNED", "2028-02-01T00:00", "2028-03-01T00:00"),
        ("a leap day", "day TZ UTC", "2028-02-29T00:00", "2028-03-01T00:00"),
        ("a century without a leap day", "1mo", "2100-02-01T00:00", "2100-03-01T00:00"),
        ("into the new year", "1mo TZ Pacific/Auckland", "2027-11-30T11:00", "2027-12-31T11:00"),
        ("a day at an offset", "1d TZ -03:30", "2027-01-15T03:30", "2027-01-16T03:30"),
        ("a quarter", "quarter TZ Europe/Paris", "2026-12-31T23:00", "2027-03-31T22:00"),
        (
            "a billing year",
            "1y ANCHOR 2024-02-29 TZ +08:00",
            "2027-02-27T16:00",
            "2028-02-28T16:00",
        ),
        ("a week in UTC", "1w TZ Etc/UTC", "2027-01-11T00:00", "2027-01-18T00:00"),
        ("an aligned week, from Monday", "7d ALIGNED", "2027-01-11T00:00", "2027-01-18T00:00"),
    ] {
        let (start, end) = (micros(start), micros(end));
        let call = format!("RL.FIXED k 1 {rule}");
        let length = ((end - start) / 1_000) as i64;
        client.run("FLUSHALL");
        for (time, expected) in [
            (start - 1, [0, 1, 0, 0, 1]),
            (start, [0, 1, 0, 0, length]),
            (end - 1, [1, 1, 0, 1, 1]),
        ] {
            server.set_clock(time);
            assert_eq!(client.run(&call).five(), expected, "{what}");
        }
        server.set_clock(end);
        assert_eq!(client.run(&call).five()[0], 0, "{what}");
    }
}

#[test]
fn a_rules_anchor_places_any_window_and_a_calls_only_months() {
    // It is Friday 15 January 2027, 08:00 UTC.
    let (_server, mut client) = Server::start();
    for (call, hours_left) in [
        ("TAKE k 'FIXED 5 1w ANCHOR 2027-01-10'", 40),
        ("TAKE k 'FIXED 5 1w TZ America/Los_Angeles ANCHOR 2027-01-10'", 48),
        ("TAKE k 'FIXED 5 30d ANCHOR 2027-01-17'", 40),
        ("TAKE k 'FIXED 5 1d TZ Europe/Paris ANCHOR 2026-07-01T12:00:00+02:00'", 3),
        ("TAKE k 'FIXED 5 1w ANCHOR 2027-01-10' ANCHOR 2027-01-12", 40),
        ("TAKE k 'FIXED 5 1w ALIGNED' ANCHOR 2027-01-10", 64),
        ("FIXED k 5 1w TZ Europe/Paris ANCHOR 2027-01-10", 63),
        ("FIXED k 5 1w ANCHOR 2027-01-10", 168),
    ] {
        client.run("FLUSHALL");
        for remaining in [4, 3] {
            let reply = client.run(&format!("RL.{call}")).five();
            assert_eq!(reply, [0, 5, remaining, 0, hours_left * 3_600_000], "{call}");
        }
    }
}

#[test]
fn a_week_in_progress_runs_to_its_end_under_a_new_anchor() {
    let (server, mut client) = Server::start();
    let from_sunday = "RL.TAKE k 'FIXED 5 1w ANCHOR 2027-01-10'";
    client.check("RL.TAKE k 'FIXED 5 1w ALIGNED'", "0 5 4 0 230400000");
    client.check(from_sunday, "0 5 3 0 230400000");
    server.set_clock(micros("2027-01-18T00:00"));
    client.check(from_sunday, "0 5 4 0 518400000");
}

#[test]
fn clocks_that_go_back_across_midnight_do_not_reopen_yesterday() {
    // At 00:01 on 7 November 2010, St. John's went back to 23:01 on the 6th.
    let (server, mut client) = Server::start();
    server.set_clock(micros("2010-11-07T03:00"));
    client.check("RL.FIXED k 1 1d TZ America/St_Johns", "0 1 0 0 88200000");
    client.check("RL.FIXED k 1 1d TZ America/St_Johns", "1 1 0 88200000 88200000");
}

#[test]
fn a_zone_is_read_from_disk_once() {
    let zones = tempfile::tempdir().unwrap();
    let system = std::env::var("TZDIR").unwrap_or("/usr/share/zoneinfo".into());
    for name in ["Used", "Unused"] {
        fs::copy(format!("{system}/Asia/Tokyo"), zones.path().join(name)).unwrap();
    }
    let (server, mut client) = Server::builder().env("TZDIR", zones.path()).start().connected();
    client.check("RL.FIXED k 5 1d TZ Used", "0 5 4 0 25200000");
    zones.close().unwrap();
    server.at(86_400.0);
    client.check("RL.FIXED k 5 1d TZ Used", "0 5 4 0 25200000");
    client.check_error("RL.FIXED k 5 1d TZ Unused", "invalid TZ zone");
}
