//! What earlier releases wrote. Every later one must open it, so no row here may ever change.

use super::Golden;

const LOG: &str = "RL.SLIDING k 10 1m";

/// As release 0.1 wrote them.
pub const VERSION_1_FORMATS: &[Golden] = &[
    Golden {
        history: &[(0.0, "RL.GCRA k 10 1m COST 3"), (1.0, "RL.GCRA k 10 1m")],
        hex: "c147 40c2a728176506 aaaaaaaaaaaa7a000000000000",
        reading: ("RL.GCRA k 10 1m COST 7", "1 10 6 5000 23000"),
    },
    Golden {
        history: &[(0.0, "RL.GCRA k 10 1m COST 15 FORCE")],
        hex: "c147 00809828176506 000000000000e0010000000000 05000000000000",
        reading: ("RL.GCRA k 1 1s", "1 1 0 6000 6000"),
    },
    Golden {
        history: &[(0.0, "RL.LEAKY k 5 1 1s COST 2")],
        hex: "c151 00809828176506 00000000000040000000000000",
        reading: ("RL.LEAKY k 5 1 1s", "0 5 2 2000 3000"),
    },
    Golden {
        history: &[(0.0, "RL.FIXED k 10 1m COST 2"), (9.0, "RL.FIXED k 10 1m")],
        hex: "c146 00809828176506 03000000000000",
        reading: ("RL.FIXED k 10 1m", "0 10 6 0 51000"),
    },
    Golden {
        history: &[(0.0, "RL.FIXED k 10 1m COST 15 FORCE")],
        hex: "c146 00809828176506 0f000000000000 05000000000000",
        reading: ("RL.FIXED k 2 1m COST 6 REFUND", "0 2 1 0 60000"),
    },
    Golden {
        history: &[(0.0, "RL.TOKEN k 20 5 15 COST 8"), (20.0, "RL.TOKEN k 20 5 15")],
        hex: "c154 c0617d29176506 04000000000000",
        reading: ("RL.TOKEN k 20 5 15", "0 20 15 0 10000"),
    },
    Golden {
        history: &[
            (0.0, "RL.SLIDING k 20 1m COUNTER COST 10"),
            (70.0, "RL.SLIDING k 20 1m COUNTER COST 5"),
        ],
        hex: "c143 809dc42c176506 00879303000000 05000000000000 0a000000000000",
        reading: ("RL.SLIDING k 20 1m COUNTER", "0 20 5 0 110000"),
    },
    Golden {
        history: &[(0.0, "RL.SLIDING k 10 1m COST 2"), (1.0, "RL.SLIDING k 10 1m COST 3")],
        hex: "c14c 40c2a728176506 05000000000000 00000000000000 40c2a728176506 00000000000000 \
              0000 0200 00 04 01  00809828 00  40c2a728 02  00000000 00",
        reading: ("RL.SLIDING k 10 1m COST 7", "1 10 5 59000 60000"),
    },
    Golden {
        history: &[(0.0, LOG), (1.0, LOG), (2.0, LOG), (3.0, LOG), (4.0, LOG)],
        hex: "c14c 0089d528176506 05000000000000 00000000000000 0089d528176506 00000000000000 \
              0000 0500 01 04 01  0089d528 04 \
              00809828 00  40c2a728 01  8004b728 02  c046c628 03  00000000 00  00000000 00",
        reading: ("RL.SLIDING k 10 1m COST 8", "1 10 5 58000 60000"),
    },
    Golden {
        history: &[(0.0, "RL.GCRA k 1 1m"), (0.0, "RL.GCRA k 1 1m BAN 1h")],
        hex: "c142 00242cff176506",
        reading: ("RL.FIXED k 9 1s", "1 9 0 3600000 3600000"),
    },
];

const PLAN: &str = "RL.TAKE k 'GCRA 10 1s, FIXED 100 1h' COST 3";
const IN_FLIGHT: &str = "RL.TAKE k 'FIXED 900 1m OF tokens, LEASE 2 30s' COST tokens=300 ID a";

