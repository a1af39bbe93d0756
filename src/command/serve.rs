//! The one path of every limiting command, once its arguments are read.

use super::grammar::Options;
use super::held::Held;
use super::reply::{self, Form};
use super::{Client, Module, line};
use crate::engine::{self, Batch, Charge, Effect, KeyResult, Op, Request};
use crate::error::Result;
use crate::units::Span;

/// Decides a call and replies, at once or for `BLOCK` when it has waited. A `listed` reply has each
/// key's fields too.
pub fn serve<C: Client>(
    module: &Module,
    client: &mut C,
    charges: &mut [Charge<C::Arg>],
    options: &Options,
    listed: bool,
) -> Result<()> {
    let options = match client.standing() {
        None => options,
        Some(standing) => {
            if let Some(look) = line::next_look(module, client, charges, options, standing)? {
                client.stay_in_line(look);
                return Ok(());
            }
            &line::with_wait_left(options, standing.deadline, client.now())
        }
    };
    decide(module, client, charges, options, None, |client, request, results| {
        let form = Form { op: request.op, detail: request.detail, listed };
        if let Some(held) = Held::new(form, request, &results[0], client.now()) {
            return client.hold(request.charges[0].key, held);
        }
        let subject =
            |index: usize| (request.charges[index].key.as_ref(), request.charges[index].plan());
        let results = line::cancel(client, request, results);
        reply::results(client, form, &results, subject, client.now());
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
    let idempotency = options.idempotency()?;
    // No other call can ask for a place, so none need pay for a look at the lines.
    let may_need_place = idempotency.is_some() || options.peek;
    for charge in charges.iter_mut() {
        charge.departed = client.departed(charge.key);
        charge.is_behind_line = may_need_place && line::is_ahead_of_call(client, charge.key);
    }
    let request = Request {
        charges,
        op: match options.op.unwrap_or(Op::Take) {
            // In `MULTI` or a script no reply can be held.
            Op::Block(_) if !client.can_hold() => Op::Reserve(Span::ZERO),
            op => op,
        },
        idempotency,
        private_id: module.private_id(),
        anchor: options.anchor,
        plans: module,
        peek: options.peek,
        detail: options.detail,
        batch,
    };
    let now = client.now();
    module.with_workspace(|workspace| {
        let results = engine::run(client, &request, now, workspace)?;
        if !request.peek {
            tell_waiters(client, &request, results);
            if !line::joins(request.op, &results[0]) {
                module.count(&request, results, now);
            }
        }
        Ok(answer(client, &request, results))
    })
}

/// Tells the clients that are held on the call's keys of a ban, a cancellation or new room.
#[inline(always)]
fn tell_waiters<C: Client>(client: &C, request: &Request<C::Arg>, results: &[KeyResult]) {
    for (Charge { key, departed, .. }, result) in request.charges.iter().zip(results) {
        if !departed.is_empty() {
            client.forget_departed(key, departed);
        }
        if matches!(request.op, Op::Settle | Op::Cancel | Op::Refund(_)) {
            client.wake_line(key);
        }
        match (result.effect, request.idempotency) {
            (Effect::Banned(until), _) => client.refuse_held(key, until),
            (Effect::Cancelled, Some(given)) => client.cancel_held(key, given.id),
            _ => {}
        }
    }
}
