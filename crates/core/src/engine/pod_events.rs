//! How a pod's events change the model.

use std::sync::Arc;

use super::holds::{Hold, Holder, Purpose};
use super::outbox::Task;
use super::timers::Timer;
use super::{Engine, Unit};
use crate::model::{Identity, Occupant, Presence};
use crate::object::{Key, Name, Pod};
use crate::queues::QueueId;
use crate::time::backoff;
use crate::{Reference, Wait};

use super::pods::{PodId, PodState, Seat};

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
        let Some(id) = known else { return self.pods.insert(state) };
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
        self.pods.remove(id);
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
