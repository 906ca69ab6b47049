//! Writes device claims. Each claim has at most one write under way, worked out afresh from what
//! is stored and what operations want, so a conflict or a restart needs no special case. What is
//! stored for our unbound pods and wanted by no operation is adopted by their next attempt, or
//! else given back.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::claims::{BINDING_TIMEOUT, named_claims};
use super::operations::Stage;
use super::outbox::Task;
use super::pods::Seat;
use super::timers::{Timer, backoff};
use super::{Engine, PodId, Unit};
use crate::model::{Allotted, Member};
use crate::object::{ConsumerKind, DeviceClaim, Key, Kind, Name, NodeCharges, Readiness};
use crate::{Action, ClaimWrite, Outcome, Preparation, Reference, Time, Wait};

/// How long an allocation waits for its pod's next attempt before it is given back.
const ADOPTION: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Claims {
    /// Unbound pods of ours, by the claims that they name or have been allotted.
    wanted: BTreeSet<(Key, PodId)>,
    /// Queued writes, each with what was sent if its outcome is not known yet.
    writes: FxHashMap<Key, Option<ClaimWrite>>,
    /// When each allocation that no operation wants is given back.
    expiries: FxHashMap<Key, Time>,
    /// Claims that a reply has told us of before the watch, with their versions.
    ahead: FxHashMap<Key, u64>,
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

    pub fn is_writing(&self, key: &Key) -> bool {
        self.writes.contains_key(key)
    }

    /// False for a watch event that a reply has overtaken.
    pub fn is_news(&mut self, key: &Key, claim: Option<&DeviceClaim>) -> bool {
        let version = claim.and_then(|claim| claim.version.parse::<u64>().ok());
        let known = self.ahead.get(key).copied();
        let order = version.zip(known).map(|(version, known)| version.cmp(&known));
        if order.is_none_or(|order| order.is_ge()) {
            self.ahead.remove(key);
        }
        order.is_none_or(|order| order.is_gt())
    }

    /// A fresh list is at least as new as every reply so far.
    pub fn start_list(&mut self) {
        self.ahead.clear();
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

    /// Nothing is decided during a list, so every claim is looked at once the last one ends.
    pub(super) fn reconcile_all_claims(&mut self) {
        let keys = self.cluster.devices.claims().map(|claim| claim.key.clone());
        for key in keys.collect::<BTreeSet<_>>() {
            self.audit_claim(&key);
            self.reconcile_claim(&key);
        }
    }

    fn allotted(&self, id: PodId) -> &[Allotted] {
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

    fn is_extended(&self, id: PodId, key: &Key) -> bool {
        let occupant = self.pods[id].seat.occupant().map(|id| &self.cluster.occupants[id]);
        let claims = occupant.and_then(|occupant| occupant.member.claims.as_ref());
        claims.is_some_and(|claims| claims.extended.as_ref() == Some(key))
    }

    /// Gives the pod's allocations back at once rather than let its next attempt adopt them.
    pub(super) fn expire_claims(&mut self, id: PodId) {
        for key in self.allotted(id).iter().filter_map(|a| a.claim.clone()).collect::<Vec<_>>() {
            self.claims.expiries.insert(key, self.now);
        }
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

    fn abandon_devices(&mut self, id: PodId, wait: Wait) {
        if self.is_reserving(id) {
            let unit = self.unit_of(id);
            self.end_operation(unit);
            self.back_off(id, wait);
            self.touched.insert(unit);
        }
    }

    fn is_reserving(&self, id: PodId) -> bool {
        let stage = self.operations.get(&self.unit_of(id)).map(|operation| &operation.stage);
        matches!((self.pods[id].seat, stage), (Seat::Reserved(_), Some(Stage::Devices)))
    }

    /// Skips the work of [`Self::reconcile_claim`] where nothing can be left to give back.
    fn reconcile_unwanted(&mut self, key: &Key) {
        let claim = self.cluster.devices.claim(key);
        if claim.is_some_and(|claim| claim.allocation.is_some() || claim.extended_for.is_some()) {
            self.timers.set(Timer::Claim(key.clone()), self.now);
        }
    }

    pub(super) fn reconcile_claim(&mut self, key: &Key) {
        if !self.lists.is_empty() || self.claims.is_writing(key) {
            return;
        }
        let timer = Timer::Claim(key.clone());
        if self.surplus(key).is_none() {
            self.claims.expiries.remove(key);
            self.timers.cancel(&timer);
        } else {
            let claim = self.cluster.devices.claim(key);
            let is_useless =
                claim.is_some_and(|c| c.allocation.is_none() || self.claim_problem(c).is_some());
            let latest = if is_useless { self.now } else { self.now + ADOPTION };
            let expiry = *self.claims.expiries.entry(key.clone()).or_insert(latest);
            if expiry > self.now {
                self.timers.set(timer, expiry);
            }
        }
        if self.next_write(key).is_some() {
            self.claims.writes.insert(key.clone(), None);
            self.outbox.push_urgent(Task::WriteClaim(key.clone()));
        }
    }

    fn next_write(&self, key: &Key) -> Option<ClaimWrite> {
        let is_due = self.claims.expiries.get(key).is_some_and(|expiry| *expiry <= self.now);
        self.reservation(key).or_else(|| self.surplus(key).filter(|_| is_due))
    }

    /// The next step towards reserving the claim for the pods that operations have placed.
    fn reservation(&self, key: &Key) -> Option<ClaimWrite> {
        let state = self.cluster.devices.state(key).filter(|state| state.planners > 0)?;
        let mut pods = self.claims.wanting(key);
        pods.retain(|pod| self.is_reserving(*pod) && self.device_progress(*pod) != Progress::Lost);
        let first = *pods.first()?;
        let Some(claim) = &state.stored else {
            let occupant = &self.cluster.occupants[self.pods[first].seat.occupant()?];
            let extended = &occupant.member.demand.needs.as_ref()?.extended;
            let backed =
                extended.iter().filter(|each| self.cluster.nodes[occupant.node].is_backed(&each.0));
            let classes = backed.map(|(resource, class, _)| (resource.name.clone(), class.clone()));
            let pod = self.pods[first].reference.clone();
            return Some(ClaimWrite::Create {
                claim: key.clone(),
                pod,
                classes: classes.collect(),
            });
        };
        let mut consumers: Vec<_> = pods.iter().map(|pod| self.consumer(*pod, key)).collect();
        consumers.retain(|consumer| !claim.consumers.contains(consumer));
        consumers.dedup();
        let (version, reference) = (claim.version.clone(), reference(claim));
        let allocation = match (&claim.allocation, claim.protected) {
            (Some(_), _) if consumers.is_empty() => return None,
            (Some(_), _) => None,
            (None, false) => return Some(ClaimWrite::Protect { claim: reference, version }),
            (None, true) => {
                let mut allocation = (**state.planned.as_ref()?).clone();
                allocation.since = Some(self.now);
                if claim.extended_for.is_some() && self.is_extended(first, key) {
                    allocation.share_out(&claim.spec);
                }
                Some(Arc::new(allocation))
            }
        };
        Some(ClaimWrite::Reserve { claim: reference, version, allocation, consumers })
    }

    /// The write that gives back what the claim holds for unbound pods of ours that have no seat.
    fn surplus(&self, key: &Key) -> Option<ClaimWrite> {
        let state = self.cluster.devices.state(key)?;
        let claim = state.stored.as_ref().filter(|claim| !claim.deleting)?;
        let mut idle = self.pods_wanting_claim(key);
        idle.retain(|pod| self.pods[*pod].seat == Seat::None);
        let (first, version) = (*idle.first()?, claim.version.clone());
        if claim.extended_for.is_some()
            && claim.owner.as_ref() == Some(&self.pods[first].reference.uid)
        {
            return Some(ClaimWrite::Delete { claim: reference(claim), version });
        }
        claim.allocation.as_ref()?;
        let mut consumers: Vec<_> = idle.iter().map(|pod| self.consumer(*pod, key)).collect();
        // A group keeps its claim once any member has been bound.
        let members =
            self.pods[first].gang().into_iter().flat_map(|gang| &self.gangs[gang].members);
        let has_started = || {
            members.clone().any(|pod| {
                self.pods[*pod].seat != Seat::None || self.pods[*pod].phase.is_terminal()
            })
        };
        consumers.dedup();
        consumers.retain(|each| {
            claim.consumers.contains(each) && !(each.kind == ConsumerKind::Group && has_started())
        });
        let is_last = claim.consumers.iter().all(|each| consumers.contains(each));
        // Without the finalizer, no scheduler made the allocation, so it is not ours to clear.
        let deallocate = is_last && claim.protected && state.planners == 0;
        (deallocate || !consumers.is_empty()).then(|| ClaimWrite::Release {
            claim: reference(claim),
            version,
            consumers,
            deallocate,
        })
    }

    /// A write whose outcome is unknown is repeated, and its devices stay taken until it is known.
    pub(super) fn claim_write(&mut self, key: &Key) -> Option<Action> {
        let Some(write) = self.claims.writes.remove(key)?.or_else(|| self.next_write(key)) else {
            self.pods_wanting_claim(key).into_iter().for_each(|pod| self.touch_pod(pod));
            return None;
        };
        if let ClaimWrite::Reserve { allocation: Some(allocation), .. } = &write {
            self.cluster.set_sent(key, Some(allocation.clone()));
        }
        self.claims.writes.insert(key.clone(), Some(write.clone()));
        Some(Action::WriteClaim(write))
    }

    pub(super) fn finish_claim_write(&mut self, key: &Key, outcome: Outcome) {
        let Some(Some(write)) = self.claims.writes.get(key).cloned() else { return };
        let known = self.cluster.devices.claim(key);
        let number = |claim: &DeviceClaim| claim.version.parse::<u64>().ok();
        let mut refusal = None;
        match outcome {
            Outcome::Claim(claim) => {
                let is_newer = known.map_or(matches!(write, ClaimWrite::Create { .. }), |known| {
                    known.uid == claim.uid && number(known).is_none_or(|n| Some(n) < number(&claim))
                });
                if is_newer {
                    self.claims.ahead.extend(number(&claim).map(|version| (key.clone(), version)));
                    if let Some(unconfirmed) = self.lists.get_mut(&Kind::DeviceClaim) {
                        unconfirmed.remove(key);
                    }
                    self.change_claim(key, Some(*claim));
                }
            }
            Outcome::Refused(words) => refusal = Some(Wait::Refused(words)),
            // It stays until the watch says so, because a namesake may follow.
            _ => match known
                .filter(|known| write.target().is_some_and(|(claim, _)| claim.uid == known.uid))
            {
                Some(known) => {
                    self.change_claim(key, Some(DeviceClaim { deleting: true, ..known.clone() }))
                }
                None => refusal = Some(Wait::Preparing(Preparation::Devices)),
            },
        }
        let touched = self.cluster.set_sent(key, None);
        self.note_devices(&touched);
        self.claims.writes.remove(key);
        for pod in self.pods_wanting_claim(key) {
            refusal.iter().for_each(|wait| self.abandon_devices(pod, wait.clone()));
            self.touch_pod(pod);
        }
        if refusal.is_some()
            && matches!(write, ClaimWrite::Release { .. } | ClaimWrite::Delete { .. })
        {
            self.claims.expiries.insert(key.clone(), self.now + backoff(u32::MAX));
        }
        self.reconcile_claim(key);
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

fn reference(claim: &DeviceClaim) -> Reference {
    Reference { key: claim.key.clone(), uid: claim.uid.clone() }
}
