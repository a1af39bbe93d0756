//! Golden bytes for each format in `docs/storage.md`.
//!
//! A release must open what earlier ones stored, so a row here may be added but never changed.

use crate::support::{Server, Session};

struct Golden {
    /// Seconds, and a call.
    history: &'static [(f64, &'static str)],
    hex: &'static str,
    /// A call at the time of the last write, and its reply.
    reading: (&'static str, &'static str),
}

const LOG: &str = "RL.SLIDING k 10 1m";

const FORMATS: &[Golden] = &[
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

fn bytes(hex: &str) -> Vec<u8> {
    let digits = hex.replace(' ', "");
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect()
}

#[test]
fn each_string_format_is_written_and_read_as_its_golden_bytes() {
    let (server, mut client) = Server::start();
    for Golden { history, hex, reading: (call, reply) } in FORMATS {
        client.run("FLUSHALL");
        for (seconds, call) in *history {
            server.at(*seconds);
            client.run(call);
        }
        assert_eq!(client.run("GET k").bytes(), bytes(hex), "{history:?}");
        client.call(&[b"SET", b"k", &bytes(hex)]);
        client.check(call, reply);
    }
}

#[test]
fn a_value_cut_short_or_grown_is_refused_and_left_alone() {
    let (_server, mut client) = Server::start();
    for Golden { hex, reading: (call, _), .. } in FORMATS {
        let whole = bytes(hex);
        for damaged in
            [&whole[..1], &whole[..2], &whole[..whole.len() - 1], &[&whole[..], &[1]].concat()]
        {
            client.call(&[b"SET", b"k", damaged]);
            client.check_error(call, "WRONGTYPE");
            assert_eq!(client.run("GET k").bytes(), damaged);
        }
    }
}

#[test]
fn leases_are_written_and_read_as_their_golden_members() {
    const MEMBERS: [(&str, &[u8]); 2] =
        [("-1800000000000000", b"\xC1S"), ("1800000030000000", b":ann")];
    let (_server, mut client) = Server::start();
    client.run("RL.ACQUIRE written 1 30 ann");
    client.check("ZCARD written", "2");
    for (score, member) in MEMBERS {
        assert_eq!(
            client.run(&format!("ZRANGEBYSCORE written {score} {score}")).items()[0].bytes(),
            member
        );
        client.call(&[b"ZADD", b"read", score.as_bytes(), member]);
    }
    client.check("RL.ACQUIRE read 1 30 bob", "1 1 0 30000 30000");
    client.check("RL.RELEASE read ann", "1");
}

#[test]
fn a_key_expires_on_the_whole_second_after_it_is_full() {
    let (server, mut client) = Server::start();
    server.at(0.25);
    for (period, expiry) in
        [("750ms", "1800000001000"), ("750.001ms", "1800000002000"), ("4096.5s", "1800004097000")]
    {
        client.run(&format!("RL.FIXED {period} 1 {period}"));
        client.check(&format!("PEXPIRETIME {period}"), expiry);
    }
}
