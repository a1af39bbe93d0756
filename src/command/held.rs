//! The reply that a `BLOCK` call waits for: the allowance of a booked turn, or the refusal of a call
//! that has joined the [`line`].

use std::slice;

use super::line;
use super::reply::{self, Form, Output};
use crate::account::{Id, Limit};
use crate::engine::{KeyResult, Op, Request};
use crate::units::Instant;

#[derive(Debug)]
pub struct Held {
    /// The turn or, in line, the end of the wait.
    pub due: Instant,
    /// If so, this refusal is sent only when the call can't be run again.
    pub is_in_line: bool,
    /// The id of its receipt, and whether that is a private one.
    pub id: Id,
    pub is_private: bool,
    form: Form,
    result: KeyResult,
    /// These two are kept only for a reply with detail.
    key: Box<[u8]>,
    plan: Box<[Limit]>,
}

impl Held {
    /// Holds `result` if its call is to wait.
    pub(super) fn new(
        form: Form,
        request: &Request<impl AsRef<[u8]>>,
        result: &KeyResult,
        now: Instant,
    ) -> Option<Self> {
        let Op::Block(wait) = request.op else { return None };
        let is_in_line = line::joins(request.op, result);
        let due = if is_in_line { now + wait } else { result.verdict().turn()? };
        let (key, plan) = match &request.charges[0] {
            charge if form.detail.is_some() => (charge.key.as_ref().into(), charge.plan().into()),
            _ => Default::default(),
        };
        let id = request.id().unwrap_or(request.private_id);
        Some(Self {
            due,
            is_in_line,
            id,
            is_private: request.idempotency.is_none(),
            form,
            result: result.clone(),
            key,
            plan,
        })
    }

    /// The reply after a ban that lasts until then or, with `None`, a cancellation.
    pub(crate) fn refused(mut self, ban: Option<Instant>) -> Self {
        self.result.refuse(ban);
        self
    }

    /// With nothing to wait for, the reply's times count from the moment that it is sent.
    pub(crate) fn at_once(self) -> Self {
        Self { due: Instant::EPOCH, is_in_line: false, ..self }
    }

    /// Writes the reply, once it is due.
    pub fn send(&self, out: &impl Output, now: Instant) {
        let subject = |_| (&*self.key, &*self.plan);
        reply::results(out, self.form, slice::from_ref(&self.result), subject, now);
    }
}
