//! What a pod costs its queue. A GPU counts once however it is asked for, and a part of one counts
//! as that part.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Amounts, Tree};
use crate::model::{Cluster, Demand, Member, NodeId, Nodes, Occupant};
use crate::object::{MODEL_LABELS, Name, Node, is_gpu};

const WHOLE: i64 = 1000;
const NVIDIA: &str = "nvidia.com/gpu";
/// Compute slices in a GPU that MIG divides.
const MIG_SLICES: i64 = 7;
const MOST_ESTIMATES: usize = 65_536;

/// What one unit of a node's GPU resource is, as its labels tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Flavour {
    model: Option<Name>,
    /// Set under MIG's single strategy, which offers partitions as `nvidia.com/gpu`.
    slices: Option<i64>,
    /// How many pods time-slicing or MPS puts on one GPU.
    replicas: Option<i64>,
}

impl Flavour {
    fn of(node: &Node) -> Self {
        let product = MODEL_LABELS.iter().find_map(|key| node.labels.get(key));
        let product = product.map(|product| product.trim_end_matches("-SHARED"));
        let partition = product.and_then(|product| product.split_once("-MIG-"));
        let replicas = node.labels.get("nvidia.com/gpu.replicas").and_then(|n| n.parse().ok());
        Self {
            model: partition.map(|(model, _)| model).or(product).map(Name::from),
            slices: partition.and_then(|(_, profile)| slices(profile)),
            replicas: replicas.filter(|replicas| *replicas > 1),
        }
    }

    /// The resource that queues count this one as, and the thousandths in `count` of it.
    fn thousandths<'a>(&self, resource: &'a str, count: i64) -> (&'a str, i64) {
        let whole = count.saturating_mul(WHOLE);
        let part = |slices: i64| whole.saturating_mul(slices.min(MIG_SLICES)) / MIG_SLICES;
        match resource.strip_prefix("nvidia.com/") {
            Some(name) if name.starts_with("mig-") => {
                (NVIDIA, slices(&name[4..]).map_or(whole, part))
            }
            Some(_) => (NVIDIA, self.slices.map_or(whole, part) / self.replicas.unwrap_or(1)),
            None => (resource, whole),
        }
    }
}

fn resource_of_model(model: &str) -> &'static str {
    if model.to_ascii_lowercase().contains("amd") { "amd.com/gpu" } else { NVIDIA }
}

/// Of a MIG profile such as `3g.40gb`.
fn slices(profile: &str) -> Option<i64> {
    profile.split_once('g')?.0.parse().ok()
}

/// Holds for one tree and one state of the nodes.
pub struct Charges {
    flavours: Vec<Flavour>,
    /// By node index.
    of_node: Vec<u32>,
    estimates: FxHashMap<u64, Amounts>,
}

impl Default for Charges {
    fn default() -> Self {
        let (of_node, estimates) = Default::default();
        Self { flavours: vec![Flavour::default()], of_node, estimates }
    }
}

impl Charges {
    pub fn new(nodes: &Nodes) -> Self {
        let mut charges = Self::default();
        nodes.specs().for_each(|(id, _)| charges.note(nodes, id));
        charges
    }

    pub fn note(&mut self, nodes: &Nodes, id: NodeId) {
        let Some(spec) = nodes[id].spec.as_ref() else {
            return;
        };
        let flavour = Flavour::of(spec);
        let known = self.flavours.iter().position(|known| *known == flavour);
        self.of_node.resize(nodes.id_limit().max(self.of_node.len()), 0);
        self.of_node[id.index()] = known.unwrap_or(self.flavours.len()) as u32;
        self.flavours.extend(known.is_none().then_some(flavour));
    }

    /// The GPU resources that queues count in this cluster.
    pub fn gpu_resources(cluster: &Cluster) -> Vec<Name> {
        let offered = cluster.nodes.specs().flat_map(|(_, spec)| spec.allocatable.iter());
        let gpus = offered.filter(|(name, _)| is_gpu(name));
        let counted = gpus.map(|(name, _)| Flavour::default().thousandths(name, 0).0);
        counted.chain([NVIDIA]).collect::<BTreeSet<_>>().into_iter().map(Name::from).collect()
    }

    fn flavour(&self, node: NodeId) -> &Flavour {
        &self.flavours[self.of_node.get(node.index()).map_or(0, |index| *index as usize)]
    }

    pub fn model(&self, node: NodeId) -> Option<&Name> {
        self.flavour(node).model.as_ref()
    }

