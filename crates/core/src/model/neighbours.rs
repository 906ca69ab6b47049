//! Where the pods are that affinity and spread rules care about, kept current as pods come and go.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::labelled::Labelled;
use super::{
    Domains, Identity, NodeId, Nodes, Occupant, OccupantId, Occupants, Presence, Selection, Tally,
    Term, Topology,
};
use crate::counts::count;
use crate::intern::Interned;
use crate::object::{Labels, Name, PodSelector, SelectorIndex};

/// Caches are emptied, and refilled on demand, once they pass these sizes.
const MOST_SELECTIONS: usize = 2048;
const MOST_TALLIED_DOMAINS: usize = 2_000_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Population {
    /// The pods that a selection matches.
    Selected(Interned<Selection>),
    /// The pods that have a term among their own rules.
    Carrying(Interned<Term>),
}

impl Population {
    fn selection(&self) -> &Selection {
        match self {
            Self::Selected(selection) => selection,
            Self::Carrying(term) => &term.selection,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TallyId(usize);

#[derive(Default)]
struct Whereabouts {
    per_node: FxHashMap<NodeId, u32>,
    tallies: Vec<(Interned<Topology>, TallyId)>,
}

#[derive(Default)]
pub struct Neighbours {
    namespaces: FxHashMap<Name, Labels>,
    populations: FxHashMap<Population, Whereabouts>,
    selected: PopulationIndex,
    carrying: PopulationIndex,
    labelled: Labelled,
    /// Terms that may have no carrier left.
    vacated: Vec<Population>,
    tallies: Slab<Tally>,
    domains: FxHashMap<Interned<Topology>, Arc<Domains>>,
    tallied_domains: usize,
    node_revision: u64,
    /// The future nodes that the domains include, each with its revision.
    future: Vec<(NodeId, u64)>,
}

impl std::ops::Index<TallyId> for Neighbours {
    type Output = Tally;

    fn index(&self, id: TallyId) -> &Tally {
        &self.tallies[id.0]
    }
}

impl Neighbours {
    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.namespaces.keys()
    }

    /// Returns whether anything changed.
    pub fn set_namespace(&mut self, name: Name, labels: Option<Labels>) -> bool {
        if self.namespaces.get(&name) == labels.as_ref() {
            return false;
        }
        match labels {
            Some(labels) => self.namespaces.insert(name, labels),
            None => self.namespaces.remove(&name),
        };
        self.drop_selections();
        true
    }

    pub fn matches(&self, selection: &Selection, pod: &Identity) -> bool {
        selection.selectors.iter().all(|selector| {
            self.covers(selector, &pod.namespace) && selector.labels.matches(&pod.labels)
        })
    }

    fn covers(&self, selector: &PodSelector, namespace: &Name) -> bool {
        selector.namespaces.contains(namespace)
            || selector.namespace_selector.as_ref().is_some_and(|selector| {
                selector.matches(self.namespaces.get(namespace).unwrap_or(&Labels::default()))
            })
    }

    pub fn has_terms(&self) -> bool {
        self.carrying.len > 0
    }

    /// Other pods' terms that select this pod.
    pub fn terms_about(&self, pod: &Identity) -> Vec<Interned<Term>> {
        let terms = self.carrying.candidates(pod).filter_map(|population| match population {
            Population::Carrying(term) if self.matches(&term.selection, pod) => Some(term.clone()),
            _ => None,
        });
        terms.collect()
    }

    fn is_selected(&self, selection: &Selection, pod: &Occupant) -> bool {
        (pod.presence == Presence::Live || !selection.live_only)
            && self.matches(selection, &pod.member.identity)
    }

    pub(super) fn count(&mut self, id: OccupantId, pod: &Occupant, arriving: bool) {
        self.labelled.count(id, pod, arriving);
        let candidates = self.selected.candidates(&pod.member.identity);
        let mut joined: Vec<Population> =
            candidates.filter(|known| self.is_selected(known.selection(), pod)).cloned().collect();
        for term in pod.member.company.iter().flat_map(|company| &company.terms) {
            self.expect(term);
            joined.push(Population::Carrying(term.clone()));
        }
        for population in joined {
            let Some(whereabouts) = self.populations.get_mut(&population) else { continue };
            count(&mut whereabouts.per_node, pod.node, arriving);
            for (_, tally) in &whereabouts.tallies {
                self.tallies[tally.0].count(pod.node, arriving);
            }
            if whereabouts.per_node.is_empty() && matches!(population, Population::Carrying(_)) {
                self.vacated.push(population);
            }
        }
    }

    pub(super) fn expect(&mut self, term: &Interned<Term>) {
        let population = Population::Carrying(term.clone());
        if !self.populations.contains_key(&population) {
            self.carrying.insert(&population);
            self.vacated.push(population.clone());
            self.populations.insert(population, Whereabouts::default());
        }
    }

    pub(super) fn domains(&mut self, topology: &Interned<Topology>, nodes: &Nodes) -> Arc<Domains> {
        let domains = self
            .domains
            .entry(topology.clone())
            .or_insert_with(|| Arc::new(Domains::new(topology, nodes)));
        Arc::clone(domains)
    }

    pub(super) fn tally(
        &mut self,
        population: Population,
        topology: &Interned<Topology>,
        nodes: &Nodes,
        occupants: &Occupants,
    ) -> TallyId {
        if !self.populations.contains_key(&population) {
            let per_node = self.find(population.selection(), nodes, occupants);
            self.selected.insert(&population);
            let whereabouts = Whereabouts { per_node, tallies: Vec::new() };
            self.populations.insert(population.clone(), whereabouts);
        }
        let domains = self.domains(topology, nodes);
        let whereabouts = self.populations.entry(population).or_default();
        if let Some((_, id)) = whereabouts.tallies.iter().find(|(known, _)| known == topology) {
            return *id;
        }
        self.tallied_domains += domains.count();
        let mut tally = Tally::new(domains);
        for (node, pods) in &whereabouts.per_node {
            (0..*pods).for_each(|_| tally.count(*node, true));
        }
        let id = TallyId(self.tallies.insert(tally));
        whereabouts.tallies.push((topology.clone(), id));
        id
    }

    fn find(
        &mut self,
        wanted: &Selection,
        nodes: &Nodes,
        all: &Occupants,
    ) -> FxHashMap<NodeId, u32> {
        let mut per_node = FxHashMap::default();
        for id in self.labelled.candidates(wanted.rules(), nodes, all) {
            if self.is_selected(wanted, &all[id]) {
                count(&mut per_node, all[id].node, true);
            }
        }
        per_node
    }

    /// Called between trials, which may rely on their tallies throughout.
    pub fn drop_outdated(&mut self, nodes: &Nodes) {
        if self.selected.len > MOST_SELECTIONS {
            self.labelled = Labelled::default();
            self.drop_selections();
        }
        // Dividing the nodes again costs far more than counting again.
        let most_topologies = (MOST_TALLIED_DOMAINS / nodes.id_limit().max(1)).clamp(32, 1024);
        if self.node_revision != nodes.revision || self.domains.len() > most_topologies {
            self.node_revision = nodes.revision;
            self.domains.clear();
            self.drop_tallies();
        } else if self.tallied_domains > MOST_TALLIED_DOMAINS.max(256 * nodes.existing) {
            self.drop_tallies();
        }
        self.follow_future(nodes);
        for population in std::mem::take(&mut self.vacated) {
            if self.populations.get(&population).is_some_and(|known| known.per_node.is_empty()) {
                self.carrying.remove(&population);
                let tallies = self.populations.remove(&population).unwrap_or_default().tallies;
                tallies.into_iter().for_each(|(_, id)| drop(self.tallies.remove(id.0)));
            }
        }
    }

    /// Future nodes come and go with each purchase, too often to count everything anew.
    fn follow_future(&mut self, nodes: &Nodes) {
        let (future, stamp) = (nodes.future(), |id: &NodeId| (*id, nodes[*id].revision));
        let last_kept = self.future.iter().zip(future).rposition(|(was, is)| *was == stamp(is));
        let kept = last_kept.map_or(0, |index| index + 1);
        let gone: Vec<NodeId> = self.future.drain(kept..).map(|(id, _)| id).collect();
        let added = &future[kept..];
        if gone.is_empty() && added.is_empty() {
            return;
        }
        self.future.extend(added.iter().map(stamp));
        self.count_all_on(&gone, false);
        // Or the domains would be copied.
        let none = Arc::new(Domains::default());
        self.tallies.iter_mut().for_each(|(_, tally)| tally.domains = Arc::clone(&none));
        for (topology, domains) in &mut self.domains {
            let domains = Arc::make_mut(domains);
            domains.pop(&gone);
            domains.push(topology, nodes, added);
        }
        for (topology, id) in self.populations.values().flat_map(|known| &known.tallies) {
            self.tallies[id.0].resize(Arc::clone(&self.domains[topology]));
        }
        self.count_all_on(added, true);
    }

    fn count_all_on(&mut self, nodes: &[NodeId], arriving: bool) {
        for Whereabouts { per_node, tallies } in self.populations.values() {
            for (_, id) in tallies {
                for (node, pods) in nodes.iter().filter_map(|node| per_node.get_key_value(node)) {
                    (0..*pods).for_each(|_| self.tallies[id.0].count(*node, arriving));
                }
            }
        }
    }

    fn drop_selections(&mut self) {
        self.selected = PopulationIndex::default();
        self.populations.retain(|population, _| matches!(population, Population::Carrying(_)));
        self.drop_tallies();
    }

    fn drop_tallies(&mut self) {
        self.populations.values_mut().for_each(|whereabouts| whereabouts.tallies.clear());
        self.tallies.clear();
        self.tallied_domains = 0;
    }
}

#[derive(Default)]
struct PopulationIndex {
    index: SelectorIndex<Population>,
    len: usize,
}

impl PopulationIndex {
    fn insert(&mut self, population: &Population) {
        let selection = population.selection();
        self.len += 1;
        self.index.insert(population, &selection.only_namespace(), selection.rules());
    }

    fn remove(&mut self, population: &Population) {
        let selection = population.selection();
        self.len -= 1;
        self.index.remove(population, &selection.only_namespace(), selection.rules());
    }

    fn candidates(&self, pod: &Identity) -> impl Iterator<Item = &Population> {
        self.index.candidates(&pod.namespace, &pod.labels)
    }
}
