//! Who is tried next. Units that failed alike sleep in one line, and only a change that could help
//! them wakes it, so a deep backlog costs nothing while nothing changes.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::Unit;
use super::review::Bid;
use super::turns::{Entry, Ready, Ticket, Urgency};
use crate::model::{Cluster, Member, NodeId, Occupant};
use crate::placement::Obstacle;
use crate::queues::{QueueId, Tree};
use crate::{Preparation, Time, Wait};

/// Past this many changes at once, retrying every line is cheaper than asking each about each.
const MOST_CHANGES_SIFTED: usize = 64;
/// A newcomer shares its line's explanation if that is no older.
const FRESH: Duration = Duration::from_secs(1);
/// Explaining visits every node, so a line that keeps failing is explained ever more rarely.
const REEXPLAIN: std::ops::Range<Duration> = Duration::from_secs(5)..Duration::from_secs(3600);
/// Choosing victims visits every pod, so a line that finds none looks ever more rarely.
const RECONTEST: std::ops::Range<Duration> = Duration::from_millis(500)..Duration::from_secs(30);

/// `alone` keeps a unit out of shared lines, when a failed attempt still does something for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Cause {
    pub obstacle: Obstacle,
    pub alone: Option<Unit>,
    pub queue: QueueId,
    /// Its priority, and whether it preempts, is shielded, and asks for its minimum.
    pub standing: (i32, bool, bool, bool),
    /// The top queue under which a refund could bring it within a limit that it is over.
    pub limited_in: Option<QueueId>,
    /// What it waits for, if room has been promised to it.
    pub promised: Option<Preparation>,
    pub may_buy: bool,
}

struct Line {
    cause: Cause,
    entries: BTreeSet<Entry>,
    awake: bool,
    wait: Arc<Wait>,
    explained: Time,
    patience: Duration,
    /// Those that have said how long they run, for backfilling.
    by_duration: BTreeSet<(Duration, Unit)>,
    /// When it may next look for victims, and the pause after that.
    next_contest: Time,
    contest_pause: Duration,
    /// Until then, no room is held for it.
    rests_until: Time,
    opened: Time,
    /// Where to go on looking for nodes to buy. `None` once there are none for anyone in it.
    unshopped: Option<Bound<Entry>>,
}

/// The part of a line that nodes might be bought for.
pub struct Shopper {
    pub opened: Time,
    /// The first of them, and how many there are in all.
    pub entries: VecDeque<Entry>,
    pub length: usize,
}

struct Place {
    ticket: Ticket,
    line: Option<usize>,
    duration: Option<Duration>,
}

#[derive(Default)]
struct Changes {
    /// Nodes that have more room, or are new or changed.
    nodes: BTreeSet<NodeId>,
    pods: Vec<Member>,
    /// Top queues under which something was refunded.
    refunds: BTreeSet<QueueId>,
    topology: bool,
    storage: bool,
    everything: bool,
}

#[derive(Default)]
pub struct Backlog {
    /// Units to be tried: those that are in no line, and the head of each line that is awake.
    ready: Ready,
    places: FxHashMap<Unit, Place>,
    lines: Slab<Line>,
    by_cause: FxHashMap<Cause, usize>,
    /// Lines that depend on where other pods are.
    sociable: BTreeSet<usize>,
    /// Lines that may be able to displace other work: those that have looked since the last
    /// change, and those that are owed a look, by when it is due.
    contenders: BTreeSet<usize>,
    owed: BTreeSet<(Time, usize)>,
    changes: Option<Changes>,
}

