//! Room kept for pods that cannot be bound yet. `fit` charges it to everyone else, and it counts
//! against its queue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::head::Head;
use super::review::Bid;
use super::timers::Timer;
use super::{Engine, PodId, Unit};
use crate::Preparation;
use crate::intern::Interned;
use crate::model::{Occupant, OccupantId, Presence};
use crate::object::Owner;
use crate::queues::{Amounts, Entry, QueueId};

/// Long enough for a moved pod to stop and for its controller to replace it.
const HEIRS_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Unit(Unit),
    /// The next pods of a controller whose pods were moved.
    Heirs(Interned<Owner>),
    /// What a running pod grows by, until the watch shows it.
    Growth(PodId),
}

pub enum Purpose {
    /// A gang is repaired before anyone else is served.
    Repair,
    /// Another scheduler is making room for its pod.
    Nomination,
    /// We are making room.
    Vacating,
    Head(Head),
    Promise(Promise),
}

/// The room does not all exist yet, or is still in use.
#[derive(Clone, Copy)]
pub struct Promise {
    pub awaits: Preparation,
    /// How many the unit had when it was made.
    pub applicants: usize,
}

pub struct Hold {
    purpose: Purpose,
    queue: QueueId,
    priority: i32,
    occupants: Vec<OccupantId>,
    /// It is charged this much even if it holds no room.
    pub least_charge: Amounts,
    charge: Amounts,
    /// It is for another scheduler's pod, which no queue pays for.
    pub is_free: bool,
}

impl Hold {
    pub fn new(purpose: Purpose, queue: QueueId, priority: i32) -> Self {
        let (least_charge, charge) = Default::default();
        let is_free = matches!(purpose, Purpose::Nomination);
        Self { purpose, queue, priority, occupants: Vec::new(), least_charge, charge, is_free }
    }
}

#[derive(Default)]
pub struct Holds {
    pub no_heads_until: crate::Time,
    all: BTreeMap<Holder, Hold>,
    heads: BTreeMap<QueueId, Holder>,
    nominations: BTreeSet<Holder>,
    vacating: BTreeSet<(QueueId, i32, Holder)>,
}

impl Holds {
    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.all.keys()
    }

    pub fn has(&self, holder: &Holder) -> bool {
        self.all.contains_key(holder)
    }

    pub fn promise_of(&self, unit: Unit) -> Option<Promise> {
        match self.all.get(&Holder::Unit(unit))?.purpose {
            Purpose::Promise(promise) => Some(promise),
            _ => None,
        }
    }

    pub fn promised(&self) -> impl Iterator<Item = Unit> {
        self.all.iter().filter_map(|(holder, hold)| match (holder, &hold.purpose) {
            (Holder::Unit(unit), Purpose::Promise(_)) => Some(*unit),
            _ => None,
        })
    }

    pub fn occupants_of(&self, unit: Unit) -> &[OccupantId] {
        self.all.get(&Holder::Unit(unit)).map_or(&[], |hold| &hold.occupants)
    }

    pub fn heads(&self) -> impl Iterator<Item = (Holder, &Head)> {
        self.heads.keys().filter_map(|queue| self.head_of(*queue))
    }

    pub fn head_of(&self, queue: QueueId) -> Option<(Holder, &Head)> {
        let holder = self.heads.get(&queue)?;
        match &self.all[holder].purpose {
            Purpose::Head(head) => Some((holder.clone(), head)),
            _ => None,
        }
    }

    /// They are planned again but not dropped, or steady turnover of nodes would let none lapse.
    pub fn outdate_heads(&mut self) {
        for holder in self.heads.values() {
            if let Some(Hold { purpose: Purpose::Head(head), .. }) = self.all.get_mut(holder) {
                head.planned = None;
            }
        }
    }

    fn insert(&mut self, holder: Holder, hold: Hold) {
        match hold.purpose {
            Purpose::Repair => {}
            Purpose::Nomination => self.nominations.extend([holder.clone()]),
            Purpose::Vacating | Purpose::Promise(_) => {
                self.vacating.extend([(hold.queue, hold.priority, holder.clone())])
            }
            Purpose::Head(_) => self.heads.extend([(hold.queue, holder.clone())]),
        }
        self.all.insert(holder, hold);
    }

    fn remove(&mut self, holder: &Holder) -> Option<Hold> {
        let hold = self.all.remove(holder)?;
        self.nominations.remove(holder);
        self.vacating.remove(&(hold.queue, hold.priority, holder.clone()));
        self.heads.retain(|_, head| head != holder);
        Some(hold)
    }
}

