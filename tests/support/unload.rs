//! Unloading the module, which refuses while other connections are open.

use crate::connection::Connection;
use crate::reply::Session;

impl Connection {
    /// Closes every other normal connection, and unloads the module.
    #[track_caller]
    pub fn unload_module(&mut self) {
        self.run("CLIENT KILL TYPE normal").integer();
        self.check("MODULE UNLOAD ratelimit", "OK");
    }
}
