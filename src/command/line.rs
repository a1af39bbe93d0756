//! Waiting for a place under a `LEASE`.
//!
//! A `BLOCK` call that lacks only a place is refused like any other, but the refusal is held back
//! and the call joins its key's line. Nothing of it is stored in the key. The host runs it again
//! whenever it may be able to go, so it meets the policies and the account as they are by then.

use std::borrow::Cow;

use super::grammar::Options;
use super::serve::decide;
use super::{Client, Module};
use crate::algorithm::Verdict;
use crate::engine::{Charge, KeyResult, Op, Request};
use crate::error::Result;
use crate::units::{Instant, Span};

/// Where a call that is being run again stands in its line.
#[derive(Clone, Copy)]
pub struct Standing {
    pub is_first: bool,
    /// The end of its wait.
    pub deadline: Instant,
}

/// Whether a call with this result waits in line, and so has had no answer yet.
pub fn joins(op: Op, result: &KeyResult) -> bool {
    result.lacks_only_place && matches!(op, Op::Block(wait) if wait > Span::ZERO)
}

pub fn is_ahead_of_call<C: Client>(client: &C, key: &C::Arg) -> bool {
    client.standing().map_or_else(|| client.has_line(key), |standing| !standing.is_first)
}

/// When a waiter's call is next worth a look, or `None` if it is to have its answer now.
///
/// This only peeks. A waiter whose other limits have no room yet books no turn on them, so that it
/// can still leave at no cost.
pub fn next_look<C: Client>(
    module: &Module,
    client: &mut C,
    charges: &mut [Charge<C::Arg>],
    options: &Options,
    Standing { is_first, deadline }: Standing,
) -> Result<Option<Instant>> {
    if deadline <= client.now() {
        return Ok(None);
    }
    if !is_first {
        return Ok(Some(deadline));
    }
    let mut peek = with_wait_left(options, deadline, client.now());
    peek.peek = true;
    decide(module, client, charges, &peek, None, |_, _, results| match results[0].verdict() {
        Verdict::At(room) => Some(room.min(deadline)),
        Verdict::Later(lapse) if results[0].lacks_only_place => Some(lapse.min(deadline)),
        _ => None,
    })
}

pub fn with_wait_left<'a>(options: &Options<'a>, deadline: Instant, now: Instant) -> Options<'a> {
    let mut options = options.clone();
    options.op = Some(Op::Block(deadline.since(now)));
    options
}

/// Takes the id of a `CANCEL` out of its keys' lines. The `CANCEL` then succeeds without a receipt.
pub fn cancel<'r, C: Client>(
    client: &C,
    request: &Request<C::Arg>,
    results: &'r [KeyResult],
) -> Cow<'r, [KeyResult]> {
    let mut results = Cow::Borrowed(results);
    if let (Op::Cancel, Some(id)) = (request.op, request.id()) {
        for (index, charge) in request.charges.iter().enumerate() {
            if client.cancel_in_line(charge.key, id) {
                results.to_mut()[index].allow();
            }
        }
    }
    results
}
