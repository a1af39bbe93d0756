//! The limiting commands that take one key at a time. Each reads its arguments, and [`serve`] does
//! the rest.

use super::grammar::{self, Family, Options};
use super::reply::wait_ms;
use super::resolve::resolve;
use super::serve::{decide, serve};
use super::{Client, Module, wrong_arity};
use crate::engine::{Batch, Charge};
use crate::error::Result;
use crate::words::Words;

const MAX_MTAKE_KEYS: usize = 1_000;

/// Once `RL.MTAKE` has rewritten so many bytes, it rewrites no more large keys. A thousand of those
/// could stall the server for seconds, and overflow a replica's buffer.
const MAX_REWRITTEN_BYTES: usize = 8 << 20;

/// `RL.GCRA key limit period [options]`, and its relatives.
pub fn one_limit<C: Client>(
    module: &Module,
    client: &mut C,
    family: Family,
    args: &[C::Arg],
) -> Result<()> {
    let (key, rest) = args.split_first().ok_or_else(|| wrong_arity("a key and a rule"))?;
    let mut options = Options::default();
    let plan = [grammar::limit(family, Words::new(rest), Some(&mut options), &module.zones)?];
    let charge = Charge::new(key, &plan, options.take_cost());
    serve(module, client, &mut [charge], &options, false)
}

/// `RL.TAKE key plan [options]`
pub fn take<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [key, text, rest @ ..] = args else {
        return Err(wrong_arity("key plan [options]"));
    };
    let plan = resolve(text.as_ref(), module)?;
    let mut options = Options::default();
    options.read_all(Words::new(rest)).map_err(|error| plan.blame(error, module))?;
    let charge = plan.charge(key, options.take_cost());
    serve(module, client, &mut [charge], &options, false)
}

/// `RL.MTAKE plan key [key ...]`
pub fn mtake<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [text, keys @ ..] = args else {
        return Err(wrong_arity("plan key [key ...]"));
    };
    if !(1..=MAX_MTAKE_KEYS).contains(&keys.len()) {
        return Err(wrong_arity(&format!("a plan and 1 to {MAX_MTAKE_KEYS} keys")));
    }
    let plan = resolve(text.as_ref(), module)?;
    // The reply starts only once every key has its answer, so that a panic can't leave it short.
    let (mut waits, mut rewritten) = (Vec::with_capacity(keys.len()), 0);
    for key in keys {
        let charges = &mut [plan.charge(key, Default::default())];
        let batch = Some(Batch { is_rationed: rewritten >= MAX_REWRITTEN_BYTES });
        waits.push(decide(
            module,
            client,
            charges,
            &Options::default(),
            batch,
            |client, _, results| {
                rewritten += results[0].bytes_written;
                wait_ms(results[0].deciding().outcome.verdict, client.now())
            },
        ));
    }
    // What a plan means can depend on the key. If it is wrong for them all, it is the call's error.
    if waits.iter().all(Result::is_err)
        && let Some(index) =
            waits.iter().position(|wait| wait.as_ref().is_err_and(|error| error.code() == "ERR"))
    {
        return waits.swap_remove(index).map(drop);
    }
    client.array(waits.len());
    for wait in waits {
        match wait {
            Ok(wait) => client.integer(wait),
            Err(error) => {
                module.stats.borrow_mut().count_error();
                client.error(&error);
            }
        }
    }
    Ok(())
}
