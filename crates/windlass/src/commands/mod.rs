//! One module for each command.

mod check;
mod cleanup;
mod completions;
mod crds;
mod explain;
mod import;
mod input;
mod lease;
mod node_agent;
mod peers;
mod plan;
mod replicas;
mod run;
mod scalers;
mod simulate;
mod sizing;
mod snapshot;
mod status;

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Schedule pods and scale replicas, pod sizes and nodes on a live cluster
    Run(Box<run::Args>),
    /// Show what would be scheduled now, for manifests or the live cluster, and write nothing
    Plan(plan::Args),
    /// Play manifests on virtual time, and show what happens and what it costs
    Simulate(simulate::Args),
    /// Say why a pod or gang waits, and which changes would let it start
    Explain(explain::Args),
    /// Show queues, gangs, scalers, node groups and device pools, or the devices of a pod
    Status(status::Args),
    /// Find autoscaling and scheduling mistakes, and what breaks on upgrade to Kubernetes 1.37
    Check(check::Args),
    /// Print the live cluster as redacted manifests, for plan and simulate
    Snapshot,
    /// Convert HPAs, VPAs, the queues of Kueue, Volcano and KAI, and v1alpha2 PodGroups
    Import(import::Args),
    /// Run on a cloud's node, and write its reclaim notice on its Node
    NodeAgent(node_agent::Args),
    /// Print the CustomResourceDefinitions, for kubectl apply
    Crds,
    /// After an uninstall, remove our marks and list the nodes that are still billed
    Cleanup(cleanup::Args),
    /// Print a script that completes commands and options in a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => run::run(*args, global),
            Self::Plan(args) => plan::run(args, global),
            Self::Simulate(args) => simulate::run(args, global),
            Self::Explain(args) => explain::run(args, global),
            Self::Status(args) => status::run(args, global),
            Self::Check(args) => check::run(args, global),
            Self::Import(args) => import::run(args, global),
            Self::NodeAgent(args) => node_agent::run(args, global),
            Self::Crds => crds::run(global),
            Self::Cleanup(args) => cleanup::run(args, global),
            Self::Snapshot => snapshot::run(global),
            Self::Completions(args) => completions::run(args),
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
