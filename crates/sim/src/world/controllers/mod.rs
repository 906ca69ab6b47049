//! The workload controllers. As in a cluster, a change wakes one, and it then compares what
//! exists with what is wanted.

mod daemon_set;
mod job;
mod replicas;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use windlass_api::workload::{Controller, Slot, Stamped, Workload};
use windlass_core::object::Pod;

use super::World;
use super::kubelets::Fate;
use super::pods::PodId;
use super::work::Effort;
use crate::history::Story;
use crate::script::WorkloadId;
use job::JobRun;

/// A workload that has appeared.
struct Managed {
    id: WorkloadId,
    workload: Workload,
    /// Its live pods, each with its index.
    pods: BTreeMap<PodId, u32>,
    pods_seen: u32,
    /// Pods that were interrupted. It tells a replacement's name and UID from its forerunner's.
    losses: u32,
    job: Option<JobRun>,
}

#[derive(Default)]
pub struct Controllers {
    managed: FxHashMap<WorkloadId, Box<Managed>>,
    awake: BTreeSet<WorkloadId>,
    daemon_sets: Vec<WorkloadId>,
    /// What became of pods since their controller last looked.
    fates: FxHashMap<WorkloadId, Vec<(PodId, Fate)>>,
}

impl Controllers {
    pub fn wake(&mut self, id: WorkloadId) {
        self.awake.insert(id);
    }

    pub fn wake_daemon_sets(&mut self) {
        self.awake.extend(&self.daemon_sets);
    }

    /// How many pods it wants at once; none if it has ended.
    pub fn wanted(&self, id: WorkloadId) -> u32 {
        self.managed.get(&id).map_or(0, |managed| managed.workload.wanted())
    }

    pub fn pods(&self, id: WorkloadId) -> impl Iterator<Item = PodId> {
        self.managed.get(&id).into_iter().flat_map(|managed| managed.pods.keys().copied())
    }

    pub fn tell(&mut self, id: WorkloadId, pod: PodId, fate: Fate) {
        self.fates.entry(id).or_default().push((pod, fate));
        self.wake(id);
    }
}

impl World<'_> {
    pub(super) fn add_workload(&mut self, id: WorkloadId) {
        let planned = &self.script.workloads[id];
        let workload = planned.build();
        self.measure_workload(id, &workload);
        self.add_service(id, &workload);
        let mut managed = Box::new(Managed {
            id,
            workload,
            pods: BTreeMap::new(),
            pods_seen: 0,
            losses: 0,
            job: None,
        });
        match managed.workload.controller {
            Controller::Job(_) => self.start_job(&mut managed),
            Controller::DaemonSet => self.controllers.daemon_sets.push(id),
            _ => managed.workload.groups().into_iter().for_each(|it| self.apply_group(it, None)),
        }
        for (pod, place) in planned.adopted.iter().zip(0..) {
            // A service's controller deletes its dead pods, which frees their names.
            let is_kept = managed.job.is_some() || !pod.phase.is_terminal();
            if is_kept && !self.pods.has_name(&pod.key) {
                let index = managed.workload.index_of(pod).unwrap_or(place);
                self.add_controlled_pod(&mut managed, pod.clone(), index, planned.effort());
            }
        }
        self.controllers.managed.insert(id, managed);
        self.controllers.wake(id);
    }

    /// Returns false once every controller is asleep.
    pub(super) fn sync_next_workload(&mut self) -> bool {
        let Some(id) = self.controllers.awake.pop_first() else { return false };
        let fates = self.controllers.fates.remove(&id).unwrap_or_default();
        let Some(mut managed) = self.controllers.managed.remove(&id) else { return true };
        managed.losses +=
            fates.iter().filter(|(_, fate)| matches!(fate, Fate::Interrupted(_))).count() as u32;
        let index_and_fate = |(pod, fate)| Some((pod, managed.pods.remove(&pod)?, fate));
        let fates: Vec<_> = fates.into_iter().filter_map(index_and_fate).collect();
        match managed.workload.controller {
            Controller::Job(_) => {
                if !self.sync_job(&mut managed, fates) {
                    return true;
                }
            }
            Controller::DaemonSet => self.sync_daemon_set(&mut managed),
            Controller::StatefulSet { .. } => self.sync_stateful_set(&mut managed),
            Controller::Deployment { .. } | Controller::ReplicaSet { .. } => {
                self.sync_replica_set(&mut managed)
            }
        }
        self.controllers.managed.insert(id, managed);
        true
    }

    /// A StatefulSet's pod has a fixed name, so it is not created while a namesake exists.
    fn create_pod(&mut self, managed: &mut Managed, mut slot: Slot<'_>, effort: Effort) {
        let planned = &self.script.workloads[managed.id];
        let Stamped { pod, claims } = loop {
            let stamped = managed.workload.stamp(
                slot,
                planned.date_of_pods(self.now),
                &self.script.translator,
            );
            match (self.pods.has_name(&stamped.pod.key), &managed.workload.controller) {
                (false, _) => break stamped,
                (true, Controller::StatefulSet { .. }) => return,
                (true, _) => slot.attempt += 1,
            }
        };
        claims.into_iter().for_each(|claim| self.add_claim(claim));
        self.add_controlled_pod(managed, pod, slot.index, effort);
    }

    fn add_controlled_pod(&mut self, managed: &mut Managed, pod: Pod, index: u32, effort: Effort) {
        let (story, effort) = match &managed.job {
            Some(job) => (job.story, effort),
            None => {
                let story = self.work.history.open(Story::new(pod.key.clone(), self.now));
                self.work.history.stories[story].is_replica = true;
                (story, Effort::SERVICE)
            }
        };
        let id = self.add_pod(pod, Some(managed.id), story, effort);
        managed.pods_seen += 1;
        if self.pods[id].is_live() {
            managed.pods.insert(id, index);
        }
    }

    fn delete_controlled_pod(&mut self, managed: &mut Managed, pod: PodId) {
        managed.pods.remove(&pod);
        self.stop_pod(pod);
    }
}
