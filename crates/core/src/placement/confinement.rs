//! Chooses the topology domain for a role, and the rack in which to open a node.

use super::Confinement;
use super::kinds::Branch;
use super::ranking::Scope;
use super::search::{Rest, Search};
use crate::model::{NodeId, Trial};

/// Per preferred level. If the roomiest few fail on other rules, the next level is the better bet.
const MOST_PREFERRED_DOMAINS_TRIED: usize = 3;

impl Confinement {
    /// The domains of the required level that are open to the role.
    pub(super) fn domains(&self, trial: &mut Trial, scope: Scope) -> Option<Vec<Vec<NodeId>>> {
        let domains = trial.domains(self.required.as_ref()?);
        let mut divided = domains.divide(scope.unwrap_or(trial.nodes.by_name()));
        divided
            .retain(|nodes| self.near.is_none_or(|near| domains.of(near) == domains.of(nodes[0])));
        Some(divided)
    }
}

impl<'s> Search<'s, '_> {
    pub fn solve(&mut self, role: &'s Branch<'s>, scope: Scope, rest: Rest<Self>) -> bool {
        let Some(confinement) = role.confinement else {
            return self.solve_parts(role, scope, rest);
        };
        let room = self.most_by_count(role.kinds.clone(), scope);
        if role.children.is_empty() && room < role.min {
            return false;
        }
        let required = self.domains_for(role, scope);
        let roomiest = required.as_ref().map(|domains| domains.first().map_or(&[][..], |d| d));
        let wanted = roomiest.map_or(room, |d| self.most_by_count(role.kinds.clone(), Some(d)));
        let was_hasty = std::mem::replace(&mut self.hasty, true);
        let solved = wanted > 0
            && confinement.preferred.iter().any(|level| {
                let domains = self.trial.domains(level);
                let mut tight: Vec<Vec<NodeId>> = match &required {
                    Some(required) => {
                        required.iter().flat_map(|wide| domains.divide(wide)).collect()
                    }
                    None => domains.divide(scope.unwrap_or(self.trial.nodes.by_name())),
                };
                tight.retain(|nodes| {
                    confinement.near.is_none_or(|near| domains.of(near) == domains.of(nodes[0]))
                        && self.most_by_count(role.kinds.clone(), Some(nodes)) >= wanted
                });
                self.sort_tightest_first(role, &mut tight);
                let mut best = tight.iter().take(MOST_PREFERRED_DOMAINS_TRIED);
                best.any(|domain| self.solve_parts(role, Some(domain), rest))
            });
        self.hasty = was_hasty;
        solved
            || match required {
                None => self.solve_parts(role, scope, rest),
                Some(domains) => {
                    domains.iter().any(|domain| self.solve_parts(role, Some(domain), rest))
                        || (role.min == 0 && rest(self))
                }
            }
    }

    /// The domains of a role that requires a topology, best first.
    pub fn domains_for(&mut self, role: &Branch, scope: Scope) -> Option<Vec<Vec<NodeId>>> {
        let mut domains = role.confinement?.domains(self.trial, scope)?;
        self.sort_tightest_first(role, &mut domains);
        Some(domains)
    }

    /// The tightest that has room for everyone comes first, and after those the roomiest.
    fn sort_tightest_first(&mut self, role: &Branch, domains: &mut [Vec<NodeId>]) {
        let demands = self.unplaced_by_demand(role.kinds.clone());
        domains.sort_by_cached_key(|domain| {
            let (mut left_out, mut spare) = (0, 0);
            for (demand, wanted) in &demands {
                let copies =
                    self.rankings.of(demand, self.trial).copies(&self.trial.nodes, Some(domain));
                left_out += (*wanted as u64).saturating_sub(copies);
                spare += copies;
            }
            (left_out, spare)
        });
    }

    /// Among idle GPU nodes that are as good as `found`, one in the rack with the fewest left, so
    /// that whole racks stay free for work that needs them.
    pub fn in_fullest_rack(&mut self, index: usize, found: NodeId) -> NodeId {
        let opens = self.trial.nodes[found].is_idle() && !self.trial.nodes[found].is_future();
        let Some(racks) = self.request.racks.as_ref().filter(|_| opens) else { return found };
        let (racks, kind) = (self.trial.domains(racks), &self.plan.kinds[index]);
        let (nodes, ranking) = (&self.trial.nodes, self.rankings.of(&kind.demand, self.trial));
        let (cost, penalty) = (ranking.cost_on(nodes, found), kind.judge(self.trial, found));
        let is_as_good = |node: &NodeId| {
            ranking.cost_on(nodes, *node) == cost && kind.judge(self.trial, *node) == penalty
        };
        if let Some(next) = self.open_rack.iter().copied().find(is_as_good) {
            return next;
        }
        let mut idle = vec![(0, true); racks.count()];
        for (node, rack) in nodes.by_name().iter().filter_map(|n| Some((&nodes[*n], racks.of(*n)?)))
        {
            idle[rack].0 += u32::from(node.is_idle());
            idle[rack].1 &= node.is_idle() || !node.has_gpus();
        }
        let fullness = |node| racks.of(node).map(|rack| (idle[rack].1, idle[rack].0));
        let mut best = found;
        for node in nodes.by_name() {
            if fullness(*node).zip(fullness(best)).is_some_and(|(a, b)| a < b) && is_as_good(node) {
                best = *node;
            }
        }
        let mates = nodes.by_name().iter().filter(|node| racks.of(**node) == racks.of(best));
        self.open_rack = mates.copied().filter(|_| racks.of(best).is_some()).collect();
        best
    }
}
