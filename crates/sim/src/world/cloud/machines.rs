//! A machine's life: it is paid for from its order, boots, and is deleted or taken back.

use std::collections::BTreeMap;
use std::time::Duration;

use windlass_core::Time;
use windlass_core::object::{HOSTNAME_LABEL, Name, Node, NodeTemplate, Resources, Warning, is_gpu};

use super::{Due, World};
use crate::ledger::{MilliGpus, plugin_gpus};
use crate::roster::NODE_GROUP_LABEL;
use crate::scenario::AfterReclaim;
use crate::script::{SupplierId, slices_for};

const KUBELET_LABELS: [(&str, &str); 2] =
    [("kubernetes.io/arch", "amd64"), ("kubernetes.io/os", "linux")];

#[derive(Default)]
pub struct Machine {
    pub stage: Stage,
    /// Of its present boot. Unknown for the nodes of the manifests.
    pub created: Option<Time>,
    /// Tells this boot's steps from an earlier one's.
    boot: u64,
    has_notice: bool,
    hourly_price: f64,
    /// GPUs that are paid for before they have registered.
    advance: MilliGpus,
    /// GPUs that count as on an empty node.
    vacant: MilliGpus,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    /// There is no machine yet, so nothing is paid.
    #[default]
    Awaited,
    Booting,
    /// Its Node is Ready, without its devices.
    Registering,
    Up,
}

pub enum Step {
    Join,
    Register,
    Notice,
    End,
}

impl Machine {
    pub fn takes_stock(&self) -> bool {
        self.stage != Stage::Awaited && !self.has_notice
    }
}

