//! Callers' bytes, shown so that a terminal obeys none of them.

use std::fmt::{self, Display};
use std::os::unix::ffi::OsStringExt;

use clap::builder::{OsStringValueParser, TypedValueParser};
use redis::{FromRedisValue, ParsingError, Value};
use serde::ser::{Serialize, SerializeMap, Serializer};

/// A key, an id or a user's name. It is displayed as it would be written inside a shell's `$'...'`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(pub Vec<u8>);

impl Text {
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().map(|word| Self(word.into_vec()))
    }

    /// A glob for the keys that contain this, quoted for a shell.
    pub fn quoted_search(&self) -> String {
        let escape = |byte| br"*?[]\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
        let literal = Self(self.0.iter().copied().flat_map(escape).collect());
        let shown = if self.0.is_empty() { String::new() } else { literal.to_string() };
        let dollar = if shown.contains(['\\', '\'']) { "$" } else { "" };
        format!("{dollar}'*{}*'", shown.replace('\'', r"\'"))
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chunks = self.0.utf8_chunks().map(|chunk| {
            let valid = printable(&chunk.valid().replace('\\', r"\\"));
            format!("{valid}{}", chunk.invalid().escape_ascii())
        });
        if self.0.is_empty() { f.pad("''") } else { f.pad(&chunks.collect::<String>()) }
    }
}

/// JSON has the bytes themselves if they are UTF-8, and otherwise their displayed form.
impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_str(self),
        }
    }
}

impl FromRedisValue for Text {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        Vec::from_redis_value(value).map(Self)
    }
}

/// Writes the field `key`, and also `key_hex` if a JSON string cannot hold the key's bytes.
pub fn key_fields<'k, S: Serializer>(
    key: impl Into<Option<&'k Text>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let key = key.into();
    let mut fields = serializer.serialize_map(None)?;
    fields.serialize_entry("key", &key)?;
    if let Some(Text(bytes)) = key.filter(|key| str::from_utf8(&key.0).is_err()) {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        fields.serialize_entry("key_hex", &hex)?;
    }
    fields.end()
}

/// `text` on one line, with `\n` or `\x1b` for each byte of a character that is not printable.
pub fn printable(text: &str) -> String {
    escape(text, |c| c.to_string().as_bytes().escape_ascii().to_string())
}

/// The same JSON. Its writer escapes only the first 32 control characters.
pub fn printable_json(json: &str) -> String {
    escape(json, |c| c.encode_utf16(&mut [0; 2]).iter().map(|u| format!("\\u{u:04x}")).collect())
}

fn escape(text: &str, escaped: impl Fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_printable(c) { shown.push(c) } else { shown += &escaped(c) }
    }
    shown
}

/// Not a control, and not invisible as a change of direction is. The letter in front keeps
/// `escape_debug` from escaping accents.
fn is_printable(c: char) -> bool {
    match c {
        '\0'..='\x7f' => !c.is_control(),
        _ => String::from_iter(['a', c]).escape_debug().count() == 2,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_printable_is_shown_as_it_is() {
        let cases: [(&[u8], &str); 8] = [
            ("user:'zoe\u{308}' 東京".as_bytes(), "user:'zoe\u{308}' 東京"),
            (b"\x1b[2J\x07\x7f", r"\x1b[2J\x07\x7f"),
            (b"a\r\nb\t\0", r"a\r\nb\t\x00"),
            (b"\xff\xc3(", r"\xff\xc3("),
            (br"\xff", r"\\xff"),
            ("\u{9b}".as_bytes(), r"\xc2\x9b"),
            ("\u{202e}\u{2028}".as_bytes(), r"\xe2\x80\xae\xe2\x80\xa8"),
            (b"", "''"),
        ];
        for (bytes, shown) in cases {
            assert_eq!(Text(bytes.into()).to_string(), shown);
        }
    }

    #[test]
    fn escaped_json_means_the_same() {
        let key = "é\x7f\u{9b}\u{e0001}";
        let json = printable_json(&serde_json::to_string(key).unwrap());
        assert_eq!(json, r#""é\u007f\u009b\udb40\udc01""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), key);
    }
}
