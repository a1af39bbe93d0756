//! The `rlctl` program, against real servers.

mod cluster;
mod connecting;
mod events;
mod list;
mod policy;
mod program;
mod terminal;
mod top;
mod why;
