//! A pool's slices, resolved into one list of devices and counters.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::WHOLE;
use super::tally::{Take, Tally};
use crate::object::{
    Device, DeviceSlice, DeviceTaint, DeviceToleration, Draw, Milli, Name, Node, PoolId, Reach,
    Share,
};

/// Only a ready pool supplies devices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PoolState {
    #[default]
    Ready,
    Incomplete {
        slices: usize,
        expected: i64,
    },
    Invalid(Name),
}

impl fmt::Display for PoolState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("ready"),
            Self::Incomplete { slices, expected } => {
                write!(f, "incomplete ({slices} of {expected} slices)")
            }
            Self::Invalid(why) => write!(f, "invalid ({why})"),
        }
    }
}

#[derive(Default)]
pub(super) struct Pool {
    pub id: PoolId,
    /// Of every generation, sorted by name.
    pub slices: Vec<DeviceSlice>,
    pub state: PoolState,
    /// The newest generation's devices, in upstream's order.
    pub units: Vec<Unit>,
    pub counters: Vec<Counter>,
    pub sets: Vec<Range<usize>>,
    /// Each distinct reach of its slices and devices.
    pub reaches: Vec<Reach>,
    /// Some device has binding conditions, so other pools go first.
    pub slow: bool,
    /// Every use of a device, published or not: a device that comes back is still taken.
    charges: Vec<Charge>,
    pub tally: Tally,
    by_name: FxHashMap<Name, usize>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Charge {
    pub device: Name,
    pub share: Option<Share>,
    /// A hold keeps the device from others, but may overlap with the claims that it waits for.
    pub held: bool,
}

pub(super) struct Counter {
    pub name: Name,
    pub total: Milli,
}

/// A published device.
#[derive(Default)]
pub(super) struct Unit {
    /// Its slice and its place in it.
    source: (usize, usize),
    /// The slot of its description in the cache of verdicts.
    pub description: usize,
    pub reach: usize,
    /// Its own and the rules'.
    pub taints: Vec<DeviceTaint>,
    pub quarantined: bool,
    pub counters: Vec<(usize, Milli)>,
    /// Each counter set that it draws from, with its compatibility groups there. Having none is
    /// spelled as the group with the empty name.
    pub sets: Vec<(usize, SmallVec<Name, 2>)>,
    /// Devices that compete for counters, directly or through others, have the same family.
    pub family: usize,
    /// In thousandths of a physical device.
    pub size: u32,
}

impl Unit {
    pub fn untolerated<'a>(
        &'a self,
        tolerations: &'a [DeviceToleration],
    ) -> impl Iterator<Item = &'a DeviceTaint> {
        self.taints.iter().filter(|taint| !tolerations.iter().any(|rule| rule.tolerates(taint)))
    }
}

impl Pool {
    pub fn new(id: PoolId) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn is_unused(&self) -> bool {
        self.slices.is_empty() && self.charges.is_empty()
    }

    pub fn device(&self, unit: usize) -> &Device {
        let (slice, index) = self.units[unit].source;
        &self.slices[slice].devices[index]
    }

    pub fn find(&self, device: &str) -> Option<usize> {
        self.by_name.get(device).copied()
    }

    pub fn reaches(&self, node: &Node) -> bool {
        self.reaches.iter().any(|reach| reach.includes(node))
    }

    pub fn units_on(&self, node: &Node) -> impl Iterator<Item = usize> {
        let open: SmallVec<bool, 8> = self.reaches.iter().map(|r| r.includes(node)).collect();
        (0..self.units.len()).filter(move |unit| open[self.units[*unit].reach])
    }

    pub fn charge(&mut self, charge: Charge) {
        if let Some((unit, take)) = self.take(&charge) {
            self.tally.count(&self.units[unit], unit, &take, 1);
        }
        self.charges.push(charge);
    }

    pub fn release(&mut self, charge: &Charge) {
        let Some(index) = self.charges.iter().rposition(|known| known == charge) else { return };
        self.charges.swap_remove(index);
        if let Some((unit, take)) = self.take(charge) {
            self.tally.count(&self.units[unit], unit, &take, -1);
        }
    }

    /// Whether claims have more of a device, or of what it draws on, than exists.
    pub fn is_overdrawn(&self, unit: usize) -> bool {
        if !self.tally.is_overdrawn(self, unit) {
            return false;
        }
        let mut claimed = self.tally.clone();
        let holds = self.charges.iter().filter(|charge| charge.held);
        for (held, take) in holds.filter_map(|charge| self.take(charge)) {
            claimed.count(&self.units[held], held, &take, -1);
        }
        claimed.is_overdrawn(self, unit)
    }

    /// `None` while the device is not published.
    pub fn take(&self, charge: &Charge) -> Option<(usize, Take)> {
        let unit = self.find(&charge.device)?;
        let description = &self.device(unit).description;
        let take = charge.share.as_ref().map(|share| {
            let mut amounts: SmallVec<_, _> =
                std::iter::repeat_n(0, description.capacities.len()).collect();
            for (name, amount) in share.iter() {
                if let Some(index) = description.capacity_index(name) {
                    amounts[index] += amount;
                }
            }
            amounts
        });
        Some((unit, take))
    }

