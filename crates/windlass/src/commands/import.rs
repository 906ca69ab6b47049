use std::path::PathBuf;
use std::process::ExitCode;

use windlass_api::import::{SOURCES, import};
use windlass_api::manifest;

use crate::{Global, output};

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of manifests, or - for standard input [default: the live cluster]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let documents = match args.paths.is_empty() {
        true => {
            super::block_on(windlass_controller::read_sources(&global.connection(), &SOURCES))??
        }
        false => manifest::read_documents(&args.paths)?,
    };
    let imported = import(&documents, global.namespace.as_deref().unwrap_or("default"))?;
    super::plan::note_skipped(&imported.skipped);
    for (heading, lines) in [
        ("Not carried over as it was:", imported.losses.iter().map(String::as_str).collect()),
        ("Worth changing:", imported.proposals.iter().map(String::as_str).collect()),
        ("Before you switch:", imported.advice),
    ] {
        if !lines.is_empty() {
            output::note(heading);
        }
        // The lines quote the input, which must not steer the terminal.
        lines
            .iter()
            .for_each(|line| output::note(format!("  {}", line.replace(char::is_control, "?"))));
    }
    anyhow::ensure!(
        !imported.objects.is_empty(),
        "found nothing to import: no HorizontalPodAutoscaler or VerticalPodAutoscaler, no Kueue \
         ClusterQueue, no Volcano or KAI Queue, and no scheduling.k8s.io/v1alpha2 group"
    );
    output::manifests(global.output, &imported.objects)?;
    Ok(ExitCode::SUCCESS)
}
