//! Every pool and class, and what is allocated from them.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::WHOLE;
use super::pool::{Pool, PoolState};
use super::verdicts::Verdicts;
use crate::object::{
    Allocation, Device, DeviceClass, DeviceId, DeviceSlice, DeviceTaint, DeviceTaintRule, Effect,
    Expression, Grant, Name, Node, PoolId, Reach,
};

/// Attributes that Kubernetes standardises for alignment. Their groups are always kept whole.
const STANDARD_GROUPINGS: [&str; 2] =
    ["resource.kubernetes.io/pcieRoot", "resource.kubernetes.io/numaNode"];
const MAX_LEARNED_GROUPINGS: usize = 4;

#[derive(Default)]
pub struct Inventory {
    pools: Slab<Pool>,
    pool_slots: FxHashMap<PoolId, usize>,
    slice_pools: FxHashMap<Name, usize>,
    /// The pools that name each node.
    local: FxHashMap<Name, SmallVec<[usize; 2]>>,
    /// The pools that select nodes by label, or reach them all.
    roaming: BTreeSet<usize>,
    pub(super) classes: BTreeMap<Name, DeviceClass>,
    rules: BTreeMap<Name, DeviceTaintRule>,
    quarantine: BTreeSet<DeviceId>,
    /// How many claims match on each attribute.
    groupings: BTreeMap<Name, u32>,
    pub(super) verdicts: Verdicts,
}

/// The nodes whose devices a change affects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Touched {
    pub nodes: SmallVec<[Name; 1]>,
    /// Any other node may be affected too.
    pub others: bool,
}

impl Touched {
    fn add(&mut self, pool: &Pool) {
        for reach in &pool.reaches {
            match reach {
                Reach::Node(name) if self.nodes.last() == Some(name) => {}
                Reach::Node(name) => self.nodes.push(name.clone()),
                _ => self.others = true,
            }
        }
    }
}

