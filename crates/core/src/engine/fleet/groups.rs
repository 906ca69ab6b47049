//! Keeps each group in step with its object, its provider and its nodes.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::muster::HEAD_START;
use crate::engine::Engine;
use crate::nodes::{Berth, Blueprint, GroupState, learn_template};
use crate::object::{CapacityType, Fault, FaultKind, Key, Kind, Name, Node, Object, Stock};

const MOST_NODES_LEARNED_FROM: usize = 8;

impl Engine {
    pub(crate) fn change_fleet(&mut self, kind: Kind, key: &Key, object: Option<Object>) {
        let fleet = &mut self.fleet;
        match (kind, object) {
            (_, Some(Object::NodeGroup(new))) => match fleet.groups.get_mut(&key.name) {
                Some(known) if known.object.uid == new.uid => {
                    let is_echo =
                        (known.terms(), &known.object.problem) == (&new.terms, &new.problem);
                    known.object.version = new.version;
                    if is_echo {
                        return;
                    }
                    (known.object.terms, known.object.problem) = (new.terms, new.problem);
                    known.start_afresh();
                    fleet.market.forgive(&key.name);
                }
                _ => {
                    self.drop_node_group(&key.name);
                    let group = GroupState::new(*new, self.fleet.last_serial, self.now);
                    self.fleet.roll.inherit(&group.status);
                    self.fleet.groups.insert(key.name.clone(), group);
                }
            },
            (_, Some(Object::NodePolicy(new))) => {
                drop(fleet.policies.insert(key.name.clone(), new))
            }
            (_, Some(Object::DaemonSet(new))) => {
                if fleet.daemons.insert(key.clone(), new.shape.clone()) == Some(new.shape) {
                    return;
                }
            }
            (Kind::NodeGroup, _) => self.drop_node_group(&key.name),
            (Kind::NodePolicy, _) => drop(fleet.policies.remove(&key.name)),
            _ => drop(fleet.daemons.remove(key)),
        }
        self.fleet.roll.note_all();
        self.fleet.market.is_changed = true;
    }

    fn drop_node_group(&mut self, name: &Name) {
        self.fleet.errands.forget_group(name);
        let Some(group) = self.fleet.groups.remove(name) else { return };
        self.fleet.last_serial = self.fleet.last_serial.max(group.serial);
        self.fleet.roll.assets.retain(|_, asset| asset.group != *name);
        group.berths.into_iter().for_each(|berth| self.end_berth(berth, None));
    }

    pub(crate) fn take_stock(&mut self, name: &Name, stock: Result<Stock, Fault>) {
        let (roll, now) = (&mut self.fleet.roll, self.now);
        let Some(group) = self.fleet.groups.get_mut(name) else { return };
        roll.is_restocked = true;
        let stock = match stock {
            Ok(stock) => stock,
            Err(fault) => return group.unreadable = Some(fault),
        };
        roll.all_changed |= group.stock.as_ref().is_none_or(|old| old.template != stock.template);
        let (gone, come) = group.take_stock(stock, now);
        if group.is_valid() && !roll.all_changed {
            gone.iter().for_each(|instance| roll.list(name, instance, false));
            come.iter().for_each(|instance| roll.list(name, instance, true));
        }
    }

    pub(super) fn draw_blueprints(&mut self) {
        let fleet = &mut self.fleet;
        for group in fleet.groups.values_mut() {
            let provided = group.stock.as_ref().and_then(|stock| stock.template.as_ref());
            let (learned, daemons) = (group.status.template.as_ref(), fleet.daemons.values());
            let mut blueprint = Blueprint::draw(group.terms(), provided, learned, daemons);
            if let Some(outlook) = blueprint.as_mut().map(|it| &mut it.node.outlook) {
                outlook.elastic = group.is_elastic(outlook.capacity) && fleet.manner.looks_ahead;
            }
            group.blueprint = blueprint.map(Arc::new);
        }
    }

