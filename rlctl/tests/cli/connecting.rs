use std::process::Command;

use support::{Server, Session, free_port};

use crate::program::{Run, address, command, rlctl, url};
use crate::terminal::Terminal;

#[test]
fn the_option_overrides_the_environment_and_chooses_the_database() {
    let (other, _) = Server::start();
    let (server, mut client) = Server::builder().tcp().start().connected();
    client.pipeline(["RL.BAN zero 1h", "SELECT 3", "RL.BAN three 1h"]);
    let line = format!("--url redis://{}/3?protocol=resp3 list --json", address(&server));
    assert_eq!(rlctl(&other, &line).keys(), ["three"]);
}

#[test]
fn a_server_that_is_down_or_lacks_the_module_gets_one_line() {
    let mut server = Server::builder().without_module().start();
    for line in ["why a", "list", "events", "events --follow", "policy load", "top"] {
        rlctl(&server, line).complains(1, "lacks the module: add 'loadmodule ");
    }
    server.signal("STOP");
    let mut impatient = Command::new(env!("CARGO_BIN_EXE_rlctl"));
    impatient.args(["--url", &url(&server), "--timeout", "1", "list"]);
    Run::of(&mut impatient).complains(1, "is down (no answer in time)");
    server.kill();
    rlctl(&server, "list").complains(1, "socket is down");
}

#[test]
fn each_missing_permission_is_named_with_its_cure() {
    let (server, mut client) = Server::start();
    client.pipeline(["RL.BAN ann 1h", "ACL SETUSER oncall on >pw %R~*"]);
    let url = format!("{}?user=oncall&pass=pw", url(&server));
    for line in ["list", "events", "why ann 1/second"] {
        let mut run = Run::of(&mut command(&url, line));
        assert_eq!(run.status, 1, "{run:?}");
        while run.status != 0 {
            let stderr = run.complains(1, "run ACL SETUSER oncall +").stderr;
            client.check(stderr.trim_end().split_once(": run ").unwrap().1, "OK");
            run = Run::of(&mut command(&url, line));
        }
        assert!(run.text().contains("ann"));
    }
}

#[test]
fn the_manuals_user_can_read_everything() {
    let (server, mut client) = Server::start();
    let manual = include_str!("../../../docs/rlctl.md");
    client.check(manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap(), "OK");
    client.pipeline(["SELECT 2", "RL.BAN ann 1h"]);
    let url = format!("{}?user=oncall&pass=secret&db=2", url(&server));
    for line in ["list", "events", "why ann 1/second"] {
        assert!(Run::of(&mut command(&url, line)).text().contains("ann"));
    }
    let terminal = Terminal::open(&[], &url, &["--timeout=100", "top"]);
    terminal.shows("1 node, up");
    terminal.shows("banned ann");
}

#[test]
fn a_password_never_shows() {
    let (mut server, mut client) = Server::builder().tcp().start().connected();
    client.check("CONFIG SET requirepass hunter2", "OK");
    let at = address(&server);
    let good = format!("redis://:hunter2@{at}");
    let run = |url: &str, line: &str| {
        let run = Run::of(&mut command(url, line));
        assert!(!format!("{run:?}").contains("hunter"), "{run:?}");
        run
    };
    run(&good, "why ann").text();
    assert!(run(&good, "--help").text().contains("REDIS_URL"));
    assert_eq!(run(&good, &format!("{good} list")).status, 2);
    assert_eq!(run(&good, &format!("list {good}")).status, 2);
    run(&format!("redis://{at}"), "list").complains(1, "needs a password");
    run(&format!("redis://:hunter3@{at}"), "list").complains(1, "refused the user or the password");
    run(&format!("{}?pass=hunter3", url(&server)), "list").complains(1, "refused the user");
    run(&format!("redis://:hunter/2@{at}"), "list").complains(1, "invalid URL");
    run(&format!("hunter2@{at}"), "list").complains(1, "invalid URL");
    server.kill();
    run(&format!("{}?pass=hunter2", url(&server)), "list").complains(1, "is down");
}

#[test]
fn tls_checks_the_server_and_shows_a_client_certificate_to_every_node() {
    let directory = tempfile::tempdir().unwrap();
    let at = directory.path().display();
    let certify = |name: &str, more: &str| {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.crt {more}"
        );
        let mut openssl = Command::new("openssl");
        let output =
            openssl.current_dir(&directory).args(line.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    certify("ca", "");
    certify("stranger", "");
    certify(
        "node",
        "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );

    let node = |port: u16| {
        Server::builder().real_clock().config(&format!(
            "tls-port {port}\ntls-cert-file {at}/node.crt\ntls-key-file {at}/node.key\n\
             tls-ca-cert-file {at}/ca.crt\ntls-replication yes\nrepl-diskless-sync-delay 0"
        ))
    };
    let ports = [free_port(), free_port()];
    let (_primary, mut client) = node(ports[0]).start().connected();
    let replica = node(ports[1]).config(&format!("replicaof 127.0.0.1 {}", ports[0])).start();
    client.run("RL.BAN ann 1h");
    replica.connect().catch_up_with(&mut client);

    let events = |options: String| {
        Run::of(&mut command(
            &format!("rediss://127.0.0.1:{}", ports[1]),
            &format!("events --json {options}"),
        ))
    };
    let own = format!("--cert {at}/node.crt --key {at}/node.key");
    assert_eq!(events(format!("--cacert {at}/ca.crt {own}")).keys(), ["ann"]);
    events(format!("--cacert {at}/stranger.crt {own}")).complains(1, "failed TLS");
    events(format!("--cacert {at}/ca.crt")).complains(1, "--cert");
    events(format!("--cacert {at}/missing.crt")).complains(1, "cannot read");
}
