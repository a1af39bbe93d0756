//! Every command: what it does, its flags, its keys, and what `COMMAND DOCS` says of it.

use super::grammar::Family;
use super::syntax::*;

pub struct Command {
    /// A subcommand is `container|name`, and follows its container in the table.
    pub name: &'static str,
    pub action: Action,
    pub summary: &'static str,
    pub complexity: &'static str,
    /// The release that brought it.
    pub since: &'static str,
    /// The number of words with the name, or minus the least number, as in `COMMAND INFO`.
    pub arity: i32,
    pub class: Class,
    pub keys: Keys,
    pub arguments: &'static [Argument],
}

impl Command {
    /// A read whose reply changes with time must say so, or a client-side cache serves it stale.
    pub fn tips(&self) -> Option<&'static str> {
        use Action::{Check, Events, Inspect, Top, Usage};
        matches!(self.action, Check { read_only: true } | Inspect | Top | Usage | Events)
            .then_some("nondeterministic_output")
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    Limit(Family),
    Take,
    Mtake,
    Check { read_only: bool },
    Ban,
    Unban,
    Assign,
    Unassign,
    Grant,
    Revoke,
    Reset,
    Acquire,
    Release,
    Throttle,
    Policy,
    Inspect,
    Top,
    Usage,
    Events,
}

/// A command's flags, and its ACL categories.
pub struct Class {
    pub flags: &'static str,
    pub categories: &'static str,
    pub writes: bool,
}

const TAKES: Class =
    Class { flags: "write deny-oom fast", categories: "write fast ratelimit", writes: true };
const FREES: Class = Class { flags: "write fast", ..TAKES };
/// These give a customer more, so an application with `+@ratelimit` must not gain them.
const GIVES: Class = Class { categories: "write fast", ..TAKES };
const TAKES_BACK: Class = Class { categories: "write fast", ..FREES };
const READS: Class =
    Class { flags: "readonly fast", categories: "read fast ratelimit", writes: false };
const REPORTS: Class =
    Class { flags: "allow-loading allow-stale", categories: "slow ratelimit", writes: false };
/// A report that names keys, whatever keys its caller may read. So `+@ratelimit` leaves it out.
const REVEALS: Class = Class {
    flags: "admin allow-loading allow-stale",
    categories: "admin dangerous slow",
    writes: false,
};
/// An ACL category of a container would apply to all of its subcommands, so it has none.
const CONTAINS: Class = Class { flags: "", categories: "", writes: false };
const LISTS: Class = Class {
    flags: "readonly allow-loading allow-stale",
    categories: "read slow ratelimit",
    writes: false,
};
const CONFIGURES: Class = Class { flags: "admin deny-script allow-loading allow-stale", ..REVEALS };

/// Key positions as `COMMAND INFO` gives them. A negative `last` counts from the end.
#[derive(PartialEq, Eq)]
pub struct Keys {
    pub first: i32,
    pub last: i32,
    pub step: i32,
}

pub const NO_KEYS: Keys = Keys { first: 0, last: 0, step: 0 };
const ONE_KEY: Keys = Keys { first: 1, last: 1, step: 1 };
const AFTER_THE_PLAN: Keys = Keys { first: 2, last: -1, step: 1 };
const EVERY_THIRD: Keys = Keys { first: 1, last: -3, step: 3 };

