//! The calls that are counted, and the bound on each.

use support::SECOND;

pub const POLICIES: &str = "one: GCRA 100000 1h; \
    three: GCRA 1000 1m, FIXED 100000 1d, FIXED 1000000 1mo; \
    streams: GCRA 1000 1m, LEASE 20 10ms; \
    calls: GCRA 100000 1h; tokens: FIXED 1000000 1h; tenant: TOKEN 500000 100 1m; \
    paced: GCRA 10 1s BURST 1; exact: 10/second; exports: 1/minute OF exports, FIXED 1000000 1mo; \
    quota: FIXED 1000000 1mo; jobs: SLIDING 1000000000 1m OF tokens; topped: FIXED 10 1mo CREDIT";

pub struct Row {
    pub label: &'static str,
    /// `#` stands for a key, `%` for the key's number, `@` for a word that is new each time, and
    /// `&` for one of ten in turn.
    pub call: &'static str,
    /// A second call after each, in which `@` is the word of so many calls ago.
    pub sequel: Option<(&'static str, u64)>,
    /// Calls that are made first, each so many times, while the clock stands still.
    pub set_up: &'static [(&'static str, u64)],
    /// The label of the row that this one is compared with, and the most times that it may cost.
    pub bound: Option<(&'static str, f64)>,
    /// The figures are divided by this.
    pub keys_per_call: u64,
    pub refused: bool,
    /// Calls made on each key before counting.
    pub warm_up: u64,
    /// Microseconds between the calls on one key.
    pub step: u64,
}

const SET: &str = "`SET PX`";
const SET_NEW: &str = "`SET PX`, a new key";
const TEN_RECEIPTS: &str = "a new `ID` on a slow key, with 10 receipts";
const TEN_TICKETS: &str = "booking on a bucket, behind 10 tickets";
const TEN_ON_A_LOG: &str = "booking on a log, behind 10 tickets";
const TEN_EXPORTS: &str = "a call on a quota, past 10 tickets";
const TEN_JOBS: &str = "a job charged and settled on a log, with 10 in flight";

const BOOK_PACED: &str = "RL.TAKE # paced RESERVE 1d";
const BOOK_EXACT: &str = "RL.TAKE # exact RESERVE 1d";
const BOOK_EXPORT: &str = "RL.TAKE # exports COST exports=1 RESERVE 1w";

const fn reference(label: &'static str, call: &'static str) -> Row {
    Row {
        label,
        call,
        sequel: None,
        set_up: &[],
        bound: None,
        keys_per_call: 1,
        refused: false,
        warm_up: 0,
        step: 1_003,
    }
}

const fn row(label: &'static str, call: &'static str, most: f64) -> Row {
    reference(label, call).beside(SET, most)
}

impl Row {
    const fn beside(self, label: &'static str, most: f64) -> Self {
        Self { bound: Some((label, most)), ..self }
    }

    /// Paces the calls so that the key holds so many `entries`, each of which lasts for `seconds`.
    /// Every call then drops one and adds one.
    const fn holding(self, entries: u64, seconds: u64) -> Self {
        Self { warm_up: 2 * entries, step: seconds * SECOND / entries, ..self }
    }

    /// Starts with a queue. Ten turns come due in a second, and as many calls are made.
    const fn after(self, set_up: &'static [(&'static str, u64)]) -> Self {
        Self { set_up, step: SECOND / 10, ..self }
    }

    /// Whether each key's calls are so far apart that the statistics start a new minute for many.
    pub fn is_slow(&self) -> bool {
        self.step > SECOND
    }

    const fn refused(self) -> Self {
        Self { refused: true, ..self }
    }
}

/// The log has 10,000 entries, and the key 10,000 receipts.
const fn jobs(label: &'static str, in_flight: u64) -> Row {
    let sequel = Some(("RL.TAKE # jobs COST tokens=1412 SETTLE @", in_flight));
    Row { sequel, ..reference(label, "RL.TAKE # jobs COST tokens=8000 ID @") }.holding(10_000, 60)
}

