//! The reply to a `BLOCK` call whose units are booked, waiting for its turn.

use std::slice;

use super::reply::{self, Form, Output};
use crate::account::{Id, Limit};
use crate::engine::{KeyResult, Request};
use crate::units::Instant;

#[derive(Debug)]
pub struct Held {
    pub turn: Instant,
    /// The id of its receipt, and whether that is a private one.
    pub id: Id,
    pub is_private: bool,
    form: Form,
    result: KeyResult,
    /// These two are kept only for a verbose reply.
    key: Box<[u8]>,
    plan: Box<[Limit]>,
}

impl Held {
    /// Holds `result` if it is an allowance for later.
    pub(super) fn until_turn(
        form: Form,
        request: &Request<impl AsRef<[u8]>>,
        result: &KeyResult,
    ) -> Option<Self> {
        // The deciding wait is the longest only in whole milliseconds.
        let turn = result.limits.iter().map(|limit| limit.outcome.verdict).max()?.turn()?;
        let (key, plan) = match &request.charges[0] {
            charge if form.verbose => (charge.key.as_ref().into(), charge.plan().into()),
            _ => Default::default(),
        };
        let id = request.id().unwrap_or(request.private_id);
        Some(Self {
            turn,
            id,
            is_private: request.idempotency.is_none(),
            form,
            result: result.clone(),
            key,
            plan,
        })
    }

    /// When its units will have stopped counting.
    pub(crate) fn lapses_at(&self) -> Option<Instant> {
        self.result.limits.iter().filter_map(|limit| limit.outcome.reset_at).max()
    }

    /// What to send at once instead, after a ban that lasts until then or, with `None`, a cancellation.
    pub(crate) fn refused(mut self, ban: Option<Instant>) -> Self {
        self.result.refuse(ban);
        // With no turn to wait for, the reply's times count from the moment that it is sent.
        Self { turn: Instant::EPOCH, ..self }
    }

    /// Writes the reply, once the turn has come.
    pub fn send(&self, out: &impl Output, now: Instant) {
        let subject = |_| (&*self.key, &*self.plan);
        reply::results(out, self.form, slice::from_ref(&self.result), subject, now.max(self.turn));
    }
}
