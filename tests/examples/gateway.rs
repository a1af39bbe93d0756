//! How the LLM gateway charges and settles. Its mock model streams "hello" for each number in the
//! prompt, at that many tokens.

use std::fs;

use crate::http::{self, Pending, Response};
use crate::site::{Example, PATIENT, Settings, Site};
use support::{Session, wait_until};

const LIMITS: [&str; 3] = ["FIXED 5 1d", "FIXED 1000 1d OF tokens", "LEASE 2 10m"];

fn start(on_failure: &'static str) -> Site {
    let site = Site::start(Example::Gateway, Settings { on_failure, ..PATIENT }, "FIXED 1 1s");
    site.set_policies(&format!("llm: {}", LIMITS.join(", ")));
    site
}

fn post(site: &Site, body: &str) -> Pending {
    http::begin(site.app.port, "POST /complete", &[], body)
}

fn order(site: &Site, prompt: &str, max_tokens: u64) -> Pending {
    post(site, &format!(r#"{{"prompt": "{prompt}", "max_tokens": {max_tokens}}}"#))
}

fn complete(site: &Site, prompt: &str, max_tokens: u64) -> Response {
    order(site, prompt, max_tokens).response()
}

/// A stream whose first chunk has arrived. The model pauses there until [`finish`].
fn open_stream(site: &Site, prompt: &str, max_tokens: u64) -> Pending {
    fs::write(site.app.file("hold"), "").unwrap();
    let mut stream = order(site, prompt, max_tokens);
    stream.read_past("hello");
    stream
}

fn finish(site: &Site) {
    fs::remove_file(site.app.file("hold")).unwrap();
}

/// The requests, tokens and places that are left.
fn left(site: &Site) -> [i64; 3] {
    let mut redis = site.redis.connect();
    LIMITS.map(|limit| redis.run(&format!("RL.TAKE tenant:acme '{limit}' COST 0")).five()[2])
}

/// The gateway settles after the last chunk, so the client can be ahead of it.
fn settles_to(site: &Site, requests: i64, tokens: i64) {
    wait_until("every place is free", || left(site)[2] == 2);
    assert_eq!(left(site), [requests, tokens, 2]);
}

#[test]
fn charges_an_estimate_streams_and_settles_what_was_used() {
    let site = start("open");
    let mut stream = open_stream(&site, "0070 030", 600);
    assert_eq!(left(&site), [4, 398, 1], "600, and 2 for the prompt");
    finish(&site);
    stream.read_past("hello");
    settles_to(&site, 4, 900);
}

#[test]
fn charges_what_the_estimate_missed_even_past_the_limit() {
    let site = start("open");
    assert_eq!(complete(&site, "100 200", 100).body, "hellohello");
    settles_to(&site, 4, 700);
    assert_eq!(complete(&site, "900", 100).status, 200);
    settles_to(&site, 3, 0);
    assert_eq!(
        complete(&site, "1", 1).summary(),
        "429 limit=1000 remaining=0 reset=86400 retry=86400"
    );
}

#[test]
fn a_refusal_for_tokens_charges_nothing_and_calls_no_model() {
    let site = start("open");
    assert_eq!(complete(&site, "800", 800).status, 200);
    fs::remove_file(site.app.file("called")).unwrap();

    let (later, never) = (complete(&site, "1", 201), complete(&site, "1", 1_001));
    assert_eq!(later.summary(), "429 limit=1000 remaining=200 reset=86400 retry=86400");
    assert_eq!(never.summary(), "429 limit=1000 remaining=200 reset=86400");
    settles_to(&site, 4, 200);
    assert!(!site.app.file("called").exists());
}

#[test]
fn a_third_stream_is_refused_until_a_client_leaves() {
    let site = start("open");
    let [_staying, leaving] = [(); 2].map(|()| open_stream(&site, "7 9", 100));
    assert_eq!(complete(&site, "1", 1).summary(), "429 limit=2 remaining=0 reset=1 retry=1");
    assert_eq!(left(&site), [3, 800, 0]);

    drop(leaving);
    wait_until("its place is free", || left(&site)[2] == 1);
    assert_eq!(left(&site), [3, 893, 1], "it pays for the chunk that it got");
    open_stream(&site, "1", 1);
}

#[test]
fn a_model_that_fails_costs_a_request_and_what_it_streamed() {
    let site = start("open");
    assert_eq!(complete(&site, "30 fail", 600).body, "hello");
    settles_to(&site, 4, 970);
}

#[test]
fn a_late_settlement_leaves_the_next_window_alone() {
    let site = start("open");
    site.redis.connect().run("RL.TAKE tenant:acme 'FIXED 1000 1d OF tokens' COST tokens=1");
    site.redis.at(86_399.0);
    let _stream = open_stream(&site, "100", 600);
    site.redis.at(86_400.0);
    site.redis.connect().run("RL.TAKE tenant:acme 'FIXED 1000 1d OF tokens' COST tokens=700");
    finish(&site);
    settles_to(&site, 4, 300);
}

#[test]
fn a_completion_is_delivered_in_an_outage_and_settled_after_it() {
    let site = start("closed");
    let mut stream = open_stream(&site, "1 1", 600);
    site.set_policies("");
    finish(&site);
    stream.read_past("hello");
    wait_until("the failure is logged", || site.app.log().contains("no rate limit verdict"));
    assert_eq!(left(&site), [4, 400, 1]);
    site.set_policies(&format!("llm: {}", LIMITS.join(", ")));
    settles_to(&site, 4, 998);
}

#[test]
fn a_bad_order_cannot_make_it_fail_open() {
    let site = start("open");
    let status = |body: &str| post(&site, body).response().status;
    for max_tokens in ["0", "-5", "1.5", "\"1 PEEK\"", "10000000000000000"] {
        let body = format!(r#"{{"prompt": "1", "max_tokens": {max_tokens}}}"#);
        assert_eq!(status(&body), 400, "{body}");
    }
    assert_eq!(["", "[]", "{}"].map(status), [400; 3]);
    assert_eq!(left(&site), [5, 1_000, 2]);
}
