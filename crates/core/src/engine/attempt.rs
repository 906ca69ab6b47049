//! One attempt to place a unit: free room first, then each remedy, all through `fit`.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::backlog::Cause;
use super::holds::{Hold, Holder, Purpose};
use super::review::Bid;
use super::timers::Timer;
use super::turns::{Ticket, Urgency};
use super::{Engine, Unit};
use crate::devices::{MOST_EXPRESSIONS, Preparedness};
use crate::model::{NodeId, Occupant, OccupantId, Trial};
use crate::object::Problem;
use crate::placement::{Effort, Fit, Latitude, Obstacle, Placement, Request};
use crate::queues::{QueueId, same_model};
use crate::{Ceiling, Excess, QueueWait, Time, Wait};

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

pub struct Failure {
    obstacle: Obstacle,
    pub why: Why,
}

pub enum Why {
    NoRoom,
    Undecided,
    Over(Box<Excess>),
}

impl Engine {
    /// Returns whether this poll has time for another attempt.
    pub(super) fn attempt_next(&mut self) -> bool {
        let Some((unit, urgency)) = self.backlog.next(&self.cluster, &self.queues.tree) else {
            return false;
        };
        let resumed = self.searches.0.get(&unit).filter(|_| urgency == Urgency::Patient);
        self.attempt(unit, resumed.map_or(Effort::Quick, |(effort, _)| *effort));
        urgency != Urgency::Patient
    }

    pub(super) fn attempt(&mut self, unit: Unit, effort: Effort) {
        let Some(mut bid) = self.review(unit) else {
            self.backlog.remove(unit);
            return;
        };
        if !self.prepare_expressions(unit, &bid) {
            return;
        }
        if self.holds.promise_of(unit).is_some() {
            self.favour_held_nodes(unit, &mut bid.request);
        }
        let mut holders = self.own_holders(unit, &bid);
        let own = holders.len();
        let mut fit = self.lifting(&holders, |engine, lifted| engine.place(&bid, lifted, effort));
        if fit.is_err() {
            self.add_yielding_holders(&bid, &mut holders);
            if holders.len() > own {
                fit = self.lifting(&holders, |engine, lifted| engine.place(&bid, lifted, effort));
            }
        }
        let failure = match fit {
            Ok(placements) if self.leans_on_evictions(&bid, &holders, &placements) => {
                self.unplace(&placements);
                self.leave_backlog(unit);
                return self.evictions.defer(unit);
            }
            Ok(placements) => {
                if holders.len() > own {
                    // Others may be able to backfill too.
                    self.backlog.wake_all();
                    self.break_promises_under(&placements);
                }
                self.leave_backlog(unit);
                self.set_want(unit, None);
                self.drop_hold(Holder::Unit(unit));
                return self.start_operation(unit, &bid, &placements);
            }
            Err(failure) => failure,
        };
        match failure.why {
            Why::Undecided if self.search_longer(unit, &bid, effort) => return,
            Why::Undecided => {}
            _ => self.searches.forget(unit),
        }
        let cause = self.cause(unit, &bid, &failure);
        let contests = cause.promised.is_none() && self.backlog.may_contest(&cause, self.now);
        let find = |engine: &mut Self, lifted: &[OccupantId]| {
            let remedy = engine.find_remedy(unit, &bid, lifted);
            remedy.filter(|remedy| !engine.is_cheaper_to_buy(&bid, lifted, remedy))
        };
        if contests && let Some(remedy) = self.lifting(&holders, find) {
            self.leave_backlog(unit);
            return self.apply_remedy(unit, &bid, remedy);
        }
        self.park(unit, bid, &holders, cause, failure.why, contests);
    }

    /// Whether the attempt can go on. If more is to be evaluated, all other work goes first.
    fn prepare_expressions(&mut self, unit: Unit, bid: &Bid) -> bool {
        let devices = &self.cluster.devices;
        let members = bid.request.applicants.iter().map(|one| &one.member);
        let claims = members.filter_map(|member| {
            let shared = member.claims.as_ref().map_or(&[][..], |claims| &claims.shared);
            devices.unallocated_claims(&member.demand, shared)
        });
        let mut pods: Vec<_> = claims.collect();
        pods.dedup();
        let preparedness = devices.inventory.prepare(&pods);
        if preparedness == Preparedness::Unfinished {
            self.backlog.enqueue(unit, Ticket { urgency: Urgency::Patient, ..bid.ticket.clone() });
        } else if preparedness == Preparedness::TooMany {
            let text = format!("more than {MOST_EXPRESSIONS} distinct CEL expressions");
            self.announce_wait(unit, bid, &Wait::Problem(Problem::Unsupported(text.into())).into());
            self.forget(unit);
        }
        preparedness == Preparedness::Done
    }

    /// Whether it would break a limit if the evictions that are under way were refused.
    fn leans_on_evictions(&mut self, bid: &Bid, holders: &[Holder], placed: &[Placement]) -> bool {
        let Some(mut charge) = self.charge_in_doubt(bid.ticket.queue) else { return false };
        charge.add(&self.queues.charge_of_all(&self.cluster, placed), 1);
        let excesses =
            self.lifting(holders, |engine, _| bid.excesses(&engine.queues.tree, &charge));
        excesses.iter().any(|excess| excess.ceiling == Ceiling::Limit)
    }

