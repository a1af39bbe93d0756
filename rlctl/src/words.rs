//! Numbers and times, as people read them.

use jiff::Timestamp;

/// `1,234,567`
pub fn number(value: u64) -> String {
    match value {
        ..1_000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1_000), value % 1_000),
    }
}

/// `1 key`, `2,000 keys`
pub fn count(value: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(value), if value == 1 { one } else { many })
}

/// `500`, `500 tokens`
pub fn amount(value: u64, unit: Option<&str>) -> String {
    unit.map_or_else(|| number(value), |unit| format!("{} {unit}", number(value)))
}

/// The two largest units, rounded up, so that a wait is never understated: `250ms`, `1h 30m`.
pub fn duration(millis: u64) -> String {
    const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3_600, "h"), (60, "m"), (1, "s")];
    if millis < 1_000 {
        return format!("{millis}ms");
    }
    let seconds = millis.div_ceil(1_000);
    let step = UNITS.windows(2).find(|pair| seconds >= pair[0].0).map_or(1, |pair| pair[1].0);
    let mut rest = seconds.next_multiple_of(step);
    let parts = UNITS.iter().filter_map(|(size, name)| {
        let whole = rest / size;
        rest %= size;
        (whole > 0).then(|| format!("{whole}{name}"))
    });
    parts.collect::<Vec<_>>().join(" ")
}

/// `2027-01-15 08:00:00Z`
pub fn date_and_time(unix_ms: u64) -> String {
    utc(unix_ms, "%F %TZ")
}

/// `08:00:00Z`
pub fn time(unix_ms: u64) -> String {
    utc(unix_ms, "%TZ")
}

fn utc(unix_ms: u64, format: &str) -> String {
    let time = Timestamp::from_millisecond(unix_ms.cast_signed()).unwrap_or(Timestamp::MAX);
    time.strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_rounds_up_to_two_units() {
        let millis = [999, 1_001, 59_001, 61_000, 3_599_001, 3_601_000, 86_399_000, 1_440_000_001];
        let shown = ["999ms", "2s", "1m", "1m 1s", "1h", "1h 1m", "1d", "16d 17h"];
        assert_eq!(millis.map(duration), shown);
    }

    #[test]
    fn thousands_are_set_apart() {
        assert_eq!([0, 999, 1_000, 12_003_040].map(number), ["0", "999", "1,000", "12,003,040"]);
    }
}
