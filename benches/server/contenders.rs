//! Who is compared. Every rule is roomy enough that all calls pass and no key expires in a run.

use support::{Builder, Connection, Reply, Server, Session};

pub struct Contender {
    pub label: String,
    /// The commands of one call, with `#` for the key, `@` for the call's id and `$` for the
    /// script's hash.
    commands: String,
    script: Option<&'static str>,
    pub server: Builder,
}

/// A label, our call, a script, and its arguments. `N` is the limit and `P` the period in seconds.
const ALGORITHMS: [(&str, &str, &str, &str); 6] = [
    ("GCRA", "RL.GCRA # 1 P BURST N", include_str!("lua/gcra.lua"), "N 1 P"),
    ("FIXED", "RL.FIXED # N P", include_str!("lua/fixed.lua"), "N P"),
    ("SLIDING", "RL.SLIDING # N P", include_str!("lua/log.lua"), "N P"),
    ("SLIDING COUNTER", "RL.SLIDING # N P COUNTER", include_str!("lua/counter.lua"), "N P"),
    ("TOKEN", "RL.TOKEN # N 1 P", include_str!("lua/token.lua"), "N 1 P"),
    ("LEAKY", "RL.LEAKY # N 1 P", include_str!("lua/gcra.lua"), "N 1 P queue"),
];

/// Three limits, as a policy, as the arguments of `plan.lua` and as three calls to redis-cell.
const PLAN: &str = "GCRA 900000 300d, GCRA 1000000 1000d, GCRA 2000000 3000d";
const PLAN_SCRIPT: &str = "EVALSHA $ 1 # 900000 25920000 1000000 86400000 2000000 259200000";
const PLAN_THROTTLES: &str = "CL.THROTTLE a# 899999 900000 25920000; \
    CL.THROTTLE b# 999999 1000000 86400000; CL.THROTTLE c# 1999999 2000000 259200000";

/// An LLM call's charge and its settlement.
const JOB: &str = "GCRA 900000 300d, FIXED 9000000000 300d OF tokens, LEASE 20 5m";
const JOB_CALLS: &str =
    "RL.TAKE # job COST tokens=8000 ID @; RL.TAKE # job COST tokens=1412 SETTLE @";
const JOB_SCRIPT: &str = "EVALSHA $ 3 # #:leases #:@ 900000 9000000000 25920000 20 8000 @; \
    EVALSHA $ 3 # #:leases #:@ 900000 9000000000 25920000 20 1412 @ settle";

fn fill(call: &str, limit: u64, period: u64) -> String {
    call.replace(" N", &format!(" {limit}")).replace(" P", &format!(" {period}"))
}

/// `SET PX` comes first. `REDIS_CELL` is the path of redis-cell's library, if it is to take part.
pub fn all() -> Vec<Contender> {
    let any = Server::builder().real_clock().tcp();
    let plain = any.clone().without_module();
    let ours = any.clone().config(&format!("ratelimit.policies 'plan: {PLAN}; job: {JOB}'"));
    let cell = std::env::var_os("REDIS_CELL").filter(|path| !path.is_empty());
    let cell = cell.map(|library| any.module(library));
    let mut all = Vec::new();
    let mut enter = |label: &str, commands: &str, script, server: &Builder| {
        all.push(Contender {
            label: label.into(),
            commands: commands.into(),
            script,
            server: server.clone(),
        });
    };
    enter("SET PX", "SET # 0123456789abcdef PX 3600000", None, &plain);
    enter("INCR, EXPIRE", "INCR #; EXPIRE # 3600 NX", None, &plain);
    if plain.clone().start().connect().run("COMMAND INFO INCREX").items()[0] != Reply::Null {
        enter("INCREX", "INCREX # UBOUND 900000 EX 3600 ENX", None, &plain);
    }
    for (name, call, script, arguments) in ALGORITHMS {
        // A burst option would cost two more arguments than the usual call has.
        let call = if name == "GCRA" {
            "RL.GCRA # 500000 3650d".into()
        } else {
            fill(call, 500_000, 3_600)
        };
        enter(&format!("RL.{name}"), &call, None, &ours);
        enter(
            &format!("Lua {name}"),
            &fill(&format!("EVALSHA $ 1 # {arguments}"), 500_000, 3_600),
            Some(script),
            &plain,
        );
    }
    enter("RL.TAKE, as a middleware", "RL.TAKE # 500000/hour BRIEF", None, &ours);
    let throttle = "CL.THROTTLE # 500000 1 3600";
    enter("CL.THROTTLE", throttle, None, &ours);
    cell.iter().for_each(|cell| enter("redis-cell", throttle, None, cell));
    enter("RL.TAKE, three limits", "RL.TAKE # plan", None, &ours);
    enter("Lua, three limits", PLAN_SCRIPT, Some(include_str!("lua/plan.lua")), &plain);
    cell.iter().for_each(|cell| enter("redis-cell, three calls", PLAN_THROTTLES, None, cell));
    enter("RL.TAKE, charge and settle", JOB_CALLS, None, &ours);
    enter("Lua, charge and settle", JOB_SCRIPT, Some(include_str!("lua/job.lua")), &plain);
    all
}

impl Contender {
    /// Loads the script, and returns the commands of one call.
    pub fn prepare(&self, client: &mut Connection) -> Vec<String> {
        let hash = self.script.map(|script| load(client, script)).unwrap_or_default();
        self.commands.replace('$', &hash).split("; ").map(String::from).collect()
    }
}

fn load(client: &mut Connection, script: &str) -> String {
    client.call(&[b"SCRIPT", b"LOAD", script.as_bytes()]).to_string()
}

/// A comparison is fair only if each script does the same job as its command.
pub fn check_scripts() {
    let (server, mut client) = Server::start();
    check_job_script(&server, &mut client);
    let plan = (
        "plan",
        "RL.TAKE # 'GCRA 2 2, GCRA 5 10, GCRA 20 100'",
        include_str!("lua/plan.lua"),
        "2 2 5 10 20 100",
    );
    for (name, call, script, arguments) in ALGORITHMS.into_iter().chain([plan]) {
        client.run("FLUSHALL");
        let script = format!("EVALSHA {} 1 theirs {arguments}", load(&mut client, script));
        for step in 0..200 {
            server.at(f64::from(step) * 0.75);
            let ours = client.run(&fill(call, 5, 7));
            assert_eq!(client.run(&fill(&script, 5, 7)), ours, "{name}, step {step}");
        }
    }
}

/// Each job is sent twice and settled twice, one job late, under limits that all refuse at times.
fn check_job_script(server: &Server, client: &mut Connection) {
    let hash = load(client, include_str!("lua/job.lua"));
    let plan = "'GCRA 5 10, FIXED 900 10 OF tokens, LEASE 2 5m'";
    let mut refused = 0;
    for step in 1..200 {
        server.at(f64::from(step) * 1.25);
        let calls = [(step, 100 + step % 7 * 90, "ID", ""), (step - 1, 150, "SETTLE", "settle")];
        for (id, cost, mode, word) in calls.into_iter().flat_map(|call| [call; 2]) {
            let ours =
                client.run(&format!("RL.TAKE k {plan} COST tokens={cost} {mode} {id} VERBOSE"));
            let tokens = &ours.field("limits").items()[1];
            let expected = format!("{} {}", ours.field("limited"), tokens.field("remaining"));
            client.check(
                &format!("EVALSHA {hash} 3 a b c{id} 5 900 10 2 {cost} {id} {word}"),
                &expected,
            );
            refused += ours.field("limited").integer();
        }
    }
    assert!((50..700).contains(&refused), "{refused} refusals leave one side unchecked");
}
