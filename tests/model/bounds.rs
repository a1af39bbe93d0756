//! A key that is full of meters, receipts or tickets, which short scripts never make it.

use std::collections::BTreeSet;

use crate::call::{MILLISECOND, Span, entries, number, status};
use crate::runner::seeded;
use support::{Memory, SECOND, Session};

const METERS: u64 = 30;
const RECEIPTS: u64 = 10_000;
const TICKETS: u64 = 8_000;

#[test]
fn no_live_meter_is_dropped_for_another() {
    let (mut memory, mut random) = (Memory::default(), seeded());
    // When each route's only unit lapses. Each route has a period, and so a meter, of its own.
    let mut lapses = [0; 2 * METERS as usize];
    let (mut errors, mut refusals) = (0, 0);
    for _ in 0..5_000 {
        memory.now += random.below(SECOND);
        let route = random.below(2 * METERS) as usize;
        let period = (10 + route as u64) * SECOND;
        let line = format!("RL.TAKE k 'SLIDING 1 {}'", Span(period));
        let live = lapses.iter().filter(|lapses| memory.now < **lapses).count() as u64;
        if memory.now < lapses[route] {
            let wait = (lapses[route] - memory.now).div_ceil(MILLISECOND);
            memory.check(&line, &format!("1 1 0 {wait} {wait}"));
            refusals += 1;
        } else if live == METERS {
            memory.check_error(&line, "more keys");
            errors += 1;
        } else {
            memory.check(&line, &format!("0 1 0 0 {}", period / MILLISECOND));
            lapses[route] = memory.now + period;
        }
    }
    assert!(errors > 100 && refusals > 100, "{errors} errors and {refusals} refusals");
}

/// Of the ids in `ids`, those that the key still has a receipt for.
fn known(memory: &mut Memory, ids: impl IntoIterator<Item = u64>) -> BTreeSet<u64> {
    let has_receipt = |id: &u64| {
        let reply = memory.run(&format!("RL.TAKE k '{QUOTA}' ID {id} PEEK VERBOSE"));
        ["repeated", "settled"].contains(&&*status(&reply)) || reply.field("limited").integer() == 1
    };
    ids.into_iter().filter(has_receipt).collect()
}

const QUOTA: &str = "FIXED 1000000 1d";

#[test]
fn a_full_key_drops_settled_receipts_and_then_those_that_lapse_soonest() {
    let (mut memory, mut random) = (Memory::default(), seeded());
    let take = |memory: &mut Memory, plan: &str, options: String| {
        memory.now += MILLISECOND;
        let line = format!("RL.TAKE k '{plan}' {options}");
        assert_eq!(memory.run(&line).five()[0], 0, "{line}");
    };
    // Of each hundred ids, the first has a lease and the second a ticket, and they lapse first.
    // Then come ten that lapse soon, and the rest last for hours.
    take(&mut memory, "GCRA 1 1s OF slow", "COST slow=400 FORCE".into());
    for id in 0..RECEIPTS {
        let (plan, options) = match id % 100 {
            0 => (format!("{QUOTA}, LEASE 1000 10m"), "KEEP 1s".into()),
            1 => (format!("{QUOTA}, GCRA 1 1s OF slow"), "KEEP 1s COST slow=1 RESERVE 1h".into()),
            2..12 => (QUOTA.into(), "KEEP 30m".into()),
            _ => (QUOTA.into(), format!("KEEP {}m", 120 + random.below(600))),
        };
        take(&mut memory, &plan, format!("ID {id} {options}"));
    }
    let of_kind = |kinds: std::ops::Range<u64>| -> Vec<u64> {
        (0..RECEIPTS).filter(|id| kinds.contains(&(id % 100))).collect()
    };
    let settled = of_kind(50..55);
    for id in &settled {
        take(&mut memory, QUOTA, format!("SETTLE {id}"));
    }
    let mut kept: BTreeSet<_> = (0..RECEIPTS).collect();
    assert_eq!(known(&mut memory, 0..RECEIPTS), kept);

    let mut new_ids = RECEIPTS..;
    let mut add = |memory: &mut Memory, count: usize| {
        for id in new_ids.by_ref().take(count) {
            take(memory, QUOTA, format!("ID {id} KEEP 1d"));
            assert_eq!(known(memory, [id]).len(), 1, "a new receipt is kept");
        }
        assert_eq!(number(&memory.run("RL.INSPECT k VERBOSE"), "receipts"), RECEIPTS);
    };
    for dropped in [&settled[..1], &settled[1..77], &settled[77..], &of_kind(2..12)] {
        add(&mut memory, dropped.len());
        kept.retain(|id| !dropped.contains(id));
        let found = known(&mut memory, 0..RECEIPTS);
        let wrong: Vec<_> = found.symmetric_difference(&kept).collect();
        assert!(wrong.is_empty(), "after {} more, these are wrong: {wrong:?}", dropped.len());
    }
    add(&mut memory, 2 * RECEIPTS as usize);
    assert_eq!(Vec::from_iter(known(&mut memory, 0..RECEIPTS)), of_kind(0..2));
}

