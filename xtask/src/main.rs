//! Project tasks, run as `cargo xtask`.

mod bench;
mod cargo;
mod package;
mod sandbox;

use std::process::Command;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the control plane if need be, and run every test
    Test {
        /// Passed to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Test the report and the live page in Chromium, which must be installed
    Browser,
    /// Test the alert rules with `promtool`, which must be on the PATH
    Alerts,
    /// Rewrite the reference pages, the scenario's schema, the chart's CRDs and deploy/rbac*.yaml
    Generate,
    /// Install the committed Windlass from its packages and from git, and try both
    Package,
    /// Run Windlass on a local control plane with fake GPU nodes, until Ctrl-C
    Sandbox,
    /// Measure Windlass beside its peers
    Bench(bench::Args),
    /// The benchmarks' reference client, which they start as a process of its own
    #[command(hide = true)]
    BindBlindly(bench::blind::Args),
}

#[tokio::main]
async fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { args } => {
            // Here, and not in the first test, the download's progress and errors are in plain
            // view.
            windlass_testbed::install::ensure_installed()?;
            cargo::run(
                cargo::command()
                    .args(["test", "--workspace", "--locked", "--no-fail-fast"])
                    .args(args),
            )
        }
        Task::Browser => cargo::run(cargo::command().args([
            "test",
            "--workspace",
            "--locked",
            "--test",
            "browser",
        ])),
        Task::Alerts => cargo::run(
            Command::new("promtool")
                .args(["test", "rules", "deploy/tests/alerts.yaml"])
                .current_dir(cargo::workspace()),
        ),
        Task::Generate => cargo::run(
            cargo::command()
                .args([
                    "test",
                    "--workspace",
                    "--test=cli",
                    "--test=sim",
                    "--",
                    "generated::",
                    "schema_is_current",
                ])
                .env("UPDATE_SCHEMA", "1"),
        ),
        Task::Package => package::run().await,
        Task::Sandbox => sandbox::run().await,
        Task::Bench(args) => bench::run(args).await,
        Task::BindBlindly(args) => bench::blind::run(args).await,
    }
}
