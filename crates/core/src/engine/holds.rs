//! Room kept for pods that cannot be bound yet. `fit` charges it to everyone else.

use super::{Engine, Unit};
use crate::model::{Member, NodeId, Occupant, OccupantId, Presence};

pub struct Hold {
    /// Work of a higher priority may take the room all the same.
    pub priority: i32,
    pub occupants: Vec<OccupantId>,
}

impl Hold {
    /// A gang is repaired before anyone else is served.
    pub const REPAIR_PRIORITY: i32 = i32::MAX;

    pub fn new(priority: i32) -> Self {
        Self { priority, occupants: Vec::new() }
    }
}

impl Engine {
    /// Replaces the unit's hold. Whoever sets one also sets the timer that ends it.
    pub(super) fn set_hold(&mut self, unit: Unit, mut hold: Hold, room: Vec<(NodeId, Member)>) {
        let mut old = self.holds.remove(&unit).map(|hold| hold.occupants).unwrap_or_default();
        for (node, member) in room {
            // Room that stays held wakes nobody.
            let kept = old.iter().rposition(|id| {
                let held = &self.cluster.occupants[*id];
                held.node == node
                    && held.member.demand == member.demand
                    && held.member.claims == member.claims
            });
            hold.occupants.push(match kept {
                Some(index) => old.remove(index),
                None => self.cluster.add(Occupant::new(node, member, Presence::Hold)),
            });
        }
        for occupant in old {
            self.backlog.note_departure(&self.cluster.remove(occupant));
        }
        if !hold.occupants.is_empty() {
            self.holds.insert(unit, hold);
        }
    }

    pub(super) fn drop_hold(&mut self, unit: Unit) {
        if self.holds.contains_key(&unit) {
            self.set_hold(unit, Hold::new(0), Vec::new());
        }
    }

    pub(super) fn own_hold(&self, unit: Unit) -> Vec<OccupantId> {
        self.holds.get(&unit).map(|hold| hold.occupants.clone()).unwrap_or_default()
    }

    pub(super) fn holds_outranked_by(&self, unit: Unit, priority: i32) -> Vec<OccupantId> {
        let others = self.holds.iter().filter(|(holder, _)| **holder != unit);
        let outranked = others.filter(|(_, hold)| hold.priority < priority);
        outranked.flat_map(|(_, hold)| hold.occupants.iter().copied()).collect()
    }
}
