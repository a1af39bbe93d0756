//! `RL.MTAKE`, where one key's trouble must not become another's.

use support::{Memory, Reply, Server, Session};

#[test]
fn the_other_keys_are_served_around_a_foreign_one() {
    let (_server, mut client) = Server::start();
    client.pipeline(["SET theirs text", "RL.BAN banned 5s"]);
    let waits = client.run("RL.MTAKE 1/minute a theirs banned a");
    assert!(waits.items()[1].error().starts_with("WRONGTYPE"));
    assert_eq!([0, 2, 3].map(|index| waits.items()[index].integer()), [0, 5_000, 60_000]);
    let keys: String = (0..1_000).map(|key| format!(" {key}")).collect();
    assert_eq!(client.run(&format!("RL.MTAKE 0/minute{keys}")).items()[999].integer(), -1);
}

#[test]
fn after_eight_mebibytes_only_keys_that_need_no_large_rewrite_are_served() {
    const KEYS: usize = 400;
    // These meters are more than the head of a large value has room for.
    const PLAN: &str =
        "'GCRA 9 1h, GCRA 9 2h, GCRA 9 3h, GCRA 9 4h, GCRA 9 5h, GCRA 9 6h, GCRA 9 7h, GCRA 9 8h'";
    let (server, mut client) = Server::start();
    for _ in 0..4_000 {
        server.advance(1_000);
        client.run("RL.SLIDING large 5000 1h");
    }
    client.pipeline((0..KEYS).map(|key| format!("COPY large {key}")));
    client.pipeline(["COPY large patched", "RL.TAKE small 5/minute"]);
    client.run(&format!("RL.TAKE patched {PLAN}"));
    let served = (8_usize << 20).div_ceil(client.run("STRLEN patched").integer() as usize);

    let names =
        |keys: std::ops::Range<usize>| keys.map(|key| format!(" {key}")).collect::<String>();
    let waits = client.run(&format!("RL.MTAKE {PLAN}{} patched small new", names(0..KEYS)));
    let (large, others) = waits.items().split_at(KEYS);
    assert!(served < KEYS && large[..served].iter().all(|wait| wait.integer() == 0));
    assert!(large[served..].iter().all(|wait| wait.error().starts_with("TRYAGAIN")));
    assert_eq!(others, vec![Reply::Integer(0); 3]);
    client.check("RL.GCRA patched 9 1h COST 0", "0 9 7 0 800000");

    let untouched = client.run("GET large");
    let left = client.pipeline((served..KEYS).map(|key| format!("GET {key}")));
    assert!(left.iter().all(|value| *value == untouched));
    let again = client.run(&format!("RL.MTAKE {PLAN}{}", names(served..KEYS)));
    assert_eq!(again.items(), vec![Reply::Integer(0); KEYS - served]);
}

/// The server's guard answers a panic with an error, which must be the whole reply.
#[test]
fn a_panic_on_a_later_key_leaves_no_reply_begun() {
    let mut memory = Memory::default();
    assert_eq!(memory.parts_sent_before_a_panic_on("c", "RL.MTAKE 1/minute a b c d"), 0);
    memory.check("RL.MTAKE 1/minute a b c d", "60000 60000 0 0");
}
