//! What only the nginx example does: it pools connections, and remembers refusals.

use crate::site::{Example, PATIENT, Settings, Site, checks};
use crate::support::{Session, wait_until};

const AN_HOUR_MS: u32 = 3_600_000;

fn start(cache_ms: u32, rule: &str) -> Site {
    Site::start(Example::Nginx, Settings { cache_ms, ..PATIENT }, rule)
}

#[test]
fn without_the_cache_every_request_asks_on_a_pooled_connection() {
    let site = start(0, "FIXED 1 1h");
    let mut redis = site.redis.connect();
    assert_eq!((0..50).filter(|_| site.visit().status == 429).count(), 49);
    assert_eq!(checks(&mut redis), 50);
    let connections = redis.figure("stats", "total_connections_received");
    assert!(connections <= 3, "{connections} connections, for two workers and this test");
}

#[test]
fn a_flood_of_refused_requests_does_not_reach_redis() {
    let site = start(AN_HOUR_MS, "FIXED 1 1h");
    assert_eq!((0..50).filter(|_| site.visit().status == 429).count(), 49);
    assert_eq!(checks(&mut site.redis.connect()), 2);
    assert_eq!(site.visit_as("someone else").status, 200);
}

#[test]
fn a_remembered_refusal_counts_down() {
    let site = start(AN_HOUR_MS, "FIXED 1 1h");
    site.visit();
    assert_eq!(site.visit().summary(), "429 limit=1 remaining=0 reset=3600 retry=3600");
    wait_until("a second has passed", || site.visit().header("Retry-After") != Some("3600"));

    let response = site.visit();
    let left: u32 = response.header("Retry-After").unwrap().parse().unwrap();
    assert!((3_000..3_600).contains(&left), "{left}");
    assert_eq!(response.summary(), format!("429 limit=1 remaining=0 reset={left} retry={left}"));
}

#[test]
fn a_refusal_is_forgotten_after_its_wait_or_cache_ms() {
    for (cache_ms, rule) in [(AN_HOUR_MS, "FIXED 1 200ms"), (200, "FIXED 1 1h")] {
        let site = start(cache_ms, rule);
        assert_eq!([site.visit().status, site.visit().status], [200, 429]);
        site.redis.connect().check("DEL api:127.0.0.1", "1");
        wait_until("nginx asks again", || site.visit().status == 200);
    }
}

#[test]
fn a_closed_gate_is_remembered_for_cache_ms() {
    let site = start(AN_HOUR_MS, "GCRA 0 1m");
    for _ in 0..3 {
        assert_eq!(site.visit().summary(), "429 limit=0 remaining=0 reset=0");
    }
    assert_eq!(checks(&mut site.redis.connect()), 1);

    let site = start(200, "GCRA 0 1m");
    assert_eq!(site.visit().status, 429);
    site.set_policies("api: GCRA 1 1m");
    wait_until("nginx asks again", || site.visit().status == 200);
}
