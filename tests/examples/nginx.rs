//! What only the nginx example does: its pool, its cache of refusals, its settings, and its place
//! among nginx's other directives.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use crate::http::{self, Response};
use crate::process::{Daemon, hang, in_checkout, wake};
use crate::site::{Example, PATIENT, Settings, Site};
use support::{Builder, Connection, Server, Session, free_port, wait_until};

const AN_HOUR_MS: u32 = 3_600_000;
/// The call with which nginx learns, once, that a policy works on any key.
const TRIAL: u64 = 1;
const HELLO: &str = "content_by_lua_block { ngx.say('hello') }";

fn start(cache_ms: u32, rule: &str) -> Site {
    Site::start(Example::Nginx, Settings { cache_ms, ..PATIENT }, rule)
}

/// A server whose policies are both `rule`.
fn redis(rule: &str) -> Builder {
    Server::builder().tcp().config(&format!("ratelimit.policies 'api: {rule}; login: {rule}'"))
}

/// Runs the example with more `settings` for its limiter and more `directives` for its server.
fn command(port: u16, redis_port: u16, settings: &str, directives: &str) -> Command {
    let mut command = Command::new("timeout"); // for an nginx that should have refused to start
    command.args(["--foreground", "600"]).arg(in_checkout("tests/examples/nginx.sh"));
    command.env("PORT", port.to_string()).env("REDIS_URL", format!("redis://:{redis_port}"));
    command.envs([("ON_FAILURE", "closed"), ("TIMEOUT_MS", "60000"), ("CACHE_MS", "0")]);
    command.envs([("SETTINGS", settings), ("DIRECTIVES", directives)]);
    command
}

fn nginx(redis_port: u16, settings: &str, directives: &str) -> Daemon {
    let port = free_port();
    Daemon::start(&mut command(port, redis_port, settings, directives), port)
}

fn get(nginx: &Daemon, path: &str) -> Response {
    http::send(nginx.port, &format!("GET {path}"), &[], "")
}

/// How often the module has been asked.
fn calls(redis: &mut Connection) -> u64 {
    let stats = redis.info("commandstats");
    let rows = stats.iter().filter(|(name, _)| name.to_lowercase().starts_with("cmdstat_rl."));
    rows.map(|(_, row)| row.split(['=', ',']).nth(1).unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn without_the_cache_every_request_asks_on_a_pooled_connection() {
    let site = start(0, "FIXED 1 1h");
    let mut redis = site.redis.connect();
    assert_eq!((0..50).filter(|_| site.visit().status == 429).count(), 49);
    assert_eq!(calls(&mut redis), TRIAL + 50);
    let connections = redis.figure("stats", "total_connections_received");
    assert!(connections <= 3, "{connections} connections, for two workers and this test");
}

/// Stands before the server on `port` for `connections`, and holds up each reply for `delay`.
fn slow_link(port: u16, connections: usize, delay: Duration) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().take(connections) {
            let mut client = client.unwrap();
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut reply = [0; 1024];
                while let Ok(length @ 1..) = server.read(&mut reply) {
                    thread::sleep(delay);
                    client.write_all(&reply[..length]).unwrap();
                }
            });
        }
    });
    own_port
}

/// An nginx that fails open, where each of the two workers has one connection.
fn narrow_nginx(redis_port: u16, timeout_ms: &str) -> Daemon {
    let port = free_port();
    let mut command = command(port, redis_port, "pool_size = 1,", "");
    Daemon::start(command.envs([("ON_FAILURE", "open"), ("TIMEOUT_MS", timeout_ms)]), port)
}

/// How many of a crowd that comes at once are served.
fn served(nginx: &Daemon, crowd: usize) -> usize {
    let crowd: Vec<_> = (0..crowd).map(|_| http::begin(nginx.port, "GET /", &[], "")).collect();
    crowd.into_iter().map(http::Pending::response).filter(|reply| reply.status == 200).count()
}

#[test]
fn a_burst_that_queues_for_longer_than_the_timeout_gets_exactly_the_limit() {
    let redis = redis("FIXED 5 1h").start();
    let nginx = narrow_nginx(slow_link(redis.port(), 2, Duration::from_millis(100)), "4000");
    assert_eq!(served(&nginx, 100), 5);
}

#[test]
fn a_queue_does_not_wait_its_turn_to_find_that_redis_hangs() {
    let redis = redis("FIXED 0 1h").start();
    let nginx = narrow_nginx(redis.port(), "1000");
    hang(&redis);
    assert_eq!(served(&nginx, 100), 100);
    wake(&redis);
    let connections = redis.connect().figure("stats", "total_connections_received");
    assert!(connections < 50, "{connections} requests tried for themselves");
}

