//! Evaluates each expression once per distinct device.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::object::{
    Attribute, Description, DeviceClass, Expression, MAX_EXPRESSION_COST, Name, Scalar,
};

/// Past this many expressions the cache starts over, so tenants cannot grow it without end.
pub(super) const MAX_EXPRESSIONS: usize = 1024;
/// Of showing a device to an expression, on the scale of its own cost.
const SETUP_COST: u64 = 50;
/// What one pod's expressions may cost on all devices together.
const MAX_TOTAL_COST: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct Verdicts {
    slots: FxHashMap<Arc<Description>, usize>,
    /// With the number of devices that each describes.
    descriptions: Slab<(Arc<Description>, u32)>,
    /// By source and cost limit.
    results: RefCell<FxHashMap<(Name, u64), Results>>,
    /// How many descriptions there have been, and what all evaluations have cost.
    edition: u64,
    spent: Cell<u64>,
}

/// By description slot. Nearly all are booleans, which take one byte each.
#[derive(Default)]
struct Results {
    booleans: Vec<Option<bool>>,
    others: FxHashMap<usize, Result<Attribute, Name>>,
    /// By class, the edition in which it was last evaluated on all devices.
    prepared: FxHashMap<Name, u64>,
}

impl Verdicts {
    /// Replaces the description with the shared copy, and returns its slot.
    pub fn intern(&mut self, description: &mut Arc<Description>) -> usize {
        let slot = *self.slots.entry(description.clone()).or_insert_with(|| {
            self.edition += 1;
            self.descriptions.insert((description.clone(), 0))
        });
        let (shared, devices) = &mut self.descriptions[slot];
        *devices += 1;
        *description = shared.clone();
        slot
    }

    pub fn slot(&self, description: &Description) -> usize {
        self.slots[description]
    }

    pub fn forget(&mut self, description: &Description) {
        let slot = self.slot(description);
        self.descriptions[slot].1 -= 1;
        if self.descriptions[slot].1 > 0 {
            return;
        }
        self.descriptions.remove(slot);
        self.slots.remove(description);
        for results in self.results.get_mut().values_mut() {
            results.booleans.get_mut(slot).map(Option::take);
            results.others.remove(&slot);
        }
    }

    /// What each of this many expressions may cost on one device. It moves in powers of two, so
    /// that results stay valid while the cluster grows.
    pub fn cost_limit(&self, expressions: usize) -> u64 {
        let evaluations = (self.descriptions.len() * expressions).max(1) as u64;
        MAX_EXPRESSION_COST.min(1 << (MAX_TOTAL_COST / evaluations).max(1).ilog2())
    }

    pub fn evaluate(
        &self,
        expression: &Expression,
        slot: usize,
        cost_limit: u64,
    ) -> Result<Attribute, Name> {
        let (mut cache, key) = (self.results.borrow_mut(), (expression.source.clone(), cost_limit));
        if let Some(results) = cache.get(&key) {
            if let Some(Some(answer)) = results.booleans.get(slot) {
                return Ok(Attribute::One(Scalar::Bool(*answer)));
            }
            if let Some(result) = results.others.get(&slot) {
                return result.clone();
            }
        } else if cache.len() >= MAX_EXPRESSIONS {
            cache.clear();
        }
        let mut left = cost_limit;
        let result = expression.program.evaluate(&self.descriptions[slot].0, &mut left);
        self.spent.update(|spent| spent + SETUP_COST + cost_limit - left);
        let results = cache.entry(key).or_default();
        if let Ok(Attribute::One(Scalar::Bool(answer))) = result {
            results.booleans.resize(results.booleans.len().max(slot + 1), None);
            results.booleans[slot] = Some(answer);
        } else {
            results.others.insert(slot, result.clone());
        }
        result
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    /// Evaluates it on the class's devices until [`Self::spent`] passes `until`. True once it is done.
    pub fn prepare(
        &self,
        expression: &Expression,
        class: &DeviceClass,
        limit: u64,
        until: u64,
    ) -> bool {
        let key = (expression.source.clone(), limit);
        let prepared =
            self.results.borrow().get(&key).and_then(|it| it.prepared.get(&class.name).copied());
        if prepared == Some(self.edition) {
            return true;
        }
        for (slot, _) in &self.descriptions {
            if self.spent() > until {
                return false;
            }
            if self.passes(&class.selectors, slot) {
                let _ = self.evaluate(expression, slot, limit);
            }
        }
        if let Some(results) = self.results.borrow_mut().get_mut(&key) {
            results.prepared.insert(class.name.clone(), self.edition);
        }
        true
    }

    /// An error counts as no.
    pub fn passes(&self, selectors: &[Expression], slot: usize) -> bool {
        let cost_limit = self.cost_limit(selectors.len());
        selectors.iter().all(|each| self.selects(each, slot, cost_limit) == Ok(true))
    }

    pub fn selects(
        &self,
        selector: &Expression,
        slot: usize,
        cost_limit: u64,
    ) -> Result<bool, Name> {
        match self.evaluate(selector, slot, cost_limit)? {
            Attribute::One(Scalar::Bool(answer)) => Ok(answer),
            _ => Err("the result is not a boolean".into()),
        }
    }
}
