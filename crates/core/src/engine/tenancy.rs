//! For each pod on a node: its queue, its charge, and what removing it would cost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::budgets::Cover;
use super::pods::Seat;
use super::{Engine, GangId, PodId};
use crate::Time;
use crate::intern::Interned;
use crate::model::{Identity, OccupantId};
use crate::object::Name;
use crate::queues::{Amounts, Entry, QueueId};

/// A tenant chooses the grace period, and a pod can work for all of it.
const LONGEST_FREE_GRACE: Duration = Duration::from_secs(600);

/// Kept apart from the pod, and small, because choosing victims reads every one.
pub struct Tenancy {
    pub pod: PodId,
    pub identity: Interned<Identity>,
    pub cover: Cover,
    pub queue: QueueId,
    /// `None` once it is on its way out.
    pub entry: Option<Entry>,
    /// It is charged all the same, because it may take so long to stop.
    pub overstays: bool,
    pub charge: Amounts,
    pub priority: i32,
    pub since: Time,
    pub ends: Ends,
    pub gpus: f64,
    /// In GPUs, with its CPU.
    pub worth: f64,
    /// It is ours, bound, and no part of its node.
    pub evictable: bool,
    pub movable: bool,
    /// It should have gone long ago, so nobody waits for it.
    pub stuck: bool,
    pub stake: Option<Arc<Stake>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ends {
    By(Time),
    Someday,
    Never,
}

/// What a gang stands to lose. Members of one role, or of a part that is evicted whole, share one.
#[derive(Clone)]
pub struct Stake {
    pub gang: GangId,
    pub members: Vec<PodId>,
    pub together: bool,
    /// How many of them can go before the gang is below its minimum.
    pub surplus: u32,
    /// Of the whole gang.
    pub worth: f64,
    pub since: Time,
    pub is_whole_gang: bool,
    /// The narrowest level that its members share.
    pub topology_key: Option<Name>,
    pub releasable: bool,
}

#[derive(Default)]
pub struct Tenancies {
    by_occupant: Vec<Option<Tenancy>>,
    /// How many pods each queue has at each priority.
    priorities: BTreeMap<(QueueId, i32), u32>,
    pub movable: usize,
}

impl Tenancies {
    pub fn get(&self, id: OccupantId) -> Option<&Tenancy> {
        self.by_occupant.get(id.index())?.as_ref()
    }