    /// Of resources on a node, or on an unknown one.
    pub fn of<'a>(
        &self,
        tree: &Tree,
        node: Option<NodeId>,
        resources: impl Iterator<Item = (&'a Name, i64)>,
    ) -> Amounts {
        let flavour = node.map_or(&self.flavours[0], |node| self.flavour(node));
        let mut amounts = Amounts::default();
        for (name, amount) in resources {
            if is_gpu(name) {
                let (resource, thousandths) = flavour.thousandths(name, amount);
                tree.charge_gpus(&mut amounts, resource, flavour.model.as_deref(), thousandths);
            } else if let Some(measure) = tree.index_of(name, None) {
                amounts.charge(measure, amount);
            }
        }
        amounts
    }

    fn of_demand(&self, tree: &Tree, node: Option<NodeId>, demand: &Demand) -> Amounts {
        self.of(tree, node, demand.requests.iter().map(|(resource, n)| (&resource.name, *n)))
    }

    pub fn of_occupant(&self, tree: &Tree, cluster: &Cluster, occupant: &Occupant) -> Amounts {
        let mut amounts = self.of_demand(tree, Some(occupant.node), &occupant.member.demand);
        for (model, thousandths) in cluster.claimed_gpus(occupant) {
            tree.charge_gpus(
                &mut amounts,
                resource_of_model(&model),
                Some(&model),
                thousandths.into(),
            );
        }
        amounts
    }

    /// A GPU that both a device plugin and a DRA driver offer is there once.
    pub fn capacity(&self, tree: &Tree, cluster: &Cluster) -> Amounts {
        let mut capacity = Amounts::default();
        for (id, spec) in cluster.nodes.specs() {
            let (node, model) = (&cluster.nodes[id], self.model(id).map(|model| &**model));
            let mut amounts = self.of(tree, Some(id), spec.allocatable.iter());
            if node.allocatable.gpus == 0 {
                let resource = model.map_or(NVIDIA, resource_of_model);
                tree.charge_gpus(&mut amounts, resource, model, node.gpu_room.len() as i64 * WHOLE);
            }
            capacity.add(&amounts, 1);
        }
        capacity
    }

    /// The least that the member could be charged on any node that could run it.
    pub fn estimate(&mut self, tree: &Tree, cluster: &Cluster, member: &Member) -> Amounts {
        let (nodes, demand) = (&cluster.nodes, &member.demand);
        if let Some(known) = self.estimates.get(&demand.id()) {
            return known.clone();
        }
        let mut seen = vec![false; self.flavours.len()];
        let differs = self.flavours.len() > 1 && demand.compute.gpus > 0;
        let examples = nodes.specs().take_while(|_| differs).filter(|(id, spec)| {
            let seen = &mut seen[self.of_node[id.index()] as usize];
            let is_example =
                !*seen && nodes[*id].copies_if_empty(demand) > 0 && demand.rules.selects(spec);
            *seen |= is_example;
            is_example
        });
        let charges = examples.map(|(id, _)| self.of_demand(tree, Some(id), demand));
        let least = charges.reduce(|a, b| a.least(&b));
        let mut estimate = least.unwrap_or_else(|| self.of_demand(tree, None, demand));
        if let Some(needs) = demand.needs.as_ref().filter(|needs| !needs.claims.is_empty()) {
            let inventory = &cluster.devices.inventory;
            let mut fits =
                nodes.specs().map(|(_, spec)| inventory.estimate(spec, &needs.claims).gpus);
            let parts = fits.find(|parts| !parts.is_empty()).unwrap_or_default();
            tree.charge_gpus(
                &mut estimate,
                NVIDIA,
                None,
                parts.iter().copied().map(i64::from).sum(),
            );
        }
        if self.estimates.len() >= MOST_ESTIMATES {
            self.estimates.clear();
        }
        self.estimates.insert(demand.id(), estimate.clone());
        estimate
    }
}

impl Tree {
    fn charge_gpus(&self, to: &mut Amounts, resource: &str, model: Option<&str>, amount: i64) {
        for (index, measure) in self.measures.iter().enumerate() {
            let is_model = |named: &Name| model.is_some_and(|model| same_model(named, model));
            if &*measure.resource == resource && measure.model.as_ref().is_none_or(is_model) {
                to.charge(index, amount);
            }
        }
    }
}

/// Labels spell with hyphens what DRA drivers spell with spaces.
pub fn same_model(a: &str, b: &str) -> bool {
    let plain = |byte: u8| if byte == b' ' { b'-' } else { byte.to_ascii_lowercase() };
    a.bytes().map(plain).eq(b.bytes().map(plain))
}
