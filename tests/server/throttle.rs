//! `CL.THROTTLE` in redis-cell's place.

use std::fs;
use std::time::Duration;

use redis_cell_rs::{Cmd, Key, Policy, Verdict};

use support::{Server, Session};

#[test]
fn the_key_holds_the_arrival_time_as_redis_cell_writes_it() {
    let (server, mut client) = Server::start();
    client.check("CL.THROTTLE k 15 30 60", "0 16 15 -1 2");
    client.check("GET k", "1800000002000000000");
    client.check("CL.THROTTLE thirds 2 3 1 +2", "0 3 1 -1 1");
    client.check("GET thirds", "1800000000666666666");
    client.check("PTTL thirds", "1000");

    server.at(1.999_999);
    client.check("CL.THROTTLE k 15 30 60 0", "0 16 15 -1 1");
    client.check("CL.THROTTLE k 15 30 60 16", "1 16 15 1 1");
    client.check("CL.THROTTLE k 15 30 60 17", "1 16 15 -1 1");
    client.check("GET k", "1800000002000000000");
    client.check("CL.THROTTLE k 15 30 60 -1", "0 16 16 -1 0");
    client.check("EXISTS k", "0");
}

#[test]
fn remaining_is_exact_for_an_interval_under_a_microsecond() {
    let (_server, mut client) = Server::start();
    client.check("CL.THROTTLE k 999 2000000 1 7", "0 1000 993 -1 1");
}

#[test]
fn a_max_burst_of_minus_one_suspends_a_caller() {
    let (_server, mut client) = Server::start();
    client.check("CL.THROTTLE k -1 1 60", "1 0 0 -1 0");
    client.check("EXISTS k", "0");
    client.check("CL.THROTTLE k 4 1 60", "0 5 4 -1 60");
    client.check("CL.THROTTLE k -1 1 60", "1 0 0 -1 60");
    client.check("CL.THROTTLE k 4 1 60", "0 5 3 -1 120");
}

#[test]
fn a_burst_may_take_centuries_to_refill() {
    let (_server, mut client) = Server::start();
    client.check("CL.THROTTLE k 999999 1 3600", "0 1000000 999999 -1 3600");
    client.check("CL.THROTTLE k 999999 1 3600 999999", "0 1000000 0 -1 3600000000");
    client.check("CL.THROTTLE k 999999 1 3600", "1 1000000 0 3600 3600000000");
    client.check("CL.THROTTLE largest 2562046 1 3600", "0 2562047 2562046 -1 3600");
}

#[test]
fn over_maxmemory_a_call_is_an_error_and_charges_nothing() {
    let (_server, mut client) = Server::start();
    client.check("CONFIG SET maxmemory 1", "OK");
    client.check_error("CL.THROTTLE k 15 30 60", "OOM");
    client.check("EXISTS k", "0");
}

#[test]
fn overflow_negative_numbers_and_foreign_values_are_errors() {
    let (_server, mut client) = Server::start();
    client.pipeline([
        "SET counter 42",
        "SET id 1234567890123456789",
        "SET later 1900000000000000000",
        "SET text junk",
        "RPUSH list a",
        "RL.GCRA ours 5 60",
        "CL.THROTTLE cell 1 1 1",
    ]);
    for (arguments, error) in [
        ("k -2 30 60", "invalid max_burst '-2'"),
        ("k 15 -30 60", "invalid count '-30'"),
        ("k 15 0 60", "invalid count '0'"),
        ("k 15 30 -60", "invalid period '-60'"),
        ("k 15 30 1m", "invalid period '1m'"),
        ("k 15 30 60 1.5", "invalid quantity '1.5'"),
        ("k 15 30 60 1 1", "wrong number of arguments"),
        ("k 15 2000000000 1", "rate too high"),
        ("k 9223372036854775806 1 9223372036854775807", "292 years"),
        ("k -1 1 9223372036854775807", "292 years"),
        ("k 2562047 1 3600", "292 years"),
        ("k 2562046 1 3600 2562047", "year 2286"),
        ("k 15 30 60 9223372036854775807", "quantity too large"),
        ("k 15 30 60 -9223372036854775808", "quantity too large"),
        ("counter 15 30 60", "WRONGTYPE"),
        ("id 15 30 60", "WRONGTYPE"),
        ("later 15 30 60", "WRONGTYPE"),
        ("text 15 30 60", "WRONGTYPE"),
        ("list 15 30 60", "WRONGTYPE"),
        ("ours 15 30 60", "WRONGTYPE"),
    ] {
        client.check_error(&format!("CL.THROTTLE {arguments}"), error);
    }
    client.check_error("RL.GCRA cell 5 60", "WRONGTYPE");
    client.check_error("RL.INSPECT id", "WRONGTYPE");
    client.check("MGET k counter text id", "nil 42 junk 1234567890123456789");
}

#[test]
fn an_append_only_file_of_redis_cell_calls_loads() {
    let mut server = Server::builder().start();
    server.kill();
    let call = redis::cmd("CL.THROTTLE").arg(&["k", "15", "30", "60"]).get_packed_command();
    fs::write(server.directory().join("appendonly.aof"), call.repeat(3)).unwrap();
    let mut client = server.restart_with(|builder| builder.config("appendonly yes"));
    client.check("CL.THROTTLE k 15 30 60", "0 16 12 -1 8");
}

#[test]
fn a_redis_cell_client_works_unchanged() {
    let (_server, mut client) = Server::start();
    let (key, policy) =
        (Key::pair("user123", "/api"), Policy::new(1, 1, Duration::from_secs(10), 1));
    let mut call =
        || redis::Cmd::from(Cmd::new(&key, &policy)).query::<Verdict>(&mut client.0).unwrap();
    let (Verdict::Allowed(first), Verdict::Allowed(_), Verdict::Blocked(third)) =
        (call(), call(), call())
    else {
        panic!("a max_burst of 1 lets exactly two calls pass");
    };
    assert_eq!((first.total, first.remaining, first.reset_after), (2, 1, 10));
    assert_eq!((third.remaining, third.retry_after, third.reset_after), (0, 10, 20));
}