#[test]
fn a_full_key_knows_the_newest_of_receipts_that_are_alike() {
    let mut memory = Memory::default();
    for id in 0..2 * RECEIPTS + 77 {
        // Receipts lapse on whole seconds, so one that is a second older lapses sooner.
        memory.now += 10 * MILLISECOND;
        let reply = memory.run(&format!("RL.TAKE k '{QUOTA}' ID {id} KEEP 1h VERBOSE"));
        assert_eq!(status(&reply), "allowed", "{id}");
        let recent = BTreeSet::from([id.saturating_sub(RECEIPTS - 200), id - id % 23]);
        assert_eq!(known(&mut memory, recent.clone()), recent, "after {id}");
        assert!(known(&mut memory, id.checked_sub(RECEIPTS + 200)).is_empty(), "after {id}");
    }
}

/// Books far past the tickets that a key holds, cancels some anywhere in the queue, and lets time
/// pass. Returns the turns that stand, in the order of their booking.
fn turns_of_a_long_queue(rule: &str) -> Vec<u64> {
    let (mut memory, mut random) = (Memory::default(), seeded());
    let mut turns = Vec::<Option<u64>>::new();
    let mut longest = 0;
    for id in 0..3 * TICKETS {
        if id > 2 * TICKETS && random.below(4) == 0 {
            memory.now += random.below(8) * SECOND;
        }
        let line = format!("RL.TAKE k '{rule}' RESERVE 1d ID {id} KEEP 1s");
        let [limited, _, _, wait, _] = memory.run(&line).five();
        assert_eq!(limited, 0, "{line}");
        turns.push(Some(memory.now + wait as u64 * MILLISECOND));
        if random.below(100) == 0 {
            let backs = [0, 0, 1, random.below(id + 1)];
            let other = id.saturating_sub(*random.pick(&backs));
            if turns[other as usize].is_some_and(|turn| memory.now < turn)
                && memory.run(&format!("RL.TAKE k '{rule}' CANCEL {other}")).five()[0] == 0
            {
                turns[other as usize] = None;
            }
            let state = memory.run("RL.INSPECT k VERBOSE");
            let last_turn =
                entries(&state, "meters").iter().map(|meter| number(meter, "last_turn_ms"));
            longest = last_turn.fold(longest, u64::max);
        }
    }
    assert!(longest > 2 * TICKETS * 1_000 * 9 / 10, "{rule} booked only {longest} ms ahead");
    turns.into_iter().flatten().collect()
}

#[test]
fn a_queue_past_the_most_tickets_keeps_its_promise() {
    let rules = ["GCRA 1 1s", "TOKEN 1 1 1s", "SLIDING 1 1s", "FIXED 1 1s", "FIXED 1 1s ALIGNED"];
    for rule in rules {
        let turns = turns_of_a_long_queue(rule);
        let gaps: Vec<_> = turns.windows(2).map(|pair| pair[1] as i64 - pair[0] as i64).collect();
        let early = gaps.iter().position(|gap| *gap < SECOND as i64);
        assert_eq!(early, None, "{rule} handed out a turn twice, or out of order");
        // Only a cancelled turn is lost.
        let lost: i64 = gaps.iter().map(|gap| gap / SECOND as i64 - 1).sum();
        assert!(lost as u64 <= 3 * TICKETS - turns.len() as u64, "{rule} lost {lost} turns");
    }
}
