//! Server instructions per pipelined call, counted by callgrind. It fails if a row passes its bound.
//!
//! Each batch calls every one of 100 keys once, and the server's clock moves on between batches.
//! An argument keeps only the rows whose label contains it. Row N's profile is left in
//! `target/tmp/callgrind.N` for `callgrind_annotate`.

mod profile;
mod rows;

use std::path::Path;
use std::process::ExitCode;
use std::{fs, thread};

use profile::Profile;
use rows::{POLICIES, ROWS, Row};
use support::{Connection, Memory, START, Server, Session};

const KEYS: u64 = 100;
const BATCHES: u64 = 48;
/// Each server seeds its hash tables at random, which moves its counts by about 1%.
const SERVERS: u64 = 4;

/// The module's statistics, which may add at most so many percent to an allowed call on a busy server.
const COUNTING: [&str; 3] = ["Stats::count_limit", "Stats::count_key", "Stats::count_call"];
const MOST_COUNTING_PERCENT: f64 = 2.0;

/// The server's function through which the module allocates.
const ALLOCATOR: &str = "RM_Alloc";

fn main() -> ExitCode {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let rows = chosen(&filter.unwrap_or_default());
    println!("{}\n", Server::start().1.version());
    let mut profiles = vec![Profile::default(); rows.len()];
    thread::scope(|scope| {
        let servers: Vec<_> = (0..SERVERS).map(|_| scope.spawn(|| profile_all(&rows))).collect();
        for server in servers {
            for (index, profile) in server.join().expect("a run").into_iter().enumerate() {
                let kept =
                    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("callgrind.{index}"));
                fs::write(kept, &profile.0).expect("a copy");
                profiles[index].0 += &profile.0;
            }
        }
    });

    let per_call = |row: &Row, total: u64| {
        total as f64 / (SERVERS * KEYS * BATCHES * row.keys_per_call) as f64
    };
    let mut problems = Vec::new();
    println!("| call | instructions | ratio | at most | to | statistics add | allocations |");
    println!("|---|--:|--:|--:|---|--:|--:|");
    for (row, profile) in rows.iter().zip(&profiles) {
        let (label, instructions) = (row.label, per_call(row, profile.instructions()));
        let Some((beside, most)) = row.bound else {
            println!("| {label} | {instructions:.0} | | | | | |");
            continue;
        };
        let other = rows.iter().position(|other| other.label == beside).expect("a reference");
        let ratio = instructions / per_call(rows[other], profiles[other].instructions());
        let counting = COUNTING.map(|name| profile.calls_to(name).instructions);
        let counting_total = per_call(row, counting.iter().sum());
        let percent = 100.0 * counting_total / (instructions - counting_total);
        let allocations = per_call(row, profile.calls_to(ALLOCATOR).count);
        println!(
            "| {label} | {instructions:.0} | {ratio:.2} | {most} | {beside} | {percent:.1}% | {allocations:.1} |"
        );
        if (ratio * 100.0).round() > (most * 100.0).round() {
            problems.push(format!("{label} takes {ratio:.3} times {beside}, past {most}"));
        }
        if counting.contains(&0) {
            problems.push(format!("{label}: the profile lacks one of {COUNTING:?}"));
        } else if !row.refused && !row.is_slow() && percent > MOST_COUNTING_PERCENT {
            problems.push(format!("{label}: the statistics add {percent:.1}%"));
        }
    }
    problems.iter().for_each(|problem| eprintln!("FAILED: {problem}"));
    if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The rows whose label contains `filter`, and those that they are compared with.
fn chosen(filter: &str) -> Vec<&'static Row> {
    let mut labels = Vec::new();
    // A row comes after its reference.
    for row in ROWS.iter().rev() {
        if row.label.contains(filter) || labels.contains(&row.label) {
            labels.push(row.label);
            labels.extend(row.bound.map(|(beside, _)| beside));
        }
    }
    assert!(!labels.is_empty(), "no row's label contains {filter:?}");
    ROWS.iter().filter(|row| labels.contains(&row.label)).collect()
}

/// Runs every row on a new server, and returns their profiles.
fn profile_all(rows: &[&Row]) -> Vec<Profile> {
    let (mut server, mut client) = Server::builder()
        .under(&[
            "valgrind",
            "--tool=callgrind",
            "--callgrind-out-file=profile",
            "--compress-strings=no",
            "--dump-before=echoCommand",
        ])
        .config("hz 1")
        .config(&format!("ratelimit.policies '{POLICIES}'"))
        .start()
        .connected();
    let dump = |number: usize| server.directory().join(format!("profile.{number}"));
    let read = |number| Profile(fs::read_to_string(dump(number)).expect("a profile"));
    rows.iter().for_each(|row| measure(&server, &mut client, row));
    let profiles = (1..=rows.len()).map(|row| read(2 * row)).collect();
    // The module allocates as it loads, so a count of 0 there means that the symbol is missing.
    assert!(read(1).calls_to(ALLOCATOR).count > 0, "the server has no symbol {ALLOCATOR}");
    server.shut_down();
    profiles
}

/// Makes the row's calls between two `ECHO`s, each of which makes callgrind write a profile.
fn measure(server: &Server, client: &mut Connection, row: &Row) {
    server.set_clock(START);
    client.check("FLUSHALL", "OK");
    let mut batches = row.warm_up..;
    let run = |client: &mut Connection, batch: u64| {
        server.set_clock(START + (batch + 1) * row.step);
        client.pipeline((0..KEYS).flat_map(|key| calls(row, key, batch)))
    };
    if row.warm_up > 100 || !row.set_up.is_empty() {
        copy_in_warm_state(client, row);
    } else {
        (0..row.warm_up).for_each(|batch| drop(run(client, batch)));
    }
    batches.by_ref().take(2).for_each(|batch| drop(run(client, batch)));

    client.run("ECHO start");
    for reply in batches.take(BATCHES as usize).flat_map(|batch| run(client, batch)) {
        let reply = reply.to_string();
        let reply = reply.trim_start_matches("limited ");
        let expected = if row.refused { "1 " } else { "0 " };
        assert!(reply == "OK" || reply.starts_with(expected), "{} gave {reply}", row.call);
    }
    client.run("ECHO end");
}

/// A long warm-up would take minutes under callgrind, so it is done once, in memory.
fn copy_in_warm_state(client: &mut Connection, row: &Row) {
    let mut memory = Memory::default();
    memory.configure(POLICIES.as_bytes()).expect("good policies");
    for (text, times) in row.set_up {
        memory.repeat(*times as usize, &call(text, 0, 0));
    }
    for batch in 0..row.warm_up {
        memory.now += row.step;
        calls(row, 0, batch).for_each(|call| drop(memory.run(&call)));
    }
    for key in 0..KEYS {
        client.call(&[b"SET", name(key).as_bytes(), memory.get(&name(0)).expect("a state")]);
    }
}

fn calls(row: &Row, key: u64, batch: u64) -> impl Iterator<Item = String> + use<> {
    let sequel = row.sequel.and_then(|(text, lag)| Some(call(text, key, batch.checked_sub(lag)?)));
    [call(row.call, key, batch)].into_iter().chain(sequel)
}

fn call(text: &str, key: u64, batch: u64) -> String {
    let call = text.replace('#', &name(key)).replace('%', &(key + 1).to_string());
    call.replace('@', &format!("{batch:07}")).replace('&', &(batch % 10).to_string())
}

fn name(key: u64) -> String {
    format!("user:{key:04}")
}
