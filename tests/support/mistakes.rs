//! Calls with typing mistakes and values with damage, for the seeded tests and for `fuzz/`.

use crate::reply::{Reply, split};

/// A source of choices: a seeded generator, or a fuzzer's input.
pub trait Dice {
    /// A number below `bound`, which is at most 256.
    fn roll(&mut self, bound: usize) -> usize;

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.roll(choices.len())]
    }

    fn noise(&mut self) -> Vec<u8> {
        (0..self.roll(24)).map(|_| self.roll(256) as u8).collect()
    }
}

/// What the calls below need as `ratelimit.policies`.
pub const POLICIES: &str = "free: GCRA 3 1s; login: SLIDING 5 15m BAN 1h; trial: FIXED 2 1d SHADOW; \
    pro: GCRA 500 1m, SLIDING 2000 1m OF tokens, FIXED 1000 1mo, LEASE 50 10m";

/// A good call that leaves each kind of state in the key `k`. See [`numbered`] for `job`.
pub const WRITES: &[&str] = &[
    "RL.GCRA k 10 1m BURST 20 COST 3",
    "RL.GCRA k 3 1s COST 50 FORCE",
    "RL.GCRA k 1 1m BAN 1h",
    "RL.FIXED k 10 1m COST 2",
    "RL.FIXED k 10 1w ALIGNED COST 30 FORCE",
    "RL.FIXED k 10 1mo TZ Europe/Paris",
    "RL.FIXED k 2 1m RENEW",
    "RL.SLIDING k 1000 1m LOG",
    "RL.SLIDING k 5 1h COST 300 FORCE",
    "RL.SLIDING k 10 1m COUNTER COST 2",
    "RL.SLIDING k 10 1m COUNTER COST 30 FORCE",
    "RL.TOKEN k 10 2 1s COST 4",
    "RL.TOKEN k 2 1 1m COST 2 RESERVE 1h",
    "RL.LEAKY k 10 3 1m COST 2",
    "RL.TAKE k 'GCRA 10 1s, FIXED 100 1d ALIGNED, SLIDING 50 1h COUNTER'",
    "RL.TAKE k '2/minute, TOKEN 3 1 1s' RESERVE 1h",
    "RL.TAKE k 'FIXED 2 1s BAN 1m ESCALATE 1h, 5/quarter' ANCHOR 2026-01-31",
    "RL.TAKE k pro COST tokens=30 ID job",
    "RL.GCRA k 2 1s RESERVE 1m ID job KEEP 1h",
    "RL.SLIDING k 100 1m COST 3 ID job UPTO",
    "RL.FIXED k 2 1mo ANCHOR 2026-01-31 RESERVE 365d",
    "RL.FIXED k 3 1h CREDIT WARN 30% 100% COST 2 ID job",
    "RL.TAKE k 'api: GCRA 9 1s, FIXED 40 1d OF tokens CREDIT' COST tokens=30 ID job RESERVE 9d",
    "RL.ACQUIRE k 3 1m ann",
    "RL.ACQUIRE k 3 1h bob",
    "CL.THROTTLE k 15 30 60 2",
];

/// Good calls of the commands that change what the key `k` knows of its customer.
pub const CUSTOMERS: &[&str] = &[
    "RL.ASSIGN k api 'FIXED 2 1mo CREDIT WARN 50%' ANCHOR 2026-01-20",
    "RL.ASSIGN k pro '1/s, 2/m, 3/h, 4/d, 5/w, 6/2s, 7/2m, LEASE 2 1m' FOR 1h",
    "RL.UNASSIGN k api",
    "RL.UNASSIGN k pro TEMPORARY",
    "RL.GRANT k order 5",
    "RL.GRANT k trial 3 FOR 2s",
    "RL.GRANT k job tokens=100",
    "RL.REVOKE k order",
    "RL.RESET k",
];

