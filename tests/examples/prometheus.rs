//! The script, the relabel rules and the alerts, in a real Prometheus behind a real redis_exporter.

#[allow(dead_code, reason = "the survival tests use the rest")]
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use tempfile::TempDir;

use crate::process::{Daemon, in_checkout, in_tools};
use support::cluster::Cluster;
use support::{Server, Session, free_port, wait_until};

fn program(name: &str) -> Command {
    Command::new(in_tools("prometheus/usr/bin").join(name))
}

fn example(name: &str) -> String {
    in_checkout("examples/prometheus").join(name).display().to_string()
}

fn address(server: &Server) -> String {
    format!("127.0.0.1:{}", server.port())
}

struct Prometheus {
    server: Daemon,
    _exporter: Daemon,
    _config: TempDir,
}

impl Prometheus {
    /// Runs the example's configuration, faster and with the addresses of `nodes`.
    fn start<'a>(nodes: impl IntoIterator<Item = &'a Server>) -> Self {
        let listen = |port| format!("--web.listen-address=127.0.0.1:{port}");
        let port = free_port();
        let mut exporter = program("prometheus-redis-exporter");
        exporter.args(["--redis.addr=", "--script", &example("ratelimit.lua"), &listen(port)]);
        let exporter = Daemon::start(&mut exporter, port);

        let targets: Vec<_> = nodes.into_iter().map(address).collect();
        let mut text = fs::read_to_string(example("prometheus.yml")).unwrap();
        for (old, new) in [
            ("127.0.0.1:7000, 127.0.0.1:7001, 127.0.0.1:7002", targets.join(", ")),
            ("127.0.0.1:9121", format!("127.0.0.1:{port}")),
            ("15s", "1s".into()),
            ("alerts.yml", example("alerts.yml")),
        ] {
            assert!(text.contains(old), "the example has no {old}");
            text = text.replace(old, &new);
        }
        let config = tempfile::tempdir().unwrap();
        let file = config.path().join("prometheus.yml");
        fs::write(&file, text).unwrap();

        let port = free_port();
        let mut server = program("prometheus");
        server.arg("--config.file").arg(file).args(["--storage.tsdb.path=data", &listen(port)]);
        Self { server: Daemon::start(&mut server, port), _exporter: exporter, _config: config }
    }

    /// The samples as sorted lines, such as `up{job="a"} 1`.
    fn query(&self, query: &str) -> Vec<String> {
        let url = format!("http://127.0.0.1:{}", self.server.port);
        let output = program("promtool").args(["query", "instant", &url, query]).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let samples = text.lines().filter_map(|line| line.split_once(" @["));
        let mut lines: Vec<_> = samples.map(|(sample, _)| sample.replace(" =>", "")).collect();
        lines.sort();
        lines
    }

    #[track_caller]
    fn wait_for(&self, query: &str, expected: &[&str]) {
        let mut last = Vec::new();
        wait_until(&format!("{query} gives {expected:#?}"), || {
            thread::sleep(Duration::from_millis(200));
            let found = self.query(query);
            if found != last {
                println!("{query}: {found:#?}");
                last = found;
            }
            last == expected
        });
    }
}

