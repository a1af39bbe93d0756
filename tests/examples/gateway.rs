//! How the LLM gateway charges and settles. Its mock model uses as many tokens as the prompt says.

use std::time::Duration;
use std::{fs, thread};

use crate::http::{self, Response};
use crate::site::{Example, PATIENT, Settings, Site};
use crate::support::{Session, wait_until};

const TOKENS: &str = "{tenant:acme}:tokens";

fn start() -> Site {
    let site =
        Site::start(Example::Gateway, Settings { on_failure: "open", ..PATIENT }, "FIXED 1 1s");
    site.set_policies("requests: FIXED 5 1d; tokens: FIXED 1000 1d");
    site
}

fn post(site: &Site, body: &str) -> Response {
    http::send(site.app.port, "POST /complete", &[], body)
}

fn complete(site: &Site, prompt: &str, max_tokens: u64) -> Response {
    post(site, &format!(r#"{{"prompt": "{prompt}", "max_tokens": {max_tokens}}}"#))
}

/// As [`complete`], with something that happens while the model is at work.
fn complete_during(
    site: &Site,
    prompt: &str,
    max_tokens: u64,
    meanwhile: impl FnOnce(),
) -> Response {
    let (called, hold) = (site.app.file("called"), site.app.file("hold"));
    fs::remove_file(&called).unwrap();
    fs::write(&hold, "").unwrap();
    thread::scope(|scope| {
        let response = scope.spawn(|| complete(site, prompt, max_tokens));
        wait_until("the model is called", || called.exists());
        meanwhile();
        fs::remove_file(&hold).unwrap();
        response.join().unwrap()
    })
}

/// The requests and the tokens that are left.
fn left(site: &Site) -> [i64; 2] {
    let mut redis = site.redis.connect();
    ["requests", "tokens"]
        .map(|limit| redis.run(&format!("RL.CHECK {{tenant:acme}}:{limit} {limit} 0")).five()[2])
}

#[test]
fn charges_an_estimate_and_refunds_what_was_not_used() {
    let site = start();
    let response = complete_during(&site, "00000100", 600, || {
        assert_eq!(left(&site), [4, 398], "600, and 2 for the prompt");
        site.redis.at(3_600.0);
    });
    assert_eq!((response.status, &*response.body), (200, r#"{"text":"hello","tokens":100}"#));
    assert_eq!(left(&site), [4, 900]);
}

#[test]
fn forces_what_the_estimate_missed_even_past_the_limit() {
    let site = start();
    assert_eq!(complete(&site, "300", 100).status, 200);
    assert_eq!(left(&site), [4, 700]);
    assert_eq!(complete(&site, "900", 100).status, 200);
    assert_eq!(
        complete(&site, "1", 1).summary(),
        "429 limit=1000 remaining=0 reset=86400 retry=86400"
    );
}

#[test]
fn a_refusal_for_tokens_charges_no_request_and_calls_no_model() {
    let site = start();
    assert_eq!(complete(&site, "800", 800).status, 200);
    fs::remove_file(site.app.file("called")).unwrap();

    let (later, never) = (complete(&site, "1", 201), complete(&site, "1", 1_001));
    assert_eq!(later.summary(), "429 limit=1000 remaining=200 reset=86400 retry=86400");
    assert_eq!(never.summary(), "429 limit=1000 remaining=200 reset=86400");
    assert_eq!(left(&site), [4, 200]);
    assert!(!site.app.file("called").exists());
}

#[test]
fn a_failed_completion_costs_a_request_but_no_tokens() {
    let site = start();
    assert_eq!(complete_during(&site, "fail", 600, || site.redis.at(3_600.0)).status, 500);
    assert_eq!(left(&site), [4, 1_000]);
}

#[test]
fn a_late_refund_leaves_the_next_window_alone() {
    let site = start();
    let response = complete_during(&site, "100", 600, || {
        site.redis.at(86_400.0);
        site.redis.connect().run(&format!("RL.CHECK {TOKENS} tokens 700"));
        // By the gateway's own clock, its charge must be older than this window too.
        thread::sleep(Duration::from_millis(20));
    });
    assert_eq!(response.status, 200);
    assert_eq!(left(&site), [5, 300]);
}

#[test]
fn a_charge_that_failed_is_not_settled() {
    let site = start();
    site.set_policies("");
    let response = complete_during(&site, "100", 600, || {
        site.set_policies("requests: FIXED 5 1d; tokens: FIXED 1000 1d");
        site.redis.connect().run(&format!("RL.CHECK {TOKENS} tokens 700"));
        site.redis.at(3_600.0);
    });
    assert_eq!(response.summary(), "200");
    assert_eq!(left(&site), [5, 300]);
}

#[test]
fn a_completion_is_delivered_even_if_it_cannot_be_settled() {
    let site = Site::start(Example::Gateway, PATIENT, "FIXED 5 1d");
    assert_eq!(complete_during(&site, "100", 600, || site.set_policies("")).status, 200);
    assert!(site.app.log().contains("no rate limit verdict"));
}

#[test]
fn a_bad_order_cannot_make_it_fail_open() {
    let site = start();
    for max_tokens in ["0", "-5", "1.5", "\"1 PEEK\"", "10000000000000000"] {
        let body = format!(r#"{{"prompt": "1", "max_tokens": {max_tokens}}}"#);
        assert_eq!(post(&site, &body).status, 400, "{body}");
    }
    assert_eq!(["", "[]", "{}"].map(|body| post(&site, body).status), [400; 3]);
    assert_eq!(left(&site), [5, 1_000]);
}
