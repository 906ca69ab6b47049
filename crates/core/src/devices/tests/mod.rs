mod brute_force;
mod builders;
mod choices;
mod hard_cases;
mod pools;

use std::sync::Arc;

use self::builders::*;
use super::{Choice, Found, Inventory, Miss, Touched};
use crate::object::*;

const AMPLE_STEPS: u64 = 10_000_000;

fn allocate(inventory: &Inventory, claims: &[ClaimSpec], mut steps: u64) -> Result<Found, Miss> {
    let claims: Vec<_> = claims.iter().cloned().map(Arc::new).collect();
    inventory.allocate(&node(), &claims, Choice::Packing, &mut steps)
}

/// Allocates and charges a claim, and returns its devices' names.
fn give(inventory: &mut Inventory, claim: ClaimSpec) -> Result<String, Miss> {
    let allocation = allocate(inventory, &[claim], AMPLE_STEPS)?.allocations.remove(0);
    inventory.charge(&allocation, &mut Touched::default());
    let names: Vec<&str> = allocation.grants.iter().map(|grant| &*grant.device.name).collect();
    Ok(names.join(" "))
}
