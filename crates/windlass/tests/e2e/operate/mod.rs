//! Trying Windlass on a cluster, installing it, watching it and taking it out again.

mod chart;
mod dashboard;
mod dry_run;
mod manual;
mod serve;
mod snapshot;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const SERVING: [&str; 2] = ["--metrics-address=0", "--web-address=0"];
const METRICS: &str = "probes and metrics";

/// What a command prints, if it succeeds.
fn stdout(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn windlass(kubeconfig: &Path, args: &[&str]) -> Result<String> {
    stdout(Command::new(BINARY).current_dir(ROOT).args(args).arg("--kubeconfig").arg(kubeconfig))
}

/// A control plane with our CRDs, and the kubeconfig of a user who may read and nothing else.
async fn with_reader() -> Result<(ControlPlane, PathBuf)> {
    let plane =
        ControlPlane::start_with(Options { users: &["reader"], ..Default::default() }).await?;
    let rules =
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    plane.grant("reader", rules).await?;
    install_crds(&plane).await?;
    let kubeconfig = plane.kubeconfig_of("reader");
    until("the role is in force", async || Ok(windlass(&kubeconfig, &["status"]).ok())).await?;
    Ok((plane, kubeconfig))
}

/// Has the API server judge the objects, unknown fields included, and store none.
fn validate(plane: &ControlPlane, objects: &[Object]) -> Result<()> {
    let path = plane.folder().join("objects.json");
    std::fs::write(&path, objects.iter().map(|object| format!("{object}\n")).collect::<String>())?;
    let apply = ["apply", "--server-side", "--dry-run=server", "--validate=strict", "-f"];
    stdout(plane.kubectl().args(apply).arg(path)).map(drop)
}
