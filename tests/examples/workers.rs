//! The workers, as processes that share a server.

use std::env;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::process::{hang, url};
use support::{Server, wait_until};

fn redis() -> Server {
    Server::builder().tcp().real_clock().start()
}

fn spawn(redis: &Server, plan: &str, jobs: u32) -> Child {
    let program = env::current_exe().unwrap().with_file_name("../examples/workers");
    let mut command = Command::new(program);
    command.args([&url(redis), plan, &jobs.to_string()]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().expect("`make test-examples` builds the workers")
}

/// The exit code, the number of jobs done, and any error.
fn finish(mut workers: Child) -> (i32, usize, String) {
    wait_until("the workers end", || workers.try_wait().unwrap().is_some());
    let output = workers.wait_with_output().unwrap();
    let jobs = String::from_utf8_lossy(&output.stdout).lines().count();
    (output.status.code().unwrap(), jobs, String::from_utf8_lossy(&output.stderr).into())
}

#[track_caller]
fn assert_fails_closed(workers: Child) {
    let (code, jobs, error) = finish(workers);
    assert_eq!((code, jobs), (1, 0), "{error}");
    assert!(error.starts_with("workers: "), "{error}");
}

#[test]
fn two_processes_share_one_rate_without_polling() {
    let redis = redis();
    let start = Instant::now();
    for workers in [(); 2].map(|()| spawn(&redis, "GCRA 10 1s BURST 1", 10)) {
        assert_eq!(finish(workers), (0, 10, String::new()));
    }
    assert!(start.elapsed() >= 19 * Duration::from_millis(100));
    let figure = |name| redis.connect().figure("ratelimit", name);
    assert_eq!([figure("ratelimit_allowed"), figure("ratelimit_limited")], [20, 0]);
}

#[test]
fn they_keep_to_every_limit_of_a_plan() {
    let redis = redis();
    let start = Instant::now();
    let workers = spawn(&redis, "GCRA 100 1s, SLIDING 4 500ms", 12);
    assert_eq!(finish(workers), (0, 12, String::new()));
    assert!(start.elapsed() >= Duration::from_secs(1));
}

/// The server's clock stands still until the second job has been refused, however late it asks.
#[test]
fn a_turn_further_off_than_block_is_slept_for() {
    let redis = Server::builder().tcp().start();
    let mut connection = redis.connect();
    let mut refusals = || connection.figure("ratelimit", "ratelimit_limited");
    let start = Instant::now();
    let workers = spawn(&redis, "GCRA 1 4s", 2);
    wait_until("a job is refused", || refusals() > 0);
    redis.at(4.0);
    assert_eq!(finish(workers), (0, 2, String::new()));
    // A refusal's wait runs until the turn is within BLOCK, which is 2 of the 4 seconds.
    assert!(refusals() <= start.elapsed().as_secs() / 2, "it sleeps after each refusal");
}

#[test]
fn a_closed_gate_stops_them() {
    let redis = redis();
    let outcome = finish(spawn(&redis, "GCRA 0 1s", 5));
    assert_eq!(outcome, (1, 0, "workers: the plan lets no job pass\n".into()));
}

#[test]
fn they_do_no_work_with_redis_stopped() {
    let mut redis = redis();
    redis.kill();
    assert_fails_closed(spawn(&redis, "GCRA 10 1s", 5));
}

#[test]
fn they_do_no_work_with_redis_hung() {
    let redis = redis();
    hang(&redis);
    assert_fails_closed(spawn(&redis, "GCRA 10 1s", 5));
}

#[test]
fn they_give_up_on_a_redis_that_hangs_while_they_wait() {
    let redis = redis();
    let workers = spawn(&redis, "GCRA 1 1s", 1_000);
    let mut connection = redis.connect();
    wait_until("a worker is held", || connection.figure("ratelimit", "ratelimit_waiting") > 0);
    hang(&redis);
    let (code, _, error) = finish(workers);
    assert_eq!(code, 1, "{error}");
}