#[test]
fn an_ipv6_network_is_one_caller() {
    let redis = redis("FIXED 1 1h").start();
    let nginx = nginx(redis.port(), "", "set_real_ip_from 127.0.0.1;");
    for (key, addresses) in [
        ("2001:db8:0:100::/56", ["2001:db8:0:100::1", "2001:db8:0:1ff:ffff::2"]),
        ("2001:db8::/56", ["2001:db8::1", "2001:db8:0:ff::"]),
        ("::/56", ["::1", "::2"]),
        ("192.0.2.7", ["192.0.2.7", "::ffff:192.0.2.7"]),
        ("192.0.2.8", ["64:ff9b::192.0.2.8", "192.0.2.8"]),
    ] {
        let visit = |ip| http::send(nginx.port, "GET /", &[&format!("X-Real-IP: {ip}")], "").status;
        assert_eq!(addresses.map(visit), [200, 429], "{key}");
        redis.connect().check(&format!("EXISTS api:{key}"), "1");
    }
}

/// An nginx that serves every request in an outage.
fn open_nginx(redis_port: u16, settings: &str) -> Daemon {
    let port = free_port();
    Daemon::start(command(port, redis_port, settings, "").env("ON_FAILURE", "open"), port)
}

#[test]
fn an_error_that_a_caller_can_cause_does_not_open_the_gate() {
    let redis = redis("1/hour").config("user nginx on >secret ~login: ~login:j* +rl.check").start();
    let nginx = open_nginx(redis.port(), "username = 'nginx', password = 'secret',");
    redis.connect().check("LPUSH login:jobs first", "1");
    let log_in = |user| get(&nginx, &format!("/login?user={user}")).status;
    assert_eq!(["jo", "jobs", "forbidden"].map(log_in), [200, 500, 500]);
}

#[test]
fn a_missing_policy_is_a_mistake_until_it_has_worked_and_an_assignment_does_not_count() {
    let redis = Server::builder().tcp().start();
    let (nginx, mut admin) = (open_nginx(redis.port(), ""), redis.connect());
    let log_in = |user| get(&nginx, &format!("/login?user={user}")).status;
    admin.call(&[b"RL.ASSIGN", b"login:ann", b"login", b"1/hour"]);
    assert_eq!(["bob", "ann", "ann", "bob"].map(log_in), [500, 200, 429, 500]);
    admin.check("CONFIG SET ratelimit.policies 'login: 0/hour'", "OK");
    assert_eq!(log_in("bob"), 429);
    admin.check("CONFIG SET ratelimit.policies ''", "OK");
    assert_eq!(["bob"; 8].map(log_in), [200; 8]);
}

#[test]
fn a_server_that_cannot_write_is_an_outage_from_the_first_request() {
    let redis = redis("0/hour").config("min-replicas-to-write 1").start();
    assert_eq!(get(&open_nginx(redis.port(), ""), "/").status, 200);
}

#[test]
fn a_flood_of_refused_requests_does_not_reach_redis() {
    let site = start(AN_HOUR_MS, "FIXED 1 1h");
    assert_eq!((0..50).filter(|_| site.visit().status == 429).count(), 49);
    assert_eq!(calls(&mut site.redis.connect()), TRIAL + 2);
    assert_eq!(site.visit_as("someone else").status, 200);
}

#[test]
fn a_remembered_refusal_counts_down() {
    let site = start(AN_HOUR_MS, "FIXED 1 1h");
    site.visit();
    assert_eq!(site.visit().summary(), "429 limit=1 remaining=0 reset=3600 retry=3600");
    wait_until("a second has passed", || site.visit().header("Retry-After") != Some("3600"));

    let response = site.visit();
    let left: u32 = response.header("Retry-After").unwrap().parse().unwrap();
    assert!((3_000..3_600).contains(&left), "{left}");
    assert_eq!(response.summary(), format!("429 limit=1 remaining=0 reset={left} retry={left}"));
}

#[test]
fn a_refusal_is_forgotten_after_its_wait_or_cache_ms() {
    for (cache_ms, rule) in [(AN_HOUR_MS, "FIXED 1 200ms"), (200, "FIXED 1 1h")] {
        let site = start(cache_ms, rule);
        assert_eq!([site.visit().status, site.visit().status], [200, 429]);
        site.redis.connect().check("DEL api:127.0.0.1", "1");
        wait_until("nginx asks again", || site.visit().status == 200);
    }
}

