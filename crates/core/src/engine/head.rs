//! Holds room for the first gang in a queue that waiting can start, so that smaller work cannot
//! starve it.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::holds::{Hold, Holder, Purpose};
use super::review::Bid;
use super::tenancy::{Ends, Tenancy};
use super::timers::Timer;
use super::turns::{Ticket, Urgency};
use super::victims::Means;
use super::{Engine, Unit};
use crate::Time;
use crate::model::OccupantId;
use crate::preemption::Vacating;

/// Each queue has at most one head. This bounds the GPUs that stand idle for heads at once.
const MOST_HEADS: usize = 4;
/// If nobody has said when the pods in its way will end, a head has waited this long before its
/// equals are kept out.
const PATIENCE: Duration = Duration::from_secs(300);
/// Smaller work has at most this part of the head's GPUs. Failing that, up to this many may pass.
const SMALLER: (f64, f64) = (0.25, 8.0);
const REPLAN_INTERVAL: Duration = Duration::from_secs(300);
/// A hold lapses this long after its last gain and the last end that it knows of, and then none is
/// made for a while.
const LONGEST_OPEN_WAIT: Duration = Duration::from_secs(6 * 3600);
const REST: Duration = Duration::from_secs(3600);

pub struct Head {
    ticket: Ticket,
    /// Work that ends by then cannot delay it.
    pub backfill_until: Time,
    /// Until then only work of lower priority is kept out.
    firm_from: Time,
    /// Nor is work of its priority and up to this size, while larger work will free enough.
    admits_up_to: f64,
    is_within_quota: bool,
    /// `None` once a node has gone, which may have been part of the plan.
    pub planned: Option<Time>,
    /// The fewest pods that it has had to wait for, and since when.
    closest: (usize, Time),
}

impl Head {
    pub fn yields_to(&self, bid: &Bid, bid_is_within_quota: bool, now: Time) -> bool {
        let (ours, theirs) = (&self.ticket, &bid.ticket);
        let outranks = match ours.queue == theirs.queue {
            true => theirs < ours,
            false => bid_is_within_quota && !self.is_within_quota,
        };
        let is_equal = ours.queue != theirs.queue || ours.priority == theirs.priority;
        outranks
            || theirs.urgency == Urgency::Repair
            || (is_equal && (now < self.firm_from || bid.gpus() <= self.admits_up_to))
            || bid.duration.is_some_and(|duration| now + duration <= self.backfill_until)
    }
}

impl Engine {
    /// Called for a unit that has just been parked.
    pub(super) fn hold_for_head(&mut self, unit: Unit, bid: &Bid, is_over_limit: bool) {
        let (holder, queue, now) = (Holder::Unit(unit), bid.ticket.queue, self.now);
        let rival = self.holds.head_of(queue).filter(|(other, _)| *other != holder);
        let has_turn = match &rival {
            Some((_, head)) => bid.ticket < head.ticket,
            None => {
                self.holds.head_of(queue).is_some()
                    || (self.holds.heads().count() < MOST_HEADS && now >= self.holds.no_heads_until)
            }
        };
        // Whatever frees a GPU serves a pod that needs only one, so order alone protects it.
        let can_starve = bid.request.root.min > 1
            || bid.request.applicants[0].member.demand.compute.gpus != 1
            || !bid.request.is_flat();
        let is_whole = bid.is_minimum && bid.incomplete.is_none();
        if !(self.head_holds
            && has_turn
            && can_starve
            && is_whole
            && self.backlog.may_hold(unit, now))
        {
            return self.drop_hold(holder);
        }
        let rival = rival.map(|(other, _)| other);
        let known = self.holds.head_of(queue).filter(|_| rival.is_none()).map(|(_, head)| head);
        let (planned, before) =
            (known.and_then(|head| head.planned), known.map(|head| head.backfill_until));
        let closest = known.map(|head| head.closest);
        if let Some(planned) = planned {
            let demand = &bid.request.applicants[0].member.demand;
            let has_gained = planned < now && self.placer.has_room_for(&self.cluster, demand);
            if !has_gained && now < planned + REPLAN_INTERVAL {
                return;
            }
        }
        let holders: Vec<_> = rival.clone().into_iter().chain([holder.clone()]).collect();
        let outlook = self
            .lifting(&holders, |engine, lifted| engine.outlook(unit, bid, lifted, is_over_limit));
        let Some((mut vacating, is_within_quota)) = outlook else {
            self.backlog.rest(unit, now + REPLAN_INTERVAL);
            return self.drop_hold(holder);
        };
        let ends = || vacating.sacrifices.iter().map(|one| one.quote.price.rank);
        let is_certain = ends().all(|end| end != i64::MAX);
        let closest = closest.into_iter().fold((ends().count(), now), Ord::min);
        let last_news = Time(ends().filter(|end| *end != i64::MAX).fold(closest.1.0, i64::max));
        let last_end = last_news.max(now);
        // Work that backfilled must not push the start back for the next to do the same.
        let backfill_until =
            before.filter(|before| *before > now).map_or(last_end, |b| b.min(last_end));
        let firm_from = if is_certain { now } else { bid.ticket.created + PATIENCE };
        let admits_up_to = if is_certain { -1.0 } else { self.small_work_admitted(bid, &vacating) };
        let ticket = bid.ticket.clone();
        let head = Head {
            ticket,
            backfill_until,
            firm_from,
            admits_up_to,
            is_within_quota,
            planned: Some(now),
            closest,
        };
        let mut hold = Hold::new(Purpose::Head(head), queue, bid.ticket.priority.0);
        hold.least_charge = bid.charge.clone();
        rival.into_iter().for_each(|rival| self.drop_hold(rival));
        self.set_hold(
            holder.clone(),
            hold,
            vacating.room.drain(..).map(|(_, room)| room).collect(),
        );
        self.timers.set(Timer::HoldEnds(holder), last_news + LONGEST_OPEN_WAIT);
    }

