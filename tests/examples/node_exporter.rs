//! The metrics script, as Prometheus sees it through a real node_exporter.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use crate::http;
use crate::process::{Daemon, hang, in_checkout, in_tools, wake};
use support::{Server, Session, free_port, wait_until};

struct Exporter(Daemon);

impl Exporter {
    fn start() -> Self {
        let port = free_port();
        let mut command = Command::new(in_tools("node-exporter/usr/bin/prometheus-node-exporter"));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        command.args(["--collector.disable-defaults", "--collector.textfile"]);
        Self(Daemon::start(command.arg("--collector.textfile.directory=."), port))
    }

    fn file(&self) -> PathBuf {
        self.0.file("ratelimit.prom")
    }

    /// Runs the script, and returns the lines of the next scrape that are about the module.
    fn collect(&self, redis: &Server, timeout_seconds: u32) -> Vec<String> {
        let mut script = Command::new(in_checkout("examples/prometheus/ratelimit-metrics.sh"));
        script.arg(self.file()).arg("-s").arg(redis.socket());
        let output = script.env("TIMEOUT_SECONDS", timeout_seconds.to_string()).output().unwrap();
        assert!(output.status.success(), "{output:?}");

        let page = http::send(self.0.port, "GET /metrics", &[], "").body;
        assert!(page.contains("\nnode_textfile_scrape_error 0\n"), "{page}");
        let is_ours = |line: &&str| line.trim_start_matches("# TYPE ").starts_with("ratelimit_");
        page.lines().filter(is_ours).map(String::from).collect()
    }
}

#[test]
fn reports_counters_with_labels_and_a_gauge() {
    let exporter = Exporter::start();
    let (server, mut redis) = Server::start();
    redis.run("CONFIG SET ratelimit.policies 'free_v1.2-eu: FIXED 3 1m'");
    redis.repeat(7, "RL.CHECK a free_v1.2-eu 1");
    redis.repeat(2, "RL.SLIDING b 1 1m BAN 1h");
    redis.repeat(3, "RL.GCRA c 1 1m SHADOW");
    redis.repeat(6, "RL.GCRA c ten 1m");
    redis.repeat(4, "RL.TOKEN d 1 1 1h ID once");
    let mut waiter = server.connect();
    waiter.send("RL.TOKEN d 1 1 1h BLOCK 2h");
    wait_until("the client is held", || redis.figure("ratelimit", "ratelimit_waiting") == 1);

    let lines = exporter.collect(&server, 120);
    let digest = &redis.info("ratelimit")["ratelimit_policies_digest"];
    for expected in [
        &format!("ratelimit_policies_info{{digest=\"{digest}\"}} 1"),
        r#"ratelimit_calls_total{result="repeated"} 3"#,
        "ratelimit_up 1",
        concat!("ratelimit_build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"} 1"),
        "# TYPE ratelimit_calls_total counter",
        r#"ratelimit_calls_total{result="allowed"} 7"#,
        r#"ratelimit_calls_total{result="limited"} 5"#,
        r#"ratelimit_calls_total{result="shadowed"} 2"#,
        r#"ratelimit_algorithm_decisions_total{algorithm="gcra",result="shadowed"} 2"#,
        r#"ratelimit_algorithm_decisions_total{algorithm="sliding_log",result="limited"} 1"#,
        r#"ratelimit_policy_decisions_total{policy="free_v1.2-eu",result="allowed"} 3"#,
        r#"ratelimit_policy_decisions_total{policy="free_v1.2-eu",result="limited"} 4"#,
        "ratelimit_bans_total 1",
        "ratelimit_errors_total 6",
        "# TYPE ratelimit_waiting_clients gauge",
        "ratelimit_waiting_clients 1",
    ] {
        assert!(lines.iter().any(|line| line == expected), "no {expected} in {lines:#?}");
    }
}

#[test]
fn reports_only_up_0_when_redis_is_hung_stopped_or_without_the_module() {
    let down = ["# TYPE ratelimit_up gauge", "ratelimit_up 0"];
    let exporter = Exporter::start();
    let mut server = Server::builder().start();
    hang(&server);
    assert_eq!(exporter.collect(&server, 1), down);
    wake(&server);
    assert!(exporter.collect(&server, 120).contains(&"ratelimit_up 1".into()));
    server.kill();
    assert_eq!(exporter.collect(&server, 120), down);
    server.restart_with(|builder| builder.without_module());
    assert_eq!(exporter.collect(&server, 120), down);
}

#[test]
fn replaces_the_file_whole_and_lets_others_read_it() {
    let exporter = Exporter::start();
    let server = Server::builder().start();
    let [first, second] = [(); 2].map(|()| {
        exporter.collect(&server, 120);
        fs::metadata(exporter.file()).unwrap()
    });
    assert_ne!(first.ino(), second.ino(), "written in place");
    assert_eq!(second.mode() & 0o777, 0o644);
    assert_eq!(fs::read_dir(exporter.0.file("")).unwrap().count(), 2, "the file and the log");
}
