//! What every module of this suite imports.

pub use anyhow::Result;
pub use serde_json::{Value, json};
pub use windlass_testbed::objects::*;
pub use windlass_testbed::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_windlass");

/// Starts `windlass run` as the administrator, without leader election.
pub fn run(cluster: &Cluster) -> Result<Windlass> {
    Windlass::run(BINARY, cluster, &[])
}
