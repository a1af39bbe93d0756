//! One of the HTTP examples, in front of its own Redis.

use std::process::Command;

use crate::http::{self, Pending, Response, percent_encode};
use crate::process::{Daemon, in_checkout, in_tools, url};
use support::{Server, Session, free_port, wait_until};

#[derive(Clone, Copy, PartialEq)]
pub enum Example {
    Nginx,
    Python,
    Node,
    Gateway,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub on_failure: &'static str,
    pub timeout_ms: u32,
    /// An example's cache of refusals would not notice a test setting Redis's clock.
    pub cache_ms: u32,
}

/// No load on the machine makes this time out.
pub const PATIENT: Settings = Settings { on_failure: "closed", timeout_ms: 60_000, cache_ms: 0 };

pub struct Site {
    example: Example,
    pub app: Daemon,
    pub redis: Server,
}

impl Site {
    /// A site that has reached Redis, where all its policies are `rule` and nothing is counted yet.
    pub fn start(example: Example, settings: Settings, rule: &str) -> Self {
        let site = Self::before(redis(rule), example, settings);
        site.wait_for_redis();
        site.redis.connect().check("FLUSHALL", "OK");
        site.redis.connect().check("CONFIG RESETSTAT", "OK");
        site
    }

    pub fn before(redis: Server, example: Example, settings: Settings) -> Self {
        let (python, port) = (in_tools("venv/bin/python"), free_port());
        let (program, script) = match example {
            Example::Nginx => ("bash".into(), "tests/examples/nginx.sh"),
            Example::Python => (python, "examples/python/app.py"),
            Example::Node => ("node".into(), "examples/node/dist/app.js"),
            Example::Gateway => (python, "tests/examples/mock_gateway.py"),
        };
        let mut command = Command::new(program);
        command.arg(in_checkout(script)).env("PYTHONPATH", in_checkout("examples/python")).envs([
            ("REDIS_URL", url(&redis)),
            ("PORT", port.to_string()),
            ("ON_FAILURE", settings.on_failure.into()),
            ("TIMEOUT_MS", settings.timeout_ms.to_string()),
            ("CACHE_MS", settings.cache_ms.to_string()),
        ]);
        Self { example, app: Daemon::start(&mut command, port), redis }
    }

    /// Waits until requests get a verdict, since a client may connect in the background.
    pub fn wait_for_redis(&self) {
        let has_verdict = || self.visit_as("probe").header("X-RateLimit-Limit").is_some();
        wait_until("the example reaches Redis", has_verdict);
    }

    pub fn visit(&self) -> Response {
        self.begin_visit().response()
    }

    pub fn begin_visit(&self) -> Pending {
        match self.example {
            Example::Gateway => self.begin_visit_as("acme"),
            _ => http::begin(self.app.port, "GET /", &[], ""),
        }
    }

    /// A request whose key holds `id`.
    pub fn visit_as(&self, id: &str) -> Response {
        self.begin_visit_as(id).response()
    }

    fn begin_visit_as(&self, id: &str) -> Pending {
        let (request, body) = match self.example {
            Example::Gateway => ("POST /complete", r#"{"prompt": "1", "max_tokens": 1}"#),
            _ => ("GET /login", ""),
        };
        http::begin(self.app.port, &format!("{request}?user={}", percent_encode(id)), &[], body)
    }

    pub fn set_policies(&self, policies: &str) {
        self.redis.connect().check(&format!("CONFIG SET ratelimit.policies '{policies}'"), "OK");
    }
}

/// A server on which every example's policy is `rule`.
pub fn redis(rule: &str) -> Server {
    let policies = format!("api: {rule}; login: {rule}; llm: {rule}");
    Server::builder().tcp().config(&format!("ratelimit.policies '{policies}'")).start()
}
