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
#[test]
fn zplay() {
    use support::*;
    let Ok(t) = std::fs::read_to_string("/tmp/play.txt") else { return };
    for b in t.split("\n\n") {
        let mut m = Memory::default();
        for l in b.lines() {
            let (s, c) = l.split_once(' ').unwrap();
            m.now = START + (s.parse::<f64>().unwrap() * 1e6).round() as u64;
            println!("{l} => {}", m.run(c));
        }
        println!();
    }
} // TEMP