const OTHERS: &[&str] = &[
    "RL.GCRA k 10 1m COST 2 REFUND",
    "RL.GCRA k 1 1s BLOCK 5s",
    "RL.FIXED k 10 1m COST 2 REFUND 1s",
    "RL.SLIDING k 1000 1m COST 2 REFUND 1ms",
    "RL.SLIDING k 2 1m PEEK",
    "RL.SLIDING k 10 1m COUNTER REFUND 1s",
    "RL.TOKEN k 10 2 1s REFUND",
    "RL.LEAKY k 10 3 1m SHADOW RESERVE 10s",
    "RL.CHECK k free 1 j login 2",
    "RL.CHECK k 'SLIDING 1000 1m' 1 j 'TOKEN 5 1 1s' 2 i trial 1 FORCE",
    "RL.CHECK_RO k 'FIXED 10 1d TZ UTC' 1",
    "RL.CHECK k pro tokens=5 j free 1 'ID job VERBOSE'",
    "RL.CHECK k pro 1 j free 1 SETTLE job",
    "RL.TAKE k pro COST 2,tokens=7 SETTLE job",
    "RL.TAKE k pro COST tokens=900 ID other BLOCK 1m VERBOSE",
    "RL.TAKE k 'LEASE 2 1s' CANCEL job",
    "RL.GCRA k 2 1s CANCEL job",
    "RL.TAKE k pro EXTEND job KEEP 1h",
    "RL.TAKE k api COST 4 UPTO VERBOSE",
    "RL.TAKE k 'api: 9/minute, 100/day' BRIEF",
    "RL.TAKE k 'api: free: 9/minute'",
    "RL.GCRA k 0 1m SHADOW ID job",
    "RL.FIXED k 0 1h CREDIT COST 9 SETTLE job",
    "RL.LEAKY k 10 30 1m",
    "RL.MTAKE 'api: 3/s; 5/day' k j",
    "RL.GCRA k 2 1m BURST 4 OF tokens SHADOW COST tokens=3",
    "RL.SLIDING k 100 1m COST 1 SETTLE job",
    "RL.SLIDING k 3 1m FORCE",
    "RL.MTAKE '3/s, 5/day' k j k",
    "RL.BAN k 2s",
    "RL.UNBAN k",
    "RL.INSPECT k VERBOSE",
    "RL.RELEASE k ann",
    "CL.THROTTLE k 15 30 60 -1",
    "RL.INSPECT k",
    "RL.TOP 5 ALLOWED",
    "RL.USAGE -1m now 1s POLICY free",
    "RL.EVENTS $ TYPE banned,limited MATCH k* COUNT 5 VERBOSE",
];

/// Words that belong somewhere else, and numbers at and past each bound.
const STRAYS: &str = "k j '' ' ' 0 1 2 -1 +1 255 256 65536 100000 100001 0.5 . 1e3 nan inf 0x10 \
    999999999999999 1000000000000000 1000000000000001 9223372036854775807 -9223372036854775808 \
    18446744073709551615 18446744073709551616 0ms 1ms 0.0004 1.001ms 1s 1M 1mo 2mo 1d 1w 3650d 3651d \
    BURST COST BAN SHADOW PEEK FORCE REFUND RESERVE BLOCK ALIGNED TZ RENEW LOG COUNTER MATCH COUNT \
    OF ESCALATE ID KEEP ANCHOR BRIEF VERBOSE UPTO SETTLE CANCEL LEASE TYPE job tokens=1e15 1,tokens=0 , \
    2026-02-28 9999-12-31 +08:00 10y unlimited 100/minute pro 'LEASE 1000 3650d' '1/1ms, 1/3650d' \
    EXTEND CREDIT WARN 0% 80% 100% 101% % FOR TEMPORARY api api: 'api: 1/s' 'FIXED 0 1d CREDIT' ; \
    POLICY UTC Pacific/Apia Nowhere/Land free login now -1h $ * [ \\ %s%n \u{100} \0 \r\n \
    'GCRA 1000000000000000 1ms' 'LEAKY 1 1 3650d' 'FIXED 0 1s' 'SLIDING 1' 'GCRA 1 1s PEEK'";

