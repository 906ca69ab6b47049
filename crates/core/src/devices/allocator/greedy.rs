//! Picks, one at a time, the device that strands least. This settles nearly every claim.

use smallvec::SmallVec;

use super::Choice;
use super::search::{Candidate, Search, Spent, Want};
use crate::devices::WHOLE;
use crate::object::Attribute;

/// For each attribute whose groups are worth keeping whole, every device's value.
type Groupings<'a> = SmallVec<Vec<Option<&'a Attribute>>, 2>;

impl<'a> Search<'a> {
    /// Leaves its picks in place, even if it fails.
    pub fn pick_greedily(&mut self, wants: &[Want]) -> Result<bool, Spent> {
        let packing = self.choice == Choice::Packing;
        let mut order: SmallVec<usize, 8> = (0..wants.len()).collect();
        if packing {
            // Large pieces first, then the wants with the least choice.
            order.sort_by_key(|index| {
                let want = &wants[*index];
                let size = want.candidates.first().map(|candidate| self.view.size(candidate));
                (std::cmp::Reverse(size), want.candidates.len())
            });
        }
        let groupings = if packing { self.groupings() } else { Groupings::new() };
        for index in order {
            let want = &wants[index];
            while self.needs[index] > 0 {
                self.spend(want.candidates.len())?;
                let open: SmallVec<&Candidate, 16> = want
                    .candidates
                    .iter()
                    .filter(|each| self.can_pick(wants, index, each))
                    .collect();
                if open.len() < self.needs[index] {
                    return Ok(false);
                }
                let has_choice = packing && !want.admin && open.len() > self.needs[index];
                let best = open.iter().filter(|_| has_choice).min_by_key(|candidate| {
                    let slow = self.view.pool(candidate.device).slow;
                    (
                        slow,
                        self.loss(want, candidate),
                        self.free_peers(candidate.device, &groupings),
                    )
                });
                self.pick(wants, index, best.unwrap_or(&open[0]));
            }
        }
        Ok(true)
    }

    /// The worth that a pick takes from its device or, for a partition, the size of every
    /// partition on offer that it overlaps.
    fn loss(&mut self, want: &Want, candidate: &Candidate) -> u64 {
        const FINENESS: u64 = 1000;
        let (pool, unit) = (self.view.pool(candidate.device), self.view.unit(candidate.device));
        let index = self.view.devices[candidate.device].1;
        let offered = |search: &Self, other: usize| {
            let room = search.tally(candidate.device).room(pool, other);
            u64::from(room * pool.units[other].size / WHOLE)
        };
        let own = offered(self, index);
        if unit.sets.is_empty() {
            // Finer than thousandths, so that nearly equal gaps do not tie.
            let loss = self.view.inventory.worth.loss(own as u32, self.view.size(candidate));
            return (loss * FINENESS as f32) as u64;
        }
        let siblings = |search: &Self| -> u64 {
            let others = (unit.family..pool.units.len()).filter(|other| *other != index);
            let siblings = others.filter(|other| pool.units[*other].family == unit.family);
            siblings.map(|other| offered(search, other)).sum()
        };
        let before = siblings(self);
        self.count(want, candidate, 1);
        let after = siblings(self);
        self.count(want, candidate, -1);
        (own + before.saturating_sub(after)) * FINENESS
    }

    /// How many unused devices share a PCIe root, a NUMA node or the like with this one.
    fn free_peers(&self, device: usize, groupings: &Groupings) -> usize {
        let pool = self.view.devices[device].0;
        let is_free = |other: &usize| {
            let (other_pool, unit) = self.view.devices[*other];
            other_pool == pool && !self.tally(*other).is_used(unit)
        };
        let grouped = groupings.iter().filter(|values| values[device].is_some());
        let peers = grouped.map(|values| {
            (0..values.len())
                .filter(is_free)
                .filter(|other| values[*other] == values[device])
                .count()
        });
        peers.sum()
    }

    fn groupings(&self) -> Groupings<'a> {
        // Counting peers is quadratic, and alignment is about the few devices inside one node.
        const MOST_DEVICES: usize = 64;
        let view = self.view;
        if view.devices.len() > MOST_DEVICES {
            return Groupings::new();
        }
        let values = |name| {
            let devices = 0..view.devices.len();
            devices.map(move |device| view.device(device).description.attribute(name))
        };
        let published =
            view.inventory.groupings().filter(|name| values(*name).any(|v| v.is_some()));
        published.map(|name| values(name).collect()).collect()
    }
}