    /// Keeping smaller jobs out for hours costs much and gains little while the larger ones that
    /// run, and are not replaced, hold twice what the head lacks. If smaller jobs take all that
    /// those free, this stops being true and they are kept out too. Negative if none is admitted.
    fn small_work_admitted(&self, bid: &Bid, vacating: &Vacating) -> f64 {
        let awaited = vacating.sacrifices.iter().flat_map(|one| &one.occupants);
        let lacking: f64 = awaited.filter_map(|id| Some(self.tenancies.get(*id)?.gpus)).sum();
        let leaves_enough = |size: &f64| {
            let is_larger = |one: &&Tenancy| {
                let pods = one.stake.as_ref().map_or(1, |stake| stake.members.len());
                one.ends != Ends::Never && one.gpus * pods as f64 > *size
            };
            let larger: f64 = self.tenancies.iter().filter(is_larger).map(|one| one.gpus).sum();
            *size >= 1.0 && larger >= 2.0 * lacking
        };
        let smaller = bid.gpus() * SMALLER.0;
        [smaller, smaller.min(SMALLER.1)].into_iter().find(leaves_enough).unwrap_or(-1.0)
    }

    /// Whom the bid would have to wait for, and whether it is within its quota.
    fn outlook(
        &mut self,
        unit: Unit,
        bid: &Bid,
        lifted: &[OccupantId],
        is_over_limit: bool,
    ) -> Option<(Vacating, bool)> {
        let tree = &self.queues.tree;
        let is_within_quota = tree.is_within_quota(&bid.claim());
        if !is_over_limit && !tree.is_owed_room(&bid.claim()) {
            return None;
        }
        let mut vacating = self.plan(unit, bid, Means::Wait, lifted, &FxHashSet::default())?;
        // If it waits for its queue's limit alone, or could be bought for, the nodes stay open.
        if is_over_limit
            && (self.could_supply(&bid.request)
                || self.room_without(&bid.request, lifted).is_some())
        {
            vacating.room.clear();
        }
        Some((vacating, is_within_quota))
    }

    pub(super) fn end_hold(&mut self, holder: Holder) {
        if let Holder::Unit(unit) = holder {
            if let Some(promise) = self.holds.promise_of(unit) {
                return self.outlive_promise(unit, promise);
            }
            self.holds.no_heads_until = self.now + REST;
        }
        self.drop_hold(holder);
    }

    /// The longest that work can run and still backfill somewhere.
    pub(super) fn backfill_window(&self) -> Option<Duration> {
        self.holds.heads().map(|(_, head)| head.backfill_until.since(self.now)).max()
    }
}
