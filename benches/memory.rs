//! Memory by `used_memory`, and bytes replicated, each beside a reference from the same run.
//! It fails if a figure passes its bound.

use std::time::Instant;

use support::{Connection, Memory, SECOND, START, Server, Session, module_path, wait_until};

/// A plan of three limits, with everyday costs.
const PRICED: &str = "RL.TAKE # 'GCRA 100000 1m, FIXED 1e9 1d OF tokens, FIXED 1e9 1mo OF usd' \
    COST tokens=8000,usd=900";
/// As long as a UUID. `@` stands for the number of the call.
const ID: &str = "ID 0b7e2f1c-6a34-4d59-9c1e-00000000@";

fn main() {
    println!("{}\n", Server::start().1.version());
    println!("| what | bytes | beside | bytes | ratio |\n|---|--:|---|--:|--:|");
    small_keys();
    logs();
    receipts();
    replication();
    statistics();
}

fn row(what: &str, bytes: f64, beside: &str, reference: f64) {
    println!("| {what} | {bytes:.0} | {beside} | {reference:.0} | {:.2} |", bytes / reference);
}

fn bounded(what: &str, bytes: f64, most: f64) {
    row(what, bytes, "its bound", most);
    assert!(bytes <= most, "{what} is past its bound");
}

/// `used_memory` without the clients' buffers, which come and go.
fn used(client: &mut Connection) -> f64 {
    client.figure("memory", "used_memory") as f64
        - client.figure("memory", "mem_clients_normal") as f64
}

/// The memory that each key takes, where `fill` calls every one of them.
fn per_key(keys: usize, fill: impl Fn(&Server, &mut Connection, &[String])) -> f64 {
    let (server, mut client) = Server::start();
    let names: Vec<_> = (0..keys).map(|key| format!("user:{key:07}")).collect();
    // The first calls allocate what later ones share.
    fill(&server, &mut client, &names);
    client.run("FLUSHALL SYNC");
    let before = used(&mut client);
    fill(&server, &mut client, &names);
    (used(&mut client) - before) / keys as f64
}

fn call_each(client: &mut Connection, keys: &[String], call: &str) {
    let replies = client.pipeline(keys.iter().map(|key| call.replace('#', key)));
    assert!(replies.iter().all(|reply| !reply.to_string().contains("ERR")), "{call}");
}

fn small_keys() {
    // Several passes let the server finish growing its tables.
    let size = |call: &str| {
        per_key(100_000, |_, client, keys| (0..2).for_each(|_| call_each(client, keys, call)))
    };
    let string = size("SET # 0123456789abcdefghij PX 60000");
    for call in
        ["RL.GCRA # 10 1m", "RL.FIXED # 10 1m", "RL.TOKEN # 10 1 1m", "RL.SLIDING # 10 1m COUNTER"]
    {
        row(
            &format!("a key of `{}`", call.replace('#', "key")),
            size(call),
            "a 20-byte string with an expiry",
            string,
        );
    }
    let limits = ["GCRA 1000 1m", "FIXED 100000 1d", "FIXED 1000000 1mo"];
    let apart = limits.iter().map(|limit| size(&format!("RL.TAKE # '{limit}'"))).sum();
    let plan = size(&format!("RL.TAKE # '{}'", limits.join(", ")));
    row("a plan of three fixed-size limits", plan, "three keys", apart);

    let assigned = per_key(100_000, |_, client, keys| {
        client.check("CONFIG SET ratelimit.policies 'pro: GCRA 10 1m'", "OK");
        call_each(client, keys, "RL.TAKE # pro");
        call_each(client, keys, "RL.ASSIGN # api pro FOR 1d");
    });
    bounded("what an assigned policy adds to a key", assigned - size("RL.GCRA # 10 1m"), 48.0);
}

