//! What laws need of the module in memory: to try something, and take it back.

use crate::call::{Call, Name, Request};
use crate::subject::Subject;
use support::{Memory, Reply, Session};

pub trait Probe {
    fn send(&mut self, request: &Request) -> Reply;

    fn inspect(&mut self, key: Name) -> Reply;

    /// Runs `action`, and then puts the clock and the keys back.
    fn undoing<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T;

    /// The reply that `request` would get so many microseconds from now.
    fn try_after(&mut self, micros: u64, request: &Request) -> Reply;
}

impl Probe for Memory {
    fn send(&mut self, request: &Request) -> Reply {
        self.run(&request.to_string())
    }

    fn inspect(&mut self, key: Name) -> Reply {
        self.ask(&Call::Inspect(key))
    }

    fn undoing<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        let before = (self.now, self.keys.clone());
        let result = action(self);
        (self.now, self.keys) = before;
        result
    }

    fn try_after(&mut self, micros: u64, request: &Request) -> Reply {
        self.undoing(|memory| {
            memory.set_clock(memory.now + micros);
            memory.send(request)
        })
    }
}
