//! Claims, volumes and drivers, and the volumes that placed pods are counting on.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Occupant;
use crate::counts::count;
use crate::object::{
    CsiDriver, CsiNode, HOSTNAME_LABEL, Key, Kind, Name, Node, NodeSelector, Object, Operator,
    SelectorIndex, StorageCapacity, StorageClass, Volume, VolumeAttachment, VolumeClaim,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VolumeSource {
    Existing(Name),
    /// On this node.
    Provisioned(Name),
}

pub type VolumePlan = Vec<(Key, VolumeSource)>;

/// Unclaimed volumes by class and host, smallest first. The host is empty unless the volume is
/// local to one, which keeps a node's search from passing over every other node's disks.
type Shelves = FxHashMap<(Name, Name), BTreeSet<(i64, Name)>>;

#[derive(Default)]
pub struct Storage {
    pub claims: FxHashMap<Key, VolumeClaim>,
    pub volumes: FxHashMap<Name, Volume>,
    pub classes: FxHashMap<Name, StorageClass>,
    capacities: FxHashMap<Key, StorageCapacity>,
    /// By class.
    capacity_index: SelectorIndex<Key>,
    pub drivers: FxHashMap<Name, CsiDriver>,
    pub csi_nodes: FxHashMap<Name, CsiNode>,
    attachments: FxHashMap<Name, VolumeAttachment>,
    attachments_by_node: BTreeSet<(Name, Name)>,
    unclaimed: Shelves,
    reserved: BTreeSet<(Key, Name)>,
    users: FxHashMap<Key, u32>,
    planned: FxHashMap<Key, (VolumeSource, u32)>,
    planned_volumes: BTreeSet<Name>,
}

impl Storage {
    pub fn apply(&mut self, object: Object) {
        let (kind, key) = object.identity();
        self.remove(kind, &key);
        match object {
            Object::VolumeClaim(claim) => drop(self.claims.insert(key, claim)),
            Object::StorageClass(class) => drop(self.classes.insert(key.name, class)),
            Object::StorageCapacity(capacity) => {
                self.capacity_index.insert(&key, &capacity.class, &capacity.nodes.0);
                self.capacities.insert(key, capacity);
            }
            Object::CsiDriver(driver) => drop(self.drivers.insert(key.name, driver)),
            Object::CsiNode(node) => drop(self.csi_nodes.insert(key.name, node)),
            Object::VolumeAttachment(attachment) => {
                self.attachments_by_node.insert((attachment.node.clone(), key.name.clone()));
                self.attachments.insert(key.name, attachment);
            }
            Object::Volume(volume) => {
                if let Some((claim, _)) = &volume.claim {
                    self.reserved.insert((claim.clone(), key.name.clone()));
                } else if volume.available {
                    let shelf = self.unclaimed.entry(shelf_of(&volume)).or_default();
                    shelf.insert((volume.traits.bytes, key.name.clone()));
                }
                self.volumes.insert(key.name, volume);
            }
            _ => {}
        }
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::VolumeClaim => drop(self.claims.remove(key)),
            Kind::StorageClass => drop(self.classes.remove(&key.name)),
            Kind::StorageCapacity => {
                if let Some(capacity) = self.capacities.remove(key) {
                    self.capacity_index.remove(key, &capacity.class, &capacity.nodes.0);
                }
            }
            Kind::CsiDriver => drop(self.drivers.remove(&key.name)),
            Kind::CsiNode => drop(self.csi_nodes.remove(&key.name)),
            Kind::VolumeAttachment => {
                if let Some(attachment) = self.attachments.remove(&key.name) {
                    self.attachments_by_node.remove(&(attachment.node, attachment.name));
                }
            }
            Kind::Volume => {
                let Some(volume) = self.volumes.remove(&key.name) else { return };
                let shelf = shelf_of(&volume);
                let volumes = self.unclaimed.entry(shelf.clone()).or_default();
                volumes.remove(&(volume.traits.bytes, volume.name.clone()));
                if volumes.is_empty() {
                    self.unclaimed.remove(&shelf);
                }
                if let Some((claim, _)) = volume.claim {
                    self.reserved.remove(&(claim, volume.name));
                }
            }
            _ => {}
        }
    }

    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        fn global<T>(objects: &FxHashMap<Name, T>) -> Vec<Key> {
            objects.keys().cloned().map(Key::global).collect()
        }
        match kind {
            Kind::VolumeClaim => self.claims.keys().cloned().collect(),
            Kind::StorageCapacity => self.capacities.keys().cloned().collect(),
            Kind::Volume => global(&self.volumes),
            Kind::StorageClass => global(&self.classes),
            Kind::CsiDriver => global(&self.drivers),
            Kind::CsiNode => global(&self.csi_nodes),
            Kind::VolumeAttachment => global(&self.attachments),
            _ => Vec::new(),
        }
    }

    /// Whether its class's driver has published room for the claim on the node.
    pub fn has_capacity(&self, claim: &VolumeClaim, node: &Node) -> bool {
        let mut keys = self.capacity_index.candidates(&claim.traits.class, &node.labels);
        keys.any(|key| {
            let capacity = &self.capacities[key];
            capacity.largest_volume >= claim.traits.bytes
                && capacity.class == claim.traits.class
                && capacity.nodes.matches(&node.labels)
        })
    }

    pub fn is_in_use(&self, claim: &Key) -> bool {
        self.users.contains_key(claim)
    }

    pub fn plan_for(&self, claim: &Key) -> Option<&VolumeSource> {
        self.planned.get(claim).map(|(source, _)| source)
    }

    /// Whether a node or a volume has been chosen for the claim.
    pub fn is_settled(&self, claim: &Key) -> bool {
        let claim = self.claims.get(claim);
        claim.is_some_and(|claim| claim.selected_node.is_some() || claim.volume.is_some())
    }

    pub fn can_still_supply(&self, key: &Key, source: &VolumeSource) -> bool {
        let Some(claim) = self.claims.get(key).filter(|claim| !claim.deleting) else {
            return false;
        };
        match source {
            VolumeSource::Provisioned(node) => {
                claim.selected_node.as_ref().is_none_or(|selected| selected == node)
            }
            VolumeSource::Existing(name) => (self.volumes.get(name))
                .is_some_and(|volume| volume.claim.as_ref().is_none_or(|(other, _)| other == key)),
        }
    }

    /// The volume of a claim whose binding is complete.
    pub fn bound_volume(&self, claim: &VolumeClaim) -> Option<&Volume> {
        self.volumes.get(claim.volume.as_ref().filter(|_| claim.bind_completed)?)
    }

    pub fn is_local(&self, claim: &Key) -> bool {
        self.claims.get(claim).and_then(|it| self.bound_volume(it)).is_some_and(|it| it.is_local)
    }

    /// Volumes whose `claimRef` names this claim.
    pub fn reserved_for(&self, claim: &VolumeClaim) -> impl Iterator<Item = &Volume> {
        let from = self.reserved.range((claim.key.clone(), Name::default())..);
        let named = from.take_while(|(key, _)| *key == claim.key);
        named.map(|(_, name)| &self.volumes[name]).filter(|volume| {
            let uid = volume.claim.as_ref().and_then(|(_, uid)| uid.as_ref());
            uid.is_none_or(|uid| *uid == claim.uid)
        })
    }

    /// The smallest unclaimed volume that is large enough, suits, and is in nobody's plan.
    pub fn smallest_unclaimed(
        &self,
        claim: &VolumeClaim,
        node: &Node,
        suits: impl Fn(&Volume) -> bool,
    ) -> Option<&Volume> {
        let hosts = [node.labels.get(HOSTNAME_LABEL).cloned(), Some(Name::default())];
        let shelves = hosts.into_iter().flatten().map(|host| (claim.traits.class.clone(), host));
        let found = shelves.filter_map(|shelf| {
            let large_enough =
                self.unclaimed.get(&shelf)?.range((claim.traits.bytes, Name::default())..);
            let unplanned = large_enough.filter(|(_, name)| !self.planned_volumes.contains(name));
            unplanned.map(|(_, name)| &self.volumes[name]).find(|volume| suits(volume))
        });
        found.min_by_key(|volume| volume.traits.bytes)
    }

    /// The hosts with a disk for the claim, if they are few and nothing else can serve it.
    pub fn few_hosts(&self, claim: &VolumeClaim) -> Option<Vec<&Name>> {
        const FEW: usize = 256;
        if let Some(volume) = self.bound_volume(claim) {
            return Some(vec![host_of(volume)?]);
        }
        let class = self.classes.get(&claim.traits.class)?;
        let has_other_means = class.provisioner.is_some()
            || self.plan_for(&claim.key).is_some()
            || self.reserved_for(claim).next().is_some()
            || self.unclaimed.contains_key(&(class.name.clone(), Name::default()));
        let shelves = self.unclaimed.keys().filter(|(its, _)| *its == class.name);
        let hosts = shelves.map(|(_, host)| host).take(FEW + 1);
        (!has_other_means).then(|| Vec::from_iter(hosts)).filter(|hosts| hosts.len() <= FEW)
    }

    /// Includes volumes that linger after their pods have gone.
    pub fn attached_to(&self, node: &Name) -> impl Iterator<Item = &Volume> {
        let from = self.attachments_by_node.range((node.clone(), Name::default())..);
        let here = from.take_while(move |(name, _)| name == node);
        here.filter_map(|(_, name)| self.volumes.get(self.attachments[name].volume.as_ref()?))
    }

    pub(super) fn count(&mut self, pod: &Occupant, arriving: bool) {
        for (claim, _) in pod.member.mounts.iter().flat_map(|mounts| mounts.claims()) {
            count(&mut self.users, claim, arriving);
        }
        for (claim, source) in &pod.volumes {
            let (source, pods) = self.planned.entry(claim.clone()).or_insert((source.clone(), 0));
            *pods = if arriving { *pods + 1 } else { *pods - 1 };
            match source {
                VolumeSource::Existing(name) if *pods == 0 => self.planned_volumes.remove(name),
                VolumeSource::Existing(name) => self.planned_volumes.insert(name.clone()),
                VolumeSource::Provisioned(_) => false,
            };
            if *pods == 0 {
                self.planned.remove(claim);
            }
        }
    }
}

fn shelf_of(volume: &Volume) -> (Name, Name) {
    (volume.traits.class.clone(), host_of(volume).cloned().unwrap_or_default())
}

fn host_of(volume: &Volume) -> Option<&Name> {
    let NodeSelector::AnyOf(terms) = &volume.affinity else { return None };
    let [term] = &terms[..] else { return None };
    term.labels.0.iter().find_map(|rule| match &rule.operator {
        Operator::In(hosts) if &*rule.key == HOSTNAME_LABEL && hosts.len() == 1 => hosts.first(),
        _ => None,
    })
}
