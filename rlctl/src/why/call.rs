//! What a call would get now. A key holds only the limits of its last charged call.

use redis::cmd;
use serde::Serialize;

use crate::account::{Account, Meter};
use crate::nodes::{Failure, Nodes};
use crate::reply::named_fields;
use crate::text::Text;

#[derive(Serialize)]
pub struct Call {
    pub plan: String,
    /// Whether `plan` is the name of one of the key's assignments.
    #[serde(skip)]
    pub is_assigned: bool,
    pub cost: String,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// For a cost of 0, so its figures are those before the call.
    #[serde(skip)]
    before: Verdict,
}

named_fields! {
    pub struct Verdict {
        pub limited: bool,
        pub status: String,
        pub remaining: u64,
        pub wait_ms: i64,
        pub limits: Vec<LimitVerdict>,
    }
}

named_fields! {
    pub struct LimitVerdict {
        pub rule: String,
        pub unit: Option<String>,
        pub limited: bool,
        pub limit: u64,
        pub remaining: u64,
        pub wait_ms: i64,
        pub reset_ms: u64,
        pub credit: Option<u64>,
    }
}

impl Call {
    pub fn peek(
        nodes: &mut Nodes,
        key: &Text,
        plan: &str,
        cost: Option<String>,
    ) -> Result<Self, Failure> {
        let mut check = |cost: &str| {
            nodes.on_key(cmd("RL.CHECK_RO").arg(&key.0).arg(plan).arg(cost).arg("VERBOSE"))
        };
        let before = check("0")?;
        // A plain cost of 1 would pass a limit of tokens that has none left.
        let cost = cost.unwrap_or_else(|| one_of_each_unit(&before));
        Ok(Self { plan: plan.into(), is_assigned: false, verdict: check(&cost)?, cost, before })
    }

    /// One for each name that has an assignment, unless the node cannot answer, as when it lacks the
    /// assigned policy. Those that are refused come last.
    pub fn assigned(nodes: &mut Nodes, key: &Text, account: &Account) -> Vec<Self> {
        let names = account.assignments.chunk_by(|a, b| a.name == b.name).map(|all| &all[0].name);
        let calls = names.filter_map(|name| Self::peek(nodes, key, name, None).ok());
        let mut calls: Vec<_> = calls.map(|call| Self { is_assigned: true, ..call }).collect();
        calls.sort_by_key(|call| call.verdict.limited);
        calls
    }

    /// The enforced limit that refuses it for longest. A wait of -1 is for ever.
    pub fn obstacle(&self) -> Option<&LimitVerdict> {
        let refusing = self.verdict.limits.iter().filter(|limit| limit.limited);
        refusing.filter(|limit| !limit.is_shadow()).max_by_key(|it| it.wait_ms.cast_unsigned())
    }

    pub fn has_credit(&self) -> bool {
        self.before.limits.iter().any(|limit| limit.credit > Some(0))
    }

    /// Gives `meter` the figures that it has under this plan, if the plan uses it.
    pub fn update(&self, meter: &mut Meter) {
        let shape = meter.shape();
        let Some(now) = self.before.limits.iter().find(|limit| limit.shape() == shape) else {
            return;
        };
        meter.limit = Some(now.limit);
        // A ban, for one, leaves no room whatever is in use.
        if self.before.limited {
            return;
        }
        meter.reset_ms = Some(now.reset_ms);
        // A higher limit shows the units that a lower one hid.
        match now.remaining.saturating_sub(now.credit.unwrap_or(0)) {
            0 if meter.booked > 0 => {}
            0 => meter.used = meter.used.max(now.limit),
            room => meter.used = now.limit.saturating_sub(room + meter.booked),
        }
    }
}

impl LimitVerdict {
    fn is_shadow(&self) -> bool {
        self.rule.ends_with(" SHADOW") && !self.rule.ends_with(" OF SHADOW")
    }

    /// Its canonical rule without the numbers, as [`Meter::shape`] has it.
    fn shape(&self) -> String {
        let mut words = self.rule.split(' ');
        let family = words.next();
        let period = words.nth(if matches!(family, Some("TOKEN" | "LEAKY")) { 2 } else { 1 });
        let placement =
            words.next().filter(|it| ["ALIGNED", "RENEW", "TZ", "COUNTER"].contains(it));
        let unit = self.unit.as_ref().map(|unit| format!("OF {unit}"));
        let shadow = self.is_shadow().then_some("SHADOW");
        let words = [family, period, placement, unit.as_deref(), shadow];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

fn one_of_each_unit(verdict: &Verdict) -> String {
    let mut units: Vec<_> = verdict.limits.iter().map(|limit| limit.unit.as_deref()).collect();
    units.sort_unstable();
    units.dedup();
    let costs = units.iter().map(|unit| unit.map_or("1".into(), |unit| format!("{unit}=1")));
    costs.collect::<Vec<_>>().join(",")
}
