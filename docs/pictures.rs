//! Draws the manual's pictures. `make pictures` writes them, and with `CHECK=1` fails if they differ.

use std::fs;

use support::{Server, Session};

const RULES: [&str; 7] = [
    "GCRA 10 10s",
    "FIXED 10 10s ALIGNED",
    "FIXED 10 10s RENEW",
    "SLIDING 10 10s",
    "SLIDING 10 10s COUNTER",
    "TOKEN 10 5 5s",
    "LEAKY 10 10 10s",
];

/// Four calls a second from 7 s to 22 s, in milliseconds.
fn calls() -> impl Iterator<Item = i64> {
    (7_000..22_000).step_by(250)
}

fn x(millis: i64) -> i64 {
    210 + (millis - 6_000) / 40
}

fn main() {
    keep_current("burst.svg", &burst());
    keep_current("cpu.svg", &chart());
}

/// What each algorithm admits of the same calls, from a server's replies.
fn burst() -> String {
    let (server, mut client) = Server::start();
    let mut svg = String::from(concat!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 960 340" font-family="sans-serif" font-size="13">"#,
        r##"<rect width="960" height="340" fill="#fff"/><g fill="#222">"##,
        "\n",
        r##"<circle cx="240" cy="22" r="3" fill="#0b62c4"/><text x="250" y="26">goes ahead (LEAKY: at its turn)</text>"##,
        r##"<path d="M480 17v10" stroke="#c8372d"/><text x="490" y="26">refused</text>"##,
        r#"<text x="945" y="26" text-anchor="end">admitted</text>"#,
        "\n",
    ));
    for second in [10, 15, 20, 25, 30] {
        let x = x(second * 1_000);
        svg += &format!(
            r##"<path d="M{x} 40V310" stroke="#ddd"/><text x="{x}" y="328" text-anchor="middle">{second} s</text>"##
        );
    }
    for (rule, y) in RULES.iter().zip((62..).step_by(38)) {
        let (mut marks, mut admitted) = (String::new(), 0);
        client.run("FLUSHALL");
        for at in calls() {
            server.at(at as f64 / 1_000.0);
            marks += &match client.run(&format!("RL.CHECK k '{rule}' 1")).five() {
                [0, _, _, wait, _] => {
                    admitted += 1;
                    format!(
                        r##"<circle cx="{}" cy="{}" r="3" fill="#0b62c4"/>"##,
                        x(at + wait),
                        y - 4
                    )
                }
                _ => format!(r##"<path d="M{} {}v8" stroke="#c8372d"/>"##, x(at), y + 2),
            };
        }
        svg += &format!(
            "\n<text x=\"12\" y=\"{}\" font-family=\"monospace\">{rule}</text>{marks}",
            y + 4
        );
        svg += &format!(
            r#"<text x="945" y="{}" text-anchor="end">{admitted} of {}</text>"#,
            y + 4,
            calls().count()
        );
    }
    svg + "\n</g></svg>\n"
}

/// The table of server CPU in the performance page.
fn chart() -> String {
    let page = include_str!("../docs/performance.md");
    let table = page.lines().skip_while(|line| !line.starts_with("| `SET PX` itself")).skip(1);
    let rows = table.take_while(|line| line.starts_with('|')).filter_map(|line| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        (!cells[4].is_empty()).then(|| (cells[1], cells[4].parse::<f64>().unwrap()))
    });
    let mut rows: Vec<_> = rows.chain([("SET PX", 1.0)]).collect();
    rows.sort_by(|a, b| a.1.total_cmp(&b.1));

    let height = 50 + 22 * rows.len();
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {height}" font-family="sans-serif" font-size="13"><rect width="800" height="{height}" fill="#fff"/><g fill="#222"><text x="180" y="22">Server CPU per pipelined call, times SET (100,000 keys; ours in blue)</text>"##
    );
    for ((label, ratio), y) in rows.iter().zip((50..).step_by(22)) {
        let ours = label.starts_with("RL.") || label.starts_with("CL.");
        let colour = if ours { "#0b62c4" } else { "#aaa" };
        let (width, top) = ((ratio * 80.0).round(), y - 13);
        svg += &format!("\n<text x=\"172\" y=\"{y}\" text-anchor=\"end\">{label}</text>");
        svg += &format!(r#"<rect x="180" y="{top}" width="{width}" height="16" fill="{colour}"/>"#);
        svg += &format!(r#"<text x="{}" y="{y}">{ratio:.2}</text>"#, width + 186.0);
    }
    svg + "\n</g></svg>\n"
}

fn keep_current(name: &str, svg: &str) {
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("CHECK").is_none() {
        fs::write(&path, svg).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == svg,
        "{path} is out of date; run `make pictures`"
    );
}
