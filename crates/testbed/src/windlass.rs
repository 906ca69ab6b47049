//! The `windlass` binary under test.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{Cluster, Process};

/// A `windlass run`. On drop it prints the end of its log, which the test harness shows if the test
/// failed.
pub struct Windlass(Process);

impl Windlass {
    /// Runs with the chart's roles, and without leader election.
    pub fn run(binary: impl AsRef<Path>, cluster: &Cluster, args: &[&str]) -> Result<Self> {
        Self::run_with(
            binary,
            cluster,
            cluster.windlass_kubeconfig(),
            &[&["--leader-elect=false"], args].concat(),
        )
    }

    /// Runs with this kubeconfig and only these arguments.
    pub fn run_with(
        binary: impl AsRef<Path>,
        cluster: &Cluster,
        kubeconfig: &Path,
        args: &[&str],
    ) -> Result<Self> {
        let mut command = Command::new(binary.as_ref());
        cluster.spawn(command.arg("run").arg("--kubeconfig").arg(kubeconfig).args(args)).map(Self)
    }

    /// Without the 429 with which a server answers the first reader of a new CRD.
    pub fn warnings(&self) -> Vec<String> {
        let is_warning = |line: &&str| line.contains("WARN") && !line.contains("(re)initializing");
        self.log().lines().filter(is_warning).map(String::from).collect()
    }
}

impl Deref for Windlass {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0
    }
}

impl DerefMut for Windlass {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.0
    }
}

impl Drop for Windlass {
    fn drop(&mut self) {
        eprintln!("--- windlass (process {}) ---\n{}", self.id(), self.log_tail(60));
    }
}
