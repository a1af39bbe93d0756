//! Text that holds several words, such as a rule: its spaces, its commas and its names.

use std::iter;

use super::split_while;
use crate::error::{Error, Result};

pub const MAX_NAME_BYTES: usize = 64;

/// The words of `text`. Text that was pasted from a page may have any of Unicode's spaces.
pub fn split(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let mut end = 0;
        while !text.is_empty() {
            end += split_while(&text[end..], u8::is_ascii_graphic).0.len();
            let (word, rest) = text.split_at(end);
            match space_len(rest) {
                0 if !rest.is_empty() => end += 1,
                space => {
                    text = &rest[space..];
                    if !word.is_empty() {
                        return Some(word);
                    }
                }
            }
        }
        None
    })
}

/// `text` without the spaces around it.
pub fn trim(text: &[u8]) -> &[u8] {
    let mut text = trim_start(text);
    while text.last().is_some_and(|byte| !byte.is_ascii_graphic()) {
        let ends_in_space = |len: &usize| space_len(&text[text.len() - len..]) == *len;
        match (1..=text.len().min(3)).find(ends_in_space) {
            Some(len) => text = &text[..text.len() - len],
            None => break,
        }
    }
    text
}

#[inline]
fn trim_start(mut text: &[u8]) -> &[u8] {
    while let len @ 1.. = space_len(text) {
        text = &text[len..];
    }
    text
}

/// The bytes in the space that `text` starts with, or 0.
fn space_len(text: &[u8]) -> usize {
    match text.first() {
        Some(b' ' | b'\t'..=b'\r') => 1,
        Some(0x80..) => wide_space_len(text),
        _ => 0,
    }
}

/// A zero-width space and a byte order mark count too, since nobody can see them to remove them.
#[cold]
fn wide_space_len(text: &[u8]) -> usize {
    let first =
        text[..text.len().min(3)].utf8_chunks().next().and_then(|c| c.valid().chars().next());
    let is_space = |c: &char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    first.filter(is_space).map_or(0, char::len_utf8)
}

/// The first word of `text` that is like `1,000` or `1,5`, where a comma may not separate limits.
pub fn with_comma_between_digits(text: &[u8]) -> Option<&[u8]> {
    let has_one = |text: &[u8]| {
        memchr::memchr_iter(b',', text).any(|comma| {
            matches!(text[comma.saturating_sub(1)..], [b'0'..=b'9', b',', b'0'..=b'9', ..])
        })
    };
    if has_one(text) { split(text).find(|word| has_one(word)) } else { None }
}

/// The name of a policy or a unit, which the grammar calls `what`.
pub fn name<'a>(what: &str, word: &'a [u8]) -> Result<&'a str> {
    let name = is_name(word).then(|| str::from_utf8(word).ok()).flatten();
    name.ok_or_else(|| {
        Error::invalid(what, word, format_args!("1 to {MAX_NAME_BYTES} of A-Z a-z 0-9 _ . -"))
    })
}

pub fn is_name(word: &[u8]) -> bool {
    let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
    (1..=MAX_NAME_BYTES).contains(&word.len()) && word.iter().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::assert_errors;

    #[test]
    fn every_space_separates_words_and_is_trimmed() {
        let spaces = ('\0'..=char::MAX).filter(|c| c.is_whitespace());
        for space in spaces.chain(['\u{200b}', '\u{feff}']) {
            let text = format!("{space}GCRA{space}10 {space}1s {space}");
            assert!(split(text.as_bytes()).eq([&b"GCRA"[..], b"10", b"1s"]), "{space:?}");
            assert_eq!(trim(text.as_bytes()), format!("GCRA{space}10 {space}1s").as_bytes());
            assert_eq!(trim(space.to_string().as_bytes()), b"");
        }
    }

    #[test]
    fn other_bytes_stay_in_their_word() {
        // The last byte of `à` is that of a no-break space.
        for word in
            ["voilà".as_bytes(), "\u{2014}".as_bytes(), b"a\0b", b"\xa0", b"a\xc2", b"\xe2\x80"]
        {
            assert!(split(word).eq([word]), "{word:?}");
            assert_eq!(trim(word), word);
        }
        assert_eq!(split(b"").count(), 0);
    }

    #[test]
    fn a_comma_between_digits_is_found() {
        for text in ["GCRA 10 60, 5/s", "10/s,100/m", "GCRA 10 60,FIXED 5 1d", ",", "1,", ",1"] {
            assert_eq!(with_comma_between_digits(text.as_bytes()), None, "{text}");
        }
        for (text, word) in [
            ("FIXED 1,000 1d", "1,000"),
            ("5/s, GCRA 10 1,5", "1,5"),
            ("10/60,100/3600", "10/60,100/3600"),
        ] {
            assert_eq!(with_comma_between_digits(text.as_bytes()), Some(word.as_bytes()));
        }
    }

    #[test]
    fn a_name_is_short_and_plain() {
        let longest = "n".repeat(MAX_NAME_BYTES);
        for word in ["a", "Pro_v2.1-eu", "100", &longest] {
            assert_eq!(name("unit", word.as_bytes()), Ok(word));
        }
        for word in ["", "a b", "a=b", "a,b", "a/b", "é", &format!("{longest}n")] {
            assert_errors(|word| name("unit", word).map(drop), &[(word, "expected 1 to 64 of")]);
        }
    }
}
