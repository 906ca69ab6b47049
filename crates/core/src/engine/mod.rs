//! Turns events and time into actions.

mod attempt;
mod backlog;
mod books;
mod budgets;
mod casting;
mod census;
mod claim_writes;
mod claims;
mod composite;
mod evictions;
mod fleet;
mod gangs;
mod head;
mod health;
mod holds;
mod ingest;
mod levels;
mod operations;
mod outbox;
mod overlaps;
mod overview;
mod pod_events;
mod pods;
mod remedies;
mod repair;
mod reports;
mod reservations;
mod resizing;
mod review;
mod roles;
mod survey;
mod tenancy;
mod timers;
mod turns;
mod victims;
mod witness;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::devices::Choice;
use crate::model::Cluster;
use crate::object::{Key, Kind};
use crate::placement::{Packing, Placer, Scorer};
use crate::{Action, ActionId, Event, Time, Wait};
use attempt::Searches;
use backlog::Backlog;
use gangs::{GangId, Gangs};
use holds::{Holder, Holds};
use operations::Operation;
use outbox::Outbox;
pub use overview::{GangOverview, NodeOverview, Overview, WaitOverview};
use pods::{PodId, Pods};
use timers::{Timer, Timers};

/// Decisions per poll, which bounds how long new events wait to be heard.
const ATTEMPTS_PER_POLL: usize = 128;

pub struct Settings {
    /// Bindings, evictions, volume writes and reads in flight at once. Nothing is decided ahead
    /// of this window, so no decision goes stale in a queue.
    pub max_urgent_actions: usize,
    /// Conditions, Events and group status in flight at once, while nothing urgent is.
    pub max_reports: usize,
    /// Write a `Scheduled` Event for each binding.
    pub announce_bindings: bool,
    /// How long room is held for a gang below its minimum, after which it can be released.
    /// `None` turns both off, for models of other schedulers.
    pub repair_grace: Option<Duration>,
    /// Hold room for the gang at the head of each queue. Off in models of other schedulers.
    pub head_holds: bool,
    /// Choose victims for the least work lost. Without this, preemption works as upstream's does.
    pub least_loss: bool,
    /// Remove pods that a deposed leader's late writes have put out of place. Off in a dry run,
    /// where every real binding is someone else's.
    pub repair_overlaps: bool,
    pub scorer: Box<dyn Scorer>,
    /// Which of a node's devices a claim gets.
    pub device_choice: Choice,
    pub autoscaling: Autoscaling,
}

/// How node groups are scaled. Only models of other autoscalers change it.
#[derive(Clone, Copy, Debug)]
pub struct Autoscaling {
    /// How long work waits before anything is bought for it. `None`: a whole gang does not wait,
    /// and lone pods wait a second for their like.
    pub delay_before_buying: Option<Duration>,
    /// No node is released for this long after any has been ordered.
    pub pause_after_buying: Duration,
    /// These two are for groups that do not say.
    pub idle_delay: Option<Duration>,
    pub idle_threshold: Option<f64>,
    /// Count on pods that are about to end, replace nodes, act on notices, age limits, spot
    /// policies and expectations, and steer pods off nodes that could be released.
    pub looks_ahead: bool,
}

impl Default for Autoscaling {
    fn default() -> Self {
        Self {
            delay_before_buying: None,
            pause_after_buying: Duration::ZERO,
            idle_delay: None,
            idle_threshold: None,
            looks_ahead: true,
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_urgent_actions: 32,
            max_reports: 32,
            announce_bindings: true,
            repair_grace: Some(Duration::from_secs(300)),
            head_holds: true,
            least_loss: true,
            repair_overlaps: true,
            device_choice: Choice::Packing,
            scorer: Box::new(Packing),
            autoscaling: Autoscaling::default(),
        }
    }
}

/// What is placed as one: a gang, or a pod that is a gang of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    Pod(PodId),
    Gang(GangId),
}

