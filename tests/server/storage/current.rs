//! What this version writes. Once it is released, a row that has to change moves to `released.rs`.
//!
//! One space parts fields, and two part records or the rows of a table.

use super::Golden;

const PLAN: &str = "RL.TAKE k 'GCRA 10 1s, FIXED 100 1h' COST 3";
const IN_FLIGHT: &str = "RL.TAKE k 'FIXED 900 1m OF tokens, LEASE 2 30s' COST tokens=300 ID a";

/// Each kind of meter, and each other record.
pub const FORMATS: &[Golden] = &[
    Golden {
        history: &[(0.0, PLAN)],
        hex: "c141  01 05 14 00809828176506 c08db701  02 07 c801 03 00809828176506  0000",
        reading: (PLAN, "0 10 4 0 600"),
    },
    Golden {
        history: &[(0.0, "RL.LEAKY k 5 1 1s COST 2")],
        hex: "c141  06 05 0b01 00809828176506 80897a",
        reading: ("RL.LEAKY k 5 1 1s", "0 5 2 2000 3000"),
    },
    // A backlog.
    Golden {
        history: &[(0.0, "RL.LEAKY k 9 1 1s COST 3"), (0.0, "RL.LEAKY k 9 10 1s")],
        hex: "c141  06 05 130a 00809828176506 8092f401  8f 14 c046c628176506 c0843d  00",
        reading: ("RL.LEAKY k 9 10 1s", "0 9 4 3100 3200"),
    },
    Golden {
        history: &[(0.0, "RL.TAKE k 'TOKEN 20 5 15s, SLIDING 20 1m COUNTER SHADOW' COST 8")],
        hex: "c141  05 3d 2905 00809828176506 08  14 06 28 00809828176506 08 00  00*4",
        reading: ("RL.SLIDING k 20 1m COUNTER SHADOW", "0 20 11 0 120000"),
    },
    Golden {
        history: &[(
            0.0,
            "RL.TAKE k 'FIXED 9 1h ALIGNED, FIXED 8 1h RENEW, FIXED 7 1d TZ Asia/Tokyo'",
        )],
        hex: "c141  02 0407 12 01 00809828176506  02 0807 10 01 00809828176506 03 \
              02 0c636aa7ae6e 0e 01 bf887a 63  00*4",
        reading: ("RL.FIXED k 7 1d TZ Asia/Tokyo", "0 7 5 0 25200000"),
    },
    Golden {
        history: &[(0.0, "RL.TAKE k '9/year, 8/month TZ +08:00' ANCHOR 2026-01-31")],
        hex: "c141  02 100c 12 01 838378 e39102  02 1401ccf69867 10 01 a3fd79 a317  000000",
        reading: ("RL.TAKE k '8/month TZ +08:00'", "0 8 6 0 1324800000"),
    },
    Golden {
        history: &[(0.0, "RL.SLIDING k 10 1m COST 2"), (1.0, "RL.SLIDING k 10 1m COST 3")],
        hex: "c150 3b0000 2400  03 06 14 40c2a728176506 00 05 00 40c2a728176506 00 02 00 14 2b0000 0f0000 \
              00*6  00809828 00  40c2a728 02  00*5  00",
        reading: ("RL.SLIDING k 10 1m COST 7", "1 10 5 59000 60000"),
    },
    // Hidden units.
    Golden {
        history: &[(0.0, "RL.FIXED k 100 1m COST 50"), (0.0, "RL.FIXED k 10 1m FORCE")],
        hex: "c141  02 06 00 c801 33 00809828176506 14 0b 00809828176506  00*6",
        reading: ("RL.FIXED k 100 1m", "0 100 48 0 60000"),
    },
    // Tickets, and the meter as it will be at the last turn.
    Golden {
        history: &[(0.0, "RL.GCRA k 1 1m RESERVE 1h"); 3],
        hex: "c150 4e0000 3700  01 06 02 00809828176506 808ece1c \
              7f 02 008ebf2f176506 808ece1c  02 00 008ebf2f176506 00 02 00 1400 3e0000 0f0000 \
              00*8  00072c2c 00  008ebf2f 01  00*5  00",
        reading: ("RL.GCRA k 1 1m", "1 1 0 180000 180000"),
    },
    // A log's tickets need no such copy.
    Golden {
        history: &[(0.0, "RL.TAKE k 1/minute RESERVE 1h"); 2],
        hex: "c150 5a0000 3d00  03 06 02 00809828176506 00 01 00 00809828176506 00 01 00 14 440000 050000 \
              7f 01 00 00072c2c176506 00 01 00 1400 490000 0f0000 \
              00*10  00809828 00  00072c2c 00  00*10  00  00",
        reading: ("RL.TAKE k 1/minute", "1 1 0 120000 120000"),
    },
    // A ticket on a calendar has the end of its window.
    Golden {
        history: &[(0.0, "RL.FIXED k 1 1mo ANCHOR 2026-01-31 RESERVE 30d"); 2],
        hex: "c150 590000 3000  02 1001 02 01 c3fd79 a317 \
              7f 02 01 e3947a 8315  01 00 00607151526606 00 01 00 1460 370000 210000 \
              00*10  00607151 00 00808e433302  00*22  00",
        reading: ("RL.FIXED k 1 1mo", "1 1 0 3772800000 3772800000"),
    },
    Golden {
        history: &[(0.0, "RL.GCRA k 1 1m"), (0.0, "RL.GCRA k 1 1m BAN 1h ESCALATE 1d")],
        hex: "c141  01 06 02 00809828176506 808ece1c  1f 00242cff176506 01 63  00*4",
        reading: ("RL.FIXED k 9 1s", "1 9 0 3600000 3600000"),
    },
    // Leases and receipts.
    Golden {
        history: &[(0.0, IN_FLIGHT)],
        hex: "c150 da0000 5900  a2 06 06746f6b656e73 00 880e ac02 00809828176506 \
              5f 00809828176506 00 01 00 78 600000 2d0000 \
              6f 00809828176506 ac02 00 0b 00 01 00 781400200000 8d0000 450000  00*23 \
              13189bb8d2487440 8043622a176506  00*30 \
              13189bb8d2487440 00809828176506 58a693d6 01 2d01  00*44  130000  00*7  00",
        reading: (IN_FLIGHT, "0 2 1 0 30000"),
    },
    // New numbers on a meter that a receipt refers to.
    Golden {
        history: &[(0.0, "RL.GCRA k 10 1m COST 4 ID a"), (1.0, "RL.GCRA k 20 1m")],
        hex: "c150 820000 3800  81 06 80 00809828176506 0a 28 40c2a728176506 80ecc18501 \
              6f 40c2a728176506 ab02 00 0b 00 01 00 781400100000 3f0000 420000  00*5 \
              13189bb8d2487440 00809828176506 58a693d6 04 05  00*42  130000  00",
        reading: ("RL.GCRA k 20 1m CANCEL a", "0 20 19 0 3000"),
    },
    // The last warning. Without it this call would warn, and its reply would end in 80.
    Golden {
        history: &[(0.0, "RL.FIXED k 10 1m WARN 80% COST 8")],
        hex: "c141  02 06 14 08 00809828176506  af 00809828176506 00072c2c176506 08  00",
        reading: (
            "RL.FIXED k 10 1m WARN 80% VERBOSE",
            "limited 0 limit 10 remaining 1 wait_ms 0 reset_ms 60000 granted 1 status allowed limits [[key k \
             rule FIXED 10 1m WARN 80% unit nil cost 1 limited 0 limit 10 remaining 1 wait_ms 0 reset_ms 60000 \
             period_ms 60000 next_ms 60000 warned 0]]",
        ),
    },
    // Assignments in the head.
    Golden {
        history: &[
            (0.0, "RL.ASSIGN k api 5/month ANCHOR 2026-01-20"),
            (0.0, "RL.ASSIGN k api 9/month FOR 1d"),
        ],
        hex: "c141  bf 2e 03617069 0a323032362d30312d3230 0b4649584544203520316d6f \
              0b4649584544203920316d6f 00e06f462b6506  0000",
        reading: ("RL.TAKE k api", "0 9 8 0 403200000"),
    },
    // Long assignments, in an area.
    Golden {
        history: &[(0.0, "RL.ASSIGN k api '1/s, 2/m, 3/h, 4/d, 5/w, 6/2s, 7/2m, 8/2h'")],
        hex: "c150 950000 1800  bf 00 1f0000 750000  00*16  03617069 00 \
              6e534c4944494e4720312031732c20534c4944494e47203220316d2c20534c4944494e4720332031682c20\
              534c4944494e4720342031642c20534c4944494e4720352031772c20534c4944494e4720362032732c20\
              534c4944494e47203720326d2c20534c4944494e472038203268 00  00",
        reading: ("RL.TAKE k api", "0 1 0 0 1000"),
    },
    // A grant.
    Golden {
        history: &[(0.0, "RL.GRANT k g usd=500 FOR 1d")],
        hex: "c150 9d0000 2600  cf 80bcd1da06 09 00 01 00 8472202804 2d0000 6f0000  00*17 \
              00d2496b 0aba362fd76c0bc5 f401 00e06f462b6506 f401 a83076e5c582b439 0103 67757364  00*74  00",
        reading: ("RL.FIXED k 0 1d OF usd CREDIT COST usd=1", "0 0 499 0 0"),
    },
    // A grant that is spent, and the receipt that drew on it.
    Golden {
        history: &[(0.0, "RL.GRANT k g 5"), (0.0, "RL.FIXED k 2 1m CREDIT COST 7 ID a")],
        hex: "c150 050100 5800  82 06 00 04 02 00809828176506 \
              6f 00809828176506 ac02 00 0b 00 01 00 781414110001 5f0000 570000 \
              cf 8099ccda06 09 00 01 00 0401171801 b60000 450000  00*28 \
              13189bb8d2487440 00809828176506 58a693d6 07 00d2496b 05 07 08 05  00*56  130000 \
              00d2496b 00 00809828176506 05 a83076e5c582b439 01 67  00*46  00*9  00",
        reading: ("RL.FIXED k 2 1m CREDIT COST 3 SETTLE a", "0 2 4 0 60000"),
    },
];

pub const BLOCKS: &str = include_str!("blocks.hex");
