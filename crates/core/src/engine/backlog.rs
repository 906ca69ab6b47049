//! Who is tried next. Units that failed alike sleep in one line, and only a change that could help
//! them wakes it, so a deep backlog costs nothing while nothing changes.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::Unit;
use crate::model::{Cluster, Member, NodeId, Occupant};
use crate::object::Key;
use crate::placement::Obstacle;
use crate::{Time, Wait};

/// Past this many changes at once, retrying every line is cheaper than asking each about each.
const MOST_CHANGES_SIFTED: usize = 64;
/// A newcomer shares its line's explanation if that is no older.
const FRESH: Duration = Duration::from_secs(1);
/// Explaining visits every node, so a line that keeps failing is explained ever more rarely.
const REEXPLAIN: std::ops::Range<Duration> = Duration::from_secs(5)..Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Repair,
    Normal,
    /// A long search, which runs when nothing else is ready.
    Patient,
}

/// Lower goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    pub urgency: Urgency,
    pub priority: Reverse<i32>,
    pub created: Time,
    pub key: Key,
}

/// `alone` keeps a unit out of shared lines, when a failed attempt still does something for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Cause {
    pub obstacle: Obstacle,
    pub alone: Option<Unit>,
}

type Entry = (Ticket, Unit);

struct Line {
    cause: Cause,
    entries: BTreeSet<Entry>,
    awake: bool,
    wait: Arc<Wait>,
    explained: Time,
    patience: Duration,
}

#[derive(Default)]
struct Changes {
    /// Nodes that have more room, or are new or changed.
    nodes: BTreeSet<NodeId>,
    pods: Vec<Member>,
    topology: bool,
    storage: bool,
    everything: bool,
}

#[derive(Default)]
pub struct Backlog {
    /// Units to be tried: those that are in no line, and the head of each line that is awake.
    ready: BTreeSet<Entry>,
    places: FxHashMap<Unit, (Ticket, Option<usize>)>,
    lines: Slab<Line>,
    by_cause: FxHashMap<Cause, usize>,
    /// Lines that depend on where other pods are.
    sociable: BTreeSet<usize>,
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
    pub fn next(&mut self, cluster: &Cluster, any_room_helps: bool) -> Option<(Unit, Urgency)> {
        if let Some(mut changes) = self.changes.take() {
            changes.everything |= any_room_helps && !changes.nodes.is_empty();
            self.wake(&changes, cluster);
        }
        self.ready.first().map(|(ticket, unit)| (*unit, ticket.urgency))
    }

    pub fn enqueue(&mut self, unit: Unit, ticket: Ticket) {
        self.remove(unit);
        self.ready.insert((ticket.clone(), unit));
        self.places.insert(unit, (ticket, None));
    }

    pub fn remove(&mut self, unit: Unit) -> Option<Ticket> {
        let (ticket, place) = self.places.remove(&unit)?;
        let entry = (ticket, unit);
        self.ready.remove(&entry);
        if let Some(id) = place {
            let line = &mut self.lines[id];
            line.entries.remove(&entry);
            match line.entries.first() {
                Some(head) => self.ready.extend(line.awake.then(|| head.clone())),
                None => {
                    self.by_cause.remove(&self.lines.remove(id).cause);
                    self.sociable.remove(&id);
                }
            }
        }
        Some(entry.0)
    }

    /// The line's explanation, unless it is time for a new one.
    pub fn explanation(&self, unit: Unit, cause: &Cause, now: Time) -> Option<Arc<Wait>> {
        let id = *self.by_cause.get(cause)?;
        let line = &self.lines[id];
        let is_newcomer = self.places.get(&unit).is_none_or(|(_, place)| *place != Some(id));
        let lasts = if is_newcomer || !line.has_usable_nodes() { FRESH } else { line.patience };
        (now.since(line.explained) < lasts).then(|| line.wait.clone())
    }

    /// Puts the unit in the cause's line, and the line to sleep: the others would fail alike.
    /// Returns the line's units if they now wait for something else than they were told.
    pub fn park(
        &mut self,
        unit: Unit,
        ticket: Ticket,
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
        line.awake = false;
        let mut misinformed = Vec::new();
        if !Arc::ptr_eq(&line.wait, wait) {
            line.patience = (line.patience * 2).min(REEXPLAIN.end);
            if line.wait.headline() != wait.headline() {
                misinformed.extend(line.entries.iter().map(|(_, unit)| *unit));
            }
            (line.wait, line.explained) = (wait.clone(), now);
        }
        if self.places.get(&unit).is_none_or(|(_, place)| *place != Some(id)) {
            self.remove(unit);
            self.lines[id].entries.insert((ticket.clone(), unit));
            self.places.insert(unit, (ticket, Some(id)));
        }
        misinformed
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
        let only_pods = !everything && changes.nodes.is_empty() && !changes.storage;
        let mut consider = |line: &mut Line| {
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
        self.cause.obstacle.wanted.iter().any(|(demand, likeness, _)| {
            let mut nodes = changes.nodes.iter().filter_map(|node| cluster.nodes.get(*node));
            let has_room = nodes.any(|node| {
                (node.copies(demand) > 0 || !self.has_usable_nodes())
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
