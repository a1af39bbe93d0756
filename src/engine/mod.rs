//! Decides a request on accounts, over an abstract keyspace.
//!
//! [`call`] has the whole path of a call, from opening its keys to drafting their writes, and
//! [`settle`] the modes that act on an earlier call. [`shortcut`] is a quicker way through the
//! usual call. The commands that take no plan ([`edit`] and
//! [`inspect`]) open an account on their own.

mod call;
mod edit;
pub mod inspect;
mod open;
pub mod plan;
mod request;
mod result;
mod settle;
mod shortcut;

pub use call::{Workspace, run};
pub use edit::edit;
pub use open::Effect;
pub use request::{Batch, Charge, Cost, Detail, Idempotency, Op, Plans, Request};
pub use result::{Cause, KeyResult, LimitResult, Status, deciding_key, status_of_call};
