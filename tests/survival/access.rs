//! Access control lists.

use crate::states::{STATES, fill, is_redis_7_0, snapshot};
use support::mistakes::CUSTOMERS;
use support::{Connection, Server, Session};

const READS: [&str; 2] = ["RL.CHECK_RO gcra 'GCRA 10 7h' 1", "RL.INSPECT leases"];
const REVEALING: [&str; 2] = ["RL.TOP", "RL.EVENTS 0"];

fn user(server: &Server, rules: &str) -> Connection {
    let mut client = server.connect();
    client.check(&format!("ACL SETUSER app reset on nopass {rules}"), "OK");
    client.check("AUTH app any", "OK");
    client
}

fn may(client: &mut Connection, call: &str) -> bool {
    let reply = client.run(call).to_string();
    assert!(!reply.starts_with("ERR"), "{call} gave {reply}");
    !reply.starts_with("NOPERM")
}

#[test]
fn key_patterns_cover_every_key_of_every_command() {
    let (server, mut admin) = Server::start();
    let mut app = user(&server, "+@all ~ours:*");
    let calls = STATES.iter().map(|state| state.write(&server)).chain(READS.map(String::from));
    for call in calls.chain(
        ["RL.RELEASE leases ann", "RL.BAN k 1h", "RL.UNBAN k", "RL.MTAKE 5/s ours:a theirs"]
            .map(String::from),
    ) {
        assert!(!may(&mut app, &call), "{call}");
    }
    assert!(CUSTOMERS.iter().all(|call| !may(&mut app, call)));
    assert!(!may(&mut app, "RL.CHECK ours:a 'GCRA 9 1s' 1 theirs 'GCRA 9 1s' 1"));
    assert!(!may(&mut app, "RL.CHECK ours:a 'GCRA 9 1s' 1 theirs 'GCRA 9 1s' 1 REFUND 1s"));
    admin.check("DBSIZE", "0");

    // Neither a rule, a cost nor a mode is taken for a key.
    for mode in ["", "FORCE", "REFUND 1s"] {
        assert!(may(
            &mut app,
            &format!("RL.CHECK ours:a 'GCRA 9 1s' 1 ours:b 'GCRA 9 1s' 1 {mode}")
        ));
    }
}

#[test]
fn read_permission_on_a_key_allows_only_looking() {
    let (server, mut admin) = Server::start();
    fill(&server, &mut admin);
    let stored = snapshot(&mut admin);
    let mut app = user(&server, "+@all %R~*");
    assert!(READS.iter().all(|call| may(&mut app, call)));
    assert!(STATES.iter().all(|state| !may(&mut app, &state.write(&server))));
    assert!(CUSTOMERS.iter().all(|call| !may(&mut app, call)));
    assert_eq!(snapshot(&mut admin), stored);
}

#[test]
fn a_user_needs_none_of_the_built_in_commands_that_the_module_runs() {
    let (server, _) = Server::start();
    let limiters =
        "+rl.take +rl.gcra +rl.fixed +rl.sliding +rl.token +rl.leaky +rl.check +cl.throttle";
    let mut app =
        user(&server, &format!("~* {limiters} +rl.acquire +rl.release +rl.assign +rl.grant"));
    fill(&server, &mut app);
    app.check("RL.ACQUIRE k 1 1s ann", "0 1 0 0 1000");
    app.check("RL.RELEASE k ann", "1");
    assert!(!may(&mut app, "ZADD k 1 ann") && !may(&mut app, "RL.TOP"));
}

#[test]
fn categories_apply_from_after_redis_7_0() {
    let (server, mut admin) = Server::start();
    let has_categories = !is_redis_7_0(&mut admin);

    let mut app = user(&server, "~* +@all -@write");
    for state in &STATES {
        assert_eq!(may(&mut app, &state.write(&server)), !has_categories, "{}", state.key);
    }
    assert!(CUSTOMERS.iter().all(|call| may(&mut app, call) != has_categories));
    let mut app = user(&server, "~* +@read");
    assert_eq!(READS.map(|call| may(&mut app, call)), [has_categories; 2]);
    for category in ["admin", "dangerous"] {
        let mut app = user(&server, &format!("~* +@all -@{category}"));
        assert_eq!(REVEALING.map(|call| may(&mut app, call)), [!has_categories; 2]);
    }

    if has_categories {
        let mut app = user(&server, "~* +@ratelimit");
        assert!(STATES.iter().all(|state| may(&mut app, &state.refusal())));
        for call in CUSTOMERS {
            assert_eq!(may(&mut app, call), call.starts_with("RL.RESET"), "{call}");
        }
        assert!(!may(&mut app, "GET gcra") && !may(&mut app, "RL.TOP"));
    } else {
        admin.check_error("ACL SETUSER app +@ratelimit", "Unknown command or category");
    }
}
