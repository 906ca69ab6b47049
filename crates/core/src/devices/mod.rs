//! Dynamic Resource Allocation: which devices exist, who has them, and which a claim gets.

mod allocator;
mod inventory;
mod pool;
mod preparation;
mod queries;
mod tally;
#[cfg(test)]
mod tests;
mod verdicts;
mod worth;

pub use allocator::{Choice, Estimate, Found, Miss, Supply, Total};
pub use inventory::{Inventory, Touched};
pub use pool::PoolState;
pub(crate) use preparation::{MOST_EXPRESSIONS, Preparedness};
pub use queries::PoolSummary;
pub use worth::Worth;

/// A whole GPU, in the thousandths that sizes and free room are measured in.
pub const WHOLE: u32 = 1000;
