//! `rlctl top`. Keys, signals and the nodes each have a thread, so none can hold up the screen.

mod figures;
mod state;
mod view;

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use ratatui::style::Stylize;
use ratatui::text::Line;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::cli::Question;
use crate::nodes::Nodes;
use crate::output::{Report, wants_colour};
use crate::text::{Text, printable};
use crate::why;
use figures::{Collector, Figures};
use state::{Action, State};

const INTERVAL: Duration = Duration::from_secs(1);

enum Message {
    Figures(Figures),
    Why(Text, Vec<Line<'static>>),
    Terminal(io::Result<Event>),
    Signal(i32),
}

pub fn run(mut nodes: Nodes) -> Result<()> {
    ensure!(io::stdout().is_terminal(), "top needs a terminal; a script can use list or events");
    let mut collector = Collector::new();
    let mut figures = collector.collect(&mut nodes);
    if figures.failures.len() == figures.nodes {
        return Err(figures.failures.remove(0).into());
    }

    let (sender, messages) = mpsc::channel();
    let (open, opened) = mpsc::channel();
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let mut screen = Screen(ManuallyDrop::new(ratatui::try_init()?));
    forward(&sender, move || signals.forever().next().map(Message::Signal));
    forward(&sender, || Some(Message::Terminal(event::read())));
    thread::spawn(move || watch(nodes, collector, &opened, &sender));

    let mut state = State::new(figures);
    let colour = wants_colour();
    loop {
        screen.0.draw(|frame| view::draw(frame, &mut state, colour))?;
        match messages.recv()? {
            Message::Figures(figures) => state.update(figures),
            Message::Why(key, lines) => state.explain(&key, lines),
            Message::Terminal(event) => {
                match event?.as_key_press_event().and_then(|key| state.press(key)) {
                    Some(Action::Quit) => return Ok(()),
                    Some(Action::Open(key)) => open.send(key)?,
                    None => {}
                }
            }
            Message::Signal(signal) => {
                drop(screen);
                return Ok(emulate_default_handler(signal)?);
            }
        }
    }
}

/// Restores the terminal when it is dropped. `Terminal`'s own drop would panic after a hang-up.
struct Screen(ManuallyDrop<DefaultTerminal>);

impl Drop for Screen {
    fn drop(&mut self) {
        _ = self.0.show_cursor();
        _ = ratatui::try_restore();
    }
}

fn forward(sender: &Sender<Message>, mut next: impl FnMut() -> Option<Message> + Send + 'static) {
    let sender = sender.clone();
    thread::spawn(move || while next().is_some_and(|message| sender.send(message).is_ok()) {});
}

/// Asks the nodes once a second, and at once when a key is opened.
fn watch(
    mut nodes: Nodes,
    mut collector: Collector,
    opened: &Receiver<Option<Text>>,
    sender: &Sender<Message>,
) {
    let mut key = None;
    loop {
        match opened.recv_timeout(INTERVAL) {
            Ok(new) => key = opened.try_iter().last().unwrap_or(new),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        nodes.refresh();
        if let Some(key) = &key {
            let question = Question { key: key.clone(), plan: None, cost: None };
            let lines = match why::answer(&mut nodes, &question) {
                Ok(answer) => answer.lines(),
                Err(error) => vec![printable(&error.to_string()).red().into()],
            };
            _ = sender.send(Message::Why(key.clone(), lines));
        }
        _ = sender.send(Message::Figures(collector.collect(&mut nodes)));
    }
}
