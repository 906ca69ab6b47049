//! The present at a glance, for a live engine's metrics and page. Looking changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use super::census::Census;
use super::gangs::Gang;
use super::pods::PodState;
use super::roles::Need;
use crate::model::NodeId;
use crate::object::{Key, Labels, Name, Node};
use crate::{GangSummary, NodeGroupSummary, QueueSummary, Wait};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overview {
    /// By name.
    pub nodes: Vec<NodeOverview>,
    /// Parents first.
    pub queues: Vec<QueueSummary>,
    pub gangs: Vec<GangOverview>,
    /// Pods of ours that have a node and have not finished.
    pub bound_pods: usize,
    /// By reason.
    pub waits: Vec<WaitOverview>,
    pub quarantined_devices: usize,
    pub node_groups: Vec<NodeGroupSummary>,
    pub max_hourly_spend: Option<f64>,
}

/// GPUs are counted whether a plugin or a driver offers them. Shares and partitions are fractions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeOverview {
    pub name: Name,
    pub labels: Labels,
    pub gpus: f64,
    /// By anyone's pods. A tainted or quarantined device counts too.
    pub used: f64,
    /// Not in use, but kept for a gang.
    pub held: f64,
    /// It is ready, not cordoned, and neither booting nor leaving.
    pub is_open: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GangOverview {
    pub summary: GangSummary,
    /// Of its running members.
    pub gpus: f64,
    /// It has been below its minimum for the whole grace period.
    pub is_stranded: bool,
}

/// The pods that wait for one reason.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitOverview {
    pub reason: &'static str,
    pub pods: usize,
    pub oldest: Key,
    pub longest: Duration,
    /// The oldest one's, once it has been tried.
    pub wait: Option<Arc<Wait>>,
}

impl Engine {
    /// As of the last [`Self::poll`], and `None` while a list is under way. It takes one pass over
    /// the nodes and pods.
    pub fn overview(&self) -> Option<Overview> {
        let is_bound = |pod: &&PodState| pod.ours && pod.is_live() && !pod.is_unbound();
        self.lists.is_empty().then(|| Overview {
            nodes: (self.cluster.nodes.specs().filter(|(_, node)| !node.outlook.future))
                .map(|(id, node)| self.node_overview(id, node))
                .collect(),
            queues: self.queue_overviews(),
            gangs: self.gang_overviews().collect(),
            bound_pods: self.pods.iter().filter(is_bound).count(),
            waits: self.wait_overviews(),
            quarantined_devices: self.wards.quarantined().count(),
            node_groups: self.node_groups(),
            max_hourly_spend: self.fleet.max_hourly_spend(),
        })
    }

    fn node_overview(&self, id: NodeId, node: &Node) -> NodeOverview {
        let state = &self.cluster.nodes[id];
        let gpus = state.allocatable.gpus as f64 + state.gpu_room.len() as f64;
        let room: f64 = state.gpu_room.iter().map(|room| f64::from(*room) / 1000.0).sum();
        let taken = gpus - state.free.gpus as f64 - room;
        // A hold may lie on room that is still in use.
        let used = match state.occupants.iter().any(|id| self.cluster.occupants[*id].is_hold()) {
            true => taken.min(self.cluster.pods_on(id).map(|pod| self.cluster.gpus(pod)).sum()),
            false => taken,
        };
        NodeOverview {
            name: node.name.clone(),
            labels: node.labels.clone(),
            gpus,
            used,
            held: taken - used,
            is_open: !node.unready && !node.cordoned && node.outlook.closed.is_none(),
        }
    }

    pub(super) fn queue_overviews(&self) -> Vec<QueueSummary> {
        let tree = &self.queues.tree;
        let summaries = tree.queues().map(|id| QueueSummary {
            name: tree[id].name.clone(),
            terms: tree[id].terms.clone(),
            state: tree[id].state,
            status: tree.status(id, self.now),
        });
        summaries.collect()
    }

    pub(super) fn gang_overviews(&self) -> impl Iterator<Item = GangOverview> {
        self.gangs.iter().filter(|it| !it.independent).filter_map(|it| self.gang_overview(it))
    }

    fn gang_overview(&self, gang: &Gang) -> Option<GangOverview> {
        let census = Census::take(gang, &self.gangs, &self.pods);
        let mut live = census.running.iter().chain(&census.waiting);
        let first = *live.find(|pod| self.pods[**pod].ours)?;
        let queue = self.queue_of(first).ok().filter(|_| self.queues.tree.is_active());
        let need = (census.policy.as_ref().ok())
            .map(|policy| Need::of(policy, &census, Vec::new(), Vec::new(), &self.pods));
        let seats = census.running.iter().filter_map(|pod| self.pods[*pod].seat.occupant());
        let summary = GangSummary {
            key: gang.key.clone(),
            declared_by: gang.name.declared_by,
            queue: queue.map(|queue| self.queues.tree[queue].name.clone()),
            min_count: need.as_ref().map(|need| need.full as u32),
            missing: need.map_or(0, |need| need.missing as u32),
            running: census.running.len() as u32,
            waiting: census.waiting.len() as u32,
            succeeded: census.succeeded.len() as u32 + census.deleted_successes,
            message: census.waiting.iter().find_map(|pod| {
                let pod = &self.pods[*pod];
                pod.wait.as_ref().map(|wait| wait.to_string().into()).or(pod.reported.clone())
            }),
        };
        Some(GangOverview {
            summary,
            gpus: seats.map(|seat| self.cluster.gpus(&self.cluster.occupants[seat])).sum(),
            is_stranded: gang.shortage.as_ref().is_some_and(|it| it.grace_ends <= self.now),
        })
    }

    fn wait_overviews(&self) -> Vec<WaitOverview> {
        let gated = Arc::new(Wait::Gated);
        let wait = |pod: &PodState| if pod.gated { Some(gated.clone()) } else { pod.wait.clone() };
        let mut reasons: BTreeMap<_, (usize, &PodState)> = BTreeMap::new();
        for pod in self.pods.iter().filter(|pod| pod.is_waiting()) {
            let reason = wait(pod).map_or("Pending", |wait| wait.reason());
            let (count, oldest) = reasons.entry(reason).or_insert((0, pod));
            *count += 1;
            if (pod.created, &pod.reference.key) < (oldest.created, &oldest.reference.key) {
                *oldest = pod;
            }
        }
        let overviews = reasons.into_iter().map(|(reason, (pods, oldest))| WaitOverview {
            reason,
            pods,
            oldest: oldest.reference.key.clone(),
            longest: self.now.since(oldest.created),
            wait: wait(oldest),
        });
        overviews.collect()
    }
}
