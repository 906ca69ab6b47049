//! Upper bounds on how many applicants can be placed. They prove most failures without a search.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use smallvec::SmallVec;

use super::kinds::Kind;
use super::ranking::Scope;
use super::search::Search;
use crate::intern::Interned;
use crate::model::{Demand, NodeId, Resource, Tally};

impl<'s> Search<'s, '_> {
    pub fn unplaced(&self, kinds: impl IntoIterator<Item = usize>) -> usize {
        let unplaced = |kind: usize| self.plan.kinds[kind].applicants.len() - self.taken[kind];
        kinds.into_iter().map(unplaced).sum()
    }

    pub fn unplaced_by_demand(
        &self,
        kinds: impl IntoIterator<Item = usize>,
    ) -> SmallVec<(&'s Interned<Demand>, usize), 8> {
        let counts = kinds.into_iter().map(|k| (&self.plan.kinds[k].demand, self.unplaced([k])));
        let mut counts: SmallVec<_, 8> = counts.filter(|(_, count)| *count > 0).collect();
        counts.sort_by_key(|(demand, _)| *demand);
        counts.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0 };
            same
        });
        counts
    }

    /// As if each demand had the nodes to itself. Exact for one plain kind.
    pub fn most_by_count(&mut self, kinds: impl IntoIterator<Item = usize>, scope: Scope) -> usize {
        let (demands, nodes) = (self.unplaced_by_demand(kinds), &self.trial.nodes);
        let most = demands.into_iter().map(|(demand, count)| {
            self.rankings.of(demand, self.trial).copies(nodes, scope).min(count as u64) as usize
        });
        most.sum()
    }

    pub fn nodes_with_room(&mut self, kinds: Range<usize>, scope: Scope) -> BTreeSet<NodeId> {
        let (demands, nodes) = (self.unplaced_by_demand(kinds), &self.trial.nodes);
        let found = demands
            .into_iter()
            .flat_map(|(demand, _)| self.rankings.of(demand, self.trial).with_room(nodes, scope));
        found.collect()
    }

    /// The least of a resource that any `need` of the applicants ask for together.
    pub fn least_needed(&self, kinds: Range<usize>, need: usize, of: &Interned<Resource>) -> i64 {
        let mut demands = self.unplaced_by_demand(kinds);
        demands.sort_by_key(|(demand, _)| demand.amount(of));
        let amounts =
            demands.iter().flat_map(|(demand, n)| std::iter::repeat_n(demand.amount(of), *n));
        amounts.take(need).fold(0, i64::saturating_add)
    }

    pub fn is_provably_impossible(
        &mut self,
        kinds: Range<usize>,
        need: usize,
        scope: Scope,
    ) -> bool {
        self.lacks_a_resource(kinds.clone(), need, scope)
            || self.most_by_devices(kinds.clone(), scope) < need
            || self.most_by_rules(kinds, scope) < need
    }

    fn lacks_a_resource(&mut self, kinds: Range<usize>, need: usize, scope: Scope) -> bool {
        let usable = self.nodes_with_room(kinds.clone(), scope);
        let requests = self.plan.kinds[kinds.clone()].iter().flat_map(|kind| &kind.demand.requests);
        let resources: BTreeSet<_> = requests.map(|(resource, _)| resource).collect();
        resources.into_iter().any(|resource| {
            let free = usable.iter().map(|node| self.trial.nodes[*node].free(resource));
            free.fold(0, i64::saturating_add) < self.least_needed(kinds.clone(), need, resource)
        })
    }

    /// Bounds each family (kinds that differ only in volumes) by its neighbour rules.
    fn most_by_rules(&mut self, kinds: Range<usize>, scope: Scope) -> usize {
        let mut families: Vec<(&Kind, usize)> = Vec::new();
        for index in kinds {
            let (kind, nodes) = (&self.plan.kinds[index], &self.trial.nodes);
            let reachable = |node| kind.volume_rejection(self.trial, node).is_none().then_some(0);
            if self.rankings.of(&kind.demand, self.trial).best(nodes, scope, reachable).is_none() {
                continue;
            }
            let family = families.iter_mut().find(|(other, _)| {
                other.demand == kind.demand
                    && other.likeness.differs_only_in_volumes(&kind.likeness)
            });
            match family {
                Some((_, count)) => *count += self.unplaced([index]),
                None => families.push((kind, self.unplaced([index]))),
            }
        }
        let alone = families.len() == 1 && self.plan.root.children.is_empty();
        let most = families.into_iter().map(|(kind, count)| {
            self.most_of_family(kind, alone, scope).min(count as u64) as usize
        });
        most.sum()
    }

    /// Affinity and spread bound a family only if it is `alone`: other pods could open domains.
    fn most_of_family(&mut self, kind: &Kind, alone: bool, scope: Scope) -> u64 {
        let (nodes, all, checks) = (&self.trial.nodes, &self.trial.neighbours, &kind.checks);
        let ranking = self.rankings.of(&kind.demand, self.trial);
        let mut room: BTreeMap<NodeId, u64> = (ranking.with_room(nodes, scope).into_iter())
            .filter(|node| checks.excluding(all, *node).is_none())
            .filter(|node| !alone || checks.unmet_affinity(all, *node).is_none())
            .map(|node| (node, u64::from(ranking.copies_on(nodes, node))))
            .collect();
        for rule in checks.exclusions.iter().filter(|rule| rule.matches_itself) {
            let domains = &all[rule.tally].domains;
            room.iter_mut().filter(|(node, _)| domains.of(**node).is_some()).for_each(|r| *r.1 = 1);
        }
        let by_domain = |tally: &Tally| {
            let (mut inside, mut outside) = (vec![0; tally.counts.len()], 0);
            for (node, copies) in &room {
                *tally.domains.of(*node).map_or(&mut outside, |index| &mut inside[index]) += copies;
            }
            (inside, outside)
        };
        let mut most: u64 = room.values().sum();
        for rule in checks.exclusions.iter().filter(|rule| rule.matches_itself) {
            let (inside, outside) = by_domain(&all[rule.tally]);
            most = most.min(outside + inside.iter().filter(|room| **room > 0).count() as u64);
        }
        if !alone {
            return most;
        }
        if checks.is_first_of_its_kind(all) {
            for tally in checks.affinity.iter().flat_map(|affinity| &affinity.tallies) {
                most = most.min(by_domain(&all[*tally]).0.into_iter().max().unwrap_or(0));
            }
        }
        for skew in checks.skews.iter().filter(|skew| skew.matches_itself) {
            let tally = &all[skew.tally];
            let counts = tally.counts.iter().copied().map(u64::from);
            let domains: Vec<(u64, u64)> = counts.zip(by_domain(tally).0).collect();
            let emptiest = domains.iter().map(|(count, room)| count + room).min();
            let emptiest = emptiest.filter(|_| !skew.lacks_domains(all)).unwrap_or(0);
            let ceiling = emptiest + u64::from(skew.max_skew);
            let allowed =
                domains.iter().map(|(count, room)| ceiling.saturating_sub(*count).min(*room));
            most = most.min(allowed.sum());
        }
        most
    }
}
