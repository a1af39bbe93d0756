//! The line format of policy text: comments, entries and quotes.

use std::collections::BTreeMap;
use std::iter;
use std::rc::Rc;

use memchr::memchr;
use memchr::memmem::find;

use super::{MAX_POLICIES, add, ensure_fits};
use crate::error::{Error, Quoted, Result};
use crate::words::{self, trim};

/// The last two are what word processors make of the first two.
const QUOTES: [(&str, &str); 4] = [("\"", "\""), ("'", "'"), ("“", "”"), ("‘", "’")];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Setting,
    File,
}

/// Every policy in `text`, by name.
pub fn read<P>(
    text: &[u8],
    source: Source,
    read_plan: impl Fn(&[u8]) -> Result<P>,
) -> Result<BTreeMap<Rc<str>, P>> {
    ensure_fits(text.len())?;
    let is_one_line_setting = source == Source::Setting && lines(trim(text)).nth(1).is_none();
    let mut policies = BTreeMap::new();
    for (number, line) in (1..).zip(lines(text)) {
        let (entries, comment) =
            line.split_at(line.iter().position(|byte| *byte == b'#').unwrap_or(line.len()));
        let entries = trim(entries);
        if source == Source::File && entries.starts_with(b";") {
            // Skipping the `;` would put into force an entry that was meant to be commented out.
            return Err(Error::new(format_args!("line {number}: a comment starts with #, not ;")));
        }
        // Where `;` is all that separates entries, its writer may expect it to end a comment too.
        let is_entry = |text| entry(text, &read_plan).is_ok();
        if is_one_line_setting && pieces(comment).skip(1).take(MAX_POLICIES).any(is_entry) {
            let problem = "a comment runs to the end of its line, and this one hides an entry";
            return Err(Error::new(format_args!("line {number}: {problem}")));
        }
        for text in pieces(entries).filter(|_| entries != b"---") {
            let place = (policies.len() + 1, Quoted(text));
            entry(text, &read_plan)
                .and_then(|(name, plan)| add(&mut policies, name, plan))
                .map_err(|error| {
                    error.within(format_args!("line {number}, entry {} {}", place.0, place.1))
                })?;
        }
    }
    if source == Source::File && policies.is_empty() {
        return Err(Error::new("it is empty: expected lines such as 'free: GCRA 10 1s'"));
    }
    Ok(policies)
}

/// A line ends at LF, CR LF or CR.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|byte| *byte == b'\n');
    lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|byte| *byte == b'\r'))
}

/// What stands between the semicolons that end entries, unless it is blank.
fn pieces(mut line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let pieces = iter::from_fn(move || {
        let (piece, rest) = (!line.is_empty()).then(|| line.split_at(entry_len(line)))?;
        line = rest.get(1..).unwrap_or_default();
        Some(piece)
    });
    pieces.map(trim).filter(|piece| !piece.is_empty())
}

/// An entry runs to the first semicolon that is not inside its plan's quotes.
fn entry_len(line: &[u8]) -> usize {
    let semicolon = |from| memchr(b';', &line[from..]).map_or(line.len(), |at| from + at);
    let first = semicolon(0);
    let Some(colon) = memchr(b':', &line[..first]) else {
        return first;
    };
    let plan = trim(&line[colon + 1..first]);
    let is_open = |(open, close): &&(&str, &str)| {
        plan.strip_prefix(open.as_bytes())
            .is_some_and(|rest| find(rest, close.as_bytes()).is_none())
    };
    match QUOTES.iter().find(is_open) {
        Some((_, close)) => {
            find(&line[first..], close.as_bytes()).map_or(line.len(), |at| semicolon(first + at))
        }
        None => first,
    }
}

fn entry<P>(text: &[u8], read_plan: impl Fn(&[u8]) -> Result<P>) -> Result<(&str, P)> {
    let text = str::from_utf8(text).map_err(|_| Error::new("expected text saved as UTF-8"))?;
    let (name, plan) = text.split_once(':').ok_or_else(|| {
        Error::new("expected a name, a colon and a rule, as in 'free: 10/second, 1000/day'")
    })?;
    let (name, plan) = (words::name("name", unquote(name)?)?, unquote(plan)?);
    if plan.ends_with(b",") {
        return Err(Error::new("the plan is cut short after a comma; write all of it on one line"));
    }
    Ok((name, read_plan(plan)?))
}

