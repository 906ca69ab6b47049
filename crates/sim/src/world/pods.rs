//! The pods that exist, and how long each waits for a node.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use windlass_core::object::{Key, Kind, Name, NodeCharges, Object, Phase, Pod};
use windlass_core::{Reference, Time, Wait};

use super::World;
use super::work::Effort;
use crate::history::{Story, StoryId};
use crate::ledger::{MilliGpus, plugin_gpus};
use crate::plan::{Plan, Purchase, Release};
use crate::script::WorkloadId;

/// Never reused, and in order of creation.
pub type PodId = u64;

pub struct SimPod {
    pub pod: Pod,
    pub controller: Option<WorkloadId>,
    pub story: StoryId,
    /// What it has of its node's device plugins.
    pub gpus: MilliGpus,
    /// Of device plugins and through claims.
    asked: MilliGpus,
    /// What its status says that its devices take from the node.
    pub described: Vec<(Name, NodeCharges)>,
    pub ready_since: Option<Time>,
    /// It runs, but a container of it is out of memory.
    pub is_crashing: bool,
    wait: Option<Arc<Wait>>,
    waiting_since: Time,
}

impl SimPod {
    /// Whether it works, or yet may.
    pub fn is_live(&self) -> bool {
        !self.pod.terminating && !self.pod.phase.is_terminal()
    }
}

pub fn gpus_requested(pod: &Pod) -> MilliGpus {
    plugin_gpus(&pod.shape.requests)
}

#[derive(Default)]
pub struct Pods {
    by_id: FxHashMap<PodId, Box<SimPod>>,
    by_key: FxHashMap<Key, PodId>,
}

impl Pods {
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// In no order.
    pub fn ids(&self) -> impl Iterator<Item = PodId> {
        self.by_id.keys().copied()
    }

    pub fn get(&self, id: PodId) -> Option<&SimPod> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    pub fn find(&self, pod: &Reference) -> Option<PodId> {
        self.by_key.get(&pod.key).copied().filter(|id| self[*id].pod.uid == pod.uid)
    }

    pub fn has_name(&self, key: &Key) -> bool {
        self.by_key.contains_key(key)
    }
}

impl Index<PodId> for Pods {
    type Output = SimPod;

    fn index(&self, id: PodId) -> &SimPod {
        &self.by_id[&id]
    }
}

impl IndexMut<PodId> for Pods {
    fn index_mut(&mut self, id: PodId) -> &mut SimPod {
        self.by_id.get_mut(&id).expect("the pod exists")
    }
}

impl World<'_> {
    pub(super) fn add_bare_pod(&mut self, pod: Pod, effort: Effort) {
        // A controller's pod may have taken the name.
        if self.pods.has_name(&pod.key) {
            return;
        }
        let gang = self.groups.gang_of(&pod).map(|(gang, _)| gang);
        let story = gang.as_ref().and_then(|gang| self.work.story_of(gang)).unwrap_or_else(|| {
            let key = gang.map_or(pod.key.clone(), |gang| gang.key);
            self.work.history.open(Story::new(key, self.now))
        });
        self.add_pod(pod, None, story, effort);
    }

    /// The pod may come from the manifests in any state. Its name must be free.
    pub(super) fn add_pod(
        &mut self,
        mut pod: Pod,
        controller: Option<WorkloadId>,
        story: StoryId,
        effort: Effort,
    ) -> PodId {
        let (id, now) = (self.next_serial(), self.now);
        let gang = self.groups.gang_of(&pod);
        // So that the engine says why it waits here, whatever it was told elsewhere.
        pod.reported = None;
        self.size_new_pod(id, &mut pod, controller);
        self.stamp_claims(id, &mut pod);
        let asked = gpus_requested(&pod) + self.gpus_asked_by_claims(&pod);
        let pod = SimPod {
            pod,
            controller,
            story,
            gpus: 0,
            asked,
            described: Vec::new(),
            ready_since: None,
            is_crashing: false,
            wait: None,
            waiting_since: now,
        };
        let Pod { phase, terminating, ours, .. } = pod.pod;
        let bound = pod.pod.node.is_some();
        if pod.is_live() {
            let told = &mut self.work.history.stories[story];
            told.is_urgent = pod.pod.priority > 0;
            told.measured |= ours && !bound && told.started.is_none();
            self.work.add(now, id, story, gang, effort, pod.asked);
        } else if let (Phase::Succeeded { .. }, Some((gang, _))) = (phase, gang) {
            self.work.count_success(now, &gang);
        }
        self.pods.by_key.insert(pod.pod.key.clone(), id);
        self.pods.by_id.insert(id, Box::new(pod));
        if bound && !phase.is_terminal() {
            self.admit_pod(id);
        }
        if phase.is_terminal() {
            self.release_claims(id, &self.pods[id].pod.clone());
        }
        if terminating {
            self.await_stop(id);
        }
        self.publish_pod(id);
        id
    }

    pub(super) fn publish_pod(&mut self, id: PodId) {
        self.pods[id].pod.version = self.next_version();
        self.note_for_budgets(id);
        self.note_for_traffic(id);
        self.publish(Object::Pod(Box::new(self.pods[id].pod.clone())));
    }

    /// Takes a pod that is no longer live out of the API, if it is still there.
    pub(super) fn remove_pod(&mut self, id: PodId) {
        if self.pods.get(id).is_none() {
            return;
        }
        self.leave_node(id);
        self.note_for_budgets(id);
        self.change_wait(id, None);
        let SimPod { pod, controller, .. } = *self.pods.by_id.remove(&id).expect("the pod exists");
        self.pods.by_key.remove(&pod.key);
        self.publish_deletion(Kind::Pod, pod.key.clone());
        self.delete_ephemeral_claims(&pod);
        self.release_claims(id, &pod);
        if let Some(controller) = controller {
            self.controllers.wake(controller);
        }
    }

    /// Books the time since the last change to the reason that held. The first reason also gets
    /// the time before it was reported.
    pub(super) fn change_wait(&mut self, id: PodId, wait: Option<Arc<Wait>>) {
        let pod = &mut self.pods[id];
        if let Some(old) = std::mem::replace(&mut pod.wait, wait) {
            let since = std::mem::replace(&mut pod.waiting_since, self.now);
            self.work.history.pod_waited(&old, self.now.since(since), pod.asked);
        }
    }

    pub(super) fn end_all_waits(&mut self) {
        let mut pods: Vec<_> = self.pods.ids().collect();
        pods.sort_unstable();
        pods.into_iter().for_each(|id| self.change_wait(id, None));
    }

    pub(super) fn final_plan(&self) -> Plan {
        let live = self.pods.by_id.values().filter(|pod| pod.is_live());
        let bound = live.clone().filter(|pod| pod.pod.node.is_some());
        let mut devices: Vec<_> = bound.flat_map(|pod| self.claims.devices(&pod.pod)).collect();
        devices.sort_unstable();
        let placed = live.filter_map(|pod| Some((pod.pod.key.clone(), pod.pod.node.clone()?)));
        let evicted = self.work.history.evictions.iter().cloned();
        let groups = self.work.history.groups.iter();
        let mut purchases: Vec<_> =
            groups.clone().filter_map(|it| Purchase::of(&it.name, it.bought)).collect();
        let releases =
            groups.flat_map(|it| it.released.iter().map(|node| Release::new(&it.name, node)));
        let mut releases: Vec<_> = releases.collect();
        purchases.sort_unstable();
        releases.sort_unstable();
        Plan { purchases, releases, devices, ..Plan::new(placed, self.engine.waiting(), evicted) }
    }
}
