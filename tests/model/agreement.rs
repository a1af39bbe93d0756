//! The module gives the model's reply to every call, and its keys expire when the model's do.

use crate::call::{Call, Kind, METERED, Mode, Name, Request, Rule, entries, five, number, status};
use crate::model::{ANY, Model, NoAnswer};
use crate::runner::{Checked, Tally, ensure, on_scripts, seeded};
use crate::script::{Mix, Scale, Step};
use crate::subject::Subject;
use support::{Memory, Reply, SECOND, START, Server};

/// The most calls in a hundred that the model may leave unjudged.
const MOST_UNJUDGED: u64 = 2;

const STATUSES: [Name; 8] =
    ["allowed", "repeated", "limited", "banned", "shadowed", "settled", "unknown-id", "extended"];
const MODES: [Name; 9] =
    ["PEEK", "FORCE", "UPTO", "REFUND", "RESERVE", "BLOCK", "SETTLE", "CANCEL", "EXTEND"];
const COMMANDS: [Name; 7] =
    ["RL.CHECK", "RL.MTAKE", "RL.BAN", "RL.ASSIGN", "RL.GRANT", "RL.RESET", "RL.INSPECT"];
const FEATURES: [Name; 6] =
    ["LEASE", "booking", "ticket given back", "credit drawn", "warned", "error"];

fn compare(subject: &mut impl Subject, script: &[Step], tally: &mut Tally) -> Checked {
    subject.clear();
    let mut model = Model::default();
    for Step { at, call } in script {
        subject.set_clock(*at);
        let (reply, before) = (subject.ask(call), model.holdings(*at));
        tally.count("calls");
        match model.call(call, *at) {
            Ok(expected) => {
                ensure!(agree(&reply, &expected), "gave  {reply}\nmodel {}", show(&expected));
                let (booked, credit) = model.holdings(*at);
                tally.count_if(booked < before.0, "ticket given back");
                tally.count_if(credit < before.1 && call.name() != "RL.REVOKE", "credit drawn");
                count(call, &reply, tally);
            }
            Err(NoAnswer::Error) => {
                let is_error = matches!(&reply, Reply::Error(text) if text.starts_with("ERR "));
                ensure!(is_error, "gave {reply}, but the model an error");
                tally.count("error");
            }
            // The two may now differ, so both start these keys again.
            Err(NoAnswer::Unfixed(reason)) => {
                ["unjudged", reason].into_iter().for_each(|kind| tally.count(kind));
                for key in call.keys() {
                    model.delete(key);
                    subject.delete(key);
                }
            }
        }
        for key in call.keys() {
            let expiry = subject.expiry(key);
            let is_right = match model.expiry(key, *at) {
                Some(expected) => expiry == Some(expected),
                None => expiry.is_none_or(|time| time <= at.next_multiple_of(SECOND)),
            };
            ensure!(is_right, "{key} expires at {expiry:?}, model {:?}", model.expiry(key, *at));
        }
    }
    Ok(())
}

fn show(expected: &Reply) -> String {
    expected.to_string().replace(&ANY.to_string(), "_")
}

fn agree(reply: &Reply, expected: &Reply) -> bool {
    match (reply, expected) {
        (_, Reply::Integer(ANY)) => !matches!(reply, Reply::Error(_)),
        (Reply::Error(text), Reply::Error(code)) => text.starts_with(code),
        (Reply::Array(items), Reply::Array(expected)) if items.len() == expected.len() => {
            let is_unordered = |index: usize| {
                index > 0
                    && ["meters", "assignments", "grants"].contains(&&*items[index - 1].to_string())
            };
            items.iter().zip(expected).enumerate().all(|(index, (item, expected))| {
                if is_unordered(index) {
                    agree_in_any_order(item, expected)
                } else {
                    agree(item, expected)
                }
            })
        }
        _ => reply == expected,
    }
}

fn agree_in_any_order(reply: &Reply, expected: &Reply) -> bool {
    let (items, expected) = (reply.items(), expected.items());
    items.len() == expected.len()
        && expected.iter().all(|expected| items.iter().any(|item| agree(item, expected)))
        && items.iter().all(|item| expected.iter().any(|expected| agree(item, expected)))
}