    /// From the newest sound nodes of each group whose template gives no size.
    pub(super) fn learn_templates(&mut self) {
        let (fleet, inventory) = (&mut self.fleet, &self.cluster.devices.inventory);
        let learners = fleet.groups.iter().filter(|(_, it)| !it.terms().template.has_size());
        let mut members: BTreeMap<Name, Vec<&Node>> =
            learners.map(|(name, _)| (name.clone(), Vec::new())).collect();
        if members.is_empty() {
            return;
        }
        for asset in fleet.roll.assets.values().filter(|asset| !asset.is_dud) {
            if let Some(nodes) = members.get_mut(&asset.group) {
                nodes.extend(&self.cluster.nodes[asset.node].spec);
            }
        }
        let mut has_learned = false;
        for (name, mut nodes) in members {
            let Some(group) = fleet.groups.get_mut(&name) else { continue };
            nodes.sort_by_key(|node| Reverse(node.machine.created));
            // A node whose plugin is restarting must not teach that the group has no GPUs.
            let whole = nodes.into_iter().filter(|node| group.is_fulfilled_by(node, inventory));
            let learned =
                learn_template(&Vec::from_iter(whole.take(MOST_NODES_LEARNED_FROM)), inventory);
            if learned.is_some() && learned != group.status.template {
                (group.status.template, has_learned) = (learned, true);
            }
        }
        if has_learned {
            fleet.market.is_changed = true;
            self.draw_blueprints();
        }
    }

    pub(super) fn reconcile_groups(&mut self) {
        let roll = &mut self.fleet.roll;
        roll.identified = roll.assets.values().filter(|asset| asset.instance.is_some()).count();
        let mut allowance = self.allowance();
        for name in self.fleet.groups.keys().cloned().collect::<Vec<_>>() {
            let group = &self.fleet.groups[&name];
            // A stored order may be one that our predecessor had given up, and spent elsewhere.
            let may_grow = !self.is_frozen(group) && !allowance.is_overdrawn_by(group);
            let (nodes, fleet) = (&self.cluster.nodes, &mut self.fleet);
            let Some(group) = fleet.groups.get_mut(&name) else { continue };
            let (blueprint, billed) = (group.blueprint.clone(), group.billed_size());
            let newest_unclaimed = LazyCell::new(|| {
                let unclaimed = nodes.specs().filter(|(_, node)| {
                    fleet.roll.assets.get(&node.name).is_none_or(|it| it.instance.is_none())
                        && blueprint.as_ref().is_none_or(|blueprint| blueprint.resembles(node))
                });
                unclaimed.map(|(_, node)| node.machine.created).max()
            });
            let ended = group.reconcile(self.now, may_grow, |since| {
                newest_unclaimed.is_some_and(|created| created + HEAD_START >= since)
            });
            allowance.take(i64::from(group.billed_size()) - i64::from(billed), group);
            group.next_deadline(self.now).into_iter().for_each(|time| fleet.look_by(time));
            ended.into_iter().for_each(|(berth, node)| self.end_berth(berth, node));
        }
        self.align_spot_setbacks();
        self.note_market();
    }

    /// Spot groups are asked again together. Else the first to be back would get every replica.
    fn align_spot_setbacks(&mut self) {
        let spot = self
            .fleet
            .groups
            .values_mut()
            .filter(|it| it.capacity().is_some_and(CapacityType::can_be_reclaimed));
        let setbacks = spot.filter_map(|group| group.status.setback.as_mut());
        let mut out: Vec<_> = setbacks
            .filter(|it| it.fault.kind == FaultKind::StockOut && self.now < it.until)
            .collect();
        let Some(first) = out.iter().map(|setback| setback.until).min() else { return };
        out.iter_mut().for_each(|setback| setback.until = first);
    }

    fn end_berth(&mut self, berth: Berth, node: Option<Name>) {
        self.break_promises_on(&berth.name);
        self.fleet.look_by(self.now);
        let Some(node) = node else { return };
        if let Some(asset) = self.fleet.roll.assets.get_mut(&node) {
            asset.empty_since = berth.unwanted_since;
            self.fleet.roll.unused.extend(berth.cause.map(|cause| (node.clone(), cause)));
        }
        self.fleet.arrived.insert(berth.name, node);
    }
}