/// Device counts. A shared device can be both allocated and free.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolSummary {
    pub pool: PoolId,
    pub state: PoolState,
    pub total: usize,
    pub allocated: usize,
    /// Those that a request without tolerations could get.
    pub free: usize,
    pub tainted: usize,
    pub quarantined: usize,
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    pub fn set_slice(&mut self, name: &Name, mut slice: Option<DeviceSlice>) -> Touched {
        // Interned before the old ones are forgotten, so that unchanged devices keep their verdicts.
        for device in slice.iter_mut().flat_map(|slice| &mut slice.devices) {
            self.verdicts.intern(&mut device.description);
        }
        let mut changed = SmallVec::<[usize; 2]>::new();
        if let Some(slot) = self.slice_pools.remove(name) {
            let slices = &mut self.pools[slot].slices;
            for old in slices.extract_if(.., |slice| slice.name == *name) {
                old.devices.iter().for_each(|device| self.verdicts.forget(&device.description));
            }
            changed.push(slot);
        }
        if let Some(slice) = slice {
            let slot = self.slot_of(&slice.pool);
            self.slice_pools.insert(name.clone(), slot);
            let slices = &mut self.pools[slot].slices;
            slices.reserve_exact(1);
            slices.insert(slices.partition_point(|other| other.name < slice.name), slice);
            changed.push(slot);
        }
        changed.dedup();
        let mut touched = Touched::default();
        changed.into_iter().for_each(|slot| self.resolve(slot, &mut touched));
        touched
    }

    pub fn set_class(&mut self, name: &Name, class: Option<DeviceClass>) -> Touched {
        match class {
            Some(class) => self.classes.insert(name.clone(), class),
            None => self.classes.remove(name),
        };
        let is_in_rule = self.rules.values().any(|rule| rule.class.as_ref() == Some(name));
        Touched { others: true, ..self.mark_pools(|_| is_in_rule) }
    }

    pub fn set_rule(&mut self, name: &Name, rule: Option<DeviceTaintRule>) -> Touched {
        let old = match &rule {
            Some(rule) => self.rules.insert(name.clone(), rule.clone()),
            None => self.rules.remove(name),
        };
        self.mark_pools(|pool| old != rule && old.iter().chain(&rule).any(|r| covers(r, pool)))
    }

    /// A quarantined device is given to admin access only, whatever a request tolerates.
    pub fn set_quarantined(&mut self, device: &DeviceId, quarantined: bool) -> Touched {
        match quarantined {
            true => self.quarantine.insert(device.clone()),
            false => self.quarantine.remove(device),
        };
        self.mark_pools(|pool| *pool == device.pool)
    }

    /// Counts a claim that matches on `attribute`, so that others leave its groups whole.
    pub fn count_grouping(&mut self, attribute: &Name, sign: i32) {
        let claims = self.groupings.entry(attribute.clone()).or_default();
        *claims = claims.saturating_add_signed(sign);
        if *claims == 0 {
            self.groupings.remove(attribute);
        }
    }

    pub(super) fn groupings(&self) -> impl Iterator<Item = &str> {
        let mut learned: SmallVec<[_; 4]> = self.groupings.iter().collect();
        learned.retain(|(name, _)| !STANDARD_GROUPINGS.contains(&&***name));
        learned.sort_by_key(|(_, claims)| std::cmp::Reverse(**claims));
        let learned = learned.into_iter().take(MAX_LEARNED_GROUPINGS).map(|(name, _)| &**name);
        STANDARD_GROUPINGS.into_iter().chain(learned)
    }

    /// Never refuses: what others allocated counts even where it overlaps.
    pub fn charge(&mut self, allocation: &Allocation, touched: &mut Touched) {
        for grant in allocation.grants.iter().filter(|grant| !grant.admin) {
            let slot = self.slot_of(&grant.device.pool);
            self.pools[slot].charge(&grant.device.name, &grant.share);
            touched.add(&self.pools[slot]);
        }
    }

    /// Undoes one [`Self::charge`] exactly, even if the pool has changed since.
    pub fn release(&mut self, allocation: &Allocation, touched: &mut Touched) {
        for grant in allocation.grants.iter().filter(|grant| !grant.admin) {
            let Some(&slot) = self.pool_slots.get(&grant.device.pool) else { continue };
            self.pools[slot].release(&grant.device.name, &grant.share);
            touched.add(&self.pools[slot]);
            self.drop_if_unused(slot);
        }
    }

    pub fn class(&self, name: &str) -> Option<&DeviceClass> {
        self.classes.get(name)
    }

    /// The class that serves an extended resource. On a clash the newest wins, then the first.
    pub fn class_serving(&self, resource: &str) -> Option<&DeviceClass> {
        if let Some(name) = resource.strip_prefix("deviceclass.resource.kubernetes.io/") {
            return self.class(name);
        }
        let serving = |class: &&DeviceClass| class.extended_resource.as_deref() == Some(resource);
        self.classes.values().filter(serving).min_by_key(|class| std::cmp::Reverse(class.created))
    }

    pub fn device(&self, id: &DeviceId) -> Option<&Device> {
        self.locate(id).map(|(pool, unit)| pool.device(unit))
    }

    /// Whether the device is allocated twice, or beyond its capacity or counters.
    pub fn is_overdrawn(&self, id: &DeviceId) -> bool {
        self.locate(id).is_some_and(|(pool, unit)| pool.tally.is_overdrawn(pool, unit))
    }

    /// A taint that forbids new consumers of an existing allocation.
    pub fn evicting_taint<'a>(&'a self, grant: &'a Grant) -> Option<&'a DeviceTaint> {
        let (pool, unit) = self.locate(&grant.device)?;
        let mut taints = pool.units[unit].untolerated(&grant.tolerations);
        taints.find(|taint| taint.effect == Effect::NoExecute)
    }

    /// Whether the device could still be given: published, healthy, tolerated and not overdrawn.
    pub fn still_allows(&self, grant: &Grant, node: &Node) -> bool {
        self.locate(&grant.device).is_some_and(|(pool, index)| {
            let unit = &pool.units[index];
            pool.reaches[unit.reach].includes(node)
                && unit.untolerated(&grant.tolerations).next().is_none()
                && (grant.admin || !(unit.quarantined || pool.tally.is_overdrawn(pool, index)))
        })
    }

    /// The free thousandths of each physical GPU that belongs to this node alone. A counter set
    /// is one GPU, and has no room once none of its partitions can be had.
    pub fn gpu_room(&self, node: &Node) -> SmallVec<[u16; 8]> {
        let mut rooms = SmallVec::new();
        let pools = self.local.get(&node.name).into_iter().flatten().map(|slot| &self.pools[*slot]);
        for pool in pools.filter(|p| p.state == PoolState::Ready && is_gpu_driver(&p.id.driver)) {
            // Per counter set: what its devices leave, and whether any of it can be had.
            let mut sets: SmallVec<[Option<(u32, bool)>; 8]> =
                SmallVec::from_elem(None, pool.sets.len());
            for index in pool.units_on(node) {
                let unit = &pool.units[index];
                let room = pool.tally.room(pool, index);
                let usable = room > 0 && unit.taints.is_empty() && !unit.quarantined;
                if unit.sets.is_empty() {
                    rooms.push(if usable { room as u16 } else { 0 });
                }
                for (set, _) in &unit.sets {
                    let (left, open) = sets[*set].get_or_insert((WHOLE, false));
                    *open |= usable;
                    if pool.tally.is_used(index) {
                        let size = unit.size / unit.sets.len() as u32;
                        *left = left.saturating_sub(size * (WHOLE - room) / WHOLE);
                    }
                }
            }
            let sets = sets.into_iter().flatten();
            rooms.extend(sets.map(|(left, open)| if open { left as u16 } else { 0 }));
        }
        rooms
    }

    /// Sorted by pool.
    pub fn summaries(&self) -> Vec<PoolSummary> {
        let pools = self.pools.iter().map(|(_, pool)| pool).filter(|pool| !pool.slices.is_empty());
        let mut summaries: Vec<_> = pools.map(summarise).collect();
        summaries.sort_by(|a, b| a.pool.cmp(&b.pool));
        summaries
    }

    /// In upstream's order: by driver and name, those with binding conditions last.
    pub(super) fn pools_on(&self, node: &Node) -> Vec<&Pool> {
        let local = self.local.get(&node.name).into_iter().flatten();
        let roaming = self.roaming.iter().filter(|slot| self.pools[**slot].reaches(node));
        let mut pools: Vec<&Pool> = local.chain(roaming).map(|slot| &self.pools[*slot]).collect();
        pools.sort_by(|a, b| (a.slow, &a.id).cmp(&(b.slow, &b.id)));
        pools.dedup_by(|a, b| std::ptr::eq(*a, *b));
        pools
    }

    fn locate(&self, id: &DeviceId) -> Option<(&Pool, usize)> {
        let pool = &self.pools[*self.pool_slots.get(&id.pool)?];
        Some((pool, pool.find(&id.name)?))
    }

    fn slot_of(&mut self, id: &PoolId) -> usize {
        self.pool_slots.get(id).copied().unwrap_or_else(|| {
            let slot = self.pools.insert(Pool::new(id.clone()));
            self.pool_slots.insert(id.clone(), slot);
            slot
        })
    }

    fn drop_if_unused(&mut self, slot: usize) {
        if self.pools[slot].is_unused() {
            self.pool_slots.remove(&self.pools.remove(slot).id);
        }
    }

    fn resolve(&mut self, slot: usize, touched: &mut Touched) {
        let pool = &mut self.pools[slot];
        touched.add(pool);
        self.roaming.remove(&slot);
        for reach in &pool.reaches {
            if let Reach::Node(name) = reach
                && let Some(slots) = self.local.get_mut(name)
            {
                slots.retain(|other| *other != slot);
                if slots.is_empty() {
                    self.local.remove(name);
                }
            }
        }
        pool.resolve();
        for unit in 0..pool.units.len() {
            pool.units[unit].description = self.verdicts.slot(&pool.device(unit).description);
        }
        for reach in &pool.reaches {
            match reach {
                Reach::Node(name) => self.local.entry(name.clone()).or_default().push(slot),
                _ => _ = self.roaming.insert(slot),
            }
        }
        touched.add(pool);
        self.mark(slot);
        self.drop_if_unused(slot);
    }

    fn mark_pools(&mut self, affected: impl Fn(&PoolId) -> bool) -> Touched {
        let pools = self.pools.iter().filter(|(_, pool)| affected(&pool.id));
        let mut touched = Touched::default();
        for slot in pools.map(|(slot, _)| slot).collect::<Vec<_>>() {
            self.mark(slot);
            touched.add(&self.pools[slot]);
        }
        touched
    }

    /// Sets each unit's taints and quarantine.
    fn mark(&mut self, slot: usize) {
        let pool = &mut self.pools[slot];
        let rules: Vec<_> = self.rules.values().filter(|rule| covers(rule, &pool.id)).collect();
        for unit in 0..pool.units.len() {
            let device = pool.device(unit);
            let id = DeviceId { pool: pool.id.clone(), name: device.name.clone() };
            let pass = |selectors: &[Expression]| {
                let description = pool.units[unit].description;
                selectors.iter().all(|each| self.verdicts.selects(each, description) == Ok(true))
            };
            let in_class =
                |name| self.classes.get::<Name>(name).is_some_and(|c| pass(&c.selectors));
            let rules = rules.iter().filter(|rule| {
                rule.device.as_ref().is_none_or(|name| *name == id.name)
                    && rule.class.as_ref().is_none_or(in_class)
                    && pass(&rule.selectors)
            });
            let taints = device.taints.iter().chain(rules.filter_map(|rule| rule.taint.as_ref()));
            pool.units[unit].taints = taints.cloned().collect();
            pool.units[unit].quarantined = self.quarantine.contains(&id);
        }
    }
}

