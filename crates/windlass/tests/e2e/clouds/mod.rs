//! The built binary against clouds that are played on loopback.

mod agent;
#[cfg(feature = "aws")]
mod aws;
#[cfg(all(feature = "aws", feature = "azure", feature = "external-grpc", feature = "gce"))]
mod refusals;

use std::path::Path;
use std::process::Command;

use tokio::net::TcpListener;

use crate::support::*;

const RECLAIM_AT: &str = "windlass.dev/reclaim-at";

/// With no other variables, so that it cannot find the credentials of whoever runs the tests.
fn command(subcommand: &str, kubeconfig: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().arg(subcommand).arg("--kubeconfig").arg(kubeconfig);
    command
}

/// Returns its URL.
async fn serve(router: axum::Router) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

async fn reclaim_at(cluster: &Cluster, node: &Object) -> Result<Option<jiff::Timestamp>> {
    let node = cluster.get(node).await?;
    Ok(node["metadata"]["annotations"][RECLAIM_AT].as_str().map(str::parse).transpose()?)
}