#[test]
fn a_closed_gate_is_remembered_for_cache_ms() {
    let site = start(AN_HOUR_MS, "GCRA 0 1m");
    for _ in 0..3 {
        assert_eq!(site.visit().summary(), "429 limit=0 remaining=0 reset=0");
    }
    assert_eq!(calls(&mut site.redis.connect()), TRIAL + 1);

    let site = start(200, "GCRA 0 1m");
    assert_eq!(site.visit().status, 429);
    site.set_policies("api: GCRA 1 1m");
    wait_until("nginx asks again", || site.visit().status == 200);
}

#[test]
fn the_largest_limit_is_written_in_full() {
    let site = start(AN_HOUR_MS, "FIXED 1000000000000000 1h");
    let limit = "limit=1000000000000000";
    assert_eq!(site.visit().summary(), format!("200 {limit} remaining=999999999999999 reset=3600"));

    site.redis.connect().run("RL.CHECK api:127.0.0.1 api 999999999999999");
    for source in ["Redis", "the cache"] {
        assert!(site.visit().summary().starts_with(&format!("429 {limit} ")), "from {source}");
    }
}

#[test]
fn satisfy_any_neither_skips_the_limit_nor_takes_it_for_permission() {
    for (access, status) in [("deny all;", 403), ("allow 127.0.0.1; deny all;", 200)] {
        let redis = redis("FIXED 1 1h").start();
        let nginx = nginx(redis.port(), "", &format!("satisfy any; {access}"));
        for path in ["/", "/login?user=ann"] {
            assert_eq!([(); 2].map(|()| get(&nginx, path).status), [status, 429], "{access}");
        }
    }
}

#[test]
fn a_request_is_charged_once_however_nginx_routes_it() {
    let redis = redis("FIXED 100 1h").start();
    let directives = format!(
        "location /files {{ try_files /absent /; }}
         location /named {{ try_files /absent @app; }}
         location @app {{ {HELLO} }}
         location /error {{ deny all; error_page 403 = /; }}
         location /rewritten {{ rewrite ^ / last; }}
         location /guarded {{ auth_request /login; {HELLO} }}"
    );
    let nginx = nginx(redis.port(), "", &directives);
    let paths = ["/files", "/named", "/error", "/rewritten", "/guarded"];
    for (path, charged) in paths.into_iter().zip(1..) {
        assert_eq!(get(&nginx, path).body, "hello\n", "{path}");
        assert_eq!(calls(&mut redis.connect()), TRIAL + charged, "{path}");
    }
}

#[test]
fn a_redirect_does_not_escape_the_policy_of_its_target() {
    let redis = redis("FIXED 5 1h").start();
    let nginx = nginx(redis.port(), "", "location /old { try_files /absent /login?$args; }");
    assert_eq!(get(&nginx, "/old?user=ann").status, 200);
    redis.connect().check("EXISTS api:127.0.0.1 login:ann", "2");
}

#[test]
fn a_refusal_can_have_its_own_page() {
    let redis = redis("FIXED 1 1h").start();
    let nginx = nginx(redis.port(), "", "error_page 429 /busy;");
    get(&nginx, "/");
    let refused = get(&nginx, "/");
    assert_eq!(refused.summary(), "429 limit=1 remaining=0 reset=3600 retry=3600");
    assert_eq!(refused.body, "hello\n");
}

#[test]
fn spellings_of_an_account_share_its_limit() {
    let site = start(0, "FIXED 1 1h");
    assert_eq!(site.visit_as("ann").status, 200);
    for query in ["user=Ann", "user=ann+", "user=%09ANN%20%0A", "us%65r=ann", "USER=x&user=ann"] {
        assert_eq!(get(&site.app, &format!("/login?{query}")).status, 429, "{query}");
    }
    site.redis.connect().check("KEYS *", "login:ann");
}

#[test]
fn a_missing_empty_or_repeated_account_is_a_bad_request() {
    let site = start(0, "FIXED 1 1h");
    let far_apart = format!("user=x&{}user=ann", "a=1&".repeat(200));
    for query in ["", "user", "user=", "user=+%09", "user=x&user=ann", &far_apart] {
        assert_eq!(get(&site.app, &format!("/login?{query}")).summary(), "400", "{query}");
    }
    assert_eq!(calls(&mut site.redis.connect()), 0);
}

#[test]
fn callers_without_an_id_do_not_share_a_limit() {
    let redis = redis("FIXED 1 1h").start();
    let limit = "rewrite_by_lua_block { require('limiter'):limit('api', ngx.var.http_api_key) }";
    let nginx = nginx(redis.port(), "", &format!("location /keyed {{ {limit} {HELLO} }}"));
    for (header, status) in [("Other: k", 400), ("Api-Key: ", 400), ("Api-Key: k", 200)] {
        assert_eq!(http::send(nginx.port, "GET /keyed", &[header], "").status, status, "{header}");
    }
    redis.connect().check("KEYS *", "api:k");
}

