//! What placement remembers between attempts.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::model::{NodeId, Nodes};

/// Drops its less recently used half when full.
#[derive(Default)]
pub struct Cache<K, T> {
    entries: FxHashMap<K, (u64, T)>,
    clock: u64,
}

impl<K: Eq + Hash, T: Default> Cache<K, T> {
    pub fn get(&mut self, key: K, capacity: usize) -> &mut T {
        if self.entries.len() > capacity {
            let mut uses: Vec<u64> = self.entries.values().map(|(used, _)| *used).collect();
            let median = *uses.select_nth_unstable(capacity / 2).1;
            self.entries.retain(|_, (used, _)| *used > median);
        }
        self.clock += 1;
        let (used, value) = self.entries.entry(key).or_default();
        *used = self.clock;
        value
    }
}

/// A value for each node, worked out again only when that node's `stamp` has changed.
#[derive(Default)]
pub struct PerNode<T>(Vec<(u64, T)>);

impl<T: Default> PerNode<T> {
    pub fn get(&mut self, nodes: &Nodes, id: NodeId, stamp: u64, find: impl FnOnce() -> T) -> &T {
        self.0.resize_with(nodes.id_limit(), Default::default);
        let known = &mut self.0[id.index()];
        if known.0 != stamp {
            *known = (stamp, find());
        }
        &known.1
    }
}
