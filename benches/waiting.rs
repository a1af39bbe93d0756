//! How late `BLOCK` answers, what waiting clients cost the rest, and leases in large numbers.

use std::time::{Duration, Instant, SystemTime};

use support::{Connection, Server, Session, wait_until};

const CROWD: usize = 5_000;

fn main() {
    let (server, mut client) = Server::builder().real_clock().start().connected();
    println!("{}\n", client.version());
    println!("| what | figure |\n|---|---|");
    lateness(&mut client);
    handover(&server, &mut client);
    crowd(&server, &mut client);
    lines(&server, &mut client);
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

/// From sending the `SETTLE` that frees a place to the arrival of its waiter's reply.
fn handover(server: &Server, client: &mut Connection) {
    let call = |mode: &str, job: usize| format!("RL.TAKE place 'LEASE 1 1h' {mode} {job}");
    client.run(&call("ID", 0));
    let mut waiter = server.connect();
    let mut times: Vec<_> = (0..300)
        .map(|job| {
            waiter.send(&call("BLOCK 1m ID", job + 1));
            client.wait_for_waiting(1);
            let began = Instant::now();
            client.send(&call("SETTLE", job));
            assert_eq!(waiter.receive().five()[0], 0);
            let time = began.elapsed();
            client.receive();
            time
        })
        .collect();
    times.sort_unstable();
    let [p50, p99] = [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e3);
    println!("| a freed place reaches its waiter in | {p50:.2} ms typically, {p99:.2} ms at p99 |");
}

/// How many times as long a batch of calls takes on `subject` as on `reference`, taking turns.
fn slowdown(subject: (&mut Connection, &[String]), reference: (&mut Connection, &[String])) -> f64 {
    let mut sides = [subject, reference];
    let mut ratios: Vec<_> = (0..41)
        .map(|_| {
            let [subject, reference] = sides.each_mut().map(|(client, calls)| {
                let began = Instant::now();
                client.pipeline(calls.iter());
                began.elapsed().as_secs_f64() / calls.len() as f64
            });
            subject / reference
        })
        .collect();
    ratios.sort_by(f64::total_cmp);
    ratios[ratios.len() / 2]
}

fn crowd(server: &Server, client: &mut Connection) {
    let (_idle_server, mut idle) = Server::builder().real_clock().start().connected();
    let calls: Vec<_> = (0..2_000).map(|key| format!("RL.FIXED other{key} 1000000 1h")).collect();
    client.pipeline(&calls);
    let before = client.figure("memory", "used_memory");

    client.run("RL.GCRA crowd 1 1h");
    let mut crowd: Vec<_> = (0..CROWD).map(|_| server.connect()).collect();
    crowd.iter_mut().for_each(|waiter| waiter.send("RL.GCRA crowd 1 1h BLOCK 365d"));
    client.wait_for_waiting(CROWD);
    let ratio = slowdown((client, &calls), (&mut idle, &calls));
    println!(
        "| with {CROWD} clients waiting, another call takes | {ratio:.2} times as long as on an idle server |"
    );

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

/// The calls have ids, since only those look for a line. The waiters' share of the server's time
/// is given too, because a median hides the work that is done on the server's tick.
fn lines(server: &Server, client: &mut Connection) {
    let (_idle_server, mut idle) = Server::builder().real_clock().start().connected();
    let calls: Vec<_> =
        (0..2_000).map(|key| format!("RL.TAKE job{key} 'LEASE 5 1h' ID a KEEP 1h")).collect();
    for (keys, place) in [(1, "in one line"), (CROWD, "in a line each")] {
        let take = |waiter: usize| format!("RL.TAKE line{} 'LEASE 1 1d'", waiter % keys);
        client.pipeline((0..keys).map(|key| format!("{} ID holder", take(key))));
        let mut crowd: Vec<_> = (0..CROWD).map(|_| server.connect()).collect();
        for (id, waiter) in crowd.iter_mut().enumerate() {
            waiter.send(&format!("{} ID {id} BLOCK 1h", take(id)));
        }
        client.wait_for_waiting(CROWD);
        let ratio = slowdown((client, &calls), (&mut idle, &calls));
        let percent = 100.0 * client.idle_cpu();
        println!(
            "| with {CROWD} clients {place}, a call on another key takes | {ratio:.2} times as long as on an idle server; between calls the server is {percent:.1}% busy |"
        );
        drop(crowd);
        client.wait_for_waiting(0);
    }
}

fn leases() {
    let acquire = |holder: usize| format!("RL.ACQUIRE k 100000 1h holder{holder}");
    let start = |holders: usize| {
        let (server, mut client) = Server::start();
        client.pipeline((0..holders).map(acquire));
        let cycle = |holder: usize| [format!("RL.RELEASE k holder{holder}"), acquire(holder)];
        let calls: Vec<_> = (0..500).flat_map(|call| cycle(call * 197 % holders)).collect();
        (server, client, calls)
    };
    let (_server, mut few, few_calls) = start(200);
    let (server, mut many, many_calls) = start(100_000);
    let ratio = slowdown((&mut many, &many_calls), (&mut few, &few_calls));
    println!(
        "| a lease call among 100,000 holders takes | {ratio:.2} times as long as among 200 |"
    );

    many.run("RL.ACQUIRE k 100000 2h holder0");
    server.at(3_600.0);
    let renewals = vec![acquire(1); 50];
    let ratio = slowdown((&mut many, &renewals), (&mut few, &renewals));
    println!("| the same, just after 99,999 have lapsed | {ratio:.2} times as long as among 200 |");
}
