//! Draws `top`. It is laid out for 80 by 24, and shares out any more.

use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Max};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{
    Block, Borders, HighlightSpacing, Paragraph, Row, Sparkline, Table, TableState,
};

use super::figures::{Calls, Figures};
use super::state::{Pane, State, Why};
use crate::nodes::Trouble;
use crate::text::{Text, printable};
use crate::words::{count, number, time};

pub fn draw(frame: &mut Frame, state: &mut State, colour: bool) {
    let health = wrap(health(&state.figures), frame.area().width);
    let [top, body, bottom] =
        Layout::vertical([Max(health.len() as u16), Fill(1), Length(1)]).areas(frame.area());
    frame.render_widget(Paragraph::new(health), top);
    let help = match &mut state.why {
        Some(why) => {
            explanation(frame, body, why);
            "↑↓ scroll   Esc back   q quit"
        }
        None => {
            overview(frame, body, state);
            "↑↓ choose   Tab next table   Enter why   q quit"
        }
    };
    let clock = state.figures.time_ms.map(time).unwrap_or_default();
    frame.render_widget(Line::from(help).dim(), bottom);
    frame.render_widget(Line::from(clock).dim().right_aligned(), bottom);
    if !colour {
        frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

/// Names every node that has something wrong.
fn health(figures: &Figures) -> Line<'static> {
    let mut ailing = BTreeMap::<String, Vec<&str>>::new();
    for failure in &figures.failures {
        let ailment = match &failure.trouble {
            Trouble::Down(_) => "down".into(),
            Trouble::NoModule => "no module".into(),
            other => other.to_string(),
        };
        ailing.entry(ailment).or_default().push(&failure.node);
    }
    for node in &figures.dissenters {
        ailing.entry("other policies".into()).or_default().push(node);
    }
    let nodes = count(figures.nodes as u64, "node", "nodes");
    if ailing.is_empty() {
        let state = if figures.nodes == 1 { "up" } else { "all up, with the same policies" };
        return Line::from(format!("{nodes}, {state}")).green();
    }
    let parts = ailing.iter().map(|(ailment, names)| format!("{ailment}: {}", names.join(", ")));
    Line::from(printable(&format!("{nodes}; {}", parts.collect::<Vec<_>>().join("; "))))
        .red()
        .bold()
}

fn explanation(frame: &mut Frame, area: Rect, why: &mut Why) {
    let lines: Vec<_> = why.lines.iter().flat_map(|line| wrap(line.clone(), area.width)).collect();
    let hidden = lines.len().saturating_sub(area.height.saturating_sub(1).into());
    why.scroll = why.scroll.min(hidden);
    let mut block = titled("Why");
    if why.scroll < hidden {
        block = block.title(Line::from(" more below ").right_aligned());
    }
    frame.render_widget(Paragraph::new(lines).scroll((why.scroll as u16, 0)).block(block), area);
}

fn overview(frame: &mut Frame, area: Rect, state: &State) {
    let figures = &state.figures;
    let policy_rows = (figures.policies.len() as u16 + 2).min(area.height / 4 + 1);
    let [calls, policy_area, keys, recent_area] =
        Layout::vertical([Fill(6), Length(policy_rows), Fill(6), Fill(4)]).areas(area);
    let [left, right] = Layout::horizontal([Fill(1); 2]).spacing(2).areas(keys);

    chart(frame, calls, &figures.seconds);
    let panes = [
        (Pane::Policies, policy_area, policies(figures, policy_area)),
        (Pane::MostRefused, left, ranking("Most refused", &figures.most_refused, left)),
        (Pane::Busiest, right, ranking("Busiest", &figures.busiest, right)),
        (Pane::Recent, recent_area, recent(figures, recent_area)),
    ];
    for (pane, area, table) in panes {
        let table = (table.highlight_symbol(">").highlight_spacing(HighlightSpacing::Always))
            .row_highlight_style(Style::new().reversed());
        let mut selection =
            TableState::new().with_selected((pane == state.pane).then_some(state.row));
        frame.render_stateful_widget(table, area, &mut selection);
    }
}

/// A column for each second. Refusals have a scale of their own, since they are usually few.
fn chart(frame: &mut Frame, area: Rect, seconds: &[Calls]) {
    const LABEL: u16 = 16;
    let shown = usize::from(area.width.saturating_sub(LABEL)).min(seconds.len());
    let seconds = &seconds[seconds.len() - shown..];
    let block = titled(&format!("Calls in each of the last {shown} seconds"));
    let [upper, lower] = Layout::vertical([Fill(3), Fill(2)]).areas(block.inner(area));
    frame.render_widget(block, area);

    let allowed: Vec<_> = seconds.iter().map(|calls| calls.allowed).collect();
    let refused: Vec<_> = seconds.iter().map(|calls| calls.refused).collect();
    for (name, counts, colour, area) in
        [("allowed", allowed, Color::Green, upper), ("refused", refused, Color::Red, lower)]
    {
        let [label, bars] = Layout::horizontal([Length(LABEL), Fill(1)]).areas(area);
        let (now, peak) = (counts.last().map_or(0, |n| *n), counts.iter().max().map_or(0, |n| *n));
        let lines = vec![
            Line::from(format!(" {name}{:>7}", short(now))).fg(colour),
            Line::from(format!(" peak   {:>7}", short(peak))).dim(),
        ];
        frame.render_widget(Paragraph::new(lines), label);
        // A second with any calls gets at least the lowest bar.
        let least = peak.div_ceil(u64::from(bars.height.max(1)) * 8);
        let heights = counts.iter().map(|count| if *count == 0 { 0 } else { least.max(*count) });
        frame.render_widget(Sparkline::default().data(heights).fg(colour), bars);
    }
}

fn policies(figures: &Figures, area: Rect) -> Table<'static> {
    let widths = [16, 8, 8, 6];
    let plan_width = area.width.saturating_sub(widths.iter().sum::<u16>() + 6);
    let row = |name: &str, Calls { allowed, refused }: Calls, plan: &str| {
        let share = refused as f64 * 100.0 / (allowed + refused).max(1) as f64;
        let alarm = if refused > 0 { Style::new().red() } else { Style::new() };
        Row::new([
            fit(name, widths[0]),
            Line::from(short(allowed)).right_aligned(),
            Line::styled(short(refused), alarm).right_aligned(),
            Line::from(format!("{share:.1}%")).right_aligned(),
            clip(&format!(" {plan}"), plan_width).dim(),
        ])
    };
    let named = figures.policies.iter().map(|policy| row(&policy.name, policy.calls, &policy.plan));
    let rows = [row("all calls", figures.total, "").bold()].into_iter().chain(named);
    let mut block = titled("Policies, 5 min ─ allowed  refused  share  plan");
    if figures.policies.len() + 2 > area.height.into() {
        block =
            block.title(Line::from(format!(" {} in all ", figures.policies.len())).right_aligned());
    }
    Table::new(rows, widths.map(Length).into_iter().chain([Fill(1)])).block(block)
}

