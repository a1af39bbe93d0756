use std::fs;
use std::path::Path;

use support::{Builder, Server, Session};

use crate::program::{Run, address, command, field, objects, rlctl};

fn check(file: &Path, options: &str) -> Run {
    Run::of(command("no URL is needed", &format!("policy check {options}")).arg(file))
}

fn reading(file: &Path) -> Builder {
    Server::builder().real_clock().tcp().config(&format!("ratelimit.policy-file {file:?}"))
}

#[test]
fn check_agrees_with_the_server_on_a_good_file() {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [("a.yaml", "free: [1/s, 9/day]\npro: 5/s"), ("a.txt", "free:1/s; pro:2/s")]
    {
        let file = directory.path().join(name);
        fs::write(&file, text).unwrap();
        let (_server, mut client) = reading(&file).start().connected();
        let digest = &client.info("ratelimit")["ratelimit_policies_digest"];
        let expected = format!("{}: 2 policies, digest {digest}\n", file.display());
        assert_eq!(check(&file, "").text(), expected);
    }
}

#[test]
fn check_gives_the_line_of_a_bad_file() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["a.yaml", "a.txt"] {
        let file = directory.path().join(name);
        check(&file, "").complains(1, "No such file");
        fs::write(&file, "free: 1/s\n\npro: GCRA 10 1M\n").unwrap();
        check(&file, "").complains(1, "line 3");
        let outcome = &objects(&check(&file, "--json").complains(1, "line 3").stdout)[0];
        assert!(outcome["error"].as_str().unwrap().starts_with("line 3"), "{outcome}");
    }
}

#[test]
fn load_reaches_a_primary_and_its_replica_and_fails_unless_they_agree() {
    let directory = tempfile::tempdir().unwrap();
    let files = ["primary", "replica"].map(|name| directory.path().join(name));
    let write = |texts: [&str; 2]| {
        files.iter().zip(texts).for_each(|(file, text)| fs::write(file, text).unwrap());
    };
    write(["free: 1/s"; 2]);
    let mut primary = reading(&files[0]).start();
    let replica = reading(&files[1]).replica_of(&primary).start();
    replica.connect().catch_up_with(&mut primary.connect());

    write(["free: 2/s", "free: 2 per second"]);
    // Each is reached by its socket, and knows the other by its port, but counts once.
    for server in [&primary, &replica] {
        assert_eq!(field(&rlctl(server, "policy load --json").json(), "digest").len(), 2);
        assert_eq!(
            server.connect().run("RL.POLICY LIST").field("free").to_string(),
            "SLIDING 2 1s"
        );
    }
    write(["free: 3/s", "free: 4/s"]);
    rlctl(&primary, "policy load").complains(1, "the digests differ");
    write(["free: 4/s", "free: 4/z"]);
    rlctl(&primary, "policy load")
        .complains(1, &format!("{} says: policy file", address(&replica)));

    write(["free: 4/s"; 2]);
    primary.connect().run("RL.BAN ann 1h");
    replica.connect().catch_up_with(&mut primary.connect());
    primary.kill();
    let down = format!("{} is down", address(&primary));
    rlctl(&replica, "policy load").complains(1, &down);
    assert!(rlctl(&replica, "why ann").complains(0, &down).stdout.starts_with("ann is banned"));
    assert!(rlctl(&replica, "list").complains(0, &down).stdout.contains("ann"));
}
