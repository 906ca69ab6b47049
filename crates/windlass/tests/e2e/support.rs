//! What every module of this suite imports.

pub use anyhow::Result;
pub use serde_json::{Value, json};
pub use windlass_testbed::objects::*;
pub use windlass_testbed::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_windlass");

/// Starts `windlass run` with the chart's roles, and without leader election.
pub fn run(cluster: &Cluster) -> Result<Windlass> {
    Windlass::run(BINARY, cluster, &[])
}

/// Passes a small pod through the scheduler. By then it is running, and has seen every earlier
/// change to pods.
pub async fn settle(cluster: &Cluster) -> Result<()> {
    let marker = pod("settling", 0);
    cluster.create([marker.clone()]).await?;
    cluster.wait_bound(marker.name(), 1).await?;
    cluster.delete_now(&marker).await
}

/// Applies what `windlass crds` prints, and waits until Queues can be created.
pub async fn install_crds(plane: &ControlPlane) -> Result<()> {
    plane.install_own_crds(BINARY)
}

/// A number from the environment, for runs longer than the usual one.
pub fn setting(name: &str, default: u64) -> Result<u64> {
    Ok(std::env::var(name).map_or(Ok(default), |text| text.parse())?)
}

pub fn edited_kubeconfig(
    cluster: &Cluster,
    name: &str,
    edit: impl FnOnce(&mut Value),
) -> Result<std::path::PathBuf> {
    let mut config = serde_json::from_slice(&std::fs::read(cluster.kubeconfig())?)?;
    edit(&mut config);
    let path = cluster.folder().join(format!("{name}.kubeconfig"));
    std::fs::write(&path, config.to_string())?;
    Ok(path)
}
