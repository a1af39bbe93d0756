//! The limiters against a model of the manual, and against laws that need no model.
//!
//! Every run tries the same scripts. `PROPTEST_CASES` sets how many, and `make test-model`
//! tries others. A failure prints the shortest script that it could find.

mod call;
mod model;
mod runner;
mod script;
mod subject;

mod agreement;
mod bounds;
mod drift;
mod laws;
mod long_log;
mod replica;
