//! Gives running pods the sizes that their sizer wishes: in place, or else by eviction.

use std::collections::BTreeMap;
use std::time::Duration;

use super::holds::{Hold, Holder, Purpose};
use super::outbox::Task;
use super::pods::Seat;
use super::timers::Timer;
use super::{Engine, PodId, Unit};
use crate::model::{Member, Occupant, OccupantId, Presence, Trial};
use crate::object::{Name, Resources};
use crate::placement::{Fit, Latitude, Request};
use crate::queues::Entry;
use crate::sizing::{InPlace, Obstacle, Pair, Resizing, Resource, Size, Wish};
use crate::{Action, Eviction, Notice, Outcome};

/// After the answer to a write without growth, which may change nothing and so never show.
const LONGEST_RESIZE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Resizes {
    /// For the next poll.
    pub asked: Vec<Resizing>,
    /// Writes that may yet take effect, each with the version of the pod that it names.
    open: BTreeMap<PodId, (Name, Vec<(Name, Size)>)>,
    /// What each pod was last told, so that it is told once.
    told: BTreeMap<PodId, Obstacle>,
}

impl Engine {
    pub(super) fn review_resizes(&mut self) {
        for Resizing { wishes, mut evictions } in std::mem::take(&mut self.resizes.asked) {
            for wish in wishes {
                let Some((id, seat)) = self.resizable(&wish) else { continue };
                let mut result = Err(None);
                if let Some(change) = wish.in_place {
                    result = self.resize(id, seat, change).map_err(Some);
                }
                if let Some(more) = wish.replacement.filter(|_| result.is_err() && evictions > 0) {
                    result = self.replace(id, seat, more).map_err(Some);
                    if result.is_ok() {
                        // No room is held for another scheduler's pods, so they go one at a time.
                        evictions = if self.pods[id].ours { evictions - 1 } else { 0 };
                    }
                }
                if let Err(Some(obstacle)) = result
                    && self.resizes.told.insert(id, obstacle) != Some(obstacle)
                {
                    self.notify(id, Notice::NotResized(obstacle));
                }
            }
        }
    }

    fn resizable(&self, wish: &Wish) -> Option<(PodId, OccupantId)> {
        let id = self.pods.find(&wish.pod.key)?;
        let pod = &self.pods[id];
        let Seat::Bound(seat) = pod.seat else { return None };
        let is_current = pod.reference == wish.pod && pod.version == wish.version;
        (is_current && pod.is_running() && !self.resizes.open.contains_key(&id))
            .then_some((id, seat))
    }

    /// The growth is held until the pod's own figures include it.
    fn resize(&mut self, id: PodId, seat: OccupantId, change: InPlace) -> Result<(), Obstacle> {
        let InPlace { containers, growth } = change;
        if growth != Pair::default() {
            let Occupant { node, member, .. } = self.cluster.occupants[seat].clone();
            let growth: Resources =
                Resource::ALL.map(|it| (it.name(), growth[it])).into_iter().collect();
            let demand = self.cluster.catalog.bare_demand(&growth);
            if self.cluster.nodes[node].copies(&demand) == 0 {
                return Err(Obstacle::NodeFull);
            }
            let member = Member { demand, company: None, mounts: None, claims: None, ..member };
            let room = Occupant::new(node, member, Presence::Hold);
            self.check_limits(id, &room, false)?;
            let queue = self.tenancy_of(id).map_or_default(|tenancy| tenancy.queue);
            // Neither kind yields to anyone, and a nomination is charged to no queue.
            let purpose = if self.pods[id].ours { Purpose::Repair } else { Purpose::Nomination };
            self.set_hold(Holder::Growth(id), Hold::new(purpose, queue, i32::MAX), vec![room]);
        }
        self.resizes.open.insert(id, (self.pods[id].version.clone(), containers));
        self.resizes.told.remove(&id);
        self.outbox.push_urgent(Task::Resize(id));
        Ok(())
    }

