//! `rlctl list`. It holds one page of `SCAN` at a time.

use anyhow::Result;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use redis::cmd;
use serde::Serialize;

use crate::account::{Account, inspect, percent_style};
use crate::cli::Filter;
use crate::nodes::{Failure, Link, Nodes, Trouble};
use crate::output::{Output, Report};
use crate::text::{Text, key_fields};
use crate::words::{count, duration, number};

const PAGE: usize = 500;

pub fn run(nodes: &mut Nodes, filter: &Filter, out: &mut Output) -> Result<()> {
    let mut listing = Listing { filter, out, read: 0, found: 0, unread: 0, first_unread: None };
    let mut failures = Vec::new();
    for index in nodes.holders() {
        match listing.scan(nodes, index) {
            Err(failure) if matches!(failure.trouble, Trouble::CommandDenied { .. }) => {
                return Err(failure.into());
            }
            result => failures.extend(result.err()),
        }
    }

    let Listing { out, read, found, unread, first_unread, .. } = listing;
    if found == 0 {
        out.remark(&format!("Found no such account in {}.", count(read, "key", "keys")).into());
    }
    failures.iter().for_each(|failure| out.fail(format_args!("accounts are missing: {failure}")));
    if let Some((key, failure)) = first_unread {
        let keys = count(unread, "key", "keys");
        out.fail(format_args!("could not read {keys}, such as {key}: {failure}"));
    }
    let others = nodes.iter().filter(|node| failures.iter().all(|each| each.node != node.name));
    others.filter_map(|node| node.digest().err()).for_each(|failure| out.warn(failure));
    Ok(())
}

struct Listing<'a> {
    filter: &'a Filter,
    out: &'a mut Output,
    read: u64,
    found: u64,
    /// Keys that may be accounts, but are damaged or denied to the user.
    unread: u64,
    first_unread: Option<(Text, Failure)>,
}

type Inspected = (Text, Result<Option<Account>, Trouble>);

impl Listing<'_> {
    fn scan(&mut self, nodes: &mut Nodes, index: usize) -> Result<(), Failure> {
        // From Redis 7.2 this keeps our reading from making the application's keys look recently used.
        nodes
            .node(index)
            .ask(|link| link.pipeline::<()>(&[cmd("CLIENT").arg("NO-TOUCH").arg("ON").take()]))?;
        let node = nodes.node(index).name.clone();
        let mut cursor = 0;
        while self.out.is_open() {
            let page;
            (cursor, page) = nodes.node(index).ask(|link| self.page(link, cursor))?;
            for (key, reply) in page {
                let reply = match reply {
                    Err(trouble) if trouble.is_redirection() => nodes.on_key(&inspect(&key)),
                    reply => reply.map_err(|trouble| Failure { node: node.clone(), trouble }),
                };
                self.consider(key, reply)?;
            }
            let (read, found) = (count(self.read, "key", "keys"), number(self.found));
            self.out.progress(format_args!("{read} read, {found} found"));
            if cursor == 0 {
                break;
            }
        }
        Ok(())
    }

    fn page(&mut self, link: &mut Link, cursor: u64) -> Result<(u64, Vec<Inspected>), Trouble> {
        let mut scan = cmd("SCAN");
        scan.arg(cursor).arg("TYPE").arg("string").arg("COUNT").arg(PAGE);
        scan.arg(self.filter.pattern.as_ref().map(|pattern| ("MATCH", &pattern.0)));
        let (next, keys): (u64, Vec<Text>) = link.ask(&scan)?;
        self.read += keys.len() as u64;
        let keys = possible_accounts(link, keys)?;
        let replies = link.pipeline(&keys.iter().map(inspect).collect::<Vec<_>>())?;
        Ok((next, keys.into_iter().zip(replies).collect()))
    }

    fn consider(
        &mut self,
        key: Text,
        reply: Result<Option<Account>, Failure>,
    ) -> Result<(), Failure> {
        match reply {
            Ok(Some(account)) if self.wants(&account) => {
                if self.found == 0 {
                    self.out.remark(&Line::from(format!("{:24}  USED  STATE", "KEY")).dim());
                }
                self.found += 1;
                let percent = account.nearest_end().0;
                self.out.print(&Row { key, percent, account });
            }
            Ok(_) => {}
            Err(failure) => match &failure.trouble {
                foreign if foreign.reply("WRONGTYPE").is_some_and(|e| !e.contains("damaged")) => {}
                Trouble::CommandDenied { .. } => return Err(failure),
                _ => {
                    self.unread += 1;
                    self.first_unread.get_or_insert((key, failure));
                }
            },
        }
        Ok(())
    }

    fn wants(&self, account: &Account) -> bool {
        let Filter { banned, used, assigned, .. } = *self.filter;
        let percent = account.nearest_end().0.unwrap_or(0);
        !account.is_throttle()
            && (!banned || account.ban_ms > 0)
            && (!assigned || !account.assignments.is_empty())
            && percent >= used.unwrap_or(0)
    }
}

/// `RL.INSPECT` would count an error for each of the application's own keys, and set off alerts.
fn possible_accounts(link: &mut Link, keys: Vec<Text>) -> Result<Vec<Text>, Trouble> {
    let tag = |key: &Text| cmd("GETRANGE").arg(&key.0).arg(0).arg(1).take();
    let replies = link.pipeline::<Text>(&keys.iter().map(tag).collect::<Vec<_>>())?;
    let keep = |(key, reply)| match reply {
        // Every release's accounts start like this: see `docs/storage.md`.
        Ok(Text(tag)) => matches!(tag[..], [0xC1, b'A'..=b'Z']).then_some(Ok(key)),
        Err(denied @ Trouble::CommandDenied { .. }) => Some(Err(denied)),
        // `RL.INSPECT` will meet the same trouble, such as a redirection.
        Err(_) => Some(Ok(key)),
    };
    keys.into_iter().zip(replies).filter_map(keep).collect()
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten, serialize_with = "key_fields")]
    key: Text,
    /// Of the fullest meter, counting credit.
    percent: Option<u64>,
    #[serde(flatten)]
    account: Account,
}

impl Report for Row {
    fn lines(&self) -> Vec<Line<'static>> {
        let Self { key, percent, account } = self;
        let mut notes = Vec::new();
        if account.ban_ms > 0 {
            notes.push(format!("banned for {}", duration(account.ban_ms)).red());
        }
        if let (_, Some(meter)) = account.nearest_end() {
            notes.push(format!("{} in {}", meter.usage(), meter.shape()).into());
            notes.extend(
                (meter.booked > 0).then(|| format!("{} booked", number(meter.booked)).into()),
            );
        }
        notes.extend((account.leases > 0).then(|| count(account.leases, "lease", "leases").into()));
        notes.extend(account.credit().map(|credit| format!("credit {credit}").into()));
        for each in &account.assignments {
            let lasts = u64::try_from(each.ttl_ms).map(|ttl| format!(" for {}", duration(ttl)));
            notes.push(
                format!("{} is {}{}", each.name, each.plan, lasts.unwrap_or_default()).cyan(),
            );
        }

        let style = percent_style(*percent);
        let percent = percent.map_or("-".into(), |percent| format!("{percent}%"));
        let mut line = Line::from(vec![
            format!("{key:24}").into(),
            Span::styled(format!("  {percent:>4}"), style),
        ]);
        for (index, note) in notes.into_iter().enumerate() {
            line.extend([Span::raw(if index == 0 { "  " } else { "; " }), note]);
        }
        vec![line]
    }
}
