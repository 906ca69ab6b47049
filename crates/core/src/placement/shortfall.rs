//! Explains a request that does not fit: place what can be placed, then see what stops the next.

use std::cmp::Reverse;
use std::ops::Range;

use super::kinds::{Branch, Kind};
use super::ranking::Scope;
use super::search::Search;
use crate::model::{Cluster, NodeId};
use crate::{Amounts, Constraint, Shortfall};

impl<'s> Search<'s, '_> {
    pub fn shortfall(mut self) -> Shortfall {
        let root = &self.plan.root;
        let mut shortfall = self.explain(root, None);
        if shortfall.is_none() && self.request.at_least > 0 {
            self.rewind(0);
            shortfall = self.explain_members(root.kinds.clone(), self.request.at_least, None);
        }
        self.rewind(0);
        shortfall.unwrap_or_else(|| Shortfall::of(Constraint::NoNodes, root.min))
    }

    /// Leaves a role that fits in place, so that it competes with its siblings.
    fn explain(&mut self, role: &'s Branch<'s>, scope: Scope) -> Option<Shortfall> {
        let level = role.confinement.and_then(|confinement| confinement.required.as_ref());
        let Some((domains, level)) = self.domains_for(role, scope).zip(level) else {
            return self.explain_parts(role, scope);
        };
        let key = level.key.clone();
        let shortfall = match domains.first() {
            Some(domain) => self.explain_parts(role, Some(domain))?,
            None => Shortfall::of(Constraint::Topology(key.clone()), role.min),
        };
        Some(Shortfall { topology_key: shortfall.topology_key.or(Some(key)), ..shortfall })
    }

    fn explain_parts(&mut self, role: &'s Branch<'s>, scope: Scope) -> Option<Shortfall> {
        if !role.children.is_empty() {
            let mut failures = role.children.iter().filter_map(|child| self.explain(child, scope));
            return failures.nth(role.children.len().saturating_sub(role.min));
        }
        self.explain_members(role.kinds.clone(), role.min, scope)
    }

    fn explain_members(
        &mut self,
        kinds: Range<usize>,
        need: usize,
        scope: Scope,
    ) -> Option<Shortfall> {
        let start = self.taken.iter().sum();
        let order = self.hardest_first(kinds.clone(), scope);
        let fitting = self.place_greedily(&order, need, scope);
        let stuck = order.iter().find(|kind| self.unplaced([**kind]) > 0);
        let kind = &self.plan.kinds[*stuck.filter(|_| fitting < need)?];
        let nodes = count_rejections(self.trial, kind, scope);
        self.rewind(start);
        // The last stage that any node reaches is the one to act on.
        let furthest = nodes.iter().min_by_key(|(constraint, _)| Reverse(constraint.stage()));
        let constraint = furthest.map_or(Constraint::NoNodes, |(constraint, _)| constraint.clone());
        let amounts = self
            .amounts(&constraint, kind, kinds, need, scope)
            .or_else(|| self.device_amounts(&constraint, kind, need, scope));
        Some(Shortfall {
            fitting: fitting as u32,
            amounts,
            nodes,
            ..Shortfall::of(constraint, need)
        })
    }

    fn amounts(
        &self,
        constraint: &Constraint,
        stuck: &Kind,
        kinds: Range<usize>,
        need: usize,
        scope: Scope,
    ) -> Option<Amounts> {
        let Constraint::Resource(name) = constraint else { return None };
        let (resource, _) = stuck.demand.requests.iter().find(|(known, _)| known.name == *name)?;
        let needed = self.least_needed(kinds.clone(), need, resource);
        let mut amounts = Amounts { needed, ..Amounts::default() };
        let demands = self.unplaced_by_demand(kinds);
        let mut rules: Vec<_> = (demands.iter().filter(|(demand, _)| demand.amount(resource) > 0))
            .map(|(demand, _)| &demand.rules)
            .collect();
        rules.dedup();
        for node in
            scope.unwrap_or(self.trial.nodes.by_name()).iter().map(|n| &self.trial.nodes[*n])
        {
            let Some(spec) = &node.spec else { continue };
            if rules.iter().any(|rules| rules.rejection(spec).is_none()) {
                let free = node.free(resource);
                amounts.free = amounts.free.saturating_add(free);
                amounts.held = amounts.held.saturating_add(node.held(resource));
                amounts.most_on_one_node = amounts.most_on_one_node.max(free);
            }
        }
        Some(amounts)
    }
}

fn count_rejections(cluster: &Cluster, kind: &Kind, scope: Scope) -> Vec<(Constraint, u32)> {
    let mut counts: Vec<(Constraint, u32)> = Vec::new();
    let nodes = scope.unwrap_or(cluster.nodes.by_name());
    for constraint in nodes.iter().filter_map(|node| rejection(cluster, kind, *node)) {
        match counts.iter_mut().find(|(known, _)| *known == constraint) {
            Some((_, count)) => *count += 1,
            None => counts.push((constraint, 1)),
        }
    }
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

fn rejection(cluster: &Cluster, kind: &Kind, id: NodeId) -> Option<Constraint> {
    let (node, demand) = (&cluster.nodes[id], &kind.demand);
    let short = || demand.requests.iter().find(|(resource, amount)| node.free(resource) < *amount);
    (demand.rules.rejection(node.spec.as_ref()?))
        .or_else(|| short().map(|(resource, _)| Constraint::Resource(resource.name.clone())))
        .or_else(|| node.busy_port(demand).map(Constraint::HostPort))
        .or_else(|| kind.checks.rejection(&cluster.neighbours, id))
        .or_else(|| kind.volume_rejection(cluster, id))
        .or_else(|| kind.judge_devices(cluster, id).err())
}
