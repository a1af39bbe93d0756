//! Callers that keep taking units while a test moves their keys, and the count of what they got.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use support::cluster::{Client, Cluster};
use support::{Session, wait_until};

/// Nothing comes back while a test runs. `CALL` stands for the number of the call, and what comes
/// before a `;` is sent only the first time.
const CALLS: [&str; 13] = [
    "RL.GCRA KEY LIMIT 3650d",
    "RL.FIXED KEY LIMIT 1d",
    "RL.SLIDING KEY LIMIT 1d",
    "RL.SLIDING KEY LIMIT 3650d COUNTER",
    "RL.TOKEN KEY LIMIT 1 1h",
    "RL.LEAKY KEY LIMIT 1 1h",
    "RL.CHECK KEY 'FIXED LIMIT 1d BAN 1d' 1 KEY:other 'GCRA LIMIT 3650d' 1",
    "RL.TAKE KEY 'LIMIT/day, GCRA LIMIT 3650d' ID CALL",
    "RL.ASSIGN KEY api 'FIXED LIMIT 1d'; RL.TAKE KEY api",
    "RL.GRANT KEY order LIMIT; RL.FIXED KEY 0 1d CREDIT",
    "RL.GRANT KEY trial LIMIT FOR 1d; RL.FIXED KEY 0 1d CREDIT ID CALL",
    "RL.ACQUIRE KEY LIMIT 1d CALL",
    "CL.THROTTLE KEY BURST 1 3600",
];

/// Each caller uses one limit that is spent before the move, and one that is in use throughout.
const LIMITS: [usize; 2] = [SPURT / 2, MOST_ROUNDS];
const MOST_ROUNDS: usize = 100_000;
const SPURT: usize = 20;

#[derive(Default)]
pub struct Load {
    rounds: [AtomicUsize; CALLS.len()],
    stop: AtomicBool,
}

impl Load {
    /// Runs `change` under load on keys that start with `prefix`. No unit may be given twice or lost.
    pub fn during(cluster: &Cluster, prefix: &str, change: impl FnOnce(&Self)) {
        let load = &Self::default();
        thread::scope(|scope| {
            let _stop = StopOnDrop(load);
            for caller in 0..CALLS.len() {
                let client = cluster.client();
                scope.spawn(move || load.call_until_stopped(caller, client, prefix));
            }
            load.let_run();
            change(load);
            load.let_run();
        });
    }

    /// Waits until every caller has made some more calls.
    pub fn let_run(&self) {
        let goals = self.rounds.each_ref().map(|rounds| rounds.load(Relaxed) + SPURT);
        wait_until("every caller gets on", || {
            assert!(!self.stop.load(Relaxed), "a caller has failed");
            self.rounds.iter().zip(goals).all(|(rounds, goal)| rounds.load(Relaxed) >= goal)
        });
    }

    fn call_until_stopped(&self, caller: usize, mut client: Client, prefix: &str) {
        let _stop = StopOnDrop(self);
        for round in (0..MOST_ROUNDS).take_while(|_| !self.stop.load(Relaxed)) {
            for limit in LIMITS {
                let call = (CALLS[caller].replace("KEY", &format!("{prefix}:{caller}:{limit}")))
                    .replace("LIMIT", &limit.to_string())
                    .replace("BURST", &(limit - 1).to_string())
                    .replace("CALL", &round.to_string());
                let (setup, call) = call.split_once("; ").unwrap_or(("", &call));
                if round == 0 && !setup.is_empty() {
                    client.run(setup);
                }
                let [limited, _, remaining, ..] = client.run(call).five();
                let expected = (round >= limit, limit.saturating_sub(round + 1));
                assert_eq!((limited == 1, remaining as usize), expected, "{call}");
            }
            self.rounds[caller].fetch_add(1, Relaxed);
            thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Ends the load when any thread ends, so that a failure is reported at once.
struct StopOnDrop<'a>(&'a Load);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop.store(true, Relaxed);
    }
}
