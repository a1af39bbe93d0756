//! What every HTTP example must do.

use std::time::{Duration, Instant};

use crate::http;
use crate::process::{hang, wake};
use crate::site::{Example, PATIENT, Settings, Site, redis};
use support::{Session, wait_until};

/// Each `on_failure`, and the status that it gives without a verdict.
const FAILURES: [(&str, &str); 2] = [("open", "200"), ("closed", "503")];

/// Makes a test of each check for each example.
macro_rules! tests {
    ($($check:ident: $($example:ident),+;)+) => {$(
        mod $check {$(
            #[test]
            #[allow(non_snake_case, reason = "it has the example's name")]
            fn $example() {
                super::$check(super::Example::$example);
            }
        )+}
    )+};
}

tests! {
    counts_down_then_refuses: Nginx, Python, Node, Gateway;
    offers_no_retry_at_a_closed_gate: Nginx, Python, Node, Gateway;
    admits_exactly_the_limit_of_a_crowd: Nginx, Python, Node, Gateway;
    passes_ids_as_data: Nginx, Python, Node, Gateway;
    outlives_a_stopped_redis: Nginx, Python, Node, Gateway;
    outlives_a_hung_redis: Nginx, Python, Node, Gateway;
    treats_an_error_as_a_failure: Nginx, Python, Node, Gateway;
    // The gateway knows callers by their credentials, and its plan cannot be a leaky queue.
    ignores_forwarded_for: Nginx, Python, Node;
    waits_for_its_turn_in_a_leaky_queue: Nginx, Python, Node;
    counts_spellings_of_a_login_as_one_account: Python, Node;
}

fn counts_down_then_refuses(example: Example) {
    let site = Site::start(example, PATIENT, "GCRA 2 1m");
    let first = site.visit();
    assert!(first.body.contains("hello"), "{first:?}");
    assert_eq!(first.summary(), "200 limit=2 remaining=1 reset=30");
    assert_eq!(site.visit().summary(), "200 limit=2 remaining=0 reset=60");
    let refused = site.visit();
    assert!(!refused.body.contains("hello"), "{refused:?}");
    assert_eq!(refused.summary(), "429 limit=2 remaining=0 reset=60 retry=30");

    site.redis.at(29.999);
    assert_eq!(site.visit().summary(), "429 limit=2 remaining=0 reset=31 retry=1", "rounded up");
    site.redis.at(30.0);
    assert_eq!(site.visit().summary(), "200 limit=2 remaining=0 reset=60");
}

fn offers_no_retry_at_a_closed_gate(example: Example) {
    let site = Site::start(example, Settings { on_failure: "open", ..PATIENT }, "GCRA 0 1m");
    assert_eq!(site.visit().summary(), "429 limit=0 remaining=0 reset=0");
}

/// The crowd is larger than any example's pool, and Redis answers only once all have asked.
fn admits_exactly_the_limit_of_a_crowd(example: Example) {
    let site = Site::start(example, Settings { on_failure: "open", ..PATIENT }, "FIXED 10 1m");
    hang(&site.redis);
    let crowd = [(); 200].map(|()| site.begin_visit());
    wait_until("the example has read every request", || http::all_read(&crowd));
    wake(&site.redis);
    let statuses = crowd.map(|visitor| visitor.response().status);
    let count = |status| statuses.iter().filter(|found| **found == status).count();
    assert_eq!((count(200), count(429)), (10, 190));
}

fn passes_ids_as_data(example: Example) {
    let site = Site::start(example, PATIENT, "FIXED 1 1m");
    let ids = ["ann", "ann cost 0", "ann\r\nflushall\r\nann", "\"a'n%s{n}\\", "añn\0"];
    assert_eq!(ids.map(|id| site.visit_as(id).status), [200; 5]);
    assert_eq!(ids.map(|id| site.visit_as(id).status), [429; 5]);

    let mut redis = site.redis.connect();
    for id in ids {
        let key = match example {
            Example::Gateway => format!("tenant:{id}"),
            Example::Nginx => format!("login:{id}"),
            _ => format!("ratelimit:login:{id}"),
        };
        assert_eq!(redis.call(&[b"EXISTS", key.as_bytes()]).integer(), 1, "{key:?}");
    }
}

fn counts_spellings_of_a_login_as_one_account(example: Example) {
    let site = Site::start(example, PATIENT, "FIXED 1 1m");
    let names = ["ann", "Ann", "ann ", " ANN", "anna"];
    assert_eq!(names.map(|name| site.visit_as(name).status), [200, 429, 429, 429, 200]);
}

fn outlives_a_stopped_redis(example: Example) {
    for (on_failure, status) in FAILURES {
        let mut stopped = redis("FIXED 5 1m");
        stopped.kill();
        let mut site = Site::before(stopped, example, Settings { on_failure, ..PATIENT });
        assert_eq!(site.visit().summary(), status, "started without Redis");

        site.redis.restart();
        site.wait_for_redis();
        assert_eq!(site.visit().summary(), "200 limit=5 remaining=4 reset=60");

        site.redis.kill();
        assert_eq!(site.visit().summary(), status, "on a connection that broke");
        assert_eq!(site.visit().summary(), status, "on a new connection");
        site.redis.restart();
        site.wait_for_redis();
        assert!(site.app.log().contains("no rate limit verdict"));
    }
}

fn outlives_a_hung_redis(example: Example) {
    for (on_failure, status) in FAILURES {
        let site =
            Site::start(example, Settings { on_failure, timeout_ms: 500, ..PATIENT }, "FIXED 5 1m");
        hang(&site.redis);
        assert_eq!(site.visit().summary(), status);
        assert_eq!(site.visit().summary(), status);

        // Late replies say 200, so a request that took one for its own would not be refused.
        wake(&site.redis);
        site.set_policies("login: GCRA 0 1m; llm: GCRA 0 1m");
        let mut summary = String::new();
        wait_until("a request gets a verdict", || {
            summary = site.visit_as("next").summary();
            summary != status
        });
        assert_eq!(summary, "429 limit=0 remaining=0 reset=0");
    }
}

fn treats_an_error_as_a_failure(example: Example) {
    let site = Site::start(example, PATIENT, "FIXED 5 1m");
    site.visit(); // A plan that has never worked is a mistake.
    site.set_policies("");
    assert_eq!(site.visit().summary(), "503");
    assert!(site.app.log().contains("policy"), "the log says why");
}

fn ignores_forwarded_for(example: Example) {
    let site = Site::start(example, PATIENT, "FIXED 1 1m");
    let headers =
        ["X-Forwarded-For: 192.0.2.1", "X-Real-IP: 192.0.2.2", "Forwarded: for=192.0.2.3"];
    let statuses = headers.map(|header| http::send(site.app.port, "GET /", &[header], "").status);
    assert_eq!(statuses, [200, 429, 429]);
    let prefix = if example == Example::Nginx { "" } else { "ratelimit:" };
    site.redis.connect().check("KEYS *", &format!("{prefix}api:127.0.0.1"));
}

fn waits_for_its_turn_in_a_leaky_queue(example: Example) {
    let site = Site::start(example, PATIENT, "LEAKY 2 1 600ms");
    assert_eq!(site.visit().status, 200);
    let start = Instant::now();
    assert_eq!(site.visit().summary(), "200 limit=2 remaining=0 reset=2");
    // Event loops time their sleeps from a cached clock, so allow for one that lags.
    assert!(start.elapsed() >= Duration::from_millis(300));
}
