//! Which kind of machine a pod should be on: a workload's spot policy, and work of known duration.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::Time;
use crate::engine::{Engine, PodId};
use crate::model::{Member, NodeState};
use crate::object::{
    CapacityType, Key, Name, Node, Pod, PodSelector, PodTerm, Requirement, Selector, Spread,
    Tenure, ZONE_LABEL,
};
use crate::placement::Request;

/// Ends are rounded up to this, so that pods of like duration share their rules.
const GRAIN: Duration = Duration::from_secs(900);
/// Longer work would hardly find a preemptible node that lasts, so for it one is only preferred.
const LONGEST_INSURED: Duration = Duration::from_secs(20 * 3600);
/// These differ between the replicas of one workload.
const OWN_LABELS: [&str; 4] = [
    "pod-template-hash",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

/// How many of a workload's replicas are on spot nodes in each zone.
pub struct Crowding(FxHashMap<Option<Name>, u32>);

impl Crowding {
    pub fn tier_of(&self, node: &Node) -> u32 {
        match node.outlook.capacity {
            CapacityType::Reserved => 0,
            CapacityType::OnDemand => u32::MAX,
            _ => 1 + self.0.get(&node.labels.get(ZONE_LABEL).cloned()).copied().unwrap_or(0),
        }
    }
}

pub fn spare_tenure() -> Tenure {
    Tenure { prefers_spot: true, ..Tenure::default() }
}

impl Engine {
    /// Unless the pod has a rule of its own about zones.
    pub(crate) fn spread_over_zones(&self, pod: &mut Pod) {
        let rules = &mut pod.shape.neighbours.spread;
        if pod.mooring.spot.is_none()
            || !self.fleet.manner.looks_ahead
            || rules.iter().any(|rule| &*rule.term.topology_key == ZONE_LABEL)
        {
            return;
        }
        let shared = pod.labels.iter().filter(|(key, _)| !OWN_LABELS.contains(&&**key));
        let labels = shared.map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
        let pods = PodSelector {
            labels: Selector(labels.collect()),
            namespaces: vec![pod.key.namespace.clone()],
            namespace_selector: None,
        };
        rules.push(Spread {
            term: PodTerm { pods, topology_key: ZONE_LABEL.into() },
            required: false,
            max_skew: 1,
            min_domains: 0,
            honour_affinity: true,
            honour_taints: false,
        });
    }

    fn workload_of(&self, id: PodId) -> Option<Key> {
        let pod = &self.pods[id];
        Some(Key::new(pod.reference.key.namespace.clone(), pod.owner.as_ref()?.workload.clone()))
    }

    pub(super) fn index_spot_pod(&mut self, id: PodId, is_live: bool) {
        let pod = &self.pods[id];
        let has_policy =
            is_live && pod.ours && pod.mooring.spot.is_some() && self.fleet.manner.looks_ahead;
        if !has_policy && self.fleet.spot_workloads.is_empty() {
            return;
        }
        let Some(workload) = self.workload_of(id) else { return };
        let replicas = self.fleet.spot_workloads.entry(workload.clone()).or_default();
        match has_policy {
            true => replicas.insert(id),
            false => replicas.remove(&id),
        };
        if replicas.is_empty() {
            self.fleet.spot_workloads.remove(&workload);
        }
    }

    fn node_of(&self, id: PodId) -> Option<&NodeState> {
        let seat = self.pods.get(id)?.seat.occupant()?;
        Some(&self.cluster.nodes[self.cluster.occupants[seat].node])
    }

    /// The replicas that make up the on-demand minimum: first those that are on such nodes, then
    /// the oldest that have no node, or one that is going.
    fn anchors(&self, id: PodId) -> (Vec<PodId>, usize) {
        let minimum = self.pods[id].mooring.spot.map_or(0, |it| it.on_demand_minimum as usize);
        let replicas = self.workload_of(id).and_then(|key| self.fleet.spot_workloads.get(&key));
        let replicas = replicas.into_iter().flatten().copied();
        let settled =
            replicas.clone().filter(|id| self.node_of(*id).is_some_and(|it| !it.is_spot()));
        let loose =
            replicas.filter(|id| self.node_of(*id).is_none_or(|it| it.is_spot() && it.is_closed()));
        (settled.chain(loose).take(minimum).collect(), minimum)
    }

    pub(super) fn tenure_of(&self, id: PodId, duration: Option<Duration>) -> Tenure {
        let fleet = &self.fleet;
        let has_policy = self.pods[id].mooring.spot.is_some() && fleet.manner.looks_ahead;
        let shuns_spot = has_policy && self.anchors(id).0.contains(&id);
        let is_mortal = |group: &crate::nodes::GroupState| {
            group.terms().lifetime.or(group.capacity().and_then(CapacityType::lifetime)).is_some()
        };
        let duration = duration.filter(|_| {
            fleet.manner.looks_ahead
                && (!fleet.roll.mortal.is_empty() || fleet.groups.values().any(is_mortal))
        });
        let grain = GRAIN.as_millis() as i64;
        Tenure {
            until: duration.map(|duration| Time((self.now + duration + GRAIN).0 / grain * grain)),
            must_last: duration.is_some_and(|duration| duration <= LONGEST_INSURED),
            prefers_spot: has_policy && !shuns_spot,
            shuns_spot,
        }
    }

    /// For a further replica of this pod's workload.
    pub(super) fn newcomers_tenure(&self, id: PodId) -> Tenure {
        let (anchors, minimum) = self.anchors(id);
        let shuns_spot = anchors.len() < minimum;
        let prefers_spot = self.pods[id].mooring.spot.is_some() && !shuns_spot;
        Tenure { prefers_spot, shuns_spot, ..Tenure::default() }
    }

    pub(super) fn with_tenure(&mut self, member: Member, tenure: Tenure) -> Member {
        if member.demand.rules.tenure == tenure {
            return member;
        }
        let demand = self.cluster.catalog.with_rules(&member.demand, |rules| rules.tenure = tenure);
        Member { demand, ..member }
    }

    /// `pods` are by applicant, and will run for at most `duration`.
    pub(crate) fn set_tenures(
        &mut self,
        request: &mut Request,
        pods: &[Option<PodId>],
        duration: Option<Duration>,
    ) {
        if duration.is_none() && self.fleet.spot_workloads.is_empty() {
            return;
        }
        for (one, pod) in request.applicants.iter_mut().zip(pods) {
            if let Some(tenure) = pod.map(|pod| self.tenure_of(pod, duration)) {
                one.member = self.with_tenure(one.member.clone(), tenure);
            }
        }
    }

    /// For each workload with a policy, one of its replicas and how many to keep room for.
    pub(super) fn spare_replicas(&self) -> Vec<(PodId, usize)> {
        let spares = self.fleet.spot_workloads.values().filter_map(|replicas| {
            let model = *replicas.last()?;
            let exposed =
                replicas.iter().filter(|id| self.node_of(**id).is_some_and(NodeState::is_spot));
            let exposed = exposed.count();
            Some((model, exposed.min(self.pods[model].mooring.spot?.spare as usize)))
        });
        spares.filter(|(_, count)| *count > 0).collect()
    }

    /// `None` unless the request is for replicas that prefer spot.
    pub(super) fn crowding_by_zone(&self, request: &Request) -> Option<Crowding> {
        let member = &request.applicants.first()?.member;
        let mut rules = member.company.iter().flat_map(|company| &company.spread);
        let rule = rules.find(|rule| &*rule.topology.key == ZONE_LABEL);
        let rule = rule.filter(|_| member.demand.rules.tenure.prefers_spot)?;
        let (cluster, mut zones) = (&self.cluster, FxHashMap::default());
        for (id, node) in cluster.nodes.specs() {
            if cluster.nodes[id].is_spot() && !cluster.nodes[id].is_closed() {
                let pods = cluster.pods_on(id).map(|pod| &pod.member.identity);
                let count =
                    pods.filter(|pod| cluster.neighbours.matches(&rule.selection, pod)).count();
                *zones.entry(node.labels.get(ZONE_LABEL).cloned()).or_default() += count as u32;
            }
        }
        Some(Crowding(zones))
    }
}
