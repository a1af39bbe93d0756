//! Every kind of state that the module stores, and ways to tell that none of it has changed.

use std::collections::BTreeMap;

use support::{Connection, Reply, SECOND, Server, Session, wait_until};

pub const MILLISECOND: u64 = SECOND / 1_000;

pub struct State {
    pub key: &'static str,
    /// Whether the key has no expiry.
    pub is_lasting: bool,
    /// The calls that `prime` starts with.
    setup: &'static [&'static str],
    /// The calls that `prime` then makes before the one that a test watches.
    primers: usize,
    write: &'static str,
    refusal: &'static str,
}

const fn state(key: &'static str, write: &'static str, refusal: &'static str) -> State {
    State { key, is_lasting: false, setup: &[], primers: 1, write, refusal }
}

/// `KEY` stands for the key, and `TIME` for a word that differs from call to call.
pub const STATES: [State; 29] = [
    state("gcra", "RL.GCRA KEY 10 7h", "RL.GCRA KEY 10 7h COST 10"),
    state("fixed", "RL.FIXED KEY 10 1h", "RL.FIXED KEY 10 1h COST 10"),
    state("month", "RL.FIXED KEY 10 1mo", "RL.FIXED KEY 10 1mo COST 10"),
    state("log", "RL.SLIDING KEY 10 1h", "RL.SLIDING KEY 10 1h COST 10"),
    State {
        primers: 100,
        ..state("long-log", "RL.SLIDING KEY 1000 1h", "RL.SLIDING KEY 1000 1h COST 950")
    },
    state("counter", "RL.SLIDING KEY 10 1h COUNTER", "RL.SLIDING KEY 10 1h COUNTER COST 10"),
    state("token", "RL.TOKEN KEY 10 1 1h", "RL.TOKEN KEY 10 1 1h COST 10"),
    state("leaky", "RL.LEAKY KEY 10 1 1h", "RL.LEAKY KEY 10 1 1h COST 10"),
    state("debt", "RL.GCRA KEY 10 1h COST 25 FORCE", "RL.GCRA KEY 10 1h"),
    state("booking", "RL.TOKEN KEY 1 1 1h RESERVE 1d", "RL.TOKEN KEY 1 1 1h"),
    state("ban", "RL.GCRA KEY 1 1h BAN 1d", "RL.FIXED KEY 1000 1s"),
    state("checked", "RL.CHECK KEY 'GCRA 10 1h' 2", "RL.CHECK KEY 'GCRA 10 1h' 10"),
    state(
        "plan",
        "RL.TAKE KEY 'GCRA 10 7h, FIXED 10 1h, 90/hour OF tokens' COST tokens=9",
        "RL.TAKE KEY 'GCRA 10 7h, FIXED 10 1h, 90/hour OF tokens' COST tokens=90",
    ),
    State {
        setup: &["RL.TAKE KEY 'FIXED 10 1d'"],
        ..state("shared", "RL.TAKE KEY 10/hour", "RL.TAKE KEY 'FIXED 10 1d' COST 10")
    },
    State {
        setup: &["RL.GCRA KEY 200 1h COST 150"],
        ..state("hidden", "RL.GCRA KEY 10 1h FORCE", "RL.GCRA KEY 200 1h COST 100 PEEK")
    },
    state("turns", "RL.TAKE KEY '1/hour, GCRA 5 1h' RESERVE 1d", "RL.TAKE KEY '1/hour, GCRA 5 1h'"),
    State {
        primers: 100,
        ..state("queue", "RL.GCRA KEY 1 1h RESERVE 30d ID TIME", "RL.GCRA KEY 1 1h")
    },
    State {
        primers: 5,
        ..state("queued-log", "RL.TAKE KEY 2/hour RESERVE 1d", "RL.TAKE KEY 2/hour")
    },
    state(
        "queued-months",
        "RL.FIXED KEY 1 1mo ANCHOR 2026-01-31 RESERVE 300d",
        "RL.FIXED KEY 1 1mo",
    ),
    State {
        setup: &["RL.LEAKY KEY 10 1 1h COST 3"],
        ..state("backlog", "RL.LEAKY KEY 10 2 1h", "RL.LEAKY KEY 10 2 1h COST 9")
    },
    State {
        primers: 100,
        ..state("receipts", "RL.FIXED KEY 1000 1h ID TIME KEEP 1h", "RL.FIXED KEY 1000 1h COST 950")
    },
    state(
        "in-flight",
        "RL.TAKE KEY 'GCRA 10 1h, LEASE 10 1h' ID TIME",
        "RL.TAKE KEY 'GCRA 10 1h, LEASE 1 1h' ID stranger",
    ),
    state("warned", "RL.FIXED KEY 10 1h WARN 20%", "RL.FIXED KEY 10 1h COST 10"),
    State {
        is_lasting: true,
        setup: &["RL.ASSIGN KEY api 10/month ANCHOR 2026-01-20"],
        ..state("assigned", "RL.TAKE KEY 'api: 99/month'", "RL.TAKE KEY 'api: 99/month' COST 10")
    },
    State {
        setup: &["RL.ASSIGN KEY api 'FIXED 10 1h' FOR 300d"],
        ..state(
            "relief",
            "RL.TAKE KEY 'api: FIXED 99 1h'",
            "RL.TAKE KEY 'api: FIXED 99 1h' COST 10",
        )
    },
    State {
        is_lasting: true,
        setup: &["RL.GRANT KEY order 9", "RL.FIXED KEY 10 1h COST 10"],
        ..state("credit", "RL.FIXED KEY 10 1h CREDIT", "RL.FIXED KEY 10 1h CREDIT COST 10")
    },
    State {
        setup: &[
            "RL.GRANT KEY first usd=1 FOR 100d",
            "RL.GRANT KEY second usd=8 FOR 200d",
            "RL.FIXED KEY 10 1h OF usd COST usd=10",
        ],
        ..state(
            "trials",
            "RL.FIXED KEY 10 1h OF usd CREDIT COST usd=1 ID TIME",
            "RL.FIXED KEY 10 1h OF usd CREDIT COST usd=10",
        )
    },
    state("leases", "RL.ACQUIRE KEY 10 1h TIME", "RL.ACQUIRE KEY 1 1h stranger"),
    state("throttle", "CL.THROTTLE KEY 9 1 3600", "CL.THROTTLE KEY 9 1 3600 10"),
];