#[test]
fn the_script_and_the_rules_give_labelled_series() {
    let (server, mut redis) = Server::builder().tcp().start().connected();
    redis.run("CONFIG SET ratelimit.policies 'free_v1.2-eu: FIXED 3 1m'");
    redis.repeat(7, "RL.TAKE a free_v1.2-eu");
    redis.repeat(2, "RL.SLIDING b 1 1m BAN 1h");
    redis.repeat(3, "RL.GCRA c 1 1m SHADOW");
    redis.repeat(6, "RL.GCRA c ten 1m");
    redis.repeat(4, "RL.TOKEN d 1 1 1h ID once");
    let mut waiter = server.connect();
    waiter.send("RL.TOKEN d 1 1 1h BLOCK 2h");
    let digest = &redis.info("ratelimit")["ratelimit_policies_digest"];

    let prometheus = Prometheus::start([&server]);
    let at = format!(r#"instance="{}", job="ratelimit""#, address(&server));
    let version = env!("CARGO_PKG_VERSION");
    let by_algorithm = |name, result, count| {
        let labels = format!(r#"algorithm="{name}", {at}, result="{result}""#);
        format!("ratelimit_algorithm_decisions_total{{{labels}}} {count}")
    };
    let by_policy = |result, count| {
        let labels = format!(r#"{at}, policy="free_v1.2-eu", result="{result}""#);
        format!("ratelimit_policy_decisions_total{{{labels}}} {count}")
    };
    let calls =
        |result, count| format!(r#"ratelimit_calls_total{{{at}, result="{result}"}} {count}"#);
    prometheus.wait_for(
        r#"{__name__=~"ratelimit_.*|redis_script_values"} > 0"#,
        &[
            &by_algorithm("fixed", "allowed", 3),
            &by_algorithm("fixed", "limited", 4),
            &by_algorithm("gcra", "allowed", 1),
            &by_algorithm("gcra", "shadowed", 2),
            &by_algorithm("sliding_log", "allowed", 1),
            &by_algorithm("sliding_log", "limited", 1),
            &by_algorithm("token", "allowed", 2),
            &by_algorithm("token", "repeated", 3),
            &format!("ratelimit_bans_total{{{at}}} 1"),
            &format!(r#"ratelimit_build_info{{{at}, version="{version}"}} 1"#),
            &calls("allowed", 7),
            &calls("limited", 5),
            &calls("repeated", 3),
            &calls("shadowed", 2),
            &format!("ratelimit_errors_total{{{at}}} 6"),
            &format!(r#"ratelimit_policies_info{{digest="{digest}", {at}}} 1"#),
            &by_policy("allowed", 3),
            &by_policy("limited", 4),
            &format!("ratelimit_up{{{at}}} 1"),
            &format!("ratelimit_waiting_clients{{{at}}} 1"),
        ],
    );
}

/// `alerts_test.yml` checks when each alert fires. This checks that real faults start them.
#[test]
fn real_faults_raise_their_alerts() {
    let start = || Server::builder().tcp().config("ratelimit.policies 'api: 5/minute'").start();
    let mut servers = [(); 4].map(|()| start());
    let prometheus = Prometheus::start(&servers);
    let alerts = "count by (alertname, instance) (ALERTS)";
    prometheus.wait_for("sum(ratelimit_up)", &["{} 4"]);
    prometheus.wait_for(alerts, &[]);

    let [drifted, full, bare, dead] = &mut servers;
    let mut redis = drifted.connect();
    redis.check("CONFIG SET ratelimit.policies 'old: 5/minute'", "OK");
    (0..10).for_each(|_| redis.check_error("RL.TAKE k api", "unknown policy"));
    let mut redis = full.connect();
    redis.run("RL.TAKE k api");
    redis.check("CONFIG SET maxmemory-policy volatile-lru maxmemory 1", "OK");
    bare.restart_with(|_| Server::builder().without_module());
    dead.kill();

    let alert =
        |name, on| format!(r#"{{alertname="Ratelimit{name}", instance="{}"}} 1"#, address(on));
    prometheus.wait_for(
        alerts,
        &[
            &alert("Errors", drifted),
            &alert("KeysEvicted", full),
            &alert("ModuleMissing", bare),
            &alert("NodeSilent", dead),
            r#"{alertname="RatelimitPoliciesDiffer"} 1"#,
        ],
    );
}

#[test]
fn sums_across_a_cluster_survive_a_failover() {
    let mut cluster = Cluster::start();
    let nodes = cluster.primaries.iter().chain(&cluster.replicas);
    let prometheus = Prometheus::start(nodes.map(|node| &node.server));
    let call = |cluster: &Cluster, keys: std::ops::Range<u32>| {
        let mut client = cluster.client();
        keys.for_each(|key| assert_eq!(client.run(&format!("RL.TAKE {key} 1/day")).five()[0], 0));
    };
    let allowed = r#"ratelimit_calls_total{result="allowed"}"#;
    prometheus.wait_for(&format!("count({allowed})"), &["{} 6"]);

    call(&cluster, 0..300);
    cluster.replicas[0].order("CLUSTER FAILOVER TAKEOVER");
    cluster.wait_for_news(&cluster.primaries[0], &format!("slave {}", cluster.replicas[0].id));
    call(&cluster, 300..600);
    prometheus.wait_for(&format!("sum({allowed})"), &["{} 600"]);

    // The demoted node holds about a sixth of the calls, which a sum over primaries would lose.
    let demoted = cluster.primaries[0].connect().figure("ratelimit", "ratelimit_allowed");
    assert!(demoted > 50, "{demoted}");
    cluster.primaries[0].server.kill();
    prometheus.wait_for(&format!("sum({allowed})"), &[&format!("{{}} {}", 600 - demoted)]);
    // `increase` extrapolates, so it may say a little more.
    prometheus.wait_for(&format!("sum(increase({allowed}[1h])) >= bool 600"), &["{} 1"]);
}
