//! A replica without the module, fed only the replicated writes, holds the primary's bytes.

use crate::call::MILLISECOND;
use crate::runner::seeded;
use support::{Connection, Random, Reply, Server, Session};

const PLAN: &str =
    "SLIDING 100000 20s, SLIDING 90000000 30s OF tokens, GCRA 100000 1s, LEASE 1000 10s";

/// A call on the account, whose ids so far number `ids`.
fn next_call(random: &mut Random, ids: &mut u64) -> String {
    let (earlier, tokens) = (ids.saturating_sub(random.below(300)), random.below(3_000));
    let take = format!("RL.TAKE k '{PLAN}'");
    match random.below(1_000) {
        0..550 => {
            *ids += 1;
            format!("{take} COST tokens=1000 ID {ids} KEEP {}s", 5 + random.below(20))
        }
        550..600 => format!("{take} COST tokens=1000 ID {earlier}"),
        600..880 => format!("{take} COST tokens={tokens} SETTLE {earlier}"),
        880..940 => format!("{take} CANCEL {earlier}"),
        940..960 => format!("{take} COST tokens={tokens} REFUND {}ms", random.below(2_000)),
        // A cost that widens every receipt.
        960 => format!("{take} COST tokens=70000 ID wide{ids}"),
        961..980 => format!("RL.SLIDING k {} 20s FORCE", 1 + random.below(5_000)),
        980..984 => format!("{take} EXTEND {earlier} KEEP 30s"),
        984..986 => format!("RL.GRANT k grant{} 40 FOR 20s", random.below(200)),
        986..990 => format!("RL.TAKE k 'api: FIXED 5 5s CREDIT WARN 80%' COST 3 ID credit{ids}"),
        990..995 => {
            format!("RL.TAKE k 'FIXED 1 {}ms' RESERVE 1s ID turn{ids}", 100 + random.below(14))
        }
        995 => "RL.BAN k 5ms".into(),
        996 => "RL.ASSIGN k api 'FIXED 9 5s CREDIT'".into(),
        997 => "RL.UNASSIGN k api".into(),
        _ => "RL.UNBAN k".into(),
    }
}

fn contents(client: &mut Connection) -> Vec<Reply> {
    client.pipeline(["GET k", "PEXPIRETIME k"])
}

#[test]
fn through_many_receipts_leases_and_long_logs_in_one_key() {
    let (primary, mut client) = Server::builder().tcp().start().connected();
    let (_replica, mut reader) =
        Server::builder().without_module().replica_of(&primary).start().connected();
    reader.catch_up_with(&mut client);
    let (mut random, mut ids, mut most) = (seeded(), 0, [0; 3]);
    // The account grows, goes round its rings, shrinks, and grows again.
    for (calls, gap) in [(12_000, 4), (1_000, 200), (3_000, 10)] {
        for call in 0..calls {
            primary.advance(random.below(gap * MILLISECOND));
            let line = next_call(&mut random, &mut ids);
            let reply = client.run(&line);
            assert!(!matches!(reply, Reply::Error(_)), "{line} gave {reply}");
            if call % 100 == 99 {
                reader.catch_up_with(&mut client);
                assert!(contents(&mut reader) == contents(&mut client), "they differ after {line}");
                let state = client.run("RL.INSPECT k VERBOSE");
                let logged = state
                    .field("meters")
                    .items()
                    .iter()
                    .filter(|meter| meter.field("unit") != &Reply::Null);
                let tokens = logged.map(|meter| meter.field("used").integer()).sum();
                let sizes =
                    [state.field("receipts").integer(), state.field("leases").integer(), tokens];
                most = std::array::from_fn(|index| most[index].max(sizes[index]));
            }
        }
    }
    let [receipts, leases, tokens] = most;
    assert!(
        receipts > 2_000 && leases > 500 && tokens > 2_000_000,
        "too small to prove much: {most:?}"
    );
    assert!(reader.info("commandstats").contains_key("cmdstat_setrange"), "nothing was patched");
    assert_eq!(client.figure("stats", "sync_full"), 1);
}
