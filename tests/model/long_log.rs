//! The sliding log at sizes that short scripts never reach.

use std::collections::VecDeque;

use crate::call::{MILLISECOND, Span};
use crate::support::{Memory, Random, SECOND, Session};

const EXACT_ENTRIES: usize = 10_000;
const LARGEST_VALUE: usize = 512 * 1024;

/// Every admitted unit under its true time, oldest first.
#[derive(Default)]
struct List {
    entries: VecDeque<(u64, u64)>,
    units: u64,
}

impl List {
    fn lapse(&mut self, now: u64, period: u64) {
        while let Some(&(time, units)) = self.entries.front()
            && time + period <= now
        {
            self.units -= units;
            self.entries.pop_front();
        }
    }

    fn take(&mut self, now: u64, cost: u64) {
        self.units += cost;
        match self.entries.back_mut() {
            Some((time, units)) if *time == now => *units += cost,
            _ => self.entries.push_back((now, cost)),
        }
    }

    fn refund(&mut self, latest: u64, mut cost: u64) {
        for (_, units) in self.entries.iter_mut().rev().filter(|(time, _)| *time <= latest) {
            let share = cost.min(*units);
            *units -= share;
            self.units -= share;
            cost -= share;
        }
        self.entries.retain(|(_, units)| *units > 0);
    }

    /// The milliseconds until at most `most` units are left.
    fn wait_for(&self, most: u64, now: u64, period: u64) -> u64 {
        let (mut left, mut until) = (self.units, now);
        for (time, units) in &self.entries {
            if left <= most {
                break;
            }
            (left, until) = (left - units, time + period);
        }
        (until - now).div_ceil(MILLISECOND)
    }
}

fn size(memory: &Memory) -> usize {
    memory.get("k").map_or(0, <[u8]>::len)
}

/// The module and the list side by side.
#[derive(Default)]
struct Pair {
    memory: Memory,
    list: List,
}

impl Pair {
    const LIMIT: u64 = 25_000;
    const PERIOD: u64 = 10 * SECOND;

    fn advance(&mut self, micros: u64) {
        self.memory.now += micros;
        self.list.lapse(self.memory.now, Self::PERIOD);
    }

    fn take(&mut self, cost: u64) {
        let wait = self.list.wait_for(Self::LIMIT - cost, self.memory.now, Self::PERIOD);
        if wait == 0 {
            self.list.take(self.memory.now, cost);
        }
        self.expect(&format!("COST {cost}"), wait);
    }

    fn refund(&mut self, cost: u64, age: Option<u64>) {
        self.list.refund(self.memory.now - age.unwrap_or(0), cost);
        let age = age.map(|age| Span(age).to_string()).unwrap_or_default();
        self.expect(&format!("COST {cost} REFUND {age}"), 0);
    }

    fn expect(&mut self, options: &str, wait: u64) {
        let (limit, period, now) = (Self::LIMIT, Self::PERIOD, self.memory.now);
        let full = self.list.entries.back().map_or(now, |(time, _)| time + period);
        let (remaining, reset) = (limit - self.list.units, (full - now).div_ceil(MILLISECOND));
        self.memory.check(
            &format!("RL.SLIDING k {limit} {} {options}", Span(period)),
            &format!("{} {limit} {remaining} {wait} {reset}", u8::from(wait > 0)),
        );
    }
}

#[test]
fn exact_while_the_ring_grows_wraps_and_shrinks() {
    let (mut pair, mut random) = (Pair::default(), Random(1));
    for _ in 0..2 {
        // One entry a millisecond fills the exact range to the brim, and goes round it twice.
        for _ in 0..3 * EXACT_ENTRIES {
            pair.advance(MILLISECOND);
            pair.take(1 + random.below(2));
        }
        assert_eq!(pair.list.entries.len(), EXACT_ENTRIES);
        let largest = size(&pair.memory);

        for (calls, gap) in [(15_000, 1), (3_000, 10), (8_000, 1), (1_000, 100), (100, 2_000)] {
            for _ in 0..calls {
                pair.advance(MILLISECOND + random.below(gap * MILLISECOND));
                let cost = if random.below(50) == 0 { 300 } else { 6 };
                let cost = 1 + random.below(cost);
                match random.below(60) {
                    0 => pair.refund(cost, None),
                    1 | 2 => pair.refund(cost, Some(random.below(Pair::PERIOD + SECOND))),
                    3 => pair.take(1 + random.below(Pair::LIMIT / 10)),
                    4..10 => (0..2).for_each(|_| pair.take(cost)),
                    _ => pair.take(cost),
                }
            }
        }
        assert!(size(&pair.memory) < largest / 100, "a quiet log gives its memory back");
    }
}

#[test]
fn past_the_exact_range_no_window_admits_too_much() {
    const LIMIT: u64 = 60_000;
    // The second is no multiple of the 10,000 steps that it is cut into.
    for period in [SECOND, SECOND + 9_999] {
        let (mut memory, mut list, mut random) = (Memory::default(), List::default(), Random(2));
        let (mut longest, mut fullest) = (0, 0);
        for _ in 0..150_000 {
            memory.now += random.below(50);
            list.lapse(memory.now, period);
            let cost = 1 + random.below(3);
            let line = format!("RL.SLIDING k {LIMIT} {} COST {cost}", Span(period));
            let [limited, _, remaining, ..] = memory.run(&line).five();
            if limited == 0 {
                list.take(memory.now, cost);
            }
            assert!(list.units + remaining as u64 <= LIMIT, "at {}", memory.now);
            assert!(size(&memory) < LARGEST_VALUE);
            (longest, fullest) = (longest.max(list.entries.len()), fullest.max(list.units));
        }
        assert!(longest > 2 * EXACT_ENTRIES, "the run must leave the exact range");
        assert_eq!(fullest, LIMIT, "the whole limit can still be had");
    }
}

/// Each longer period keeps all the entries so far, and makes room on its grid for more.
#[test]
fn ever_longer_periods_keep_the_value_small() {
    const LIMIT: u64 = 1_000_000;
    let (mut memory, mut list) = (Memory::default(), List::default());
    for period in (0..10).map(|step| SECOND << (2 * step)) {
        let line = format!("RL.SLIDING k {LIMIT} {}", Span(period));
        for _ in 0..7_000 {
            let [limited, _, remaining, ..] = memory.run(&line).five();
            list.lapse(memory.now, period);
            list.take(memory.now, 1);
            assert_eq!(limited, 0);
            assert!(list.units + remaining as u64 <= LIMIT, "{line} at {}", memory.now);
            assert!(size(&memory) < LARGEST_VALUE, "{line}");
            memory.now += period / EXACT_ENTRIES as u64;
        }
    }
    assert_eq!(list.entries.len(), 70_000, "no entry may lapse, or the run proves little");
}

#[test]
fn an_entry_rounded_up_for_a_long_period_does_not_hold_back_a_short_one() {
    let mut memory = Memory::default();
    for _ in 0..10_001 {
        memory.now += 1;
        memory.run("RL.SLIDING k 100000 30d");
    }
    memory.check("RL.SLIDING k 10 1s", "1 10 0 1000 1001");
    memory.now += 5_000_000;
    memory.check("RL.SLIDING k 10 1s COST 10", "0 10 0 0 1000");
}
