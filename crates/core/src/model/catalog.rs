//! Turns shapes into members, sharing every part that has been seen before.

use std::collections::BTreeSet;

use super::member::*;
use super::{ClaimUse, Needs};
use crate::intern::{Interned, Interner, Names};
use crate::object::{
    CPU, HostPort, Labels, MEMORY, Name, NeighbourRules, NodeRules, PODS, PodTerm, PodVolume,
    Resources, Shape, Spread, is_gpu,
};
use crate::placement::Compute;

#[derive(Default)]
pub struct Catalog {
    names: Names,
    resources: Interner<Resource>,
    rules: Interner<NodeRules>,
    demands: Interner<Demand>,
    identities: Interner<Identity>,
    selections: Interner<Selection>,
    topologies: Interner<Topology>,
    terms: Interner<Term>,
    companies: Interner<Company>,
    mounts: Interner<Mounts>,
    pod_slot: Option<Interned<Resource>>,
}

impl Catalog {
    pub fn member(&mut self, identity: Identity, uid: &Name, shape: Shape) -> Member {
        let rules = self.rules.intern(shape.nodes);
        let company = self.company(shape.neighbours, &rules);
        let mounts = self.mounts(&identity.namespace, uid, shape.volumes);
        let demand = self.demand(&shape.requests, shape.ports, rules);
        let identity = self.identities.intern_with(identity, |Identity { namespace, labels }| {
            Identity { namespace: self.names.share(&namespace), labels: self.names.labels(&labels) }
        });
        let claims = shape
            .claims
            .map(|declared| ClaimUse { declared: *declared, ..ClaimUse::default() }.into());
        Member { demand, identity, company, mounts, claims }
    }

    pub fn demand_like(
        &mut self,
        demand: &Demand,
        requests: Vec<(Interned<Resource>, i64)>,
        needs: Option<Needs>,
    ) -> Interned<Demand> {
        let compute = Compute::sum(requests.iter().map(|(resource, n)| (resource.class, *n)));
        let (ports, rules) = (demand.ports.clone(), demand.rules.clone());
        self.demands.intern(Demand { requests, compute, ports, rules, needs })
    }

    pub fn enlarged(&mut self, demand: &Interned<Demand>, extra: &Resources) -> Interned<Demand> {
        if extra.iter().next().is_none() {
            return demand.clone();
        }
        let mut requests = demand.requests.clone();
        for (resource, amount) in self.amounts(extra) {
            match requests.iter_mut().find(|(known, _)| *known == resource) {
                Some((_, sum)) => *sum = sum.saturating_add(amount),
                None => requests.push((resource, amount)),
            }
        }
        self.demand_like(demand, requests, demand.needs.clone())
    }

    /// The demand with more of some resources, or less.
    pub fn adjusted(&mut self, demand: &Interned<Demand>, by: &[(&str, i64)]) -> Interned<Demand> {
        let mut requests = self.enlarged(demand, &by.iter().copied().collect()).requests.clone();
        for (resource, amount) in &mut requests {
            let less = by.iter().find(|(name, change)| **name == *resource.name && *change < 0);
            *amount += less.map_or(0, |(_, change)| *change);
        }
        requests.retain(|(_, amount)| *amount > 0);
        self.demand_like(demand, requests, demand.needs.clone())
    }

    /// Resources alone, without a pod slot or rules.
    pub fn bare_demand(&mut self, resources: &Resources) -> Interned<Demand> {
        let (requests, rules) = (self.amounts(resources), self.rules.intern(NodeRules::default()));
        let compute = Compute::sum(requests.iter().map(|(resource, n)| (resource.class, *n)));
        self.demands.intern(Demand { requests, compute, ports: Vec::new(), rules, needs: None })
    }

    pub fn with_rules(
        &mut self,
        demand: &Demand,
        change: impl Fn(&mut NodeRules),
    ) -> Interned<Demand> {
        let mut rules = NodeRules::clone(&demand.rules);
        change(&mut rules);
        self.demands.intern(Demand { rules: self.rules.intern(rules), ..demand.clone() })
    }

    pub fn labels(&mut self, labels: &Labels) -> Labels {
        self.names.labels(labels)
    }

    pub fn topology(&mut self, key: Name) -> Interned<Topology> {
        self.topologies.intern(Topology { key, ..Topology::default() })
    }

