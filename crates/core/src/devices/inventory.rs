//! Every pool and class, and what is allocated from them.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::pool::{Charge, Pool};
use super::verdicts::Verdicts;
use crate::object::{
    Allocation, DeviceClass, DeviceId, DeviceSlice, DeviceTaintRule, Expression, Kind, Name, Node,
    PoolId, Reach,
};

/// Attributes that Kubernetes standardises for alignment. Their groups are always kept whole.
const STANDARD_GROUPINGS: [&str; 2] =
    ["resource.kubernetes.io/pcieRoot", "resource.kubernetes.io/numaNode"];
const MAX_LEARNED_GROUPINGS: usize = 4;

#[derive(Default)]
pub struct Inventory {
    pub(super) pools: Slab<Pool>,
    pub(super) pool_slots: FxHashMap<PoolId, usize>,
    slice_pools: FxHashMap<Name, usize>,
    /// The pools that name each node.
    pub(super) local: FxHashMap<Name, SmallVec<usize, 2>>,
    /// The pools that select nodes by label, or reach them all.
    roaming: BTreeSet<usize>,
    pub(super) classes: BTreeMap<Name, DeviceClass>,
    rules: BTreeMap<Name, DeviceTaintRule>,
    quarantine: BTreeSet<DeviceId>,
    /// How many claims match on each attribute.
    groupings: BTreeMap<Name, u32>,
    pub(super) verdicts: Verdicts,
    /// Decides which GPU a share goes to.
    pub worth: super::Worth,
}

/// The nodes whose devices a change affects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Touched {
    pub nodes: SmallVec<Name, 1>,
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

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    pub fn set_slice(&mut self, name: &Name, mut slice: Option<DeviceSlice>) -> Touched {
        // Interned before the old ones are forgotten, so that unchanged devices keep their verdicts.
        for device in slice.iter_mut().flat_map(|slice| &mut slice.devices) {
            self.verdicts.intern(&mut device.description);
        }
        let mut changed = SmallVec::<usize, 2>::new();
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
        let mut learned: SmallVec<_, 4> = self.groupings.iter().collect();
        learned.retain(|(name, _)| !STANDARD_GROUPINGS.contains(&&***name));
        learned.sort_by_key(|(_, claims)| std::cmp::Reverse(**claims));
        let learned = learned.into_iter().take(MAX_LEARNED_GROUPINGS).map(|(name, _)| &**name);
        STANDARD_GROUPINGS.into_iter().chain(learned)
    }

    /// Never refuses: what others allocated counts even where it overlaps.
    pub fn charge(&mut self, allocation: &Allocation, touched: &mut Touched) {
        self.book(allocation, false, true, touched);
    }

    /// Undoes one [`Self::charge`] exactly, even if the pool has changed since.
    pub fn release(&mut self, allocation: &Allocation, touched: &mut Touched) {
        self.book(allocation, false, false, touched);
    }

    pub fn hold(&mut self, allocation: &Allocation, touched: &mut Touched) {
        self.book(allocation, true, true, touched);
    }

    pub fn release_hold(&mut self, allocation: &Allocation, touched: &mut Touched) {
        self.book(allocation, true, false, touched);
    }

    fn book(&mut self, allocation: &Allocation, held: bool, adding: bool, touched: &mut Touched) {
        for grant in allocation.grants.iter().filter(|grant| !grant.admin) {
            let charge =
                Charge { device: grant.device.name.clone(), share: grant.share.clone(), held };
            let slot = self.slot_of(&grant.device.pool);
            match adding {
                true => self.pools[slot].charge(charge),
                false => self.pools[slot].release(&charge),
            }
            touched.add(&self.pools[slot]);
            self.drop_if_unused(slot);
        }
    }

    /// Of the slices, the classes or the rules.
    pub fn names(&self, kind: Kind) -> Vec<Name> {
        match kind {
            Kind::DeviceSlice => self.slice_pools.keys().cloned().collect(),
            Kind::DeviceClass => self.classes.keys().cloned().collect(),
            _ => self.rules.keys().cloned().collect(),
        }
    }

    /// Those of the pools that name the node.
    pub fn slices_of(&self, node: &str) -> impl Iterator<Item = &DeviceSlice> {
        self.local.get(node).into_iter().flatten().flat_map(|slot| &self.pools[*slot].slices)
    }

    /// Whether any device can be used from nodes that it does not name.
    pub fn has_roaming_devices(&self) -> bool {
        !self.roaming.is_empty()
    }

    pub fn class(&self, name: &str) -> Option<&DeviceClass> {
        self.classes.get(name)
    }

    /// The class that serves an extended resource. On a clash the newest wins, then the first.
    pub fn class_serving(&self, resource: &str) -> Option<&DeviceClass> {
        if let Some(name) = resource.strip_prefix("deviceclass.resource.kubernetes.io/") {
            return self.class(name);
        }
        if !resource.contains('/') {
            return None;
        }
        let serving = |class: &&DeviceClass| class.extended_resource.as_deref() == Some(resource);
        self.classes.values().filter(serving).min_by_key(|class| std::cmp::Reverse(class.created))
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

    pub(super) fn locate(&self, id: &DeviceId) -> Option<(&Pool, usize)> {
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
                self.verdicts.passes(selectors, pool.units[unit].description)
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

fn covers(rule: &DeviceTaintRule, pool: &PoolId) -> bool {
    rule.driver.as_ref().is_none_or(|driver| *driver == pool.driver)
        && rule.pool.as_ref().is_none_or(|name| *name == pool.name)
}
