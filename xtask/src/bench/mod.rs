//! Benchmarks. Results go to standard output as Markdown tables, and progress to standard error.

mod alibaba;
mod backlog;
pub mod blind;
mod breadth;
mod check;
mod churn;
mod contender;
mod everyday;
mod mig;
mod nodes;
mod operations;
mod plan;
mod purchase;
mod replicas;
mod restart;
mod scalers;
mod simulate;
mod sizing;
mod spot;
mod throughput;
mod training;
mod usage;
mod workloads;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::cargo;
use contender::Contender;

#[derive(clap::Args)]
pub struct Args {
    /// Which to run [default: all]
    benchmarks: Vec<Benchmark>,
    /// Nodes, in place of the workload's own number
    #[arg(long)]
    nodes: Option<usize>,
    /// Pods, in place of the workload's own number
    #[arg(long)]
    pods: Option<usize>,
    /// Run only these schedulers
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
    /// Keep each workload's objects in this folder, so that later runs need not create them
    #[arg(long)]
    data: Option<PathBuf>,
    /// The folder with the files of the public traces; see docs/benchmarks.md
    #[arg(long)]
    traces: Option<PathBuf>,
    /// In nodes and spot, use the seeds and the parts of traces that are set aside for tuning
    #[arg(long)]
    tuning: bool,
    /// In breadth, run only these cases
    #[arg(long, value_delimiter = ',')]
    case: Vec<String>,
    /// In breadth, the seed of the inputs
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Build nothing: measure the `windlass` that is beside this program
    #[arg(long)]
    prebuilt: bool,
    /// An argument for `windlass run`; repeatable
    #[arg(long, allow_hyphen_values = true)]
    windlass_arg: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// Pods of 36 sizes, with 0 to 4 GPUs
    Mixed,
    /// 20 apps with host anti-affinity and zone spread
    Spread,
    /// Pods that each claim two of a node's eight DRA GPUs
    Devices,
    /// Latency and idle CPU behind pods that cannot fit
    Backlog,
    /// From a start among 150,000 pods to the first binding
    Restart,
    /// The commands that read a live cluster, among 150,000 pods
    Commands,
    /// Memory while a million pods come and go
    Churn,
    /// From a step of load on a scraped model server to its new scale
    Step,
    /// The CPU that 2,000 WorkloadScalers take; --pods changes their number
    Scalers,
    /// From a complete gang to the provider call, with 1,000 nodes in 50 groups
    Purchase,
    /// How soon a standby binds after the leader is killed or stopped
    Takeover,
    /// What the page and the metrics cost at 5,000 nodes
    Page,
    /// The engine alone, with no API server
    Engine,
    /// Every offline command and feature, on 50 to 5,000 nodes
    Breadth,
    /// Stranded capacity in a fleet of partitioned GPUs, against first fit
    Mig,
    /// GPU allocation on Alibaba's 2023 trace; needs --traces
    Alibaba,
    /// `windlass plan` on a JSON dump of a cluster
    Plan,
    /// The same on a YAML dump
    PlanYaml,
    /// `windlass check` on 10,000 and 100,000 objects
    Check,
    /// `windlass simulate` on a month of a large cluster
    Simulate,
    /// Unused CPU and memory on recorded traces, against a model of the VPA; needs --traces
    Sizing,
    /// Preemption and waits of training gangs, against models of the stock scheduler
    Training,
    /// Idle GPU-hours and waits on node groups, against a model of Cluster Autoscaler; needs --traces
    Nodes,
    /// Cost against availability of a service on spot capacity; needs --traces
    Spot,
    /// GPU-hours of scaling on public traces, against a model of the HPA; needs --traces
    Replicas,
}

pub async fn run(args: Args) -> Result<()> {
    if !args.prebuilt {
        // The reference client and the stopwatch have to be optimised too.
        let xtask = cargo::build("release")?.join("xtask");
        return cargo::run(Command::new(xtask).args(env::args_os().skip(1)).arg("--prebuilt"));
    }
    for benchmark in
        if args.benchmarks.is_empty() { Benchmark::value_variants() } else { &args.benchmarks }
    {
        match benchmark {
            Benchmark::Mixed => throughput::run(&workloads::MIXED, &args).await?,
            Benchmark::Spread => throughput::run(&workloads::SPREAD, &args).await?,
            Benchmark::Devices => throughput::run(&workloads::DEVICES, &args).await?,
            Benchmark::Backlog => backlog::run(&args).await?,
            Benchmark::Restart => restart::run(&args).await?,
            Benchmark::Commands => restart::commands(&args).await?,
            Benchmark::Churn => churn::run(&args).await?,
            Benchmark::Step => scalers::step().await?,
            Benchmark::Scalers => scalers::many(&args).await?,
            Benchmark::Purchase => purchase::run(&args).await?,
            Benchmark::Takeover => operations::takeover(&args).await?,
            Benchmark::Page => operations::page(&args).await?,
            Benchmark::Breadth => breadth::run(&args)?,
            Benchmark::Mig => mig::run()?,
            Benchmark::Alibaba => alibaba::run(&args)?,
            Benchmark::Plan => plan::run(plan::Format::Json, &args)?,
            Benchmark::PlanYaml => plan::run(plan::Format::Yaml, &args)?,
            Benchmark::Check => check::run()?,
            Benchmark::Simulate => simulate::run(&args)?,
            Benchmark::Sizing => sizing::run(args.traces.as_deref())?,
            Benchmark::Training => training::run(&args)?,
            Benchmark::Nodes => nodes::run(&args)?,
            Benchmark::Spot => spot::run(&args)?,
            Benchmark::Replicas => replicas::run(&args)?,
            Benchmark::Engine => {
                cargo::run(cargo::command().args(["bench", "--locked", "-p", "windlass-core"]))?
            }
        }
    }
    Ok(())
}

impl Args {
    /// Without them, what needs them is left out, unless it was asked for by name.
    fn traces_for(&self, what: &str) -> Result<Option<&Path>> {
        if self.traces.is_none() {
            ensure!(self.benchmarks.is_empty(), "{what} needs --traces; see docs/benchmarks.md");
            eprintln!("Leaving out {what}, which needs --traces.");
        }
        Ok(self.traces.as_deref())
    }

    fn contenders(&self) -> impl Iterator<Item = Contender> {
        Contender::value_variants()
            .iter()
            .copied()
            .filter(|it| self.only.is_empty() || self.only.contains(it))
    }
}

/// Starts a Markdown table, whose rows the caller prints as they are measured.
fn print_heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
