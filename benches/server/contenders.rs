//! Who is compared. Every rule is roomy enough that all calls pass and no key expires in a run.

use crate::support::{Builder, Connection, Reply, Server, Session};

pub struct Contender {
    pub label: String,
    /// The commands of one call, with `#` for the key and `$` for the script's hash.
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

fn fill(call: &str, limit: u64, period: u64) -> String {
    call.replace(" N", &format!(" {limit}")).replace(" P", &format!(" {period}"))
}

/// `SET PX` comes first. `REDIS_CELL` is the path of redis-cell's library, if it is to take part.
pub fn all() -> Vec<Contender> {
    let ours = Server::builder().real_clock().tcp();
    let plain = ours.clone().without_module();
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
    let throttle = "CL.THROTTLE # 500000 1 3600";
    enter("CL.THROTTLE", throttle, None, &ours);
    if let Some(library) = std::env::var_os("REDIS_CELL").filter(|path| !path.is_empty()) {
        enter("redis-cell", throttle, None, &ours.clone().module(library));
    }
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
    for (name, call, script, arguments) in ALGORITHMS {
        client.run("FLUSHALL");
        let script = format!("EVALSHA {} 1 theirs {arguments}", load(&mut client, script));
        for step in 0..200 {
            server.at(f64::from(step) * 0.75);
            let ours = client.run(&fill(call, 5, 7));
            assert_eq!(client.run(&fill(&script, 5, 7)), ours, "{name}, step {step}");
        }
    }
}