    /// Evicts the pod if a successor that requests `more` has somewhere to go, and holds that room.
    fn replace(&mut self, id: PodId, seat: OccupantId, more: Pair<i64>) -> Result<(), Obstacle> {
        let pod = &self.pods[id];
        if self.unit_of(id) != Unit::Pod(id) {
            return Err(Obstacle::GangMember);
        }
        if pod.protected || pod.owner.is_none() || !pod.standing.service || pod.problem.is_some() {
            return Err(Obstacle::NotEvictable);
        }
        if self.is_in_outage()
            || !self.may_disrupt(1)
            || self.evictions.is_spared(id, self.now)
            || self.budgets.covering(&pod.member.identity).any(|budget| budget.allowed == 0)
        {
            return Err(Obstacle::Budget);
        }
        let member = self.successor_of(id);
        let more = Resource::ALL.map(|resource| (resource.name(), more[resource]));
        let demand = self.cluster.catalog.adjusted(&member.demand, &more);
        let request = Request::flat(vec![Member { demand, ..member }.into()], 1, None);
        let mut trial = Trial::without(&mut self.cluster, &[seat]);
        let Fit::Placed(placed) = self.placer.fit(&mut trial, &request, Latitude::default()) else {
            return Err(Obstacle::NoRoomElsewhere);
        };
        let home = trial.occupants[placed[0].occupant].clone();
        drop(trial);
        self.check_limits(id, &home, true)?;
        if self.pods[id].ours {
            self.hold_for_heir(id, home);
        }
        self.doom(id, self.pods[id].reference.key.clone(), Eviction::Resize);
        Ok(())
    }

    /// Whether the pod's queue can bear `room` too, or in place of the pod.
    fn check_limits(&self, id: PodId, room: &Occupant, instead: bool) -> Result<(), Obstacle> {
        let Some(tenancy) = self.tenancy_of(id).filter(|_| self.pods[id].ours) else {
            return Ok(());
        };
        let charge = self.queues.charge_of(&self.cluster, room);
        let mut charge = if instead { charge.beyond(&tenancy.charge) } else { charge };
        if let Some(in_doubt) = self.charge_in_doubt(tenancy.queue) {
            charge.add(&in_doubt, 1);
        }
        let shielded = tenancy.entry == Some(Entry::Shielded);
        let excesses = self.queues.tree.excesses(tenancy.queue, &charge, shielded);
        if excesses.is_empty() { Ok(()) } else { Err(Obstacle::QueueLimit) }
    }

    pub(super) fn resize_write(&self, id: PodId) -> Option<Action> {
        let (version, containers) = self.resizes.open.get(&id)?.clone();
        Some(Action::Resize { pod: self.pods[id].reference.clone(), version, containers })
    }

    /// After any other outcome, the watch has a newer version of the pod to show.
    pub(super) fn finish_resize(&mut self, id: PodId, outcome: Outcome) {
        if let Outcome::Refused(_) = outcome {
            self.end_resize(id);
        } else if self.resizes.open.contains_key(&id) && !self.holds.has(&Holder::Growth(id)) {
            self.timers.set(Timer::Resize(id), self.now + LONGEST_RESIZE);
        }
    }

    /// A write names a version, so once the pod has another it has taken effect or never will.
    pub(super) fn settle_resize(&mut self, id: PodId) {
        if self.resizes.open.get(&id).is_some_and(|(named, _)| *named != self.pods[id].version) {
            self.end_resize(id);
        }
    }

    pub(super) fn end_resize(&mut self, id: PodId) {
        self.resizes.told.remove(&id);
        if self.resizes.open.remove(&id).is_some() {
            self.timers.cancel(&Timer::Resize(id));
            self.timers.cancel(&Timer::Resend(Task::Resize(id)));
            self.drop_hold(Holder::Growth(id));
        }
    }
}