    fn leave_backlog(&mut self, unit: Unit) {
        self.backlog.remove(unit);
        self.searches.forget(unit);
        self.timers.cancel(&Timer::Contest(Some(unit)));
    }

    /// Fits the bid within its queue's limits, and keeps the placement.
    pub(super) fn place(
        &mut self,
        bid: &Bid,
        lifted: &[OccupantId],
        effort: Effort,
    ) -> Result<Vec<Placement>, Failure> {
        let untried = |why| Failure { obstacle: Obstacle::of(&bid.request), why };
        if bid.incomplete.is_some() {
            return Err(untried(Why::NoRoom));
        }
        let mut over = bid.excesses(&self.queues.tree, &bid.charge).pop();
        let keeps_off_reserves = over.is_some() && self.needs_own_nodes(bid);
        if let Some(excess) = over.take_if(|_| !keeps_off_reserves) {
            return Err(untried(Why::Over(excess.into())));
        }
        let (books, nodes) = (&self.queues, &self.cluster.nodes);
        // While other queues wait, members beyond the minimum take their turn with them.
        let mut extras = if books.tree.others_wait(bid.ticket.queue) { 0 } else { usize::MAX };
        let elastic = || nodes.specs().map(|(id, _)| id).filter(|id| nodes[*id].is_elastic());
        let mut scope: Option<Vec<NodeId>> = keeps_off_reserves.then(|| elastic().collect());
        loop {
            let mut trial = Trial::without(&mut self.cluster, lifted);
            let latitude = Latitude { effort, scope: scope.as_deref(), extras };
            let placements = match (self.placer.fit(&mut trial, &bid.request, latitude), over) {
                (Fit::Placed(placements), _) => placements,
                (_, Some(excess)) => return Err(untried(Why::Over(excess.into()))),
                (Fit::NoRoom(obstacle), _) => return Err(Failure { obstacle, why: Why::NoRoom }),
                (Fit::Undecided(obstacle), _) => {
                    return Err(Failure { obstacle, why: Why::Undecided });
                }
            };
            let mut excesses = bid.excesses(&books.tree, &books.charge_of_all(&trial, &placements));
            excesses.retain(|excess| !keeps_off_reserves || excess.ceiling != Ceiling::Reserves);
            let Some(excess) = excesses.pop() else {
                trial.commit();
                return Ok(placements);
            };
            over = Some(excess.clone());
            if extras > 0 {
                extras = extras.min(placements.len()) / 2;
                continue;
            }
            // Its limit on one GPU model may leave it another.
            let mut nodes = scope.take().unwrap_or_else(|| trial.nodes.by_name().to_vec());
            let count = nodes.len();
            let is_spent = |node: NodeId| {
                let models = books.charges.model(node).zip(excess.measure.model.as_ref());
                models.is_some_and(|(model, limited)| same_model(model, limited))
            };
            nodes.retain(|node| !is_spent(*node));
            if nodes.len() == count {
                return Err(untried(Why::Over(excess.into())));
            }
            scope = Some(nodes);
        }
    }

    pub(super) fn unplace(&mut self, placements: &[Placement]) {
        placements.iter().for_each(|one| drop(self.cluster.remove(one.occupant)));
    }

    /// Only other queues' reserves are in its way, and nodes that are bought are in nobody's.
    pub(super) fn needs_own_nodes(&self, bid: &Bid) -> bool {
        let excesses = bid.excesses(&self.queues.tree, &bid.charge);
        self.fleet.has_groups()
            && !excesses.is_empty()
            && excesses.iter().all(|excess| excess.ceiling == Ceiling::Reserves)
    }

    /// Where a request would go if these occupants were gone. Changes nothing.
    pub(super) fn room_without(
        &mut self,
        request: &Request,
        lifted: &[OccupantId],
    ) -> Option<Vec<Occupant>> {
        let mut trial = Trial::without(&mut self.cluster, lifted);
        let extras = if request.root.min == 0 { usize::MAX } else { 0 };
        let latitude = Latitude { extras, ..Latitude::default() };
        let Fit::Placed(placements) = self.placer.fit(&mut trial, request, latitude) else {
            return None;
        };
        Some(placements.iter().map(|one| trial.occupants[one.occupant].clone()).collect())
    }

    /// Returns whether a longer search is to come.
    fn search_longer(&mut self, unit: Unit, bid: &Bid, spent: Effort) -> bool {
        let (effort, not_before) = self.searches.0.entry(unit).or_default();
        if self.now < *not_before {
            self.timers.set(Timer::Review(unit), *not_before);
        } else if let Some(next) = spent.next() {
            *effort = next;
            if bid.may_hold && self.holds.promise_of(unit).is_none() {
                self.hold_for_repair(unit, bid);
            }
            self.backlog.enqueue(unit, Ticket { urgency: Urgency::Patient, ..bid.ticket.clone() });
            return true;
        } else {
            *not_before = self.now + SEARCH_COOLDOWN;
        }
        false
    }

