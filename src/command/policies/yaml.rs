//! A policy file in YAML: a map from names to plans, at the top or under the one key `policies`.
//!
//! The parser's events give each name as written, and its line. No tree is built: the first event
//! that is out of place ends the reading, so nesting costs nothing, and an alias is only ever text.
//! The parser looks only a bounded way ahead, so no file makes it hoard tokens either.

use std::collections::{BTreeMap, HashMap};
use std::iter::{self, Enumerate};
use std::rc::Rc;

use granit_parser::{Event, Parser, StrInput};

use super::{MAX_POLICIES, add, ensure_fits};
use crate::account::{MAX_LIMITS, Plan};
use crate::command::grammar;
use crate::command::zones::Zones;
use crate::error::{Error, Quoted, Result};
use crate::words::{self, trim};

const FORM: &str = "one map from names to plans, at the top or under the one key 'policies', \
    as in 'free: GCRA 10 1s' or 'pro: [GCRA 500 1s, 1000/day]'";

/// More than the most policies need, each with its name and a list of the most limits.
const MAX_EVENTS: usize = 2 * MAX_POLICIES * MAX_LIMITS;

const NO_ANCHOR: usize = 0;

/// Every policy in `text`, by name.
pub fn read(text: &[u8], zones: &Zones) -> Result<BTreeMap<Rc<str>, Plan>> {
    ensure_fits(text.len())?;
    let text = str::from_utf8(text).map_err(|error| {
        let line = text[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        Error::new(format_args!("line {line}: expected text saved as UTF-8"))
    })?;
    let mut policies = BTreeMap::new();
    for Entry { line, name, plan } in Reader::new(text).file()? {
        let name = trim(name.as_bytes());
        words::name("name", name)
            .and_then(|name| add(&mut policies, name, grammar::plan(plan.as_bytes(), zones)?))
            .map_err(|error| error.within(format_args!("line {line}, policy {}", Quoted(name))))?;
    }
    if policies.is_empty() {
        return Err(Error::new(format_args!("it is empty: expected {FORM}")));
    }
    Ok(policies)
}

struct Entry {
    line: usize,
    name: String,
    plan: String,
}

#[derive(Clone)]
enum Node {
    Text(String),
    /// Its items, joined by commas.
    List(String),
    /// The start of one, whose keys and values follow.
    Map,
    /// Of the file.
    End,
}

struct Reader<'a> {
    events: Enumerate<Parser<'a, StrInput<'a>>>,
    /// That of the latest event.
    line: usize,
    /// What aliases can stand for, by the parser's number for each anchor.
    anchored: HashMap<usize, Node>,
    /// The size of the file, and of what its aliases have stood for so far.
    expanded_bytes: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        let events = Parser::new_from_str(text).enumerate();
        Self { events, line: 1, anchored: HashMap::new(), expanded_bytes: text.len() }
    }

    fn file(mut self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        loop {
            match self.node()? {
                Node::Map if entries.is_empty() => entries = self.map(Some("policies"))?,
                // A `---` with nothing after it is a null.
                Node::Text(document) if document == "~" => {}
                Node::End => return Ok(entries),
                _ => return Err(self.out_of_place()),
            }
        }
    }

    /// Reads the rest of a map. If `wrapper` is its only key, the entries may be in a map under it.
    fn map(&mut self, wrapper: Option<&str>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        while let Some(name) = self.text()? {
            let line = self.line;
            match self.node()? {
                Node::Text(plan) | Node::List(plan) => entries.push(Entry { line, name, plan }),
                Node::Map if wrapper == Some(&name) && entries.is_empty() => {
                    let entries = self.map(None)?;
                    return self.text()?.map_or(Ok(entries), |_| Err(self.out_of_place()));
                }
                _ => return Err(self.out_of_place()),
            }
        }
        Ok(entries)
    }

    /// The next key of a map or item of a list, unless that has ended.
    fn text(&mut self) -> Result<Option<String>> {
        match self.event()? {
            Some(Event::SequenceEnd { .. } | Event::MappingEnd { .. }) => Ok(None),
            event @ Some(Event::Scalar { .. } | Event::Alias { .. }) => {
                match self.node_from(event)? {
                    Node::Text(text) => Ok(Some(text)),
                    _ => Err(self.out_of_place()),
                }
            }
            _ => Err(self.out_of_place()),
        }
    }

    fn node(&mut self) -> Result<Node> {
        self.event().and_then(|event| self.node_from(event))
    }

    fn node_from(&mut self, event: Option<Event>) -> Result<Node> {
        let (node, anchor) = match event {
            Some(Event::Scalar { value, anchor_id, .. }) => (Node::Text(value.into()), anchor_id),
            Some(Event::SequenceStart { anchor_id, .. }) => {
                let items =
                    iter::from_fn(|| self.text().transpose()).collect::<Result<Vec<_>>>()?;
                (Node::List(items.join(", ")), anchor_id)
            }
            Some(Event::Alias { anchor_id, .. }) => return self.alias(anchor_id),
            Some(Event::MappingStart { .. }) => return Ok(Node::Map),
            _ => return Ok(Node::End),
        };
        if anchor != NO_ANCHOR {
            self.anchored.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize) -> Result<Node> {
        let Some(node @ (Node::Text(text) | Node::List(text))) = self.anchored.get(&anchor) else {
            return Err(self.out_of_place());
        };
        self.expanded_bytes += text.len();
        ensure_fits(self.expanded_bytes).map(|()| node.clone()).map_err(|error| {
            error.within(format_args!("line {}, with its aliases written out", self.line))
        })
    }

    /// The next event that is part of a node, unless the file has ended.
    fn event(&mut self) -> Result<Option<Event<'a>>> {
        for (count, event) in &mut self.events {
            let (event, span) = event.map_err(|error| {
                let (line, problem) = (error.marker().line(), error.info());
                let problem = problem.escape_default();
                Error::new(format_args!("line {line}: invalid YAML ({problem}): expected {FORM}"))
            })?;
            self.line = span.start.line();
            match &event {
                _ if count > MAX_EVENTS => {
                    let most =
                        format!("at most {MAX_POLICIES} policies of {MAX_LIMITS} limits each");
                    return Err(Error::new(format_args!("line {}: expected {most}", self.line)));
                }
                // A tag such as `!include` asks for something that we don't do.
                Event::Scalar { tag: Some(tag), .. }
                | Event::SequenceStart { tag: Some(tag), .. }
                | Event::MappingStart { tag: Some(tag), .. }
                    if !tag.is_yaml_core_schema() =>
                {
                    return Err(self.out_of_place());
                }
                Event::StreamStart { .. }
                | Event::StreamEnd { .. }
                | Event::DocumentStart { .. }
                | Event::DocumentEnd { .. } => {}
                _ => return Ok(Some(event)),
            }
        }
        Ok(None)
    }

    fn out_of_place(&self) -> Error {
        Error::new(format_args!("line {}: expected {FORM}", self.line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::grammar::plan_text;
    use crate::words::assert_errors;

    fn policies(text: &[u8]) -> Result<String> {
        let policies = read(text, &Zones::default())?;
        Ok(policies.iter().map(|(name, plan)| format!("{name}: {}; ", plan_text(plan))).collect())
    }

    #[test]
    fn every_form_of_the_map_means_the_same() {
        for text in [
            "a: 1/s\nb: 1/s, 3/m",
            "\u{feff}# tiers\r\n---\r\n'b': \"1/s;3/m\" # paid\r\na: !!str 1/s\r\n---\r\n",
            "policies:\n  a: 1/s\n  b:\n  - 1/s\n  - 3/m\n...\n",
            "a: [1/s]\nb: 1/s,\n  3\n  per minute\n",
            "a: |\n  1/s\nb: >-\n  1/s,\n  3/m\n",
            "a: &base 1/s\nb: [*base, 3/m]",
            r#"{"policies": {"a": "1/s", "b": ["1/s", "3/m"]}}"#,
        ] {
            let expected = "a: SLIDING 1 1s; b: SLIDING 1 1s, SLIDING 3 1m; ";
            assert_eq!(policies(text.as_bytes()).as_deref(), Ok(expected), "{text:?}");
        }
    }

    #[test]
    fn a_name_is_read_as_written() {
        let read = policies(b"007: &a [1/s]\n1.10: *a\nno: *a\nnull: *a\npolicies: *a").unwrap();
        assert_eq!(read.replace(": SLIDING 1 1s;", ""), "007 1.10 no null policies ");
    }

    #[test]
    fn anything_else_is_told_its_line_and_the_form() {
        for (text, line) in [
            ("a:1/s", 1),
            ("- a: 1/s", 1),
            ("plans:\n  a: 1/s", 2),
            ("a: 1/s\nb: {limit: 5}", 2),
            ("a: 1/s\npolicies: {b: 1/s}", 2),
            ("policies:\n  a: 1/s\nb: 1/s", 3),
            ("policies:\n  policies: {a: 1/s}", 2),
            ("a:\n- 1/s\n- [2/m]", 3),
            ("a: &a [1/s]\nb: [*a]", 2),
            ("a: &a [*a]", 1),
            ("&all\na: *all", 2),
            ("[a]: 1/s", 1),
            ("a: 1/s\n---\nb: 1/s", 3),
            ("a: 1/s\nb: !env 1/s", 2),
            ("a: 1/s\nb: *unknown", 2),
            ("a: 1/s\n\0b: 1/s", 2),
            ("a: 1/s\nb: 1/s; c: 1/s", 2),
        ] {
            let error = policies(text.as_bytes()).unwrap_err();
            let is_right = error.text().starts_with(&format!("line {line}: "));
            assert!(is_right && error.text().ends_with(FORM), "{text:?} gave: {error}");
        }
    }

    #[test]
    fn a_wrong_policy_is_named() {
        assert_errors(
            policies,
            &[
                ("a: 1/s\n\nb:\n- 1/s\n- 5/M", "line 3, policy 'b': invalid period 'M'"),
                ("a: 1/s\n'a': 2/s", "line 2, policy 'a': an earlier entry has the same name"),
                ("a:\nb: 1/s", "for no limit is FIXED unlimited 1d"),
                ("a: []", "line 1, policy 'a': missing algorithm"),
                ("a b: 1/s", "invalid name 'a b'"),
                ("", "it is empty"),
                ("---\n# a: 1/s", "it is empty"),
                ("policies: {}", "it is empty"),
            ],
        );
        let error = policies(b"a: 1/s\n# caf\xe9").unwrap_err();
        assert_eq!(error.text(), "line 2: expected text saved as UTF-8");
    }

    #[test]
    fn the_most_policies_can_each_list_the_most_limits() {
        let limits: String = (1..=MAX_LIMITS).map(|period| format!("- 5/{period}s\n")).collect();
        let text: String = (0..MAX_POLICIES).map(|name| format!("{name}:\n{limits}")).collect();
        assert_eq!(read(text.as_bytes(), &Zones::default()).unwrap().len(), MAX_POLICIES);
    }

    #[test]
    fn nesting_and_aliases_are_bounded() {
        let aliases = format!("a: &a '1/s{}'\nb: [{}]", " ".repeat(1_000), "*a,".repeat(1_100));
        assert_errors(
            policies,
            &[
                (&aliases, "line 2, with its aliases written out: policies must fit in"),
                (
                    &format!("a: [{}]", "1/s,".repeat(200_000)),
                    "line 1: expected at most 1024 policies",
                ),
                (&"[".repeat(1 << 20), FORM),
                (&"- ".repeat(1 << 19), FORM),
                (&"{policies: ".repeat(1 << 16), FORM),
            ],
        );
    }
}
