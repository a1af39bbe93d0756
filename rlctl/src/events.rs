//! `rlctl events`

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use serde::Serialize;

use crate::cli::EventRequest;
use crate::feed::{Entry, Feed, News};
use crate::nodes::Nodes;
use crate::output::{Output, Report};
use crate::words::date_and_time;

const INTERVAL: Duration = Duration::from_millis(250);

pub fn run(nodes: &mut Nodes, request: EventRequest, out: &mut Output) -> Result<()> {
    let mut feed = Feed::new(request.types, request.pattern);
    let mut news = feed.read(nodes);
    if news.failures.len() == nodes.iter().count() {
        return Err(news.failures.remove(0).into());
    }
    if !request.follow {
        print(&news, out);
        news.failures.iter().for_each(|failure| out.fail(failure));
        return Ok(());
    }

    let mut silent = BTreeSet::new();
    while out.is_open() {
        let failing: BTreeSet<_> = news.failures.iter().map(|each| each.node.clone()).collect();
        for node in nodes.iter().map(|node| &node.name) {
            if silent.contains(node) && !failing.contains(node) {
                out.print(&Notice { r#type: "up", node, message: "answers again".into() });
            }
        }
        print(&news, out);
        for failure in news.failures.iter().filter(|failure| !silent.contains(&failure.node)) {
            let message = failure.trouble.to_string();
            out.print(&Notice { r#type: "down", node: &failure.node, message });
        }
        silent = failing;

        out.pause(INTERVAL);
        nodes.refresh();
        news = feed.read(nodes);
    }
    Ok(())
}

fn print(news: &News, out: &mut Output) {
    for (node, cause) in &news.gaps {
        out.print(&Notice {
            r#type: "gap",
            node,
            message: format!("may have lost events: {cause}"),
        });
    }
    news.entries.iter().for_each(|entry| out.print(entry));
}

impl Report for Entry {
    fn lines(&self) -> Vec<Line<'static>> {
        let Self { event, node } = self;
        let subject = event.key.as_ref().map_or_else(|| format!("on {node}"), ToString::to_string);
        let details = event.details();
        vec![Line::from(vec![
            date_and_time(event.time_ms).dim(),
            Span::styled(format!("  {:10}  ", event.r#type), event.style()),
            subject.bold(),
            if details.is_empty() { details } else { format!("  {details}") }.into(),
        ])]
    }
}

/// News of a feed itself, in its place among the events.
#[derive(Serialize)]
struct Notice<'a> {
    r#type: &'static str,
    node: &'a str,
    message: String,
}

impl Report for Notice<'_> {
    fn lines(&self) -> Vec<Line<'static>> {
        let line = format!("{:-<20}  {:10}  {} {}", "", self.r#type, self.node, self.message);
        vec![Line::from(line).magenta()]
    }
}
