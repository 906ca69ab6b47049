//! Carries out the engine's actions. Each takes time, checks its preconditions and may fail.

use std::collections::VecDeque;

use fastrand::Rng;
use windlass_core::object::{GroupCondition, Marks};
use windlass_core::{Action, ActionId, Event, Outcome, Reference, Time};

use super::World;
use super::pods::PodId;
use crate::script::{Script, random_stream};

pub struct ApiServer {
    /// All take equally long, so they are in order of their answers.
    requests: VecDeque<(Time, ActionId, Action)>,
    rng: Rng,
}

impl ApiServer {
    pub fn new(script: &Script) -> Self {
        Self { requests: VecDeque::new(), rng: random_stream(script.seed, "api errors") }
    }

    pub fn next_answer(&self) -> Option<Time> {
        self.requests.front().map(|(time, ..)| *time)
    }
}

impl World<'_> {
    pub(super) fn send_request(&mut self, id: ActionId, action: Action) {
        self.api_server.requests.push_back((self.now + self.script.delays.api.0, id, action));
    }

    pub(super) fn answer_requests(&mut self) {
        let now = self.now;
        while let Some((_, id, action)) =
            self.api_server.requests.pop_front_if(|(due, ..)| *due <= now)
        {
            let fails = self.api_server.rng.f64() < self.script.api_error_rate;
            let takes_effect = !fails || self.api_server.rng.bool();
            let outcome = takes_effect.then(|| self.carry_out(action).unwrap_or(Outcome::Gone));
            let outcome = outcome.filter(|_| !fails);
            let outcome =
                outcome.unwrap_or_else(|| Outcome::Uncertain("the request timed out".into()));
            self.engine.handle(now, Event::Finished(id, outcome));
        }
    }

    /// `None` if the object is gone.
    fn carry_out(&mut self, action: Action) -> Option<Outcome> {
        match action {
            Action::Bind { pod, node, marks, queue } => {
                let id = self.pods.find(&pod)?;
                if self.pods[id].pod.node.is_none() {
                    self.last_change = self.now;
                    let is_too_late = self.nodes.has_no_machine(&node);
                    let pod = &mut self.pods[id].pod;
                    (pod.node, pod.nominated_node) = (Some(node), None);
                    (pod.standing.started, pod.standing.charged_to) = (Some(self.now), queue);
                    self.charge_node_for_devices(id);
                    self.mark(id, marks);
                    self.admit_pod(id);
                    self.publish_pod(id);
                    if is_too_late {
                        self.kill_pod(id);
                    }
                }
            }
            Action::ClaimVolume { volume, version, claim } => {
                return self.claim_volume(&volume, &version, claim);
            }
            Action::ProvisionVolume { claim, version, node } => {
                return self.select_node(&claim, &version, node);
            }
            Action::Evict { pod, beneficiary, cause } => {
                let id = self.pods.find(&pod)?;
                if self.pods[id].is_live() {
                    if !cause.overrides_budgets()
                        && let Some(objection) = self.objection_to_evicting(id)
                    {
                        return Some(Outcome::Refused(objection));
                    }
                    self.last_change = self.now;
                    self.work.history.evictions.push((pod.key, beneficiary));
                    self.stop_pod(id);
                }
            }
            Action::Resize { pod, version, containers } => {
                return self.resize_pod(&pod, &version, &containers);
            }
            Action::Mark { pod, marks } => {
                let id = self.pods.find(&pod)?;
                self.mark(id, marks);
                self.publish_pod(id);
            }
            Action::ReadGroup { kind, key } => {
                return Some(Outcome::Read(Box::new(self.groups.get(kind, &key)?.clone())));
            }
            Action::ReportWait { pod, version, wait, nominated, .. } => {
                let id = self.pods.find(&pod)?;
                if self.pods[id].pod.version != version {
                    return Some(Outcome::Stale);
                }
                let pod = &mut self.pods[id].pod;
                (pod.reported, pod.nominated_node) = (Some(wait.to_string().into()), nominated);
                self.change_wait(id, Some(wait));
                self.publish_pod(id);
            }
            Action::ReportGroup { kind, group: Reference { key, uid }, wait } => {
                let condition = wait.map(|wait| GroupCondition::Waiting(wait.to_string().into()));
                let group = self.groups.get(kind, &key).filter(|group| group.uid == uid)?;
                let mut group = group.clone();
                group.condition = condition.or(Some(GroupCondition::Scheduled));
                self.write_group_status(group);
            }
            Action::Nodes(action) => return self.carry_out_on_nodes(action),
            Action::WriteClaim(write) => return self.write_claim(&write),
            Action::RecordHealth { node, to, .. } => self.record_health(&node, to)?,
            Action::DescribeDevices { pod, claims } => {
                let id = self.pods.find(&pod)?;
                self.pods[id].described = claims;
            }
            // Nothing in this world reads these.
            Action::Notify { .. }
            | Action::Admit { .. }
            | Action::ReportQueue { .. }
            | Action::ReportDisruption { .. } => {}
        }
        Some(Outcome::Done)
    }

    fn mark(&mut self, id: PodId, marks: Marks) {
        if let Some(membership) = &mut self.pods[id].pod.membership {
            let old = &mut membership.marks;
            old.started_with = marks.started_with.or(old.started_with);
            old.deleted_successes = marks.deleted_successes.or(old.deleted_successes);
        }
    }
}
