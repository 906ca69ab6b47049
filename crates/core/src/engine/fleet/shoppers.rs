//! Whose turn it is to be bought for, and how many get one in a round.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::Time;
use crate::engine::backlog::Shopper;
use crate::engine::turns::Urgency;
use crate::engine::{Engine, PodId, Unit};

/// Lone pods wait this long for their like, so that a burst is not bought for one by one.
const BATCH: Duration = Duration::from_secs(1);
/// A gang, or the first pod of its kind, can cost a pass over the nodes. A round serves this many.
const MOST_COSTLY_TURNS: usize = 256;
/// Further pods cost little. A round serves one for so many nodes and berths, which it must visit
/// anyway.
const NODES_PER_TURN: usize = 8;

/// Bounds how long a round keeps new events waiting.
pub struct Turns {
    left: usize,
    costly: usize,
    kinds: FxHashSet<u64>,
}

impl Turns {
    /// False once the round has served enough. A gang is of no `kind`.
    pub fn take(&mut self, kind: Option<u64>) -> bool {
        self.costly += usize::from(kind.is_none_or(|kind| self.kinds.insert(kind)));
        let is_left = self.left > 0 && self.costly <= MOST_COSTLY_TURNS;
        self.left = self.left.saturating_sub(1);
        is_left
    }
}

impl Engine {
    pub(crate) fn note_shopper(&mut self) {
        if self.fleet.has_groups() {
            self.fleet.look_by(self.now.max(self.fleet.rests_until));
        }
    }

    pub(super) fn turns(&self) -> Turns {
        let berths: usize = self.fleet.groups.values().map(|group| group.berths.len()).sum();
        let real = self.cluster.nodes.existing - self.cluster.nodes.future().len();
        let left = ((real + berths) / NODES_PER_TURN).max(MOST_COSTLY_TURNS);
        Turns { left, costly: 0, kinds: FxHashSet::default() }
    }

    pub(super) fn serve_backlog(&mut self) {
        if !self.headrooms().any(|(group, room)| room.is_ok() || !group.berths.is_empty()) {
            return;
        }
        let turns = self.turns();
        // One more, to tell whether any are left.
        let mut lines = self.backlog.shoppers(turns.left + 1);
        lines.retain(|line| {
            let is_whole = matches!(line.entries.front(), Some((_, Unit::Gang(_))));
            self.has_waited(line.opened, is_whole)
        });
        let foreigners = self.unserved_foreigners();
        if !lines.is_empty() || !foreigners.is_empty() {
            self.counting_on_endings(|engine| {
                engine.serve_lines(lines, turns);
                engine.serve_foreigners(foreigners);
            });
        }
    }

    pub(super) fn has_waited(&mut self, since: Time, is_whole: bool) -> bool {
        let usual = if is_whole { Duration::ZERO } else { BATCH };
        self.is_due(since + self.fleet.manner.delay_before_buying.unwrap_or(usual))
    }

    /// In the order in which free room would be given out.
    fn serve_lines(&mut self, mut lines: Vec<Shopper>, mut turns: Turns) {
        let head = |line: &Shopper, index: usize| {
            let (ticket, _) = line.entries.front()?;
            let lane = (ticket.urgency != Urgency::Repair, ticket.queue);
            Some((lane, (ticket.priority, ticket.created, index)))
        };
        let mut lanes: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (lane, rank) in lines.iter().enumerate().filter_map(|(index, it)| head(it, index)) {
            lanes.entry(lane).or_default().insert(rank);
        }
        loop {
            let heads = lanes.iter().filter_map(|(lane, ranks)| Some((*lane, *ranks.first()?)));
            let Some((lane, (.., index))) = heads.min_by(|(a, ours), (b, theirs)| {
                a.0.cmp(&b.0).then(self.queues.tree.order(a.1, b.1)).then(ours.cmp(theirs))
            }) else {
                return;
            };
            lanes.entry(lane).or_default().pop_first();
            let line = &mut lines[index];
            let Some((_, unit)) = line.entries.pop_front() else { return };
            if !turns.take(matches!(unit, Unit::Pod(_)).then_some(index as u64)) {
                return self.fleet.look_by(self.now);
            }
            line.length -= 1;
            if !self.provide_for(unit, line.length) {
                // Its line knows only that resources are short, so others may differ in the rest.
                let fail_alike = !self.is_particular(unit);
                self.backlog.decline(unit, fail_alike);
                line.entries.retain(|_| !fail_alike);
            }
            if let Some((lane, rank)) = head(line, index) {
                lanes.entry(lane).or_default().insert(rank);
            }
        }
    }

    fn is_particular(&self, unit: Unit) -> bool {
        let is_particular = |pod: &PodId| {
            let member = self.pods.get(*pod).map(|pod| &pod.member);
            member.is_some_and(|member| member.mounts.is_some() || member.company.is_some())
        };
        match unit {
            Unit::Pod(pod) => is_particular(&pod),
            Unit::Gang(id) => {
                self.gangs.get(id).is_some_and(|it| it.members.iter().any(is_particular))
            }
        }
    }
}
