//! Works out for each node which group it is in, whether it is still booting, and when it will end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::departures::Leaving;
use crate::Time;
use crate::engine::{Engine, Unit};
use crate::nodes::{Berth, Blueprint, GroupState, Sighting, learn_template};
use crate::object::{
    Boot, CapacityType, Closure, Departure, Fault, FaultKind, InstanceState, Key, Name, Node,
    NodeGroupStatus, Outlook,
};

/// A Node can register before its provider lists it. For this long, one that could be a machine
/// that we are waiting for is kept from strangers.
const IDENTIFICATION: Duration = Duration::from_secs(30);
/// A machine is up to this much older than its Node.
const HEAD_START: Duration = Duration::from_secs(300);
/// A machine that outlives its end by this much does not have the age that we thought.
pub const OVERTIME: Duration = Duration::from_secs(900);
const MOST_NODES_LEARNED_FROM: usize = 8;

/// A node of a valid group.
#[derive(Default)]
pub struct Asset {
    pub group: Name,
    /// `None` if only the group's selector claims it. Then it cannot be removed.
    pub instance: Option<Name>,
    pub booting_since: Option<Time>,
    /// It never became what its template promised.
    pub is_dud: bool,
    /// The demand that it was bought for, until anything runs on it.
    pub bought_for: Option<u64>,
    pub empty_since: Option<Time>,
    pub underused_since: Option<Time>,
    /// When it may next be tried for a move, and the epoch in which it last was.
    pub next_look: Time,
    pub looked_in: u64,
}

#[derive(Default)]
pub struct Roll {
    pub assets: BTreeMap<Name, Asset>,
    boots: FxHashMap<Name, Boot>,
    pub mortal: BTreeSet<Name>,
    /// Nodes whose state can change with time alone.
    unsettled: BTreeSet<Name>,
    changed: BTreeSet<Name>,
    all_changed: bool,
    /// Each instance's group and id, by its provider id and by its node's name.
    listed: FxHashMap<Name, (Name, Name)>,
    /// Gangs that a predecessor had bought for.
    heirs: Vec<Key>,
}

impl Roll {
    pub fn is_stale(&self) -> bool {
        self.all_changed || !self.changed.is_empty()
    }

    pub fn note(&mut self, node: &Name) {
        self.changed.insert(node.clone());
    }

    pub fn note_all(&mut self) {
        self.all_changed = true;
    }

    pub fn inherit(&mut self, status: &NodeGroupStatus) {
        self.boots.extend(status.boots.iter().map(|boot| (boot.node.clone(), boot.clone())));
        self.heirs.extend(status.orders.iter().flat_map(|order| order.gangs.iter().cloned()));
    }

    pub fn boot_of(&self, node: &Name) -> Option<&Boot> {
        self.boots.get(node)
    }
}

impl Engine {
    /// Carries our own view of a node over to its next version.
    pub(crate) fn note_node(&mut self, name: &Name, new: Option<&mut Node>) {
        let nodes = &self.cluster.nodes;
        let old = nodes.find(name).and_then(|id| nodes[id].spec.as_ref());
        match (old, new) {
            (Some(old), Some(new)) => {
                new.outlook = old.outlook;
                if old == new {
                    return;
                }
            }
            (None, Some(new)) if new.leaving_taint().is_some() => {
                self.fleet
                    .departures
                    .insert(name.clone(), Leaving::new(Departure::Unneeded, self.now));
            }
            _ => {}
        }
        self.fleet.roll.note(name);
    }

    pub(crate) fn note_slices(&mut self) {
        self.fleet.roll.all_changed |= self.fleet.has_groups();
    }

    pub(crate) fn muster(&mut self) {
        if !self.fleet.roll.is_stale() {
            return;
        }
        let mut names = std::mem::take(&mut self.fleet.roll.changed);
        if std::mem::take(&mut self.fleet.roll.all_changed) {
            self.list_instances();
            self.draw_blueprints();
            names.extend(self.cluster.nodes.names().cloned());
        }
        names.iter().for_each(|name| self.muster_node(name));
        if self.learn_templates() {
            self.draw_blueprints();
            self.fleet.market.is_changed = true;
        }
        self.reconcile_groups();
        for gang in std::mem::take(&mut self.fleet.roll.heirs) {
            self.fleet.broken_promises.extend(self.gangs.find(&gang).map(Unit::Gang));
        }
        self.fleet.reconsider(self.now);
    }

