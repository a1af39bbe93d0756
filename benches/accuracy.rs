//! Replays a trace through each algorithm: how much is refused, and the most admitted in any window.
//! Then workers wait for the trace's costs with an estimate, to see how much of the limit they get.
//!
//! Arguments: a trace file, a limit, and a period in seconds. A trace has one event a line, in
//! order of time: microseconds since the first event, a client and a cost, separated by tabs.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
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
    println!(
        "\n| workers that estimate twice the cost, and settle | share of the limit used |\n|---|--:|"
    );
    for workers in [10, 20, 40] {
        println!("| {workers} | {:.1}% |", 100.0 * settled_share(&events, workers, limit, period)?);
    }
    Ok(())
}

/// Each worker takes the trace's next cost, waits for a turn for twice that, works for a second and
/// settles. Returns the true costs as a share of what the limit allows, after its first window.
fn settled_share(events: &[Event], workers: usize, limit: u64, period: u64) -> Result<f64, String> {
    let take = format!("RL.TAKE k 'SLIDING {limit} {period} OF tokens' COST tokens=");
    let (mut memory, mut waiting) = (Memory::default(), events.iter().enumerate());
    // When each worker is next free, and the id and true cost that it then settles.
    let mut free = BinaryHeap::from(vec![Reverse((START, None)); workers]);
    let (counted_from, mut used, mut last_turn) = (START + period * SECOND, 0, START);
    while let (Some(Reverse((now, done))), Some((id, event))) = (free.pop(), waiting.next()) {
        memory.now = now;
        if let Some((id, cost)) = done {
            memory.run(&format!("{take}{cost} SETTLE {id}")).five();
        }
        let [0, _, _, wait, _] =
            memory.run(&format!("{take}{} ID {id} RESERVE 1w", 2 * event.cost)).five()
        else {
            return Err(format!("twice the cost {} is past the limit", event.cost));
        };
        last_turn = now + wait as u64 * 1_000;
        used += if last_turn >= counted_from { event.cost } else { 0 };
        free.push(Reverse((last_turn + SECOND, Some((id, event.cost)))));
    }
    let periods = last_turn.saturating_sub(counted_from) as f64 / (period * SECOND) as f64;
    Ok(used as f64 / (limit as f64 * periods))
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
