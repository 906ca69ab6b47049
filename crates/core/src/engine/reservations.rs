//! The stage of an operation in which its pods' device claims are reserved and made ready.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::claim_writes::ClaimWrites;
use super::claims::{BINDING_TIMEOUT, named_claims};
use super::operations::Stage;
use super::outbox::Task;
use super::pods::Seat;
use super::timers::Timer;
use super::{Engine, PodId, Unit};
use crate::model::{Allotted, Member};
use crate::object::{Key, Name, NodeCharges, Readiness};
use crate::{Action, Outcome, Preparation, Time, Wait};

#[derive(Default)]
pub struct Claims {
    /// Unbound pods of ours, by the claims that they name or have been allotted.
    wanted: BTreeSet<(Key, PodId)>,
    pub writes: ClaimWrites,
    /// What each pod's status says its devices take from the node.
    described: FxHashMap<PodId, Vec<ChargedClaim>>,
    describing: FxHashMap<PodId, Vec<ChargedClaim>>,
    /// Pods kept waiting by the state of devices that their claims already have.
    pub objected: BTreeSet<PodId>,
}

type ChargedClaim = (Name, NodeCharges);

impl Claims {
    pub fn want(&mut self, key: Key, pod: PodId) {
        self.wanted.insert((key, pod));
    }

    pub fn wanting(&self, key: &Key) -> Vec<PodId> {
        self.range(key).collect()
    }

    pub fn is_wanted_by_several(&self, key: &Key) -> bool {
        self.range(key).nth(1).is_some()
    }

    pub fn all_wanting(&self) -> Vec<PodId> {
        self.wanted.iter().map(|(_, pod)| *pod).collect()
    }

    fn range(&self, key: &Key) -> impl Iterator<Item = PodId> {
        let range = (key.clone(), PodId::FIRST)..=(key.clone(), PodId::LAST);
        self.wanted.range(range).map(|(_, pod)| *pod)
    }
}

impl Engine {
    pub(super) fn index_device_claims(&mut self, id: PodId, member: &Member, wanted: bool) {
        for (key, _) in named_claims(member) {
            if wanted {
                self.claims.want(key.clone(), id);
                self.reconcile_unwanted(&key);
            } else {
                self.claims.wanted.remove(&(key, id));
            }
        }
    }

    pub(super) fn forget_device_claims(&mut self, id: PodId) {
        let member = self.pods[id].member.clone();
        self.index_device_claims(id, &member, false);
        if !self.claims.wanted.is_empty() {
            self.claims.wanted.remove(&(self.extended_key(id), id));
        }
        self.claims.described.remove(&id);
        self.claims.describing.remove(&id);
        self.claims.objected.remove(&id);
    }

    /// The member has left its seat, so what was written for it may no longer be wanted.
    pub(super) fn note_unseated(&mut self, id: PodId, member: &Member) {
        let extended = member.claims.as_ref().and_then(|claims| claims.extended.clone());
        extended.into_iter().for_each(|key| _ = self.claims.wanted.remove(&(key, id)));
        for allotted in member.claims.iter().flat_map(|claims| &claims.allotted) {
            let Some(key) = &allotted.claim else { continue };
            // Others may have been waiting for room where its plan had put the claim.
            let is_gone = self.cluster.devices.state(key).is_none_or(|s| s.allocation().is_none());
            if is_gone {
                let others = self.claims.wanting(key).into_iter().filter(|other| *other != id);
                others.for_each(|other| self.touch_pod(other));
            }
            self.reconcile_unwanted(key);
        }
    }

    pub(super) fn allotted(&self, id: PodId) -> &[Allotted] {
        let occupant = self.pods.get(id).and_then(|pod| pod.seat.occupant());
        let claims = occupant.and_then(|id| self.cluster.occupants[id].member.claims.as_ref());
        claims.map_or(&[], |claims| &claims.allotted)
    }

    /// Returns whether the pods must wait for their claims before they are bound.
    pub(super) fn start_reserving(&mut self, pods: &[PodId]) -> bool {
        let mut must_wait = false;
        for id in pods {
            must_wait |= self.device_progress(*id) != Progress::Ready;
            for key in self.allotted(*id).iter().filter_map(|a| a.claim.clone()).collect::<Vec<_>>()
            {
                self.claims.want(key, *id);
            }
        }
        must_wait
    }

    /// Starts the writes of pods whose operation has reached the stage for devices.
    pub(super) fn reserve(&mut self, unit: Unit, pods: &[PodId]) {
        // An adopted claim may need no write, only a timer for its binding conditions.
        self.touched.insert(unit);
        let allotted = pods.iter().flat_map(|pod| self.allotted(*pod));
        let keys: BTreeSet<Key> = allotted.filter_map(|each| each.claim.clone()).collect();
        keys.iter().for_each(|key| self.reconcile_claim(key));
        for id in pods {
            if self.undescribed(*id).is_some() {
                self.outbox.push_urgent(Task::DescribeDevices(*id));
            }
        }
    }

