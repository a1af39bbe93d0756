//! The module through crashes, failover, odd settings and bad input, on real servers.
//! `docs/operations.md` promises what these show.

mod access;
mod bad_input;
mod clock;
mod cluster;
mod confirmation;
mod customers;
mod line;
mod loading;
mod oversized;
mod persistence;
mod replication;
mod server_features;
mod states;
mod traffic;
mod unloading;
mod upgrade;
