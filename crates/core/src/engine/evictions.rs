//! The one path by which a pod is removed, the budget on disruption, and draining a queue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::timers::Timer;
use super::{Engine, PodId, Unit};
use crate::object::{Key, Phase, QueueState};
use crate::queues::{Amounts, QueueId};
use crate::{Action, Eviction, Time};

/// At most this share of all pods is being evicted at once, other than by preemption. One
/// operation may always run, so that a gang can go whole.
const MOST_DISRUPTED_PERCENT: usize = 10;
/// An eviction that takes longer stops counting against that share.
const LONGEST_EVICTION: Duration = Duration::from_secs(600);
/// A pod whose eviction was refused is left alone for this long.
const RESPITE: Duration = Duration::from_secs(300);
const DRAIN_INTERVAL: Duration = Duration::from_secs(5);
/// An outage, rather than lost members: more than this many nodes unready, and this share.
const OUTAGE: (usize, usize) = (3, 20);

pub struct Doom {
    beneficiary: Key,
    pub cause: Eviction,
}

#[derive(Default)]
pub struct Evictions {
    budgeted: BTreeMap<PodId, Time>,
    refused: BTreeMap<PodId, Time>,
    /// Doomed, and so refunded, although the eviction may yet be refused.
    in_doubt: BTreeSet<PodId>,
    /// Units that may start only if those evictions are accepted.
    deferred: BTreeSet<Unit>,
}

impl Evictions {
    pub fn defer(&mut self, unit: Unit) {
        self.deferred.insert(unit);
    }

    pub fn forget(&mut self, unit: Unit) {
        self.deferred.remove(&unit);
    }

    pub fn spared(&self, now: Time) -> FxHashSet<PodId> {
        self.refused.keys().copied().filter(|pod| self.is_spared(*pod, now)).collect()
    }

    pub fn is_spared(&self, pod: PodId, now: Time) -> bool {
        self.was_refused_within(pod, now, RESPITE)
    }

    pub fn was_refused_within(&self, pod: PodId, now: Time, span: Duration) -> bool {
        self.refused.get(&pod).is_some_and(|at| now < *at + span)
    }
}

impl Engine {
    pub(super) fn is_in_outage(&self) -> bool {
        let nodes = &self.cluster.nodes;
        nodes.unready > OUTAGE.0 && nodes.unready * 100 > nodes.existing * OUTAGE.1
    }

    pub(super) fn may_disrupt(&self, pods: usize) -> bool {
        let recent = |started: &&Time| self.now < **started + LONGEST_EVICTION;
        let under_way = self.evictions.budgeted.values().filter(recent).count();
        under_way == 0 || (under_way + pods) * 100 <= self.pods.len() * MOST_DISRUPTED_PERCENT
    }

    /// Whether evicting it outside preemption would lose nothing for good.
    pub(super) fn may_be_evicted(&self, id: PodId) -> bool {
        let pod = &self.pods[id];
        let would_be_lost = pod.owner.is_none() && pod.phase != Phase::Pending;
        pod.ours && !pod.protected && !pod.standing.part_of_node && !would_be_lost
    }

    /// From now on the pod counts as leaving, whatever becomes of the work that it leaves for.
    pub(super) fn doom(&mut self, id: PodId, beneficiary: Key, cause: Eviction) {
        self.pods[id].doom = Some(Box::new(Doom { beneficiary, cause }));
        self.evictions.in_doubt.insert(id);
        self.budgets.spend(&self.pods[id].member.identity);
        if !cause.is_preemption() {
            self.evictions.budgeted.insert(id, self.now);
        } else if let Unit::Gang(gang) = self.unit_of(id) {
            self.gangs[gang].preempted = true;
            if self
                .tenancy_of(id)
                .and_then(|t| t.stake.as_ref())
                .is_some_and(|stake| stake.together)
            {
                self.report_disruption(id);
            }
        }
        self.sync_tenancy(id);
        self.touch_pod(id);
        self.evict_once_warned(id);
    }

