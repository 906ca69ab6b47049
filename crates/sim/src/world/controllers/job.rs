//! The Job controller: completions, parallelism, indexes, backoff and deadlines.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use windlass_api::wire;
use windlass_api::workload::{Controller, Slot};
use windlass_core::object::{GroupKind, JobProgress, Key, Phase};

use super::{Effort, Fate, Managed, PodId, World};
use crate::history::{Ending, Story, StoryId};
use crate::script::WorkloadId;
use crate::world::{Timer, TimerId};

// Upstream's defaults.
const BACKOFF_LIMIT: u32 = 6;
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct JobRun {
    pub story: StoryId,
    groups: Vec<(GroupKind, Key)>,
    next_index: u32,
    /// The first and last of each run of indexes that the manifests have used up.
    taken: BTreeSet<(u32, u32)>,
    /// Indexes whose pod was interrupted, with the work that is left.
    unfinished: BTreeMap<u32, Effort>,
    /// Their gang still counts them, so they stay until the Job ends.
    succeeded: Vec<PodId>,
    failures_since_success: u32,
    backoff: Option<TimerId>,
    deadline: Option<TimerId>,
}

impl JobRun {
    fn take_index(&mut self) -> u32 {
        while let Some(&(_, last)) =
            self.taken.first().filter(|(first, _)| *first <= self.next_index)
        {
            self.next_index = self.next_index.max(last.saturating_add(1));
            self.taken.pop_first();
        }
        let index = self.next_index;
        self.next_index = index.saturating_add(1);
        index
    }
}

fn parts(managed: &mut Managed) -> (&wire::JobSpec, &mut wire::JobStatus, &mut JobRun) {
    match (&mut managed.workload.controller, &mut managed.job) {
        (Controller::Job(job), Some(run)) => (&job.spec, &mut job.status, run),
        _ => unreachable!("only Jobs come here"),
    }
}

impl World<'_> {
    pub(super) fn start_job(&mut self, managed: &mut Managed) {
        let story = self.work.history.open(Story::new(managed.workload.metadata.key(), self.now));
        self.work.history.stories[story].is_job = true;
        managed.job = Some(JobRun { story, ..JobRun::default() });
        self.resume_job(managed);
        self.publish_job(managed);
        let id = managed.id;
        let (spec, _, run) = parts(managed);
        let deadline =
            spec.active_deadline_seconds.filter(|_| !spec.suspend).map(Duration::from_secs);
        run.deadline = deadline.map(|deadline| self.set_timer(deadline, Timer::JobDeadline(id)));
    }

    /// Takes up where the manifests leave off. They may have finished pods that the status omits.
    fn resume_job(&self, managed: &mut Managed) {
        let adopted = self.script.workloads[managed.id].adopted.iter();
        let succeeded =
            adopted.clone().filter(|pod| matches!(pod.phase, Phase::Succeeded { .. })).count();
        let kept = adopted.filter(|pod| pod.phase != Phase::Failed && !pod.terminating);
        let indexes: Vec<_> = kept.filter_map(|pod| managed.workload.index_of(pod)).collect();
        let (_, status, run) = parts(managed);
        if status.finished() == 0 {
            status.succeeded = succeeded as u32;
        }
        run.taken = [&status.completed_indexes, &status.failed_indexes]
            .into_iter()
            .flat_map(|text| wire::intervals(text))
            .chain(indexes.into_iter().map(|index| (index, index)))
            .collect();
    }

    pub(in crate::world) fn expire_job(&mut self, id: WorkloadId) {
        if let Some(mut managed) = self.controllers.managed.remove(&id) {
            self.end_job(&mut managed, Ending::Failed);
        }
    }

    /// Returns false once the Job has ended.
    pub(super) fn sync_job(
        &mut self,
        managed: &mut Managed,
        fates: Vec<(PodId, u32, Fate)>,
    ) -> bool {
        let progressed = fates.iter().any(|(.., fate)| matches!(fate, Fate::Succeeded));
        fates.into_iter().for_each(|(pod, index, fate)| self.count_fate(managed, pod, index, fate));
        let live = managed.pods.len() as u32;
        let wanted = managed.workload.wanted();
        let (spec, status, run) = parts(managed);
        let was_over = |r#type| {
            wire::Condition::find(&status.conditions, r#type).is_some_and(wire::Condition::holds)
        };
        let complete = match spec.completions() {
            Some(completions) => status.finished() >= completions,
            None => status.succeeded > 0 && live == 0,
        };
        let ending = if complete || was_over("Complete") {
            Some(Ending::Finished)
        } else {
            (status.failed > spec.backoff_limit.unwrap_or(BACKOFF_LIMIT) || was_over("Failed"))
                .then_some(Ending::Failed)
        };
        let may_create = run.backoff.is_none_or(|(until, _)| until <= self.now);
        if let Some(ending) = ending {
            self.end_job(managed, ending);
            return false;
        }
        if progressed {
            self.publish_job(managed);
        }
        if may_create && live < wanted {
            self.create_job_pods(managed, wanted - live);
        }
        true
    }

    fn count_fate(&mut self, managed: &mut Managed, pod: PodId, index: u32, fate: Fate) {
        let id = managed.id;
        let (spec, status, run) = parts(managed);
        match fate {
            Fate::Succeeded => {
                status.succeeded += 1;
                run.failures_since_success = 0;
                match self.groups.gang_of(&self.pods[pod].pod) {
                    Some(_) => run.succeeded.push(pod),
                    None => self.remove_pod(pod),
                }
            }
            Fate::Interrupted(left) => {
                run.unfinished.insert(index, left);
                status.failed += u32::from(!spec.ignores_disruptions());
                let factor = 2u32.saturating_pow(run.failures_since_success);
                let backoff = LONGEST_BACKOFF.min(FIRST_BACKOFF * factor);
                run.failures_since_success += 1;
                self.cancel_timer(run.backoff);
                run.backoff = Some(self.set_timer(backoff, Timer::BackoffOver(id)));
            }
        }
    }

    fn create_job_pods(&mut self, managed: &mut Managed, count: u32) {
        let fresh = self.script.workloads[managed.id].effort();
        for _ in 0..count {
            let run = parts(managed).2;
            let (index, effort) =
                run.unfinished.pop_first().unwrap_or_else(|| (run.take_index(), fresh));
            self.create_pod(managed, Slot { index, attempt: managed.losses, node: None }, effort);
        }
    }

    fn publish_job(&mut self, managed: &mut Managed) {
        let groups = managed.workload.groups();
        let (spec, status, run) = parts(managed);
        let progress = JobProgress { completions: spec.completions(), finished: status.finished() };
        run.groups = groups.iter().map(|group| (group.kind, group.key.clone())).collect();
        groups.into_iter().for_each(|group| self.apply_group(group, Some(progress)));
    }

    fn end_job(&mut self, managed: &mut Managed, ending: Ending) {
        let run = managed.job.take().expect("only Jobs come here");
        for pod in std::mem::take(&mut managed.pods).into_keys() {
            if self.pods.get(pod).is_some_and(|pod| pod.is_live()) {
                self.stop_pod(pod);
            }
        }
        run.succeeded.into_iter().for_each(|pod| self.remove_pod(pod));
        run.groups.into_iter().for_each(|(kind, key)| self.delete_group(kind, key));
        self.cancel_timer(run.deadline);
        self.cancel_timer(run.backoff);
        self.work.history.stories[run.story].ended = Some((self.now, ending));
    }
}
