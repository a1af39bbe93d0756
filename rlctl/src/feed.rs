//! The nodes' feeds of events, read as one.

use std::collections::HashMap;

use ratatui::style::Style;
use redis::cmd;
use serde::Serialize;

use crate::nodes::{Failure, Link, Nodes, Trouble};
use crate::reply::named_fields;
use crate::text::{Text, key_fields};
use crate::words::{amount, duration, number};

/// How much of a key the module's events and rankings show.
pub const SHOWN_KEY_BYTES: usize = 128;

const PAGE: usize = 10_000;
/// Enough for all that a node keeps. A flood must not hold a reader on one node for ever.
const MAX_PAGES: usize = 16;

named_fields! {
    #[derive(Clone)]
    pub struct Event {
        pub time_ms: u64,
        pub r#type: String,
        #[serde(flatten, serialize_with = "key_fields")]
        pub key: Option<Text>,
        pub policy: Option<String>,
        pub until_ms: Option<u64>,
        pub user: Option<Text>,
        pub id: String,
        pub rule: Option<String>,
        pub cost: Option<u64>,
        pub wait_ms: Option<i64>,
        pub percent: Option<u8>,
        pub grant: Option<Text>,
        pub unit: Option<String>,
    }
}

/// An event, and the node that it is from.
#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub event: Event,
    pub node: String,
}

/// What has happened since the last read.
pub struct News {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The nodes that have lost events which we had not read, and how.
    pub gaps: Vec<(String, &'static str)>,
    pub failures: Vec<Failure>,
}

pub struct Feed {
    types: Option<String>,
    pattern: Option<Text>,
    /// By the node's name.
    cursors: HashMap<String, String>,
}

struct Reading {
    events: Vec<Event>,
    cursor: String,
    gap: Option<&'static str>,
}

impl Feed {
    /// Starts at the oldest events that the nodes have kept.
    pub fn new(types: Option<String>, pattern: Option<Text>) -> Self {
        Self { types, pattern, cursors: HashMap::new() }
    }

    pub fn read(&mut self, nodes: &mut Nodes) -> News {
        let (readings, failures) = nodes.each(|node| {
            let cursor = self.cursors.get(&node.name).map_or("0", String::as_str);
            Ok((node.name.clone(), node.ask(|link| self.read_node(link, cursor))?))
        });
        let mut news = News { entries: Vec::new(), gaps: Vec::new(), failures };
        for (node, Reading { events, cursor, gap }) in readings {
            news.entries
                .extend(events.into_iter().map(|event| Entry { event, node: node.clone() }));
            news.gaps.extend(gap.map(|gap| (node.clone(), gap)));
            self.cursors.insert(node, cursor);
        }
        news.entries.sort_by_key(|entry| entry.event.time_ms);
        news
    }

    fn read_node(&self, link: &mut Link, start: &str) -> Result<Reading, Trouble> {
        let mut reading = Reading { events: Vec::new(), cursor: start.into(), gap: None };
        for _ in 0..MAX_PAGES {
            let (next, mut events) = match self.page(link, &reading.cursor) {
                Err(lost)
                    if lost.reply("ERR").is_some_and(|e| e.starts_with("events were lost")) =>
                {
                    let (next, events) = self.page(link, "0")?;
                    reading.gap = Some(if position(&next).0 == position(&reading.cursor).0 {
                        "events came faster than they were read"
                    } else {
                        "it restarted, or loaded the module again"
                    });
                    (next, events)
                }
                page => page?,
            };
            let is_last = events.len() < PAGE;
            // After a gap we read from the oldest again, and have had some of those.
            let (run, seen) = position(reading.events.last().map_or(start, |event| &event.id));
            events.retain(|event| {
                let (its_run, number) = position(&event.id);
                its_run != run || number > seen
            });
            reading.events.append(&mut events);
            reading.cursor = next;
            if is_last {
                break;
            }
        }
        Ok(reading)
    }

    fn page(&self, link: &mut Link, cursor: &str) -> Result<(String, Vec<Event>), Trouble> {
        let mut command = cmd("RL.EVENTS");
        command.arg(cursor).arg("VERBOSE").arg("COUNT").arg(PAGE);
        command.arg(self.types.as_ref().map(|types| ("TYPE", types)));
        command.arg(self.pattern.as_ref().map(|pattern| ("MATCH", &pattern.0)));
        link.ask(&command)
    }
}

/// A cursor's run of the module, and how many of that run's events lie before it.
fn position(cursor: &str) -> (&str, u64) {
    let run = cursor.split(['.', '-']).next().unwrap_or_default();
    (run, cursor.rsplit_once('-').and_then(|(_, number)| number.parse().ok()).unwrap_or(0))
}

impl Event {
    /// A ban is one too, if a limit started it.
    pub fn is_refusal(&self) -> bool {
        matches!(self.r#type.as_str(), "limited" | "shadowed")
            || self.r#type == "banned" && self.rule.is_some()
    }

    pub fn style(&self) -> Style {
        match self.r#type.as_str() {
            "banned" | "limited" => Style::new().red(),
            "warned" | "shadowed" => Style::new().yellow(),
            _ => Style::new().cyan(),
        }
    }

    /// Everything but its time, type and key, in words.
    pub fn details(&self) -> String {
        let rule = self.rule.as_deref().unwrap_or("a ban or a settled id");
        let policy = self.policy.as_deref().unwrap_or_default();
        let plan = if policy.is_empty() { rule.into() } else { format!("{policy}: {rule}") };
        let lasts = self.until_ms.map(|end| duration(end.saturating_sub(self.time_ms)));
        let lasts = lasts.map(|length| format!("for {length}"));
        let units = self.cost.map(|cost| amount(cost, self.unit.as_deref())).unwrap_or_default();
        let grant = self.grant.as_ref().map(Text::to_string).unwrap_or_default();

        let mut parts = match self.r#type.as_str() {
            "limited" | "shadowed" => vec![
                Some(format!("by {plan}")),
                self.cost.map(|cost| format!("cost {}", number(cost))),
                self.wait_ms.map(|wait| match u64::try_from(wait) {
                    Ok(wait) => format!("wait {}", duration(wait)),
                    Err(_) => "can never pass".into(),
                }),
            ],
            "banned" => vec![lasts, self.rule.is_some().then(|| format!("by {plan}"))],
            "warned" => vec![self.percent.map(|percent| format!("at {percent}% of {plan}"))],
            "assigned" => vec![Some(plan), lasts],
            "granted" => vec![Some(format!("{units} as {grant}")), lasts],
            "revoked" => vec![Some(format!("{grant} with {units} left"))],
            _ => vec![self.policy.clone()],
        };
        parts.push(self.user.as_ref().map(|user| format!("by user {user}")));
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
