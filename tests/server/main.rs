//! The built library in real servers. `make test-servers` runs these on every supported one.

#[path = "../support/mod.rs"]
mod support;

mod cases;
