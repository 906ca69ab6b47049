//! All nodes, in order, and a journal of changes from which caches catch up.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Index;

use slab::Slab;
use smallvec::SmallVec;

use super::{NodeState, Occupant, OccupantId, Resource};
use crate::intern::Interned;
use crate::object::{Name, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub struct Nodes {
    states: Slab<NodeState>,
    ids: BTreeMap<Name, NodeId>,
    by_name: Vec<NodeId>,
    /// How many at the end of `by_name` do not exist yet.
    future: usize,
    order_is_stale: bool,
    journal: VecDeque<NodeId>,
    journal_end: u64,
    /// Grows when a real node comes, goes, or changes its labels, taints or features.
    pub revision: u64,
    /// Grows when the positions of real nodes change.
    pub layout: u64,
    pub existing: usize,
    pub unready: usize,
}

impl Index<NodeId> for Nodes {
    type Output = NodeState;

    fn index(&self, id: NodeId) -> &NodeState {
        &self.states[id.index()]
    }
}

impl Nodes {
    /// Finds only nodes that exist.
    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied().filter(|id| self[*id].spec.is_some())
    }

    /// Whether or not it exists.
    pub fn is_occupied(&self, name: &str) -> bool {
        self.ids.get(name).is_some_and(|id| !self[*id].occupants.is_empty())
    }

    pub fn get(&self, id: NodeId) -> Option<&NodeState> {
        self.states.get(id.index())
    }

    /// The nodes that exist, as of the last [`Self::settle`], and then the [`Self::future`] ones.
    pub fn by_name(&self) -> &[NodeId] {
        &self.by_name
    }

    /// A stack, so that trying a purchase moves no other node and leaves every cache good.
    pub fn future(&self) -> &[NodeId] {
        &self.by_name[self.by_name.len() - self.future..]
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.specs().map(|(_, spec)| &spec.name)
    }

    /// The nodes that exist, in name order.
    pub fn specs(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.ids.values().filter_map(|id| Some((*id, self[*id].spec.as_ref()?)))
    }

    pub fn occupants(&self) -> impl Iterator<Item = OccupantId> {
        self.states.iter().flat_map(|(_, node)| node.occupants.iter().copied())
    }

    /// Larger than every [`NodeId::index`].
    pub fn id_limit(&self) -> usize {
        self.states.capacity()
    }

    /// Makes an entry for the name if there is none. Entries without a spec or an occupant are
    /// dropped, so charge it at once.
    pub fn entry(&mut self, name: &Name) -> NodeId {
        if let Some(id) = self.ids.get(name) {
            return *id;
        }
        let state = NodeState::new(name.clone());
        let id = NodeId(self.states.insert(state) as u32);
        self.ids.insert(name.clone(), id);
        id
    }

    /// Returns the node if anything that placement reads has changed.
    pub fn apply(&mut self, spec: Node, amounts: &[(Interned<Resource>, i64)]) -> Option<NodeId> {
        let (id, is_future) = (self.entry(&spec.name), spec.outlook.future);
        let node = &mut self.states[id.index()];
        let old = node.spec.take();
        self.existing += usize::from(old.is_none());
        self.unready += usize::from(spec.is_down());
        self.unready -= usize::from(old.as_ref().is_some_and(Node::is_down));
        let same_traits = old.as_ref().is_some_and(|old| {
            (&old.labels, &old.taints, old.cordoned, &old.features, old.outlook)
                == (&spec.labels, &spec.taints, spec.cordoned, &spec.features, spec.outlook)
        });
        let same_size = old.as_ref().is_some_and(|old| old.allocatable == spec.allocatable);
        node.spec = Some(spec);
        if same_traits && same_size {
            return None;
        }
        if !same_traits {
            self.revision += u64::from(!is_future);
            node.revision = self.journal_end + 1;
        }
        node.set_allocatable(amounts);
        if is_future && old.is_none() {
            node.position = self.by_name.len();
            self.by_name.push(id);
            self.future += 1;
        } else {
            self.order_is_stale |= old.is_none();
        }
        self.touch(id);
        Some(id)
    }

    pub fn remove(&mut self, name: &str) -> bool {
        let Some(id) = self.find(name) else { return false };
        if self[id].is_future() {
            assert_eq!(self.by_name.pop(), Some(id), "future nodes go in reverse order");
            self.future -= 1;
            self.touch(id);
        } else {
            self.revision += 1;
            self.order_is_stale = true;
        }
        let spec = self.states[id.index()].spec.take();
        self.unready -= usize::from(spec.is_some_and(|spec| spec.is_down()));
        self.existing -= 1;
        self.drop_if_unused(id);
        true
    }

    /// Sorts once for a whole batch of added and removed nodes.
    pub fn settle(&mut self) {
        if !std::mem::take(&mut self.order_is_stale) {
            return;
        }
        let real = self.specs().filter(|(_, spec)| !spec.outlook.future).map(|(id, _)| id);
        self.by_name = real.chain(self.future().iter().copied()).collect();
        for (position, id) in self.by_name.iter().enumerate() {
            self.states[id.index()].position = position;
        }
        self.layout += 1;
    }

    /// `sign` is 1 to charge the occupant to its node and -1 to take that back.
    pub(super) fn charge(&mut self, id: OccupantId, occupant: &Occupant, sign: i128) {
        self.states[occupant.node.index()].charge(id, occupant, sign);
        self.touch(occupant.node);
    }

    pub(super) fn set_devices(
        &mut self,
        id: NodeId,
        gpu_room: SmallVec<u16, 8>,
        backed: Vec<(Interned<Resource>, i64)>,
    ) {
        let node = &mut self.states[id.index()];
        (node.gpu_room, node.backed) = (gpu_room, backed);
        self.touch(id);
    }

    pub(super) fn drop_if_unused(&mut self, id: NodeId) {
        if self[id].spec.is_none() && self[id].occupants.is_empty() {
            self.ids.remove(&self.states.remove(id.index()).name);
        }
    }

    /// Tells caches that what fits on the node may have changed.
    pub fn touch(&mut self, id: NodeId) {
        // A reader further behind than this is quicker to start afresh.
        if self.journal.len() > 4 * self.states.len() {
            self.journal.pop_front();
        }
        self.journal.push_back(id);
        self.journal_end += 1;
        self.states[id.index()].journal_entry = self.journal_end;
    }

    pub fn journal_end(&self) -> u64 {
        self.journal_end
    }

    /// Each existing node that changed after `cursor`, once. `None` if that is too long ago.
    pub fn changed_since(&self, cursor: u64) -> Option<impl Iterator<Item = NodeId>> {
        let skipped = self.journal.len().checked_sub((self.journal_end - cursor) as usize)?;
        let entries = self.journal.range(skipped..).zip(cursor + 1..);
        Some(entries.filter_map(|(id, entry)| {
            let node = self.get(*id)?;
            (node.journal_entry == entry && node.spec.is_some()).then_some(*id)
        }))
    }
}