impl Backlog {
    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || self.changes.is_some()
    }

    pub fn contains(&self, unit: Unit) -> bool {
        self.places.contains_key(&unit)
    }

    /// The unit stays where it is until it is removed, enqueued or parked.
    pub fn next(&mut self, cluster: &Cluster, tree: &Tree) -> Option<(Unit, Urgency)> {
        if let Some(changes) = self.changes.take() {
            self.wake(&changes, cluster);
        }
        self.ready.first(tree).map(|(ticket, unit)| (*unit, ticket.urgency))
    }

    /// Returns every unit that was in it.
    pub fn clear(&mut self) -> Vec<Unit> {
        std::mem::take(self).places.into_keys().collect()
    }

    pub fn enqueue(&mut self, unit: Unit, ticket: Ticket) {
        self.remove(unit);
        self.ready.insert((ticket.clone(), unit));
        self.places.insert(unit, Place { ticket, line: None, duration: None });
    }

    pub fn remove(&mut self, unit: Unit) {
        let Some(place) = self.places.remove(&unit) else { return };
        let entry = (place.ticket, unit);
        self.ready.remove(&entry);
        let Some(id) = place.line else { return };
        let line = &mut self.lines[id];
        line.entries.remove(&entry);
        if let Some(duration) = place.duration {
            line.by_duration.remove(&(duration, unit));
        }
        match line.entries.first() {
            Some(head) => self.ready.extend(line.awake.then(|| head.clone())),
            None => {
                self.owed.remove(&(line.next_contest, id));
                self.by_cause.remove(&self.lines.remove(id).cause);
                self.sociable.remove(&id);
                self.contenders.remove(&id);
            }
        }
    }

    fn line_of(&self, unit: Unit) -> Option<usize> {
        self.places.get(&unit)?.line
    }

    /// The line's explanation, unless it is time for a new one.
    pub fn explanation(&self, unit: Unit, cause: &Cause, now: Time) -> Option<Arc<Wait>> {
        let id = *self.by_cause.get(cause)?;
        let line = &self.lines[id];
        let is_newcomer = self.line_of(unit) != Some(id);
        let lasts = if is_newcomer || !line.has_usable_nodes() { FRESH } else { line.patience };
        (now.since(line.explained) < lasts).then(|| line.wait.clone())
    }

    /// Puts the unit in the cause's line, and the line to sleep: the others would fail alike.
    /// Returns the line's units if they now wait for something else than they were told.
    pub fn park(
        &mut self,
        unit: Unit,
        bid: &Bid,
        cause: Cause,
        wait: &Arc<Wait>,
        now: Time,
    ) -> Vec<Unit> {
        let id = *self.by_cause.entry(cause).or_insert_with_key(|cause| {
            let id = self.lines.insert(Line {
                cause: cause.clone(),
                entries: BTreeSet::new(),
                awake: false,
                wait: wait.clone(),
                explained: now,
                patience: REEXPLAIN.start,
                by_duration: BTreeSet::new(),
                next_contest: now,
                contest_pause: RECONTEST.start,
                rests_until: now,
                opened: now,
                unshopped: None,
            });
            let likenesses = cause.obstacle.wanted.iter().filter_map(|(_, like, _)| like.as_ref());
            let mut sociable = likenesses.filter(|like| like.is_sociable());
            self.sociable.extend(sociable.next().map(|_| id));
            id
        });
        let line = &mut self.lines[id];
        if let Some(head) = line.entries.first().filter(|_| line.awake) {
            self.ready.remove(head);
        }
        (line.awake, line.unshopped) = (false, Some(Bound::Unbounded));
        let mut misinformed = Vec::new();
        if !Arc::ptr_eq(&line.wait, wait) {
            line.patience = (line.patience * 2).min(REEXPLAIN.end);
            if line.wait.headline() != wait.headline() {
                misinformed.extend(line.entries.iter().map(|(_, unit)| *unit));
            }
            (line.wait, line.explained) = (wait.clone(), now);
        }
        if self.line_of(unit) != Some(id) {
            self.remove(unit);
            let (line, ticket, duration) = (&mut self.lines[id], bid.ticket.clone(), bid.duration);
            line.entries.insert((ticket.clone(), unit));
            line.by_duration.extend(duration.map(|duration| (duration, unit)));
            self.places.insert(unit, Place { ticket, line: Some(id), duration });
        }
        misinformed
    }

    /// The unit in the same line that runs for the shortest time, if that is within the window.
    pub fn shortest_beside(&self, unit: Unit, window: Duration) -> Option<Unit> {
        let (duration, shortest) = self.lines[self.line_of(unit)?].by_duration.first()?;
        (*duration <= window).then_some(*shortest)
    }

    pub fn shoppers(&self, most: usize) -> Vec<Shopper> {
        let lines = self.lines.iter().filter(|(_, line)| line.cause.may_buy);
        let shoppers = lines.filter_map(|(_, line)| {
            let rest = line.entries.range((line.unshopped.clone()?, Bound::Unbounded));
            let entries = rest.take(most).cloned().collect();
            Some(Shopper { opened: line.opened, entries, length: line.entries.len() })
        });
        shoppers.collect()
    }

    pub fn has_shoppers(&self) -> bool {
        self.lines.iter().any(|(_, line)| line.cause.may_buy)
    }

    /// Nothing can be bought for the unit or, if they would fail alike, for those behind it.
    pub fn decline(&mut self, unit: Unit, fail_alike: bool) {
        if let Some(Place { ticket, line: Some(id), .. }) = self.places.get(&unit) {
            let next = Bound::Excluded((ticket.clone(), unit));
            self.lines[*id].unshopped = (!fail_alike).then_some(next);
        }
    }

    pub fn shop_anew(&mut self) {
        self.lines.iter_mut().for_each(|(_, line)| line.unshopped = Some(Bound::Unbounded));
    }

    pub fn may_hold(&self, unit: Unit, now: Time) -> bool {
        self.line_of(unit).is_some_and(|id| self.lines[id].rests_until <= now)
    }

    pub fn rest(&mut self, unit: Unit, until: Time) {
        self.line_of(unit).into_iter().for_each(|id| self.lines[id].rests_until = until);
    }

    pub fn may_contest(&self, cause: &Cause, now: Time) -> bool {
        self.by_cause.get(cause).is_none_or(|id| self.lines[*id].next_contest <= now)
    }

    /// The unit's line looks for victims again after a change, or anyway if it has not `looked`.
    pub fn keep_contesting(&mut self, unit: Unit, looked: bool, now: Time) {
        let Some(id) = self.line_of(unit) else { return };
        let line = &mut self.lines[id];
        if looked {
            self.owed.remove(&(line.next_contest, id));
            line.next_contest = now + line.contest_pause;
            line.contest_pause = (line.contest_pause * 2).min(RECONTEST.end);
            self.contenders.insert(id);
        } else if !self.contenders.contains(&id) {
            self.owed.insert((line.next_contest, id));
        }
    }

    pub fn note_contest_changed(&mut self) {
        let contenders = std::mem::take(&mut self.contenders).into_iter();
        self.owed.extend(contenders.map(|id| (self.lines[id].next_contest, id)));
    }

    pub fn next_contest(&self) -> Option<Time> {
        self.owed.first().map(|(time, _)| *time)
    }

    pub fn wake_contenders(&mut self, now: Time) {
        while self.next_contest().is_some_and(|due| due <= now) {
            let Some((_, id)) = self.owed.pop_first() else { break };
            self.lines[id].awake = true;
            self.ready.extend(self.lines[id].entries.first().cloned());
        }
    }

    /// For a rare change that could let any line displace other work at once.
    pub fn contest_anew(&mut self) {
        self.owed.clear();
        self.lines.iter_mut().for_each(|(_, line)| line.next_contest = Time::default());
        self.wake_all();
    }

    pub fn note_refund(&mut self, top_queue: QueueId) {
        self.note(|changes| changes.refunds.extend([top_queue]));
    }

    fn note(&mut self, record: impl FnOnce(&mut Changes)) {
        if !self.lines.is_empty() {
            record(self.changes.get_or_insert_default());
        }
    }

    pub fn note_arrival(&mut self, member: &Member) {
        if !self.sociable.is_empty() {
            self.note(|changes| changes.pods.push(member.clone()));
        }
    }

    pub fn note_departure(&mut self, occupant: &Occupant) {
        self.note_arrival(&occupant.member);
        self.note(|changes| {
            changes.nodes.insert(occupant.node);
            changes.storage |= !occupant.volumes.is_empty();
        });
    }

    /// A node came or changed, or, with `None`, a node or a namespace's labels went or changed.
    pub fn note_topology(&mut self, node: Option<NodeId>) {
        self.note(|changes| {
            changes.nodes.extend(node);
            changes.topology = true;
        });
    }

    pub fn note_room(&mut self, node: NodeId) {
        self.note(|changes| changes.nodes.extend([node]));
    }

    pub fn note_storage(&mut self) {
        self.note(|changes| changes.storage = true);
    }

    pub fn wake_all(&mut self) {
        self.note(|changes| changes.everything = true);
    }

    fn wake(&mut self, changes: &Changes, cluster: &Cluster) {
        let everything = changes.everything || changes.nodes.len() > MOST_CHANGES_SIFTED;
        let only_pods = !everything
            && changes.nodes.is_empty()
            && !changes.storage
            && changes.refunds.is_empty();
        let mut consider = |line: &mut Line| {
            if changes.topology {
                line.rests_until = Time::default();
            }
            if !line.awake && (everything || line.could_gain(changes, cluster)) {
                line.awake = true;
                self.ready.extend(line.entries.first().cloned());
            }
        };
        if only_pods && !changes.topology {
            self.sociable.iter().for_each(|id| consider(&mut self.lines[*id]));
        } else {
            self.lines.iter_mut().for_each(|(_, line)| consider(line));
        }
    }
}

