//! Random sequences of dated calls, in which every feature meets every other.

mod calls;
mod plans;

use std::fmt::Write;

pub use plans::Scale;

use self::calls::Callers;
use crate::call::{Call, MILLISECOND, Name, Span};
use support::{Random, SECOND, START};

/// The keys of accounts.
pub const KEYS: [Name; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
pub struct Step {
    pub at: u64,
    pub call: Call,
}

/// What a test asks of its scripts. All else is left to chance.
#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub scale: Option<Scale>,
    /// Calls come on whole milliseconds.
    pub whole_millis: bool,
    pub clock_steps_back: bool,
    /// Months may start on other days than the 1st.
    pub anchors: bool,
    /// Every script has a quota with credit.
    pub credit: bool,
    /// Every script has a shadow limit.
    pub shadows: bool,
    /// Only calls on the keys that are not accounts.
    pub others: bool,
}

impl Mix {
    pub const ALL: Self = Self {
        scale: None,
        whole_millis: false,
        clock_steps_back: false,
        anchors: true,
        credit: false,
        shadows: false,
        others: false,
    };
}

pub fn script(mix: Mix, random: &mut Random) -> Vec<Step> {
    let scales = [Scale::Seconds, Scale::Seconds, Scale::Seconds, Scale::Days, Scale::Extreme];
    let scale = mix.scale.unwrap_or(*random.pick(&scales));
    let mut callers = Callers::new(mix, scale, random);
    let (mut now, pauses) = (START, *random.pick(&[15, 35, 60]));
    let mut steps = Vec::new();
    for _ in 0..60 {
        if chance(random, pauses) {
            now += scale.pause(random);
            if mix.whole_millis {
                now = now.next_multiple_of(MILLISECOND);
            }
        } else if mix.clock_steps_back && chance(random, 4) {
            now -= random.below(3 * SECOND);
        }
        steps.push(Step { at: now, call: callers.next(random) });
    }
    steps
}

/// As the lines of `tests/server/cases.txt`: the seconds since the start, and the command.
pub fn text(script: &[Step]) -> String {
    script.iter().fold(String::new(), |mut text, Step { at, call }| {
        let (sign, time) = (if *at < START { "-" } else { "" }, Span(at.abs_diff(START)));
        _ = writeln!(text, "{sign}{} x1 {call}", time.to_string().trim_end_matches('s'));
        text
    })
}

fn chance(random: &mut Random, percent: u64) -> bool {
    random.below(100) < percent
}

fn maybe<T>(random: &mut Random, percent: u64, make: impl FnOnce(&mut Random) -> T) -> Option<T> {
    chance(random, percent).then(|| make(random))
}
