//! For each demand, every node's cost and room, so that a placement looks only at what changed.

use rustc_hash::FxHashMap;

use super::devices::FALLBACK_PENALTY;
use super::node_rules::Eligibility;
use super::score::{Scorer, Site};
use crate::devices::Estimate;
use crate::intern::Interned;
use crate::model::{Cluster, Demand, NodeId, Nodes};

const BLOCK: usize = 64;
const NO_ROOM: u64 = u64::MAX;
/// Bounds each cache at about 24 MB, whatever the number of nodes.
const MOST_CACHED_CELLS: usize = 2_000_000;

/// The nodes that a search may use: all, or a topology domain's in name order.
pub type Scope<'a> = Option<&'a [NodeId]>;

/// Indexed by the nodes' positions. A cost holds unmet preferences above the scorer's cost.
#[derive(Default)]
pub struct Ranking {
    layout: u64,
    cursor: u64,
    /// The edition of the mix that its costs are for.
    edition: u64,
    costs: Vec<u64>,
    copies: Vec<u32>,
    cheapest_in_block: Vec<u64>,
    total_copies: u64,
}

impl Ranking {
    pub fn copies_on(&self, nodes: &Nodes, node: NodeId) -> u32 {
        self.copies[nodes[node].position]
    }

    pub fn cost_on(&self, nodes: &Nodes, node: NodeId) -> u64 {
        self.costs[nodes[node].position]
    }

    pub fn copies(&self, nodes: &Nodes, scope: Scope) -> u64 {
        scope.map_or(self.total_copies, |scope| {
            scope.iter().map(|node| u64::from(self.copies_on(nodes, *node))).sum()
        })
    }

    /// The cheapest node with room. `judge` rejects a node or adds unmet preferences, and is asked
    /// only about nodes that could still win.
    pub fn best(
        &self,
        nodes: &Nodes,
        scope: Scope,
        mut judge: impl FnMut(NodeId) -> Option<u32>,
    ) -> Option<NodeId> {
        let mut best = (NO_ROOM, 0);
        let mut consider = |best: &mut (u64, usize), position: usize| {
            let cost = self.costs[position];
            if (cost, position) < *best
                && let Some(penalty) = judge(nodes.by_name()[position])
            {
                *best = (*best).min((cost + (u64::from(penalty) << 32), position));
            }
        };
        if let Some(scope) = scope {
            scope.iter().for_each(|node| consider(&mut best, nodes[*node].position));
        } else {
            let blocks = self.cheapest_in_block.iter().copied().zip((0..).step_by(BLOCK));
            let (cheapest, first) = blocks.clone().min()?;
            let favourite = first + self.costs[first..].iter().position(|c| *c == cheapest)?;
            consider(&mut best, favourite);
            if best.0 != cheapest {
                for (cheapest, first) in blocks {
                    if (cheapest, first) < best {
                        let block = first..self.costs.len().min(first + BLOCK);
                        block.for_each(|position| consider(&mut best, position));
                    }
                }
            }
        }
        (best.0 != NO_ROOM).then(|| nodes.by_name()[best.1])
    }

    /// Every node with room, cheapest first.
    pub fn with_room(&self, nodes: &Nodes, scope: Scope) -> Vec<NodeId> {
        let mut found: Vec<NodeId> = match scope {
            Some(scope) => scope.to_vec(),
            None => (nodes.by_name().chunks(BLOCK).zip(&self.cheapest_in_block))
                .filter(|(_, cheapest)| **cheapest != NO_ROOM)
                .flat_map(|(block, _)| block.iter().copied())
                .collect(),
        };
        found.retain(|node| self.copies_on(nodes, *node) > 0);
        found.sort_by_key(|node| self.costs[nodes[*node].position]);
        found
    }

    fn refresh(&mut self, nodes: &Nodes, mut rate: impl FnMut(NodeId) -> (u64, u32)) {
        match nodes.changed_since(self.cursor).filter(|_| self.layout == nodes.layout) {
            Some(changed) => {
                self.resize(nodes.by_name().len());
                changed.for_each(|node| self.set(nodes[node].position, rate(node)));
            }
            None => {
                (self.costs, self.copies) = nodes.by_name().iter().map(|node| rate(*node)).unzip();
                self.cheapest_in_block = self.costs.chunks(BLOCK).map(cheapest).collect();
                self.total_copies = self.copies.iter().copied().map(u64::from).sum();
            }
        }
        (self.layout, self.cursor) = (nodes.layout, nodes.journal_end());
    }

