//! A pod's life on its node: it starts, then finishes, is stopped or is killed.

use windlass_core::object::Phase;

use super::pods::PodId;
use super::work::Effort;
use super::{Timer, World};
use crate::history::Ending;

pub enum Fate {
    Succeeded,
    /// With the work that is left.
    Interrupted(Effort),
}

impl World<'_> {
    /// The pod has just been given a node, or came with one.
    pub(super) fn admit_pod(&mut self, id: PodId) {
        self.change_wait(id, None);
        self.enter_node(id);
        self.use_claims(id);
        let pod = &mut self.pods[id];
        pod.pod.reported = None;
        if !pod.is_live() {
            return;
        }
        let gpus = pod.gpus + self.bear_claims(id);
        self.work.bind(self.now, id, gpus);
        match self.pods[id].pod.phase {
            Phase::Running => self.work.start(self.now, id),
            _ => self.await_start(id),
        }
    }

    pub(super) fn await_start(&mut self, id: PodId) {
        self.set_timer(self.script.delays.pod_start.0 + self.load_time(id), Timer::PodStarted(id));
    }

    pub(super) fn start_pod(&mut self, id: PodId) {
        let Some(pod) = self.pods.get(id) else { return };
        if !pod.is_live() || pod.pod.phase != Phase::Pending || self.nodes.is_down(&pod.pod) {
            return;
        }
        if let Some(controller) = pod.controller {
            self.controllers.wake(controller);
        }
        self.work.start(self.now, id);
        self.pods[id].pod.phase = Phase::Running;
        self.publish_pod(id);
        self.report_health(id);
    }

    pub(super) fn finish_pod(&mut self, id: PodId) {
        self.work.succeed(self.now, id);
        self.leave_node(id);
        self.pods[id].pod.phase = Phase::Succeeded { finished: Some(self.now) };
        self.publish_pod(id);
        if self.pods[id].pod.shape.claims.is_some() {
            self.release_claims(id, &self.pods[id].pod.clone());
        }
        self.report_fate(id, Fate::Succeeded);
    }

    /// A live pod is evicted or deleted. It keeps its room until it has stopped.
    pub(super) fn stop_pod(&mut self, id: PodId) {
        self.interrupt(id);
        self.pods[id].pod.terminating = true;
        if self.pods[id].pod.node.is_none() {
            return self.remove_pod(id);
        }
        self.publish_pod(id);
        self.await_stop(id);
    }

    pub(super) fn await_stop(&mut self, id: PodId) {
        self.set_timer(self.script.delays.pod_stop.0, Timer::PodStopped(id));
    }

    /// The pod goes down with its node.
    pub(super) fn kill_pod(&mut self, id: PodId) {
        if self.pods[id].is_live() {
            self.interrupt(id);
        }
        self.pods[id].pod.phase = Phase::Failed;
        self.publish_pod(id);
        self.remove_pod(id);
    }

    /// It is left Failed, unless it was being deleted or its controller needs its place.
    pub(super) fn shut_down_pod(&mut self, id: PodId) {
        let pod = &self.pods[id].pod;
        let is_ordinal =
            pod.owner.as_ref().is_some_and(|it| it.workload.starts_with("StatefulSet/"));
        if pod.terminating || pod.standing.part_of_node || is_ordinal {
            return self.kill_pod(id);
        }
        self.interrupt(id);
        self.leave_node(id);
        let pod = &mut self.pods[id].pod;
        (pod.phase, pod.mooring.is_remnant) = (Phase::Failed, pod.owner.is_some());
        self.publish_pod(id);
        self.release_claims(id, &self.pods[id].pod.clone());
    }

    fn interrupt(&mut self, id: PodId) {
        let left = self.work.interrupt(self.now, id);
        self.report_fate(id, Fate::Interrupted(left));
    }

    fn report_fate(&mut self, id: PodId, fate: Fate) {
        let pod = &self.pods[id];
        let story = &mut self.work.history.stories[pod.story];
        if !story.is_job && !story.has_pods() {
            let ending = match fate {
                Fate::Succeeded => Ending::Finished,
                Fate::Interrupted(_) => Ending::Failed,
            };
            story.ended = Some((self.now, ending));
        }
        if let Some(controller) = pod.controller {
            self.controllers.tell(controller, id, fate);
        }
    }
}
