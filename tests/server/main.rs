//! The built library in real servers. `make test-servers` runs these on every supported one.

#[path = "../support/mod.rs"]
mod support;

mod blocking;
mod calendar;
mod cases;
mod feed;
mod grammar;
mod jobs;
mod leases;
mod manual;
mod neighbours;
mod picture;
mod policies;
mod race;
mod storage;
mod throttle;
mod watching;