/// Notes what an agreement was about.
fn count(call: &Call, reply: &Reply, tally: &mut Tally) {
    tally.count(call.name());
    let Call::Limit(request) = call else { return };
    tally.count_if(matches!(five(reply), Some([0, _, _, 1..=i64::MAX, _])), "booking");
    let written = request.parts.iter().filter(|part| part.plan.name.is_none());
    written.flat_map(|part| &part.plan.rules).for_each(|rule| tally.count(rule.kind.name()));
    if request.verbose {
        tally.count(STATUSES.into_iter().find(|known| status(reply) == *known).expect("a status"));
        let warns =
            entries(reply, "limits").iter().filter(|entry| entry.to_string().contains("WARN"));
        warns.for_each(|entry| tally.count_if(number(entry, "warned") > 0, "warned"));
    }
}

#[track_caller]
fn compare_all(mut subject: impl Subject, mix: Mix, scripts: u64, kinds: &[&[Name]]) {
    let tally =
        on_scripts(mix, scripts, kinds, |script, tally| compare(&mut subject, script, tally));
    let (unjudged, calls) = (tally.of("unjudged"), tally.of("calls"));
    assert!(100 * unjudged <= MOST_UNJUDGED * calls, "{unjudged} of {calls} calls were not judged");
}

fn compare_accounts(scale: Scale, scripts: u64, kinds: &[Name]) {
    let mix = Mix { scale: Some(scale), ..Mix::ALL };
    compare_all(Memory::default(), mix, scripts, &[kinds, &STATUSES, &MODES, &COMMANDS, &FEATURES]);
}

#[test]
fn accounts_over_seconds() {
    compare_accounts(Scale::Seconds, 5_000, &METERED[..8]);
}

#[test]
fn accounts_over_months() {
    compare_accounts(Scale::Days, 1_500, &METERED);
}

#[test]
fn accounts_with_extreme_numbers() {
    compare_accounts(Scale::Extreme, 1_500, &METERED[..8]);
}

#[test]
fn accounts_in_a_server() {
    compare_all(Server::start(), Mix::ALL, 200, &[&STATUSES, &MODES, &COMMANDS, &FEATURES]);
}

const OTHERS: [Name; 4] = ["RL.ACQUIRE", "RL.RELEASE", "CL.THROTTLE", "error"];

#[test]
fn holders_and_throttles() {
    compare_all(Memory::default(), Mix { others: true, ..Mix::ALL }, 1_000, &[&OTHERS]);
}

#[test]
fn holders_and_throttles_in_a_server() {
    compare_all(Server::start(), Mix { others: true, ..Mix::ALL }, 50, &[&OTHERS]);
}

/// A server patches a long log in place, which random scripts are too short to reach.
#[test]
fn a_long_log_in_a_server() {
    let (mut server, mut random) = (Server::start(), seeded());
    let rule = Rule::new(Kind::Log, 300, 30 * SECOND);
    let (mut script, mut at, mut tally) = (Vec::new(), START, Tally::default());
    for id in 0..1_200 {
        at += random.below(SECOND / 4);
        let take = Request::one("k", rule, 1 + random.below(4));
        let earlier = take.under(id - random.below(id.min(150) + 1));
        let request = match random.below(20) {
            0 => take.with(Mode::Refund(Some(SECOND + random.below(rule.period)))),
            1 => earlier.with(Mode::Cancel),
            2..6 => earlier.with(Mode::Settle),
            6..9 => take.under(id).with(Mode::Reserve(10 * SECOND)),
            _ => take.under(id),
        };
        script.push(Step { at, call: Call::Limit(request) });
    }
    let agreed = compare(&mut server, &script, &mut tally);
    agreed.unwrap_or_else(|failure| panic!("call {}: {failure}", tally.of("calls")));
    assert!(tally.of("unjudged") == 0 && tally.of("booking") > 20, "{tally:?}");
}
