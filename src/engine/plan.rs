//! Which limits can make a plan together.

use crate::account::Limit;
use crate::algorithm::Kind;
use crate::error::{Error, Result};

pub fn check(plan: &[Limit]) -> Result<()> {
    let enforced = || plan.iter().filter(|limit| !limit.shadow);
    if enforced().any(|limit| limit.rule.kind == Kind::Leaky) && enforced().count() > 1 {
        return Err(Error::new(
            "LEAKY must stand alone in its plan; use GCRA with BURST 1, and RESERVE or BLOCK",
        ));
    }
    for (index, limit) in plan.iter().enumerate().skip(1) {
        let clashes = |earlier: &Limit| {
            earlier.rule.kind == limit.rule.kind
                && (limit.is_lease() || earlier.shape() == limit.shape())
        };
        if let Some(earlier) = plan[..index].iter().position(clashes) {
            return Err(clash(earlier + 1, index + 1, limit));
        }
        if limit.credit
            && plan[..index].iter().any(|earlier| earlier.credit && earlier.unit == limit.unit)
        {
            return Err(Error::new(
                "a plan takes one CREDIT limit for each unit; keep it on the quota that a top-up is for",
            ));
        }
    }
    Ok(())
}

#[cold]
fn clash(first: usize, second: usize, limit: &Limit) -> Error {
    let problem = match limit.is_lease() {
        true => "are both LEASE, and a plan takes one",
        false => {
            "have the same algorithm, period and unit, so they would share a meter; keep the lower"
        }
    };
    Error::new(format_args!("the plan's limits {first} and {second} {problem}"))
}