    pub(super) fn device_progress(&self, id: PodId) -> Progress {
        let devices = &self.cluster.devices;
        let mut progress =
            if self.undescribed(id).is_some() { Progress::Writing } else { Progress::Ready };
        for Allotted { claim, allocation, .. } in self.allotted(id) {
            let Some((key, state)) =
                claim.as_ref().and_then(|key| Some((key, devices.state(key)?)))
            else {
                return Progress::Lost;
            };
            let is_intact = state.allocation().is_some_and(|now| now.takes_the_same(allocation))
                && allocation
                    .grants
                    .iter()
                    .all(|grant| devices.inventory.objection(grant).is_none());
            progress = progress.max(match &state.stored {
                _ if !is_intact => Progress::Lost,
                None if self.is_extended(id, key) => Progress::Writing,
                None => Progress::Lost,
                Some(claim) if self.claim_problem(claim).is_some() => Progress::Lost,
                Some(claim) if !claim.consumers.contains(&self.consumer(id, key)) => {
                    Progress::Writing
                }
                Some(_) if self.claims.writes.inherited.contains(key) => Progress::Writing,
                Some(claim) if claim.readiness == Readiness::Ready => Progress::Ready,
                Some(claim) => {
                    let since = claim.allocation.as_ref().and_then(|stored| stored.since);
                    Progress::Waiting(Reverse(
                        since.map_or(Time(i64::MAX), |t| t + BINDING_TIMEOUT),
                    ))
                }
            });
        }
        progress
    }

    pub(super) fn is_extended(&self, id: PodId, key: &Key) -> bool {
        let occupant = self.pods[id].seat.occupant().map(|id| &self.cluster.occupants[id]);
        let claims = occupant.and_then(|occupant| occupant.member.claims.as_ref());
        claims.is_some_and(|claims| claims.extended.as_ref() == Some(key))
    }

    /// The kubelet sizes a pod's cgroups from what its status says that its devices take.
    fn undescribed(&self, id: PodId) -> Option<Vec<ChargedClaim>> {
        let charged = self.allotted(id).iter().filter_map(|each| {
            let charges = self.cluster.devices.inventory.node_charges(&each.allocation);
            Some((each.claim.as_ref().filter(|_| !charges.0.is_empty())?.name.clone(), charges))
        });
        let mut charged: Vec<ChargedClaim> = charged.collect();
        charged.sort_by(|a, b| a.0.cmp(&b.0));
        (charged != self.claims.described.get(&id).map_or(&[][..], |known| known))
            .then_some(charged)
    }

    pub(super) fn description(&mut self, id: PodId) -> Option<Action> {
        let pod = self.pods.get(id).filter(|pod| matches!(pod.seat, Seat::Reserved(_)))?;
        let claims = self.undescribed(id)?;
        self.claims.describing.insert(id, claims.clone());
        Some(Action::DescribeDevices { pod: pod.reference.clone(), claims })
    }

    pub(super) fn finish_description(&mut self, id: PodId, outcome: Outcome) {
        if self.pods.get(id).is_none() {
            return;
        }
        match (outcome, self.claims.describing.remove(&id)) {
            (Outcome::Done, Some(claims)) => drop(self.claims.described.insert(id, claims)),
            (Outcome::Refused(words), _) => self.abandon_devices(id, Wait::Refused(words)),
            _ => self.abandon_devices(id, Wait::Preparing(Preparation::Devices)),
        }
        self.touch_pod(id);
    }

    pub(super) fn abandon_devices(&mut self, id: PodId, wait: Wait) {
        if self.is_reserving(id) {
            let unit = self.unit_of(id);
            self.end_operation(unit);
            self.back_off(id, wait);
            self.touched.insert(unit);
        }
    }

    pub(super) fn is_reserving(&self, id: PodId) -> bool {
        let stage = self.operations.get(&self.unit_of(id)).map(|operation| &operation.stage);
        matches!((self.pods[id].seat, stage), (Seat::Reserved(_), Some(Stage::Devices)))
    }

    /// Evicted pods' devices are free only once the controller manager has released their claims.
    pub(super) fn touch_evictions(&mut self) {
        let evicting = self.operations.iter().filter(|(_, op)| matches!(op.stage, Stage::Evict(_)));
        self.touched.extend(evicting.map(|(unit, _)| *unit));
    }

    /// Whether a claim is still reserved for a pod that has left.
    pub(super) fn is_releasing(&self, (claim, pod): &(Key, Name)) -> bool {
        let mut consumers =
            self.cluster.devices.claim(claim).into_iter().flat_map(|claim| &claim.consumers);
        consumers.any(|consumer| consumer.uid == *pod)
    }

    /// Moves an operation in the stage for devices on, and returns whether that stage is over.
    pub(super) fn advance_devices(&mut self, unit: Unit, pods: &[PodId], is_late: bool) -> bool {
        let is_seated = |pod: &PodId| {
            let pod = self.pods.get(*pod).filter(|pod| pod.is_waiting());
            let seat =
                pod.and_then(|pod| pod.seat.occupant()).map(|id| &self.cluster.occupants[id]);
            seat.is_some_and(|seat| self.cluster.nodes[seat.node].spec.is_some())
        };
        if !pods.iter().all(is_seated) {
            return true;
        }
        let progress: Vec<_> = pods.iter().map(|pod| self.device_progress(*pod)).collect();
        let slowest = progress.iter().copied().max().unwrap_or(Progress::Ready);
        for (pod, progress) in pods.iter().zip(progress) {
            if progress == Progress::Lost || (is_late && progress != Progress::Ready) {
                let wait = self
                    .unusable_device_claim(*pod)
                    .unwrap_or(Wait::Preparing(Preparation::Devices));
                if is_late {
                    self.expire_claims(*pod);
                }
                self.back_off(*pod, wait);
            }
        }
        if let Progress::Waiting(Reverse(timeout)) = slowest
            && timeout < Time(i64::MAX)
        {
            self.timers.set(Timer::Review(unit), timeout);
        }
        matches!(slowest, Progress::Ready | Progress::Lost)
    }
}

/// How far a placed pod's claims are. Later ones are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Ready,
    /// For binding conditions, until this time.
    Waiting(Reverse<Time>),
    Writing,
    /// What it was allotted can no longer be had.
    Lost,
}