impl World<'_> {
    fn machine(&mut self, id: SupplierId, name: &Name) -> &mut Machine {
        self.cloud.groups[id].machines.get_mut(name).expect("the machine exists")
    }

    fn enrol(&mut self, id: SupplierId, name: &Name, hourly_price: Option<f64>) {
        let usual_price = self.script.clouds.suppliers[id].group.terms.hourly_price;
        let hourly_price = hourly_price.unwrap_or(usual_price);
        let machine = Machine { hourly_price, ..Machine::default() };
        self.cloud.groups[id].machines.insert(name.clone(), machine);
        self.cloud.homes.insert(name.clone(), id);
        self.cloud.changed.insert(id);
    }

    /// A node of the manifests. If it is in a group, it is paid for only until that deletes it.
    pub(in crate::world) fn add_given_node(&mut self, node: &Node, hourly_price: Option<f64>) {
        let mut node = node.clone();
        if node.machine.created == Time::default() {
            node.machine.created = self.now;
        }
        let (name, born) = (node.name.clone(), node.machine.created);
        let born = node.machine.ready_since.filter(|it| *it > born).unwrap_or(born);
        self.add_node(node);
        let Some(&Some(id)) = self.script.clouds.homes.get(&name) else {
            return hourly_price.into_iter().for_each(|it| self.work.ledger.pay(self.now, it));
        };
        self.enrol(id, &name, hourly_price);
        self.machine(id, &name).stage = Stage::Up;
        self.bill(id, &name, 1);
        self.await_age_limit(id, &name, born);
        self.review_vacancy(&name);
    }

    pub(super) fn make_machine(&mut self, id: SupplierId) {
        let clouds = &self.script.clouds;
        let name = loop {
            let number = &mut self.cloud.groups[id].names_used;
            *number += 1;
            let name = Name::from(format!("{}-{number:04}", clouds.suppliers[id].group.name));
            if !clouds.homes.contains_key(&name) && !self.cloud.homes.contains_key(&name) {
                break name;
            }
        };
        self.work.history.groups[id].bought += 1;
        self.enrol(id, &name, None);
        self.boot_machine(id, &name);
    }

    pub(super) fn boot_machine(&mut self, id: SupplierId, name: &Name) {
        let (supplier, now) = (&self.script.clouds.suppliers[id], self.now);
        let machine = self.machine(id, name);
        (machine.stage, machine.created) = (Stage::Booting, Some(now));
        self.bill(id, name, 1);
        self.set_advance(
            id,
            name,
            plugin_gpus(&supplier.mould.allocatable) + supplier.claimable_gpus,
        );
        let rng = &mut self.cloud.groups[id].rng;
        let startup = supplier.startup.draw(rng);
        if rng.f64() >= supplier.never_join {
            self.await_step(id, name, startup, Step::Join);
        }
        self.await_age_limit(id, name, now);
    }

    fn await_step(&mut self, id: SupplierId, name: &Name, delay: Duration, step: Step) {
        let boot = self.machine(id, name).boot;
        self.schedule(self.now + delay, Due::Machine(name.clone(), boot, step));
    }

    fn await_age_limit(&mut self, id: SupplierId, name: &Name, born: Time) {
        let supplier = &self.script.clouds.suppliers[id];
        if let Some(lifetime) = supplier.lifetime {
            // A machine that is older than its limit was recreated behind its Node.
            let age = self.now.since(born).as_secs().checked_rem(lifetime.as_secs());
            let left = lifetime - Duration::from_secs(age.unwrap_or(0));
            // A provider that recreates must not do so for ever at one moment.
            let delay = left.saturating_sub(supplier.notice).max(Duration::from_secs(1));
            self.await_step(id, name, delay, Step::Notice);
        }
    }

    pub(super) fn advance_machine(&mut self, name: &Name, boot: u64, step: Step) {
        let Some(&id) = self.cloud.homes.get(name) else { return };
        if self.machine(id, name).boot == boot {
            match step {
                Step::Join => self.join(id, name),
                Step::Register => self.register(id, name),
                Step::Notice => self.give_notice(id, name),
                Step::End => self.reclaim(id, name),
            }
            self.fill_orders(id);
        }
    }

    fn join(&mut self, id: SupplierId, name: &Name) {
        let supplier = &self.script.clouds.suppliers[id];
        let machine = self.machine(id, name);
        machine.stage = Stage::Registering;
        let boot_id = format!("{name}-boot-{}", machine.boot).into();
        let known = self.nodes.get(name).cloned();
        let mut node = known.unwrap_or_else(|| {
            let mut node = node_of(&supplier.mould, &supplier.group.name, name);
            node.machine.created = self.now;
            node
        });
        node.allocatable = without_gpus(&node.allocatable);
        (node.machine.boot_id, node.machine.ready_since) = (boot_id, Some(self.now));
        node.machine.warning = None;
        self.add_node(node);
        let delay = match self.machine(id, name).advance > 0 || !supplier.mould.slices.is_empty() {
            true => supplier.devices_after.draw(&mut self.cloud.groups[id].rng),
            false => Duration::ZERO,
        };
        self.await_step(id, name, delay, Step::Register);
    }

    fn register(&mut self, id: SupplierId, name: &Name) {
        let mould = &self.script.clouds.suppliers[id].mould;
        self.machine(id, name).stage = Stage::Up;
        self.set_advance(id, name, 0);
        self.resize_node(name, mould.allocatable.clone());
        slices_for(mould, name).into_iter().for_each(|slice| self.add_slice(slice));
        self.review_vacancy(name);
    }

    pub(super) fn give_notice(&mut self, id: SupplierId, name: &Name) {
        let machine = self.machine(id, name);
        if std::mem::replace(&mut machine.has_notice, true) {
            return;
        }
        // Nothing runs on it yet that could hear a notice.
        let notice = match machine.stage {
            Stage::Awaited | Stage::Booting => Duration::ZERO,
            Stage::Registering | Stage::Up => self.script.clouds.suppliers[id].notice,
        };
        self.work.history.groups[id].reclaims += 1;
        if notice.is_zero() {
            return self.reclaim(id, name);
        }
        let warning = Some(Warning::Reclaim(Some(self.now + notice)));
        self.change_node(name, |node| node.machine.warning = warning);
        self.await_step(id, name, notice, Step::End);
    }

    fn reclaim(&mut self, id: SupplierId, name: &Name) {
        let sequel = self.script.clouds.suppliers[id].after_reclaim;
        if sequel == AfterReclaim::Recreate {
            self.shut_down_node(name);
            self.switch_off(id, name);
        } else {
            self.delete_machine(id, name);
        }
        if sequel == AfterReclaim::Replace {
            self.cloud.groups[id].unfilled.push((1, false));
        }
        if let (0, fault) = self.room_in(id)
            && sequel != AfterReclaim::Shrink
        {
            self.report_fault(id, fault);
        }
    }

    pub(super) fn delete_machine(&mut self, id: SupplierId, name: &Name) {
        self.delete_node(name);
        self.switch_off(id, name);
        self.cloud.groups[id].machines.remove(name);
        self.cloud.homes.remove(name);
    }

    /// Its node's pods have ended.
    fn switch_off(&mut self, id: SupplierId, name: &Name) {
        if std::mem::take(&mut self.machine(id, name).stage) != Stage::Awaited {
            self.bill(id, name, -1);
        }
        self.set_advance(id, name, 0);
        self.review_vacancy(name);
        if let Some(allocatable) = self.nodes.get(name).map(|it| without_gpus(&it.allocatable)) {
            self.resize_node(name, allocatable);
        }
        self.remove_slices_of(name);
        let machine = self.machine(id, name);
        (machine.boot, machine.has_notice) = (machine.boot + 1, false);
    }

    fn bill(&mut self, id: SupplierId, name: &Name, machines: i64) {
        let hourly_price = self.machine(id, name).hourly_price * machines as f64;
        self.work.ledger.pay(self.now, hourly_price);
        self.work.history.groups[id].pay(self.now, machines, hourly_price);
        self.last_change = self.now;
    }

    fn set_advance(&mut self, id: SupplierId, name: &Name, gpus: MilliGpus) {
        let more = gpus - std::mem::replace(&mut self.machine(id, name).advance, gpus);
        self.work.ledger.pay_for_gpus(self.now, more);
        self.work.ledger.booting.shift(self.now, more);
        self.last_change = self.now;
    }

    /// Books whether a group's node has nothing on it but its daemons.
    pub(in crate::world) fn review_vacancy(&mut self, name: &Name) {
        let Some(&id) = self.cloud.homes.get(name) else { return };
        let is_vacant = self.machine(id, name).stage == Stage::Up
            && self.nodes.pods_on(name).all(|pod| self.pods[pod].pod.standing.part_of_node);
        let gpus = self.nodes.get(name).filter(|_| is_vacant).map_or(0, |node| {
            plugin_gpus(&node.allocatable) + self.script.clouds.suppliers[id].claimable_gpus
        });
        let more = gpus - std::mem::replace(&mut self.machine(id, name).vacant, gpus);
        self.work.ledger.vacant.shift(self.now, more);
    }
}

fn node_of(mould: &NodeTemplate, group: &Name, name: &Name) -> Node {
    let mut labels: BTreeMap<Name, Name> =
        KUBELET_LABELS.map(|(key, value)| (key.into(), value.into())).into();
    labels.extend(mould.labels.iter().cloned());
    labels
        .extend([(HOSTNAME_LABEL.into(), name.clone()), (NODE_GROUP_LABEL.into(), group.clone())]);
    let mut node = Node {
        name: name.clone(),
        labels: labels.into_iter().collect(),
        taints: mould.taints.clone(),
        allocatable: mould.allocatable.clone(),
        ..Node::default()
    };
    node.machine.uid = format!("Node/{name}").into();
    node
}

fn without_gpus(resources: &Resources) -> Resources {
    let others = resources.iter().filter(|(name, _)| !is_gpu(name));
    others.map(|(name, amount)| (name.clone(), amount)).collect()
}
