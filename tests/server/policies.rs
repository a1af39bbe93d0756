//! `ratelimit.policies`, `ratelimit.policy-file` and `RL.POLICY`.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use support::{Connection, Reply, Server, Session, module_path};

const BOTH: &str = "RL.CHECK_RO a free 1 b pro.v2 1";
const ANSWER: &str = "0 10 9 0 100 [[0 10 9 0 100] [0 5000 4999 0 1440000000]]";
const TEXT: &str = "free: GCRA 10 1s\npro.v2: FIXED 5000 1mo\n";
const LIST: &str = "free GCRA 10 1s pro.v2 FIXED 5000 1mo";
/// FNV-1a of `TEXT`. Nodes compare digests during an upgrade, so a release must not change it.
const DIGEST: &str = "bcff720a8988f252";

fn digest(client: &mut Connection) -> String {
    client.info("ratelimit")["ratelimit_policies_digest"].clone()
}

fn file_with(text: &str) -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("my policies");
    fs::write(&path, text).unwrap();
    (directory, path)
}

fn start_with_file(path: &Path, more: &str) -> Result<Server, String> {
    Server::builder().config(&format!("ratelimit.policy-file {path:?}\n{more}")).try_start()
}

fn set(client: &mut Connection, text: &str) -> Reply {
    client.call(&[b"CONFIG", b"SET", b"ratelimit.policies", text.as_bytes()])
}

#[test]
fn text_as_people_type_it_means_the_same() {
    let (_server, mut client) = Server::start();
    for text in [
        "free: GCRA 10 1s; pro.v2: FIXED 5000 1mo",
        "---\r\npro.v2: 'FIXED 5e3/month TZ UTC' # paid\r\nfree: GCRA\u{a0}10r/s BURST 10\r\n",
        "\n\n  free :\tgcra   10  1S ;; \n ; pro.v2 : Fixed 5000 MONTH aligned  ",
        "\u{feff}free: GCRA 10 1s;\npro.v2: FIXED 5000 1mo",
    ] {
        set(&mut client, "");
        assert_eq!(set(&mut client, text).to_string(), "OK", "{text:?}");
        client.check(BOTH, ANSWER);
        client.check("RL.POLICY LIST", LIST);
        assert_eq!(digest(&mut client), DIGEST);
        assert_eq!(client.run("CONFIG GET ratelimit.policies").items()[1].bytes(), text.as_bytes());
    }
    client.check("RL.CHECK_RO a ' free ' 1 b pro.v2 1", ANSWER);
    client.check_error("RL.CHECK a Free 1", "unknown policy 'Free'");
}

#[test]
fn a_semicolon_inside_quotes_separates_limits() {
    let (_server, mut client) = Server::start();
    set(&mut client, "a: '10/hour;3/day'; b: 5/s");
    client.check("RL.POLICY LIST", "a SLIDING 10 1h, SLIDING 3 1d b SLIDING 5 1s");
    client.check("RL.TAKE k a", "0 3 2 0 86400000");
    client.check("RL.TAKE k 10/hour;3/day", "0 3 1 0 86400000");
}

#[test]
fn a_bad_entry_is_named_and_rejects_the_whole_value() {
    let (_server, mut client) = Server::start();
    set(&mut client, "free: GCRA 10 1s; pro.v2: FIXED 5000 1mo");
    for (entry, problem) in [
        ("b: GCRA 10 1M", "line 1, entry 2 'b: GCRA 10 1M': invalid period '1M'"),
        ("b GCRA 10 1s", "entry 2 'b GCRA 10 1s': expected a name, a colon and a rule"),
        ("b:", "entry 2 'b:': missing algorithm"),
        ("enterprise: unlimited", "a rule for no limit is FIXED unlimited 1d"),
        ("b: free", "invalid algorithm 'free'"),
        ("b: GCRA 1,000 1s", "invalid number '1,000'"),
        ("b: GCRA 10 1s, c: GCRA 5 1s", "entry 2 'b: GCRA 10 1s, c: GCRA 5 1s': invalid"),
        ("b: GCRA 10 1s PEEK", "invalid option 'PEEK'"),
        ("b: FIXED 10 1d TZ Paris", "invalid TZ zone 'Paris'"),
        ("free: GCRA 1 1s", "an earlier entry has the same name"),
        (&format!("{}: GCRA 1 1s", "n".repeat(65)), "expected 1 to 64 of"),
    ] {
        let reply = set(&mut client, &format!("free: GCRA 99 1s; {entry}"));
        assert!(reply.error().contains(problem), "{entry} gave: {reply}");
        client.check(BOTH, ANSWER);
    }
    client.check_error(
        "CONFIG SET ratelimit.policies 'free: GCRA 99 1s' maxmemory lots",
        "maxmemory",
    );
    client.check(BOTH, ANSWER);
}

