//! Replays a trace through each algorithm: how much is refused, and the most admitted in any window.
//!
//! Arguments: a trace file, a limit, and a period in seconds. A trace has one event a line, in
//! order of time: microseconds since the first event, a client and a cost, separated by tabs.

#[path = "../tests/support/mod.rs"]
mod support;

use std::collections::HashMap;
use std::process::ExitCode;

use support::{Memory, Reply, SECOND, START, Session};

struct Event<'a> {
    time: u64,
    client: &'a str,
    cost: u64,
}

fn main() -> ExitCode {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    report(&arguments)
        .inspect_err(|problem| eprintln!("{problem}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn report(arguments: &[String]) -> Result<(), String> {
    let usage = "usage: make bench-accuracy TRACE=file LIMIT=units PERIOD=seconds";
    let [path, limit, period] = arguments else {
        return Err(usage.into());
    };
    let positive =
        |text: &String| text.parse::<u64>().ok().filter(|number| *number > 0).ok_or(usage);
    let (limit, period) = (positive(limit)?, positive(period)?);
    let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let events = parse(&text).map_err(|problem| format!("{path}: {problem}"))?;

    println!("{} events, {limit} per {period} s\n", events.len());
    println!("| rule | refused | most in a window, times the limit |\n|---|--:|--:|");
    for rule in [
        "SLIDING L P",
        "SLIDING L P COUNTER",
        "FIXED L P",
        "FIXED L P ALIGNED",
        "GCRA L P",
        "TOKEN L L P",
        "LEAKY L L P",
    ] {
        let rule = rule.replace(" L", &format!(" {limit}")).replace(" P", &format!(" {period}"));
        let admitted = replay(&events, &rule)?;
        let refused = events.len() - admitted.values().map(Vec::len).sum::<usize>();
        let peak = admitted.values().map(|events| peak(events, period * SECOND)).max().unwrap_or(0);
        println!(
            "| `{rule}` | {:.1}% | {:.2} |",
            100.0 * refused as f64 / events.len() as f64,
            peak as f64 / limit as f64
        );
    }
    Ok(())
}

fn parse(text: &str) -> Result<Vec<Event<'_>>, String> {
    let mut events = Vec::<Event>::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let event = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => continue,
            [time, client, cost] => time
                .parse()
                .ok()
                .zip(cost.parse().ok())
                .map(|(time, cost)| Event { time, client, cost }),
            _ => None,
        };
        let in_order = |event: &Event| events.last().is_none_or(|last| last.time <= event.time);
        events.push(event.filter(in_order).ok_or(format!(
            "line {number}: expected microseconds in order, a client and a cost"
        ))?);
    }
    if events.is_empty() { Err("no events".into()) } else { Ok(events) }
}

/// When each client's admitted events go ahead, which for a queue is at their turn, and their costs.
fn replay<'a>(
    events: &[Event<'a>],
    rule: &str,
) -> Result<HashMap<&'a str, Vec<(u64, u64)>>, String> {
    let (mut memory, mut admitted) = (Memory::default(), HashMap::<_, Vec<_>>::new());
    for Event { time, client, cost } in events {
        memory.now = START + time;
        let reply = memory.call(&[
            b"RL.CHECK",
            client.as_bytes(),
            rule.as_bytes(),
            cost.to_string().as_bytes(),
        ]);
        if let Reply::Error(problem) = reply {
            return Err(problem);
        }
        if let [0, _, _, wait, _] = reply.five() {
            admitted.entry(*client).or_default().push((time + wait as u64 * 1_000, *cost));
        }
    }
    Ok(admitted)
}

/// The most units in any window of `period` microseconds.
fn peak(admitted: &[(u64, u64)], period: u64) -> u64 {
    let (mut oldest, mut sum, mut peak) = (0, 0, 0);
    for (time, cost) in admitted {
        sum += cost;
        while admitted[oldest].0 + period <= *time {
            sum -= admitted[oldest].1;
            oldest += 1;
        }
        peak = peak.max(sum);
    }
    peak
}
