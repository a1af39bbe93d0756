//! An account, as `RL.INSPECT key VERBOSE` describes it.

use std::collections::{BTreeMap, BTreeSet};

use ratatui::style::Style;
use redis::{Cmd, cmd};

use crate::reply::named_fields;
use crate::text::Text;
use crate::words::{amount, number};

const UNLIMITED: u64 = 10_u64.pow(15);

named_fields! {
    pub struct Account {
        pub algorithm: Option<String>,
        pub used: Option<u64>,
        pub ttl_ms: i64,
        pub ban_ms: u64,
        pub bans: u64,
        pub leases: u64,
        pub receipts: u64,
        pub settled: u64,
        pub meters: Vec<Meter>,
        pub assignments: Vec<Assignment>,
        pub grants: Vec<Grant>,
    }
}

named_fields! {
    /// One that release 0.1.0 wrote has no period, limit or reset.
    pub struct Meter {
        pub algorithm: String,
        pub period: Option<String>,
        pub unit: Option<String>,
        pub shadow: bool,
        pub limit: Option<u64>,
        pub used: u64,
        pub reset_ms: Option<u64>,
        pub booked: u64,
        pub last_turn_ms: u64,
    }
}

named_fields! {
    pub struct Assignment {
        pub name: String,
        pub plan: String,
        pub anchor: Option<String>,
        pub ttl_ms: i64,
    }
}

named_fields! {
    pub struct Grant {
        pub id: Text,
        pub unit: Option<String>,
        pub amount: u64,
        pub left: u64,
        pub ttl_ms: i64,
    }
}

pub fn inspect(key: &Text) -> Cmd {
    cmd("RL.INSPECT").arg(&key.0).arg("VERBOSE").take()
}

pub fn percent_style(percent: Option<u64>) -> Style {
    match percent {
        Some(100..) => Style::new().red(),
        Some(80..) => Style::new().yellow(),
        Some(_) => Style::new().green(),
        None => Style::new(),
    }
}

impl Account {
    /// `CL.THROTTLE`'s keys can be inspected too, but are not accounts.
    pub fn is_throttle(&self) -> bool {
        self.algorithm.as_deref() == Some("throttle")
    }

    /// The enforced meter that is nearest to its limit.
    pub fn fullest(&self) -> Option<&Meter> {
        self.meters.iter().filter(|meter| !meter.shadow).max_by_key(|meter| meter.percent())
    }

    /// The highest percentage in use, counting credit, and its meter. Prepaid use has no meter.
    pub fn nearest_end(&self) -> (Option<u64>, Option<&Meter>) {
        let units: BTreeSet<_> = self.live_grants().map(|grant| &grant.unit).collect();
        let mut shares: Vec<_> = (self.meters.iter().filter(|meter| !meter.shadow))
            .map(|meter| (meter.percent(), Some(meter)))
            .collect();
        for unit in units {
            // A key does not record which limit has `CREDIT`. A quota is larger than a rate.
            let windows = shares.iter_mut().filter(|(_, meter)| {
                meter.is_some_and(|meter| meter.unit == *unit && meter.can_take_credit())
            });
            match windows.max_by_key(|(_, meter)| meter.map(|meter| meter.limit)) {
                Some((percent, window)) => *percent = Some(self.percent_with_credit(unit, *window)),
                None => shares.push((Some(self.percent_with_credit(unit, None)), None)),
            }
        }
        shares.into_iter().max_by_key(|(percent, _)| *percent).unwrap_or_default()
    }

    fn percent_with_credit(&self, unit: &Option<String>, window: Option<&Meter>) -> u64 {
        let (taken, limit) =
            window.map_or((0, 0), |meter| (meter.used + meter.booked, meter.limit.unwrap_or(0)));
        let grants = || self.live_grants().filter(|grant| grant.unit == *unit);
        let left: u64 = grants().map(|grant| grant.left).sum();
        // Only a full window spends credit, so beside one with room it was spent in an earlier one.
        let spent: u64 =
            grants().filter(|_| taken >= limit).map(|grant| grant.amount - grant.left).sum();
        (u128::from(taken + spent) * 100 / u128::from(limit + spent + left)) as u64
    }

    pub fn live_grants(&self) -> impl Iterator<Item = &Grant> {
        self.grants.iter().filter(|grant| grant.left > 0 && grant.ttl_ms != 0)
    }

    /// The credit in each unit, such as `500 and 2,000 tokens`.
    pub fn credit(&self) -> Option<String> {
        let mut units = BTreeMap::new();
        for grant in self.live_grants() {
            *units.entry(grant.unit.as_deref()).or_default() += grant.left;
        }
        let amounts: Vec<_> = units.into_iter().map(|(unit, left)| amount(left, unit)).collect();
        (!amounts.is_empty()).then(|| amounts.join(" and "))
    }
}

impl Meter {
    /// The share of the limit that is in use or booked, rounded down. Debt takes it past 100.
    pub fn percent(&self) -> Option<u64> {
        let share = |limit| ((self.used + self.booked) * 100).checked_div(limit).unwrap_or(100);
        self.limit.map(share)
    }

    fn can_take_credit(&self) -> bool {
        self.algorithm == "fixed" && self.period.as_ref().is_some_and(|it| !it.ends_with("RENEW"))
    }

    pub fn style(&self) -> Style {
        if self.shadow { Style::new().dim() } else { percent_style(self.percent()) }
    }

    /// In a plan's words, such as `FIXED 1mo OF tokens`.
    pub fn shape(&self) -> String {
        let (family, variant) = self.algorithm.split_once('_').unwrap_or((&self.algorithm, ""));
        let words = [
            Some(family.to_uppercase()),
            self.period.clone(),
            (variant == "counter").then(|| "COUNTER".into()),
            self.unit.as_ref().map(|unit| format!("OF {unit}")),
            self.shadow.then(|| "SHADOW".into()),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Such as `800 of 1,000`.
    pub fn usage(&self) -> String {
        match self.limit {
            None => number(self.used),
            Some(UNLIMITED) => format!("{} of unlimited", number(self.used)),
            Some(limit) => format!("{} of {}", number(self.used), number(limit)),
        }
    }
}
