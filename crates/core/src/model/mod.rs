//! The one picture of the cluster on which every decision is tried.

mod appetites;
mod catalog;
mod claims;
mod devices;
mod domains;
mod future;
mod labelled;
mod member;
mod mix;
mod neighbours;
mod node_state;
mod nodes;
mod storage;
mod trial;

use slab::Slab;

pub use catalog::Catalog;
pub use claims::{Allotted, ClaimUse, Devices, Needs, SharedClaim};
pub use devices::extended_claim;
pub use domains::{Domains, Tally};
pub use future::FutureNode;
pub use member::*;
pub use mix::Mix;
pub use neighbours::{Neighbours, Population, TallyId};
pub use node_state::NodeState;
pub use nodes::{NodeId, Nodes};
pub use storage::{Storage, VolumePlan, VolumeSource};
pub use trial::{Savepoint, Trial};

use crate::object::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OccupantId(u32);

impl OccupantId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Whatever takes up room on a node: anyone's bound pod, a pod on its way there, or a hold.
#[derive(Clone, Debug)]
pub struct Occupant {
    pub node: NodeId,
    pub member: Member,
    pub presence: Presence,
    /// The volumes chosen for its unbound claims.
    pub volumes: VolumePlan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Live,
    Terminating,
    /// Takes resources and ports. It is nobody's neighbour, because its pod may never come.
    Hold,
}

impl Occupant {
    pub fn new(node: NodeId, member: Member, presence: Presence) -> Self {
        Self { node, member, presence, volumes: VolumePlan::default() }
    }

    pub fn is_hold(&self) -> bool {
        self.presence == Presence::Hold
    }
}

/// Includes occupants that a trial has lifted off their nodes.
#[derive(Default)]
pub struct Occupants(Slab<Occupant>);

impl std::ops::Index<OccupantId> for Occupants {
    type Output = Occupant;

    fn index(&self, id: OccupantId) -> &Occupant {
        &self.0[id.0 as usize]
    }
}

#[derive(Default)]
pub struct Cluster {
    pub catalog: Catalog,
    pub nodes: Nodes,
    pub occupants: Occupants,
    pub neighbours: Neighbours,
    pub storage: Storage,
    pub devices: Devices,
    pub mix: Mix,
}

impl Cluster {
    /// Returns the node if anything that placement reads has changed.
    pub fn apply_node(&mut self, mut node: Node) -> Option<NodeId> {
        node.labels = self.catalog.labels(&node.labels);
        let amounts = self.catalog.amounts(&node.allocatable);
        self.nodes.apply(node, &amounts).inspect(|id| self.summarise_devices(*id))
    }

    pub fn add(&mut self, occupant: Occupant) -> OccupantId {
        self.mix.arrivals += 1;
        self.add_passing(occupant)
    }

    /// For one that is only imagined, and so says nothing of what runs here.
    pub fn add_passing(&mut self, occupant: Occupant) -> OccupantId {
        let id = OccupantId(self.occupants.0.insert(occupant) as u32);
        self.charge(id, true);
        id
    }

    pub fn remove(&mut self, id: OccupantId) -> Occupant {
        self.charge(id, false);
        let occupant = self.occupants.0.remove(id.0 as usize);
        self.nodes.drop_if_unused(occupant.node);
        occupant
    }

    /// What a pod's time is worth, in GPUs.
    pub fn worth(&self, occupant: &Occupant) -> f64 {
        /// In thousandths of a core: this much CPU counts as one GPU.
        const CPU_PER_GPU: f64 = 64_000.0;
        self.gpus(occupant) + occupant.member.demand.compute.cpu.max(100) as f64 / CPU_PER_GPU
    }

    pub fn gpus(&self, occupant: &Occupant) -> f64 {
        let claimed: u32 = self.claimed_gpus(occupant).iter().map(|(_, part)| part).sum();
        occupant.member.demand.compute.gpus as f64 + f64::from(claimed) / 1000.0
    }

    /// The pods on a node, without holds.
    pub fn pods_on(&self, node: NodeId) -> impl Iterator<Item = &Occupant> {
        let occupants = self.nodes[node].occupants.iter().map(|id| &self.occupants[*id]);
        occupants.filter(|occupant| !occupant.is_hold())
    }

    pub fn lift(&mut self, id: OccupantId) {
        self.charge(id, false);
        self.count_lifted(id, 1);
    }

    pub fn restore(&mut self, id: OccupantId) {
        self.count_lifted(id, -1);
        self.charge(id, true);
    }

    fn charge(&mut self, id: OccupantId, arriving: bool) {
        let occupant = &self.occupants[id];
        self.nodes.charge(id, occupant, if arriving { 1 } else { -1 });
        if !occupant.is_hold() {
            self.neighbours.count(id, occupant, arriving);
            self.storage.count(occupant, arriving);
        }
        self.charge_devices(id, if arriving { 1 } else { -1 });
    }
}