fn logs() {
    let steady = |server: &Server,
                  client: &mut Connection,
                  keys: &[String],
                  call: &dyn Fn(u64) -> String| {
        for now in (START..).step_by(60_000).take(1_500) {
            server.set_clock(now);
            call_each(client, keys, &call(now));
        }
    };
    let log = "RL.SLIDING # 1000 1m";
    let sorted_set = per_key(50, |server, client, keys| {
        steady(server, client, keys, &|now| format!("ZADD # {now} {now}"));
        call_each(client, keys, "ZREMRANGEBYRANK # 0 499");
    });
    let full = per_key(50, |server, client, keys| steady(server, client, keys, &|_| log.into()));
    row("a full log of 1,000 entries", full, "a sorted set of 1,000 times", sorted_set);

    let quiet = per_key(50, |server, client, keys| {
        steady(server, client, keys, &|_| log.into());
        for seconds in (96..200).step_by(6) {
            server.at(seconds.into());
            call_each(client, keys, log);
        }
    });
    row("that log, once traffic is down to 10 a minute", quiet, "the full log", full);
}

fn receipts() {
    let size = |ids: u64, id: &str| {
        per_key(50, |_, client, keys| {
            for number in 0..ids {
                call_each(
                    client,
                    keys,
                    &format!("{PRICED} {}", id.replace('@', &number.to_string())),
                );
            }
        })
    };
    for ids in [100, 1_000, 10_000] {
        let each = (size(ids, ID) - size(1, "")) / ids as f64;
        bounded(&format!("a receipt, among {ids}"), each, 48.0);
    }
}

/// The bytes that each round of `calls` replicates, once 20,000 rounds have followed the `set_up`. A
/// round comes every `step` microseconds.
fn sent(
    set_up: impl IntoIterator<Item = String>,
    step: u64,
    calls: impl Fn(u64) -> Vec<String>,
) -> f64 {
    const WARM_UP: u64 = 20_000;
    const ROUNDS: u64 = 4_000;
    const KEY: &str = "user:0000001";

    let (server, mut client) =
        Server::builder().tcp().config("repl-ping-replica-period 999999").start().connected();
    let _replica = Server::builder().replica_of(&server).start();
    wait_until("the replica is online", || {
        client.run("INFO replication").to_string().contains("state=online")
    });
    let round = |number: u64| {
        calls(number)
            .into_iter()
            .map(move |call| call.replace('#', KEY).replace('@', &number.to_string()))
    };
    let mut memory = Memory::default();
    set_up.into_iter().for_each(|call| drop(memory.run(&call.replace('#', KEY))));
    for number in 0..WARM_UP {
        memory.now += step;
        round(number).for_each(|call| drop(memory.run(&call)));
    }
    client.call(&[b"SET", KEY.as_bytes(), memory.get(KEY).unwrap_or_default()]);
    let before = client.figure("replication", "master_repl_offset");
    for number in 0..ROUNDS {
        server.set_clock(memory.now + (number + 1) * step);
        for (reply, call) in
            client.pipeline(round(WARM_UP + number)).iter().zip(round(WARM_UP + number))
        {
            assert!(reply.to_string().starts_with(['0', 'O']), "{call} gave {reply}");
        }
    }
    (client.figure("replication", "master_repl_offset") - before) as f64 / ROUNDS as f64
}

