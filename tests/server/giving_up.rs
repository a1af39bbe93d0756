//! What becomes of a turn that `BLOCK` waits for, when its caller cancels, leaves or resends.

use support::{Connection, Server, Session, wait_until};

const TAKE: &str = "RL.TAKE k 1/10s";

/// A server on which the limit is spent until 10 s.
fn start() -> (Server, Connection) {
    let (server, mut client) = Server::start();
    client.check(TAKE, "0 1 0 0 10000");
    (server, client)
}

fn waiting(client: &mut Connection) -> u64 {
    client.figure("ratelimit", "ratelimit_waiting")
}

fn hold(server: &Server, client: &mut Connection, options: &str) -> Connection {
    let (before, mut waiter) = (waiting(client), server.connect());
    waiter.send(&format!("{TAKE} BLOCK 1h {options}"));
    wait_until("the client is held", || waiting(client) == before + 1);
    waiter
}

fn leave(client: &mut Connection, waiter: Connection) {
    let before = waiting(client);
    drop(waiter);
    wait_until("the client has left", || waiting(client) == before - 1);
}

#[test]
fn cancel_refuses_the_clients_that_are_held_under_its_id_and_no_others() {
    let (server, mut client) = start();
    let mut other = hold(&server, &mut client, "ID a");
    let cancelled = [(); 2].map(|()| hold(&server, &mut client, "ID b"));
    client.check("RL.TAKE elsewhere 1/10s CANCEL b", "1 1 1 -1 0");
    assert_eq!(waiting(&mut client), 3);

    client.check(&format!("{TAKE} CANCEL b"), "0 1 0 0 20000");
    for mut waiter in cancelled {
        assert_eq!(waiter.receive().five()[..4], [1, 1, 0, -1]);
    }
    assert_eq!(waiting(&mut client), 1);
    server.at(10.0);
    assert_eq!(other.receive().to_string(), "0 1 0 0 10000");
}

#[test]
fn settling_leaves_a_held_client_its_turn() {
    let (server, mut client) = start();
    let mut waiter = hold(&server, &mut client, "ID a");
    client.check(&format!("{TAKE} SETTLE a"), "0 1 0 0 20000");
    server.at(10.0);
    assert_eq!(waiter.receive().five()[0], 0);
}

#[test]
fn a_client_with_no_id_that_leaves_frees_its_turn_however_late_the_next_call_is() {
    for (seconds, reply) in
        [(1.0, "1 1 0 9000 9000"), (10.0, "0 1 0 0 10000"), (15.0, "0 1 0 0 10000")]
    {
        let (server, mut client) = start();
        let waiter = hold(&server, &mut client, "");
        leave(&mut client, waiter);
        server.at(seconds);
        client.check(&format!("{TAKE} PEEK"), reply);
        client.check(TAKE, reply);
    }
}

#[test]
fn a_client_that_leaves_frees_only_its_own_turn() {
    let (server, mut client) = start();
    let [first, mut second, third] = [(); 3].map(|()| hold(&server, &mut client, ""));
    leave(&mut client, first);
    leave(&mut client, third);
    client.check(&format!("{TAKE} RESERVE 1h"), "0 1 0 30000 40000");
    server.at(20.0);
    assert_eq!(second.receive().five()[0], 0);
}

#[test]
fn a_client_that_leaves_after_its_turn_has_spent_it() {
    let (server, mut client) = start();
    let mut waiter = hold(&server, &mut client, "");
    server.at(10.0);
    assert_eq!(waiter.receive().five()[0], 0);
    drop(waiter);
    wait_until("it has left", || client.figure("clients", "connected_clients") == 1);
    client.check(TAKE, "1 1 0 10000 10000");
}

#[test]
fn a_client_with_an_id_that_leaves_keeps_its_turn_for_a_resend() {
    let (server, mut client) = start();
    let waiter = hold(&server, &mut client, "ID a");
    leave(&mut client, waiter);
    client.check(TAKE, "1 1 0 20000 20000");
    let mut resent = hold(&server, &mut client, "ID a");
    server.at(10.0);
    assert_eq!(resent.receive().to_string(), "0 1 0 0 10000");
}

#[test]
fn a_repeat_is_not_held_past_its_own_wait_and_its_turn_stands() {
    let (server, mut client) = start();
    client.check(&format!("{TAKE} RESERVE 1h ID a"), "0 1 0 10000 20000");
    client.check(&format!("{TAKE} BLOCK 3s ID a"), "1 1 0 7000 20000");
    server.at(7.0);
    let mut waiter = server.connect();
    waiter.send(&format!("{TAKE} BLOCK 3s ID a"));
    wait_until("the repeat is held", || waiting(&mut client) == 1);
    server.at(10.0);
    assert_eq!(waiter.receive().to_string(), "0 1 0 0 10000");
}

#[test]
fn the_credit_of_a_client_that_leaves_comes_back_without_a_further_call() {
    const PAID: &str = "RL.TAKE k 'GCRA 1 1s, FIXED 0 1mo CREDIT OF t'";
    let (server, mut client) = Server::start();
    let mut waiter = server.connect();
    for connection in [&mut client, &mut waiter] {
        connection.check("SELECT 3", "OK");
    }
    client.run("RL.GRANT k g t=100");
    client.run(&format!("{PAID} COST t=1"));
    waiter.send(&format!("{PAID} COST t=50 BLOCK 10s"));
    wait_until("the client is held", || waiting(&mut client) == 1);
    let left = |client: &mut Connection| {
        client.run("RL.INSPECT k VERBOSE").field("grants").items()[0].field("left").integer()
    };
    assert_eq!(left(&mut client), 49);

    leave(&mut client, waiter);
    server.at(3_600.0);
    wait_until("the credit is back", || left(&mut client) == 99);
}
