//! What the engine remembers of each pod, and how a pod's events change the model.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::evictions::Doom;
use super::holds::{Hold, Holder, Purpose};
use super::outbox::Task;
use super::tenancy::Stake;
use super::timers::Timer;
use super::{Engine, GangId, Unit};
use crate::intern::{Interned, Interner};
use crate::model::{Identity, Member, Occupant, OccupantId, Presence};
use crate::object::{
    GroupKind, Key, Membership, Mooring, Name, Owner, Phase, Pod, Problem, Standing,
};
use crate::queues::QueueId;
use crate::time::backoff;
use crate::{Reference, Time, Wait};

/// Never reused, and in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(u64);

impl PodId {
    pub const FIRST: Self = Self(0);
    pub const LAST: Self = Self(u64::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    None,
    /// Its operation is getting volumes or devices ready.
    Reserved(OccupantId),
    /// Its Binding is decided, and perhaps sent.
    Binding(OccupantId),
    /// The API server has said so, in a reply or on the watch.
    Bound(OccupantId),
}

impl Seat {
    pub fn occupant(self) -> Option<OccupantId> {
        match self {
            Self::None => None,
            Self::Reserved(id) | Self::Binding(id) | Self::Bound(id) => Some(id),
        }
    }
}

pub struct PodState {
    pub reference: Reference,
    pub version: Name,
    pub created: Time,
    pub ours: bool,
    pub priority: i32,
    pub member: Member,
    pub problem: Option<Problem>,
    pub link: Option<Box<Link>>,
    pub owner: Option<Interned<Owner>>,
    pub phase: Phase,
    pub gated: bool,
    pub terminating: bool,
    pub protected: bool,
    pub seat: Seat,
    pub standing: Standing,
    pub mooring: Mooring,
    /// We have decided to evict it.
    pub doom: Option<Box<Doom>>,
    /// The node on which its volumes or devices were prepared.
    pub favourite: Option<Name>,
    /// The node in its status, and the one that should be there.
    pub nominated: Option<Name>,
    pub nomination: Option<Name>,
    pub wait: Option<Arc<Wait>>,
    pub reported: Option<Name>,
    /// Writes for it that have failed in a row.
    pub failures: u32,
    pub backing_off: bool,
}

pub struct Link {
    pub gang: GangId,
    pub declared: Membership,
    /// The copy of a split role that it is in.
    pub cast: Option<Name>,
    /// When it succeeded.
    pub finished: Time,
    /// It succeeded in the gang's current run.
    pub credited: bool,
    pub stake: Option<Arc<Stake>>,
}

impl PodState {
    pub fn is_live(&self) -> bool {
        !self.terminating && !self.phase.is_terminal()
    }

    pub fn is_unbound(&self) -> bool {
        self.ours && self.is_live() && !matches!(self.seat, Seat::Bound(_))
    }

    pub fn is_running(&self) -> bool {
        self.is_live()
            && self.doom.is_none()
            && matches!(self.seat, Seat::Binding(_) | Seat::Bound(_))
    }

    pub fn is_waiting(&self) -> bool {
        self.ours && self.is_live() && matches!(self.seat, Seat::None | Seat::Reserved(_))
    }

    pub fn gang(&self) -> Option<GangId> {
        self.link.as_ref().map(|link| link.gang)
    }

    /// Under a composite, each PodGroup is a role.
    pub fn role(&self) -> Option<&Name> {
        let Link { declared, cast, .. } = self.link.as_deref()?;
        let is_native = declared.gang.declared_by == Some(GroupKind::Native);
        cast.as_ref().or(declared.role.as_ref()).or(is_native.then_some(&declared.gang.name))
    }

    /// Everything whose change is a reason to decide again.
    fn decisive(&self) -> impl PartialEq + use<> {
        let link = self.link.as_ref().map(|link| {
            (link.gang, Membership { marks: Default::default(), ..link.declared.clone() })
        });
        let standing = Standing { charged_to: None, started: None, ..self.standing.clone() };
        let state =
            (self.is_running(), self.terminating, self.phase.is_terminal(), self.gated, standing);
        (self.member.clone(), self.problem.clone(), self.owner.clone(), self.protected, link, state)
    }
}

#[derive(Default)]
pub struct Pods {
    states: FxHashMap<PodId, Box<PodState>>,
    ids: FxHashMap<Key, PodId>,
    /// Unbound pods of ours, by the claims that they mount.
    by_claim: BTreeSet<(Key, PodId)>,
    owners: Interner<Owner>,
    last_id: u64,
}

impl Index<PodId> for Pods {
    type Output = PodState;

    fn index(&self, id: PodId) -> &PodState {
        &self.states[&id]
    }
}

impl IndexMut<PodId> for Pods {
    fn index_mut(&mut self, id: PodId) -> &mut PodState {
        self.get_mut(id).expect("the pod is known")
    }
}

impl Pods {
    pub fn get(&self, id: PodId) -> Option<&PodState> {
        self.states.get(&id).map(|pod| &**pod)
    }

