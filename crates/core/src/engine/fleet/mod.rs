//! Buying and releasing nodes. Most of it happens in *rounds*, during which machines that are on
//! their way are nodes of the model, and pods that are expected stand on it too.

mod departures;
mod errands;
mod foreigners;
mod groups;
mod limits;
mod market;
mod muster;
mod promises;
mod prospects;
mod reclaims;
mod release;
mod retirement;
mod roll;
mod shoppers;
mod spot;
mod summary;
mod turnover;
mod wishes;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Autoscaling, Engine, PodId, Unit};
use crate::Time;
use crate::model::{Occupant, OccupantId};
use crate::nodes::GroupState;
use crate::object::{Key, Kind, Name, NodePolicy, Shape};

/// While pods come and go, nodes are looked over this often.
const SCAN_INTERVAL: Duration = Duration::from_secs(5);
/// After a round, for each call of `fit` that bought nothing, and at most.
const REST: (Duration, Duration) = (Duration::from_millis(2), Duration::from_secs(2));
/// A round visits every node, so in a large cluster the next one waits: this long for each so many
/// nodes, and at most. That leaves most of the time to scheduling.
const PAUSE: (Duration, usize, Duration) =
    (Duration::from_millis(40), 2000, Duration::from_secs(1));

#[derive(Default)]
pub struct Fleet {
    manner: Autoscaling,
    groups: BTreeMap<Name, GroupState>,
    policies: BTreeMap<Name, NodePolicy>,
    daemons: BTreeMap<Key, Shape>,
    roll: roll::Roll,
    market: market::Market,
    departures: BTreeMap<Name, departures::Leaving>,
    turnover: turnover::Turnover,
    errands: errands::Errands,
    remnants: BTreeMap<Key, reclaims::Remnant>,
    wishes: wishes::Wishes,
    /// The replicas of each workload that has a spot policy.
    spot_workloads: BTreeMap<Key, BTreeSet<PodId>>,
    /// The default scheduler's pods that have no node.
    foreigners: BTreeMap<PodId, foreigners::Foreigner>,
    /// Pods that have been terminating for too long to count on.
    lingering: BTreeSet<PodId>,
    /// Units whose promise must be made anew before anything else is placed.
    broken_promises: BTreeSet<Unit>,
    /// Nodes and berths whose promises are yet to be added to those.
    broken_ground: BTreeSet<Name>,
    /// Berths that have become nodes since the last round.
    arrived: BTreeMap<Name, Name>,
    /// Occupants that stand for pods to come, until the round ends.
    ghosts: Vec<OccupantId>,
    due: Option<Time>,
    /// No round before this is for news alone, and none before that is for anything.
    rests_until: Time,
    pauses_until: Time,
    /// Grows whenever something that was not worth doing may have become so.
    epoch: u64,
    journal_cursor: u64,
    last_order: Option<Time>,
    /// Of groups that are gone. A namesake must not reuse the name of a berth that has holds.
    last_serial: u64,
}

impl Fleet {
    pub fn new(manner: Autoscaling) -> Self {
        Self { manner, ..Self::default() }
    }

    pub fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn max_hourly_spend(&self) -> Option<f64> {
        self.policies.values().filter_map(|policy| policy.max_hourly_spend).reduce(f64::min)
    }

    pub fn keys(&self, kind: Kind) -> BTreeSet<Key> {
        match kind {
            Kind::NodeGroup => self.groups.keys().cloned().map(Key::global).collect(),
            Kind::NodePolicy => self.policies.keys().cloned().map(Key::global).collect(),
            _ => self.daemons.keys().cloned().collect(),
        }
    }

    pub fn next_wakeup(&self, now: Time) -> Option<Time> {
        let has_news = self.roll.is_stale()
            || !self.broken_promises.is_empty()
            || !self.broken_ground.is_empty();
        let times = [has_news.then_some(now), self.next_round(), self.errands.next_due()];
        times.into_iter().flatten().min()
    }

    fn next_round(&self) -> Option<Time> {
        self.due.map(|due| due.max(self.pauses_until))
    }

    fn look_by(&mut self, time: Time) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    /// For a change that could alter what is bought or released.
    pub fn reconsider(&mut self, now: Time) {
        if self.has_groups() || !self.departures.is_empty() {
            self.epoch += 1;
            self.look_by(now.max(self.rests_until));
        }
    }