#[test]
fn there_can_be_1024_policies() {
    let (_server, mut client) = Server::start();
    let text = |count: usize| {
        (1..=count).map(|number| format!("p{number}: GCRA {number} 1s\n")).collect::<String>()
    };
    assert!(set(&mut client, &text(1_025)).error().contains("entry 1025 'p1025: GCRA 1025 1s'"));
    assert_eq!(set(&mut client, &text(1_024)).to_string(), "OK");
    let replies =
        client.pipeline((1..=1_024).map(|number| format!("RL.CHECK k{number} p{number} 1")));
    assert!(replies.iter().zip(1..).all(|(reply, number)| reply.five()[1] == number));
}

#[test]
fn the_setting_works_in_the_file_and_survives_a_rewrite() {
    let (mut server, mut client) =
        Server::builder().config("ratelimit.policies 'free: GCRA 7 1s'").start().connected();
    assert_eq!(client.run("RL.CHECK_RO a free 1").five()[1], 7);
    set(&mut client, "free: GCRA 10 1s\r\npro.v2: FIXED 5000 1mo");
    client.check("CONFIG REWRITE", "OK");
    server.restart().check(BOTH, ANSWER);
}

#[test]
fn a_bad_setting_fails_the_load_and_the_log_names_it() {
    let (server, mut client) =
        Server::builder().without_module().config("enable-module-command yes").start().connected();
    let load =
        |text| format!("MODULE LOADEX {:?} CONFIG ratelimit.policies '{text}'", module_path());
    client.check_error(&load("free: GCRA ten 1s"), "ERR");
    assert!(
        server.log().contains("entry 1 'free: GCRA ten 1s': invalid limit"),
        "{}",
        server.log()
    );
    client.check(&load("free: GCRA 10 1s; pro.v2: FIXED 5000 1mo"), "OK");
    client.check(BOTH, ANSWER);
}

#[test]
fn the_digest_tells_apart_policies_that_differ() {
    let (_server, mut client) = Server::start();
    let mut digests = vec![digest(&mut client)];
    for text in ["a: GCRA 1 1s", "A: GCRA 1 1s", "a: GCRA 2 1s", "a: GCRA 1 1s SHADOW", TEXT] {
        set(&mut client, text);
        let digest = digest(&mut client);
        assert!(digest.len() == 16 && !digests.contains(&digest), "{text}");
        digests.push(digest);
    }
    set(&mut client, "# none");
    assert_eq!(digest(&mut client), digests[0]);
    assert!(client.run("RL.POLICY LIST").items().is_empty());
}

#[test]
fn a_file_is_read_at_start_up_and_again_on_request() {
    let (_directory, path) = file_with("free: GCRA 7 1h");
    let (mut server, mut client) = start_with_file(&path, "").unwrap().connected();
    assert_eq!(client.run("RL.CHECK k free 1").five()[1], 7);
    client.check_error("RL.CHECK k pro.v2 1", "not in this node's ratelimit.policy-file");

    fs::write(&path, TEXT).unwrap();
    client.check("RL.POLICY LIST", "free GCRA 7 1h");
    client.check("rl.policy load", "2");
    client.check(BOTH, ANSWER);
    assert_eq!(digest(&mut client), DIGEST);
    assert!(client.info("ratelimit")["ratelimit_policy_free"].starts_with("allowed=1,"));

    client.check("CONFIG REWRITE", "OK");
    server.restart().check("RL.POLICY LIST", LIST);
}

#[test]
fn a_file_is_yaml_if_its_name_says_so() {
    // As PyYAML's `dump` folds it.
    let text =
        "llm: GCRA 500 1m, SLIDING 20000 1m OF tokens, FIXED 50000000 1mo OF usd, LEASE 5\n  10m\n";
    let list =
        "llm GCRA 500 1m, SLIDING 20000 1m OF tokens, FIXED 50000000 1mo OF usd, LEASE 5 10m";
    let (_directory, plain) = file_with(text);
    let log = start_with_file(&plain, "").err().unwrap();
    assert!(log.contains("missing LEASE ttl"), "{log}");

    for path in ["yaml", "yml"].map(|extension| plain.with_extension(extension)) {
        fs::write(&path, text).unwrap();
        let (_server, mut client) = start_with_file(&path, "").unwrap().connected();
        client.check("RL.POLICY LIST", list);

        fs::write(&path, "llm: 5/s\nfree: {limit: 10}").unwrap();
        client.check_error("RL.POLICY LOAD", "line 2: expected one map from names to plans");
        client.check("RL.POLICY LIST", list);

        fs::write(&path, "policies:\n  pro.v2: [5000/month]\n  free: GCRA 10/s").unwrap();
        client.check("RL.POLICY LOAD", "2");
        assert_eq!(digest(&mut client), DIGEST);
    }
}

