//! Gives the room of a gang that could not be repaired to work that needs it.

use std::collections::BTreeMap;

use super::census::Census;
use super::holds::Hold;
use super::operations::Stage;
use super::review::Bid;
use super::{Engine, GangId, PodId, Unit};
use crate::model::OccupantId;
use crate::object::Phase;

/// The disruption budget: one release at a time, of one gang or at most this share of all pods.
const MOST_PODS_RELEASED_PERCENT: usize = 10;
/// An outage, rather than lost members: more than this many nodes unready, and this share.
const OUTAGE: (usize, usize) = (3, 20);

impl Engine {
    pub(super) fn may_be_released(&self, id: GangId, census: &Census) -> bool {
        let evictable = census.running.iter().map(|pod| &self.pods[*pod]).all(|pod| {
            let would_be_lost = pod.owner.is_none() && pod.phase != Phase::Pending;
            pod.ours && !pod.protected && !would_be_lost
        });
        // A gated member is a later stage, which its controller has yet to let go.
        let has_later_stage = census.waiting.iter().any(|pod| self.pods[*pod].gated);
        evictable && !has_later_stage && !self.is_rolling_out(id)
    }

    fn is_rolling_out(&self, id: GangId) -> bool {
        let members = self.gangs[id].members.iter().map(|pod| &self.pods[*pod]);
        let unfinished = members.filter(|pod| !pod.phase.is_terminal());
        let mut revisions = BTreeMap::new();
        unfinished.filter_map(|pod| pod.owner.as_ref()).any(|owner| {
            *revisions.entry(&owner.workload).or_insert(&owner.revision) != &owner.revision
        })
    }

    pub(super) fn is_in_outage(&self) -> bool {
        let nodes = &self.cluster.nodes;
        nodes.unready > OUTAGE.0 && nodes.unready * 100 > nodes.existing * OUTAGE.1
    }

    /// Starts evicting the fewest gangs whose room lets the bid fit, if there are any.
    pub(super) fn release_for(&mut self, unit: Unit, bid: &Bid, lifted: &[OccupantId]) -> bool {
        let is_evicting = || self.operations.values().any(|op| matches!(op.stage, Stage::Evict(_)));
        if self.releasable.is_empty()
            || bid.incomplete.is_some()
            || self.is_in_outage()
            || is_evicting()
        {
            return false;
        }
        let idle = |gang: &GangId| {
            Unit::Gang(*gang) != unit && !self.operations.contains_key(&Unit::Gang(*gang))
        };
        let mut victims: Vec<(GangId, Vec<PodId>)> =
            self.releasable.iter().copied().filter(idle).map(|g| (g, self.running(g))).collect();
        let room_without = |engine: &mut Self, victims: &[(GangId, Vec<PodId>)]| {
            let pods = victims.iter().flat_map(|(_, pods)| pods);
            let seats = pods.filter_map(|pod| engine.pods[*pod].seat.occupant());
            let gone: Vec<_> = lifted.iter().copied().chain(seats).collect();
            engine.room_without(&bid.request, &gone).filter(|_| !victims.is_empty())
        };
        let Some(mut room) = room_without(self, &victims) else { return false };
        // The largest gang is the first to be spared.
        victims.sort_by_key(|(_, pods)| pods.len());
        for index in (0..victims.len()).rev() {
            let spared = victims.remove(index);
            match room_without(self, &victims) {
                Some(enough) => room = enough,
                None => victims.insert(index, spared),
            }
        }
        // The rest follow when the bid is tried again.
        let mut allowance = self.pods.len() * MOST_PODS_RELEASED_PERCENT / 100;
        allowance = allowance.max(victims[0].1.len());
        victims.retain(|(_, pods)| {
            allowance.checked_sub(pods.len()).map(|left| allowance = left).is_some()
        });
        self.set_hold(unit, Hold::new(bid.ticket.priority.0), room);
        self.start_evictions(unit, bid, victims);
        true
    }

    fn running(&self, gang: GangId) -> Vec<PodId> {
        let members = self.gangs[gang].members.iter().copied();
        members.filter(|pod| self.pods[*pod].is_running()).collect()
    }
}
