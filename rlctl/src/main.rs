//! `rlctl` shows who is being limited, and why. `docs/rlctl.md` is its manual.
//!
//! `nodes` finds every node and asks them. `account` and `feed` read the module's replies. Each
//! command has a file of its own, and prints through `output`.

mod account;
mod cli;
mod events;
mod feed;
mod list;
mod nodes;
mod output;
mod policy;
mod reply;
mod text;
mod top;
mod why;
mod words;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use cli::{Cli, Command, PolicyCommand};
use nodes::{Nodes, Target};
use output::Output;

fn main() -> ExitCode {
    let cli = Cli::from_arguments();
    let mut out = Output::new(cli.json);
    if let Err(error) = run(cli, &mut out) {
        out.fail(format_args!("{error:#}"));
    }
    out.finish()
}

fn run(cli: Cli, out: &mut Output) -> Result<()> {
    let nodes = || Nodes::find(Target::new(&cli.connection)?);
    match cli.command {
        Command::Top => {
            ensure!(!cli.json, "top has no --json; why, list and events do");
            top::run(nodes()?)
        }
        Command::Why(question) => why::run(&mut nodes()?, &question, out),
        Command::List(filter) => list::run(&mut nodes()?, &filter, out),
        Command::Events(request) => events::run(&mut nodes()?, request, out),
        Command::Policy(PolicyCommand::Check { file }) => policy::check(&file, out),
        Command::Policy(PolicyCommand::Load) => policy::load(&mut nodes()?, out),
    }
}