impl Engine {
    /// Replaces a hold. Whoever sets one also sets the timer that ends it.
    pub(super) fn set_hold(&mut self, holder: Holder, mut hold: Hold, room: Vec<Occupant>) {
        let old = self.holds.remove(&holder);
        let mut stale = old.as_ref().map_or_default(|old| old.occupants.clone());
        for Occupant { node, member, .. } in room {
            // Room that stays held wakes nobody.
            let kept = stale.iter().position(|id| {
                let held = &self.cluster.occupants[*id];
                (held.node, &held.member.demand, &held.member.claims)
                    == (node, &member.demand, &member.claims)
            });
            let id = match kept {
                Some(index) => stale.remove(index),
                None => self.cluster.add(Occupant::new(node, member, Presence::Hold)),
            };
            hold.occupants.push(id);
        }
        for occupant in stale {
            self.backlog.note_departure(&self.cluster.remove(occupant));
        }
        if !hold.is_free {
            for id in &hold.occupants {
                hold.charge
                    .add(&self.queues.charge_of(&self.cluster, &self.cluster.occupants[*id]), 1);
            }
            hold.charge.add(&hold.least_charge.beyond(&hold.charge), 1);
        }
        let refund = old.as_ref().map_or_default(|old| (old.queue, old.charge.clone()));
        if refund != (hold.queue, hold.charge.clone()) {
            self.post(hold.queue, Entry::Held, &hold.charge, 1);
            self.post(refund.0, Entry::Held, &refund.1, -1);
        }
        let is_head = |hold: &Hold| matches!(hold.purpose, Purpose::Head(_));
        if old.as_ref().is_some_and(is_head) && !is_head(&hold) {
            // The next in line may become the head.
            self.timers.cancel(&Timer::HoldEnds(holder.clone()));
            self.backlog.wake_all();
        }
        if !hold.occupants.is_empty() || is_head(&hold) {
            self.holds.insert(holder.clone(), hold);
        }
        if let Holder::Unit(unit) = holder {
            self.repost_want(unit);
        }
    }

    pub(super) fn drop_hold(&mut self, holder: Holder) {
        if self.holds.all.contains_key(&holder) {
            self.timers.cancel(&Timer::HoldEnds(holder.clone()));
            self.set_hold(holder, Hold::new(Purpose::Repair, QueueId::ROOT, 0), Vec::new());
        }
    }

    pub(super) fn held_for(&self, unit: Unit) -> Amounts {
        self.holds.all.get(&Holder::Unit(unit)).map_or_default(|hold| hold.charge.clone())
    }

    /// After the queues have changed. Heads are chosen again; other holds keep their room.
    pub(super) fn rebook_holds(&mut self) {
        let heads: Vec<_> = self.holds.heads().map(|(holder, _)| holder).collect();
        for (holder, hold) in std::mem::take(&mut self.holds).all {
            let queue = if self.queues.tree.is_active() { QueueId::STRAYS } else { QueueId::ROOT };
            self.holds.insert(holder, Hold { queue, charge: Amounts::default(), ..hold });
        }
        heads.into_iter().for_each(|head| self.drop_hold(head));
        self.holds.promised().for_each(|unit| self.fleet.break_promise(unit));
    }

    /// The holds that are kept for this bid.
    pub(super) fn own_holders(&self, unit: Unit, bid: &Bid) -> Vec<Holder> {
        if self.holds.all.is_empty() {
            return Vec::new();
        }
        let owners = bid.pods.iter().flatten().filter_map(|pod| self.pods[*pod].owner.clone());
        let holders: BTreeSet<_> = owners.map(Holder::Heirs).chain([Holder::Unit(unit)]).collect();
        holders.into_iter().filter(|holder| self.holds.all.contains_key(holder)).collect()
    }

