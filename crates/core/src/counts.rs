//! Counts that leave nothing behind once they are back at zero.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;

pub fn count<K: Eq + Hash>(counts: &mut FxHashMap<K, u32>, key: K, arriving: bool) {
    match counts.entry(key) {
        entry if arriving => *entry.or_default() += 1,
        Entry::Occupied(entry) if *entry.get() == 1 => drop(entry.remove()),
        entry => drop(entry.and_modify(|count| *count -= 1)),
    }
}
