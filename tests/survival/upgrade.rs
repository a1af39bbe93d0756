//! "Upgrading in place" in `docs/upgrading.md`, step by step.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use crate::states::{balances, fill, is_valkey};
use support::{Builder, Connection, Reply, Server, Session, module_path, wait_until};

const POLICIES: &str = "free: FIXED 10 1h; pro: GCRA 100 1s";

fn builder() -> Builder {
    Server::builder().config("enable-module-command yes")
}

fn pause_and_drain(admin: &mut Connection) {
    admin.check("CLIENT PAUSE 600000 WRITE", "OK");
    wait_until("nobody waits", || admin.figure("ratelimit", "ratelimit_waiting") == 0);
}

/// The transaction, for a server on which the rules of `users` name our commands.
/// Returns whether the library was swapped.
fn swap(server: &Server, admin: &mut Connection, users: &[&str]) -> bool {
    let library = server.directory().join("libratelimit-new.so");
    if !library.exists() {
        fs::copy(module_path(), &library).unwrap();
    }
    let listed = admin.run("ACL LIST");
    let restore = |user: &&str| {
        let mut lines = listed.items().iter().map(Reply::to_string);
        let line = lines.find(|line| line.starts_with(&format!("user {user} "))).unwrap();
        line.replacen("user", "ACL SETUSER", 1)
    };
    let mut calls =
        ["MULTI", "CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub"].map(String::from).to_vec();
    calls.extend(users.iter().map(|user| format!("ACL SETUSER {user} -@all clearselectors")));
    calls.push("MODULE UNLOAD ratelimit".into());
    calls.push(format!("MODULE LOADEX {library:?} CONFIG ratelimit.policies '{POLICIES}'"));
    calls.extend(users.iter().map(restore));
    calls.push("EXEC".into());

    let replies = admin.pipeline(calls).pop().unwrap();
    match &replies.items()[2 + users.len()..][..2] {
        [Reply::Error(_), Reply::Error(_)] => false,
        [Reply::Bytes(_), Reply::Bytes(_)] => true,
        _ => panic!("half an upgrade: {replies}\n{}", server.log()),
    }
}

fn upgrade(server: &Server, admin: &mut Connection, users: &[&str]) {
    pause_and_drain(admin);
    assert!(swap(server, admin, users), "{}", server.log());
    admin.check("CLIENT UNPAUSE", "OK");
}

#[test]
fn an_upgrade_keeps_balances_policies_and_permissions() {
    let (mut server, mut admin) = builder().start().connected();
    admin.check(&format!("CONFIG SET ratelimit.policies '{POLICIES}'"), "OK");
    let (grant, named) = match admin.run("ACL CAT ratelimit") {
        Reply::Error(_) => ("+rl.check", &["app"][..]),
        _ => ("+@ratelimit", &[][..]),
    };
    admin.check(&format!("ACL SETUSER app on nopass ~* {grant}"), "OK");
    let remaining = |server: &Server| {
        server.connect().pipeline(["AUTH app any", "RL.CHECK user free 3"])[1].five()[2]
    };
    fill(&server, &mut admin);
    let told = balances(&mut admin);
    assert_eq!(remaining(&server), 7);

    upgrade(&server, &mut admin, named);
    assert_eq!(balances(&mut admin), told);
    assert_eq!(remaining(&server), 4);

    admin.check("CONFIG REWRITE", "OK");
    admin.check("SAVE", "OK");
    assert!(server.restart().run("MODULE LIST").to_string().contains("libratelimit-new.so"));
    assert_eq!(remaining(&server), 1);
}

#[test]
fn rules_that_name_commands_are_taken_off_and_put_back() {
    let (server, mut admin) = builder().start().connected();
    admin.check("ACL SETUSER app on >secret ~limit:* +rl.gcra '(%R~* +rl.inspect)'", "OK");
    admin.check("ACL SETUSER ops on >secret ~* +@all -rl.top", "OK");
    let users = admin.run("ACL LIST");

    assert!(!swap(&server, &mut admin, &["app"]), "the rule of ops still stands");
    assert_eq!(admin.run("ACL LIST"), users);
    upgrade(&server, &mut admin, &["app", "ops"]);
    assert_eq!(admin.run("ACL LIST"), users);

    let mut client = server.connect();
    client.check("AUTH app secret", "OK");
    client.check("RL.GCRA limit:a 10 1m", "0 10 9 0 6000");
    client.check_error("RL.FIXED limit:b 10 1m", "NOPERM");
    client.check("AUTH ops secret", "OK");
    client.check_error("RL.TOP", "NOPERM");
}