    /// Others' holds whose room this bid may take all the same. None is added twice, which would
    /// free its room twice.
    pub(super) fn add_yielding_holders(&self, bid: &Bid, own: &mut Vec<Holder>) {
        let (holds, queue, priority) = (&self.holds, bid.ticket.queue, bid.ticket.priority.0);
        let is_within_quota = self.queues.tree.is_within_quota(&bid.claim());
        // A head counts on all of a node, also on what was made free for others before it came.
        let has_room = own.iter().any(|it| matches!(holds.all[it].purpose, Purpose::Vacating));
        let heads = holds
            .heads()
            .filter(|(_, it)| has_room || it.yields_to(bid, is_within_quota, self.now));
        let nominations = holds.nominations.iter().filter(|one| holds.all[one].priority < priority);
        let first = (queue, i32::MIN, Holder::Unit(Unit::Pod(PodId::FIRST)));
        let vacating =
            holds.vacating.range(first..).take_while(|it| it.0 == queue && it.1 < priority);
        let outranked = nominations.chain(vacating.map(|(.., holder)| holder)).cloned();
        let yielding = heads.map(|(holder, _)| holder).chain(outranked);
        own.extend(yielding.filter(|holder| !own.contains(holder)).collect::<Vec<_>>());
    }

    /// Runs `decide` as if these holds were not charged, with the occupants to lift in a trial.
    pub(super) fn lifting<T>(
        &mut self,
        holders: &[Holder],
        decide: impl FnOnce(&mut Self, &[OccupantId]) -> T,
    ) -> T {
        let holds = holders.iter().filter_map(|holder| self.holds.all.get(holder));
        let occupants: Vec<_> =
            holds.clone().flat_map(|hold| hold.occupants.iter().copied()).collect();
        let charges: Vec<_> = holds.map(|hold| (hold.queue, hold.charge.clone())).collect();
        let post = |engine: &mut Self, sign| {
            for (queue, charge) in &charges {
                engine.queues.tree.post(*queue, Entry::Held, charge, sign, engine.now);
            }
        };
        post(self, -1);
        let decision = decide(self, &occupants);
        post(self, 1);
        decision
    }

    pub(super) fn hold_for_heir(&mut self, pod: PodId, mut home: Occupant) {
        let Some((owner, tenancy)) = self.pods[pod].owner.clone().zip(self.tenancy_of(pod)) else {
            return;
        };
        let (holder, hold) =
            (Holder::Heirs(owner), Hold::new(Purpose::Vacating, tenancy.queue, tenancy.priority));
        home.member = home.member.stand_in();
        let mut room = self.room_of(&holder);
        room.push(home);
        self.set_hold(holder.clone(), hold, room);
        self.timers.set(Timer::HoldEnds(holder), self.now + HEIRS_WAIT);
    }

    /// A pod has been placed, so its controller needs room for one fewer.
    pub(super) fn release_heirs_room(&mut self, pod: PodId) {
        let Some(holder) = self.pods[pod].owner.clone().map(Holder::Heirs) else { return };
        let Some(old) = self.holds.all.get(&holder) else { return };
        let (hold, mut room) =
            (Hold::new(Purpose::Vacating, old.queue, old.priority), self.room_of(&holder));
        let node = self.pods[pod].seat.occupant().map(|seat| self.cluster.occupants[seat].node);
        room.remove(room.iter().position(|held| Some(held.node) == node).unwrap_or(0));
        match room.is_empty() {
            true => self.drop_hold(holder),
            false => self.set_hold(holder, hold, room),
        }
    }

    pub(super) fn room_of(&self, holder: &Holder) -> Vec<Occupant> {
        let held = self.holds.all.get(holder).into_iter().flat_map(|hold| &hold.occupants);
        held.map(|id| self.cluster.occupants[*id].clone()).collect()
    }
}
