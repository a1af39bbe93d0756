//! `WAIT` after a call that is sent again, on a new connection, covers the first attempt.

use crate::replication::Replica;
use support::{Server, Session};

#[test]
fn wait_after_a_resend_succeeds_only_once_the_replica_has_the_first_attempt() {
    let (server, mut client) = Server::builder().real_clock().tcp().start().connected();
    let mut replica = Replica::start(Server::builder().real_clock(), &server);
    for call in [
        "RL.FIXED k 100 1d COST 9 ID a",
        "RL.FIXED k 100 1d COST 5 SETTLE a",
        "RL.CHECK k 'FIXED 100 1d' 7 j 5/day 1 ID b",
        "RL.FIXED k 100 1d CANCEL b",
        "RL.GRANT k order 500",
        "RL.REVOKE k order",
        "RL.ASSIGN k api 5/day",
    ] {
        replica.0.signal("STOP");
        client.run(call);
        // Redis 7.0 waits for every client's writes, so there only this count tells.
        let changes = client.figure("persistence", "rdb_changes_since_last_save");
        let mut resender = server.connect();
        resender.run(call);
        assert!(client.figure("persistence", "rdb_changes_since_last_save") > changes, "{call}");
        resender.check("WAIT 1 20", "0");
        replica.0.signal("CONT");
        resender.check("WAIT 1 0", "1");
        assert_eq!(replica.1.run("GET k"), client.run("GET k"), "{call}");
    }
}
