//! What the names of plans mean on one key.

use crate::call::{Anchor, Name, Plan, Rule};

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: Name,
    pub plan: Plan,
    /// `None` if it is lasting.
    pub ends: Option<u64>,
    /// The same in both assignments of a name.
    pub anchor: Anchor,
}

#[derive(Clone, Debug, Default)]
pub struct Names(pub Vec<Assignment>);

pub fn policy(policies: &[Plan], name: Option<Name>) -> Option<&[Rule]> {
    policies.iter().find(|policy| policy.name == name).map(|policy| &policy.rules[..])
}

impl Names {
    fn of(&self, name: Option<Name>) -> impl Iterator<Item = &Assignment> {
        self.0.iter().filter(move |assignment| Some(assignment.name) == name)
    }

    pub fn assign(&mut self, mut new: Assignment) {
        new.anchor = new.anchor.or(self.anchor(Some(new.name)));
        self.0.retain(|old| (old.name, old.ends.is_some()) != (new.name, new.ends.is_some()));
        self.0
            .iter_mut()
            .filter(|old| old.name == new.name)
            .for_each(|old| old.anchor = new.anchor);
        self.0.push(new);
    }

    /// Returns how many it removed.
    pub fn unassign(&mut self, name: Name, temporary: bool) -> usize {
        let before = self.0.len();
        self.0.retain(|old| old.name != name || temporary && old.ends.is_none());
        before - self.0.len()
    }

    pub fn anchor(&self, name: Option<Name>) -> Anchor {
        self.of(name).next()?.anchor
    }

    /// The first of these that exists: the temporary assignment, the lasting one, the node's
    /// policy, and the limits that the call wrote out.
    pub fn meaning<'a>(&'a self, plan: &'a Plan, policies: &'a [Plan]) -> Option<&'a [Rule]> {
        let written = |plan: &'a Plan| (!plan.rules.is_empty()).then_some(&plan.rules[..]);
        let assigned = |temporary: bool| {
            let found = self.of(plan.name).find(|found| found.ends.is_some() == temporary)?;
            written(&found.plan).or(policy(policies, found.plan.name))
        };
        assigned(true).or(assigned(false)).or(policy(policies, plan.name)).or(written(plan))
    }
}
