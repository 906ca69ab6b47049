//! The virtual-time driver.

pub mod plan;
