//! Dynamic Resource Allocation: which devices exist, who has them, and which a claim gets.

mod allocator;
mod inventory;
mod pool;
mod tally;
#[cfg(test)]
mod tests;
mod verdicts;

pub use allocator::{Choice, Estimate, Found, Miss, Supply};
pub use inventory::{Inventory, PoolSummary, Touched};
pub use pool::PoolState;

/// A whole GPU, in the thousandths that sizes and free room are measured in.
pub const WHOLE: u32 = 1000;