pub const ROWS: &[Row] = &[
    reference(SET, "SET # 0123456789abcdef PX 60000"),
    // These two come early, since a heap that other rows have fragmented adds 500 to either.
    reference(SET_NEW, "SET @% 0123456789abcdef PX 60000"),
    reference("`RL.GCRA`, a new key", "RL.GCRA @% 1000 1h").beside(SET_NEW, 1.55),
    reference("`RL.TAKE` of `100/minute`, a new key", "RL.TAKE @% 100/minute")
        .beside(SET_NEW, 1.68),
    row("`RL.TAKE`, a policy of one limit", "RL.TAKE # one", 1.3),
    row("a middleware's call: one limit with `BRIEF`", "RL.TAKE # one BRIEF", 1.56),
    row("one limit with `VERBOSE`", "RL.TAKE # one VERBOSE", 2.84),
    Row {
        set_up: &[("RL.TAKE # quota", 1)],
        ..row("one limit, on a key that has another meter", "RL.TAKE # one", 1.42)
    },
    row("`RL.TAKE`, a policy of three", "RL.TAKE # three", 1.44),
    row("a middleware's call: three limits with `BRIEF`", "RL.TAKE # three BRIEF", 1.75),
    row("three limits with `VERBOSE`", "RL.TAKE # three VERBOSE", 5.03),
    row(
        "`RL.TAKE`, those three written out",
        "RL.TAKE # 'GCRA 1000 1m, FIXED 100000 1d, FIXED 1000000 1mo'",
        1.48,
    ),
    Row {
        keys_per_call: 10,
        ..row("`RL.MTAKE` of ten keys, per key", "RL.MTAKE one a# b# c# d# e# f# g# h# i# j#", 0.83)
    },
    Row {
        warm_up: 50,
        ..row("`RL.TAKE` with a new `ID`, up to 100 receipts", "RL.TAKE # one ID @", 2.42)
    },
    Row {
        warm_up: 50,
        ..row("`RL.TAKE` with `LEASE`, ten holders", "RL.TAKE # streams ID @", 2.87)
    },
    row(TEN_RECEIPTS, "RL.TAKE # one ID @", 2.59).holding(10, 300),
    reference("a new `ID` on a key with 10,000 receipts", "RL.TAKE # one ID @")
        .beside(TEN_RECEIPTS, 3.0)
        .holding(10_000, 300),
    row(TEN_TICKETS, BOOK_PACED, 2.35).after(&[(BOOK_PACED, 11)]),
    reference("the same behind 5,000", BOOK_PACED)
        .beside(TEN_TICKETS, 3.0)
        .after(&[(BOOK_PACED, 5_001)]),
    row(TEN_ON_A_LOG, BOOK_EXACT, 2.32).after(&[(BOOK_EXACT, 20)]),
    reference("the same on a log behind 5,000", BOOK_EXACT)
        .beside(TEN_ON_A_LOG, 3.0)
        .after(&[(BOOK_EXACT, 50_010)]),
    row(TEN_EXPORTS, "RL.TAKE # quota", 3.18).after(&[(BOOK_EXPORT, 11)]),
    reference("the same past 5,000", "RL.TAKE # quota")
        .beside(TEN_EXPORTS, 3.0)
        .after(&[(BOOK_EXPORT, 5_001)]),
    jobs(TEN_JOBS, 10).beside(SET, 9.67),
    jobs("the same with 9,000 in flight", 9_000).beside(TEN_JOBS, 2.0),
    Row {
        set_up: &[
            ("RL.ASSIGN # api topped", 1),
            ("RL.GRANT # order 1000000", 1),
            ("RL.TAKE # api COST 10", 1),
        ],
        ..row("`RL.TAKE`, an assigned policy that draws credit", "RL.TAKE # api", 2.08)
    },
    row("`RL.GCRA`", "RL.GCRA # 1000 1h", 1.36),
    row("`RL.GCRA`, no two expiries alike", "RL.GCRA # 1000 %d", 1.42),
    row("`RL.FIXED`", "RL.FIXED # 1000 1h", 1.35),
    row("`RL.TOKEN`", "RL.TOKEN # 1000 100 1m", 1.42),
    row("`RL.LEAKY`", "RL.LEAKY # 1000 100 1m", 1.5),
    row("`CL.THROTTLE`", "CL.THROTTLE # 1000 100 60", 1.3),
    row("`RL.SLIDING COUNTER`", "RL.SLIDING # 1000 1h COUNTER", 1.44),
    row("`RL.SLIDING`, 10 a minute", "RL.SLIDING # 10 1m", 1.76).holding(10, 60),
    row("`RL.SLIDING`, 10,000 a minute", "RL.SLIDING # 10000 1m", 1.84).holding(10_000, 60),
    row("`RL.SLIDING`, 10,000 a day", "RL.SLIDING # 10000 1d", 2.18).holding(10_000, 86_400),
    row("`RL.GCRA`, refused", "RL.GCRA # 1 1h", 0.97).refused(),
    row("`RL.SLIDING`, refused", "RL.SLIDING # 1 1h", 1.12).refused(),
    row("`RL.LEAKY`, refused", "RL.LEAKY # 1 1 1h", 1.07).refused(),
    row("`RL.CHECK` of three keys", "RL.CHECK a# calls 1 b# tokens 100 c# tenant 1", 3.95),
    Row { warm_up: 10, ..row("`RL.ACQUIRE`, ten holders", "RL.ACQUIRE # 20 1m holder&", 3.43) },
    row("`RL.ACQUIRE`, in place of a lapsed holder", "RL.ACQUIRE # 20 10s @", 4.76).holding(10, 10),
];
