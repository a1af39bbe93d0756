//! The one path of every limiting command, once its arguments are read.

use super::grammar::Options;
use super::held::Held;
use super::reply::{self, Form};
use super::{Client, Module};
use crate::engine::{self, Batch, Charge, Effect, KeyResult, Op, Request};
use crate::error::Result;
use crate::units::Span;

/// Decides a call and replies, at once or for `BLOCK` at the turn. A `listed` reply has each key's
/// fields too.
pub fn serve<C: Client>(
    module: &Module,
    client: &mut C,
    charges: &mut [Charge<C::Arg>],
    options: &Options,
    listed: bool,
) -> Result<()> {
    decide(module, client, charges, options, None, |client, request, results| {
        let form = Form { op: request.op, verbose: request.verbose, listed };
        if let Op::Block(_) = request.op
            && let Some(held) = Held::until_turn(form, request, &results[0])
        {
            return client.hold(request.charges[0].key, held);
        }
        let subject =
            |index: usize| (request.charges[index].key.as_ref(), request.charges[index].plan());
        reply::results(client, form, results, subject, client.now());
    })
}

/// Decides a call, commits it, acts on its effects, and gives its results to `answer`.
pub fn decide<C: Client, T>(
    module: &Module,
    client: &mut C,
    charges: &mut [Charge<C::Arg>],
    options: &Options,
    batch: Option<Batch>,
    answer: impl FnOnce(&C, &Request<C::Arg>, &[KeyResult]) -> T,
) -> Result<T> {
    charges.iter_mut().for_each(|charge| charge.departed = client.departed(charge.key));
    let request = Request {
        charges,
        op: match options.op.unwrap_or(Op::Take) {
            // In `MULTI` or a script no reply can be held.
            Op::Block(_) if !client.can_hold() => Op::Reserve(Span::ZERO),
            op => op,
        },
        idempotency: options.idempotency()?,
        private_id: module.private_id(),
        anchor: options.anchor,
        plans: module,
        peek: options.peek,
        verbose: options.verbose.is_some(),
        batch,
    };
    let now = client.now();
    module.with_workspace(|workspace| {
        let results = engine::run(client, &request, now, workspace)?;
        if !request.peek {
            tell_waiters(client, &request, results);
            module.count(&request, results, now);
        }
        Ok(answer(client, &request, results))
    })
}

/// Tells the clients that are held on the call's keys of a ban or a cancellation.
fn tell_waiters<C: Client>(client: &C, request: &Request<C::Arg>, results: &[KeyResult]) {
    for (Charge { key, departed, .. }, result) in request.charges.iter().zip(results) {
        if !departed.is_empty() {
            client.forget_departed(key, departed);
        }
        match (result.effect, request.idempotency) {
            (Effect::Banned(until), _) => client.refuse_held(key, until),
            (Effect::Cancelled, Some(given)) => client.cancel_held(key, given.id),
            _ => {}
        }
    }
}
