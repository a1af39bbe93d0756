//! The commands that tell an account of its customer: plans, credit, and a fresh start.
//!
//! Sent again, `RL.ASSIGN`, `RL.GRANT` and `RL.REVOKE` change nothing but still write the key, so
//! that `WAIT` covers the first.

use super::grammar::{self, MAX_PLAN_BYTES, plan_text};
use super::resolve::resolve;
use super::{Client, Module, wrong_arity};
use crate::account::{Assignment, Grant, Unit};
use crate::algorithm::Anchor;
use crate::engine::Plans;
use crate::error::{Error, Result};
use crate::stats::{Details, Event, EventType};
use crate::units::Instant;
use crate::words::{self, Words, is, once};

/// `RL.ASSIGN key name plan [ANCHOR date] [FOR duration]`
pub fn assign<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [key, name, plan, rest @ ..] = args else {
        return Err(wrong_arity("key name plan [ANCHOR date] [FOR duration]"));
    };
    let (name, plan, now) =
        (plan_name(name.as_ref())?, stored_text(plan.as_ref(), module)?, client.now());
    let (mut words, mut anchor, mut until) = (Words::new(rest), None, None);
    while let Some(word) = words.next() {
        if is(word, "ANCHOR") {
            once(
                &mut anchor,
                Anchor::parse(words.expect("ANCHOR date", Anchor::ACCEPTED)?)?,
                word,
            )?;
        } else if is(word, "FOR") {
            once(&mut until, now + words.duration("FOR duration")?, word)?;
        } else {
            return Err(Error::invalid(
                "option",
                word,
                "ANCHOR or FOR, after a plan that is one argument",
            ));
        }
    }
    let text = || plan.as_bytes().to_vec().into();
    let (lasting, temporary) = (until.is_none().then(text), until.map(|end| (text(), end)));
    let new = Assignment { name: name.to_vec().into(), anchor, lasting, temporary };
    if module.edit(client, key, |account| account.assignments_mut().assign(new))? {
        let event =
            Event { until, ..Event::on(EventType::Assigned, key.as_ref(), Some(name), now) };
        module.announce(
            client,
            event.with(Details { rule: Some(plan.into()), ..Details::default() }),
        );
    }
    client.ok();
    Ok(())
}

fn plan_name(word: &[u8]) -> Result<&[u8]> {
    words::name("name", if word.len() <= MAX_PLAN_BYTES { words::trim(word) } else { word })
        .map(str::as_bytes)
}

/// A plan as an assignment keeps it: the name of one of this node's policies, or canonical limits.
fn stored_text(plan: &[u8], module: &Module) -> Result<String> {
    let resolved = resolve(plan, module)?;
    let text = match (resolved.name.as_deref(), &resolved.plan) {
        (Some(name), _) if name != words::trim(plan) => {
            return Err(Error::invalid(
                "plan",
                plan,
                "a policy or limits, with no name and colon before them",
            ));
        }
        (name, None) => return Err(module.unknown(name.unwrap_or_default())),
        (Some(policy), _) => policy.escape_ascii().to_string(),
        (None, Some(limits)) => plan_text(limits).into_owned(),
    };
    match text.len() {
        ..=MAX_PLAN_BYTES => Ok(text),
        _ => Err(Error::invalid(
            "plan",
            plan,
            format_args!("at most {MAX_PLAN_BYTES} bytes in full; make it a policy"),
        )),
    }
}

/// `RL.UNASSIGN key name [TEMPORARY]`
pub fn unassign<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let (key, name, only_temporary) = match args {
        [key, name] => (key, name, false),
        [key, name, option] if is(option.as_ref(), "TEMPORARY") => (key, name, true),
        [_, _, option] => return Err(Error::invalid("option", option.as_ref(), "TEMPORARY")),
        _ => return Err(wrong_arity("key name [TEMPORARY]")),
    };
    let name = plan_name(name.as_ref())?;
    let removed = module.edit(client, key, |account| {
        let is_assigned = account.assignments().is_some_and(|all| all.get(name).is_some());
        Ok(if is_assigned { account.assignments_mut().unassign(name, only_temporary) } else { 0 })
    })?;
    if removed > 0 {
        module.announce(
            client,
            Event::on(EventType::Unassigned, key.as_ref(), Some(name), client.now()),
        );
    }
    client.count(removed as u64);
    Ok(())
}

/// `RL.GRANT key id amount [FOR duration]`
pub fn grant<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let (key, id, amount, length) = match args {
        [key, id, amount] => (key, id, amount.as_ref(), None),
        [key, id, amount, option, rest @ ..] if is(option.as_ref(), "FOR") && rest.len() == 1 => {
            (key, id, amount.as_ref(), Some(words::duration("FOR duration", rest[0].as_ref())?))
        }
        _ => return Err(wrong_arity("key id amount [FOR duration]")),
    };
    let invalid = || {
        Error::invalid(
            "amount",
            amount,
            "one count above 0 and up to 10^15, in whole units, as in 500 or tokens=2000000",
        )
    };
    let (cost, now) = (grammar::cost("amount", amount).map_err(|_| invalid())?, client.now());
    let (unit, amount) = match (cost.plain, &cost.named[..]) {
        (Some(count @ 1..), []) => (None, count),
        (None, &[(unit, count @ 1..)]) => (Some(unit), count),
        _ => return Err(invalid()),
    };
    let until = length.map(|length| now + length);
    let (id, lapse) = (grammar::id(id.as_ref())?.into(), until.unwrap_or(Instant::NEVER));
    let grant = Grant { id, unit: unit.map(Vec::from), amount, left: amount, lapse };
    let (is_new, credit) = module.edit(client, key, |account| {
        let grants = account.grants_mut();
        Ok((grants.add(&grant)?, grants.credit(Unit::of(unit))))
    })?;
    if is_new {
        let event = Event { until, ..Event::on(EventType::Granted, key.as_ref(), None, now) };
        module.announce(client, event.with(details_of(grant)));
    }
    client.count(credit);
    Ok(())
}

/// `RL.REVOKE key id`
pub fn revoke<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [key, id] = args else {
        return Err(wrong_arity("key id"));
    };
    let id = grammar::id(id.as_ref())?;
    let revoked = module.edit(client, key, |account| {
        let is_known = account.grants().is_some_and(|grants| grants.row_of(id).is_some());
        Ok(if is_known { account.grants_mut().revoke(id) } else { None })
    })?;
    client.count(revoked.as_ref().map_or(0, |grant| grant.left));
    if let Some(grant) = revoked {
        module.announce(
            client,
            Event::on(EventType::Revoked, key.as_ref(), None, client.now()).with(details_of(grant)),
        );
    }
    Ok(())
}

fn details_of(grant: Grant) -> Details {
    let unit = grant.unit.map(|unit| String::from_utf8_lossy(&unit).into());
    Details { grant: Some(grant.id.into()), cost: Some(grant.left), unit, ..Details::default() }
}

/// `RL.RESET key`
pub fn reset<C: Client>(module: &Module, client: &mut C, args: &[C::Arg]) -> Result<()> {
    let [key] = args else {
        return Err(wrong_arity("key"));
    };
    let had_usage = module.edit(client, key, |account| Ok(account.reset()))?;
    if had_usage {
        module.announce(client, Event::on(EventType::Reset, key.as_ref(), None, client.now()));
    }
    client.integer(had_usage.into());
    Ok(())
}
