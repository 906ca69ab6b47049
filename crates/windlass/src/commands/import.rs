use std::process::ExitCode;

use windlass_api::import::{SOURCES, import};

use super::input;
use crate::{Global, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: input::Paths,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let documents = match &args.paths.into_vec()[..] {
        [] => input::live(windlass_controller::read_sources(&global.connection(), &SOURCES))?,
        paths => input::documents(paths)?,
    };
    let imported = import(&documents, global.namespace.as_deref().unwrap_or("default"))?;
    input::note_skipped(&imported.skipped);
    for (heading, lines) in [
        ("Not carried over as it was:", imported.losses.iter().map(String::as_str).collect()),
        ("Worth changing:", imported.proposals.iter().map(String::as_str).collect()),
        ("Before you switch:", imported.advice),
    ] {
        if !lines.is_empty() {
            output::note(heading);
        }
        lines.iter().for_each(|line| output::note(&format!("  {line}")));
    }
    anyhow::ensure!(
        !imported.objects.is_empty(),
        "found nothing to import: no HorizontalPodAutoscaler or VerticalPodAutoscaler, no Kueue \
         ClusterQueue, no Volcano or KAI Queue, and no scheduling.k8s.io/v1alpha2 group"
    );
    output::manifests(global.output, &imported.objects)?;
    Ok(ExitCode::SUCCESS)
}