    /// A disruption budget has changed, or an eviction was refused.
    pub fn note_budgets(&mut self, now: Time) {
        self.reconsider(if self.departures.is_empty() { now + SCAN_INTERVAL } else { now });
    }

    pub fn break_promise(&mut self, unit: Unit) {
        self.broken_promises.insert(unit);
    }

    fn is_paused(&self, group: &GroupState) -> bool {
        group.terms().paused || self.policies.values().any(|policy| policy.paused)
    }
}

impl Engine {
    /// Before anything is placed: closes and opens nodes, and moves promises onto new ones.
    pub(super) fn ready_fleet(&mut self) {
        self.muster();
        self.find_broken_promises();
        if self.fleet.broken_promises.is_empty() {
            return;
        }
        if self.now >= self.fleet.pauses_until {
            return self.round();
        }
        self.renew_promises();
        self.hide_future();
        self.fleet.look_by(self.now);
    }

    /// After the backlog has had its turn.
    pub(super) fn tend_fleet(&mut self) {
        if self.fleet.next_round().is_some_and(|due| due <= self.now) {
            self.round();
        } else if self.fleet.has_groups() && self.has_changed_since_round() {
            self.fleet.look_by(self.now + SCAN_INTERVAL);
        }
    }

    fn has_changed_since_round(&self) -> bool {
        self.cluster.nodes.journal_end() != self.fleet.journal_cursor
    }

    /// Those who are served first get the room that exists, and the headroom that is left.
    fn round(&mut self) {
        self.fleet.due = None;
        self.fleet.epoch += u64::from(self.has_changed_since_round());
        self.muster_unsettled();
        self.count_turnover();
        self.renew_promises();
        self.attend_forced_departures();
        self.serve_backlog();
        self.attend_voluntary_departures();
        self.serve_wishes();
        self.keep_minimums();
        self.choose_departures();
        self.drop_unwanted_berths();
        self.hide_future();
        let fleet = &mut self.fleet;
        fleet.arrived.clear();
        fleet.journal_cursor = self.cluster.nodes.journal_end();
        let vain_fits = std::mem::take(&mut fleet.market.vain_fits);
        fleet.rests_until = self.now + (REST.0 * vain_fits).min(REST.1);
        let size = (self.cluster.nodes.existing / PAUSE.1) as u32;
        fleet.pauses_until = self.now + (PAUSE.0 * size).min(PAUSE.2);
        (fleet.errands.statuses_are_stale, fleet.errands.groups_are_stale) = (true, true);
    }

    /// If not, a round is set for then.
    fn is_due(&mut self, time: Time) -> bool {
        if self.now < time {
            self.fleet.look_by(time);
        }
        self.now >= time
    }

    /// Runs `decide` as if these pods were gone from the nodes that exist.
    fn without_pods<T>(&mut self, pods: Vec<PodId>, decide: impl FnOnce(&mut Self) -> T) -> T {
        let cluster = &mut self.cluster;
        let mut seats: Vec<_> =
            pods.iter().filter_map(|pod| self.pods[*pod].seat.occupant()).collect();
        seats.retain(|seat| cluster.nodes[cluster.occupants[*seat].node].spec.is_some());
        seats.iter().for_each(|seat| cluster.lift(*seat));
        let decision = decide(self);
        seats.iter().for_each(|seat| self.cluster.restore(*seat));
        decision
    }

    fn add_ghost(&mut self, occupant: Occupant) {
        self.fleet.ghosts.push(self.cluster.add_passing(occupant));
    }

    /// Nothing is bought or released while this holds.
    fn is_frozen(&self, group: &GroupState) -> bool {
        self.fleet.is_paused(group) || self.is_in_outage()
    }

    pub(super) fn enrol_pod(&mut self, id: PodId) {
        self.index_spot_pod(id, self.pods[id].is_live());
        self.index_foreigner(id);
        let node = self.pods[id].seat.occupant().map(|seat| self.cluster.occupants[seat].node);
        if node
            .is_some_and(|node| self.fleet.departures.contains_key(&self.cluster.nodes[node].name))
        {
            self.fleet.look_by(self.now);
        }
    }

    pub(super) fn discharge_pod(&mut self, id: PodId) {
        self.index_spot_pod(id, false);
        self.fleet.foreigners.remove(&id);
        self.fleet.lingering.remove(&id);
    }
}
