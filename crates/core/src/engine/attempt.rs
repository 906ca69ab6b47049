//! One attempt to place a unit: free room first, then each remedy, all through `fit`.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::backlog::{Cause, Ticket, Urgency};
use super::holds::Hold;
use super::review::Bid;
use super::timers::Timer;
use super::{Engine, Unit};
use crate::model::{Member, NodeId, OccupantId, Trial};
use crate::placement::{Effort, Fit, Obstacle, Placement, Request};
use crate::{Time, Wait};

/// The least time between two of a unit's longest searches.
const SEARCH_COOLDOWN: Duration = Duration::from_secs(30);

/// Units whose last search was undecided.
#[derive(Default)]
pub struct Searches(FxHashMap<Unit, (Effort, Time)>);

impl Searches {
    pub fn forget(&mut self, unit: Unit) {
        self.0.remove(&unit);
    }
}

impl Engine {
    /// Returns whether this poll has time for another attempt.
    pub(super) fn attempt_next(&mut self) -> bool {
        let any_room_helps = !self.releasable.is_empty();
        let Some((unit, urgency)) = self.backlog.next(&self.cluster, any_room_helps) else {
            return false;
        };
        let resumed = self.searches.0.get(&unit).filter(|_| urgency == Urgency::Patient);
        self.attempt(unit, resumed.map_or(Effort::Quick, |(effort, _)| *effort));
        urgency != Urgency::Patient
    }

    pub(super) fn attempt(&mut self, unit: Unit, effort: Effort) {
        let Some(bid) = self.review(unit) else {
            self.backlog.remove(unit);
            return;
        };
        let mut lifted = self.own_hold(unit);
        let mut fit = self.try_fit(&bid, &lifted, effort);
        if !matches!(fit, Fit::Placed(_)) {
            let outranked = self.holds_outranked_by(unit, bid.ticket.priority.0);
            if !outranked.is_empty() {
                lifted.extend(outranked);
                fit = self.try_fit(&bid, &lifted, effort);
            }
        }
        match fit {
            Fit::Placed(placements) => {
                self.backlog.remove(unit);
                self.searches.forget(unit);
                self.drop_hold(unit);
                self.start_operation(unit, &bid, &placements);
            }
            Fit::NoRoom(obstacle) => {
                self.searches.forget(unit);
                if self.release_for(unit, &bid, &lifted) {
                    self.backlog.remove(unit);
                } else {
                    self.park(unit, bid, &lifted, obstacle, Wait::NoRoom);
                }
            }
            Fit::Undecided(obstacle) => self.search_longer(unit, bid, &lifted, obstacle, effort),
        }
    }

    /// Keeps the placement, unless the bid is only for a hold.
    fn try_fit(&mut self, bid: &Bid, lifted: &[OccupantId], effort: Effort) -> Fit {
        if bid.incomplete.is_some() {
            return Fit::NoRoom(Obstacle::of(&bid.request));
        }
        let mut trial = Trial::without(&mut self.cluster, lifted);
        let fit = self.placer.fit(&mut trial, &bid.request, effort);
        trial.commit();
        fit
    }

    /// Where a request would go if these occupants were gone. Changes nothing.
    pub(super) fn room_without(
        &mut self,
        request: &Request,
        lifted: &[OccupantId],
    ) -> Option<Vec<(NodeId, Member)>> {
        let mut trial = Trial::without(&mut self.cluster, lifted);
        let Fit::Placed(placements) = self.placer.fit(&mut trial, request, Effort::Quick) else {
            return None;
        };
        // The minimum is placed first, and only it deserves a hold.
        let most = if request.root.min == 0 { usize::MAX } else { request.root.min };
        let room = placements.iter().take(most).map(|Placement { occupant, .. }| {
            (trial.occupants[*occupant].node, trial.occupants[*occupant].member.clone())
        });
        Some(room.collect())
    }

    fn search_longer(
        &mut self,
        unit: Unit,
        bid: Bid,
        lifted: &[OccupantId],
        obstacle: Obstacle,
        spent: Effort,
    ) {
        let (effort, not_before) = self.searches.0.entry(unit).or_default();
        if self.now < *not_before {
            self.timers.set(Timer::Review(unit), *not_before);
        } else if let Some(next) = spent.next() {
            *effort = next;
            self.hold_for_repair(unit, &bid);
            self.backlog.enqueue(unit, Ticket { urgency: Urgency::Patient, ..bid.ticket });
            return;
        } else {
            *not_before = self.now + SEARCH_COOLDOWN;
        }
        self.park(unit, bid, lifted, obstacle, Wait::Undecided);
    }

    fn park(
        &mut self,
        unit: Unit,
        bid: Bid,
        lifted: &[OccupantId],
        obstacle: Obstacle,
        verdict: fn(crate::Shortfall) -> Wait,
    ) {
        let is_special =
            bid.ticket.urgency == Urgency::Repair || self.searches.0.contains_key(&unit);
        let cause = Cause { obstacle, alone: is_special.then_some(unit) };
        let known =
            bid.incomplete.clone().or_else(|| self.backlog.explanation(unit, &cause, self.now));
        let wait = known.unwrap_or_else(|| {
            let mut trial = Trial::without(&mut self.cluster, lifted);
            Arc::new(verdict(self.placer.shortfall(&mut trial, &bid.request)))
        });
        self.hold_for_repair(unit, &bid);
        match unit {
            Unit::Pod(pod) => self.set_wait(pod, &wait),
            Unit::Gang(gang) => self.set_gang_wait(gang, &bid.pods, &wait),
        }
        let misinformed = self.backlog.park(unit, bid.ticket, cause, &wait, self.now);
        self.touched.extend(misinformed.into_iter().filter(|other| *other != unit));
    }

    /// Holds as much of what a gang is missing as there is room for, so that strangers cannot
    /// take it piece by piece.
    fn hold_for_repair(&mut self, unit: Unit, bid: &Bid) {
        if !bid.may_hold {
            return self.drop_hold(unit);
        }
        let root = &bid.request.root;
        let missing = bid.request.applicants[..root.min].to_vec();
        let request = Request::flat(missing, 0, root.confinement.clone());
        let room = self.room_without(&request, &self.own_hold(unit));
        self.set_hold(unit, Hold::new(Hold::REPAIR_PRIORITY), room.unwrap_or_default());
    }
}