impl State {
    /// Stores a state that [`Self::write`] will change.
    pub fn prime(&self, server: &Server, client: &mut Connection) {
        for call in self.setup {
            let reply = client.run(&call.replace("KEY", self.key));
            assert!(!matches!(reply, Reply::Error(_)), "{call} gave {reply}");
        }
        for _ in 0..self.primers {
            assert_eq!(client.run(&self.write(server)).five()[0], 0, "{}", self.key);
        }
    }

    /// A call that changes the state. The clock ticks, so that a log gains an entry.
    pub fn write(&self, server: &Server) -> String {
        server.advance(MILLISECOND);
        self.write.replace("KEY", self.key).replace("TIME", &server.clock().to_string())
    }

    /// A call that the written state refuses, and so shows its balance without changing it.
    pub fn refusal(&self) -> String {
        self.refusal.replace("KEY", self.key)
    }
}

/// Stores every state.
pub fn fill(server: &Server, client: &mut Connection) {
    STATES.iter().for_each(|state| state.prime(server, client));
    write_again(server, client);
}

/// Changes every state, except a ban that has begun.
pub fn write_again(server: &Server, client: &mut Connection) {
    for state in &STATES {
        let reply = client.run(&state.write(server));
        assert_eq!(reply.five()[0], i64::from(state.key == "ban"), "{}", state.key);
    }
}

/// Waits until all the keys that can expire or be evicted have gone, and deletes the others.
pub fn clear_once_only_lasting_keys_remain(client: &mut Connection) {
    let lasting = || STATES.iter().filter(|state| state.is_lasting);
    wait_until("the keys go", || client.run("DBSIZE").integer() as usize <= lasting().count());
    lasting().for_each(|state| client.check(&format!("DEL {}", state.key), "1"));
}

/// What a caller is told of every state.
pub fn balances(client: &mut Connection) -> BTreeMap<&'static str, [i64; 5]> {
    let balance = |state: &State| {
        let five = client.run(&state.refusal()).five();
        assert_eq!(five[0], 1, "{} has been forgotten", state.key);
        (state.key, five)
    };
    STATES.iter().map(balance).collect()
}

/// Every key's contents and its expiry, read without the module.
pub fn snapshot(client: &mut Connection) -> BTreeMap<Vec<u8>, (Reply, i64)> {
    let keys = client.run("KEYS *");
    let read = |key: &Reply| {
        let key = key.bytes();
        let contents = match client.call(&[b"TYPE", key]).bytes() {
            b"zset" => client.call(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]),
            _ => client.call(&[b"GET", key]),
        };
        (key.to_vec(), (contents, client.call(&[b"PEXPIRETIME", key]).integer()))
    };
    keys.items().iter().map(read).collect()
}

/// Takes the log `ring` through all that can happen to one, and calls `check` after each stage.
/// It outlives several of its own expiries on the way.
pub fn age_a_log(server: &Server, client: &mut Connection, mut check: impl FnMut(&mut Connection)) {
    let mut stage = |calls: usize, gap_ms: u64, options: &str| {
        for _ in 0..calls {
            server.advance(gap_ms * MILLISECOND);
            assert_eq!(client.run(&format!("RL.SLIDING ring 5000 3s {options}")).five()[0], 0);
        }
        check(client);
        client.run("STRLEN ring").integer()
    };
    let young = stage(10, 10, "");
    let grown = stage(300, 10, "");
    assert!(grown > 10 * young, "the ring grows");
    assert_eq!(stage(500, 10, ""), grown, "the ring wraps");
    assert_eq!(stage(40, 10, "REFUND 2500ms"), grown, "refunds move entries across its seam");
    assert!(stage(1, 10, "COST 100000 FORCE") != grown, "debt widens its slots");
    assert!(stage(10, 1_000, "FORCE") < grown / 10, "the ring shrinks");
}

/// Redis 7.0 lacks parts of the module API that every later server has.
pub fn is_redis_7_0(client: &mut Connection) -> bool {
    client.info("server")["redis_version"].starts_with("7.0.")
}

pub fn is_valkey(client: &mut Connection) -> bool {
    client.info("server").contains_key("valkey_version")
}
