//! Measures what killing a primary admits over the limit, with and without `WAIT`: `make failover`.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use redis::RedisResult;
use support::{Connection, Server, Session, wait_until};

const TRIALS: usize = 10;
const CALLERS: usize = 8;
const LIMIT: i64 = 1_000_000;

/// How long before the kill the link to the replica breaks, in the trials that break it.
const OUTAGE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Healthy,
    Broken,
}

fn main() {
    println!("link     WAIT   calls/s  over the limit: least, median, most of {TRIALS} trials");
    for link in [Link::Healthy, Link::Broken] {
        for waits in [false, true] {
            let (mut excess, mut rates): (Vec<_>, Vec<_>) =
                (0..TRIALS).map(|_| trial(link, waits)).unzip();
            excess.sort();
            rates.sort();
            let [least, median, most] = [0, TRIALS / 2, TRIALS - 1].map(|rank| excess[rank]);
            let name = format!("{link:?}");
            println!("{name:8} {waits:6} {:7}  {least}, {median}, {most}", rates[TRIALS / 2]);
            assert!(!waits || most == 0, "a confirmed admission was lost");
            assert!(waits || link == Link::Healthy || most > 0, "the outage lost nothing");
        }
    }
}

/// The units admitted over the limit, and the admissions a second before anything failed.
fn trial(link: Link, waits: bool) -> (i64, i64) {
    let (mut primary, mut admin) = Server::builder().real_clock().tcp().start().connected();
    let (_replica, mut heir) =
        Server::builder().real_clock().replica_of(&primary).start().connected();
    heir.catch_up_with(&mut admin);
    // After a first sync, the stream starts only once the replica has acknowledged it.
    admin.check("SET ready 1", "OK");
    admin.check("WAIT 1 0", "1");

    let admitted = &AtomicI64::new(0);
    let rate = thread::scope(|scope| {
        for _ in 0..CALLERS {
            let mut client = primary.connect();
            scope.spawn(move || {
                while let Ok(passed) = ask(&mut client, waits) {
                    admitted.fetch_add(passed.into(), Relaxed);
                }
            });
        }
        wait_until("the load is steady", || admitted.load(Relaxed) > 1_000);
        let before = admitted.load(Relaxed);
        thread::sleep(Duration::from_millis(500));
        let rate = (admitted.load(Relaxed) - before) * 2;
        if link == Link::Broken {
            admin.check("ACL SETUSER default -psync -sync", "OK");
            admin.check("CLIENT KILL TYPE replica", "1");
            thread::sleep(OUTAGE);
        }
        primary.kill();
        rate
    });

    wait_until("the replica notices", || heir.info("replication")["master_link_status"] == "down");
    heir.check("REPLICAOF NO ONE", "OK");
    let still_on_offer = heir.run(&format!("RL.FIXED k {LIMIT} 1h COST 0")).five()[2];
    ((admitted.load(Relaxed) + still_on_offer - LIMIT).max(0), rate)
}

/// Whether the caller may go ahead. One that waits takes an unconfirmed allowance as a refusal.
fn ask(client: &mut Connection, waits: bool) -> RedisResult<bool> {
    let [limited, ..]: [i64; 5] =
        redis::cmd("RL.FIXED").arg(("k", LIMIT, "1h")).query(&mut client.0)?;
    let mut confirmed = || redis::cmd("WAIT").arg((1, 50)).query::<u64>(&mut client.0);
    Ok(limited == 0 && (!waits || confirmed()? == 1))
}
