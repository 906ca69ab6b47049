//! How much of one pool is in use. The ledger and the search count with the same code.

use smallvec::SmallVec;

use super::WHOLE;
use super::pool::{Pool, Unit, thousandths};
use crate::object::{Milli, Name};

/// A whole device, or an amount of each of its capacities.
pub(super) type Take = Option<SmallVec<Milli, 2>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tally {
    uses: Vec<Use>,
    consumed: Vec<Milli>,
    drawn: Vec<Milli>,
    sets: Vec<SetUse>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Use {
    whole: i32,
    shares: i32,
    /// Where its capacities start in `consumed`.
    offset: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct SetUse {
    devices: i32,
    /// How many of those devices are in each compatibility group.
    groups: SmallVec<(Name, i32), 1>,
}

impl SetUse {
    fn is_common(&self, group: &Name) -> bool {
        let members = self.groups.iter().find(|(name, _)| name == group);
        members.map_or(0, |(_, members)| *members) == self.devices
    }
}

impl Tally {
    pub fn new(pool: &Pool) -> Self {
        let mut tally = Self {
            drawn: vec![0; pool.counters.len()],
            sets: vec![SetUse::default(); pool.sets.len()],
            ..Self::default()
        };
        for unit in 0..pool.units.len() {
            let offset = tally.consumed.len();
            tally.uses.push(Use { offset, ..Use::default() });
            tally.consumed.resize(offset + pool.device(unit).description.capacities.len(), 0);
        }
        tally
    }

    /// Adds a use, or with a sign of -1 takes exactly that use away again.
    pub fn count(&mut self, unit: &Unit, index: usize, take: &Take, sign: i32) {
        let was_used = self.is_used(index);
        let used = &mut self.uses[index];
        match take {
            None => used.whole += sign,
            Some(amounts) => {
                used.shares += sign;
                for (consumed, amount) in self.consumed[used.offset..].iter_mut().zip(amounts) {
                    *consumed += amount * Milli::from(sign);
                }
            }
        }
        // Counters are drawn once per device, however many shares it has.
        if was_used == self.is_used(index) {
            return;
        }
        for (counter, amount) in &unit.counters {
            self.drawn[*counter] += amount * Milli::from(sign);
        }
        for (set, groups) in &unit.sets {
            let set = &mut self.sets[*set];
            set.devices += sign;
            for group in groups {
                match set.groups.iter_mut().find(|(name, _)| name == group) {
                    Some((_, members)) => *members += sign,
                    None => set.groups.push((group.clone(), sign)),
                }
            }
            set.groups.retain(|(_, members)| *members > 0);
        }
    }

    pub fn is_used(&self, unit: usize) -> bool {
        self.uses[unit].whole + self.uses[unit].shares > 0
    }

    pub fn is_taken_whole(&self, unit: usize) -> bool {
        self.uses[unit].whole > 0
    }

    pub fn counter_left(&self, pool: &Pool, counter: usize) -> Milli {
        pool.counters[counter].total - self.drawn[counter]
    }

    /// The mean thousandths that are left of a set's counters.
    pub fn set_room(&self, pool: &Pool, set: usize) -> u32 {
        let real = pool.sets[set].clone().filter(|counter| pool.counters[*counter].total > 0);
        let left =
            |counter| thousandths(self.counter_left(pool, counter), pool.counters[counter].total);
        real.clone().map(left).sum::<u32>() / real.count().max(1) as u32
    }

    pub fn capacities_left(&self, pool: &Pool, unit: usize) -> impl Iterator<Item = Milli> {
        let capacities = pool.device(unit).description.capacities.iter();
        let consumed = &self.consumed[self.uses[unit].offset..];
        capacities.zip(consumed).map(|(capacity, consumed)| capacity.total - consumed)
    }

    pub fn admits(&self, pool: &Pool, unit: usize, take: &Take) -> bool {
        let Some(amounts) = take else { return !self.is_used(unit) && self.can_open(pool, unit) };
        !self.is_taken_whole(unit)
            && self.capacities_left(pool, unit).zip(amounts).all(|(left, amount)| left >= *amount)
            && (self.is_used(unit) || self.can_open(pool, unit))
    }

    /// Whether the counters allow an unused device to be used.
    fn can_open(&self, pool: &Pool, unit: usize) -> bool {
        let Unit { counters, sets, .. } = &pool.units[unit];
        counters.iter().all(|(counter, amount)| self.counter_left(pool, *counter) >= *amount)
            && sets.iter().all(|(set, groups)| groups.iter().any(|g| self.sets[*set].is_common(g)))
    }

    /// Whether more is allocated of a device, or of what it draws on, than exists.
    pub fn is_overdrawn(&self, pool: &Pool, unit: usize) -> bool {
        let Use { whole, shares, .. } = self.uses[unit];
        let Unit { counters, sets, .. } = &pool.units[unit];
        let compatible = |set: &SetUse| set.groups.iter().any(|(_, count)| *count == set.devices);
        self.is_used(unit)
            && (whole + shares.min(1) > 1
                || self.capacities_left(pool, unit).any(|left| left < 0)
                || counters.iter().any(|(counter, _)| self.counter_left(pool, *counter) < 0)
                || !sets.iter().all(|(set, _)| compatible(&self.sets[*set])))
    }

    /// The thousandths of a device that can still be had: of its scarcest capacity, if it is shared.
    pub fn room(&self, pool: &Pool, unit: usize) -> u32 {
        if !self.is_used(unit) {
            return if self.can_open(pool, unit) { WHOLE } else { 0 };
        }
        let description = &pool.device(unit).description;
        if self.is_taken_whole(unit) || !description.shareable {
            return 0;
        }
        let left = self.capacities_left(pool, unit).zip(&description.capacities);
        let real = left.filter(|(_, capacity)| capacity.total > 0);
        real.map(|(left, capacity)| thousandths(left, capacity.total)).min().unwrap_or(WHOLE)
    }
}