impl Line {
    /// If not, the first node that it may use changes what it waits for, even if that is full.
    fn has_usable_nodes(&self) -> bool {
        !matches!(&*self.wait, Wait::NoRoom(shortfall) if shortfall.constraint.stage() == 0)
    }

    fn could_gain(&self, changes: &Changes, cluster: &Cluster) -> bool {
        if let Some(top) = self.cause.limited_in {
            let is_any = top == QueueId::ROOT || changes.refunds.contains(&QueueId::ROOT);
            return changes.topology
                || (is_any && !changes.refunds.is_empty())
                || changes.refunds.contains(&top);
        }
        self.cause.obstacle.wanted.iter().any(|(demand, likeness, _)| {
            let mut nodes = changes.nodes.iter().filter_map(|node| cluster.nodes.get(*node));
            let has_room = nodes.any(|node| {
                (node.could_take(demand) || !self.has_usable_nodes())
                    && node.spec.as_ref().is_some_and(|spec| demand.rules.rejection(spec).is_none())
            });
            // Devices that one node gives up may serve another.
            let roams = demand.needs.is_some() && cluster.devices.inventory.has_roaming_devices();
            has_room
                || (roams && !changes.nodes.is_empty())
                || likeness.as_ref().is_some_and(|like| {
                    let reshuffled = changes.topology || changes.pods.len() > MOST_CHANGES_SIFTED;
                    (changes.storage && like.mounts.is_some())
                        || (reshuffled && like.is_sociable())
                        || changes.pods.iter().any(|pod| like.minds(pod, &cluster.neighbours))
                })
        })
    }
}