fn replication() {
    let report = |what: &str, bytes, bound| bounded(&format!("replicated by {what}"), bytes, bound);
    let each = |call: &str, step| sent([], step, |_| vec![call.into()]);
    let set = each("SET # 0123456789abcdef PX 60000", SECOND);
    for (what, call, step) in [
        ("`RL.GCRA`", "RL.GCRA # 10 10", SECOND),
        ("a full log of 10,000 a minute", "RL.SLIDING # 10000 1m", 6_000),
        ("a full log of 10,000 a day", "RL.SLIDING # 10000 1d", 8_640_000),
        ("a plan with two such logs", "RL.TAKE # '10000/day, 90000/day OF t' COST t=9", 8_640_000),
    ] {
        row(&format!("replicated by a call on {what}"), each(call, step), "`SET PX`", set);
    }

    let with_id = format!("{PRICED} {ID}");
    report("a call on a key with 10,000 receipts", each(&with_id, 30_000), 400.0);
    let long_jobs = (0..9_000).map(|job| format!("{PRICED} ID long{job} KEEP 1d"));
    report(
        "the same, when 9,000 are of long jobs",
        sent(long_jobs, 1_000, |_| vec![with_id.clone()]),
        400.0,
    );
    let now_and_then = |number| {
        vec![format!("RL.TAKE # 10000/day {}", if number % 2 == 0 { "ID @ KEEP 1s" } else { "" })]
    };
    report("calls with and without ids, on a full log", sent([], 8_640_000, now_and_then), 500.0);

    const JOBS: &str = "RL.TAKE # 'GCRA 100000 1m, SLIDING 1e9 1m OF tokens'";
    for in_flight in [10, 9_000] {
        let job = |number: u64| {
            let settle = number
                .checked_sub(in_flight)
                .map(|job| format!("{JOBS} COST tokens=1412 SETTLE {job}"));
            [format!("{JOBS} COST tokens=8000 ID @")].into_iter().chain(settle).collect()
        };
        report(
            &format!("a job charged and settled, with {in_flight} in flight"),
            sent([], 6_000, job),
            1_500.0,
        );
    }

    const BOOK: &str = "RL.TAKE # 'GCRA 10 1s BURST 1' RESERVE 1d";
    let queue = || (0..5_000).map(|_| BOOK.into());
    report(
        "booking behind 5,000 tickets",
        sent(queue(), SECOND / 10, |_| vec![BOOK.into()]),
        500.0,
    );
    let with_cancelling = |number: u64| {
        let cancel = number
            .checked_sub(2_500)
            .map(|turn| format!("RL.TAKE # 'GCRA 10 1s BURST 1' CANCEL {turn}"));
        [format!("{BOOK} ID @")].into_iter().chain(cancel).collect()
    };
    report(
        "booking with an id, or cancelling in the middle of those",
        sent(queue(), SECOND / 10, with_cancelling) / 2.0,
        500.0,
    );

    let grants =
        (0..1_000).map(|order| format!("RL.GRANT # 0b7e2f1c-6a34-4d59-9c1e-{order:012} 30"));
    let drawing = sent(grants, 1_000, |_| vec!["RL.TAKE # 'FIXED 10 1mo CREDIT'".into()]);
    report("a call that draws on 1,000 grants", drawing, 500.0);
}

fn statistics() {
    const BUDGET: f64 = (16 << 20) as f64;
    let (server, mut client) =
        Server::builder().without_module().config("enable-module-command yes").start().connected();
    let before = used(&mut client);
    let report = |what, client: &mut Connection| row(what, used(client) - before, "16 MiB", BUDGET);
    client.check(&format!("MODULE LOAD {:?}", module_path()), "OK");
    report("the module, just loaded", &mut client);
    for minute in 0..10 {
        server.at(f64::from(60 * minute));
        client.pipeline((0..50_000).map(|key| format!("RL.GCRA {minute}:{key:0>500} 0 1m")));
    }
    report("the module, after refusing 500,000 long keys", &mut client);

    let policies: String = (0..1_024).map(|n| format!("p{n}: FIXED 0 1s;")).collect();
    client.check(&format!("CONFIG SET ratelimit.policies '{policies}'"), "OK");
    client.pipeline((0..1_024).map(|n| format!("RL.TAKE k p{n}")));
    report("the same, with 1,024 policies each called once", &mut client);
    let began = Instant::now();
    client.check("CONFIG SET ratelimit.policies ''", "OK");
    println!(
        "
Dropping those policies took {:.1?}, round trip included.",
        began.elapsed()
    );
}
