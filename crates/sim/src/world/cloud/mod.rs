//! The providers of node groups: they take orders, run out of stock and report what they have.

mod ending;
mod machines;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rustc_hash::FxHashMap;
use windlass_core::object::{
    Fault, FaultKind, Instance, InstanceState, Name, NodeGroup, Object, Order, Stock,
};
use windlass_core::{Event, NodeAction, Outcome, ProviderCall, Time};

use super::{TimerId, World};
use crate::history::GroupAccount;
use crate::script::{MOST_NODES, Market, Script, SupplierId, random_stream};
use ending::Lull;
use machines::{Machine, Stage, Step};
use windlass_api::mark_leaving;

pub struct Cloud {
    groups: Vec<Group>,
    /// Of each machine that exists.
    homes: FxHashMap<Name, SupplierId>,
    /// They are no timers, because machines that are replaced for ever must not keep a run going.
    steps: BTreeMap<TimerId, Due>,
    /// Groups whose stock the engine has yet to hear.
    changed: BTreeSet<SupplierId>,
    lull: Lull,
}

enum Due {
    /// For the machine of that name, if it is still in that boot.
    Machine(Name, u64, Step),
    Fault(SupplierId, Fault),
}

struct Group {
    /// Once it has appeared.
    object: Option<NodeGroup>,
    machines: BTreeMap<Name, Machine>,
    /// What is left of accepted orders, oldest first, each with whether it comes only whole.
    unfilled: Vec<(u32, bool)>,
    stock: u32,
    quota: u32,
    fault: Option<(Time, Fault)>,
    names_used: u32,
    rng: Rng,
}

impl Cloud {
    pub fn new(script: &Script) -> Self {
        let groups = script.clouds.suppliers.iter().map(|supplier| Group {
            object: None,
            machines: BTreeMap::new(),
            unfilled: Vec::new(),
            stock: u32::MAX,
            quota: u32::MAX,
            fault: None,
            names_used: 0,
            rng: random_stream(script.seed, &format!("machines of {}", supplier.group.name)),
        });
        Self {
            groups: groups.collect(),
            homes: FxHashMap::default(),
            steps: BTreeMap::new(),
            changed: BTreeSet::new(),
            lull: Lull::new(script),
        }
    }

    pub fn accounts(script: &Script) -> Vec<GroupAccount> {
        let suppliers = script.clouds.suppliers.iter();
        suppliers.map(|it| GroupAccount::new(&it.group.name, it.capacity, script.start)).collect()
    }

    pub fn next_step(&self) -> Option<Time> {
        self.steps.first_key_value().map(|((time, _), _)| *time)
    }
}

impl Group {
    fn size(&self) -> u32 {
        let unfilled = self.unfilled.iter().map(|(count, _)| *count);
        unfilled.fold(self.machines.len() as u32, u32::saturating_add)
    }

    fn in_stock(&self) -> u32 {
        self.machines.values().filter(|machine| machine.takes_stock()).count() as u32
    }

    fn report(&self) -> Stock {
        let instance = |(name, machine): (&Name, &Machine)| Instance {
            id: name.clone(),
            provider_id: None,
            node: Some(name.clone()),
            state: match machine.stage {
                Stage::Awaited | Stage::Booting => InstanceState::Creating,
                Stage::Registering | Stage::Up => InstanceState::Running,
            },
            created: machine.created,
        };
        let instances = self.machines.iter().map(instance).collect();
        Stock { size: self.size(), instances, fault: self.fault.clone(), template: None }
    }
}

