//! What a pod asks of other pods: affinity, anti-affinity and spread.
//!
//! Affinity and spread hold at the moment of placement, and the order of placement is not recorded.
//! Only what no order could have produced is reported. Removing pods can still leave either one
//! broken by nobody's fault.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr;

use k8s_openapi::api::core::v1::{PodAffinityTerm, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::{Expression, Selector, SelectorExt};
use serde_json::json;

use super::snapshot::Resident;
use super::{Rule, Snapshot, Violation, nodes};

pub(super) fn check(snapshot: &Snapshot, residents: &[Resident], found: &mut Vec<Violation>) {
    check_anti_affinity(snapshot, residents, found);
    let mut judged_spreads = HashSet::new();
    for resident in residents.iter().filter(|resident| resident.scheduled) {
        if !affinity_holds(snapshot, resident, residents) {
            found.push(Rule::PodAffinity.broken(resident.to_string()));
        }
        for spread in spreads(resident) {
            if judged_spreads.insert(spread.signature.clone()) {
                spread.check(snapshot, residents, found);
            }
        }
    }
}

fn selector(selector: &Option<LabelSelector>) -> Option<Selector> {
    selector.clone()?.try_into().ok()
}

fn term_matches(
    snapshot: &Snapshot,
    term: &PodAffinityTerm,
    owner: &Resident,
    other: &Resident,
) -> bool {
    let listed = term.namespaces.as_deref().unwrap_or_default();
    let in_scope = match selector(&term.namespace_selector) {
        Some(selector) => snapshot
            .namespaces
            .get(other.namespace())
            .is_some_and(|it| selector.matches(it.labels())),
        None => listed.is_empty() && owner.namespace() == other.namespace(),
    };
    (in_scope || listed.iter().any(|namespace| namespace == other.namespace()))
        && selector(&term.label_selector)
            .is_some_and(|selector| selector.matches(other.pod.labels()))
}

fn check_anti_affinity(snapshot: &Snapshot, residents: &[Resident], found: &mut Vec<Violation>) {
    let mut by_label: HashMap<_, Vec<_>> = HashMap::new();
    for resident in residents {
        for (key, value) in resident.node.labels() {
            by_label.entry((key.as_str(), value.as_str())).or_default().push(resident);
        }
    }
    for owner in residents {
        let anti_affinity =
            owner.spec.affinity.iter().flat_map(|affinity| &affinity.pod_anti_affinity);
        for term in anti_affinity
            .flat_map(|it| it.required_during_scheduling_ignored_during_execution.iter().flatten())
        {
            let Some(domain) = owner.domain(&term.topology_key) else { continue };
            let clash = by_label[&(term.topology_key.as_str(), domain)].iter().find(|other| {
                !ptr::eq(owner, **other)
                    && (owner.scheduled || other.scheduled)
                    && term_matches(snapshot, term, owner, other)
            });
            found.extend(
                clash.map(|other| {
                    Rule::PodAntiAffinity.broken(format!("{owner} is beside {other}"))
                }),
            );
        }
    }
}

fn affinity_terms<'a>(resident: &Resident<'a>) -> &'a [PodAffinityTerm] {
    let affinity =
        resident.spec.affinity.as_ref().and_then(|affinity| affinity.pod_affinity.as_ref());
    affinity
        .and_then(|it| it.required_during_scheduling_ignored_during_execution.as_deref())
        .unwrap_or_default()
}

fn affinity_holds(snapshot: &Snapshot, owner: &Resident, residents: &[Resident]) -> bool {
    let terms = affinity_terms(owner);
    let wanted =
        |other: &Resident| terms.iter().all(|term| term_matches(snapshot, term, owner, other));
    // Pods that want each other cannot justify each other: one of them came first.
    let is_peer =
        |other: &Resident| wanted(owner) && other.scheduled && affinity_terms(other) == terms;
    terms.iter().all(|term| {
        let Some(domain) = owner.domain(&term.topology_key) else { return false };
        let candidates = residents
            .iter()
            .filter(|other| other.domain(&term.topology_key).is_some() && wanted(other));
        let (near, far): (Vec<_>, Vec<_>) =
            candidates.partition(|it| it.domain(&term.topology_key) == Some(domain));
        let could_be_first =
            wanted(owner) && far.iter().all(|other| other.scheduled && !is_peer(other));
        could_be_first || near.iter().any(|other| !is_peer(other))
    })
}

