//! The allocator alone, on claims that take a plain depth-first search seconds or for ever.

use std::sync::Arc;
use std::time::{Duration, Instant};

use windlass_core::devices::{Choice, Inventory, Miss};
use windlass_core::object::*;

#[path = "../src/devices/tests/builders.rs"]
#[allow(dead_code, reason = "only some builders are used")]
mod builders;

use builders::*;

const RUNS: usize = 201;

fn main() {
    println!("{:<58} {:>9} {:>9}", "Claims", "Median", "Slowest");
    for (name, pool, claims) in impossible_cases() {
        let claims: Vec<_> = claims.into_iter().map(Arc::new).collect();
        let time = |_| {
            // Afresh, so that no selector's result is cached.
            let inventory: Inventory = inventory([pool.clone()]);
            let start = Instant::now();
            let answer = inventory.allocate(&node(), &claims, Choice::Packing, &mut { u64::MAX });
            assert!(answer.is_err_and(|miss| miss != Miss::Undecided));
            start.elapsed()
        };
        let mut times: Vec<Duration> = (0..RUNS).map(time).collect();
        times.sort();
        println!("{name:<58} {:>9.0?} {:>9.0?}", times[RUNS / 2], times[RUNS - 1]);
    }
}
