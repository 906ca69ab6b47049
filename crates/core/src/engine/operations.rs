//! Carries a committed trial through its stages: evict and wait, prepare volumes, then devices, then
//! bind. A stage that waited ends by fitting the unit again, which is the recheck.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::gangs::Progress;
use super::outbox::Task;
use super::pods::{PodState, Seat};
use super::review::Bid;
use super::timers::Timer;
use super::{Engine, PodId, Unit};
use crate::model::VolumeSource;
use crate::object::{Consumer, DeviceClaim, Key, Name};
use crate::placement::{Effort, Placement};
use crate::{Preparation, Time, Wait};

/// As upstream allows for volumes.
const STAGE_LIMIT: Duration = Duration::from_secs(600);

pub struct Operation {
    pub stage: Stage,
    deadline: Time,
    /// The unit's own pods.
    pods: Vec<PodId>,
}

pub enum Stage {
    Evict(Evictions),
    /// The claims that are not bound yet, each with its source and a pod that needs it.
    Volumes(BTreeMap<Key, (VolumeSource, PodId)>),
    /// Device claims are being written, or their devices are not ready yet.
    Devices,
}

pub struct Evictions {
    remaining: BTreeSet<PodId>,
    /// The device claims of the victims that have left, each with its pod's UID.
    releasing: Vec<(Key, Name)>,
}

impl Engine {
    pub(super) fn start_operation(&mut self, unit: Unit, bid: &Bid, placements: &[Placement]) {
        let (mut pods, mut claims) = (Vec::new(), BTreeMap::new());
        for Placement { applicant, occupant } in placements {
            let Some(id) = bid.pods[*applicant] else {
                // Once the gang has started, its review holds this room for the later stage.
                self.cluster.remove(*occupant);
                continue;
            };
            let (pod, queue) = (&mut self.pods[id], &self.queues.tree[bid.ticket.queue].name);
            pod.standing.charged_to = self.queues.tree.is_active().then(|| queue.clone());
            (pod.seat, pod.standing.started) = (Seat::Reserved(*occupant), Some(self.now));
            self.sync_tenancy(id);
            self.release_heirs_room(id);
            let occupant = &self.cluster.occupants[*occupant];
            self.backlog.note_arrival(&occupant.member);
            let plan = occupant.volumes.iter().cloned();
            claims.extend(plan.map(|(claim, source)| (claim, (source, id))));
            pods.push(id);
        }
        if claims.is_empty() && self.start_reserving(&pods) {
            self.begin(unit, Stage::Devices, pods.clone(), Preparation::Devices);
            return self.reserve(unit, &pods);
        }
        if claims.is_empty() {
            return self.start_binding(unit, bid, &pods);
        }
        for claim in claims.keys() {
            self.outbox.push_urgent(Task::PrepareVolume(unit, claim.clone()));
        }
        self.begin(unit, Stage::Volumes(claims), pods, Preparation::Volumes);
    }

    fn start_binding(&mut self, unit: Unit, bid: &Bid, pods: &[PodId]) {
        for id in pods {
            let pod = &mut self.pods[*id];
            let Seat::Reserved(occupant) = pod.seat else { continue };
            (pod.seat, pod.wait, pod.nomination) = (Seat::Binding(occupant), None, None);
            if let Some(link) = &mut pod.link {
                link.declared.marks.started_with = bid.min_count;
            }
            self.outbox.cancel_report(&Task::ReportWait(*id));
            self.outbox.push_urgent(Task::Bind(*id));
        }
        if let Unit::Gang(gang) = unit {
            self.set_progress(gang, Progress::Started);
            // Its shortage is over, and members that found no room need a reason.
            self.touched.insert(unit);
        }
    }

    pub(super) fn await_evictions(
        &mut self,
        unit: Unit,
        bid: &Bid,
        remaining: BTreeSet<PodId>,
        nominations: Vec<(PodId, Name)>,
    ) {
        self.awaited.extend(remaining.iter().map(|pod| (*pod, unit)));
        let stage = Stage::Evict(Evictions { remaining, releasing: Vec::new() });
        self.begin(unit, stage, bid.real_pods(), Preparation::Evictions);
        for (pod, node) in nominations {
            self.nominate(pod, node);
        }
    }

    fn begin(&mut self, unit: Unit, stage: Stage, pods: Vec<PodId>, preparation: Preparation) {
        let wait = Arc::new(Wait::Preparing(preparation));
        pods.iter().for_each(|pod| self.set_wait(*pod, &wait));
        let deadline = self.now + STAGE_LIMIT;
        self.timers.set(Timer::Deadline(unit), deadline);
        self.operations.insert(unit, Operation { stage, deadline, pods });
        if let Unit::Gang(gang) = unit {
            self.stay_release(gang);
        }
    }