#[test]
fn a_request_whose_client_has_left_is_not_run() {
    for body in [String::new(), "x".repeat(4_000)] {
        let redis = redis("LEAKY 3 1 3s").start();
        let run = "content_by_lua_block { ngx.log(ngx.ERR, 'ran ', ngx.var.uri, '.') }";
        let nginx = nginx(redis.port(), "", &format!("location /job {{ {run} }}"));
        get(&nginx, "/job/first");

        let mut leaver = TcpStream::connect(("127.0.0.1", nginx.port)).unwrap();
        let head = format!("POST /job/left HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len());
        leaver.write_all((head + &body).as_bytes()).unwrap();
        wait_until("it has a turn", || calls(&mut redis.connect()) == TRIAL + 2);
        drop(leaver);

        http::send(nginx.port, "POST /job/last", &[], &body);
        let ran = |job| nginx.log().contains(&format!("ran /job/{job}."));
        assert_eq!(["first", "left", "last"].map(ran), [true, false, true], "{}", body.len());
    }
}

#[test]
fn it_logs_in_and_selects_once_for_each_connection() {
    let redis = redis("FIXED 5 1h").config("user nginx on >other ~api:* +rl.check +select").start();
    let mut admin = redis.connect();
    admin.check("CONFIG SET requirepass 'a secret'", "OK");
    for (login, database) in
        [("password = 'a secret'", 3), ("username = 'nginx', password = 'other'", 4)]
    {
        let nginx = nginx(redis.port(), &format!("{login}, database = {database},"), "");
        admin.check("CONFIG RESETSTAT", "OK");
        assert_eq!((0..8).filter(|_| get(&nginx, "/").status == 200).count(), 5, "{login}");
        let logins = admin.info("commandstats").remove("cmdstat_auth").unwrap();
        assert!(["calls=1,", "calls=2,"].iter().any(|few| logins.starts_with(few)), "{logins}");
        admin.check(&format!("SELECT {database}"), "OK");
        admin.check("KEYS *", "api:127.0.0.1");
    }
}

#[test]
fn a_wrong_password_or_database_does_not_open_the_gate_and_the_log_says_why() {
    let redis = redis("FIXED 5 1h").config("requirepass secret").start();
    for (settings, reason) in [
        ("", "no rate limit verdict"),
        ("password = 'guess',", "WRONGPASS"),
        ("password = 'secret', database = 99,", "DB index is out of range"),
    ] {
        let nginx = open_nginx(redis.port(), settings);
        assert_eq!([(); 3].map(|()| get(&nginx, "/").status), [500; 3], "{settings}");
        assert!(nginx.log().contains(reason), "{settings}");
    }
}

/// Writes a self-signed certificate for `redis.test` and its key, in one file.
fn certificate(file: &Path) -> String {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=redis.test";
    let output = Command::new("openssl").args(request.split(' ')).output().expect("openssl");
    assert!(output.status.success(), "{output:?}");
    fs::write(file, output.stdout).unwrap();
    file.display().to_string()
}

#[test]
fn tls_checks_the_servers_certificate_and_name() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let [ours, another] = ["ours", "another"].map(|name| certificate(&directory.path().join(name)));
    let tls = format!("tls-port {port}\ntls-cert-file {ours}\ntls-key-file {ours}");
    let _redis = redis("FIXED 2 1h").config(&tls).config("tls-auth-clients no").start();
    for (trusted, name, statuses) in [
        (&another, "redis.test", [503; 3]),
        (&ours, "other.test", [503; 3]),
        (&ours, "redis.test", [200, 200, 429]),
    ] {
        let trust = format!("lua_ssl_trusted_certificate {trusted};");
        let nginx = nginx(port, &format!("tls_name = '{name}',"), &trust);
        assert_eq!([(); 3].map(|()| get(&nginx, "/").status), statuses, "{trusted} {name}");
    }
}

#[test]
fn a_bad_setting_stops_nginx_from_starting() {
    for (settings, reason) in [
        ("pasword = 'secret',", "there is no setting called pasword"),
        ("tls_name = true,", "tls_name is a string"),
        ("pool_size = 0,", "pool_size is 1 or more"),
        ("username = 'ann',", "a username needs a password"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let mut command = command(free_port(), free_port(), settings, "");
        let output = command.current_dir(&directory).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(log.contains(reason), "{log}");
    }
}
