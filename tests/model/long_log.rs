//! The sliding log at sizes that short scripts never reach.

use std::collections::VecDeque;

use crate::call::{MILLISECOND, Span};
use crate::runner::seeded;
use support::{Memory, Random, SECOND, Session};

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

    /// Takes units out of the entry of that very time, if it is still there.
    fn lower(&mut self, time: u64, surplus: u64) {
        if let Ok(index) = self.entries.binary_search_by_key(&time, |(time, _)| *time) {
            let share = surplus.min(self.entries[index].1);
            self.entries[index].1 -= share;
            self.units -= share;
            if self.entries[index].1 == 0 {
                self.entries.remove(index);
            }
        }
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

/// A call that has been charged and not yet settled.
struct Job {
    id: u64,
    time: u64,
    estimate: u64,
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
        self.take_with(cost, "");
    }

    /// Tells whether the call passed.
    fn take_with(&mut self, cost: u64, options: &str) -> bool {
        let wait = self.list.wait_for(Self::LIMIT - cost, self.memory.now, Self::PERIOD);
        if wait == 0 {
            self.list.take(self.memory.now, cost);
        }
        self.expect(&format!("COST {cost} {options}"), wait);
        wait == 0
    }

    fn settle(&mut self, Job { id, time, estimate }: Job, cost: u64) {
        match estimate.checked_sub(cost) {
            Some(surplus) => self.list.lower(time, surplus),
            None => self.list.take(self.memory.now, cost - estimate),
        }
        self.expect(&format!("COST {cost} SETTLE {id}"), 0);
    }

    fn refund(&mut self, cost: u64, age: Option<u64>) {
        self.list.refund(self.memory.now - age.unwrap_or(0), cost);
        let age = age.map(|age| Span(age).to_string()).unwrap_or_default();
        self.expect(&format!("COST {cost} REFUND {age}"), 0);
    }

    fn expect(&mut self, options: &str, wait: u64) {
        let (limit, period, now) = (Self::LIMIT, Self::PERIOD, self.memory.now);
        let full = self.list.entries.back().map_or(now, |(time, _)| time + period);
        let (remaining, reset) =
            (limit.saturating_sub(self.list.units), (full - now).div_ceil(MILLISECOND));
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

/// Each settlement changes an entry far from both ends, and each refusal's wait adds up many.
#[test]
fn exact_while_thousands_of_jobs_are_settled_in_any_order() {
    let (mut pair, mut random, mut jobs) = (Pair::default(), seeded(), Vec::new());
    let (mut ids, mut longest, mut in_the_middle, mut refused) = (0.., 0, 0, 0);
    for (calls, in_flight, gap) in [(25_000, 4_000, 1), (3_000, 50, 20), (12_000, 2_000, 2)] {
        for id in ids.by_ref().take(calls) {
            pair.advance(1_100 + random.below(gap * MILLISECOND));
            let (time, estimate) = (pair.memory.now, 1 + random.below(7));
            if pair.take_with(estimate, &format!("ID {id} KEEP 1h")) {
                jobs.push(Job { id, time, estimate });
            }
            // Any sooner it could pass, and leave the jobs no room.
            if id > 4_000 && random.below(20) == 0 {
                refused += u64::from(!pair.take_with(Pair::LIMIT - random.below(10_000), ""));
            }
            while jobs.len() > in_flight {
                let job: Job = jobs.swap_remove(random.below(jobs.len() as u64) as usize);
                let place = pair.list.entries.partition_point(|(time, _)| *time < job.time);
                in_the_middle += u64::from(place > 100 && place + 100 < pair.list.entries.len());
                // Mostly a surplus, but also a cancellation or an overrun.
                let cost = random.below(job.estimate + 2);
                pair.settle(job, cost);
            }
            longest = longest.max(pair.list.entries.len());
        }
    }
    assert!((5_000..EXACT_ENTRIES).contains(&longest), "{longest} entries");
    assert!(in_the_middle > 10_000 && refused > 1_000, "{in_the_middle} and {refused}");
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
