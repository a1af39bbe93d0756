//! Calls as values, so that the model and the laws need no parser. `text` spells them.

mod reply;
mod text;

pub use reply::{FIELDS, entries, five, is_allowed, is_refused, number, status};
pub use text::{Span, policy_text};

use support::SECOND;

pub const MILLISECOND: u64 = 1_000;
pub const DAY: u64 = 86_400 * SECOND;

/// The largest count, which a limit may also spell `unlimited`.
pub const MOST: u64 = 1_000_000_000_000_000;

pub type Name = &'static str;

/// `None` is the plain count.
pub type Unit = Option<Name>;

/// The day of the month on which months start.
pub type Anchor = Option<i8>;

/// An algorithm, and for `FIXED` where its windows lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Gcra,
    Leaky,
    Token,
    Log,
    Counter,
    /// A window that starts at its first unit.
    Fixed,
    Aligned,
    Renew,
    Month,
    Lease,
}

impl Kind {
    pub fn is_bucket(self) -> bool {
        matches!(self, Self::Gcra | Self::Leaky | Self::Token)
    }

    pub fn is_fixed(self) -> bool {
        matches!(self, Self::Fixed | Self::Aligned | Self::Renew | Self::Month)
    }

    pub fn name(self) -> Name {
        match self {
            Self::Gcra => "GCRA",
            Self::Leaky => "LEAKY",
            Self::Token => "TOKEN",
            Self::Log => "LOG",
            Self::Counter => "COUNTER",
            Self::Fixed => "FIXED",
            Self::Aligned => "ALIGNED",
            Self::Renew => "RENEW",
            Self::Month => "month",
            Self::Lease => "LEASE",
        }
    }
}

/// The names of the kinds that have a meter.
pub const METERED: [Name; 9] =
    ["GCRA", "LEAKY", "TOKEN", "LOG", "COUNTER", "FIXED", "ALIGNED", "RENEW", "month"];

/// One limit of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub kind: Kind,
    /// In microseconds, as all times are. For a lease it is the `ttl`, and for a month 1.
    pub period: u64,
    /// The burst, capacity or limit.
    pub limit: u64,
    /// What a bucket regains in each period. It is 0 for the other kinds.
    pub rate: u64,
    pub anchor: Anchor,
    pub unit: Unit,
    pub shadow: bool,
    /// The length, and what `ESCALATE` may raise it to.
    pub ban: Option<(u64, Option<u64>)>,
    pub credit: bool,
    /// In rising order.
    pub warn: &'static [u64],
}

pub type Shape = (Kind, u64, Unit, bool);

impl Rule {
    pub fn new(kind: Kind, limit: u64, period: u64) -> Self {
        let rate = if kind.is_bucket() { limit.max(1) } else { 0 };
        let (anchor, unit, shadow, ban, credit) = (None, None, false, None, false);
        Self { kind, period, limit, rate, anchor, unit, shadow, ban, credit, warn: &[] }
    }

    pub fn shape(self) -> Shape {
        // A key has one pool of leases, whatever their `ttl`.
        let period = if self.kind == Kind::Lease { 0 } else { self.period };
        (self.kind, period, self.unit, self.shadow)
    }

    pub fn numbers(self) -> (u64, u64) {
        (self.limit, self.rate)
    }

    /// With the higher of each number.
    pub fn loosest(self, other: Self) -> Self {
        Self { limit: self.limit.max(other.limit), rate: self.rate.max(other.rate), ..self }
    }

    /// The same meter and numbers, with no ban, credit or warning.
    pub fn bare(self) -> Self {
        Self { ban: None, credit: false, warn: &[], ..self }
    }
}

/// A name, limits, or both.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub name: Option<Name>,
    pub rules: Vec<Rule>,
}

impl Plan {
    pub fn of(rules: &[Rule]) -> Self {
        Self { name: None, rules: rules.into() }
    }
}

/// The counts that a call writes out, the plain one first.
#[derive(Clone, Debug, Default)]
pub struct Cost(pub Vec<(Unit, u64)>);

impl Cost {
    pub fn stated(&self, unit: Unit) -> Option<u64> {
        self.0.iter().find(|(own, _)| *own == unit).map(|(_, count)| *count)
    }

    pub fn of(&self, unit: Unit) -> u64 {
        self.stated(unit).unwrap_or(unit.is_none().into())
    }

