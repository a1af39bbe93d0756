//! Standard output and error, and the exit status.

use std::env;
use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Stdout, Write};
use std::process::ExitCode;
use std::time::Duration;

use ratatui::backend::IntoCrossterm;
use ratatui::text::Line;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;

use crate::text::{printable, printable_json};

/// Something to print: as one JSON object, or as lines for a person.
pub trait Report: Serialize {
    fn lines(&self) -> Vec<Line<'static>>;
}

pub fn wants_colour() -> bool {
    env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub struct Output {
    stdout: BufWriter<Stdout>,
    json: bool,
    colour: bool,
    /// Why standard output takes no more.
    closed: Option<io::Error>,
    showing_progress: bool,
    failed: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let stdout = BufWriter::new(io::stdout());
        let colour = stdout.get_ref().is_terminal() && wants_colour();
        Self { stdout, json, colour, closed: None, showing_progress: false, failed: false }
    }

    pub fn print(&mut self, report: &impl Report) {
        if self.json {
            let json = serde_json::to_string(report).expect("a report has only named fields");
            self.write(&printable_json(&json));
        } else {
            report.lines().iter().for_each(|line| self.remark(line));
        }
    }

    /// A heading or a summary, which JSON leaves out.
    pub fn remark(&mut self, line: &Line) {
        if !self.json {
            let spans = line.iter().map(|span| {
                let (text, style) = (printable(&span.content), line.style.patch(span.style));
                if self.colour { style.into_crossterm().apply(text).to_string() } else { text }
            });
            self.write(&spans.collect::<String>());
        }
    }

    /// One line on standard error.
    pub fn warn(&mut self, message: impl Display) {
        self.flush();
        self.clear_progress();
        tell(format_args!("rlctl: {}\n", printable(&message.to_string())));
    }

    /// The same, and the exit status will be 1.
    pub fn fail(&mut self, message: impl Display) {
        self.warn(message);
        self.failed = true;
    }

    /// Shows `message` on a terminal, until the next output.
    pub fn progress(&mut self, message: impl Display) {
        self.flush();
        if io::stderr().is_terminal() {
            tell(format_args!("\r{message}\x1b[K"));
            self.showing_progress = true;
        }
    }

    /// Whether anybody still reads. One who has had enough, such as `head`, is no failure.
    pub fn is_open(&self) -> bool {
        self.closed.is_none()
    }

    /// Sleeps, unless the reader leaves.
    pub fn pause(&mut self, length: Duration) {
        self.flush();
        let mut watched = [PollFd::new(self.stdout.get_ref(), PollFlags::empty())];
        let length = Timespec::try_from(length).expect("a short pause");
        if poll(&mut watched, Some(&length)).is_ok_and(|hung_up| hung_up > 0) {
            self.closed = Some(ErrorKind::BrokenPipe.into());
        }
    }

    pub fn finish(mut self) -> ExitCode {
        self.flush();
        self.clear_progress();
        if let Some(error) = self.closed.take_if(|error| error.kind() != ErrorKind::BrokenPipe) {
            self.fail(format_args!("cannot write the output: {error}"));
        }
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    fn write(&mut self, line: &str) {
        self.clear_progress();
        if self.is_open() {
            self.closed = writeln!(self.stdout, "{line}").err();
        }
    }

    fn flush(&mut self) {
        if self.is_open() {
            self.closed = self.stdout.flush().err();
        }
    }

    fn clear_progress(&mut self) {
        if std::mem::take(&mut self.showing_progress) {
            tell("\r\x1b[K");
        }
    }
}

/// `eprint!` would panic on a closed pipe.
fn tell(text: impl Display) {
    _ = io::stderr().write_all(text.to_string().as_bytes());
}
