//! Judges placements by rereading the API server. Written from the Kubernetes rules, with no code
//! from the engine.
//!
//! It sees one moment, so it takes nodes to be as they were at binding, and pods created with a
//! `nodeName` to have been there first. Those pods count against the others but are not judged.

mod devices;
mod gangs;
mod neighbours;
mod nodes;
mod resources;
mod snapshot;
mod volumes;

use std::fmt;

use anyhow::{Result, ensure};

pub use snapshot::Snapshot;

use crate::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Overcommitted,
    MissingNode,
    NodeAffinity,
    Taint,
    Cordon,
    HostPort,
    PodAffinity,
    PodAntiAffinity,
    Spread,
    UnboundClaim,
    VolumeTopology,
    SharedVolume,
    AttachLimit,
    DeviceOverdrawn,
    UnreadyDevices,
    PartialGang,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl Rule {
    fn broken(self, detail: String) -> Violation {
        Violation { rule: self, detail }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.rule, self.detail)
    }
}

/// Fails if the cluster breaks any rule. Call it once the scheduler has settled, since gangs bind
/// pod by pod.
pub async fn check(cluster: &Cluster) -> Result<()> {
    let violations = Snapshot::read(cluster).await?.violations();
    let first: Vec<_> = violations.iter().take(20).map(Violation::to_string).collect();
    ensure!(
        violations.is_empty(),
        "the checker found {} violations:\n{}",
        violations.len(),
        first.join("\n")
    );
    Ok(())
}

impl Snapshot {
    pub fn violations(&self) -> Vec<Violation> {
        let mut found = Vec::new();
        let residents = self.residents(&mut found);
        for together in residents.chunk_by(|a, b| a.node_name() == b.node_name()) {
            resources::check(together, &mut found);
            nodes::check(together, &mut found);
            volumes::check_node(self, together, &mut found);
        }
        volumes::check_sharing(self, &residents, &mut found);
        neighbours::check(self, &residents, &mut found);
        devices::check(self, &residents, &mut found);
        gangs::check(self, &mut found);
        found
    }
}
