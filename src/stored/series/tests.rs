use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::stored::{Head, WriteKind};

#[test]
fn the_search_finds_every_boundary() {
    for (start, end) in [(0, 0), (0, 1), (3, 4), (5, 70)] {
        for boundary in start..=end {
            assert_eq!(first_where(start..end, |index| index >= boundary), boundary);
        }
    }
}

fn open(value: &[u8]) -> Series<'_> {
    match Head::of(value) {
        Some(Ok(Head::Account(mut fields))) => Series::read(&mut fields, true).unwrap(),
        _ => Series::new(Span::ZERO, 0, true),
    }
}

fn store(series: &Series, old: &[u8]) -> (Vec<u8>, WriteKind) {
    let mut draft = Draft::default();
    draft.begin(old.len(), false);
    series.write(MAX_ENTRIES, &mut draft).unwrap();
    let kind = draft.finish(old).unwrap();
    let mut value = if kind == WriteKind::Whole { draft.head.clone() } else { old.to_vec() };
    for (offset, bytes) in draft.runs().chain([(0, &draft.head[..])]) {
        if kind == WriteKind::Patches {
            value[offset..][..bytes.len()].copy_from_slice(bytes);
        }
    }
    (value, kind)
}

/// Times and totals wrap round and widen, and the ring wraps, grows, shrinks and is cut into blocks.
#[test]
fn a_stored_series_behaves_as_a_plain_list() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut below = |end: usize| random.next_u64() % end.max(1) as u64;
    let (mut value, mut list, mut in_blocks, mut patched) =
        (vec![], Vec::<(u64, u64)>::new(), 0, 0);
    for step in 0..20_000 {
        let (mut series, index) = (open(&value), below(list.len()) as usize);
        match below(if list.is_empty() { 1 } else { 100 }) {
            choice @ ..70 => {
                let at = if choice < 60 { 20 * step } else { list[index].0 + below(3) };
                let units = 1 + below(300);
                series.add(Entry { at: Instant::from_micros(at), units, extra: [at % 7, 0] });
                match list.binary_search_by_key(&at, |entry| entry.0) {
                    Ok(same) => list[same].1 += units,
                    Err(place) => list.insert(place, (at, units)),
                }
            }
            ..90 => {
                let units = below(600).min(list[index].1);
                list[index].1 -= units;
                series.remove(units, index + 1);
            }
            _ => {
                let count = index.min(if step % 4_000 > 3_900 { 999 } else { 5 });
                let dropped: u64 = list.drain(..count).map(|entry| entry.1).sum();
                assert_eq!(series.drop_before(count), dropped);
            }
        }
        while list.pop_if(|entry| entry.1 == 0).is_some() {}
        let (stored, kind) = store(&series, &value);
        value = stored;

        let series = open(&value);
        in_blocks += usize::from(series.first_block.is_some() && series.len() > 3 * BLOCK_ROWS);
        patched += usize::from(kind == WriteKind::Patches);
        let read = (0..series.len()).map(|index| series.entry(index));
        let expected = list.iter().map(|(at, units)| (*at, *units, at % 7));
        assert!(read.map(|e| (e.at.micros(), e.units, e.extra[0])).eq(expected), "step {step}");
        let before = |index| list[..index].iter().map(|entry| entry.1).sum::<u64>();
        assert_eq!(series.units(), before(list.len()));
        if series.units() > 0 {
            let nth = 1 + below(series.units() as usize);
            let holder = series.holding(nth);
            assert!((series.sum(0..holder) + 1..=before(holder + 1)).contains(&nth));
        }
    }
    assert!(in_blocks > 5_000 && patched > 15_000, "{in_blocks} in blocks, {patched} patched");
}
