//! Topology domains, and running counts of pods in them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{NodeId, Nodes, Topology};
use crate::object::{Name, Node};

const OUTSIDE: u32 = u32::MAX;

/// Numbered in the order of their first node in [`Nodes::by_name`].
#[derive(Clone, Default)]
pub struct Domains {
    pub key: Name,
    of_node: Vec<u32>,
    numbers: FxHashMap<Name, u32>,
    /// The domains that have only future nodes, each with its first.
    future: Vec<(NodeId, Name)>,
}

impl Domains {
    pub fn new(topology: &Topology, nodes: &Nodes) -> Self {
        let mut domains = Self { key: topology.key.clone(), ..Self::default() };
        domains.push(topology, nodes, nodes.by_name());
        domains
    }

    pub(super) fn push(&mut self, topology: &Topology, nodes: &Nodes, added: &[NodeId]) {
        self.of_node.resize(nodes.id_limit(), OUTSIDE);
        for id in added {
            let spec = nodes[*id].spec.as_ref().filter(|spec| includes(topology, spec));
            let Some(value) = spec.and_then(|spec| spec.labels.get(&topology.key)) else {
                continue;
            };
            self.of_node[id.index()] = self.numbers.get(value).copied().unwrap_or_else(|| {
                self.future.extend(nodes[*id].is_future().then(|| (*id, value.clone())));
                self.numbers.insert(value.clone(), self.numbers.len() as u32);
                self.numbers.len() as u32 - 1
            });
        }
    }

    /// Takes back the future nodes that were pushed last.
    pub(super) fn pop(&mut self, gone: &[NodeId]) {
        for id in gone.iter().rev() {
            self.of_node[id.index()] = OUTSIDE;
            if let Some((_, value)) = self.future.pop_if(|(first, _)| first == id) {
                self.numbers.remove(&value);
            }
        }
    }

    pub fn of(&self, node: NodeId) -> Option<usize> {
        let domain = *self.of_node.get(node.index())?;
        (domain != OUTSIDE).then_some(domain as usize)
    }

    pub fn named(&self, value: &str) -> Option<usize> {
        self.numbers.get(value).map(|domain| *domain as usize)
    }

    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    /// Sorts nodes into their domains, leaving out those that have none.
    pub fn divide(&self, nodes: &[NodeId]) -> Vec<Vec<NodeId>> {
        let mut divided = vec![Vec::new(); self.count()];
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
        let (counts, histogram) = (vec![0; domains.count()], vec![domains.count() as u32]);
        Self { domains, counts, total: 0, fewest: 0, histogram }
    }

    /// For domains that differ only in their last ones, which are empty.
    pub(super) fn resize(&mut self, domains: Arc<Domains>) {
        self.histogram[0] = self.histogram[0] + domains.count() as u32 - self.counts.len() as u32;
        self.fewest = self.histogram.iter().position(|domains| *domains > 0).unwrap_or(0) as u32;
        self.counts.resize(domains.count(), 0);
        self.domains = domains;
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