    /// For a pod that cannot work where it is. Returns false if the eviction has to wait.
    pub(super) fn evict_to_replace(&mut self, id: PodId, cause: Eviction) -> bool {
        let is_spared = self.evictions.is_spared(id, self.now);
        if is_spared || self.is_in_outage() || !self.may_disrupt(1) {
            return false;
        }
        let beneficiary = match self.unit_of(id) {
            Unit::Gang(gang) => self.gangs[gang].key.clone(),
            Unit::Pod(_) => self.pods[id].reference.key.clone(),
        };
        // As for any lost member, room is held for its successor.
        self.note_departure(id, true);
        self.doom(id, beneficiary, cause);
        true
    }

    /// What refusals would charge again to the limits that apply to this queue.
    pub(super) fn charge_in_doubt(&self, queue: QueueId) -> Option<Amounts> {
        let tree = &self.queues.tree;
        let widest = *tree[queue].path.iter().find(|id| tree[**id].has_limits())?;
        let doomed = self.evictions.in_doubt.iter().filter_map(|id| self.tenancy_of(*id));
        let mut sum = None::<Amounts>;
        for tenancy in doomed.filter(|one| tree[one.queue].path.contains(&widest)) {
            sum.get_or_insert_default().add(&tenancy.charge, 1);
        }
        sum
    }

    pub(super) fn settle_evictions(&mut self) {
        let Evictions { in_doubt, deferred, .. } = &mut self.evictions;
        let had = in_doubt.len();
        in_doubt
            .retain(|id| self.pods.get(*id).is_some_and(|it| it.is_live() && it.doom.is_some()));
        if in_doubt.len() < had {
            self.touched.append(deferred);
        }
    }

    pub(super) fn eviction(&self, id: PodId) -> Option<Action> {
        let pod = self.pods.get(id).filter(|pod| pod.is_live())?;
        let Doom { beneficiary, cause } = pod.doom.as_deref()?;
        Some(Action::Evict {
            pod: pod.reference.clone(),
            beneficiary: beneficiary.clone(),
            cause: *cause,
        })
    }

    pub(super) fn reprieve(&mut self, id: PodId) {
        let Some(pod) = self.pods.get_mut(id) else { return };
        pod.doom = None;
        self.wards.note_pod(&pod.reference.key);
        self.sync_tenancy(id);
        self.touch_pod(id);
        self.end_eviction(id);
        self.evictions.refused.insert(id, self.now);
        self.evictions.refused.retain(|_, at| self.now < *at + RESPITE);
        self.fleet.note_budgets(self.now);
        self.timers.set(Timer::Respite, self.now + RESPITE);
    }

    /// The pod has left its node, or will not.
    pub(super) fn end_eviction(&mut self, id: PodId) {
        self.evictions.refused.remove(&id);
        if self.evictions.budgeted.remove(&id).is_some() {
            self.backlog.contest_anew();
        }
        self.stop_awaiting(id);
    }

    /// Evicts what runs in draining queues, gang by gang, as the budget allows.
    pub(super) fn drain(&mut self) {
        let (tree, spared) = (&self.queues.tree, self.evictions.spared(self.now));
        let mut doomed: BTreeMap<Unit, Vec<PodId>> = BTreeMap::new();
        for tenancy in
            self.tenancies.iter().filter(|one| tree[one.queue].state == QueueState::Drain)
        {
            if tenancy.entry.is_some() && self.pods[tenancy.pod].ours {
                doomed.entry(self.unit_of(tenancy.pod)).or_default().push(tenancy.pod);
            }
        }
        for pods in doomed.into_values() {
            if !pods.iter().all(|pod| self.may_be_evicted(*pod) && !spared.contains(pod)) {
                continue;
            }
            let is_bound = |pod: &PodId| self.tenancy_of(*pod).is_some_and(|one| one.evictable);
            if !pods.iter().all(is_bound) || !self.may_disrupt(pods.len()) {
                self.timers.set(Timer::Drain, self.now + DRAIN_INTERVAL);
                continue;
            }
            let queue =
                self.tenancy_of(pods[0]).map(|one| self.queues.tree[one.queue].name.clone());
            let queue = Key::global(queue.unwrap_or_default());
            pods.into_iter().for_each(|pod| self.doom(pod, queue.clone(), Eviction::Drain));
        }
    }
}
