//! For each demand, every node's cost and room, so that a placement looks only at what changed.

use std::sync::Arc;

use super::caches::{Cache, PerNode};
use super::devices::FALLBACK_PENALTY;
use super::score::{Scorer, Site};
use crate::devices::Estimate;
use crate::intern::Interned;
use crate::model::{Cluster, Demand, NodeId, Nodes};
use crate::object::ClaimSpec;

const BLOCK: usize = 64;
const NO_ROOM: u64 = u64::MAX;
/// Bounds each cache at about 24 MB, up to 30,000 nodes.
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
    rankings: Cache<u64, Ranking>,
    /// Demands of many sizes share their rules and their claims, which cost more to judge.
    penalties: Cache<u64, PerNode<Option<u32>>>,
    estimates: Cache<Vec<Arc<ClaimSpec>>, PerNode<Estimate>>,
}

impl Rankings {
    pub fn new(scorer: Box<dyn Scorer>) -> Self {
        let (rankings, penalties, estimates) = Default::default();
        Self { scorer, rankings, penalties, estimates }
    }

    pub fn of(&mut self, demand: &Interned<Demand>, cluster: &Cluster) -> &Ranking {
        let nodes = &cluster.nodes;
        let capacity = (MOST_CACHED_CELLS / nodes.by_name().len().max(512)).max(64);
        let ranking = self.rankings.get(demand.id(), capacity);
        if ranking.edition != cluster.mix.edition {
            *ranking = Ranking { edition: cluster.mix.edition, ..Ranking::default() };
        }
        if (ranking.layout, ranking.cursor) == (nodes.layout, nodes.journal_end()) {
            return ranking;
        }
        let penalties = self.penalties.get(demand.rules.id(), capacity);
        let claims = demand.needs.as_ref().map(|needs| &needs.claims).filter(|it| !it.is_empty());
        let mut claims = claims.map(|it| (it, self.estimates.get(it.clone(), 8 + capacity / 8)));
        let unclaimed = Estimate { copies: u32::MAX, ..Estimate::default() };
        let mut rate = |id: NodeId| {
            let (node, spec) = (&nodes[id], nodes[id].spec.as_ref()?);
            let copies = Some(node.copies(demand)).filter(|copies| *copies > 0)?;
            let penalty =
                (*penalties.get(nodes, id, node.revision, || demand.rules.penalty(spec)))?;
            let estimate = claims.as_mut().map_or(&unclaimed, |(claims, known)| {
                let estimate = || cluster.devices.inventory.estimate(spec, claims);
                known.get(nodes, id, node.journal_entry, estimate)
            });
            if estimate.copies == 0 {
                return None;
            }
            let cost = self.scorer.rate(&Site::new(cluster, id, demand.compute, estimate));
            // GPUs that are paid for anyway come first, so that the others can go.
            let is_rented =
                node.is_elastic() && (demand.compute.gpus > 0 || !estimate.gpus.is_empty());
            let penalty = penalty + estimate.fallbacks * FALLBACK_PENALTY + u32::from(is_rented);
            Some(((u64::from(penalty) << 32) | u64::from(cost), copies.min(estimate.copies)))
        };
        ranking.refresh(nodes, |id| rate(id).unwrap_or((NO_ROOM, 0)));
        ranking
    }
}
