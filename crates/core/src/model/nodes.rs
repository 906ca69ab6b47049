//! Nodes, what is charged to them, and a journal of changes from which caches catch up.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Index;

use slab::Slab;
use smallvec::SmallVec;

use super::{Demand, Occupant, OccupantId, Resource, ResourceClass};
use crate::intern::Interned;
use crate::object::{HostPort, Name, Node, Outlook};
use crate::placement::Compute;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Sums are wide because pods bound by others can request any amount.
#[derive(Debug)]
struct Stock {
    resource: Interned<Resource>,
    allocatable: i64,
    charged: i128,
    held: i128,
}

impl Stock {
    fn free(&self) -> i64 {
        (i128::from(self.allocatable) - self.charged).max(0) as i64
    }
}

#[derive(Debug, Default)]
pub struct NodeState {
    pub name: Name,
    /// `None` while pods name a node that we have not seen, or that is gone.
    pub spec: Option<Node>,
    /// New whenever its labels, taints or features change, and never that of another node.
    pub revision: u64,
    pub allocatable: Compute,
    pub free: Compute,
    pub occupants: Vec<OccupantId>,
    /// Those of them that request GPUs.
    gpu_users: SmallVec<[OccupantId; 8]>,
    /// Its index in [`Nodes::by_name`].
    pub position: usize,
    /// The free thousandths of each GPU that a driver publishes for it.
    pub gpu_room: SmallVec<[u16; 8]>,
    stock: SmallVec<[Stock; 6]>,
    /// Extended resources that a class serves here, with how many of its devices are free.
    backed: Vec<(Interned<Resource>, i64)>,
    ports: Vec<HostPort>,
    /// New whenever what fits on it may have changed.
    pub journal_entry: u64,
}

impl NodeState {
    fn stock(&self, resource: &Interned<Resource>) -> Option<&Stock> {
        self.stock.iter().find(|stock| stock.resource == *resource)
    }

    fn stock_mut(&mut self, resource: &Interned<Resource>) -> &mut Stock {
        let known = self.stock.iter().position(|stock| stock.resource == *resource);
        let index = known.unwrap_or_else(|| {
            let resource = resource.clone();
            self.stock.push(Stock { resource, allocatable: 0, charged: 0, held: 0 });
            self.stock.len() - 1
        });
        &mut self.stock[index]
    }

    pub fn free(&self, resource: &Interned<Resource>) -> i64 {
        match self.backed.iter().find(|(backed, _)| backed == resource) {
            Some((_, devices)) => *devices,
            None => self.stock(resource).map_or(0, Stock::free),
        }
    }

    /// Includes every occupant that requests the resource.
    pub fn users_of(&self, resource: &Resource) -> &[OccupantId] {
        if resource.class == ResourceClass::Gpu { &self.gpu_users } else { &self.occupants }
    }

    pub fn free_by_name(&self, resource: &str) -> i64 {
        self.stock.iter().find(|stock| *stock.resource.name == *resource).map_or(0, Stock::free)
    }

    pub fn is_backed(&self, resource: &Interned<Resource>) -> bool {
        self.backed.iter().any(|(backed, _)| backed == resource)
    }

    /// What would be free as well if there were no holds.
    pub fn held(&self, resource: &Interned<Resource>) -> i64 {
        self.stock(resource).map_or(0, |stock| {
            let unused = i128::from(stock.allocatable) - stock.charged + stock.held;
            unused.max(0) as i64 - stock.free()
        })
    }

    /// How many more pods of this demand there are resources and ports for.
    pub fn copies(&self, demand: &Demand) -> u32 {
        let mut copies = if demand.ports.is_empty() { i64::from(u16::MAX) } else { 1 };
        for (resource, amount) in &demand.requests {
            let free = self.free(resource);
            if free < *amount {
                return 0;
            }
            copies = copies.min(free / amount);
        }
        if self.busy_port(demand).is_some() { 0 } else { copies as u32 }
    }

    /// Whether there could be resources for the demand if there were no holds.
    pub fn could_take(&self, demand: &Demand) -> bool {
        // Holds on devices are not counted here, so those may be enough.
        let mut counted = demand.requests.iter().filter(|(of, _)| !self.is_backed(of));
        counted.all(|(of, amount)| self.free(of) + self.held(of) >= *amount)
    }

