//! A call on a large key replicates a few bytes of it, and not the whole value.

use crate::states::MILLISECOND;
use support::{Connection, SECOND, Server, Session};

/// The append-only file gets the same commands as a replica, and no pings.
fn start() -> (Server, Connection) {
    let config = "appendonly yes\nappendfsync no\nauto-aof-rewrite-percentage 0";
    Server::builder().config(config).start().connected()
}

/// Runs the calls of so many `rounds`, `gap` apart, and returns the bytes that a round replicates
/// on average.
fn bytes_per_round<const CALLS: usize>(
    (server, client): &mut (Server, Connection),
    rounds: std::ops::Range<u64>,
    gap: u64,
    calls: impl Fn(u64) -> [String; CALLS],
) -> u64 {
    let before = client.figure("persistence", "aof_current_size");
    for round in rounds.clone() {
        server.advance(gap);
        for reply in client.pipeline(calls(round)) {
            assert_eq!(reply.five()[0], 0, "round {round}");
        }
    }
    (client.figure("persistence", "aof_current_size") - before) / (rounds.end - rounds.start)
}

#[test]
fn a_job_is_charged_and_settled_on_a_log_with_nine_thousand_in_flight() {
    const IN_FLIGHT: u64 = 9_000;
    let mut node = start();
    let take = "RL.TAKE k 'SLIDING 1000000000 10s OF tokens'";
    let charge = |id| format!("{take} COST tokens=8000 ID {id} KEEP 10s");
    let job = |id| [charge(id), format!("{take} COST tokens=1412 SETTLE {}", id - IN_FLIGHT)];
    bytes_per_round(&mut node, 0..IN_FLIGHT, MILLISECOND, |id| [charge(id)]);
    let bytes = bytes_per_round(&mut node, IN_FLIGHT..IN_FLIGHT + 3_000, MILLISECOND, job);
    assert!(bytes <= 1_500, "{bytes}");
}

#[test]
fn a_full_key_of_receipts_takes_another() {
    let mut node = start();
    let take = "RL.TAKE k 'GCRA 9000 1s, FIXED 900000000 1d OF tokens' COST tokens=8000";
    let charge = |id| [format!("{take} ID {id}")];
    bytes_per_round(&mut node, 0..10_000, MILLISECOND, charge);
    let bytes = bytes_per_round(&mut node, 10_000..11_000, MILLISECOND, charge);
    assert!(bytes < 400, "{bytes}");
    assert!(node.1.run("STRLEN k").integer() <= 48 * 10_000);
}

#[test]
fn five_thousand_booked_turns_move_up_by_one() {
    let mut node = start();
    let book = |_| ["RL.TAKE k 'GCRA 1 1s, FIXED 60 1m' RESERVE 1d".to_owned()];
    bytes_per_round(&mut node, 0..5_000, 0, book);
    let bytes = bytes_per_round(&mut node, 0..1_000, SECOND, book);
    assert!(bytes < 500, "{bytes}");
}

#[test]
fn receipts_leases_and_turns_come_and_go_beside_a_long_log() {
    const LOG: &str = "SLIDING 100000 30d";
    for visitor in ["' ID job", ", LEASE 5 1m' ID job", ", GCRA 1 1m' RESERVE 1h"] {
        let mut node = start();
        let plain = |_| [format!("RL.TAKE k '{LOG}'")];
        bytes_per_round(&mut node, 0..8_000, MILLISECOND, plain);
        // All that one round leaves has lapsed by the next, which drops it.
        let bytes = bytes_per_round(&mut node, 0..200, 600 * SECOND, |round| {
            let rest = if round % 2 == 0 { visitor } else { "'" };
            [(); 2].map(|()| format!("RL.TAKE k '{LOG}{rest}"))
        });
        let size = node.1.run("STRLEN k").integer() as u64;
        assert!(bytes < size / 20, "{visitor}: {bytes} of {size}");
    }
}

#[test]
fn credit_is_drawn_on_a_key_with_a_thousand_grants() {
    let mut node = start();
    node.1.pipeline((0..1_000).map(|id| format!("RL.GRANT k order-{id} 3")));
    let take = |_| ["RL.FIXED k 10 1mo CREDIT".to_owned()];
    let bytes = bytes_per_round(&mut node, 0..600, SECOND, take);
    assert!(bytes < 500, "{bytes}");
}
