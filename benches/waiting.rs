//! How late `BLOCK` answers, what waiting clients cost the rest, and leases in large numbers.

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant, SystemTime};

use support::{Connection, Server, Session, wait_until};

const CROWD: usize = 5_000;

fn main() {
    let (server, mut client) = Server::builder().real_clock().start().connected();
    println!("{}\n", client.version());
    println!("| what | figure |\n|---|---|");
    lateness(&mut client);
    crowd(&server, &mut client);
    leases();
}

/// From the turn, which the arithmetic fixes to the microsecond, to the reply's arrival.
fn lateness(client: &mut Connection) {
    const INTERVAL: u64 = 20_300;
    let clock = || SystemTime::UNIX_EPOCH.elapsed().expect("a clock").as_micros() as i64;
    let mut late: Vec<_> = (0..300)
        .map(|key| {
            // The first turn is a little after this, so the figures err on the late side.
            let before = clock();
            let call = format!("RL.GCRA late{key} 1 0.{INTERVAL:06} BLOCK 1s");
            assert_eq!(client.pipeline([&call, &call])[1].five()[0], 0);
            clock() - before - INTERVAL as i64
        })
        .collect();
    late.sort_unstable();
    let [least, p50, p99] =
        [0, 50, 99].map(|percent| late[late.len() * percent / 100] as f64 / 1e3);
    println!(
        "| `BLOCK` on an idle server is late by | {p50:.2} ms typically, {least:.2} ms at least, {p99:.2} ms at p99 |"
    );
}

/// The median time for a batch of `calls`, per call.
fn time(client: &mut Connection, calls: &[String]) -> Duration {
    let mut times: Vec<_> = (0..41)
        .map(|_| {
            let began = Instant::now();
            client.pipeline(calls);
            began.elapsed() / calls.len() as u32
        })
        .collect();
    times.sort_unstable();
    times[times.len() / 2]
}

fn crowd(server: &Server, client: &mut Connection) {
    let calls: Vec<_> = (0..2_000).map(|key| format!("RL.FIXED other{key} 1000000 1h")).collect();
    let alone = time(client, &calls);
    let before = client.figure("memory", "used_memory");

    client.run("RL.GCRA crowd 1 1h");
    let mut crowd: Vec<_> = (0..CROWD).map(|_| server.connect()).collect();
    crowd.iter_mut().for_each(|waiter| waiter.send("RL.GCRA crowd 1 1h BLOCK 365d"));
    wait_until("all are waiting", || {
        client.figure("ratelimit", "ratelimit_waiting") == CROWD as u64
    });
    let ratio = time(client, &calls).as_secs_f64() / alone.as_secs_f64();
    println!("| with {CROWD} clients waiting, another call takes | {ratio:.2} times as long |");

    let peak = client.figure("memory", "used_memory");
    drop(crowd);
    // The server pools two spare clients for each that blocked, and frees a few at a time.
    let (mut left, mut steady_since) = (peak, Instant::now());
    wait_until("memory has settled", || {
        let now = client.figure("memory", "used_memory");
        if now + 100_000 < left {
            steady_since = Instant::now();
        }
        left = left.min(now);
        steady_since.elapsed() > Duration::from_secs(12)
    });
    let [peak, left] =
        [peak, left].map(|bytes| (bytes as f64 - before as f64) / f64::from(1 << 20));
    println!(
        "| their memory, nearly all the server's buffers | {peak:.1} MiB while they wait, {left:.1} MiB once they have left |"
    );
}

fn leases() {
    let (server, mut client) = Server::start();
    let acquire = |key: &str, holder: usize| format!("RL.ACQUIRE {key} 100000 1h holder{holder}");
    let mut cycle = |key: &str, holders: usize| {
        client.pipeline((0..holders).map(|holder| acquire(key, holder)));
        let each = |call: usize| {
            [
                format!("RL.RELEASE {key} holder{}", call * 97 % holders),
                acquire(key, call * 97 % holders),
            ]
        };
        time(&mut client, &(0..500).flat_map(each).collect::<Vec<_>>()).as_secs_f64() * 1e6
    };
    let (few, many) = (cycle("few", 200), cycle("many", 100_000));
    println!(
        "| a lease call among 100,000 holders takes | {many:.1} µs, {:.2} times as long as among 200 |",
        many / few
    );

    client.run("RL.ACQUIRE many 100000 2h holder0");
    server.at(3_600.0);
    let sweeping = time(&mut client, &vec![acquire("many", 1); 50]).as_secs_f64() * 1e6;
    println!(
        "| the same, just after 99,999 have lapsed | {sweeping:.1} µs, {:.2} times as long as among 200 |",
        sweeping / few
    );
}
