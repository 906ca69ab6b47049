//! Proves that Windlass installs and works outside this checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use windlass_testbed::objects::{gang, node};
use windlass_testbed::{ControlPlane, Windlass};

use crate::cargo;

const LIBRARIES: [&str; 6] = ["api", "check", "cloud", "controller", "core", "sim"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn run() -> Result<()> {
    let (folder, checkout) = (tempfile::tempdir()?, cargo::workspace().canonicalize()?);
    let folder = folder.path();
    let cargo = |args: &[&str]| {
        let mut command = cargo::command();
        // Shared, so that the dependencies are built once.
        command.current_dir(folder).env("CARGO_TARGET_DIR", checkout.join("target/installed"));
        cargo::run(command.args(args))
    };

    let manifest = checkout.join("Cargo.toml").display().to_string();
    let unshipped = ["--exclude=xtask", "--exclude=windlass-testbed"];
    cargo(
        &[
            &["package", "--workspace", "--locked", "--no-verify", "--manifest-path", &manifest],
            &unshipped[..],
        ]
        .concat(),
    )?;
    let unpacked = unpack(&checkout.join("target/installed/package"), folder)?;
    // The lock file expects the libraries in a registry. This changes those entries alone.
    cargo(&["update", "--workspace", "--manifest-path", &format!("{unpacked}/Cargo.toml")])?;
    cargo(&["install", "--locked", "--root=from-package", "--path", &unpacked])?;
    try_out(&folder.join("from-package")).await?;

    fs::remove_dir_all(folder.join(".cargo"))?;
    let url = format!("file://{}", checkout.display());
    cargo(&["install", "--locked", "--root=from-git", "--git", &url, "windlass"])?;
    try_out(&folder.join("from-git")).await
}

/// Has the unpacked libraries stand in for published ones, and returns the binary's folder.
fn unpack(packages: &Path, folder: &Path) -> Result<String> {
    let untar = |name: &str| -> Result<String> {
        let archive = packages.join(format!("{name}-{VERSION}.crate"));
        cargo::run(Command::new("tar").arg("xzf").arg(archive).current_dir(folder))?;
        Ok(format!("{name}-{VERSION}"))
    };
    let mut config = String::from("[patch.crates-io]\n");
    for name in LIBRARIES.map(|library| format!("windlass-{library}")) {
        config += &format!("{name}.path = {:?}\n", untar(&name)?);
    }
    fs::create_dir(folder.join(".cargo"))?;
    fs::write(folder.join(".cargo/config.toml"), config)?;
    untar("windlass")
}

async fn try_out(root: &Path) -> Result<()> {
    let binary = root.join("bin/windlass");
    let output = Command::new(&binary).args(["simulate", "-ojson"]).current_dir(root).output()?;
    let figures: serde_json::Value = serde_json::from_slice(&output.stdout)
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    ensure!(figures["runs"][0]["jobs"]["finished"].as_u64() > Some(0), "no simulated job finished");

    let plane = ControlPlane::start().await?;
    plane.create(gang("train", 2, 4).into_iter().chain([node("n0", 8)])).await?;
    let _windlass = Windlass::run(&binary, &plane, &[])?;
    plane.wait_bound("train-", 2).await?;
    println!("{}: simulate and run work", binary.display());
    Ok(())
}
