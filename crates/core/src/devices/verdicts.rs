//! Evaluates each expression once per distinct device.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::object::{Attribute, Description, Expression, MAX_EXPRESSION_COST, Name, Scalar};

/// Past this many expressions the cache starts over, so tenants cannot grow it without end.
const MAX_EXPRESSIONS: usize = 1024;
/// What one pod's expressions may cost on all devices together, since the engine waits for them.
const MAX_TOTAL_COST: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct Verdicts {
    slots: FxHashMap<Arc<Description>, usize>,
    /// With the number of devices that each describes.
    descriptions: Slab<(Arc<Description>, u32)>,
    /// By source and cost limit.
    results: RefCell<FxHashMap<(Name, u64), Results>>,
}

/// By description slot. Nearly all are booleans, which take one byte each.
#[derive(Default)]
struct Results {
    booleans: Vec<Option<bool>>,
    others: FxHashMap<usize, Result<Attribute, Name>>,
}

impl Verdicts {
    /// Replaces the description with the shared copy, and returns its slot.
    pub fn intern(&mut self, description: &mut Arc<Description>) -> usize {
        let slot = *self
            .slots
            .entry(description.clone())
            .or_insert_with(|| self.descriptions.insert((description.clone(), 0)));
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
        let result = expression.program.evaluate(&self.descriptions[slot].0, cost_limit);
        let results = cache.entry(key).or_default();
        if let Ok(Attribute::One(Scalar::Bool(answer))) = result {
            results.booleans.resize(results.booleans.len().max(slot + 1), None);
            results.booleans[slot] = Some(answer);
        } else {
            results.others.insert(slot, result.clone());
        }
        result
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
