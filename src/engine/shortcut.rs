//! The usual call in one pass: a take with no mode and no `ID`, on keys that hold nothing but usage.
//!
//! [`super::call`] opens every meter before it charges any, and looks for tickets, receipts and credit
//! at each step. Here each meter is read, charged and drafted in turn, which saves about a quarter of
//! a `SET` for each limit. At the first sign of anything else it gives up, and the call starts again.
//!
//! It has no rules of its own: the verdict, the arithmetic, the bytes and the result come from the
//! functions that the main path uses. A debug build runs both, and panics if they differ.

use super::request::{Cost, Op, Request};
use super::result::{KeyResult, LimitResult};
use crate::account::{Limit, PlainAccount};
use crate::algorithm::{
    Bucket, Counters, Kind, Leaky, Log, Outcome, Period, State, Terms, Tokens, Verdict, Window,
};
use crate::keyspace::{Key, Write};
use crate::units::Instant;

/// Fills in `results` and `writes`, or gives `None` and leaves them in any state.
#[inline(always)]
pub fn decide<A>(
    request: &Request<A>,
    keys: &[impl Key],
    now: Instant,
    results: &mut [KeyResult],
    writes: &mut [Write],
) -> Option<()> {
    if request.op != Op::Take || request.idempotency.is_some() {
        return None;
    }
    for (index, charge) in request.charges.iter().enumerate() {
        let account =
            PlainAccount::open(&keys[index], &mut writes[index], request.is_rationed(), now)?;
        Take { account, request, cost: &charge.cost, plan: charge.plan(), now }
            .all(&mut results[index])?;
        results[index].bytes_written = writes[index].size();
    }
    Some(())
}

/// One key's part of the call.
struct Take<'a, 'c, A> {
    account: PlainAccount<'a, 'c>,
    request: &'c Request<'c, A>,
    cost: &'c Cost<'c>,
    plan: &'c [Limit],
    now: Instant,
}

impl<'a, A> Take<'a, '_, A> {
    #[inline(always)]
    fn all(mut self, result: &mut KeyResult) -> Option<()> {
        let limits = result.start(self.plan.len());
        for (limit, result) in self.plan.iter().zip(&mut *limits) {
            let cost = self.cost.of(limit);
            if limit.shadow
                || limit.credit
                || !limit.marks.is_empty()
                || !(1..=limit.size()).contains(&cost)
            {
                return None;
            }
            match limit.rule.kind {
                Kind::Gcra => self.one::<Bucket>(limit, cost, result),
                Kind::Fixed => self.one::<Window>(limit, cost, result),
                Kind::Log => self.one::<Log>(limit, cost, result),
                Kind::Counter => self.one::<Counters>(limit, cost, result),
                Kind::Token => self.one::<Tokens>(limit, cost, result),
                Kind::Leaky if self.request.check_limit(limit, self.cost).is_ok() => {
                    self.one::<Leaky>(limit, cost, result)
                }
                _ => None,
            }?;
        }
        let is_allowed = limits.first()?.outcome.verdict.is_allowed();
        result.granted = self.cost.plain.unwrap_or(1);
        result.sum_up(self.now);
        self.account.finish(self.plan, is_allowed)
    }

    #[inline(never)]
    fn one<T: State<'a>>(
        &mut self,
        limit: &Limit,
        cost: u64,
        result: &mut LimitResult,
    ) -> Option<()> {
        let (size, now) = (limit.size(), self.now);
        let terms = || Terms { rule: &limit.rule, anchor: self.request.anchor };
        let mut usage: T = self.account.next(limit, self.plan)?;
        usage.end_if_empty();
        usage.advance(now);
        let room_at = usage.down_to(size - cost).filter(|_| usage.used() + cost > size);
        let verdict = Verdict::of(room_at, usage.queue_end(), None, now);
        if verdict.is_allowed() {
            usage.take(cost, &|at| terms().window(at)).ok()?;
            self.account.store(&usage)?;
        } else if self.request.charges.len() + self.plan.len() > 2
            || limit.penalty.is_some()
            || matches!(limit.rule.period, Period::Renewed(_))
        {
            // This refusal undoes other charges, or changes the key.
            return None;
        }
        let remaining = size.saturating_sub(usage.used());
        let reset_at = if verdict.turn().is_some() { usage.lapses_at() } else { usage.down_to(0) };
        *result =
            LimitResult::of(limit, cost, Outcome { verdict, limit: size, remaining, reset_at });
        if self.request.detail.is_some() {
            let next_at = (size - remaining).checked_sub(1).and_then(|units| usage.down_to(units));
            result.add_detail(next_at, usage.window(), terms(), now);
        }
        Some(())
    }
}

/// Panics unless the shortcut's `results` and `writes` are those that the main path `expected`.
pub fn verify((results, writes): (&[KeyResult], &[Write]), expected: (&[KeyResult], &[Write])) {
    assert_eq!(format!("{results:?}"), format!("{:?}", expected.0));
    for (write, expected) in writes.iter().zip(expected.1) {
        assert_eq!(write.change, expected.change);
        if write.change.is_some() {
            assert_eq!(write.draft.head, expected.draft.head);
            assert!(write.draft.runs().eq(expected.draft.runs()));
        }
    }
}
