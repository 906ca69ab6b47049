use std::process::ExitCode;

use crate::{Global, output};

pub fn run(global: &Global) -> anyhow::Result<ExitCode> {
    output::manifests(global.output, &windlass_api::crd::definitions())?;
    Ok(ExitCode::SUCCESS)
}