    pub fn get_mut(&mut self, id: PodId) -> Option<&mut PodState> {
        self.states.get_mut(&id).map(|pod| &mut **pod)
    }

    pub fn find(&self, key: &Key) -> Option<PodId> {
        self.ids.get(key).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &PodState> {
        self.states.values().map(|pod| &**pod)
    }

    /// In no order.
    pub fn entries(&self) -> impl Iterator<Item = (PodId, &PodState)> {
        self.states.iter().map(|(id, pod)| (*id, &**pod))
    }

    pub fn ids(&self) -> Vec<PodId> {
        let mut ids: Vec<_> = self.states.keys().copied().collect();
        ids.sort();
        ids
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn wanting(&self, claim: &Key) -> Vec<PodId> {
        let range = (claim.clone(), PodId::FIRST)..=(claim.clone(), PodId::LAST);
        self.by_claim.range(range).map(|(_, pod)| *pod).collect()
    }

    pub fn wanting_claims(&self) -> Vec<PodId> {
        self.by_claim.iter().map(|(_, pod)| *pod).collect()
    }

    fn index_claims(&mut self, id: PodId, member: &Member, wanted: bool) {
        for (claim, _) in member.mounts.iter().flat_map(|mounts| mounts.claims()) {
            match wanted {
                true => self.by_claim.insert((claim, id)),
                false => self.by_claim.remove(&(claim, id)),
            };
        }
    }
}

impl Engine {
    pub(super) fn apply_pod(&mut self, mut pod: Pod) {
        let known = self.pods.find(&pod.key);
        let is_irrelevant = match pod.phase.is_terminal() {
            true => pod.membership.is_none(),
            false => {
                !pod.ours
                    && pod.node.is_none()
                    && pod.nominated_node.is_none()
                    && !pod.mooring.unschedulable
            }
        };
        let replaced = known.filter(|id| is_irrelevant || self.pods[*id].reference.uid != pod.uid);
        replaced.into_iter().for_each(|id| self.remove_pod(id));
        if is_irrelevant {
            return;
        }
        let (node, membership) = (pod.node.take(), pod.membership.take());
        let known = known.filter(|_| replaced.is_none());
        let before = known.map(|id| self.pods[id].decisive());
        let was_running = known.map_or(node.is_some(), |id| self.pods[id].is_running());
        let is_surprise = known.zip(node.as_ref()).is_some_and(|(id, it)| self.is_surprise(id, it));
        self.spread_over_zones(&mut pod);
        let id = self.store_pod(known, pod);
        self.link(id, membership);
        if was_running && !self.pods[id].is_live() {
            self.note_departure(id, known.is_some());
        }
        self.seat_as_reported(id, node.as_ref());
        self.settle_resize(id);
        self.sync_tenancy(id);
        if is_surprise {
            self.audit_binding(id);
        }
        let member = self.pods[id].member.clone();
        self.pods.index_claims(id, &member, self.pods[id].is_unbound());
        self.index_device_claims(id, &member, self.pods[id].is_unbound());
        self.enrol_pod(id);
        if !self.pods[id].ours && (known.is_some() || node.is_none()) && !self.is_foreigner(id) {
            self.honour_nomination(id);
        }
        if before.is_none_or(|before| before != self.pods[id].decisive()) {
            self.touch_pod(id);
        }
    }

    fn store_pod(&mut self, known: Option<PodId>, pod: Pod) -> PodId {
        let identity = Identity { namespace: pod.key.namespace.clone(), labels: pod.labels };
        let member = self.cluster.catalog.member(identity, &pod.uid, pod.shape);
        let key = Key { namespace: member.identity.namespace.clone(), name: pod.key.name };
        let mut state = PodState {
            reference: Reference { key, uid: pod.uid },
            version: pod.version,
            created: pod.created,
            ours: pod.ours,
            priority: pod.priority,
            member,
            problem: pod.problem,
            link: None,
            owner: pod.owner.map(|owner| self.pods.owners.intern(owner)),
            phase: pod.phase,
            gated: pod.gated,
            terminating: pod.terminating,
            protected: pod.protected,
            seat: Seat::None,
            standing: pod.standing,
            mooring: pod.mooring,
            doom: None,
            favourite: None,
            nominated: pod.nominated_node,
            nomination: None,
            wait: None,
            reported: pod.reported,
            failures: 0,
            backing_off: false,
        };
        let Some(id) = known else {
            self.pods.last_id += 1;
            let id = PodId(self.pods.last_id);
            self.pods.ids.insert(state.reference.key.clone(), id);
            self.pods.states.insert(id, Box::new(state));
            return id;
        };
        let old = &mut self.pods[id];
        (state.seat, state.failures, state.backing_off) = (old.seat, old.failures, old.backing_off);
        (state.link, state.wait) = (old.link.take(), old.wait.take());
        (state.doom, state.favourite, state.nomination) =
            (old.doom.take(), old.favourite.take(), old.nomination.take());
        if old.seat != Seat::None {
            let (was, is) = (&old.standing, &mut state.standing);
            is.charged_to = was.charged_to.clone().or(is.charged_to.take());
            is.started = was.started.or(is.started);
        }
        state.reference = old.reference.clone();
        let old = std::mem::replace(old, state);
        self.pods.index_claims(id, &old.member, false);
        self.index_device_claims(id, &old.member, false);
        id
    }

    /// Our own binding counts until the watch echoes it, so a pod without a node keeps its seat.
    fn seat_as_reported(&mut self, id: PodId, node: Option<&Name>) {
        let pod = &self.pods[id];
        let presence = if pod.terminating { Presence::Terminating } else { Presence::Live };
        let seated =
            pod.seat.occupant().map(|occupant| (occupant, &self.cluster.occupants[occupant]));
        let Some(node) = node.filter(|_| !pod.phase.is_terminal()) else {
            let may_be_bound = matches!(pod.seat, Seat::Binding(_) | Seat::Bound(_));
            if pod.phase.is_terminal() || (pod.terminating && !may_be_bound) {
                self.unseat(id);
                self.end_eviction(id);
            }
            return;
        };
        let unchanged = seated.filter(|(_, seated)| {
            (&self.cluster.nodes[seated.node].name, &seated.member, seated.presence)
                == (node, &pod.member, presence)
        });
        let occupant = unchanged.map(|(occupant, _)| occupant).unwrap_or_else(|| {
            self.unseat(id);
            let (node, member) = (self.cluster.nodes.entry(node), self.pods[id].member.clone());
            self.backlog.note_arrival(&member);
            self.cluster.add(Occupant::new(node, member, presence))
        });
        let pod = &mut self.pods[id];
        (pod.seat, pod.wait, pod.reported) = (Seat::Bound(occupant), None, None);
    }

    pub(super) fn unseat(&mut self, id: PodId) {
        let Some(occupant) = std::mem::replace(&mut self.pods[id].seat, Seat::None).occupant()
        else {
            return;
        };
        self.set_tenancy(occupant, None);
        let occupant = self.cluster.remove(occupant);
        self.backlog.note_departure(&occupant);
        self.note_unseated(id, &occupant.member);
        for (claim, _) in occupant.member.mounts.iter().flat_map(|mounts| mounts.claims()) {
            if !self.cluster.storage.is_in_use(&claim) {
                let others = self.pods.wanting(&claim).into_iter().filter(|other| *other != id);
                others.for_each(|other| self.touch_pod(other));
            }
        }
    }

    /// Another scheduler is making room for this pod.
    fn honour_nomination(&mut self, id: PodId) {
        let pod = &self.pods[id];
        let nominated = pod.nominated.as_ref().filter(|_| pod.is_live() && pod.seat == Seat::None);
        let room = nominated.map(|node| {
            Occupant::new(self.cluster.nodes.entry(node), pod.member.clone(), Presence::Hold)
        });
        let hold = Hold::new(Purpose::Nomination, QueueId::ROOT, pod.priority);
        self.set_hold(Holder::Unit(Unit::Pod(id)), hold, room.into_iter().collect());
    }

    pub(super) fn remove_pod(&mut self, id: PodId) {
        self.touch_pod(id);
        if self.pods[id].is_running() {
            self.pods[id].terminating = true;
            self.note_departure(id, true);
        }
        self.forget(Unit::Pod(id));
        self.end_resize(id);
        self.unseat(id);
        self.end_eviction(id);
        self.link(id, None);
        self.forget_device_claims(id);
        self.discharge_pod(id);
        self.timers.cancel(&Timer::Backoff(id));
        self.timers.cancel(&Timer::Resend(Task::Bind(id)));
        self.outbox.cancel_report(&Task::ReportWait(id));
        if let Some(pod) = self.pods.states.remove(&id) {
            self.pods.ids.remove(&pod.reference.key);
            self.pods.index_claims(id, &pod.member, false);
        }
    }

    pub(super) fn unit_of(&self, id: PodId) -> Unit {
        let gang = self.pods[id].gang().filter(|gang| !self.gangs[*gang].independent);
        gang.map_or(Unit::Pod(id), Unit::Gang)
    }

    pub(super) fn touch_pod(&mut self, id: PodId) {
        let (own, unit) = (Unit::Pod(id), self.unit_of(id));
        if unit != own || self.pods[id].is_waiting() {
            self.touched.insert(unit);
        }
        // It may have been on its own until now.
        if self.backlog.contains(own) || self.operations.contains_key(&own) {
            self.touched.insert(own);
        }
    }

    /// Leaves the pod out of attempts for a while, after a write for it went wrong.
    pub(super) fn back_off(&mut self, id: PodId, wait: Wait) {
        let Some(pod) = self.pods.get_mut(id) else { return };
        pod.failures += 1;
        pod.backing_off = true;
        self.timers.set(Timer::Backoff(id), self.now + backoff(pod.failures));
        self.set_wait(id, &Arc::new(wait));
        self.touch_pod(id);
    }

    pub(super) fn end_backoff(&mut self, id: PodId) {
        self.pods[id].backing_off = false;
        self.touch_pod(id);
    }
}
