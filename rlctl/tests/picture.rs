//! Draws `docs/top.svg`: the screen of `rlctl top`, after five minutes of the demo's traffic.

#[allow(dead_code)]
#[path = "cli/terminal.rs"]
mod terminal;

use std::fs;

use support::{Reply, SECOND, Server, Session};
use terminal::Terminal;

/// A cell's size, and the margin, in pixels.
const WIDTH: usize = 9;
const HEIGHT: usize = 20;
const MARGIN: usize = 14;

const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#dcdfe4";
const COLOURS: [&str; 8] =
    [BACKGROUND, "#f0717a", "#7fc97f", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", FOREGROUND];

fn main() {
    let policies = concat!(env!("CARGO_MANIFEST_DIR"), "/demo/policies.yaml");
    let node = || Server::builder().tcp().config(&format!("ratelimit.policy-file {policies:?}"));
    let (server, mut client) = node().start().connected();
    let replica = node().replica_of(&server).start();
    replica.connect().catch_up_with(&mut client);
    for _ in 0..5 * 298 {
        let reply = client.call(&[b"EVAL", include_bytes!("../demo/traffic.lua"), b"0"]);
        assert_eq!(reply, Reply::Null);
        server.advance(SECOND / 5);
    }
    replica.set_clock(server.clock());

    let terminal = Terminal::open(&[], &format!("unix://{}", server.socket().display()), &["top"]);
    terminal.shows("q quit");
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/top.svg");
    fs::write(file, svg(&terminal.styled())).unwrap();
}

#[derive(Clone, Copy, Default)]
struct Pen {
    colour: Option<usize>,
    bold: bool,
    dim: bool,
    reversed: bool,
}

impl Pen {
    /// Follows the numbers of an escape sequence that ends in `m`.
    fn change(&mut self, codes: &str) {
        let mut codes = codes.split(';').map(|code| code.parse().unwrap_or(0));
        while let Some(code) = codes.next() {
            match code {
                0 => *self = Self::default(),
                1 => self.bold = true,
                2 => self.dim = true,
                7 => self.reversed = true,
                30..=37 => self.colour = Some(code - 30),
                38 => self.colour = codes.nth(1),
                39 => self.colour = None,
                49 => {}
                _ => panic!("no way to draw style {code}"),
            }
        }
    }

    /// Bars and rules are shapes, and each letter has its place, so that no font can shift them.
    fn draw(self, text: &str, column: usize, row: usize) -> String {
        let (left, top) = (MARGIN + column * WIDTH, MARGIN + row * HEIGHT);
        let mut ink =
            self.colour.map_or(if self.dim { "#8b919c" } else { FOREGROUND }, |n| COLOURS[n]);
        let (mut shapes, mut letters, mut places) = (String::new(), String::new(), Vec::new());
        let mut rectangle =
            |x, y, width, height| shapes += &format!("M{x} {y}h{width}v{height}h-{width}z");
        if self.reversed {
            rectangle(left, top, text.chars().count() * WIDTH, HEIGHT);
        }
        for (c, x) in text.chars().zip((left..).step_by(WIDTH)) {
            match c {
                ' ' => {}
                '─' => rectangle(x, top + HEIGHT / 2, WIDTH, 1),
                '▁'..='█' => {
                    let height = (c as usize - '▀' as usize) * HEIGHT / 8;
                    rectangle(x, top + HEIGHT - height, WIDTH - 1, height);
                }
                _ => {
                    letters.push(c);
                    places.push(x.to_string());
                }
            }
        }

        let mut svg = String::new();
        if !shapes.is_empty() {
            svg += &format!(r#"<path fill="{ink}" d="{shapes}"/>"#);
        }
        if self.reversed {
            ink = BACKGROUND;
        }
        if !letters.is_empty() {
            let (x, y) = (places.join(" "), top + HEIGHT - 5);
            let weight = if self.bold { r#" font-weight="bold""# } else { "" };
            let letters = letters.replace('&', "&amp;").replace('<', "&lt;");
            svg += &format!(r#"<text x="{x}" y="{y}" fill="{ink}"{weight}>{letters}</text>"#);
        }
        svg
    }
}

fn svg(screen: &str) -> String {
    let (width, height) = (80 * WIDTH + 2 * MARGIN, 24 * HEIGHT + 2 * MARGIN);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="15">
<title>rlctl top</title><rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>
"#
    );
    let mut pen = Pen::default();
    for (row, line) in screen.lines().enumerate() {
        let mut column = 0;
        for (index, mut text) in line.split("\x1b[").enumerate() {
            if index > 0 {
                let codes;
                (codes, text) = text.split_once('m').unwrap();
                pen.change(codes);
            }
            svg += &pen.draw(text, column, row);
            column += text.chars().count();
        }
        svg += "\n";
    }
    svg + "</svg>\n"
}
