use std::process::ExitCode;

use jiff::SignedDuration;
use windlass_controller::{Cloud, Metadata, run_node_agent};

use crate::Global;

#[derive(clap::Args)]
pub struct Args {
    /// Whose metadata server it is
    #[arg(long)]
    cloud: CloudName,
    /// This machine's metadata server, without a path
    #[arg(long, value_name = "URL")]
    metadata_url: String,
    /// The Node that this machine is
    #[arg(long, value_name = "NAME", value_parser = super::run::name)]
    node: String,
    /// How long a notice lasts on GCE, which does not say
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    notice_seconds: u16,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CloudName {
    Gce,
    Aws,
    Azure,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let cloud = match args.cloud {
        CloudName::Gce => {
            Cloud::Gce { notice: SignedDuration::from_secs(args.notice_seconds.into()) }
        }
        CloudName::Aws => Cloud::Aws,
        CloudName::Azure => Cloud::Azure,
    };
    let metadata = Metadata::new(cloud, &args.metadata_url)?;
    super::block_on(run_node_agent(&global.connection(), &args.node, metadata))??;
    Ok(ExitCode::SUCCESS)
}
