//! Everything under `examples/`, run as its users would, against real servers.
//! `make test-examples` gets the programs that these need.

mod gateway;
mod http;
mod nginx;
mod node_exporter;
mod process;
mod prometheus;
mod site;
mod web;
mod workers;
