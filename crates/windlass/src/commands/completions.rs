use std::process::ExitCode;

use clap::CommandFactory;

use crate::{Cli, output};

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will load the script
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "windlass", &mut script);
    output::print(output::Format::Table, &(), |out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