    pub fn is_work(&self) -> bool {
        self.of(None) > 0 || self.0.iter().any(|(_, count)| *count > 0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Take,
    Peek,
    Force,
    Upto,
    Refund(Option<u64>),
    Reserve(u64),
    /// As in `MULTI`, where no reply can be held.
    Block(u64),
    Settle,
    Cancel,
    Extend,
}

impl Mode {
    pub fn waits(self) -> bool {
        matches!(self, Self::Reserve(_) | Self::Block(_))
    }

    pub fn settles(self) -> bool {
        matches!(self, Self::Settle | Self::Cancel)
    }

    /// Whether the call asks for units, and doesn't give them back or follow up an earlier call.
    pub fn takes(self) -> bool {
        !matches!(self, Self::Refund(_) | Self::Settle | Self::Cancel | Self::Extend)
    }

    pub fn name(self) -> Name {
        match self {
            Self::Take => "take",
            Self::Peek => "PEEK",
            Self::Force => "FORCE",
            Self::Upto => "UPTO",
            Self::Refund(_) => "REFUND",
            Self::Reserve(_) => "RESERVE",
            Self::Block(_) => "BLOCK",
            Self::Settle => "SETTLE",
            Self::Cancel => "CANCEL",
            Self::Extend => "EXTEND",
        }
    }
}

/// The command to use, where more than one can say the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    /// `RL.GCRA` and its relatives.
    Words,
    Take,
    Check,
    CheckReadOnly,
    /// One key of an `RL.MTAKE`. It is written as an `RL.TAKE`.
    Many,
}

/// What a request asks of one key.
#[derive(Clone, Debug)]
pub struct Part {
    pub key: Name,
    pub plan: Plan,
    pub cost: Cost,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub spelling: Spelling,
    pub parts: Vec<Part>,
    pub mode: Mode,
    pub id: Option<u64>,
    pub keep: Option<u64>,
    pub anchor: Anchor,
    pub verbose: bool,
}

impl Request {
    pub fn take(key: Name, plan: Plan, cost: Cost) -> Self {
        let (parts, mode) = (vec![Part { key, plan, cost }], Mode::Take);
        let (id, keep, anchor) = (None, None, None);
        Self { spelling: Spelling::Take, parts, mode, id, keep, anchor, verbose: false }
    }

    /// Takes `cost` of the rule's unit, and nothing else.
    pub fn one(key: Name, rule: Rule, cost: u64) -> Self {
        let plain = rule.unit.map(|_| (None, 0));
        let cost = Cost(plain.into_iter().chain([(rule.unit, cost)]).collect());
        Self::take(key, Plan::of(&[rule]), cost)
    }

    pub fn with(&self, mode: Mode) -> Self {
        Self { mode, ..self.clone() }
    }

    pub fn under(&self, id: u64) -> Self {
        Self { id: Some(id), ..self.clone() }
    }

    pub fn verbosely(&self) -> Self {
        Self { verbose: true, ..self.clone() }
    }

    pub fn is_work(&self) -> bool {
        self.parts.iter().any(|part| part.cost.is_work())
    }

    pub fn is_check(&self) -> bool {
        self.parts.len() > 1 || matches!(self.spelling, Spelling::Check | Spelling::CheckReadOnly)
    }
}

#[derive(Clone, Debug)]
pub enum Call {
    Limit(Request),
    TakeMany(Plan, Vec<Name>),
    Ban(Name, u64),
    Unban(Name),
    Assign { key: Name, name: Name, plan: Plan, anchor: Anchor, length: Option<u64> },
    Unassign { key: Name, name: Name, temporary: bool },
    Grant { key: Name, id: u64, unit: Unit, amount: u64, length: Option<u64> },
    Revoke(Name, u64),
    Reset(Name),
    Inspect(Name),
    Policies(Vec<Plan>),
    Acquire { key: Name, limit: u64, ttl: u64, holder: Name },
    Release { key: Name, holder: Name },
    Throttle { key: Name, max_burst: i64, count: i64, seconds: i64, quantity: i64 },
}

impl Call {
    pub fn plans(&mut self) -> Vec<&mut Plan> {
        match self {
            Self::Limit(request) => request.parts.iter_mut().map(|part| &mut part.plan).collect(),
            Self::TakeMany(plan, _) | Self::Assign { plan, .. } => vec![plan],
            Self::Policies(plans) => plans.iter_mut().collect(),
            _ => vec![],
        }
    }

    pub fn keys(&self) -> Vec<Name> {
        match *self {
            Self::Limit(ref request) => request.parts.iter().map(|part| part.key).collect(),
            Self::TakeMany(_, ref keys) => keys.clone(),
            Self::Policies(_) => vec![],
            Self::Ban(key, _)
            | Self::Unban(key)
            | Self::Assign { key, .. }
            | Self::Unassign { key, .. }
            | Self::Grant { key, .. }
            | Self::Revoke(key, _)
            | Self::Reset(key)
            | Self::Inspect(key)
            | Self::Acquire { key, .. }
            | Self::Release { key, .. }
            | Self::Throttle { key, .. } => vec![key],
        }
    }

    /// What a tally counts it as.
    pub fn name(&self) -> Name {
        match self {
            Self::Limit(request) if request.parts.len() > 1 => "RL.CHECK",
            Self::Limit(request) => request.mode.name(),
            Self::TakeMany(..) => "RL.MTAKE",
            Self::Ban(..) => "RL.BAN",
            Self::Unban(_) => "RL.UNBAN",
            Self::Assign { .. } => "RL.ASSIGN",
            Self::Unassign { .. } => "RL.UNASSIGN",
            Self::Grant { .. } => "RL.GRANT",
            Self::Revoke(..) => "RL.REVOKE",
            Self::Reset(_) => "RL.RESET",
            Self::Inspect(_) => "RL.INSPECT",
            Self::Policies(_) => "CONFIG",
            Self::Acquire { .. } => "RL.ACQUIRE",
            Self::Release { .. } => "RL.RELEASE",
            Self::Throttle { .. } => "CL.THROTTLE",
        }
    }
}
