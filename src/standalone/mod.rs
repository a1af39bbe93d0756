//! The limiters whose keys are not accounts: `RL.ACQUIRE`'s leases, and `CL.THROTTLE`.

pub mod cell;
pub mod lease;
mod recognise;
pub mod throttle;

pub use recognise::{kind_of, wrong_type};
