//! Clients that `BLOCK` holds.

use std::thread::sleep;
use std::time::Duration;

use crate::connection::Connection;
use crate::reply::Session;
use crate::server::{Server, module_path, wait_until};

impl Server {
    /// A new connection that has sent `call`, and is being held.
    #[track_caller]
    pub fn waiter(&self, call: &str) -> Connection {
        let mut waiter = self.connect();
        self.hold(&mut waiter, call);
        waiter
    }

    /// Sends `call` on `waiter`, and returns that connection's id once the call is being held.
    #[track_caller]
    pub fn hold(&self, waiter: &mut Connection, call: &str) -> i64 {
        let (id, mut observer) = (waiter.run("CLIENT ID").integer(), self.connect());
        waiter.send(call);
        wait_until("the call is held", || {
            observer.run(&format!("CLIENT LIST ID {id}")).to_string().contains(" flags=b")
        });
        id
    }
}

impl Connection {
    /// Waits until the module and the server both count so many held clients.
    #[track_caller]
    pub fn wait_for_waiting(&mut self, count: usize) {
        wait_until("the waiting clients are counted", || {
            self.figure("ratelimit", "ratelimit_waiting") == count as u64
                && self.figure("clients", "blocked_clients") == count as u64
        });
    }

    /// Checks that so many clients are still held after the server has had chances to let them go.
    #[track_caller]
    pub fn check_still_waiting(&mut self, count: usize) {
        // With a stopped clock, nothing in `INFO` counts the server's ticks.
        sleep(Duration::from_millis(300));
        assert_eq!(self.figure("ratelimit", "ratelimit_waiting"), count as u64);
    }

    /// The seconds of processor time that the server uses in one second with no calls.
    pub fn idle_cpu(&mut self) -> f64 {
        let mut used = || {
            let info = self.info("cpu");
            ["used_cpu_sys", "used_cpu_user"].map(|name| info[name].parse::<f64>().unwrap())
        };
        let before = used();
        sleep(Duration::from_secs(1));
        used().iter().sum::<f64>() - before.iter().sum::<f64>()
    }

    /// Unloads and loads the module, which a leftover timer or blocked client would prevent.
    #[track_caller]
    pub fn check_nothing_is_left(&mut self) {
        self.wait_for_waiting(0);
        self.unload_module();
        self.check(&format!("MODULE LOAD {:?}", module_path()), "OK");
    }
}
