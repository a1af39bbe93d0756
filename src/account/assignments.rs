//! What the names of plans mean on one key.
//!
//! ```text
//! | code | length | name | name | ... |      or, if they are long:  | code | 0 | area: 6 |
//!
//! a name:  | name | anchor | lasting plan | temporary plan | [its end: 7] |
//! ```
//!
//! Each text has its length before it, and is empty if there is none. A plan is a policy's name or
//! canonical limits, and is read at each call.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::algorithm::Anchor;
use crate::error::{Error, Result};
use crate::stored::{Area, Draft, Fields, Put, ensure_intact};
use crate::units::Instant;

const MAX_NAMES: usize = 8;

/// The head is replicated at every call, so longer assignments go in an area.
const MAX_HEAD_BYTES: usize = 96;

type Text<'a> = Cow<'a, [u8]>;

#[derive(Clone, PartialEq)]
pub struct Assignment<'a> {
    pub name: Text<'a>,
    pub anchor: Option<Anchor>,
    pub lasting: Option<Text<'a>>,
    /// With its end.
    pub temporary: Option<(Text<'a>, Instant)>,
}

impl Assignment<'_> {
    /// Its plans, the one in force first.
    pub fn plans(&self) -> impl Iterator<Item = &[u8]> {
        self.temporary.iter().map(|(plan, _)| &**plan).chain(self.lasting.as_deref())
    }

    /// A copy that outlives the key's value.
    pub fn detached(&self) -> Assignment<'static> {
        let copy = |text: &Text| text.to_vec().into();
        let temporary = self.temporary.as_ref().map(|(plan, end)| (copy(plan), *end));
        Assignment {
            name: copy(&self.name),
            anchor: self.anchor,
            lasting: self.lasting.as_ref().map(copy),
            temporary,
        }
    }
}

#[derive(Default)]
pub struct Assignments<'a> {
    /// Each has a plan.
    pub names: SmallVec<[Assignment<'a>; 2]>,
    /// Where they are stored, unless they have changed since, and whether that is in the head.
    stored: Option<(Area<'a>, bool)>,
}

impl<'a> Assignments<'a> {
    pub(super) fn read(fields: &mut Fields<'a>, now: Instant) -> Result<Self> {
        let len = fields.number()? as usize;
        let area = if len > 0 { fields.inline_area(len) } else { fields.area() }?;
        let (mut fields, mut names) = (fields.within(area), SmallVec::new());
        for _ in 0..MAX_NAMES {
            if fields.left() == 0 {
                break;
            }
            let mut text = || fields.text().map(|text| Some(text).filter(|text| !text.is_empty()));
            let (name, anchor, lasting, temporary) = (text()?, text()?, text()?, text()?);
            let temporary =
                temporary.map(|plan| fields.instant().map(|end| (plan.into(), end))).transpose()?;
            names.push(Assignment {
                name: name.ok_or_else(Error::damaged)?.into(),
                anchor: anchor.map(Anchor::parse).transpose().map_err(|_| Error::damaged())?,
                lasting: lasting.map(Cow::from),
                temporary: temporary.filter(|(_, end)| *end > now),
            });
        }
        names.retain(|assignment: &mut Assignment| assignment.plans().next().is_some());
        ensure_intact(fields.left() == 0).map(|()| Self { names, stored: Some((area, len > 0)) })
    }

    pub(super) fn write(&self, draft: &mut Draft) -> Result<()> {
        match self.stored {
            Some((area, true)) => _ = draft.head.text(area.bytes()),
            Some((area, false)) => {
                draft.head.push(0);
                draft.keep_area(area);
            }
            None => match self.encode() {
                bytes if bytes.len() <= MAX_HEAD_BYTES => _ = draft.head.text(&bytes),
                bytes => {
                    draft.head.push(0);
                    draft.new_area(bytes.len(), |out| out.extend(&bytes))?;
                }
            },
        }
        Ok(())
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for Assignment { name, anchor, lasting, temporary } in &self.names {
            let anchor = anchor.map(|anchor| anchor.to_string()).unwrap_or_default();
            bytes.text(name).text(anchor.as_bytes()).text(lasting.as_deref().unwrap_or_default());
            match temporary {
                Some((plan, end)) => bytes.text(plan).instant(*end),
                None => bytes.text(&[]),
            };
        }
        bytes
    }

    /// When the last ends. `None` if there are none.
    pub(super) fn lapses_at(&self) -> Option<Instant> {
        let end = |name: &Assignment| {
            name.lasting
                .as_ref()
                .map(|_| Instant::NEVER)
                .or(name.temporary.as_ref().map(|(_, end)| *end))
        };
        self.names.iter().filter_map(end).max()
    }

    pub fn get(&self, name: &[u8]) -> Option<&Assignment<'a>> {
        self.names.iter().find(|assignment| assignment.name == name)
    }

    /// Lays `new` over what its name has, and says whether that changed anything.
    pub fn assign(&mut self, new: Assignment<'a>) -> Result<bool> {
        let Some(old) = self.names.iter_mut().find(|old| old.name == new.name) else {
            if self.names.len() == MAX_NAMES {
                return Err(Error::new(format_args!(
                    "a key has assignments for at most {MAX_NAMES} names; remove one with RL.UNASSIGN"
                )));
            }
            self.names.push(new);
            self.stored = None;
            return Ok(true);
        };
        let before = old.clone();
        (old.anchor, old.lasting) = (new.anchor.or(old.anchor), new.lasting.or(old.lasting.take()));
        (old.temporary, self.stored) = (new.temporary.or(old.temporary.take()), None);
        Ok(*old != before)
    }

    /// Removes both plans of `name`, or only the temporary one, and returns how many there were.
    pub fn unassign(&mut self, name: &[u8], only_temporary: bool) -> usize {
        let mut removed = 0;
        self.names.retain(|old| {
            if old.name == name {
                removed += old.temporary.take().iter().count()
                    + old.lasting.take_if(|_| !only_temporary).iter().count();
            }
            old.plans().next().is_some()
        });
        self.stored = None;
        removed
    }
}