/// Whether a driver's devices are accelerators, which placement packs and protects.
pub(super) fn is_gpu_driver(driver: &str) -> bool {
    driver.split(['.', '-']).any(|word| matches!(word, "gpu" | "tpu" | "neuron" | "gaudi"))
}

fn covers(rule: &DeviceTaintRule, pool: &PoolId) -> bool {
    rule.driver.as_ref().is_none_or(|driver| *driver == pool.driver)
        && rule.pool.as_ref().is_none_or(|name| *name == pool.name)
}

fn summarise(pool: &Pool) -> PoolSummary {
    let count = |test: &dyn Fn(usize) -> bool| (0..pool.units.len()).filter(|u| test(*u)).count();
    let tainted = |unit: usize| !pool.units[unit].taints.is_empty();
    let quarantined = |unit: usize| pool.units[unit].quarantined;
    let ready = pool.state == PoolState::Ready;
    PoolSummary {
        pool: pool.id.clone(),
        state: pool.state.clone(),
        total: pool.units.len(),
        allocated: count(&|unit| pool.tally.is_used(unit)),
        free: count(&|u| ready && pool.tally.room(pool, u) > 0 && !tainted(u) && !quarantined(u)),
        tainted: count(&tainted),
        quarantined: count(&quarantined),
    }
}