#[test]
fn policies_come_from_the_file_or_from_the_setting() {
    let (_directory, path) = file_with(TEXT);
    let log = start_with_file(&path, "ratelimit.policies 'a: GCRA 1 1s'").err().unwrap();
    assert!(log.contains("not both"), "{log}");

    let (_server, mut client) = start_with_file(&path, "").unwrap().connected();
    client.check_error("CONFIG SET ratelimit.policies 'a: GCRA 1 1s'", "run RL.POLICY LOAD");
    client.check_error("CONFIG SET ratelimit.policy-file other", "immutable");
    // The server itself accepts a value that changes nothing.
    set(&mut client, "");
    client.check("RL.POLICY LIST", LIST);
    let setting = client.run("CONFIG GET ratelimit.policy-file");
    assert_eq!(setting.items()[1].to_string(), path.to_str().unwrap());

    let (_server, mut client) = Server::start();
    client.check_error("RL.POLICY LOAD", "set ratelimit.policy-file at start-up");
    for call in ["RL.POLICY", "RL.POLICY SAVE", "RL.POLICY LIST free", "RL.POLICY LOAD other"] {
        client.check_error(call, "ERR");
    }
}

#[test]
fn a_bad_file_fails_a_start_and_later_leaves_the_old_policies() {
    let (_directory, path) = file_with(TEXT);
    let (_server, mut client) = start_with_file(&path, "").unwrap().connected();
    let write = |text| fs::write(&path, text).unwrap();
    let spoilers: [(&dyn Fn(), &str); 8] = [
        (&|| (), "No such file"),
        (&|| write(""), "it is empty"),
        (&|| write("a: GCRA 1 1s\n\nb: GCRA 1"), "line 3, entry 2 'b: GCRA 1': missing period"),
        (&|| write("a: GCRA 1 1s\n;b: GCRA 1 1s"), "line 2: a comment starts with #"),
        (&|| File::create(&path).unwrap().set_len(1 << 36).unwrap(), "policies must fit in"),
        (&|| symlink("/dev/zero", &path).unwrap(), "it is not a regular file"),
        (&|| drop(Command::new("mkfifo").arg(&path).status()), "it is not a regular file"),
        (&|| fs::create_dir(&path).unwrap(), "it is not a regular file"),
    ];
    for (spoil, cause) in spoilers {
        fs::remove_file(&path).ok();
        spoil();
        let error = format!("policy file '{}': {cause}", path.display());
        client.check_error("RL.POLICY LOAD", &error);
        client.check(BOTH, ANSWER);
        let log = start_with_file(&path, "").err().unwrap();
        assert!(log.contains(&error), "{log}");
    }
}

#[test]
fn a_relative_path_stays_in_the_first_directory_and_links_are_followed_anew() {
    let config = "enable-module-command yes\nenable-protected-configs yes";
    let (server, mut client) =
        Server::builder().without_module().config(config).start().connected();
    let [(elsewhere, old), (_directory, new)] = ["a: GCRA 1 1s", TEXT].map(file_with);
    let link = server.directory().join("link");
    symlink(old, &link).unwrap();
    let load = format!("MODULE LOADEX {:?} CONFIG ratelimit.policy-file link", module_path());
    client.check(&load, "OK");
    client.check(&format!("CONFIG SET dir {:?}", elsewhere.path()), "OK");

    fs::remove_file(&link).and_then(|()| symlink(new, &link)).unwrap();
    client.check("RL.POLICY LOAD", "2");
    client.check("MODULE UNLOAD ratelimit", "OK");
}

#[test]
fn a_reader_may_list_and_only_an_administrator_may_load() {
    let (_directory, path) = file_with(TEXT);
    let (server, mut admin) = start_with_file(&path, "").unwrap().connected();
    // Redis 7.0 puts no module's command in a category.
    let has_categories = !admin.version().starts_with("Redis 7.0");
    let by_category =
        ["+@read", "+@ratelimit", "+@all -@admin"].into_iter().filter(|_| has_categories);
    for rules in by_category.chain(["+rl.policy|list", "+@all -rl.policy|load"]) {
        admin.check(&format!("ACL SETUSER app reset on nopass {rules}"), "OK");
        let mut app = server.connect();
        app.check("AUTH app any", "OK");
        app.check("RL.POLICY LIST", LIST);
        app.check_error("RL.POLICY LOAD", "NOPERM");
    }
    admin.check_error(
        "EVAL \"return redis.call('RL.POLICY', 'LOAD')\" 0",
        "not allowed from script",
    );
}

#[test]
fn a_plan_follows_its_policy_however_many_other_plans_are_called() {
    let (_server, mut client) = Server::start();
    let limit = |client: &mut support::Connection| {
        client.run("RL.TAKE k 'api: 1/day' PEEK").items()[1].integer()
    };
    assert_eq!(limit(&mut client), 1);
    for policy in [7, 8] {
        client.check(&format!("CONFIG SET ratelimit.policies 'api: {policy}/day'"), "OK");
        assert_eq!(limit(&mut client), policy);
        let replies = client.pipeline((1..=5_000).map(|n| format!("RL.TAKE k {n}/day PEEK")));
        assert!(replies.iter().map(|reply| reply.items()[1].integer()).eq(1..=5_000));
        assert_eq!(limit(&mut client), policy);
    }
    client.check("CONFIG SET ratelimit.policies ''", "OK");
    assert_eq!(limit(&mut client), 1);
}
