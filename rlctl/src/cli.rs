//! The command line.

use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue};
use clap::{Args, Parser, Subcommand};

use crate::text::{Text, printable};

/// Shows who redis-ratelimit is limiting, and why. Give it any node, and it finds the rest.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object to a line
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// Any node, as redis://USER:PASSWORD@HOST:PORT/DB, rediss://... or unix://PATH [default: the local server]
    #[arg(long, short, global = true, env = "REDIS_URL", hide_env_values = true)]
    pub url: Option<String>,
    /// Take a node to be down after this long without an answer
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3_600))]
    pub timeout: u64,
    /// Trust these authorities for TLS, in place of the system's
    #[arg(long, global = true, value_name = "FILE")]
    pub cacert: Option<PathBuf>,
    /// Show this client certificate for TLS
    #[arg(long, global = true, value_name = "FILE", requires = "private_key")]
    pub cert: Option<PathBuf>,
    /// The private key of that certificate
    #[arg(long = "key", global = true, value_name = "FILE", requires = "cert")]
    pub private_key: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch calls, policies, keys and nodes, live
    Top,
    /// Explain one account, and charge it nothing
    Why(Question),
    /// List the accounts that match every option given
    List(Filter),
    /// Print the events of all nodes, oldest first
    Events(EventRequest),
    /// Check a policy file, or load it on every node
    #[command(subcommand)]
    Policy(PolicyCommand),
}

#[derive(Args, Clone)]
pub struct Question {
    /// The whole key, with any prefix. `list --match` finds it
    #[arg(value_parser = Text::parser())]
    pub key: Text,
    /// Also show what a call would get now under this policy or plan
    pub plan: Option<String>,
    /// That call's cost, such as 5 or tokens=900 [default: 1 of each unit]
    #[arg(long, requires = "plan")]
    pub cost: Option<String>,
}

#[derive(Args)]
pub struct Filter {
    /// Only those that are banned
    #[arg(long)]
    pub banned: bool,
    /// Only those with at least this much of a limit and its credit in use, such as 80%
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub used: Option<u64>,
    /// Only those with a plan of their own
    #[arg(long)]
    pub assigned: bool,
    /// Only keys that match, as in KEYS
    #[arg(long = "match", value_name = "GLOB", value_parser = Text::parser())]
    pub pattern: Option<Text>,
}

#[derive(Args)]
pub struct EventRequest {
    /// Only these types, such as banned,warned
    #[arg(long = "type")]
    pub types: Option<String>,
    /// Only keys that match, as in KEYS
    #[arg(long = "match", value_name = "GLOB", value_parser = Text::parser())]
    pub pattern: Option<Text>,
    /// Go on to print new events as they come
    #[arg(long, short)]
    pub follow: bool,
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Say whether a file would load. This needs no server
    Check { file: PathBuf },
    /// Have every node read its policy file again, and check that they agree
    Load,
}

impl Cli {
    /// Exits on a mistake. The message quotes the argument, which may be a misplaced URL or any key.
    pub fn from_arguments() -> Self {
        Self::try_parse().unwrap_or_else(|mut error| {
            use ContextKind::{InvalidArg, InvalidSubcommand, InvalidValue, Suggested};
            for kind in [InvalidArg, InvalidSubcommand, InvalidValue] {
                let Some(ContextValue::String(word)) = error.get(kind) else { continue };
                let shown = match word.split_once("://") {
                    Some((scheme, _)) => format!("{}://...", printable(scheme)),
                    None => printable(word),
                };
                if shown != *word {
                    error.insert(kind, ContextValue::String(shown));
                    error.remove(Suggested);
                }
            }
            error.exit()
        })
    }
}

fn percent(word: &str) -> Result<u64, &'static str> {
    let number = word.strip_suffix('%').unwrap_or(word);
    number.parse().map_err(|_| "expected a whole percentage, such as 80%")
}