    pub(super) fn muster_unsettled(&mut self) {
        for name in self.fleet.roll.unsettled.clone() {
            self.muster_node(&name);
        }
        self.reconcile_groups();
    }

    fn list_instances(&mut self) {
        let fleet = &mut self.fleet;
        fleet.roll.listed.clear();
        for (name, group) in fleet.groups.iter().rev().filter(|(_, group)| group.is_valid()) {
            for instance in group.instances() {
                let keys = instance.provider_id.iter().chain(&instance.node).cloned();
                fleet
                    .roll
                    .listed
                    .extend(keys.map(|key| (key, (name.clone(), instance.id.clone()))));
            }
        }
    }

    fn draw_blueprints(&mut self) {
        let fleet = &mut self.fleet;
        for group in fleet.groups.values_mut() {
            let provided = group.stock.as_ref().and_then(|stock| stock.template.as_ref());
            let (learned, daemons) = (group.status.template.as_ref(), fleet.daemons.values());
            let mut blueprint = Blueprint::draw(group.terms(), provided, learned, daemons);
            if let Some(outlook) = blueprint.as_mut().map(|it| &mut it.node.outlook) {
                outlook.elastic = is_elastic(group, outlook.capacity) && fleet.manner.looks_ahead;
            }
            group.blueprint = blueprint.map(Arc::new);
        }
    }

    /// Returns whether any has changed.
    fn learn_templates(&mut self) -> bool {
        let (nodes, fleet, mut changed) = (&self.cluster.nodes, &mut self.fleet, false);
        for (name, group) in fleet.groups.iter_mut().filter(|it| !it.1.terms().template.has_size())
        {
            let assets = fleet.roll.assets.iter().filter(|it| it.1.group == *name && !it.1.is_dud);
            let specs = assets.filter_map(|(node, _)| nodes[nodes.find(node)?].spec.as_ref());
            let mut sound: Vec<_> =
                specs.filter(|node| node.is_sound(&self.cluster.devices.inventory)).collect();
            // A node whose plugin is restarting must not teach that the group has no GPUs.
            sound.retain(|node| {
                let blueprint = group.blueprint.as_ref();
                blueprint.is_none_or(|it| it.is_fulfilled_by(node, &self.cluster.devices.inventory))
            });
            sound.sort_by_key(|node| std::cmp::Reverse(node.machine.created));
            sound.truncate(MOST_NODES_LEARNED_FROM);
            let learned = learn_template(&sound, &self.cluster.devices.inventory);
            if learned.is_some() && learned != group.status.template {
                (group.status.template, changed) = (learned, true);
            }
        }
        changed
    }