    fn cause(&self, unit: Unit, bid: &Bid, failure: &Failure) -> Cause {
        let (ticket, tree) = (&bid.ticket, &self.queues.tree);
        let is_special = ticket.urgency == Urgency::Repair
            || matches!(failure.why, Why::Undecided)
            || bid.pods.iter().flatten().any(|pod| self.pods[*pod].nominated.is_some());
        let promised = self.holds.promise_of(unit).map(|promise| promise.awaits);
        let is_capped = matches!(&failure.why, Why::Over(it) if it.ceiling != Ceiling::Reserves);
        Cause {
            promised,
            may_buy: promised.is_none() && !is_capped,
            obstacle: failure.obstacle.clone(),
            alone: is_special.then_some(unit),
            queue: ticket.queue,
            standing: (ticket.priority.0, bid.preempts, bid.shielded, bid.is_minimum),
            limited_in: match &failure.why {
                Why::Over(excess) if excess.ceiling == Ceiling::Reserves => Some(QueueId::ROOT),
                Why::Over(_) => Some(tree.top_of(ticket.queue)),
                _ => None,
            },
        }
    }

    fn park(
        &mut self,
        unit: Unit,
        bid: Bid,
        holders: &[Holder],
        cause: Cause,
        why: Why,
        contested: bool,
    ) {
        let promised = cause.promised.map(|awaits| Arc::new(Wait::Preparing(awaits)));
        let known = promised.or_else(|| bid.incomplete.clone());
        let known = known.or_else(|| self.backlog.explanation(unit, &cause, self.now));
        let wait = known.unwrap_or_else(|| {
            Arc::new(self.lifting(holders, |engine, lifted| engine.describe(&bid, lifted, &why)))
        });
        self.announce_wait(unit, &bid, &wait);
        if cause.may_buy {
            self.note_shopper();
        }
        let misinformed = self.backlog.park(unit, &bid, cause, &wait, self.now);
        self.touched.extend(misinformed.into_iter().filter(|other| *other != unit));
        if let Some(promise) = self.holds.promise_of(unit) {
            if promise.applicants != bid.request.applicants.len() {
                self.fleet.break_promise(unit);
            }
            return;
        }
        if self.queues.tree.is_active() || !self.means_for(&bid).is_empty() {
            self.backlog.keep_contesting(unit, contested, self.now);
            self.schedule_contest();
        }
        match why {
            _ if bid.may_hold => self.hold_for_repair(unit, &bid),
            Why::Undecided => self.drop_hold(Holder::Unit(unit)),
            _ => self.hold_for_head(unit, &bid, matches!(why, Why::Over(_))),
        }
        let window =
            self.backfill_window().filter(|window| bid.duration.is_none_or(|own| own > *window));
        self.touched.extend(window.and_then(|window| self.backlog.shortest_beside(unit, window)));
    }

    pub(super) fn announce_wait(&mut self, unit: Unit, bid: &Bid, wait: &Arc<Wait>) {
        match unit {
            Unit::Pod(pod) => self.set_wait(pod, wait),
            Unit::Gang(gang) => self.set_gang_wait(gang, &bid.real_pods(), wait),
        }
    }

    pub(super) fn describe(&mut self, bid: &Bid, lifted: &[OccupantId], why: &Why) -> Wait {
        let verdict = match why {
            Why::Over(excess) => return Wait::Queue(QueueWait::Over(Excess::clone(excess))),
            Why::NoRoom => Wait::NoRoom,
            Why::Undecided => Wait::Undecided,
        };
        verdict(self.placer.shortfall(&mut Trial::without(&mut self.cluster, lifted), &bid.request))
    }

    /// Holds as much of what a gang is missing as there is room for, so that strangers cannot
    /// take it piece by piece.
    fn hold_for_repair(&mut self, unit: Unit, bid: &Bid) {
        let (holder, queue) = (Holder::Unit(unit), bid.ticket.queue);
        let missing = bid.request.minimum().into_iter().cloned().collect();
        let request = Request::flat(missing, 0, bid.request.root.confinement.clone());
        let heads = self.holds.heads().map(|(head, _)| head).filter(|head| *head != holder);
        let holders: Vec<_> = heads.chain([holder.clone()]).collect();
        let room = self.lifting(&holders, |engine, lifted| engine.room_without(&request, lifted));
        let hold = Hold::new(Purpose::Repair, queue, bid.ticket.priority.0);
        self.set_hold(holder, hold, room.unwrap_or_default());
    }

    /// Something has changed that could let a line displace other work.
    pub(super) fn note_contest_changed(&mut self) {
        self.backlog.note_contest_changed();
        self.schedule_contest();
    }

    pub(super) fn schedule_contest(&mut self) {
        match self.backlog.next_contest() {
            Some(time) => self.timers.set(Timer::Contest(None), time),
            None => self.timers.cancel(&Timer::Contest(None)),
        }
    }
}
