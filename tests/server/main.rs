//! The built library in real servers. `make test-servers` runs these on every supported one.

#[path = "../support/mod.rs"]
mod support;

mod accounts;
mod assignments;
mod blocking;
mod calendar;
mod cases;
mod credit;
mod customers;
mod events;
mod giving_up;
mod grammar;
mod leases;
mod line;
mod long_jobs;
mod manual;
mod meters;
mod mtake;
mod other_modules;
mod policies;
mod race;
mod receipts;
mod recipes;
mod release;
mod stats;
mod storage;
mod throttle;
mod turns;
mod verbose;
mod warnings;
