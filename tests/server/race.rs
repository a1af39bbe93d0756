//! Many connections on one key.

use std::sync::Barrier;
use std::thread;

use support::{Server, Session};

const CONNECTIONS: usize = 32;

/// How many calls pass when each connection makes `call` twenty times. `#` is unique to each call.
fn admitted(server: &Server, call: &str) -> usize {
    let start = Barrier::new(CONNECTIONS);
    let race = |racer: usize| {
        let mut client = server.connect();
        start.wait();
        let replies =
            (0..20).map(|turn| client.run(&call.replace('#', &format!("{racer}.{turn}"))));
        replies.filter(|reply| reply.five()[0] == 0).count()
    };
    thread::scope(|scope| {
        let racers: Vec<_> =
            (0..CONNECTIONS).map(|racer| scope.spawn(move || race(racer))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    })
}

#[test]
fn racing_connections_get_exactly_the_limit() {
    // The clock runs, so the log gets many entries. Nothing refills within these periods.
    let server = Server::builder().real_clock().start();
    for call in [
        "RL.GCRA gcra 250 3650d",
        "RL.FIXED first 250 3650d",
        "RL.FIXED aligned 250 3650d ALIGNED",
        "RL.FIXED renewed 250 3650d RENEW",
        "RL.SLIDING log 250 3650d",
        "RL.SLIDING counter 250 3650d COUNTER",
        "RL.TOKEN token 250 1 30d",
        "RL.LEAKY leaky 250 1 30d",
        "RL.CHECK wide 'GCRA 300 3650d' 1 narrow 'SLIDING 250 3650d' 1",
        "RL.ACQUIRE leases 250 30d #",
        "CL.THROTTLE cell 249 1 2592000",
    ] {
        assert_eq!(admitted(&server, call), 250, "{call}");
    }
    assert_eq!(server.connect().run("RL.GCRA wide 300 3650d COST 0").five()[2], 50);
}