    /// The thousandths of a physical device that one use takes.
    pub fn size(&self, unit: usize, take: &Take) -> u32 {
        let capacities = &self.device(unit).description.capacities;
        let share = take.as_ref().map_or(WHOLE, |amounts| {
            let shares = amounts.iter().zip(capacities);
            shares.map(|(amount, of)| thousandths(*amount, of.total)).max().unwrap_or(0)
        });
        self.units[unit].size * share / WHOLE
    }

    /// Derives everything from the slices again, except each unit's description and taints.
    pub fn resolve(&mut self) {
        let slices = std::mem::take(&mut self.slices);
        let charges = std::mem::take(&mut self.charges);
        *self = Self::new(self.id.clone());
        // Generations may reset, so no maximum is remembered.
        let newest = slices.iter().map(|slice| slice.generation).max();
        let current = || slices.iter().enumerate().filter(|(_, s)| Some(s.generation) == newest);

        let mut sets = BTreeMap::new();
        for set in current().flat_map(|(_, slice)| &slice.counter_sets) {
            if sets.insert(&set.name, self.sets.len()).is_some() {
                self.invalidate(format!("counter set {} is listed twice", set.name));
            }
            let start = self.counters.len();
            let counters = set.counters.iter().cloned();
            self.counters.extend(counters.map(|(name, total)| Counter { name, total }));
            self.sets.push(start..self.counters.len());
        }
        for (position, slice) in current() {
            if let Some(problem) = &slice.problem {
                self.invalidate(format!("slice {}: {problem}", slice.name));
            }
            if let Some(reach) = &slice.reach {
                self.reach_index(reach);
            }
            for (index, device) in slice.devices.iter().enumerate() {
                self.add_unit(device, (position, index), &sets);
            }
        }
        self.find_families();
        let present = current().count();
        if let Some((_, slice)) = current().find(|(_, s)| s.slice_count != present as i64) {
            self.state = PoolState::Incomplete { slices: present, expected: slice.slice_count };
        }

        self.slices = slices;
        self.tally = Tally::new(self);
        charges.into_iter().for_each(|charge| self.charge(charge));
    }

    fn invalidate(&mut self, why: String) {
        if self.state == PoolState::Ready {
            self.state = PoolState::Invalid(why.into());
        }
    }

    fn reach_index(&mut self, reach: &Reach) -> usize {
        self.reaches.iter().rposition(|known| known == reach).unwrap_or_else(|| {
            self.reaches.push(reach.clone());
            self.reaches.len() - 1
        })
    }

    fn add_unit(&mut self, device: &Device, source: (usize, usize), sets: &BTreeMap<&Name, usize>) {
        if self.by_name.insert(device.name.clone(), self.units.len()).is_some() {
            self.invalidate(format!("device {} is listed twice", device.name));
        }
        self.slow |= device.handling.as_ref().is_some_and(|h| !h.binding_conditions.is_empty());
        let mut unit = Unit { source, reach: self.reach_index(&device.reach), ..Unit::default() };
        for draw in &device.draws {
            let set = sets.get(&draw.set).copied();
            if set.and_then(|set| self.add_draw(&mut unit, set, draw)).is_none() {
                let (device, set) = (&device.name, &draw.set);
                self.invalidate(format!("device {device} does not match counter set {set}"));
            }
        }
        if unit.sets.is_empty() {
            unit.size = WHOLE;
        }
        self.units.push(unit);
    }

    /// A partition's size is its mean share of the set's counters.
    fn add_draw(&self, unit: &mut Unit, set: usize, draw: &Draw) -> Option<()> {
        if unit.sets.iter().any(|(known, _)| *known == set) {
            return None;
        }
        let range = self.sets[set].clone();
        let mut shares = 0;
        for (name, amount) in &draw.counters {
            let index = range.clone().find(|index| self.counters[*index].name == *name)?;
            unit.counters.push((index, *amount));
            shares += thousandths(*amount, self.counters[index].total);
        }
        let real = self.counters[range].iter().filter(|counter| counter.total > 0).count();
        unit.size += (shares / real.max(1) as u32).max(1);
        let mut groups: SmallVec<Name, 2> = draw.groups.iter().cloned().collect();
        groups.sort();
        groups.dedup();
        if groups.is_empty() {
            groups.push(Name::default());
        }
        unit.sets.push((set, groups));
        Some(())
    }

    /// A family is named after its first unit.
    fn find_families(&mut self) {
        let mut first_user = vec![None; self.sets.len()];
        for index in 0..self.units.len() {
            self.units[index].family = index;
            for position in 0..self.units[index].sets.len() {
                let other = *first_user[self.units[index].sets[position].0].get_or_insert(index);
                let (ours, theirs) = (self.units[index].family, self.units[other].family);
                if ours == index {
                    self.units[index].family = theirs;
                } else if ours != theirs {
                    let merged = self.units[..=index].iter_mut();
                    for unit in merged.filter(|unit| unit.family == ours.max(theirs)) {
                        unit.family = ours.min(theirs);
                    }
                }
            }
        }
    }
}

/// `part` as thousandths of `total`, from zero to a whole.
pub(super) fn thousandths(part: Milli, total: Milli) -> u32 {
    match total > 0 {
        true => (part.clamp(0, total) * Milli::from(WHOLE) / total) as u32,
        false => 0,
    }
}
