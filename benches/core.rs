//! The core without a server: parse, decide, store and reply, over a keyspace in memory.
//!
//! That keyspace allocates for its replies, so compare these with each other, not with a server.

use criterion::{Criterion, criterion_group, criterion_main};
use support::{Memory, Session, split};

/// A name, a call, the microseconds between calls, and whether the calls are refused.
const CALLS: [(&str, &str, u64, bool); 10] = [
    ("gcra", "RL.GCRA k 100 1s", 10_000, false),
    ("gcra refused", "RL.GCRA k 1 3650d", 1, true),
    ("fixed", "RL.FIXED k 100 1s", 10_000, false),
    ("fixed in a zone", "RL.FIXED k 1000000000 1d TZ Europe/Paris", 10_000, false),
    ("token", "RL.TOKEN k 100 100 1s", 10_000, false),
    ("leaky", "RL.LEAKY k 100 100 1s", 10_000, false),
    ("counter", "RL.SLIDING k 200 1s COUNTER", 10_000, false),
    ("log of 10", "RL.SLIDING k 10 1s", 100_000, false),
    ("log of 10,000", "RL.SLIDING k 10000 1s", 100, false),
    (
        "check of three",
        "RL.CHECK a 'GCRA 100 1s' 1 b 'FIXED 100 1s' 1 c 'TOKEN 100 100 1s' 1",
        10_000,
        false,
    ),
];

fn calls(criterion: &mut Criterion) {
    for (name, line, step, refused) in CALLS {
        let (mut memory, words) = (Memory::default(), split(line));
        let mut call = || {
            memory.now += step;
            memory.call(&words)
        };
        let steady = (0..20_000).map(|_| call()).last().expect("a reply");
        assert_eq!(steady.five()[0], i64::from(refused), "{line}");
        criterion.bench_function(name, |bencher| bencher.iter(&mut call));
    }
}

criterion_group!(benches, calls);
criterion_main!(benches);
