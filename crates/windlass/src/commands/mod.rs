//! One module for each command.

use std::process::ExitCode;

use crate::Global;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _global: &Global) -> anyhow::Result<ExitCode> {
        match self {}
    }
}