    pub fn get_mut(&mut self, id: OccupantId) -> Option<&mut Tenancy> {
        self.by_occupant.get_mut(id.index())?.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tenancy> {
        self.by_occupant.iter().flatten()
    }

    pub fn has_lower_priority(&self, queue: QueueId, than: i32) -> bool {
        self.priorities.range((queue, i32::MIN)..(queue, than)).next().is_some()
    }

    fn replace(&mut self, id: OccupantId, new: Option<Tenancy>) -> Option<Tenancy> {
        if self.by_occupant.len() <= id.index() {
            self.by_occupant.resize_with(id.index() + 1, || None);
        }
        let counted = |tenancy: &&Tenancy| tenancy.entry.is_some_and(|it| it != Entry::Foreign);
        if let Some(new) = new.as_ref().filter(counted) {
            *self.priorities.entry((new.queue, new.priority)).or_default() += 1;
            self.movable += usize::from(new.movable);
        }
        let old = std::mem::replace(&mut self.by_occupant[id.index()], new);
        if let Some(old) = old.as_ref().filter(counted) {
            let count = self.priorities.entry((old.queue, old.priority)).or_default();
            *count -= 1;
            if *count == 0 {
                self.priorities.remove(&(old.queue, old.priority));
            }
            self.movable -= usize::from(old.movable);
        }
        old
    }
}

impl Engine {
    /// Brings the pod's tenancy, and its queue's books, up to date.
    pub(super) fn sync_tenancy(&mut self, id: PodId) {
        let Some(occupant) = self.pods[id].seat.occupant() else { return };
        let queue = self.fix_queue(id);
        let (shielded, pod) = (self.standing(id).not_preemptible, &self.pods[id]);
        let charge = self.queues.charge_of(&self.cluster, &self.cluster.occupants[occupant]);
        let shielded = shielded || self.keeps_gpus(id, &charge);
        let stuck = self.tenancies.get(occupant).is_some_and(|old| old.stuck);
        let entry = match pod.ours {
            false => Entry::Foreign,
            true if shielded => Entry::Shielded,
            true => Entry::Running,
        };
        let since = pod.standing.started.unwrap_or(pod.created);
        let evictable =
            pod.ours && matches!(pod.seat, Seat::Bound(_)) && !pod.standing.part_of_node;
        let tenancy = Tenancy {
            pod: id,
            identity: pod.member.identity.clone(),
            cover: Cover::default(),
            queue,
            entry: (!pod.terminating && pod.doom.is_none()).then_some(entry),
            overstays: pod.ours
                && pod.terminating
                && pod.mooring.grace > LONGEST_FREE_GRACE
                && (pod.doom.is_none() || stuck),
            charge,
            priority: pod.priority,
            since,
            ends: match self.max_duration(id) {
                Some(duration) => Ends::By(since + duration),
                None if pod.standing.service || pod.standing.part_of_node => Ends::Never,
                None => Ends::Someday,
            },
            gpus: self.cluster.gpus(&self.cluster.occupants[occupant]),
            worth: self.cluster.worth(&self.cluster.occupants[occupant]),
            evictable,
            movable: pod.standing.movable && pod.owner.is_some() && !pod.protected,
            stuck,
            stake: pod.link.as_ref().and_then(|link| link.stake.clone()),
        };
        self.set_tenancy(occupant, Some(tenancy));
    }

    /// A DaemonSet's pod is never a victim, so it could never be made to return borrowed GPUs.
    pub(super) fn keeps_gpus(&self, id: PodId, charge: &Amounts) -> bool {
        self.pods[id].standing.part_of_node && self.queues.tree.has_gpus(charge)
    }

    /// The pod should have gone long ago.
    pub(super) fn give_up_on(&mut self, id: PodId) {
        let seat = self.pods.get(id).and_then(|pod| pod.seat.occupant());
        if let Some(tenancy) = seat.and_then(|seat| self.tenancies.get_mut(seat)) {
            tenancy.stuck = true;
            self.sync_tenancy(id);
        }
    }

    pub(super) fn set_tenancy(&mut self, id: OccupantId, new: Option<Tenancy>) {
        let posting = |tenancy: &Tenancy| {
            let entry = tenancy.entry.or(tenancy.overstays.then_some(Entry::Running))?;
            Some((tenancy.queue, entry, tenancy.charge.clone()))
        };
        let charged = new.as_ref().and_then(posting);
        let could_move = self.tenancies.movable > 0;
        let refunded = self.tenancies.replace(id, new).as_ref().and_then(posting);
        if !could_move && self.tenancies.movable > 0 {
            self.backlog.contest_anew();
        }
        self.note_contest_changed();
        if charged == refunded {
            return;
        }
        if let Some((queue, entry, charge)) = charged {
            self.post(queue, entry, &charge, 1);
        }
        if let Some((queue, entry, charge)) = refunded {
            self.post(queue, entry, &charge, -1);
        }
    }

    pub(super) fn set_stake(&mut self, stake: Stake) {
        let stake = Arc::new(stake);
        for id in &stake.members {
            let pod = &mut self.pods[*id];
            pod.link.iter_mut().for_each(|link| link.stake = Some(stake.clone()));
            if let Some(tenancy) = pod.seat.occupant().and_then(|id| self.tenancies.get_mut(id)) {
                tenancy.stake = Some(stake.clone());
            }
        }
    }

    pub(super) fn tenancy_of(&self, pod: PodId) -> Option<&Tenancy> {
        self.tenancies.get(self.pods.get(pod)?.seat.occupant()?)
    }
}
