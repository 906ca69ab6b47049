//! What the fleet knows of each node, and which nodes must be looked at again.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::Time;
use crate::model::NodeId;
use crate::object::{Boot, Instance, Key, Name, Node, NodeGroupStatus};

/// A node of a valid group.
pub struct Asset {
    /// As of the last muster.
    pub node: NodeId,
    pub group: Name,
    /// `None` if only the group's selector claims it. Then it cannot be removed.
    pub instance: Option<Name>,
    pub booting_since: Option<Time>,
    /// It never became what its template promised.
    pub is_dud: bool,
    pub empty_since: Option<Time>,
    pub underused_since: Option<Time>,
    /// When it may next be tried for a move, and the epoch in which it last was.
    pub next_look: Time,
    pub looked_in: u64,
}

impl Asset {
    pub fn new(node: NodeId, group: Name, booting_since: Option<Time>) -> Self {
        let (instance, is_dud, empty_since, underused_since, next_look, looked_in) =
            Default::default();
        Self {
            node,
            group,
            instance,
            booting_since,
            is_dud,
            empty_since,
            underused_since,
            next_look,
            looked_in,
        }
    }
}

#[derive(Default)]
pub struct Roll {
    pub assets: BTreeMap<Name, Asset>,
    /// How many of them a provider lists, as of the last reconciliation.
    pub identified: usize,
    /// Those that nothing has run on yet, with the demand that each was bought for.
    pub unused: BTreeMap<Name, u64>,
    pub boots: FxHashMap<Name, Boot>,
    pub mortal: BTreeSet<Name>,
    /// Nodes whose state can change with time or devices alone.
    pub unsettled: BTreeSet<Name>,
    pub changed: BTreeSet<Name>,
    pub all_changed: bool,
    pub slices_changed: bool,
    pub is_restocked: bool,
    /// Each instance's id, by its provider id or its node's name, and then its group.
    listed: BTreeMap<(Name, Name), Name>,
    /// Each node's provider id and name.
    provided: BTreeSet<(Name, Name)>,
    /// Gangs that a predecessor had bought for.
    pub heirs: Vec<Key>,
}

impl Roll {
    pub fn is_stale(&self) -> bool {
        self.all_changed || self.slices_changed || self.is_restocked || !self.changed.is_empty()
    }

    pub fn note(&mut self, name: &Name, old: Option<&Node>, new: Option<&Node>) {
        let entry = |node: &Node| (node.machine.provider_id.clone(), name.clone());
        if let Some(old) = old {
            self.provided.remove(&entry(old));
        }
        self.provided.extend(new.map(entry));
        self.changed.insert(name.clone());
    }

    pub fn note_all(&mut self) {
        self.all_changed = true;
    }

    pub fn inherit(&mut self, status: &NodeGroupStatus) {
        self.boots.extend(status.boots.iter().map(|boot| (boot.node.clone(), boot.clone())));
        self.heirs.extend(status.orders.iter().flat_map(|order| order.gangs.iter().cloned()));
    }

    pub fn list_anew<'a>(&mut self, instances: impl Iterator<Item = (&'a Name, &'a Instance)>) {
        let entries = instances.flat_map(|(group, instance)| {
            keys_of(instance).map(|key| ((key.clone(), group.clone()), instance.id.clone()))
        });
        self.listed = entries.collect();
    }

    /// Adds the instance to the group's list or takes it off, and notes the nodes that it may be.
    pub fn list(&mut self, group: &Name, instance: &Instance, is_listed: bool) {
        for key in keys_of(instance) {
            match is_listed {
                true => self.listed.insert((key.clone(), group.clone()), instance.id.clone()),
                false => self.listed.remove(&(key.clone(), group.clone())),
            };
            let provided = self.provided.range((key.clone(), Name::default())..);
            let nodes = provided.take_while(|(id, _)| id == key).map(|(_, node)| node.clone());
            self.changed.extend(nodes.chain([key.clone()]));
        }
    }

    /// The first group that lists the node, and the id that it has there.
    pub fn listing_of(&self, node: &Node) -> Option<(&Name, &Name)> {
        [&node.machine.provider_id, &node.name].into_iter().find_map(|key| {
            let ((found, group), id) =
                self.listed.range((key.clone(), Name::default())..).next()?;
            (found == key).then_some((group, id))
        })
    }
}

fn keys_of(instance: &Instance) -> impl Iterator<Item = &Name> {
    instance.provider_id.iter().chain(&instance.node)
}
