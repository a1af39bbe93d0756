//! What a script needs of the module, in memory or in a server.

use crate::call::{Call, MILLISECOND, Mode, Name, Request, policy_text};
use support::{Connection, Memory, Reply, START, Server, Session};

pub trait Subject {
    /// Back to the start, with no keys and no policies.
    fn clear(&mut self);

    fn set_clock(&mut self, now: u64);

    fn ask(&mut self, call: &Call) -> Reply;

    fn delete(&mut self, key: Name);

    /// When a key expires, which is `u64::MAX` if it never does. `None` if there is no such key.
    fn expiry(&mut self, key: Name) -> Option<u64>;
}

impl Subject for Memory {
    fn clear(&mut self) {
        self.keys.clear();
        self.now = START;
        self.ask(&Call::Policies(vec![]));
    }

    /// Also deletes the keys that have expired. Left to be found, they might or might not come
    /// back when the clock does.
    fn set_clock(&mut self, now: u64) {
        self.now = now;
        self.keys.retain(|_, key| key.expiry.is_none_or(|last| now / MILLISECOND <= last));
    }

    fn ask(&mut self, call: &Call) -> Reply {
        let Call::Policies(plans) = call else { return self.run(&call.to_string()) };
        let accepted = self.configure(policy_text(plans).as_bytes());
        accepted.map_or_else(Reply::Error, |()| Reply::Bytes("OK".into()))
    }

    fn delete(&mut self, key: Name) {
        self.keys.remove(key.as_bytes());
    }

    fn expiry(&mut self, key: Name) -> Option<u64> {
        Some(self.keys.get(key.as_bytes())?.expiry.map_or(u64::MAX, |last| last * MILLISECOND))
    }
}

impl Subject for (Server, Connection) {
    fn clear(&mut self) {
        self.1.check("FLUSHALL", "OK");
        self.0.set_clock(START);
        self.ask(&Call::Policies(vec![]));
    }

    fn set_clock(&mut self, now: u64) {
        self.0.set_clock(now);
    }

    fn ask(&mut self, call: &Call) -> Reply {
        // A held reply would wait for ever on a clock that stands still.
        if let Call::Limit(Request { mode: Mode::Block(_), .. }) = call {
            return self.1.pipeline(["MULTI", &call.to_string(), "EXEC"])[2].items()[0].clone();
        }
        self.1.run(&call.to_string())
    }

    fn delete(&mut self, key: Name) {
        self.1.run(&format!("DEL {key}"));
    }

    fn expiry(&mut self, key: Name) -> Option<u64> {
        match self.1.run(&format!("PEXPIRETIME {key}")).integer() {
            -2 => None,
            -1 => Some(u64::MAX),
            last => Some(last as u64 * MILLISECOND),
        }
    }
}
