//! What is selected or open in `top`, and what each key press does to that.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Line;

use super::figures::Figures;
use crate::text::Text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Policies,
    MostRefused,
    Busiest,
    Recent,
}

const PANES: [Pane; 4] = [Pane::Policies, Pane::MostRefused, Pane::Busiest, Pane::Recent];

pub enum Action {
    Quit,
    /// Start to explain a key, or stop.
    Open(Option<Text>),
}

pub struct Why {
    key: Text,
    pub lines: Vec<Line<'static>>,
    pub scroll: usize,
}

pub struct State {
    pub figures: Figures,
    pub pane: Pane,
    pub row: usize,
    pub why: Option<Why>,
}

impl State {
    pub fn new(figures: Figures) -> Self {
        let pane = if figures.most_refused.is_empty() { Pane::Busiest } else { Pane::MostRefused };
        Self { figures, pane, row: 0, why: None }
    }

    /// Below the top row the selection follows its key, so that Enter opens the one that was chosen.
    pub fn update(&mut self, figures: Figures) {
        let chosen = self.selected().filter(|_| self.row > 0).cloned();
        self.figures = figures;
        let rows = self.rows().into_iter().enumerate();
        let same =
            rows.filter(|(_, key)| key.is_some() && *key == chosen.as_ref()).map(|(row, _)| row);
        self.select(same.min_by_key(|row| row.abs_diff(self.row)).unwrap_or(self.row));
    }

    pub fn explain(&mut self, key: &Text, lines: Vec<Line<'static>>) {
        if let Some(why) = self.why.as_mut().filter(|why| why.key == *key) {
            why.lines = lines;
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        use KeyCode::{BackTab, Backspace, Char, Down, Enter, Esc, Left, Right, Tab, Up};
        match (key.code, &mut self.why) {
            (Char('q'), _) => return Some(Action::Quit),
            (Char('c'), _) if key.modifiers == KeyModifiers::CONTROL => return Some(Action::Quit),

            (Up | Char('k'), Some(why)) => why.scroll = why.scroll.saturating_sub(1),
            (Down | Char('j'), Some(why)) => why.scroll += 1,
            (Esc | Enter | Backspace | Left, Some(_)) => {
                self.why = None;
                return Some(Action::Open(None));
            }

            (Up | Char('k'), None) => self.select(self.row.saturating_sub(1)),
            (Down | Char('j'), None) => self.select(self.row + 1),
            (Tab | Right | Char('l'), None) => self.turn(1),
            (BackTab | Left | Char('h'), None) => self.turn(PANES.len() - 1),
            (Enter, None) => {
                let key = self.selected()?.clone();
                let lines = vec![format!("Asking about {key}").into()];
                self.why = Some(Why { key: key.clone(), lines, scroll: 0 });
                return Some(Action::Open(Some(key)));
            }
            _ => {}
        }
        None
    }

    fn turn(&mut self, steps: usize) {
        (self.pane, self.row) = (PANES[(self.pane as usize + steps) % PANES.len()], 0);
    }

    fn select(&mut self, row: usize) {
        self.row = row.min(self.rows().len().saturating_sub(1));
    }

    fn selected(&self) -> Option<&Text> {
        self.rows().get(self.row).copied().flatten()
    }

    /// The key in each row of the present pane.
    fn rows(&self) -> Vec<Option<&Text>> {
        let Figures { policies, most_refused, busiest, recent, .. } = &self.figures;
        match self.pane {
            Pane::Policies => vec![None; 1 + policies.len()],
            Pane::MostRefused => most_refused.iter().map(|(key, _)| Some(key)).collect(),
            Pane::Busiest => busiest.iter().map(|(key, _)| Some(key)).collect(),
            Pane::Recent => recent.iter().map(|event| event.key.as_ref()).collect(),
        }
    }
}