fn ranking(title: &str, keys: &[(Text, u64)], area: Rect) -> Table<'static> {
    let rows = keys.iter().map(|(key, calls)| {
        let key = fit(&key.to_string(), area.width.saturating_sub(9));
        Row::new([key, Line::from(short(*calls)).right_aligned()])
    });
    Table::new(rows, [Fill(1), Length(7)]).block(titled(&format!("{title}, 5 min")))
}

fn recent(figures: &Figures, area: Rect) -> Table<'static> {
    let keys = figures.recent.iter().flat_map(|event| &event.key);
    let widest = keys.map(|key| Span::raw(key.to_string()).width() as u16).max().unwrap_or(0);
    let widths = [9, 6, widest.min(area.width / 4)];
    let rest = area.width.saturating_sub(widths.iter().sum::<u16>() + 4);
    let rows = figures.recent.iter().map(|event| {
        Row::new([
            Line::from(time(event.time_ms)).dim(),
            Line::styled(event.r#type.clone(), event.style()),
            fit(&event.key.as_ref().map(Text::to_string).unwrap_or_default(), widths[2]),
            clip(&event.details(), rest).dim(),
        ])
    });
    let widths: Vec<Constraint> = widths.map(Length).into_iter().chain([Fill(1)]).collect();
    Table::new(rows, widths).block(titled("Recent bans and warnings"))
}

fn titled(title: &str) -> Block<'static> {
    let title = Line::from(format!(" {title} ")).bold().not_dim();
    Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title)
}

/// At most seven characters.
fn short(value: u64) -> String {
    match value {
        ..1_000_000 => number(value),
        1_000_000..1_000_000_000 => format!("{:.1}M", value as f64 / 1e6),
        _ => format!("{:.1}G", value as f64 / 1e9),
    }
}

/// Cuts out the middle of what is too wide, since keys tend to differ at their ends.
fn fit(text: &str, width: u16) -> Line<'static> {
    elide(text, width, width.saturating_sub(1) / 2)
}

/// Cuts off the end of what is too wide.
fn clip(text: &str, width: u16) -> Line<'static> {
    elide(text, width, 0)
}

/// Keeps `tail_width` columns after the ellipsis.
fn elide(text: &str, width: u16, tail_width: u16) -> Line<'static> {
    let whole = Span::raw(text);
    if whole.width() <= width.into() {
        return text.to_owned().into();
    }
    let glyphs: Vec<_> = whole.styled_graphemes(Style::new()).map(|glyph| glyph.symbol).collect();
    let head = fitting(glyphs.iter().copied(), width.saturating_sub(tail_width + 1).into());
    let tail = glyphs.len() - fitting(glyphs.iter().rev().copied(), tail_width.into());
    format!("{}…{}", glyphs[..head].concat(), glyphs[tail..].concat()).into()
}

/// Breaks a line that is too wide, at spaces where it can.
fn wrap(line: Line<'static>, width: u16) -> Vec<Line<'static>> {
    let glyphs: Vec<_> = line.styled_graphemes(Style::new()).collect();
    let (mut rest, mut lines) = (&glyphs[..], Vec::new());
    loop {
        let mut end = fitting(rest.iter().map(|glyph| glyph.symbol), width.into());
        if end < rest.len() {
            let space = rest[..end].iter().rposition(|glyph| glyph.symbol == " ");
            end = space.map_or(end.max(1), |space| space + 1);
        }
        lines.push(
            rest[..end]
                .iter()
                .map(|each| Span::styled(each.symbol.to_owned(), each.style))
                .collect(),
        );
        rest = &rest[end..];
        if rest.is_empty() {
            return lines;
        }
    }
}

/// How many of these glyphs fit in so many columns.
fn fitting<'a>(glyphs: impl Iterator<Item = &'a str>, width: usize) -> usize {
    let ends = glyphs.scan(0, |end, glyph| {
        *end += Span::raw(glyph).width();
        Some(*end)
    });
    ends.take_while(|end| *end <= width).count()
}
