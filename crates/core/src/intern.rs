//! Shares equal values, so that comparing them is one instruction and they can key caches.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::object::{Labels, Name};

/// Ordered by first appearance, never by address, so that runs repeat.
pub struct Interned<T>(Arc<(u64, T)>);

impl<T> Interned<T> {
    /// Never reused within one interner.
    pub fn id(&self) -> u64 {
        self.0.0
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.1
    }
}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Interned<T> {}

impl<T> PartialOrd for Interned<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Interned<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.id().cmp(&other.id())
    }
}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl<T: fmt::Debug> fmt::Debug for Interned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.1.fmt(f)
    }
}

struct ByValue<T>(Interned<T>);

impl<T> Borrow<T> for ByValue<T> {
    fn borrow(&self) -> &T {
        &self.0
    }
}

impl<T: PartialEq> PartialEq for ByValue<T> {
    fn eq(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }
}

impl<T: Eq> Eq for ByValue<T> {}

impl<T: Hash> Hash for ByValue<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        T::hash(&self.0, state);
    }
}

/// Forgets unused values whenever it has doubled, so memory follows what is live.
struct Pool<T> {
    values: FxHashSet<T>,
    sweep_at: usize,
}

const SMALLEST_SWEEP: usize = 1024;

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { values: FxHashSet::default(), sweep_at: SMALLEST_SWEEP }
    }
}

impl<T: Eq + Hash> Pool<T> {
    fn add(&mut self, value: T, owners: impl Fn(&T) -> usize) {
        if self.values.len() >= self.sweep_at {
            self.values.retain(|known| owners(known) > 1);
            self.sweep_at = SMALLEST_SWEEP.max(2 * self.values.len());
        }
        self.values.insert(value);
    }
}

pub struct Interner<T> {
    pool: Pool<ByValue<T>>,
    next_id: u64,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { pool: Pool::default(), next_id: 0 }
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub fn intern(&mut self, value: T) -> Interned<T> {
        self.intern_with(value, |value| value)
    }

    /// `compact` sees only new values, and must return an equal one.
    pub fn intern_with(&mut self, value: T, compact: impl FnOnce(T) -> T) -> Interned<T> {
        if let Some(known) = self.pool.values.get(&value) {
            return known.0.clone();
        }
        self.next_id += 1;
        let interned = Interned(Arc::new((self.next_id, compact(value))));
        self.pool.add(ByValue(interned.clone()), |known| Arc::strong_count(&known.0.0));
        interned
    }
}

/// Label keys and values repeat across pods and nodes, so one copy of each is kept.
#[derive(Default)]
pub struct Names(Pool<Name>);

impl Names {
    pub fn share(&mut self, name: &Name) -> Name {
        self.0.values.get(name).cloned().unwrap_or_else(|| {
            self.0.add(name.clone(), Name::strong_count);
            name.clone()
        })
    }

    pub fn labels(&mut self, labels: &Labels) -> Labels {
        labels.iter().map(|(key, value)| (self.share(key), self.share(value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_live_values_and_forgets_the_rest() {
        let mut interner = Interner::default();
        let kept = interner.intern(0);
        for value in 1..100_000 {
            interner.intern(value);
        }
        assert!(interner.pool.values.len() <= SMALLEST_SWEEP);
        assert_eq!(interner.intern(0).id(), kept.id());
    }
}