/// As release 0.2 wrote them: each kind of meter, and each other record.
pub const VERSION_2_FORMATS: &[Golden] = &[
    Golden {
        history: &[(0.0, PLAN)],
        hex: "c141  01 05 14 00809828176506 c08db701  02 07 c801 03 00809828176506  0f  00",
        reading: (PLAN, "0 10 4 0 600"),
    },
    Golden {
        history: &[(0.0, "RL.LEAKY k 5 1 1s COST 2")],
        hex: "c141  06 05 0b01 00809828176506 80897a",
        reading: ("RL.LEAKY k 5 1 1s", "0 5 2 2000 3000"),
    },
    Golden {
        history: &[(0.0, "RL.TAKE k 'TOKEN 20 5 15s, SLIDING 20 1m COUNTER SHADOW' COST 8")],
        hex: "c141  05 3d 2905 00809828176506 08  14 06 28 00809828176506 08 00  0f  000000",
        reading: ("RL.SLIDING k 20 1m COUNTER SHADOW", "0 20 11 0 120000"),
    },
    Golden {
        history: &[(
            0.0,
            "RL.TAKE k 'FIXED 9 1h ALIGNED, FIXED 8 1h RENEW, FIXED 7 1d TZ Asia/Tokyo'",
        )],
        hex: "c141  02 0407 12 01 00809828176506  02 0807 10 01 00809828176506 03 \
              02 0c636aa7ae6e 0e 01 bf887a 63  0f  000000",
        reading: ("RL.FIXED k 7 1d TZ Asia/Tokyo", "0 7 5 0 25200000"),
    },
    Golden {
        history: &[(0.0, "RL.TAKE k '9/year, 8/month TZ +08:00' ANCHOR 2026-01-31")],
        hex: "c141  02 100c 12 01 838378 e39102  02 1401ccf69867 10 01 a3fd79 a317  0f  0000",
        reading: ("RL.TAKE k '8/month TZ +08:00'", "0 8 6 0 1324800000"),
    },
    Golden {
        history: &[(0.0, "RL.SLIDING k 10 1m COST 2"), (1.0, "RL.SLIDING k 10 1m COST 3")],
        hex: "c150 3b0000 2400  03 06 14 40c2a728176506 00  05 00 40c2a728176506 00 02 00 14  2b0000 0f0000 \
              000000000000  00809828 00  40c2a728 02  00000000 00  00",
        reading: ("RL.SLIDING k 10 1m COST 7", "1 10 5 59000 60000"),
    },
    Golden {
        history: &[(0.0, "RL.FIXED k 100 1m COST 50"), (0.0, "RL.FIXED k 10 1m FORCE")],
        hex: "c141  02 06  00 c801 33 00809828176506  14 0b 00809828176506  000000000000",
        reading: ("RL.FIXED k 100 1m", "0 100 48 0 60000"),
    },
    Golden {
        history: &[(0.0, "RL.FIXED k 1 1m"), (0.0, "RL.FIXED k 1 1m RESERVE 1m")],
        hex: "c141  42 06 00072c2c176506 03  02 01 00072c2c176506  00",
        reading: ("RL.FIXED k 1 1m", "1 1 0 120000 120000"),
    },
    Golden {
        history: &[(0.0, "RL.GCRA k 1 1m"), (0.0, "RL.GCRA k 1 1m BAN 1h ESCALATE 1d")],
        hex: "c141  01 06 02 00809828176506 808ece1c  0f  1f 00242cff176506 01 63  000000",
        reading: ("RL.FIXED k 9 1s", "1 9 0 3600000 3600000"),
    },
    Golden {
        history: &[(0.0, IN_FLIGHT)],
        hex: "c150 ce0000 5100  a2 06 06746f6b656e73 00 880e ac02 00809828176506  0f \
              2f 00809828176506 580000 2d0000  3f 00809828176506 2c010000 09 02 00 01 850000 480000 \
              0000000000000000000000000000000000000000000000 \
              13189bb8d2487440 8043622a176506 000000000000000000000000000000000000000000000000000000000000 \
              13189bb8d2487440 00809828176506 58a693d600 01 2d01 \
              00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000 \
              130000 00",
        reading: (IN_FLIGHT, "0 2 1 0 30000"),
    },
];

/// A version 1 bucket inside an account, as release 0.2 wrote it.
pub const CARRIED: &str = "c150 450000 2000  02 05 0a 01 00809828176506  4f 80caf52d176506 270000 1d0000 \
    00000000000000  c147 00809828176506 000000000000e0010000000000 05000000000000  00";
