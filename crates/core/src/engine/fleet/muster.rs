//! Works out for each node which group it is in, whether it is still booting, and when it will end.

use std::collections::BTreeSet;
use std::time::Duration;

use super::departures::Leaving;
use super::roll::Asset;
use crate::Time;
use crate::engine::{Engine, Unit};
use crate::model::NodeId;
use crate::nodes::{GroupState, Sighting};
use crate::object::{
    Boot, CapacityType, Closure, Departure, Fault, FaultKind, InstanceState, Name, Node, Outlook,
};

/// A Node can register before its provider lists it. For this long, one that could be a machine
/// that we are waiting for is kept from strangers.
const IDENTIFICATION: Duration = Duration::from_secs(30);
/// A machine is up to this much older than its Node.
pub const HEAD_START: Duration = Duration::from_secs(300);
/// A machine that outlives its end by this much does not have the age that we thought.
pub const OVERTIME: Duration = Duration::from_secs(900);

impl Engine {
    /// Carries our own view of a node over to its next version.
    pub(crate) fn note_node(&mut self, name: &Name, mut new: Option<&mut Node>) {
        let nodes = &self.cluster.nodes;
        let old = nodes.find(name).and_then(|id| nodes[id].spec.as_ref());
        match (old, new.as_deref_mut()) {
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
        self.fleet.roll.note(name, old, new.as_deref());
    }

    pub(crate) fn note_slices(&mut self) {
        self.fleet.roll.slices_changed |= self.fleet.has_groups();
    }

    pub(crate) fn muster(&mut self) {
        if !self.fleet.roll.is_stale() {
            return;
        }
        let roll = &mut self.fleet.roll;
        let (mut names, is_all) =
            (std::mem::take(&mut roll.changed), std::mem::take(&mut roll.all_changed));
        roll.is_restocked = false;
        if std::mem::take(&mut roll.slices_changed) {
            names.extend(roll.unsettled.iter().cloned());
        }
        if is_all {
            let valid = self.fleet.groups.iter().filter(|(_, group)| group.is_valid());
            roll.list_anew(
                valid.flat_map(|(name, group)| group.instances().map(move |it| (name, it))),
            );
            self.draw_blueprints();
            names.extend(self.cluster.nodes.names().cloned());
        }
        names.iter().for_each(|name| self.muster_node(name));
        if is_all {
            self.learn_templates();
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
        self.learn_templates();
        self.reconcile_groups();
    }

    pub(super) fn muster_node(&mut self, name: &Name) {
        let nodes = &self.cluster.nodes;
        let found = nodes.find(name).and_then(|id| Some((id, nodes[id].spec.clone()?)));
        let Some((id, mut node)) = found else { return self.strike_off(name) };
        let membership = self.membership(&node);
        let group = membership.as_ref().map(|(group, _)| &self.fleet.groups[group]);
        let capacity = group.and_then(GroupState::capacity);
        let capacity = capacity.unwrap_or_else(|| CapacityType::of(&node.labels));
        let lifetime = group.and_then(|group| group.terms().lifetime).or(capacity.lifetime());
        let elastic = group.is_some_and(|group| group.is_elastic(capacity));
        let has_rebooted =
            (group.is_some() || lifetime.is_some()) && self.track_boot(&node, lifetime);
        let booting_until = self.enlist(id, &node, membership, has_rebooted);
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
        let is_dud = fleet.roll.assets.get(name).is_some_and(|asset| asset.is_dud);
        set_member(
            &mut fleet.roll.unsettled,
            name,
            node.outlook.closed.is_some() || is_overdue || is_dud,
        );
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
        fleet.roll.unused.remove(name);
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
        let listing = self.fleet.roll.listing_of(node);
        if let Some((group, id)) = listing.filter(|it| self.fleet.groups.contains_key(it.0)) {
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
        id: NodeId,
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
            Asset::new(id, name, booting_since)
        });
        let state = instance.as_ref().and_then(|id| group.state_of(id));
        if has_rebooted
            || (node.unready && state == Some(&InstanceState::Creating) && !asset.is_dud)
        {
            asset.booting_since.get_or_insert(now);
        }
        if (asset.booting_since.is_some() || asset.is_dud)
            && group.is_fulfilled_by(node, &self.cluster.devices.inventory)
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
        (asset.node, asset.instance) = (id, instance);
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

fn set_member(set: &mut BTreeSet<Name>, name: &Name, is_member: bool) {
    match is_member {
        true => set.insert(name.clone()),
        false => set.remove(name),
    };
}