pub const COMMANDS: &[Command] = &[
    Command {
        name: "rl.take",
        action: Action::Take,
        summary: "Charges every limit of a plan on one key, or none.",
        complexity: "That of each limit, for up to 8; O(N) for N leases, up to 1,000",
        since: "0.2.0",
        arity: -3,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[KEY, PLAN, COST, ID, ANCHOR, DETAIL, MODE],
    },
    Command {
        name: "rl.mtake",
        action: Action::Mtake,
        summary: "Charges a plan on each of many keys, each on its own.",
        complexity: "That of RL.TAKE, for each of up to 1,000 keys",
        since: "0.2.0",
        arity: -3,
        class: TAKES,
        keys: AFTER_THE_PLAN,
        arguments: &[PLAN, KEY.repeated()],
    },
    Command {
        name: "rl.gcra",
        action: Action::Limit(Family::Gcra),
        summary: "Limits to a steady rate with a burst: the smooth token bucket.",
        complexity: "O(1)",
        since: "0.1.0",
        arity: -3,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[KEY, LIMIT, PERIOD, BURST, OF, BAN, SHADOW, COST, ID, ANCHOR, DETAIL, MODE],
    },
    Command {
        name: "rl.fixed",
        action: Action::Limit(Family::Fixed),
        summary: "Limits the units in each fixed window or calendar period.",
        complexity: "O(1)",
        since: "0.1.0",
        arity: -3,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[
            KEY, LIMIT, PERIOD, PLACEMENT, CREDIT, WARN, OF, BAN, SHADOW, COST, ID, ANCHOR, DETAIL,
            MODE,
        ],
    },
    Command {
        name: "rl.sliding",
        action: Action::Limit(Family::Sliding),
        summary: "Limits the units in any window, by an exact log or by two counters.",
        complexity: "Amortised O(log N) for a log of N entries, O(N) for a refund with an age; O(1) with COUNTER",
        since: "0.1.0",
        arity: -3,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[KEY, LIMIT, PERIOD, METHOD, OF, BAN, SHADOW, COST, ID, ANCHOR, DETAIL, MODE],
    },
    Command {
        name: "rl.token",
        action: Action::Limit(Family::Token),
        summary: "Takes from a bucket of tokens that is refilled in steps.",
        complexity: "O(1)",
        since: "0.1.0",
        arity: -4,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[
            KEY,
            CAPACITY,
            integer("refill"),
            PERIOD,
            OF,
            BAN,
            SHADOW,
            COST,
            ID,
            ANCHOR,
            DETAIL,
            MODE,
        ],
    },
    Command {
        name: "rl.leaky",
        action: Action::Limit(Family::Leaky),
        summary: "Joins a queue that lets units out evenly, and returns the wait for the turn.",
        complexity: "O(1)",
        since: "0.1.0",
        arity: -4,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[
            KEY,
            CAPACITY,
            integer("count"),
            PERIOD,
            OF,
            BAN,
            SHADOW,
            COST,
            ID,
            ANCHOR,
            DETAIL,
            MODE,
        ],
    },
    Command {
        name: "rl.check",
        action: Action::Check { read_only: false },
        summary: "Charges a plan on each of several keys, all or nothing.",
        complexity: "That of each limit, for up to 64 keys",
        since: "0.1.0",
        arity: -4,
        class: TAKES,
        keys: EVERY_THIRD,
        arguments: &[CHARGES, string("options").optional()],
    },
    Command {
        name: "rl.check_ro",
        action: Action::Check { read_only: true },
        summary: "Returns the reply that RL.CHECK would give, and changes nothing.",
        complexity: "That of each limit, for up to 64 keys",
        since: "0.1.0",
        arity: -4,
        class: READS,
        keys: EVERY_THIRD,
        arguments: &[CHARGES, string("options").optional()],
    },
    Command {
        name: "rl.ban",
        action: Action::Ban,
        summary: "Refuses every call on a key for a while, and keeps its usage.",
        complexity: "O(N) for N receipts",
        since: "0.2.0",
        arity: 3,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[KEY, string("duration")],
    },
    Command {
        name: "rl.unban",
        action: Action::Unban,
        summary: "Lifts a key's ban, and keeps its usage.",
        complexity: "O(1)",
        since: "0.2.0",
        arity: 2,
        class: FREES,
        keys: ONE_KEY,
        arguments: &[KEY],
    },
    Command {
        name: "rl.assign",
        action: Action::Assign,
        summary: "Says what a plan's name means on one key.",
        complexity: "O(1)",
        since: "0.3.0",
        arity: -4,
        class: GIVES,
        keys: ONE_KEY,
        arguments: &[KEY, string("name"), PLAN, ANCHOR, FOR],
    },
    Command {
        name: "rl.unassign",
        action: Action::Unassign,
        summary: "Removes what a plan's name means on one key.",
        complexity: "O(1)",
        since: "0.3.0",
        arity: -3,
        class: TAKES_BACK,
        keys: ONE_KEY,
        arguments: &[KEY, string("name"), keyword("temporary", "TEMPORARY").optional()],
    },
    Command {
        name: "rl.grant",
        action: Action::Grant,
        summary: "Adds credit to a key, once for each id.",
        complexity: "O(N) for N grants, up to 1,000",
        since: "0.3.0",
        arity: -4,
        class: GIVES,
        keys: ONE_KEY,
        arguments: &[KEY, string("id"), string("amount"), FOR],
    },
    Command {
        name: "rl.revoke",
        action: Action::Revoke,
        summary: "Takes back what is left of a grant.",
        complexity: "O(N) for N grants, up to 1,000",
        since: "0.3.0",
        arity: 3,
        class: TAKES_BACK,
        keys: ONE_KEY,
        arguments: &[KEY, string("id")],
    },
    Command {
        name: "rl.reset",
        action: Action::Reset,
        summary: "Forgets a key's usage, and keeps everything else.",
        complexity: "O(N) for N receipts",
        since: "0.3.0",
        arity: 2,
        class: FREES,
        keys: ONE_KEY,
        arguments: &[KEY],
    },
    Command {
        name: "rl.acquire",
        action: Action::Acquire,
        summary: "Takes or renews one of a limited number of leases.",
        complexity: "O(log N) for N holders",
        since: "0.1.0",
        arity: 5,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[KEY, LIMIT, string("ttl"), string("holder")],
    },
    Command {
        name: "rl.release",
        action: Action::Release,
        summary: "Ends a lease.",
        complexity: "O(log N) for N holders",
        since: "0.1.0",
        arity: 3,
        class: FREES,
        keys: ONE_KEY,
        arguments: &[KEY, string("holder")],
    },
    Command {
        name: "cl.throttle",
        action: Action::Throttle,
        summary: "Limits a rate with the arguments, reply and keys of redis-cell.",
        complexity: "O(1)",
        since: "0.1.0",
        arity: -5,
        class: TAKES,
        keys: ONE_KEY,
        arguments: &[
            KEY,
            integer("max_burst"),
            integer("count"),
            integer("period"),
            integer("quantity").optional(),
        ],
    },
    Command {
        name: "rl.policy",
        action: Action::Policy,
        summary: "Lists or loads this node's policies.",
        complexity: "Depends on the subcommand",
        since: "0.2.0",
        arity: -2,
        class: CONTAINS,
        keys: NO_KEYS,
        arguments: &[],
    },
    Command {
        name: "rl.policy|help",
        action: Action::Policy,
        summary: "Describes the subcommands.",
        complexity: "O(1)",
        since: "0.2.0",
        arity: 2,
        class: REPORTS,
        keys: NO_KEYS,
        arguments: &[],
    },
    Command {
        name: "rl.policy|list",
        action: Action::Policy,
        summary: "Returns each policy's name and canonical plan.",
        complexity: "O(N) for N policies, at most 1,024",
        since: "0.2.0",
        arity: 2,
        class: LISTS,
        keys: NO_KEYS,
        arguments: &[],
    },
    Command {
        name: "rl.policy|load",
        action: Action::Policy,
        summary: "Reads the policy file again.",
        complexity: "O(N) for a file of N bytes, at most 1 MiB",
        since: "0.2.0",
        arity: 2,
        class: CONFIGURES,
        keys: NO_KEYS,
        arguments: &[],
    },
    Command {
        name: "rl.inspect",
        action: Action::Inspect,
        summary: "Returns what a key holds.",
        complexity: "O(1), O(log N) for N holders of RL.ACQUIRE, or with VERBOSE O(N) for N receipts",
        since: "0.1.0",
        arity: -2,
        class: READS,
        keys: ONE_KEY,
        arguments: &[KEY, VERBOSE],
    },
    Command {
        name: "rl.top",
        action: Action::Top,
        summary: "Returns the keys that this node refused most, or allowed most, in the last five minutes.",
        complexity: "O(1): at most 5,120 counters are read",
        since: "0.1.0",
        arity: -1,
        class: REVEALS,
        keys: NO_KEYS,
        arguments: &[integer("count").optional(), keyword("allowed", "ALLOWED").optional()],
    },
    Command {
        name: "rl.usage",
        action: Action::Usage,
        summary: "Returns the calls that this node allowed and limited, step by step.",
        complexity: "O(N) for N rows",
        since: "0.1.0",
        arity: -4,
        class: REPORTS,
        keys: NO_KEYS,
        arguments: &[
            string("from"),
            string("to"),
            string("step"),
            string("name").after("POLICY").optional(),
        ],
    },
    Command {
        name: "rl.events",
        action: Action::Events,
        summary: "Returns this node's refusals, warnings, bans and other events after a cursor.",
        complexity: "O(N) for N events examined, at most 10,000 of each type",
        since: "0.1.0",
        arity: -2,
        class: REVEALS,
        keys: NO_KEYS,
        arguments: &[
            string("cursor"),
            string("types").after("TYPE").optional(),
            Argument::new("pattern", Form::Pattern).after("MATCH").optional(),
            integer("count").after("COUNT").optional(),
            keyword("verbose", "VERBOSE").optional(),
        ],
    },
];
