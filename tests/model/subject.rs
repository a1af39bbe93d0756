//! What a script needs of the module, in memory or in a server.

use crate::call::{Call, MILLISECOND, Mode};
use crate::script::KEYS;
use crate::support::{Connection, Memory, Reply, START, Server, Session};

pub trait Subject {
    /// Back to the start, with no keys and no policies.
    fn reset(&mut self);

    /// Also deletes the keys that have expired. Left to be found, they might or might not come
    /// back when the clock does.
    fn set_clock(&mut self, now: u64);

    /// Whether the policies were accepted.
    fn set_policies(&mut self, text: &str) -> bool;

    fn ask(&mut self, call: &Call) -> Reply;

    /// In Unix milliseconds, or `None` if there is no such key.
    fn expiry(&mut self, key: &str) -> Option<u64>;
}

impl Subject for Memory {
    fn reset(&mut self) {
        self.keys.clear();
        self.now = START;
        assert!(self.set_policies(""));
    }

    fn set_clock(&mut self, now: u64) {
        self.now = now;
        self.keys.retain(|_, key| key.expiry.is_none_or(|last| now / MILLISECOND <= last));
    }

    fn set_policies(&mut self, text: &str) -> bool {
        self.configure(text.as_bytes()).is_ok()
    }

    fn ask(&mut self, call: &Call) -> Reply {
        self.run(&call.to_string())
    }

    fn expiry(&mut self, key: &str) -> Option<u64> {
        self.keys.get(key.as_bytes()).map(|key| key.expiry.expect("every key expires"))
    }
}

impl Subject for (Server, Connection) {
    fn reset(&mut self) {
        self.1.check("FLUSHALL", "OK");
        self.0.set_clock(START);
        assert!(self.set_policies(""));
    }

    fn set_clock(&mut self, now: u64) {
        self.0.set_clock(now);
        self.1.run(&format!("EXISTS {}", KEYS.join(" ")));
    }

    fn set_policies(&mut self, text: &str) -> bool {
        self.1.run(&format!("CONFIG SET ratelimit.policies '{text}'")).to_string() == "OK"
    }

    fn ask(&mut self, call: &Call) -> Reply {
        // A held reply would wait for ever on a clock that stands still.
        if let Call::One(_, Mode::Block(_)) | Call::Check(_, Mode::Block(_)) = call {
            return self.1.pipeline(["MULTI", &call.to_string(), "EXEC"])[2].items()[0].clone();
        }
        self.1.run(&call.to_string())
    }

    fn expiry(&mut self, key: &str) -> Option<u64> {
        match self.1.run(&format!("PEXPIRETIME {key}")).integer() {
            -2 => None,
            last => Some(last.try_into().expect("every key expires")),
        }
    }
}
