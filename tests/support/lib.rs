//! What the tests and benchmarks share: real servers, a keyspace in memory, and one way to call both.

pub mod cluster;
mod connection;
mod memory;
pub mod mistakes;
mod random;
mod reply;
mod server;
mod unload;
mod waiting;

pub use connection::{Connection, protocol};
pub use memory::{Keys, Memory, Stored, Value};
pub use random::Random;
pub use reply::{Reply, SECOND, START, Session, split};
pub use server::{Builder, Server, compile, free_port, module_path, server_program, wait_until};