    fn reconcile_groups(&mut self) {
        for name in self.fleet.groups.keys().cloned().collect::<Vec<_>>() {
            let group = &self.fleet.groups[&name];
            // A stored order may be one that our predecessor had given up, and spent elsewhere.
            let is_unaffordable = group.terms().hourly_price > 0.0 && self.spend_left() < 0.0;
            let may_grow = !self.is_frozen(group) && !is_unaffordable;
            let (nodes, fleet) = (&self.cluster.nodes, &mut self.fleet);
            let Some(group) = fleet.groups.get_mut(&name) else { continue };
            let blueprint = group.blueprint.clone();
            let ended = group.reconcile(self.now, may_grow, |since| {
                nodes.specs().any(|(_, node)| {
                    node.machine.created + HEAD_START >= since
                        && fleet.roll.assets.get(&node.name).is_none_or(|it| it.instance.is_none())
                        && blueprint.as_ref().is_none_or(|blueprint| blueprint.resembles(node))
                })
            });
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

    pub(super) fn end_berth(&mut self, berth: Berth, node: Option<Name>) {
        self.break_promises_on(&berth.name);
        self.fleet.look_by(self.now);
        let Some(node) = node else { return };
        if let Some(asset) = self.fleet.roll.assets.get_mut(&node) {
            (asset.bought_for, asset.empty_since) = (berth.cause, berth.unwanted_since);
        }
        self.fleet.arrived.insert(berth.name, node);
    }

    pub(super) fn muster_node(&mut self, name: &Name) {
        let found =
            self.cluster.nodes.find(name).and_then(|id| self.cluster.nodes[id].spec.clone());
        let Some(mut node) = found else { return self.strike_off(name) };
        let membership = self.membership(&node);
        let group = membership.as_ref().map(|(group, _)| &self.fleet.groups[group]);
        let capacity = group.and_then(GroupState::capacity);
        let capacity = capacity.unwrap_or_else(|| CapacityType::of(&node.labels));
        let lifetime = group.and_then(|group| group.terms().lifetime).or(capacity.lifetime());
        let elastic = group.is_some_and(|group| is_elastic(group, capacity));
        let has_rebooted =
            (group.is_some() || lifetime.is_some()) && self.track_boot(&node, lifetime);
        let booting_until = self.enlist(&node, membership, has_rebooted);
        let booting_until = booting_until.or_else(|| self.unidentified_until(&node));
        let (fleet, now) = (&mut self.fleet, self.now);
        let ends = fleet.roll.boots.get(name).zip(lifetime.filter(|_| fleet.manner.looks_ahead));
        let ends =
            ends.map(|(boot, life)| boot.since + life.saturating_sub(HEAD_START.min(life / 10)));
        let ends = ends.filter(|ends| now < *ends + OVERTIME);
        let elastic = elastic && fleet.manner.looks_ahead;
        let old = node.outlook;
        node.outlook = Outlook { closed: None, capacity, ends, elastic, future: false };
        self.heed_warning(&node);
        let is_leaving = self.fleet.departures.contains_key(name) || self.is_being_deleted(name);
        node.outlook.closed = if is_leaving {
            Some(Closure::Leaving)
        } else {
            booting_until.map(|_| Closure::Booting)
        };
        self.check_taint(&node);
        let fleet = &mut self.fleet;
        booting_until.into_iter().for_each(|time| fleet.look_by(time));
        set_member(&mut fleet.roll.mortal, name, ends.is_some());
        let is_overdue = ends.is_some_and(|ends| now >= ends);
        set_member(&mut fleet.roll.unsettled, name, node.outlook.closed.is_some() || is_overdue);
        if node.outlook != old {
            if is_leaving {
                self.break_promises_on(name);
            }
            self.store_node(name, Some(node));
        }
    }

    fn strike_off(&mut self, name: &Name) {
        let fleet = &mut self.fleet;
        let was_expected = fleet.departures.remove(name).is_some();
        fleet.roll.boots.remove(name);
        fleet.roll.mortal.remove(name);
        fleet.roll.unsettled.remove(name);
        let Some(asset) = fleet.roll.assets.remove(name) else { return };
        let Some(group) = fleet.groups.get_mut(&asset.group) else { return };
        let is_spot = group.capacity().is_some_and(CapacityType::can_be_reclaimed);
        group.status.reclaims += u32::from(is_spot && !was_expected);
        let sighting =
            if asset.booting_since.is_some() { Sighting::Unseen } else { Sighting::Lost };
        asset.instance.iter().for_each(|instance| group.note_sighting(instance, sighting));
    }

    fn membership(&self, node: &Node) -> Option<(Name, Option<Name>)> {
        let listed = &self.fleet.roll.listed;
        if let Some((group, id)) = listed.get(&node.machine.provider_id).or(listed.get(&node.name))
        {
            return Some((group.clone(), Some(id.clone())));
        }
        let (name, _) = self.fleet.groups.iter().find(|(_, group)| {
            let selector = group.terms().selector.as_ref();
            group.is_valid() && selector.is_some_and(|selector| selector.matches(&node.labels))
        })?;
        Some((name.clone(), None))
    }

    /// Returns whether another machine now stands behind the Node.
    fn track_boot(&mut self, node: &Node, lifetime: Option<Duration>) -> bool {
        let (machine, now) = (&node.machine, self.now);
        let boot = self.fleet.roll.boots.entry(node.name.clone()).or_insert_with(|| {
            let is_too_old = lifetime.is_some_and(|life| machine.created + life < now);
            let since = machine.ready_since.filter(|_| is_too_old).unwrap_or(machine.created);
            Boot { node: node.name.clone(), id: machine.boot_id.clone(), since }
        });
        if machine.boot_id.is_empty() || boot.id == machine.boot_id {
            return false;
        }
        let was_known = !std::mem::replace(&mut boot.id, machine.boot_id.clone()).is_empty();
        if was_known {
            // It may have happened while we were down.
            boot.since = machine.ready_since.filter(|ready| *ready > boot.since).unwrap_or(now);
        }
        was_known
    }

    /// Returns until when it counts as booting, if it does.
    fn enlist(
        &mut self,
        node: &Node,
        membership: Option<(Name, Option<Name>)>,
        has_rebooted: bool,
    ) -> Option<Time> {
        let (fleet, now) = (&mut self.fleet, self.now);
        let known = fleet.roll.assets.remove(&node.name);
        let (name, instance) = membership?;
        let group = fleet.groups.get_mut(&name)?;
        let known = known.filter(|asset| asset.group == name);
        let was_counted =
            known.as_ref().is_some_and(|it| it.booting_since.is_none() && it.instance == instance);
        let mut asset = known.unwrap_or_else(|| {
            let booting_since =
                Some(node.machine.created).filter(|it| now < *it + group.boot_limit());
            Asset { group: name, booting_since, ..Asset::default() }
        });
        let state = instance.as_ref().and_then(|id| group.state_of(id));
        if has_rebooted
            || (node.unready && state == Some(&InstanceState::Creating) && !asset.is_dud)
        {
            asset.booting_since.get_or_insert(now);
        }
        let (blueprint, inventory) = (group.blueprint.as_ref(), &self.cluster.devices.inventory);
        if (asset.booting_since.is_some() || asset.is_dud)
            && node.is_sound(inventory)
            && blueprint.is_none_or(|blueprint| blueprint.is_fulfilled_by(node, inventory))
        {
            (asset.booting_since, asset.is_dud) = (None, false);
        }
        if asset.booting_since.take_if(|since| now >= *since + group.boot_limit()).is_some() {
            asset.is_dud = true;
            let words = format!("node {} did not become ready with all of its GPUs", node.name);
            group.suffer(Fault { kind: FaultKind::NeverJoined, words: words.into() }, now);
        }
        let until = asset.booting_since.map(|since| since + group.boot_limit());
        if let Some(instance) = &instance {
            let sighting = if until.is_some() { Sighting::Booting } else { Sighting::Arrived };
            group.note_sighting(instance, sighting);
            if until.is_none() && !was_counted && !asset.is_dud {
                group.arrivals.push(node.name.clone());
            }
        }
        asset.instance = instance;
        fleet.roll.assets.insert(node.name.clone(), asset);
        until
    }

    fn unidentified_until(&self, node: &Node) -> Option<Time> {
        let until =
            Some(node.machine.created + IDENTIFICATION).filter(|until| self.now < *until)?;
        let is_listed =
            self.fleet.roll.assets.get(&node.name).is_some_and(|it| it.instance.is_some());
        let is_awaited = |group: &GroupState| {
            group.stock.is_some()
                && !group.berths.is_empty()
                && group.blueprint.as_ref().is_some_and(|it| it.resembles(node))
        };
        (!is_listed && self.fleet.groups.values().any(is_awaited)).then_some(until)
    }

    pub(super) fn is_being_deleted(&self, node: &Name) -> bool {
        self.fleet.roll.assets.get(node).is_some_and(|asset| {
            let group = self.fleet.groups.get(&asset.group);
            asset.instance.as_ref().zip(group).is_some_and(|(id, it)| {
                it.state_of(id).is_none() || it.may_be_removing(id, self.now)
            })
        })
    }
}

fn is_elastic(group: &GroupState, capacity: CapacityType) -> bool {
    capacity != CapacityType::Reserved && group.terms().min_nodes < group.terms().max_nodes
}

fn set_member(set: &mut BTreeSet<Name>, name: &Name, is_member: bool) {
    match is_member {
        true => set.insert(name.clone()),
        false => set.remove(name),
    };
}