fn unquote(text: &str) -> Result<&[u8]> {
    let text = trim(text.as_bytes());
    for (open, close) in QUOTES {
        if let Some(rest) = text.strip_prefix(open.as_bytes()) {
            let problem = "it is cut short inside quotes; end it with the quote that starts it";
            return rest
                .strip_suffix(close.as_bytes())
                .map(trim)
                .ok_or_else(|| Error::new(problem));
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::assert_errors;

    /// The entries of `text`, where a plan is any text that starts with a digit.
    fn entries(text: &[u8], source: Source) -> Result<String> {
        let read_plan = |plan: &[u8]| match plan {
            [b'0'..=b'9', ..] => Ok(plan.escape_ascii().to_string()),
            _ => Err(Error::new("no plan")),
        };
        read(text, source, read_plan).map(|policies| format!("{policies:?}"))
    }

    #[test]
    fn text_as_people_save_it_means_the_same() {
        for text in [
            "a: 1/s; b: 2/s, 3/m",
            "b:2/s, 3/m;a:1/s;",
            "a: 1/s\r\nb: 2/s, 3/m\r\n",
            "a: 1/s\rb: 2/s, 3/m",
            "\n\n  a :\t1/s ;; \n b : 2/s, 3/m  ",
            "\u{feff}a: 1/s;\n\u{feff}b: 2/s, 3/m",
            "\u{a0}a\u{202f}:\u{a0}1/s\u{a0}\n\u{3000}\nb: 2/s, 3/m",
            "# Bob's tiers; was: 9/s\n---\na: 1/s # a trial\n#c: 4/s\nb: 2/s, 3/m#",
            "--- # tiers\n\"a\": '1/s'\nb: \" 2/s, 3/m \" # paid",
            "a: ‘1/s’; b: “2/s, 3/m” # see: the wiki; or: ask",
        ] {
            for source in [Source::Setting, Source::File] {
                let expected = r#"{"a": "1/s", "b": "2/s, 3/m"}"#;
                assert_eq!(entries(text.as_bytes(), source).as_deref(), Ok(expected), "{text:?}");
            }
        }
    }

    #[test]
    fn a_semicolon_ends_an_entry_unless_it_is_inside_quotes() {
        for (open, close) in QUOTES {
            let text = format!("a: {open}1/s;2/m; 3/h{close} ; b: {open}4/s{close};c: 5/s");
            let expected = r#"{"a": "1/s;2/m; 3/h", "b": "4/s", "c": "5/s"}"#;
            assert_eq!(entries(text.as_bytes(), Source::Setting).as_deref(), Ok(expected));
        }
        assert_errors(
            |text| entries(text, Source::Setting),
            &[
                ("a: 1/s;2/m", "entry 2 '2/m': expected a name, a colon and a rule"),
                ("a: '1/s; b: 2/m", "cut short inside quotes"),
            ],
        );
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_its_entry() {
        let table = [
            ("a: 1/s\r\n\r\n# c\r\nb: x", "line 4, entry 2 'b: x': no plan"),
            ("a: 1/s\rb: 2/s; c: x", "line 2, entry 3 'c: x': no plan"),
            ("plans:\n  a: 1/s", "line 1, entry 1 'plans:': no plan"),
            ("a: 1/s,\n  2/m", "line 1, entry 1 'a: 1/s,': the plan is cut short after a comma"),
            ("a: '1/s, ' # c", "cut short after a comma"),
            ("\na: \"1/s,\n 2/m\"", "line 2, entry 1 'a: \\\"1/s,': it is cut short inside quotes"),
            ("a: '1/s\"", "cut short inside quotes"),
            ("a: '", "cut short inside quotes"),
            ("a: 1/s\nb", "line 2, entry 2 'b': expected a name, a colon and a rule"),
            ("a b: 1/s", "invalid name 'a b'"),
            (": 1/s", "invalid name ''"),
            (
                "a: 1/s\n'a': 2/s",
                "line 2, entry 2 '\\'a\\': 2/s': an earlier entry has the same name",
            ),
        ];
        for source in [Source::Setting, Source::File] {
            assert_errors(|text| entries(text, source), &table);
        }
    }

    #[test]
    fn only_a_comment_may_be_in_another_encoding() {
        assert!(entries(b"a: 1/s # caf\xe9", Source::File).is_ok());
        let error = entries(b"\xff\xfe#\0\n\0a\0:\x001\0", Source::File).unwrap_err();
        assert!(error.text().ends_with("saved as UTF-8"), "{error}");
    }

    #[test]
    fn a_file_may_not_be_empty_or_start_a_line_with_a_semicolon() {
        let table = [
            ("", "it is empty"),
            ("\u{feff}---\n# a: 1/s\n", "it is empty"),
            ("a: 1/s\n ; b: 2/s", "line 2: a comment starts with #"),
        ];
        assert_errors(|text| entries(text, Source::File), &table);
        assert!(table.iter().all(|(text, _)| entries(text.as_bytes(), Source::Setting).is_ok()));
    }

    #[test]
    fn a_comment_may_not_hide_an_entry_in_a_setting_of_one_line() {
        let table =
            ["a: 1/s # trial; b: 2/s", "# tiers; a: 1/s\n"].map(|text| (text, "hides an entry"));
        assert_errors(|text| entries(text, Source::Setting), &table);
    }
}
