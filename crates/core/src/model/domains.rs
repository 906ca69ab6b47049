//! Topology domains, and running counts of pods in them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{NodeId, Nodes, Topology};
use crate::object::{Name, Node};

const OUTSIDE: u32 = u32::MAX;

/// Numbered in the order of their first node's name.
pub struct Domains {
    pub key: Name,
    of_node: Vec<u32>,
    count: usize,
}

impl Domains {
    pub fn new(topology: &Topology, nodes: &Nodes) -> Self {
        let mut of_node = vec![OUTSIDE; nodes.id_limit()];
        let mut numbers: FxHashMap<&Name, u32> = FxHashMap::default();
        for id in nodes.by_name() {
            let spec = nodes[*id].spec.as_ref().filter(|spec| includes(topology, spec));
            if let Some(value) = spec.and_then(|spec| spec.labels.get(&topology.key)) {
                let next = numbers.len() as u32;
                of_node[id.index()] = *numbers.entry(value).or_insert(next);
            }
        }
        Self { key: topology.key.clone(), of_node, count: numbers.len() }
    }

    pub fn of(&self, node: NodeId) -> Option<usize> {
        let domain = *self.of_node.get(node.index())?;
        (domain != OUTSIDE).then_some(domain as usize)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Sorts nodes into their domains, leaving out those that have none.
    pub fn divide(&self, nodes: &[NodeId]) -> Vec<Vec<NodeId>> {
        let mut divided = vec![Vec::new(); self.count];
        for node in nodes {
            if let Some(domain) = self.of(*node) {
                divided[domain].push(*node);
            }
        }
        divided.retain(|nodes| !nodes.is_empty());
        divided
    }
}

fn includes(topology: &Topology, node: &Node) -> bool {
    topology.other_keys.iter().all(|key| node.labels.get(key).is_some())
        && topology.affinity_of.as_ref().is_none_or(|rules| rules.selects(node))
        && topology.tolerations_of.as_ref().is_none_or(|rules| rules.blocking_taint(node).is_none())
}

pub struct Tally {
    pub domains: Arc<Domains>,
    pub counts: Vec<u32>,
    pub total: u32,
    pub fewest: u32,
    /// How many domains have each count, which keeps `fewest` current in constant time.
    histogram: Vec<u32>,
}

impl Tally {
    pub fn new(domains: Arc<Domains>) -> Self {
        let (counts, histogram) = (vec![0; domains.count], vec![domains.count as u32]);
        Self { domains, counts, total: 0, fewest: 0, histogram }
    }

    /// The count in the node's domain, if it is in one.
    pub fn at(&self, node: NodeId) -> Option<u32> {
        self.domains.of(node).map(|domain| self.counts[domain])
    }

    pub fn count(&mut self, node: NodeId, arriving: bool) {
        let Some(domain) = self.domains.of(node) else { return };
        let before = self.counts[domain];
        let after = if arriving { before + 1 } else { before - 1 };
        self.counts[domain] = after;
        self.total = self.total + after - before;
        if self.histogram.len() <= after as usize {
            self.histogram.push(0);
        }
        self.histogram[before as usize] -= 1;
        self.histogram[after as usize] += 1;
        if after < self.fewest || self.histogram[self.fewest as usize] == 0 {
            self.fewest = after;
        }
    }
}
