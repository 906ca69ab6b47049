//! The `windlass` command.

mod commands;
mod output;
mod serve;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;
use windlass_controller::Connection;

/// Reading a large cluster is mostly allocation, at which the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Bad usage or input, as clap also has it. Status 1 is kept for findings.
const FAILED: u8 = 2;

/// Schedules and autoscales GPU work on Kubernetes
#[derive(Parser)]
#[command(name = "windlass", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    global: Global,
}

/// The options that follow kubectl's.
#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace of manifests that name none; for a live cluster, the one to show
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
    /// The default for a live cluster. It is accepted because kubectl needs it
    #[arg(short = 'A', long, global = true, hide = true, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// How to print the result
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "table")]
    pub output: output::Format,
    /// How to write the log on standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Global {
    pub fn connection(&self) -> Connection {
        Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // kube logs every failed request as an error, also those that are retried.
    let filter = EnvFilter::try_from_default_env();
    let log = tracing_subscriber::fmt()
        .with_env_filter(
            filter.unwrap_or_else(|_| EnvFilter::new("info,kube_client=off,kube_runtime=off")),
        )
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .log_internal_errors(false);
    match cli.global.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    cli.command.run(&cli.global).unwrap_or_else(|error| {
        match cli.global.log_format {
            LogFormat::Json if tracing::enabled!(tracing::Level::ERROR) => {
                tracing::error!("{error:#}")
            }
            _ => format!("error: {error:#}").lines().for_each(output::note),
        }
        ExitCode::from(FAILED)
    })
}