pub struct Engine {
    now: Time,
    announce_bindings: bool,
    repair_grace: Option<Duration>,
    head_holds: bool,
    least_loss: bool,
    repair_overlaps: bool,
    cluster: Cluster,
    levels: levels::Levels,
    queues: books::Books,
    tenancies: tenancy::Tenancies,
    budgets: budgets::Budgets,
    evictions: evictions::Evictions,
    fleet: fleet::Fleet,
    resizes: resizing::Resizes,
    placer: Placer,
    pods: Pods,
    gangs: Gangs,
    claims: reservations::Claims,
    wards: health::Wards,
    overlaps: overlaps::Overlaps,
    backlog: Backlog,
    searches: Searches,
    holds: Holds,
    operations: BTreeMap<Unit, Operation>,
    /// Pods that must leave, each with a unit that waits for it.
    awaited: BTreeSet<(PodId, Unit)>,
    /// Gangs that other work may displace.
    releasable: BTreeSet<GangId>,
    /// Units that something has happened to since the last poll.
    touched: BTreeSet<Unit>,
    outbox: Outbox,
    timers: Timers,
    /// For each list under way, the objects that it has yet to confirm.
    lists: BTreeMap<Kind, BTreeSet<Key>>,
    winding_down: bool,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        let mut cluster = Cluster::default();
        cluster.devices.choice = settings.device_choice;
        Self {
            now: Time::default(),
            announce_bindings: settings.announce_bindings,
            repair_grace: settings.repair_grace,
            head_holds: settings.head_holds,
            least_loss: settings.least_loss,
            repair_overlaps: settings.repair_overlaps,
            cluster,
            levels: Default::default(),
            queues: Default::default(),
            tenancies: Default::default(),
            budgets: Default::default(),
            evictions: Default::default(),
            resizes: Default::default(),
            awaited: BTreeSet::new(),
            fleet: fleet::Fleet::new(settings.autoscaling),
            placer: Placer::new(settings.scorer),
            pods: Pods::default(),
            gangs: Gangs::default(),
            claims: reservations::Claims::default(),
            wards: Default::default(),
            overlaps: Default::default(),
            backlog: Backlog::default(),
            searches: Searches::default(),
            holds: Holds::default(),
            operations: BTreeMap::new(),
            releasable: BTreeSet::new(),
            touched: BTreeSet::new(),
            outbox: Outbox::new(settings.max_urgent_actions, settings.max_reports),
            timers: Timers::default(),
            lists: BTreeMap::new(),
            winding_down: false,
        }
    }

    pub fn handle(&mut self, now: Time, event: Event) {
        self.now = now;
        match event {
            Event::Applied(object) => self.apply(object),
            Event::Deleted(kind, key) => self.delete(kind, &key),
            Event::ListStarted(kind) => self.start_list(kind),
            Event::ListFinished(kind) => self.finish_list(kind),
            Event::Resize(resizing) => self.resizes.asked.push(resizing),
            Event::Finished(id, outcome) => self.finish_action(id, outcome),
            Event::Stocked(group, stock) => self.take_stock(&group, stock),
            Event::Expect(expectation) => self.expect(expectation),
        }
    }

    /// Does a bounded slice of work. Call it after each batch of events, and at
    /// [`Self::next_wakeup`].
    pub fn poll(&mut self, now: Time) -> Vec<(ActionId, Action)> {
        self.now = now;
        let mut actions = Vec::new();
        if !self.lists.is_empty() {
            return actions;
        }
        self.note_takeover();
        self.regroup();
        self.refresh_books();
        while let Some(timer) = self.timers.pop_due(now) {
            self.fire(timer);
        }
        self.settle_evictions();
        self.review_health();
        self.send_urgent(&mut actions);
        if self.winding_down {
            return actions;
        }
        self.ready_fleet();
        self.review_resizes();
        for round in 0..ATTEMPTS_PER_POLL {
            self.review_touched();
            if round == 0 && self.backlog.has_work() {
                self.queues.tree.refresh_shares(now);
            }
            let tried_more = self.outbox.has_urgent_room() && self.attempt_next();
            self.send_urgent(&mut actions);
            if !tried_more {
                break;
            }
        }
        self.tend_fleet();
        self.send_urgent(&mut actions);
        self.send_errands(&mut actions);
        self.send_reports(&mut actions);
        actions
    }

    /// When to poll again if no event comes: the time of the last call while work remains, and
    /// `None` when only an event can bring any.
    pub fn next_wakeup(&self) -> Option<Time> {
        if !self.lists.is_empty() {
            return None;
        }
        if self.outbox.can_send_urgent() {
            return Some(self.now);
        }
        if self.winding_down {
            return self.timers.next_where(|timer| matches!(timer, Timer::Resend(_)));
        }
        let can_attempt = self.outbox.has_urgent_room() && self.backlog.has_work();
        let is_stale = self.queues.is_stale()
            || !self.resizes.asked.is_empty()
            || !self.gangs.changed_trees.is_empty();
        if can_attempt || is_stale || !self.touched.is_empty() || self.wards.has_news() {
            return Some(self.now);
        }
        let times = [
            self.timers.next_where(|_| true),
            self.outbox.next_report(),
            self.fleet.next_wakeup(self.now),
        ];
        times.into_iter().flatten().min().map(|time| time.max(self.now))
    }

    /// From now on, only finish the bindings that are decided, so that no gang is left in part.
    pub fn wind_down(&mut self) {
        self.winding_down = true;
    }

    /// Every unbound pod of ours, in no order, with why it waits. There is no reason while it has
    /// not been tried, or is being bound.
    pub fn waiting(&self) -> impl Iterator<Item = (&Key, Option<Arc<Wait>>)> {
        let unbound = self.pods.iter().filter(|pod| pod.is_unbound());
        unbound.map(|pod| {
            let wait = if pod.gated { Some(Arc::new(Wait::Gated)) } else { pod.wait.clone() };
            (&pod.reference.key, wait)
        })
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Review(unit) | Timer::Deadline(unit) => drop(self.touched.insert(unit)),
            Timer::Grace(gang) => drop(self.touched.insert(Unit::Gang(gang))),
            Timer::HoldEnds(holder) => self.end_hold(holder),
            Timer::Contest(Some(_)) => self.backlog.contest_anew(),
            Timer::Contest(None) => {
                self.backlog.wake_contenders(self.now);
                self.schedule_contest();
            }
            Timer::Respite => {
                self.backlog.contest_anew();
                self.drain();
            }
            Timer::Drain => self.drain(),
            Timer::QueueStatus => self.report_queues(),
            Timer::Backoff(pod) => self.end_backoff(pod),
            Timer::Claim(key) => self.reconcile_claim(&key),
            Timer::Health(node) => self.wards.note_node(&node),
            Timer::Resize(pod) => self.end_resize(pod),
            Timer::Overlap(pod) => self.judge_suspect(pod),
            Timer::Resend(task) => self.outbox.push_urgent(task),
        }
    }

    /// Moves operations on, and puts every other touched unit in line.
    fn review_touched(&mut self) {
        while let Some(unit) = self.touched.pop_first() {
            if self.operations.contains_key(&unit) {
                self.advance(unit);
            } else if let Some(bid) = self.review(unit) {
                self.backlog.enqueue(unit, bid.ticket);
            } else {
                self.backlog.remove(unit);
            }
        }
    }

    /// Drops all that is kept for a unit that no longer exists.
    fn forget(&mut self, unit: Unit) {
        self.end_operation(unit);
        self.set_want(unit, None);
        self.drop_hold(Holder::Unit(unit));
        self.timers.cancel(&Timer::Contest(Some(unit)));
        self.backlog.remove(unit);
        self.searches.forget(unit);
        self.touched.remove(&unit);
        self.evictions.forget(unit);
        self.timers.cancel(&Timer::Review(unit));
    }
}