impl World<'_> {
    fn supplier_of(&self, group: &str) -> Option<SupplierId> {
        self.script.clouds.suppliers.iter().position(|it| *it.group.name == *group)
    }

    pub(super) fn add_node_group(&mut self, group: NodeGroup) {
        let Some(id) = self.supplier_of(&group.name) else { return };
        self.store_node_group(id, group);
        self.cloud.groups[id].unfilled.push((self.script.clouds.suppliers[id].on_their_way, false));
        self.fill_orders(id);
    }

    fn store_node_group(&mut self, id: SupplierId, mut group: NodeGroup) -> Name {
        let version = self.next_version();
        group.version = version.clone();
        self.cloud.groups[id].object = Some(group.clone());
        self.publish(Object::NodeGroup(Box::new(group)));
        version
    }

    /// `None` if the object is gone.
    pub(super) fn carry_out_on_nodes(&mut self, action: NodeAction) -> Option<Outcome> {
        match action {
            NodeAction::Record { group, version, status } => {
                let id = self.supplier_of(&group.key.name)?;
                let stored = self.cloud.groups[id].object.as_ref()?;
                if stored.version != version {
                    return Some(Outcome::Stale);
                }
                let group = NodeGroup { status: *status, ..stored.clone() };
                return Some(Outcome::Stored(self.store_node_group(id, group)));
            }
            NodeAction::Call { group, call } => {
                let called = self.call_provider(self.supplier_of(&group)?, call);
                return Some(called.map_or_else(Outcome::Failed, |()| Outcome::Done));
            }
            NodeAction::Taint { node, leaving } => {
                self.nodes.get(&node.key.name)?;
                self.change_node(&node.key.name, |node| mark_leaving(node, leaving));
            }
            NodeAction::Warn { pod, reclaim_at } => {
                let id = self.pods.find(&pod)?;
                self.pods[id].pod.mooring.reclaim_at = Some(reclaim_at);
                self.publish_pod(id);
            }
            NodeAction::Sweep { pod } => self.remove_pod(self.pods.find(&pod)?),
        }
        Some(Outcome::Done)
    }

    fn call_provider(&mut self, id: SupplierId, call: ProviderCall) -> Result<(), Fault> {
        match call {
            ProviderCall::Grow(order) => {
                let taken = self.take_order(id, &order);
                taken.inspect_err(|_| self.work.history.groups[id].faults += 1)?;
            }
            ProviderCall::Remove(names) => {
                for name in names {
                    if self.cloud.homes.get(&name) == Some(&id) {
                        self.work.history.groups[id].released.push(name.clone());
                        self.delete_machine(id, &name);
                    }
                }
            }
            ProviderCall::Cancel { size } => {
                let group = &mut self.cloud.groups[id];
                let mut excess = group.size().saturating_sub(size);
                for (count, _) in group.unfilled.iter_mut().rev() {
                    let cancelled = excess.min(*count);
                    (*count, excess) = (*count - cancelled, excess - cancelled);
                }
            }
        }
        self.fill_orders(id);
        Ok(())
    }

    fn take_order(&mut self, id: SupplierId, order: &Order) -> Result<(), Fault> {
        let supplier = &self.script.clouds.suppliers[id];
        let wanted = order.size.saturating_sub(self.cloud.groups[id].size());
        let whole = order.atomic && supplier.atomic;
        let (room, fault) = self.room_in(id);
        if wanted > room {
            if supplier.faults_after.is_none() && (whole || room == 0) {
                return Err(fault);
            }
            self.report_fault(id, fault);
        }
        self.cloud.groups[id].unfilled.push((wanted, whole));
        Ok(())
    }

    /// How many more machines it can make now, and why no more than that.
    fn room_in(&self, id: SupplierId) -> (u32, Fault) {
        let group = &self.cloud.groups[id];
        let fault = |kind, words: &str| Fault { kind, words: words.into() };
        if self.script.clouds.suppliers[id].mould.allocatable.iter().next().is_none() {
            return (0, fault(FaultKind::Misconfigured, "neither a template nor a node to copy"));
        }
        let taken = group.in_stock();
        let stock = group.stock.saturating_sub(taken);
        let quota = group.quota.saturating_sub(taken);
        match quota.min(MOST_NODES.saturating_sub(self.cloud.homes.len()) as u32) {
            quota if quota < stock => (quota, fault(FaultKind::Quota, "the quota is used up")),
            _ => (stock, fault(FaultKind::StockOut, "no more machines are to be had")),
        }
    }

    fn report_fault(&mut self, id: SupplierId, fault: Fault) {
        let delay = self.script.clouds.suppliers[id].faults_after.unwrap_or_default();
        self.schedule(self.now + delay, Due::Fault(id, fault));
    }

    /// A provider keeps trying to reach its size.
    fn fill_orders(&mut self, id: SupplierId) {
        let (mut room, _) = self.room_in(id);
        let machines = self.cloud.groups[id].machines.iter();
        let awaited = machines.filter(|(_, machine)| machine.stage == Stage::Awaited);
        let awaited: Vec<_> = awaited.take(room as usize).map(|(name, _)| name.clone()).collect();
        room -= awaited.len() as u32;
        awaited.iter().for_each(|name| self.boot_machine(id, name));
        let mut unfilled = std::mem::take(&mut self.cloud.groups[id].unfilled);
        unfilled.retain_mut(|(count, whole)| {
            let made = if *whole && *count > room { 0 } else { room.min(*count) };
            (0..made).for_each(|_| self.make_machine(id));
            (room, *count) = (room - made, *count - made);
            *count > 0
        });
        self.cloud.groups[id].unfilled = unfilled;
        self.cloud.changed.insert(id);
    }

    pub(super) fn change_market(&mut self, id: SupplierId, change: Market) {
        let group = &mut self.cloud.groups[id];
        let mut doomed = 0;
        match change {
            Market::Quota(machines) => group.quota = machines,
            Market::Reclaim(machines) => doomed = machines,
            Market::Stock(machines) => {
                group.stock = machines;
                if self.script.clouds.suppliers[id].capacity.can_be_reclaimed() {
                    doomed = group.in_stock().saturating_sub(machines);
                }
            }
        }
        let exposed = group.machines.iter().filter(|(_, machine)| machine.takes_stock());
        let mut exposed: Vec<_> = exposed.map(|(name, _)| name.clone()).collect();
        group.rng.shuffle(&mut exposed);
        exposed.iter().take(doomed as usize).for_each(|name| self.give_notice(id, name));
        self.fill_orders(id);
    }

    fn schedule(&mut self, time: Time, due: Due) {
        let id = (time, self.next_serial());
        self.cloud.steps.insert(id, due);
    }

    /// After the answers to calls, so that no stock is older than an outcome.
    pub(super) fn play_cloud(&mut self) {
        let now = self.now;
        while let Some(due) = self.cloud.steps.first_entry().filter(|due| due.key().0 <= now) {
            match due.remove() {
                Due::Machine(name, boot, step) => self.advance_machine(&name, boot, step),
                Due::Fault(id, fault) => {
                    self.cloud.groups[id].fault = Some((now, fault));
                    self.work.history.groups[id].faults += 1;
                    self.cloud.changed.insert(id);
                }
            }
        }
        while let Some(id) = self.cloud.changed.pop_first() {
            let group = &self.cloud.groups[id];
            if let Some(object) = &group.object {
                self.engine.handle(now, Event::Stocked(object.name.clone(), Ok(group.report())));
            }
        }
    }
}
