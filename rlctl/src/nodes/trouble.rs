//! Why a node gave no answer.

use std::fmt::{self, Display};

use redis::{ErrorKind, ParsingError, RedisError, ServerError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    Down(String),
    Tls(String),
    NeedsPassword,
    WrongPassword,
    NoModule,
    OldModule(String),
    CommandDenied {
        user: String,
        command: String,
    },
    KeyDenied {
        user: String,
    },
    /// Any other error reply.
    Replied {
        code: String,
        text: String,
    },
    Unreadable(String),
}

impl Trouble {
    pub(super) fn from_reply(error: &ServerError, user: &str) -> Self {
        let (user, text) = (user.into(), error.details().unwrap_or_default());
        match (error.code(), text.split_once("to run the '")) {
            ("NOAUTH", _) => Self::NeedsPassword,
            ("NOPERM", Some((_, rest))) => {
                Self::CommandDenied { user, command: rest.split('\'').take(1).collect() }
            }
            ("NOPERM", None) => Self::KeyDenied { user },
            (code, _) => Self::Replied { code: code.into(), text: text.into() },
        }
    }

    /// The text of an error reply with this code.
    pub fn reply(&self, wanted: &str) -> Option<&str> {
        match self {
            Self::Replied { code, text } if code == wanted => Some(text),
            _ => None,
        }
    }

    pub fn is_redirection(&self) -> bool {
        self.reply("MOVED").or(self.reply("ASK")).is_some()
    }

    /// Whether the connection is of no more use.
    pub(super) fn is_fatal(&self) -> bool {
        matches!(self, Self::Down(_) | Self::Tls(_))
    }
}

impl From<RedisError> for Trouble {
    fn from(error: RedisError) -> Self {
        let text = error.to_string();
        if error.kind() == ErrorKind::AuthenticationFailed {
            // Without the server's words, which can quote the password.
            Self::WrongPassword
        } else if error.code() == Some("NOAUTH") {
            Self::NeedsPassword
        } else if error.is_timeout() {
            Self::Down("no answer in time".into())
        } else if text.contains("certificate") || text.contains("fatal alert") {
            Self::Tls(text)
        } else if let Some(code) = error.code() {
            Self::Replied { code: code.into(), text: error.detail().unwrap_or_default().into() }
        } else {
            Self::Down(text.split(" (os error").take(1).collect())
        }
    }
}

impl From<ParsingError> for Trouble {
    fn from(error: ParsingError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// The rest of a sentence that starts with the node's name.
impl Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down(cause) => write!(f, "is down ({cause})"),
            Self::Tls(cause) => write!(f, "failed TLS ({cause}): check --cacert, --cert and --key"),
            Self::NeedsPassword => write!(f, "needs a password: use redis://USER:PASSWORD@HOST"),
            Self::WrongPassword => write!(f, "refused the user or the password: check the URL"),
            Self::NoModule => write!(
                f,
                "lacks the module: add 'loadmodule /path/to/libratelimit.so' to its configuration"
            ),
            Self::OldModule(version) => {
                write!(f, "has module {version}: upgrade it to 0.3 or later")
            }
            Self::CommandDenied { user, command } => {
                write!(f, "denies {command} to {user}: run ACL SETUSER {user} +{command}")
            }
            Self::KeyDenied { user } => {
                write!(f, "denies a key to {user}: run ACL SETUSER {user} %R~PATTERN")
            }
            Self::Replied { text, .. } => write!(f, "says: {text}"),
            Self::Unreadable(cause) => write!(f, "gave a reply that rlctl cannot read: {cause}"),
        }
    }
}

/// A node, by name, and its trouble.
#[derive(Clone, Debug)]
pub struct Failure {
    pub node: String,
    pub trouble: Trouble,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.node, self.trouble)
    }
}

impl std::error::Error for Failure {}
