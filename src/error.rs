//! Errors as a client reads them: one line of printable ASCII that starts with a code.

use std::fmt::{self, Display};

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed to one word, so that a `Result` costs the fast path nothing.
#[derive(Debug, PartialEq, Eq)]
pub struct Error(Box<Message>);

#[derive(Debug, PartialEq, Eq)]
struct Message {
    code: &'static str,
    text: String,
}

impl Error {
    /// An `ERR`. Anything in `text` that came from a client must be [`Quoted`].
    #[cold]
    pub(crate) fn new(text: impl Display) -> Self {
        Self::with_code("ERR", text)
    }

    /// An argument that is not what its place accepts.
    #[cold]
    pub(crate) fn invalid(name: &str, word: &[u8], accepted: impl Display) -> Self {
        Self::new(format_args!("invalid {name} {}: expected {accepted}", Quoted(word)))
    }

    /// The key holds somebody else's value.
    #[cold]
    pub fn foreign() -> Self {
        Self::with_code(
            "WRONGTYPE",
            "key holds a value that is not this command's kind of rate limit state",
        )
    }

    /// The key holds the state of another of our commands.
    #[cold]
    pub(crate) fn holds(what: &str) -> Self {
        Self::with_code(
            "WRONGTYPE",
            format_args!("key holds {what}; this command needs a key of its own"),
        )
    }

    /// The key has our mark, and a format that we don't know.
    #[cold]
    pub(crate) fn unknown_format() -> Self {
        Self::with_code(
            "WRONGTYPE",
            "key holds rate limit state in an unknown format; a newer version of the module may have written it",
        )
    }

    /// The key has our tag, but no call could have written the rest.
    #[cold]
    pub(crate) fn damaged() -> Self {
        Self::with_code("WRONGTYPE", "key holds damaged rate limit state; DEL resets it")
    }

    /// The key needs a rewrite, and the call has had its share of those.
    #[cold]
    pub(crate) fn rationed() -> Self {
        Self::with_code(
            "TRYAGAIN",
            "this call has rewritten too many large keys; this one was not charged, so send it again",
        )
    }

    /// The key left this node while the call was held, and the server has not redirected the call.
    #[cold]
    pub(crate) fn key_moved() -> Self {
        Self::with_code("TRYAGAIN", "the key's slot began to move while this call waited")
    }

    /// The same error, prefixed with the place where it arose.
    #[cold]
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self::with_code(self.0.code, format_args!("{place}: {}", self.0.text))
    }

    /// The same error, with a hint after it.
    #[cold]
    pub(crate) fn followed_by(self, hint: impl Display) -> Self {
        Self::with_code(self.0.code, format_args!("{}; {hint}", self.0.text))
    }

    pub(crate) fn code(&self) -> &str {
        self.0.code
    }

    /// The message without its code.
    pub(crate) fn text(&self) -> &str {
        &self.0.text
    }

    fn with_code(code: &'static str, text: impl Display) -> Self {
        let text = text.to_string();
        Self(Box::new(Message { code, text }))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.code, self.0.text)
    }
}

/// A client's bytes, escaped and cut short.
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 32;
        let (shown, rest) = self.0.split_at(self.0.len().min(SHOWN));
        let more = if rest.is_empty() { "" } else { "..." };
        write!(f, "'{}{more}'", shown.escape_ascii())
    }
}
