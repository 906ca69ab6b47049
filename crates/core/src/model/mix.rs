//! What is learned from the GPU pods that run: the next ones will probably be like them. It is
//! worked out from the cluster alone, so a successor and `plan` learn the same.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::appetites::Appetites;
use super::{Cluster, NodeId, Occupant};
use crate::devices::{WHOLE, Worth};
use crate::intern::Interned;
use crate::object::{Expression, Name, NodeRules};

/// Fewer GPU pods than this say too little.
const FEWEST_PODS: usize = 32;
/// Learning visits every pod and makes every ranking stale, so it happens ever more rarely, down
/// to once in this many arrivals or once per turnover.
const LONGEST_LESSON: usize = 4096;
/// Rankings cost more on more nodes, so a large cluster waits for more arrivals.
const NODES_PER_ARRIVAL: usize = 48;
const MOST_TASTES: usize = 32;

#[derive(Default)]
pub struct Mix {
    /// Grows when anything here changes.
    pub edition: u64,
    pub appetites: Appetites,
    /// The part of all GPU use that is by shares and partitions.
    pub shared: f32,
    /// By node: how heavily the pods that can use only some GPUs lean on its own. One means that
    /// they alone would fill them if the cluster were full.
    scarcity: Vec<f32>,
    /// Pods that have come since the last lesson, and how many the next one waits for.
    pub(super) arrivals: usize,
    due: usize,
}

/// Which GPUs a pod accepts: its node rules, and its first device request's class and selectors.
#[derive(PartialEq, Eq, Hash)]
struct Taste {
    rules: Interned<NodeRules>,
    request: Option<(Name, Vec<Expression>)>,
}

impl Mix {
    pub fn scarcity(&self, node: NodeId) -> f32 {
        self.scarcity.get(node.index()).copied().unwrap_or(0.0)
    }
}

impl Cluster {
    pub(super) fn learn_if_due(&mut self) {
        if self.mix.arrivals < self.mix.due.max(FEWEST_PODS) {
            return;
        }
        let mut shapes: BTreeMap<(i64, i64, u64), u64> = BTreeMap::new();
        let mut shares: BTreeMap<u32, u64> = BTreeMap::new();
        // Each with the order in which it was met, which breaks ties.
        let mut tastes: FxHashMap<Taste, (u64, usize)> = FxHashMap::default();
        let (mut pods, mut gpu_pods) = (0, 0);
        for pod in self.nodes.by_name().iter().flat_map(|node| self.pods_on(*node)) {
            pods += 1;
            let compute = pod.member.demand.compute;
            let mut gpus = compute.gpus.clamp(0, u16::MAX.into()) as u64 * u64::from(WHOLE);
            for (_, size) in self.claimed_gpus(pod) {
                gpus += u64::from(size);
                *shares.entry(size).or_default() += 1;
            }
            if gpus > 0 {
                gpu_pods += 1;
                *shapes.entry((compute.cpu, compute.memory, gpus)).or_default() += gpus;
                let met = tastes.len();
                tastes.entry(self.taste(pod)).or_insert((0, met)).0 += gpus;
            }
        }
        let interval = 2 * self.mix.due.max(FEWEST_PODS / 2);
        let interval = interval.max(self.nodes.by_name().len() / NODES_PER_ARRIVAL);
        (self.mix.arrivals, self.mix.due) = (0, interval.min(LONGEST_LESSON.max(pods)));
        if gpu_pods < FEWEST_PODS {
            return;
        }
        shares.retain(|size, _| (1..WHOLE).contains(size));
        let total = shapes.values().sum::<u64>() as f32;
        let in_shares = shares.iter().map(|(size, count)| u64::from(*size) * count).sum::<u64>();
        self.mix.shared = in_shares as f32 / total;
        self.mix.appetites = Appetites::learn(shapes);
        self.mix.scarcity = self.scarcity(tastes, total);
        self.devices.inventory.worth = Worth::learn(&shares);
        self.mix.edition += 1;
    }

    fn taste(&self, pod: &Occupant) -> Taste {
        let claim = pod.member.claim_keys().first().and_then(|key| self.devices.claim(key));
        let first = claim.and_then(|claim| claim.spec.requests.first()?.alternatives.first());
        let request = first.map(|first| (first.class.clone(), first.selectors.clone()));
        Taste { rules: pod.member.demand.rules.clone(), request }
    }

    fn scarcity(&self, tastes: FxHashMap<Taste, (u64, usize)>, total: f32) -> Vec<f32> {
        let gpus = |id: &NodeId| {
            let node = &self.nodes[*id];
            (node.allocatable.gpus as f32).max(node.gpu_room.len() as f32)
        };
        let nodes: Vec<NodeId> =
            self.nodes.by_name().iter().copied().filter(|n| gpus(n) > 0.0).collect();
        let capacity: f32 = nodes.iter().map(gpus).sum();
        let mut tastes: Vec<_> = tastes.into_iter().collect();
        tastes.sort_by_key(|(_, (used, met))| (std::cmp::Reverse(*used), *met));
        let mut scarcity = vec![0.0; self.nodes.id_limit()];
        for (Taste { rules, request }, (used, _)) in tastes.into_iter().take(MOST_TASTES) {
            let accepted = nodes.iter().filter(|id| {
                self.nodes[**id].spec.as_ref().is_some_and(|node| {
                    rules.rejection(node).is_none()
                        && request.as_ref().is_none_or(|(class, selectors)| {
                            self.devices.inventory.has_match(node, class, selectors)
                        })
                })
            });
            let accepted: Vec<&NodeId> = accepted.collect();
            let open = accepted.iter().copied().map(gpus).sum::<f32>() / capacity;
            for node in accepted.iter().filter(|_| accepted.len() < nodes.len()) {
                scarcity[node.index()] += used as f32 / total / open;
            }
        }
        scarcity
    }
}