    pub(super) fn advance(&mut self, unit: Unit) {
        let Some(operation) = self.operations.get_mut(&unit) else { return };
        let is_late = self.now >= operation.deadline;
        let is_waiting = |pod: &PodId| self.pods.get(*pod).is_some_and(|pod| pod.is_waiting());
        let (mut overdue, mut stuck) = (Vec::new(), Vec::new());
        let is_over = match &mut operation.stage {
            Stage::Evict(evictions) => {
                overdue.extend(evictions.remaining.iter().filter(|_| is_late));
                let releasing = evictions.remaining.is_empty().then(|| evictions.releasing.clone());
                releasing.is_some_and(|claims| !claims.iter().any(|claim| self.is_releasing(claim)))
            }
            Stage::Devices => {
                let pods = operation.pods.clone();
                self.advance_devices(unit, &pods, is_late)
            }
            Stage::Volumes(claims) => {
                let storage = &self.cluster.storage;
                let bound =
                    |key: &Key| storage.claims.get(key).and_then(|c| storage.bound_volume(c));
                claims.retain(|key, _| bound(key).is_none());
                let failed = claims
                    .iter()
                    .filter(|(key, (source, _))| is_late || !storage.can_still_supply(key, source));
                stuck.extend(failed.map(|(_, (_, pod))| *pod));
                let has_node = |pod: &PodId| {
                    let seat =
                        self.pods[*pod].seat.occupant().map(|id| &self.cluster.occupants[id]);
                    seat.is_some_and(|seat| self.cluster.nodes[seat.node].spec.is_some())
                };
                let intact = operation.pods.iter().all(|pod| is_waiting(pod) && has_node(pod));
                claims.is_empty() || !stuck.is_empty() || !intact
            }
        };
        if is_over || is_late {
            self.end_operation(unit);
            overdue.into_iter().for_each(|pod| self.give_up_on(pod));
            stuck
                .into_iter()
                .for_each(|pod| self.back_off(pod, Wait::Preparing(Preparation::Volumes)));
            // At once, so that nobody takes the room in between.
            self.attempt(unit, Effort::Quick);
        }
    }

    /// Undoes the current stage. The unit keeps its hold, and its pods remember their nodes.
    pub(super) fn end_operation(&mut self, unit: Unit) {
        let Some(operation) = self.operations.remove(&unit) else { return };
        self.timers.cancel(&Timer::Deadline(unit));
        for id in operation.pods {
            let Some(pod) = self.pods.get_mut(id) else { continue };
            let Seat::Reserved(occupant) = pod.seat else { continue };
            let node = self.cluster.occupants[occupant].node;
            pod.favourite = Some(self.cluster.nodes[node].name.clone());
            self.unseat(id);
        }
        if let Stage::Evict(evictions) = operation.stage {
            for pod in evictions.remaining {
                self.awaited.remove(&(pod, unit));
            }
        }
    }

    /// Whether all of the claim's consumers are victims. A successor that joined it would keep
    /// the devices that they were evicted for.
    pub(super) fn is_being_vacated(&self, claim: &DeviceClaim) -> bool {
        let is_victim = |consumer: &Consumer| match self.pod_of(&claim.key, consumer) {
            Some(pod) => {
                self.pods[pod].doom.as_ref().is_some_and(|doom| doom.cause.is_preemption())
            }
            None => self.operations.values().any(|operation| {
                let entry = (claim.key.clone(), consumer.uid.clone());
                matches!(&operation.stage, Stage::Evict(it) if it.releasing.contains(&entry))
            }),
        };
        !claim.consumers.is_empty() && claim.consumers.iter().all(is_victim)
    }

    /// The pod has left its node, or its eviction was refused.
    pub(super) fn stop_awaiting(&mut self, pod: PodId) {
        let from = self.awaited.range((pod, Unit::Pod(PodId::FIRST))..);
        for entry in from.take_while(|(awaited, _)| *awaited == pod).copied().collect::<Vec<_>>() {
            self.awaited.remove(&entry);
            let Some(Stage::Evict(evictions)) =
                self.operations.get_mut(&entry.1).map(|op| &mut op.stage)
            else {
                continue;
            };
            evictions.remaining.remove(&pod);
            if let Some(PodState { seat: Seat::None, member, reference, .. }) = self.pods.get(pod) {
                let claims = member.claim_keys().into_iter();
                evictions.releasing.extend(claims.map(|key| (key, reference.uid.clone())));
            }
            self.touched.insert(entry.1);
        }
    }

    /// Gives up a claim's volume: its write was refused, or its provisioner asked for another node.
    pub(super) fn abandon_volume(&mut self, unit: Unit, claim: &Key, wait: Wait) {
        let Some(Stage::Volumes(claims)) = self.operations.get(&unit).map(|op| &op.stage) else {
            return;
        };
        if let Some((_, pod)) = claims.get(claim).cloned() {
            self.end_operation(unit);
            self.back_off(pod, wait);
            self.touched.insert(unit);
        }
    }
}
