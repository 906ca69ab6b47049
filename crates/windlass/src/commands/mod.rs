//! One module for each command.

mod plan;
mod run;
mod simulate;

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Schedule pods on a live cluster
    Run(run::Args),
    /// Show what would be scheduled now, for manifests or the live cluster, and write nothing
    Plan(plan::Args),
    /// Play manifests on virtual time, and show what happens and what it costs
    Simulate(simulate::Args),
}

impl Command {
    pub fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(args, global),
            Self::Plan(args) => plan::run(args, global),
            Self::Simulate(args) => simulate::run(args, global),
        }
    }
}

/// One thread does all the I/O: it spends its time waiting for the API server.
fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    Ok(result)
}
