//! The schedulers that are measured.

use std::env;
use std::fmt;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;
use windlass_testbed::{ControlPlane, Process};

use super::Args;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contender {
    Windlass,
    /// Binds without looking, so it shows the API server's limit
    Limit,
    /// The same, with an Event after each binding
    LimitWithEvents,
    /// With its client's rate limit lifted
    KubeScheduler,
    /// The same, scoring as few nodes as it allows
    KubeSchedulerSampling,
}

impl Contender {
    pub fn start(self, plane: &ControlPlane, args: &Args) -> Result<Process> {
        let xtask = env::current_exe()?;
        let mut command = Command::new(&xtask);
        match self {
            Self::KubeScheduler => return plane.start_kube_scheduler("windlass"),
            Self::KubeSchedulerSampling => {
                let settings = json!({
                    "percentageOfNodesToScore": 1,
                    "profiles": [{"schedulerName": "windlass"}],
                });
                return plane.start_kube_scheduler_with(settings);
            }
            Self::Windlass => {
                command = Command::new(xtask.with_file_name("windlass"));
                command.args(["run", "--leader-elect=false"]).args(&args.windlass_arg)
            }
            Self::Limit => command.arg("bind-blindly"),
            Self::LimitWithEvents => command.args(["bind-blindly", "--events"]),
        };
        plane.spawn(command.arg("--kubeconfig").arg(plane.kubeconfig()))
    }

    pub fn is_blind(self) -> bool {
        matches!(self, Self::Limit | Self::LimitWithEvents)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