    pub fn amounts(&mut self, resources: &Resources) -> Vec<(Interned<Resource>, i64)> {
        resources.iter().map(|(name, amount)| (self.resource(name.clone()), amount)).collect()
    }

    fn resource(&mut self, name: Name) -> Interned<Resource> {
        let class = match &*name {
            CPU => ResourceClass::Cpu,
            MEMORY => ResourceClass::Memory,
            name if is_gpu(name) => ResourceClass::Gpu,
            _ => ResourceClass::Other,
        };
        self.resources.intern(Resource { name, class })
    }

    fn demand(
        &mut self,
        requested: &Resources,
        ports: Vec<HostPort>,
        rules: Interned<NodeRules>,
    ) -> Interned<Demand> {
        let slot = self.pod_slot.take().unwrap_or_else(|| self.resource(PODS.into()));
        let mut requests = self.amounts(requested);
        requests.retain(|(resource, _)| *resource != slot);
        requests.sort_by_key(|(resource, _)| resource.class);
        requests.push((self.pod_slot.insert(slot).clone(), 1));
        let compute = Compute::sum(requests.iter().map(|(resource, n)| (resource.class, *n)));
        self.demands.intern(Demand { requests, compute, ports, rules, needs: None })
    }

    fn mounts(
        &mut self,
        namespace: &Name,
        uid: &Name,
        mut volumes: Vec<PodVolume>,
    ) -> Option<Interned<Mounts>> {
        if volumes.is_empty() {
            return None;
        }
        let mut claims = BTreeSet::new();
        volumes.retain(|volume| match volume {
            PodVolume::Claim { name, .. } => claims.insert(name.clone()),
            PodVolume::Disk { .. } => true,
        });
        let mut mounts = Mounts { namespace: namespace.clone(), owner: None, volumes };
        if mounts.claims().any(|(_, ephemeral)| ephemeral) {
            mounts.owner = Some(uid.clone());
        }
        Some(self.mounts.intern(mounts))
    }

    fn company(
        &mut self,
        rules: NeighbourRules,
        nodes: &Interned<NodeRules>,
    ) -> Option<Interned<Company>> {
        if rules == NeighbourRules::default() {
            return None;
        }
        let affinity = (!rules.affinity.is_empty()).then(|| {
            let (selectors, topologies) = (rules.affinity.into_iter())
                .map(|term| (term.pods, self.topology(term.topology_key)))
                .unzip();
            (self.selections.intern(Selection { selectors, live_only: false }), topologies)
        });
        let forbidden = rules.anti_affinity.into_iter().map(|term| (term, Stance::Forbid));
        let avoided = rules.preferred_anti_affinity.into_iter();
        let preferred = rules.preferred_affinity.into_iter();
        let terms = forbidden
            .chain(avoided.map(|rule| (rule.term, Stance::Avoid(rule.weight))))
            .chain(preferred.map(|rule| (rule.term, Stance::Prefer(rule.weight))))
            .map(|(term, stance)| self.term(term, stance))
            .collect();
        let spread =
            rules.spread.iter().map(|rule| self.spread(rule, &rules.spread, nodes)).collect();
        Some(self.companies.intern(Company { affinity, terms, spread }))
    }

    fn term(&mut self, term: PodTerm, stance: Stance) -> Interned<Term> {
        let selection = Selection { selectors: vec![term.pods], live_only: false };
        let selection = self.selections.intern(selection);
        let topology = self.topology(term.topology_key);
        self.terms.intern(Term { selection, topology, stance })
    }

    fn spread(&mut self, rule: &Spread, all: &[Spread], nodes: &Interned<NodeRules>) -> SpreadRule {
        let key = rule.term.topology_key.clone();
        let peers = all.iter().filter(|other| other.required == rule.required);
        let keys = peers.map(|other| other.term.topology_key.clone());
        let topology = Topology {
            other_keys: keys.filter(|other| *other != key).collect(),
            key,
            affinity_of: rule.honour_affinity.then(|| nodes.clone()),
            tolerations_of: rule.honour_taints.then(|| nodes.clone()),
        };
        let selection = Selection { selectors: vec![rule.term.pods.clone()], live_only: true };
        SpreadRule {
            selection: self.selections.intern(selection),
            topology: self.topologies.intern(topology),
            required: rule.required,
            max_skew: rule.max_skew,
            min_domains: rule.min_domains,
        }
    }
}
