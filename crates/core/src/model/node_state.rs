//! One node, and what is charged to it.

use smallvec::SmallVec;

use super::{Demand, Occupant, OccupantId, Resource, ResourceClass};
use crate::intern::Interned;
use crate::object::{HostPort, Name, Node, Outlook};
use crate::placement::Compute;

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
    gpu_users: SmallVec<OccupantId, 8>,
    /// Its index in [`super::Nodes::by_name`].
    pub position: usize,
    /// The free thousandths of each GPU that a driver publishes for it.
    pub gpu_room: SmallVec<u16, 8>,
    stock: SmallVec<Stock, 6>,
    /// Extended resources that a class serves here, with how many of its devices are free.
    pub(super) backed: Vec<(Interned<Resource>, i64)>,
    ports: Vec<HostPort>,
    /// New whenever what fits on it may have changed.
    pub journal_entry: u64,
}

impl NodeState {
    pub(super) fn new(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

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
        self.spec.as_ref().map_or_default(|spec| spec.outlook)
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

    pub(super) fn set_allocatable(&mut self, amounts: &[(Interned<Resource>, i64)]) {
        self.stock.iter_mut().for_each(|stock| stock.allocatable = 0);
        for (resource, amount) in amounts {
            self.stock_mut(resource).allocatable = *amount;
        }
        self.allocatable = Compute::sum(amounts.iter().map(|(resource, n)| (resource.class, *n)));
        self.summarise();
    }

    pub(super) fn charge(&mut self, id: OccupantId, occupant: &Occupant, sign: i128) {
        let demand = &occupant.member.demand;
        for (resource, amount) in &demand.requests {
            let stock = self.stock_mut(resource);
            stock.charged += sign * i128::from(*amount);
            if occupant.is_hold() {
                stock.held += sign * i128::from(*amount);
            }
        }
        if sign > 0 {
            self.ports.extend(&demand.ports);
            self.occupants.push(id);
            self.gpu_users.extend((demand.compute.gpus > 0).then_some(id));
        } else {
            demand.ports.iter().for_each(|port| remove_one(&mut self.ports, port));
            remove_one(&mut self.occupants, &id);
            self.gpu_users.retain(|other| *other != id);
        }
        self.summarise();
    }

    fn summarise(&mut self) {
        self.stock.retain(|stock| stock.allocatable != 0 || stock.charged != 0);
        self.free = Compute::sum(self.stock.iter().map(|s| (s.resource.class, s.free())));
    }
}

fn remove_one<T: PartialEq>(items: &mut Vec<T>, item: &T) {
    if let Some(index) = items.iter().rposition(|other| other == item) {
        items.swap_remove(index);
    }
}
