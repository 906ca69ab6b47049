//! Evaluates each expression once per distinct device.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::object::{Attribute, Description, Expression, Name, Scalar};

/// Past this many expressions the cache starts over, so tenants cannot grow it without end.
const MAX_EXPRESSIONS: usize = 1024;

#[derive(Default)]
pub(super) struct Verdicts {
    slots: FxHashMap<Arc<Description>, usize>,
    /// With the number of devices that each describes.
    descriptions: Slab<(Arc<Description>, u32)>,
    results: RefCell<FxHashMap<Expression, Results>>,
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

    pub fn evaluate(&self, expression: &Expression, slot: usize) -> Result<Attribute, Name> {
        let mut cache = self.results.borrow_mut();
        if let Some(results) = cache.get(expression) {
            if let Some(Some(answer)) = results.booleans.get(slot) {
                return Ok(Attribute::One(Scalar::Bool(*answer)));
            }
            if let Some(result) = results.others.get(&slot) {
                return result.clone();
            }
        } else if cache.len() >= MAX_EXPRESSIONS {
            cache.clear();
        }
        let result = expression.program.evaluate(&self.descriptions[slot].0);
        let results = cache.entry(expression.clone()).or_default();
        if let Ok(Attribute::One(Scalar::Bool(answer))) = result {
            results.booleans.resize(results.booleans.len().max(slot + 1), None);
            results.booleans[slot] = Some(answer);
        } else {
            results.others.insert(slot, result.clone());
        }
        result
    }

    pub fn selects(&self, selector: &Expression, slot: usize) -> Result<bool, Name> {
        match self.evaluate(selector, slot)? {
            Attribute::One(Scalar::Bool(answer)) => Ok(answer),
            _ => Err("the result is not a boolean".into()),
        }
    }
}
