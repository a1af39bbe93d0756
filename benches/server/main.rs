//! Our commands beside the alternatives, over loopback TCP.
//!
//! Each contender has a server of its own. They take short turns, round after round, so that a
//! change in the machine's speed falls on all alike. Other work on the machine only ever slows a
//! round, so CPU and time per call are the 10th percentile of the rounds. Latencies
//! are over all rounds. An argument keeps only the workloads whose name ends in it.

mod contenders;
mod load;

use std::time::{Duration, Instant};

use contenders::Contender;
use load::Load;
use support::{Connection, Server, Session, wait_until};

const ROUNDS: usize = 70;
const PIPELINED_CALLS: usize = 5_000;
const SINGLE_CALLS: usize = 400;

/// A name, the number of keys, and whether a replica is attached.
const WORKLOADS: [(&str, u64, bool); 5] = [
    ("one key", 1, false),
    ("1,000 keys", 1_000, false),
    ("100,000 keys", 100_000, false),
    ("1,000,000 keys", 1_000_000, false),
    ("100,000 keys, replica", 100_000, true),
];

fn main() {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    contenders::check_scripts();
    let contenders = contenders::all();
    println!("{}\n", Server::start().1.version());
    println!(
        "| workload | call | CPU ns | times SET | unpipelined, times SET | pipelined k/s | unpipelined k/s | p50 µs | p99 µs | bytes per key |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|");

    for (name, keys, replica) in
        WORKLOADS.into_iter().filter(|workload| workload.0.ends_with(&filter))
    {
        let mut entrants: Vec<_> =
            contenders.iter().map(|contender| Entrant::start(contender, keys, replica)).collect();
        for _ in 0..ROUNDS {
            entrants.iter_mut().for_each(Entrant::round);
        }
        let [set_cpu, set_single_cpu, ..] = entrants[0].figures();
        for (contender, entrant) in contenders.iter().zip(&entrants) {
            let [cpu, single_cpu, pipelined, unpipelined, p50, p99] = entrant.figures();
            // Other memory drowns that of a few keys, and a replica adds its backlog.
            let bytes = if keys < 100_000 || replica {
                String::new()
            } else {
                format!("{:.0}", entrant.bytes_per_key)
            };
            println!(
                "| {name} | {} | {cpu:.0} | {:.2} | {:.2} | {pipelined:.0} | {unpipelined:.0} | {p50:.0} | {p99:.0} | {bytes} |",
                contender.label,
                cpu / set_cpu,
                single_cpu / set_single_cpu,
            );
        }
    }
}

struct Entrant {
    client: Connection,
    load: Load,
    bytes_per_key: f64,
    /// For each round, the seconds per call: CPU and then elapsed, each pipelined and unpipelined.
    rounds: Vec<[f64; 4]>,
    trips: Vec<Duration>,
    /// The server, and its replica if it has one.
    servers: Vec<Server>,
}

impl Entrant {
    /// Starts the servers, and calls every key once.
    fn start(contender: &Contender, keys: u64, replica: bool) -> Self {
        let builder = contender.server.clone().config("repl-diskless-sync-delay 0");
        let (server, mut client) = builder.clone().start().connected();
        let mut load = Load::new(server.port(), &contender.prepare(&mut client), keys);
        let mut servers = vec![server];
        if replica {
            servers.push(
                builder.config(&format!("replicaof 127.0.0.1 {}", servers[0].port())).start(),
            );
            wait_until("the replica is online", || {
                client.run("INFO replication").to_string().contains("state=online")
            });
        }
        load.run(1, 1, 1);
        let before = client.figure("memory", "used_memory") as f64;
        load.run(4, 100, keys as usize);
        let bytes_per_key = (client.figure("memory", "used_memory") as f64 - before) / keys as f64;
        Self { client, load, bytes_per_key, rounds: Vec::new(), trips: Vec::new(), servers }
    }

    fn round(&mut self) {
        // The other contenders have had the processor's caches.
        self.load.run(4, 100, 800);
        let (cpu, pipelined) = self.time(4, 100, PIPELINED_CALLS);
        let (single_cpu, unpipelined) = self.time(16, 1, SINGLE_CALLS);
        self.rounds.push([cpu, single_cpu, pipelined, unpipelined]);
        self.trips.extend(self.load.run(1, 1, SINGLE_CALLS));

        // A replica that is still catching up would take time from the next contender.
        for replica in &self.servers[1..] {
            let (sent, mut replica) =
                (self.client.figure("replication", "master_repl_offset"), replica.connect());
            wait_until("the replica has caught up", || {
                replica.figure("replication", "slave_repl_offset") >= sent
            });
        }
    }

    /// The seconds per call, of the server's CPU and elapsed.
    fn time(&mut self, connections: usize, depth: usize, calls: usize) -> (f64, f64) {
        let (cpu_before, began) = (self.cpu_seconds(), Instant::now());
        self.load.run(connections, depth, calls);
        let elapsed = began.elapsed().as_secs_f64();
        ((self.cpu_seconds() - cpu_before) / calls as f64, elapsed / calls as f64)
    }

    fn cpu_seconds(&mut self) -> f64 {
        let info = self.client.info("cpu");
        ["used_cpu_user", "used_cpu_sys"]
            .iter()
            .map(|name| info[*name].parse::<f64>().expect("seconds"))
            .sum()
    }

    /// The table's columns, in its units.
    fn figures(&self) -> [f64; 6] {
        let [cpu, single_cpu, pipelined, unpipelined] = std::array::from_fn(|column| {
            let mut seconds: Vec<_> = self.rounds.iter().map(|round| round[column]).collect();
            seconds.sort_by(f64::total_cmp);
            seconds[ROUNDS / 10]
        });
        let mut trips = self.trips.clone();
        trips.sort_unstable();
        let micros = |percent: usize| trips[trips.len() * percent / 100].as_secs_f64() * 1e6;
        [cpu * 1e9, single_cpu * 1e9, 1e-3 / pipelined, 1e-3 / unpipelined, micros(50), micros(99)]
    }
}