/// States of format version 1, which no call writes now: a bucket in debt, counters, a log and a ban.
pub const VERSION_1: &[&str] = &[
    "c147 00809828176506 000000000000e0010000000000 05000000000000",
    "c143 809dc42c176506 00879303000000 05000000000000 0a000000000000",
    "c14c 0089d528176506 05000000000000 00000000000000 0089d528176506 00000000000000 0000 0500 01 04 01 \
     0089d528 04  00809828 00  40c2a728 01  8004b728 02  c046c628 03  00000000 00  00000000 00",
    "c142 00242cff176506",
];

/// Spaces are ignored, and `00*12` stands for twelve such bytes.
pub fn from_hex(hex: &str) -> Vec<u8> {
    let field = |field: &str| match field.split_once('*') {
        Some((byte, times)) => byte.repeat(times.parse().expect("a count")),
        None => field.into(),
    };
    let digits: String = hex.split_whitespace().map(field).collect();
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).expect("hex digits");
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// The `number`th call of a run of `write`. The first has the id `job`, and each later one its own.
pub fn numbered(write: &str, number: usize) -> String {
    if number == 0 { write.into() } else { write.replace("job", &number.to_string()) }
}

pub type Words = Vec<Vec<u8>>;

/// Any command of the module, with up to three mistakes in its arguments.
pub fn mistyped_call(dice: &mut impl Dice) -> Words {
    let calls = dice.one_of(&[WRITES, WRITES, OTHERS, OTHERS, CUSTOMERS]);
    let mut words: Words = split(dice.one_of(calls)).into_iter().map(Vec::from).collect();
    for _ in 0..dice.one_of(&[0, 1, 1, 2, 3]) {
        let place = 1 + dice.roll(words.len());
        let stray =
            if dice.roll(8) == 0 { dice.noise() } else { dice.one_of(&split(STRAYS)).into() };
        match dice.roll(6) {
            _ if place == words.len() => words.push(stray),
            0 => words.insert(place, stray),
            1 => drop(words.remove(place)),
            2 => damage(&mut words[place], dice),
            _ => words[place] = stray,
        }
    }
    words
}

/// Cuts `bytes` short, lengthens them, or overwrites some.
pub fn damage(bytes: &mut Vec<u8>, dice: &mut impl Dice) {
    let place = dice.roll(256) % (bytes.len() + 1);
    match dice.roll(6) {
        _ if place == bytes.len() => bytes.extend(dice.noise()),
        0 => bytes.truncate(place),
        1 => {
            let (extreme, len) = (dice.one_of(&[0, 0xFF]), 1 + dice.roll(7));
            bytes[place..].iter_mut().take(len).for_each(|byte| *byte = extreme);
        }
        2 => bytes[place] ^= 1 << dice.roll(8),
        _ => bytes[place] = dice.roll(256) as u8,
    }
}

/// Whatever went in, an error is one short printable line with a known code, and no panic's.
#[track_caller]
pub fn check_is_civil(reply: &Reply) {
    if let Reply::Error(text) = reply {
        assert!(text.starts_with("ERR ") || text.starts_with("WRONGTYPE "), "{text}");
        assert!(text.len() < 600 && text.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{text}");
        assert!(!text.contains("internal error"), "{text}");
    }
}

/// An account has no expiry exactly while it has a lasting assignment, or credit that never lapses.
/// `state` is from `RL.INSPECT key VERBOSE`.
#[track_caller]
pub fn check_expiry(state: &Reply) {
    if *state == Reply::Null {
        return;
    }
    let lasts = |part: &Reply| part.field("ttl_ms").integer() == -1;
    let is_credit = |grant: &Reply| lasts(grant) && grant.field("left").integer() > 0;
    let must_last = state.field("assignments").items().iter().any(lasts)
        || state.field("grants").items().iter().any(is_credit);
    assert_eq!(lasts(state), must_last, "{state}");
}

/// Whether `value` may hold assignments or grants. Damage can make those last for ever.
pub fn may_last(value: &[u8]) -> bool {
    const CODES: [u8; 2] = [0xBF, 0xCF];
    CODES.iter().any(|code| value.contains(code))
}