struct Spread<'a> {
    owner: &'a Resident<'a>,
    constraint: &'a TopologySpreadConstraint,
    selector: Option<Selector>,
    /// Equal for pods that count the same pods on the same nodes.
    signature: String,
}

fn hard_constraints<'a>(
    resident: &Resident<'a>,
) -> impl Iterator<Item = &'a TopologySpreadConstraint> + use<'a> {
    resident
        .spec
        .topology_spread_constraints
        .iter()
        .flatten()
        .filter(|it| it.when_unsatisfiable == "DoNotSchedule")
}

fn spreads<'a>(owner: &'a Resident<'a>) -> impl Iterator<Item = Spread<'a>> {
    hard_constraints(owner).enumerate().map(move |(index, constraint)| {
        let own_labels = constraint.match_label_keys.iter().flatten();
        let own_labels: BTreeMap<_, _> =
            own_labels.filter_map(|key| owner.pod.labels().get_key_value(key)).collect();
        let mut selector = selector(&constraint.label_selector);
        if let Some(selector) = &mut selector {
            selector.extend(
                own_labels
                    .iter()
                    .map(|(key, value)| Expression::Equal((*key).clone(), (*value).clone())),
            );
        }
        let spec = owner.spec;
        let node_affinity = spec.affinity.as_ref().map(|affinity| &affinity.node_affinity);
        let eligibility = json!([
            spec.topology_spread_constraints,
            spec.node_selector,
            node_affinity,
            spec.tolerations
        ]);
        let signature = json!([owner.namespace(), index, own_labels, eligibility]).to_string();
        Spread { owner, constraint, selector, signature }
    })
}

impl Spread<'_> {
    /// The last of these pods to enter a domain saw all the others there, and no domain was fuller
    /// than it is now.
    fn check(&self, snapshot: &Snapshot, residents: &[Resident], found: &mut Vec<Violation>) {
        let Self { owner, constraint, .. } = self;
        let key = &constraint.topology_key;
        let eligible: HashMap<_, _> = (snapshot.nodes.iter())
            .filter(|(_, node)| {
                hard_constraints(owner).all(|it| node.labels().contains_key(&it.topology_key))
                    && (constraint.node_affinity_policy.as_deref() == Some("Ignore")
                        || nodes::selects(owner.spec, node))
                    && (constraint.node_taints_policy.as_deref() != Some("Honor")
                        || nodes::tolerates_taints(owner.spec, node))
            })
            .map(|(name, node)| (name.as_str(), node.labels()[key].as_str()))
            .collect();

        let mut now: HashMap<_, _> = eligible.values().map(|domain| (*domain, 0)).collect();
        let mut seen_by_last = now.clone();
        let mut last = BTreeMap::new();
        for resident in
            residents.iter().filter(|resident| resident.namespace() == owner.namespace())
        {
            let is_peer = resident.scheduled
                && resident.spec.topology_spread_constraints
                    == owner.spec.topology_spread_constraints
                && spreads(resident).any(|spread| spread.signature == self.signature);
            if is_peer {
                last.insert(resident.domain(key), resident);
            }
            let counts = resident.pod.metadata.deletion_timestamp.is_none()
                && self
                    .selector
                    .as_ref()
                    .is_some_and(|it| !it.selects_all() && it.matches(resident.pod.labels()));
            if let Some(domain) = eligible.get(resident.node_name()).filter(|_| counts) {
                *now.entry(domain).or_default() += 1;
                *seen_by_last.entry(domain).or_default() +=
                    i32::from(is_peer || !resident.scheduled);
            }
        }

        let enough_domains = now.len() as i32 >= constraint.min_domains.unwrap_or(1);
        let emptiest = now.values().copied().min().filter(|_| enough_domains).unwrap_or(0);
        for (domain, resident) in last {
            let skew = domain.map(|domain| seen_by_last.get(domain).unwrap_or(&0) - emptiest);
            match skew {
                None => found.push(Rule::Spread.broken(format!("{resident} has no {key}"))),
                Some(skew) if skew > constraint.max_skew => {
                    found.push(
                        Rule::Spread.broken(format!("{resident} makes a skew of {skew} by {key}")),
                    );
                }
                Some(_) => {}
            }
        }
    }
}