#[test]
fn an_upgrade_leaves_no_connection_that_used_the_old_commands() {
    let (server, mut admin) = builder().start().connected();
    let [mut idle, mut queued, mut subscribed] = [(); 3].map(|()| server.connect());
    idle.check("RL.GCRA k 10 1m", "0 10 9 0 6000");
    queued.pipeline(["MULTI", "RL.GCRA k 10 1m"]);
    // In RESP3 a subscriber can still run commands.
    subscribed.pipeline(["SUBSCRIBE news", "RL.GCRA k 10 1m PEEK"]);
    admin.run("EVAL \"return redis.call('RL.GCRA', KEYS[1], 10, 60)\" 1 k").five();

    upgrade(&server, &mut admin, &[]);
    assert_eq!(admin.run("CLIENT LIST").to_string().lines().count(), 1);
    admin.check("EVAL \"return redis.call('RL.GCRA', KEYS[1], 10, 60)\" 1 k", "0 10 7 0 18000");
}

#[test]
fn the_transaction_fails_whole_while_a_client_waits_and_can_be_repeated() {
    let (server, mut admin) = builder().start().connected();
    admin.check("RL.GCRA k 1 1h", "0 1 0 0 3600000");
    let mut waiter = server.connect();
    waiter.send("RL.GCRA k 1 1h BLOCK 1d ID a");
    wait_until("it waits", || admin.figure("ratelimit", "ratelimit_waiting") == 1);

    assert!(!swap(&server, &mut admin, &[]));
    admin.check("RL.GCRA k 1 1h", "1 1 0 7200000 7200000");
    assert!(swap(&server, &mut admin, &[]));
    admin.check("RL.GCRA k 1 1h", "1 1 0 7200000 7200000");
}

/// Clients that loop on a call, and connect again when they are closed.
#[derive(Default)]
struct Load {
    stop: AtomicBool,
    answered: AtomicU64,
    errors: AtomicU64,
}

impl Load {
    fn work(&self, socket: &Path, call: &str) {
        let mut command = redis::Cmd::new();
        command.arg(call.split(' ').collect::<Vec<_>>());
        while !self.stop.load(Relaxed) {
            let Ok(mut client) = Connection::open(socket) else { continue };
            while !self.stop.load(Relaxed) {
                match command.query::<redis::Value>(&mut client.0) {
                    Ok(_) => self.answered.fetch_add(1, Relaxed),
                    Err(error) if error.code().is_some() => self.errors.fetch_add(1, Relaxed),
                    Err(_) => break,
                };
            }
        }
    }
}

/// Ends the load even if the test fails.
struct Stop<'a>(&'a Load);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.stop.store(true, Relaxed);
    }
}

/// Ten upgrades, under five workers that loop on `BLOCK` and a reader that no pause holds.
/// Returns how many times the transaction had to be repeated.
fn upgrade_under_load(server: &Server, admin: &mut Connection) -> u32 {
    let (workers, reader, socket) = (Load::default(), Load::default(), server.socket());
    let (began, mut repeats) = (Instant::now(), 0);
    thread::scope(|scope| {
        let _stop = [Stop(&workers), Stop(&reader)];
        for _ in 0..5 {
            scope.spawn(|| workers.work(&socket, "RL.GCRA site 100 1s BURST 1 BLOCK 1s"));
        }
        scope.spawn(|| reader.work(&socket, "RL.INSPECT site"));
        for _ in 0..10 {
            let served = workers.answered.load(Relaxed);
            wait_until("the workers are busy", || {
                workers.answered.load(Relaxed) > served + 5
                    && admin.figure("ratelimit", "ratelimit_waiting") > 0
            });
            pause_and_drain(admin);
            wait_until("the library is swapped", || {
                let swapped = swap(server, admin, &[]);
                repeats += u32::from(!swapped);
                swapped
            });
            assert_eq!(admin.figure("ratelimit", "ratelimit_allowed"), 0, "a new load counts anew");
            admin.check("CLIENT UNPAUSE", "OK");
        }
    });
    assert_eq!([workers.errors.into_inner(), reader.errors.into_inner()], [0, 0]);
    assert!(u128::from(workers.answered.into_inner()) <= 1 + began.elapsed().as_millis() / 10);
    repeats
}

#[test]
fn under_load_every_upgrade_succeeds_at_the_first_try() {
    let (server, mut admin) = builder().real_clock().start().connected();
    assert_eq!(upgrade_under_load(&server, &mut admin), 0, "{}", server.log());
}

/// Valkey closes a connection late if a thread is working on it, so there it can take more tries.
#[test]
fn under_load_with_io_threads_every_upgrade_succeeds() {
    let threads = builder().real_clock().config("io-threads 2").config("io-threads-do-reads yes");
    let (server, mut admin) = threads.start().connected();
    if is_valkey(&mut admin) {
        admin.check("CONFIG SET io-threads-always-active yes", "OK");
    }
    println!("{} repeats", upgrade_under_load(&server, &mut admin));
}
