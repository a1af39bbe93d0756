//! In the long run each algorithm admits no less than it promises, and no more.

use support::{Memory, Random, SECOND, START, Session};

/// Takes all that `command` has to give, and returns how much that was.
fn take_all(memory: &mut Memory, command: &str) -> u64 {
    let remaining = memory.run(&format!("{command} COST 0")).five()[2];
    assert_eq!(memory.run(&format!("{command} COST {remaining}")).five()[0], 0, "{command}");
    remaining as u64
}

/// Neither divides a second in microseconds, nor in nanoseconds.
const AWKWARD_RATES: [u64; 2] = [3, 300_000_000];

#[test]
fn a_steady_drain_does_not_drift() {
    for rate in AWKWARD_RATES {
        for command in [format!("RL.GCRA k {rate} 1s"), format!("RL.LEAKY k {rate} {rate} 1s")] {
            let (mut memory, mut random, mut taken) = (Memory::default(), Random(rate), 0);
            for _ in 0..30_000 {
                taken += take_all(&mut memory, &command);
                assert_eq!(taken, rate + (memory.now - START) * rate / SECOND, "{command}");
                // Never so long that the bucket fills up and stops counting.
                memory.now += random.below(SECOND / 2);
            }
        }
    }
}

#[test]
fn refills_and_windows_do_not_drift() {
    for rate in AWKWARD_RATES {
        let commands = [
            (format!("RL.TOKEN k {} {rate} 1s", 2 * rate), 2 * rate),
            (format!("RL.FIXED k {rate} 1s ALIGNED"), rate),
            (format!("RL.FIXED k {rate} 1s"), rate),
            (format!("RL.SLIDING k {rate} 1s"), rate),
        ];
        for (command, limit) in commands {
            let (mut memory, mut taken) = (Memory::default(), 0);
            for _ in 0..10_000 {
                taken += take_all(&mut memory, &command);
                assert_eq!(taken, limit + (memory.now - START) / SECOND * rate, "{command}");
                memory.now += SECOND / 4;
            }
        }
    }
}
