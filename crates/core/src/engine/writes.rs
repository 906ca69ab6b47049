//! Turns urgent tasks into actions, and every outcome into the next step.

use super::gangs::Freshness;
use super::operations::Stage;
use super::outbox::Task;
use super::pods::Seat;
use super::reservations::Progress;
use super::timers::Timer;
use super::{Engine, GangId, PodId, Unit};
use crate::model::VolumeSource;
use crate::object::{GroupKind, Key, Policy};
use crate::time::backoff;
use crate::{Action, ActionId, Notice, Outcome, Preparation, Reference, Wait};

/// With the pauses between them, these last for 25 s.
const MOST_DOUBTED_TRIES: u32 = 8;

impl Engine {
    pub(super) fn send_urgent(&mut self, actions: &mut Vec<(ActionId, Action)>) {
        while let Some(task) = self.outbox.pop_urgent() {
            let action = match &task {
                Task::Bind(pod) => self.binding(*pod),
                _ if self.winding_down => None,
                Task::PrepareVolume(unit, claim) => self.volume_write(*unit, claim),
                Task::WriteClaim(claim) => self.claim_write(claim),
                Task::DescribeDevices(pod) => self.description(*pod),
                Task::RecordHealth(node) => self.health_record(node),
                Task::Evict(pod) => self.eviction(*pod),
                Task::Resize(pod) => self.resize_write(*pod),
                Task::ReadGroup(gang) => self.gangs.get(*gang).and_then(|gang| {
                    Some(Action::ReadGroup { kind: gang.name.declared_by?, key: gang.key.clone() })
                }),
                _ => None,
            };
            match action {
                Some(action) => actions.push((self.outbox.launch(task, None), action)),
                None => self.outbox.clear_failures(&task),
            }
        }
    }

    /// A large gang's last Binding goes well after its decision, so each is checked again.
    fn binding(&mut self, id: PodId) -> Option<Action> {
        let pod = self.pods.get(id)?;
        let Seat::Binding(occupant) = pod.seat else { return None };
        let (node, demand) =
            (&self.cluster.nodes[self.cluster.occupants[occupant].node], &pod.member.demand);
        let allowed = node.spec.as_ref().is_some_and(|spec| demand.rules.rejection(spec).is_none());
        let has_devices = self.device_progress(id) == Progress::Ready;
        if !allowed || !has_devices || node.overcommitted(demand).is_some() || !pod.is_live() {
            self.unseat(id);
            self.touch_pod(id);
            return None;
        }
        let marks = pod.link.as_ref().map_or_default(|link| link.declared.marks);
        Some(Action::Bind {
            pod: pod.reference.clone(),
            node: node.name.clone(),
            marks,
            queue: pod.standing.charged_to.clone(),
        })
    }

    /// `None` if the write is already in place.
    fn volume_write(&self, unit: Unit, key: &Key) -> Option<Action> {
        let Stage::Volumes(claims) = &self.operations.get(&unit)?.stage else { return None };
        let stored = self.cluster.storage.claims.get(key)?;
        let claim = Reference { key: key.clone(), uid: stored.uid.clone() };
        match claims.get(key)?.0.clone() {
            VolumeSource::Existing(volume) => {
                let unclaimed = self.cluster.storage.volumes.get(&volume);
                let version = unclaimed.filter(|volume| volume.claim.is_none())?.version.clone();
                Some(Action::ClaimVolume { volume, version, claim })
            }
            VolumeSource::Provisioned(node) => (stored.selected_node.is_none())
                .then(|| Action::ProvisionVolume { claim, version: stored.version.clone(), node }),
        }
    }

    pub(super) fn finish_action(&mut self, id: ActionId, outcome: Outcome) {
        let Some(outcome) = self.finish_errand(id, outcome) else { return };
        let Some((task, report)) = self.outbox.land(id) else { return };
        if let Some(report) = report {
            return self.finish_report(task, *report, &outcome);
        }
        // Refusing a repeat says nothing of the first try, which the watch may yet show.
        let may_have_landed = matches!((&task, &outcome), (Task::Bind(_), Outcome::Refused(_)))
            && (1..MOST_DOUBTED_TRIES).contains(&self.outbox.failures(&task));
        if may_have_landed || matches!(outcome, Outcome::Uncertain(_)) {
            // The same write again is safe; another could collide with this one landing late.
            let delay = backoff(self.outbox.count_failure(&task));
            return self.timers.set(Timer::Resend(task), self.now + delay);
        }
        self.outbox.clear_failures(&task);
        match (task, outcome) {
            (Task::Bind(pod), outcome) => self.finish_binding(pod, outcome),
            (Task::WriteClaim(claim), outcome) => self.finish_claim_write(&claim, outcome),
            (Task::DescribeDevices(pod), outcome) => self.finish_description(pod, outcome),
            (Task::RecordHealth(node), outcome) => self.finish_health_record(node, &outcome),
            (Task::ReadGroup(gang), outcome) => self.finish_reading(gang, outcome),
            (Task::Resize(pod), outcome) => self.finish_resize(pod, outcome),
            (Task::Evict(pod), Outcome::Refused(_) | Outcome::Stale) => self.reprieve(pod),
            (Task::PrepareVolume(unit, claim), Outcome::Refused(words)) => {
                self.abandon_volume(unit, &claim, Wait::Refused(words));
            }
            (Task::PrepareVolume(unit, claim), Outcome::Stale | Outcome::Gone) => {
                self.abandon_volume(unit, &claim, Wait::Preparing(Preparation::Volumes));
            }
            _ => {}
        }
    }

    fn finish_binding(&mut self, id: PodId, outcome: Outcome) {
        let Some(pod) = self.pods.get_mut(id) else { return };
        let Some(occupant) = pod.seat.occupant() else { return };
        match outcome {
            Outcome::Done => {
                pod.seat = Seat::Bound(occupant);
                self.sync_tenancy(id);
                if self.announce_bindings {
                    let node = &self.cluster.nodes[self.cluster.occupants[occupant].node];
                    self.notify(id, Notice::Scheduled { node: node.name.clone() });
                }
            }
            _ if matches!(pod.seat, Seat::Bound(_)) => {}
            Outcome::Gone => self.remove_pod(id),
            refusal => {
                let words = match refusal {
                    Outcome::Refused(words) => words,
                    _ => "the pod has changed".into(),
                };
                self.unseat(id);
                self.back_off(id, Wait::Refused(words));
            }
        }
    }

    fn finish_reading(&mut self, id: GangId, outcome: Outcome) {
        let Some(gang) = self.gangs.get(id) else { return };
        let terms = |policy: &Policy| match policy {
            Policy::Gang(policy) => Some((policy.min_count, policy.size)),
            _ => None,
        };
        let known = self.gangs.group_of(gang).map(|group| terms(&group.policy));
        let is_job = gang.name.declared_by == Some(GroupKind::Job);
        let current = match &outcome {
            Outcome::Read(group) if !is_job || group.uid == gang.name.run => {
                Some(terms(&group.policy))
            }
            Outcome::Read(_) | Outcome::Gone => None,
            // We may not read it, so the watch is all there is.
            _ => known,
        };
        if gang.name.declared_by.is_some_and(GroupKind::is_workload)
            && known.is_none()
            && matches!(outcome, Outcome::Read(_) | Outcome::Gone)
            && current.is_none()
        {
            self.set_independent(id, true);
        }
        self.gangs[id].freshness = match current == known {
            true => Freshness::Confirmed,
            false => Freshness::Doubtful { first_joined: self.now, last_joined: self.now },
        };
        self.touched.insert(Unit::Gang(id));
    }
}