    /// An upper bound, which leaves devices out.
    pub fn copies_if_empty(&self, demand: &Demand) -> u32 {
        let counted = demand.requests.iter().filter(|(resource, _)| !self.is_backed(resource));
        let copies =
            counted.map(|(of, amount)| self.stock(of).map_or(0, |s| s.allocatable / amount));
        copies.fold(u16::MAX.into(), i64::min) as u32
    }

    /// What is free, or minus what holds on a busy node are still owed.
    pub fn balance(&self, resource: &Interned<Resource>) -> i64 {
        match self.stock(resource) {
            _ if self.is_backed(resource) => self.free(resource),
            Some(stock) => {
                (i128::from(stock.allocatable) - stock.charged).max(i64::MIN.into()) as i64
            }
            None => 0,
        }
    }

    fn outlook(&self) -> Outlook {
        self.spec.as_ref().map(|spec| spec.outlook).unwrap_or_default()
    }

    pub fn is_closed(&self) -> bool {
        self.outlook().closed.is_some()
    }

    pub fn is_future(&self) -> bool {
        self.outlook().future
    }

    pub fn is_elastic(&self) -> bool {
        self.outlook().elastic
    }

    pub fn is_spot(&self) -> bool {
        self.outlook().capacity.can_be_reclaimed()
    }

    pub fn has_gpus(&self) -> bool {
        self.allocatable.gpus > 0 || !self.gpu_room.is_empty()
    }

    /// Whether it has GPUs and none is in use.
    pub fn is_idle(&self) -> bool {
        self.has_gpus()
            && self.free.gpus == self.allocatable.gpus
            && self.gpu_room.iter().all(|room| *room == 1000)
    }

    pub fn busy_port(&self, demand: &Demand) -> Option<u16> {
        let busy = demand.ports.iter().find(|port| self.ports.iter().any(|own| own.clashes(port)));
        busy.map(|port| port.port)
    }

    /// One of the demand's resources that the pods here need more of than there is.
    pub fn overcommitted<'a>(&self, demand: &'a Demand) -> Option<&'a Interned<Resource>> {
        let resources = demand.requests.iter().map(|(resource, _)| resource);
        resources.filter(|resource| !self.is_backed(resource)).find(|resource| {
            self.stock(resource)
                .is_some_and(|stock| stock.charged - stock.held > i128::from(stock.allocatable))
        })
    }

    fn summarise(&mut self) {
        self.stock.retain(|stock| stock.allocatable != 0 || stock.charged != 0);
        self.free = Compute::sum(self.stock.iter().map(|s| (s.resource.class, s.free())));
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
        let state = NodeState { name: name.clone(), ..NodeState::default() };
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
        node.stock.iter_mut().for_each(|stock| stock.allocatable = 0);
        for (resource, amount) in amounts {
            node.stock_mut(resource).allocatable = *amount;
        }
        node.allocatable = Compute::sum(amounts.iter().map(|(resource, n)| (resource.class, *n)));
        node.summarise();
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
        let node = &mut self.states[occupant.node.index()];
        let demand = &occupant.member.demand;
        for (resource, amount) in &demand.requests {
            let stock = node.stock_mut(resource);
            stock.charged += sign * i128::from(*amount);
            if occupant.is_hold() {
                stock.held += sign * i128::from(*amount);
            }
        }
        if sign > 0 {
            node.ports.extend(&demand.ports);
            node.occupants.push(id);
            node.gpu_users.extend((demand.compute.gpus > 0).then_some(id));
        } else {
            demand.ports.iter().for_each(|port| remove_one(&mut node.ports, port));
            remove_one(&mut node.occupants, &id);
            node.gpu_users.retain(|other| *other != id);
        }
        node.summarise();
        self.touch(occupant.node);
    }

    pub(super) fn set_devices(
        &mut self,
        id: NodeId,
        gpu_room: SmallVec<[u16; 8]>,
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

fn remove_one<T: PartialEq>(items: &mut Vec<T>, item: &T) {
    if let Some(index) = items.iter().rposition(|other| other == item) {
        items.swap_remove(index);
    }
}
