//! The default scheduler's pods that it finds no node for. Each is bought for alone.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::Time;
use crate::engine::holds::Holder;
use crate::engine::pods::Seat;
use crate::engine::review::Bid;
use crate::engine::turns::{Ticket, Urgency};
use crate::engine::{Engine, PodId, Unit};
use crate::object::Name;
use crate::placement::{Applicant, Request};
use crate::queues::QueueId;

/// As for Cluster Autoscaler: pods below this priority only fill room that exists.
const LOWEST_FOREIGN_PRIORITY: i32 = -10;

pub struct Foreigner {
    since: Time,
    /// The epoch in which nothing could be found for it.
    declined_in: Option<u64>,
}

impl Engine {
    pub(super) fn index_foreigner(&mut self, id: PodId) {
        let (pod, now) = (&self.pods[id], self.now);
        let waits = !pod.ours && pod.is_live() && pod.seat == Seat::None && pod.nominated.is_none();
        if waits
            && pod.mooring.unschedulable
            && pod.priority >= LOWEST_FOREIGN_PRIORITY
            && !pod.standing.part_of_node
        {
            self.fleet.foreigners.entry(id).or_insert(Foreigner { since: now, declined_in: None });
            self.note_shopper();
        } else if self.fleet.foreigners.remove(&id).is_some() {
            self.drop_hold(Holder::Unit(Unit::Pod(id)));
        }
    }

    pub(crate) fn is_foreigner(&self, id: PodId) -> bool {
        self.fleet.foreigners.contains_key(&id)
    }

    pub(super) fn unserved_foreigners(&mut self) -> Vec<PodId> {
        let (epoch, holds) = (Some(self.fleet.epoch), &self.holds);
        let open = self.fleet.foreigners.iter().filter(|(id, foreigner)| {
            foreigner.declined_in != epoch && holds.promise_of(Unit::Pod(**id)).is_none()
        });
        let mut pods: Vec<_> = open.map(|(id, foreigner)| (*id, foreigner.since)).collect();
        if pods.iter().map(|(_, since)| *since).min().is_some_and(|it| !self.has_waited(it, false))
        {
            pods.clear();
        }
        pods.sort_by_key(|(id, _)| Reverse(self.pods[*id].priority));
        pods.into_iter().map(|(id, _)| id).collect()
    }

    pub(super) fn serve_foreigners(&mut self, pods: Vec<PodId>) {
        let mut alike: BTreeMap<u64, usize> = BTreeMap::new();
        pods.iter()
            .for_each(|id| *alike.entry(self.pods[*id].member.demand.id()).or_default() += 1);
        let (mut hopeless, mut turns) = (FxHashSet::default(), self.turns());
        for id in pods {
            let member = self.pods[id].member.clone();
            let followers =
                alike.entry(member.demand.id()).and_modify(|count| *count -= 1).or_default();
            if !hopeless.contains(&member) {
                if !turns.take(Some(member.demand.id())) {
                    return self.fleet.look_by(self.now);
                }
                if self.provide_for(Unit::Pod(id), *followers) {
                    continue;
                }
                hopeless.insert(member);
            }
            let epoch = Some(self.fleet.epoch);
            self.fleet.foreigners.entry(id).and_modify(|foreigner| foreigner.declined_in = epoch);
        }
    }

    pub(super) fn foreign_bid(&mut self, id: PodId) -> Option<Bid> {
        let pod = &self.pods[id];
        let mounts = pod.member.mounts.as_ref();
        let is_blocked = pod.problem.is_some()
            || self.fleet.market.is_snubbed(pod.member.demand.id(), &Name::default(), self.now)
            || mounts
                .and_then(|it| crate::placement::unusable_claim(&self.cluster.storage, it))
                .is_some();
        if is_blocked {
            return None;
        }
        let (priority, created, key) =
            (Reverse(pod.priority), pod.created, pod.reference.key.clone());
        let ticket =
            Ticket { urgency: Urgency::Normal, queue: QueueId::ROOT, priority, created, key };
        let applicant = Applicant::from(self.successor_of(id));
        Some(Bid::new(ticket, Request::flat(vec![applicant], 1, None)))
    }
}
