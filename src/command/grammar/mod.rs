//! The grammar of limits, plans and a call's options, shared by the commands and the policies.

mod canonical;
mod limit;
mod options;
mod plan;

pub use canonical::{limit_text, placement, plan_text};
pub use limit::{Family, limit};
pub use options::{Options, cost, id};
pub use plan::{MAX_PLAN_BYTES, plan};