    /// For future nodes, which come and go at the end.
    fn resize(&mut self, len: usize) {
        (len..self.costs.len()).for_each(|position| self.set(position, (NO_ROOM, 0)));
        self.costs.resize(len, NO_ROOM);
        self.copies.resize(len, 0);
        self.cheapest_in_block.resize(len.div_ceil(BLOCK), NO_ROOM);
    }

    fn set(&mut self, position: usize, (cost, copies): (u64, u32)) {
        let old_cost = std::mem::replace(&mut self.costs[position], cost);
        let old_copies = std::mem::replace(&mut self.copies[position], copies);
        self.total_copies = self.total_copies + u64::from(copies) - u64::from(old_copies);
        let block = &mut self.cheapest_in_block[position / BLOCK];
        if cost <= *block {
            *block = cost;
        } else if old_cost == *block {
            *block = self.costs.chunks(BLOCK).nth(position / BLOCK).map_or(NO_ROOM, cheapest);
        }
    }
}

fn cheapest(costs: &[u64]) -> u64 {
    costs.iter().copied().min().unwrap_or(NO_ROOM)
}

pub struct Rankings {
    scorer: Box<dyn Scorer>,
    eligibility: Cache<Eligibility>,
    rankings: Cache<Ranking>,
}

impl Rankings {
    pub fn new(scorer: Box<dyn Scorer>) -> Self {
        Self { scorer, eligibility: Cache::default(), rankings: Cache::default() }
    }

    pub fn of(&mut self, demand: &Interned<Demand>, cluster: &Cluster) -> &Ranking {
        let nodes = &cluster.nodes;
        let capacity = (MOST_CACHED_CELLS / nodes.by_name().len().max(512)).max(16);
        let ranking = self.rankings.get(demand.id(), capacity);
        if ranking.edition != cluster.mix.edition {
            *ranking = Ranking { edition: cluster.mix.edition, ..Ranking::default() };
        }
        if (ranking.layout, ranking.cursor) != (nodes.layout, nodes.journal_end()) {
            let eligibility = self.eligibility.get(demand.rules.id(), capacity);
            ranking.refresh(nodes, |id| {
                let node = &nodes[id];
                let copies = node.copies(demand);
                let penalty = (copies > 0).then(|| eligibility.penalty(&demand.rules, nodes, id));
                let Some(penalty) = penalty.flatten() else { return (NO_ROOM, 0) };
                let claims =
                    demand.needs.as_ref().map(|needs| &needs.claims).filter(|c| !c.is_empty());
                let estimate = claims.zip(node.spec.as_ref());
                let estimate =
                    estimate.map(|(claims, spec)| cluster.devices.inventory.estimate(spec, claims));
                let estimate = estimate.unwrap_or(Estimate { copies, ..Estimate::default() });
                if estimate.copies == 0 {
                    return (NO_ROOM, 0);
                }
                let cost = self.scorer.rate(&Site::new(cluster, id, demand.compute, &estimate));
                // GPUs that are paid for anyway come first, so that the others can go.
                let is_rented =
                    node.is_elastic() && (demand.compute.gpus > 0 || !estimate.gpus.is_empty());
                let penalty =
                    penalty + estimate.fallbacks * FALLBACK_PENALTY + u32::from(is_rented);
                ((u64::from(penalty) << 32) | u64::from(cost), copies.min(estimate.copies))
            });
        }
        ranking
    }
}

/// Drops its less recently used half when full.
#[derive(Default)]
struct Cache<T> {
    entries: FxHashMap<u64, (u64, T)>,
    clock: u64,
}

impl<T: Default> Cache<T> {
    fn get(&mut self, key: u64, capacity: usize) -> &mut T {
        if self.entries.len() > capacity {
            let mut uses: Vec<u64> = self.entries.values().map(|(used, _)| *used).collect();
            let median = *uses.select_nth_unstable(capacity / 2).1;
            self.entries.retain(|_, (used, _)| *used > median);
        }
        self.clock += 1;
        let (used, value) = self.entries.entry(key).or_default();
        *used = self.clock;
        value
    }
}
