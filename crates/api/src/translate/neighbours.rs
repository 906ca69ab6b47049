//! Pod affinity, anti-affinity and topology spread.

use k8s_openapi::api::core::v1 as k8s;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use windlass_core::object::{
    Name, NeighbourRules, Operator, PodSelector, PodTerm, Requirement, Selector, Spread, Weighted,
};

use super::node::weighted;
use super::{Problems, label_selector, listed, names};
use crate::wire::{self, Meta, shared};

pub(super) fn neighbour_rules(pod: &wire::Pod, problems: &mut Problems) -> NeighbourRules {
    let mut reader = Reader { pod: &pod.metadata, problems };
    let spread = pod.spec.topology_spread_constraints.iter().map(|rule| reader.spread(rule));
    let mut rules = NeighbourRules { spread: spread.collect(), ..NeighbourRules::default() };
    let Some(affinity) = &pod.spec.affinity else { return rules };
    if let Some(near) = &affinity.pod_affinity {
        rules.affinity = reader.required(&near.required_during_scheduling_ignored_during_execution);
        rules.preferred_affinity =
            reader.preferred(&near.preferred_during_scheduling_ignored_during_execution);
    }
    if let Some(apart) = &affinity.pod_anti_affinity {
        rules.anti_affinity =
            reader.required(&apart.required_during_scheduling_ignored_during_execution);
        rules.preferred_anti_affinity =
            reader.preferred(&apart.preferred_during_scheduling_ignored_during_execution);
    }
    rules
}

struct Reader<'a> {
    pod: &'a Meta,
    problems: &'a mut Problems,
}

impl Reader<'_> {
    fn required(&mut self, terms: &Option<Vec<k8s::PodAffinityTerm>>) -> Vec<PodTerm> {
        listed(terms).iter().map(|term| self.term(term)).collect()
    }

    fn preferred(
        &mut self,
        terms: &Option<Vec<k8s::WeightedPodAffinityTerm>>,
    ) -> Vec<Weighted<PodTerm>> {
        let wishes = listed(terms).iter();
        wishes.map(|wish| weighted(wish.weight, self.term(&wish.pod_affinity_term))).collect()
    }

    fn term(&mut self, term: &k8s::PodAffinityTerm) -> PodTerm {
        let selector = term.label_selector.as_ref();
        let mut labels = label_selector(selector, self.problems);
        labels.0.extend(self.own_labels(selector, &term.match_label_keys, Operator::In));
        labels.0.extend(self.own_labels(selector, &term.mismatch_label_keys, Operator::NotIn));
        let namespace_selector =
            term.namespace_selector.as_ref().map(|rule| label_selector(Some(rule), self.problems));
        let mut namespaces = names(&term.namespaces);
        if namespaces.is_empty() && namespace_selector.is_none() {
            namespaces.push(shared(&self.pod.namespace));
        }
        PodTerm {
            pods: PodSelector { labels, namespaces, namespace_selector },
            topology_key: self.topology_key(&term.topology_key),
        }
    }

    fn spread(&mut self, rule: &k8s::TopologySpreadConstraint) -> Spread {
        let selector = rule.label_selector.as_ref();
        let mut labels = label_selector(selector, self.problems);
        labels.0.extend(self.own_labels(selector, &rule.match_label_keys, Operator::In));
        if labels.0.is_empty() {
            labels = Selector::nothing();
        }
        let namespaces = vec![shared(&self.pod.namespace)];
        if rule.max_skew < 1 {
            self.problems.invalid("maxSkew of a topology spread constraint must be at least 1");
        }
        let required = match &*rule.when_unsatisfiable {
            "DoNotSchedule" => true,
            "ScheduleAnyway" => false,
            other => {
                let choices = "DoNotSchedule or ScheduleAnyway";
                self.problems.invalid(format!("whenUnsatisfiable is {other:?}, not {choices}"));
                true
            }
        };
        Spread {
            term: PodTerm {
                pods: PodSelector { labels, namespaces, namespace_selector: None },
                topology_key: self.topology_key(&rule.topology_key),
            },
            required,
            max_skew: rule.max_skew.max(1).unsigned_abs(),
            min_domains: rule.min_domains.unwrap_or(1).max(1).unsigned_abs(),
            honour_affinity: self.honours(&rule.node_affinity_policy).unwrap_or(true),
            honour_taints: self.honours(&rule.node_taints_policy).unwrap_or(false),
        }
    }

    fn honours(&mut self, policy: &Option<String>) -> Option<bool> {
        match policy.as_deref()? {
            "Honor" => Some(true),
            "Ignore" => Some(false),
            other => {
                self.problems.unsupported(format!("node inclusion policy {other:?}"));
                None
            }
        }
    }

    fn topology_key(&mut self, key: &str) -> Name {
        if key.is_empty() {
            self.problems.invalid("a pod affinity or spread rule has no topologyKey");
        }
        shared(key)
    }

    /// `matchLabelKeys` or `mismatchLabelKeys` as requirements. Where the API server has merged a
    /// key into the selector, that stands, even if the pod's label has changed since.
    fn own_labels(
        &self,
        selector: Option<&LabelSelector>,
        keys: &Option<Vec<String>>,
        operator: fn(Vec<Name>) -> Operator,
    ) -> Vec<Requirement> {
        let Some(selector) = selector else { return Vec::new() };
        let merged = |key: &str| {
            let mut rules = listed(&selector.match_expressions).iter();
            rules.any(|rule| rule.key == key && listed(&rule.values).len() == 1)
        };
        let requirement = |key: &String| {
            let value = self.pod.labels.get(key).filter(|_| !merged(key))?;
            Some(Requirement { key: shared(key), operator: operator(vec![value.clone()]) })
        };
        listed(keys).iter().filter_map(requirement).collect()
    }
}
