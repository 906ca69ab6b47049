//! Running Cargo from a task.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(workspace());
    // `cargo run` sets these for xtask. Some build scripts watch them, and would rebuild at every
    // switch.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("starting {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// Builds `windlass` and `xtask` into one folder, and returns it. Built together, they share every
/// dependency.
pub fn build(profile: &str) -> Result<PathBuf> {
    let output = command()
        .args([
            "build",
            "--workspace",
            "--locked",
            "--message-format=json-render-diagnostics",
            "--profile",
            profile,
        ])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the build failed");
    let mut messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let folder = messages
        .find_map(|message| Some(Path::new(message["executable"].as_str()?).parent()?.to_owned()));
    folder.context("the build made no program")
}
