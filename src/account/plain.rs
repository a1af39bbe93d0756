//! Reads and drafts, in one pass, an account that holds nothing but usage.
//!
//! That is most accounts. Each method gives `None` for any other, such as one with a ban, a ticket, a
//! receipt or damage, which only [`super::Account`] can open.

use super::records::finish;
use super::{Limit, MAX_LIMITS, Shape};
use crate::algorithm::{Algorithm, Rule, State, Usage};
use crate::keyspace::{Key, Value, Write};
use crate::stored::{Fields, Head};
use crate::units::Instant;

pub struct PlainAccount<'a, 'w> {
    value: &'a [u8],
    /// The records that are still to be read.
    fields: Fields<'a>,
    /// How many more meters of other plans it may have. So few can't crowd it.
    others: usize,
    write: &'w mut Write,
    lapses_at: Option<Instant>,
    now: Instant,
}

impl<'a, 'w> PlainAccount<'a, 'w> {
    #[inline(always)]
    pub fn open(
        key: &'a impl Key,
        write: &'w mut Write,
        is_rationed: bool,
        now: Instant,
    ) -> Option<Self> {
        let (value, fields) = match key.value() {
            Value::Missing => (&[][..], Fields::NONE),
            Value::String(value) => match Head::of(value)?.ok()? {
                Head::Account(fields) if !fields.is_at_end() => (value, fields),
                _ => return None,
            },
            _ => return None,
        };
        write.draft.begin(value.len(), is_rationed);
        Some(Self { value, fields, others: MAX_LIMITS, write, lapses_at: None, now })
    }

    /// The state of `limit`, the next of its `plan`, whose meters must be stored in the plan's order.
    /// A state that hides units is not a `T`, and so gives `None`.
    #[inline(always)]
    pub fn next<T: State<'a>>(&mut self, limit: &Limit, plan: &[Limit]) -> Option<T> {
        let Rule { numbers, period, .. } = limit.rule;
        loop {
            // Comparing the shape's bytes is cheaper than reading them.
            let head = &mut self.write.draft.head;
            let start = head.len();
            limit.shape().write(0, head);
            if self.fields.skip_all(&head[start..]) {
                return T::read(period, &mut self.fields)
                    .ok()
                    .filter(|state| state.numbers() == numbers);
            } else if self.fields.is_at_end() {
                return Some(T::new(numbers, period));
            }
            head.truncate(start);
            self.pass_on(plan)?;
        }
    }

    /// Completes the record that [`Self::next`] has started.
    #[inline(always)]
    pub fn store(&mut self, state: &(impl Algorithm + ?Sized)) -> Option<()> {
        self.lapses_at = self.lapses_at.max(state.lapses_at());
        state.write(&mut self.write.draft).ok()
    }

    /// Keeps the next meter as it is, unless it has lapsed. It must not be one of `plan`'s.
    fn pass_on(&mut self, plan: &[Limit]) -> Option<()> {
        self.others = self.others.checked_sub(1)?;
        let code = self.fields.byte().ok().filter(|code| Shape::is_all_of(*code))?;
        let shape = Shape::read(code, &mut self.fields).ok()??;
        if plan.iter().any(|limit| limit.shape() == shape) {
            return None;
        }
        let mut usage = Usage::read(shape.kind, shape.period, &mut self.fields).ok()?;
        usage.end_if_empty();
        if usage.lapses_at() > Some(self.now) {
            shape.write(0, &mut self.write.draft.head);
            self.store(&*usage)?;
        }
        Some(())
    }

    /// Reads what follows `plan`'s meters, and completes the write if the account `has_changed`.
    #[inline(always)]
    pub fn finish(mut self, plan: &[Limit], has_changed: bool) -> Option<()> {
        while !self.fields.is_at_end() {
            self.pass_on(plan)?;
        }
        self.fields.next_record().ok()?;
        if has_changed {
            finish(self.write, self.value, self.lapses_at, self.now).ok()
        } else {
            Some(())
        }
    }
}
