use std::ops::Deref;

use super::{
    Cluster, Demand, Domains, FutureNode, NodeId, Occupant, OccupantId, Population, TallyId, Term,
    Topology,
};
use crate::intern::Interned;
use crate::object::{HOSTNAME_LABEL, Name, Resources};

/// A transaction on the cluster. Dropping it undoes every edit.
pub struct Trial<'a> {
    cluster: &'a mut Cluster,
    log: Vec<Edit>,
}

enum Edit {
    Placed(OccupantId),
    Lifted(OccupantId),
    Restored(OccupantId),
    Added(Name),
}

/// A point to which a trial can be rewound.
#[derive(Clone, Copy)]
pub struct Savepoint(usize);

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a mut Cluster) -> Self {
        cluster.nodes.settle();
        cluster.settle_devices();
        cluster.learn_if_due();
        cluster.neighbours.drop_outdated(&cluster.nodes);
        Self { cluster, log: Vec::new() }
    }

    /// Starts with the room of these pods and holds free.
    pub fn without(cluster: &'a mut Cluster, occupants: &[OccupantId]) -> Self {
        let mut trial = Self::new(cluster);
        occupants.iter().for_each(|id| trial.lift(*id));
        trial
    }

    pub fn place(&mut self, occupant: Occupant) -> OccupantId {
        let id = self.cluster.add(occupant);
        self.log.push(Edit::Placed(id));
        id
    }

    /// Frees the room of a pod or a hold for the rest of the trial.
    pub fn lift(&mut self, id: OccupantId) {
        self.cluster.lift(id);
        self.log.push(Edit::Lifted(id));
    }

    /// Puts back what was lifted.
    pub fn restore(&mut self, id: OccupantId) {
        self.cluster.restore(id);
        self.log.push(Edit::Restored(id));
    }

    /// Before any `fit`, because it renumbers the topology domains.
    pub fn add_nodes(&mut self, nodes: impl Iterator<Item = FutureNode>) -> Vec<NodeId> {
        let added = nodes.map(|new| {
            self.log.push(Edit::Added(new.node.name.clone()));
            self.cluster.add_future(new)
        });
        let added = added.collect();
        self.cluster.nodes.settle();
        self.cluster.neighbours.drop_outdated(&self.cluster.nodes);
        added
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.log.len())
    }

    pub fn rewind(&mut self, to: Savepoint) {
        for edit in self.log.drain(to.0..).rev() {
            match edit {
                Edit::Placed(id) => {
                    self.cluster.remove(id);
                    self.cluster.mix.arrivals -= 1;
                }
                Edit::Lifted(id) => self.cluster.restore(id),
                Edit::Restored(id) => self.cluster.lift(id),
                Edit::Added(name) => self.cluster.remove_future(&name),
            }
        }
    }

    /// Keeps what was placed. What was lifted comes back: it leaves only when the cluster says so.
    pub fn commit(mut self) {
        self.log.retain(|edit| !matches!(edit, Edit::Placed(_)));
    }

    pub fn domains(&mut self, topology: &Interned<Topology>) -> std::sync::Arc<Domains> {
        self.cluster.neighbours.domains(topology, &self.cluster.nodes)
    }

    pub fn hosts(&mut self) -> std::sync::Arc<Domains> {
        let hosts = self.cluster.catalog.topology(HOSTNAME_LABEL.into());
        self.domains(&hosts)
    }

    /// Counts a population by domain, and keeps counting until the trial ends.
    pub fn tally(&mut self, population: Population, topology: &Interned<Topology>) -> TallyId {
        let Cluster { neighbours, nodes, occupants, .. } = self.cluster;
        neighbours.tally(population, topology, nodes, occupants)
    }

    pub fn enlarged(&mut self, demand: &Interned<Demand>, extra: &Resources) -> Interned<Demand> {
        self.cluster.catalog.enlarged(demand, extra)
    }

    /// Makes a term known before any pod that carries it has been placed.
    pub fn expect(&mut self, term: &Interned<Term>) {
        self.cluster.neighbours.expect(term);
    }
}

impl Deref for Trial<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        self.rewind(Savepoint(0));
    }
}
