//! The arguments of the commands as `COMMAND DOCS` describes them, from which redis-cli gives hints.

pub(super) const KEY: Argument = Argument::new("key", Form::Key);
pub(super) const PLAN: Argument = string("plan");
pub(super) const CHARGES: Argument = block("charges", &[KEY, PLAN, string("cost")]).repeated();

// Of a limit.
pub(super) const LIMIT: Argument = integer("limit");
pub(super) const CAPACITY: Argument = integer("capacity");
pub(super) const PERIOD: Argument = string("period");
pub(super) const BURST: Argument = integer("burst").after("BURST").optional();
pub(super) const PLACEMENT: Argument = one_of(
    "placement",
    &[keyword("aligned", "ALIGNED"), string("zone").after("TZ"), keyword("renew", "RENEW")],
);
pub(super) const CREDIT: Argument = keyword("credit", "CREDIT").optional();
pub(super) const WARN: Argument = string("percent").after("WARN").optional().repeated();
pub(super) const METHOD: Argument =
    one_of("method", &[keyword("log", "LOG"), keyword("counter", "COUNTER")]);
pub(super) const OF: Argument = string("unit").after("OF").optional();
pub(super) const BAN: Argument = block(
    "ban",
    &[string("duration").after("BAN"), string("longest").after("ESCALATE").optional()],
)
.optional();
pub(super) const SHADOW: Argument = keyword("shadow", "SHADOW").optional();

// Of a call.
pub(super) const COST: Argument = string("cost").after("COST").optional();
pub(super) const ID: Argument =
    block("receipt", &[string("id").after("ID"), string("duration").after("KEEP").optional()])
        .optional();
pub(super) const ANCHOR: Argument = string("date").after("ANCHOR").optional();
pub(super) const FOR: Argument = string("duration").after("FOR").optional();
pub(super) const VERBOSE: Argument = keyword("verbose", "VERBOSE").optional();
pub(super) const DETAIL: Argument =
    one_of("detail", &[keyword("brief", "BRIEF"), keyword("verbose", "VERBOSE")]);
pub(super) const MODE: Argument = one_of(
    "mode",
    &[
        keyword("peek", "PEEK"),
        keyword("force", "FORCE"),
        block("refund", &[keyword("refund", "REFUND"), string("age").optional()]),
        string("wait").after("RESERVE"),
        string("wait").after("BLOCK"),
        keyword("upto", "UPTO"),
        string("id").after("SETTLE"),
        string("id").after("CANCEL"),
        block(
            "extend",
            &[string("id").after("EXTEND"), string("duration").after("KEEP").optional()],
        ),
    ],
);

pub struct Argument {
    pub name: &'static str,
    pub form: Form,
    /// The keyword that comes first.
    pub token: Option<&'static str>,
    pub optional: bool,
    pub repeats: bool,
}

pub enum Form {
    Key,
    Integer,
    String,
    Pattern,
    /// Nothing but the token.
    Keyword,
    OneOf(&'static [Argument]),
    Block(&'static [Argument]),
}

impl Argument {
    pub(super) const fn new(name: &'static str, form: Form) -> Self {
        Self { name, form, token: None, optional: false, repeats: false }
    }

    pub(super) const fn after(self, token: &'static str) -> Self {
        Self { token: Some(token), ..self }
    }

    pub(super) const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub(super) const fn repeated(self) -> Self {
        Self { repeats: true, ..self }
    }
}

pub(super) const fn integer(name: &'static str) -> Argument {
    Argument::new(name, Form::Integer)
}

pub(super) const fn string(name: &'static str) -> Argument {
    Argument::new(name, Form::String)
}

pub(super) const fn keyword(name: &'static str, token: &'static str) -> Argument {
    Argument::new(name, Form::Keyword).after(token)
}

pub(super) const fn one_of(name: &'static str, choices: &'static [Argument]) -> Argument {
    Argument::new(name, Form::OneOf(choices)).optional()
}

const fn block(name: &'static str, parts: &'static [Argument]) -> Argument {
    Argument::new(name, Form::Block(parts))
}
