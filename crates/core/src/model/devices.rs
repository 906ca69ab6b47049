//! Keeps each node's summary of its devices in step with the inventory.

use std::sync::Arc;

use super::{Cluster, Member, NodeId, Occupant, OccupantId, Resource};
use crate::devices::{Inventory, Touched};
use crate::intern::Interned;
use crate::object::{Allocation, Alternative, ClaimSpec, DeviceClaim, Key, Name, Request};

/// Asks each class for a count of devices. The requests are named after their classes.
pub fn extended_claim<'a>(counts: impl Iterator<Item = (&'a Name, u32)>) -> Arc<ClaimSpec> {
    let requests = counts.map(|(class, count)| {
        let (name, class, count) = (class.clone(), class.clone(), Some(count));
        let only = Alternative { name: name.clone(), class, count, ..Alternative::default() };
        Request { name, alternatives: vec![only] }
    });
    ClaimSpec { requests: requests.collect(), ..ClaimSpec::default() }.into()
}

impl Member {
    /// The device claims that its pod names, or has been allotted.
    pub fn claim_keys(&self) -> Vec<Key> {
        let Some(claims) = &self.claims else { return Vec::new() };
        let names = claims.declared.entries.iter().filter_map(|entry| entry.claim.as_ref());
        let names = names.chain(&claims.declared.extended);
        let declared = names.map(|name| Key::new(self.identity.namespace.clone(), name.clone()));
        let allotted = claims.allotted.iter().filter_map(|allotted| allotted.claim.clone());
        let mut keys: Vec<Key> = declared.chain(allotted).collect();
        keys.sort();
        keys.dedup();
        keys
    }
}

impl Cluster {
    /// For a change to slices, classes, rules or quarantine.
    pub fn change_inventory(&mut self, change: impl FnOnce(&mut Inventory) -> Touched) -> Touched {
        let touched = change(&mut self.devices.inventory);
        self.devices.is_stale |= touched.others;
        self.summarise_touched(touched)
    }

    pub fn store_claim(&mut self, key: &Key, claim: Option<DeviceClaim>) -> Touched {
        let mut touched = Touched::default();
        self.devices.store(key, claim, &mut touched);
        self.summarise_touched(touched)
    }

    pub fn set_sent(&mut self, key: &Key, sent: Option<Arc<Allocation>>) -> Touched {
        let mut touched = Touched::default();
        self.devices.edit(key, &mut touched, |state| state.sent = sent);
        self.summarise_touched(touched)
    }

    /// The class that serves a resource. From now on, nodes count its devices as that resource.
    pub fn class_serving(&mut self, resource: &Interned<Resource>) -> Option<Name> {
        let class = self.devices.inventory.class_serving(&resource.name)?.name.clone();
        if !self.devices.extended.contains(resource) {
            self.devices.extended.push(resource.clone());
            self.devices.is_stale = true;
        }
        Some(class)
    }

    /// The GPUs that an occupant has through claims, as each one's model and thousandths. Each
    /// consumer of a shared claim reports all of it. Those behind an extended resource are left
    /// out, because its demand counts them.
    pub fn claimed_gpus(&self, occupant: &Occupant) -> Vec<(Name, u32)> {
        let Some(claims) = &occupant.member.claims else { return Vec::new() };
        let is_extended = |key: &Key| {
            claims.extended.as_ref() == Some(key)
                || claims.declared.extended.as_ref() == Some(&key.name)
        };
        let allotted =
            claims.allotted.iter().filter(|each| !each.claim.as_ref().is_some_and(is_extended));
        let mut allocations: Vec<_> = allotted.map(|allotted| &allotted.allocation).collect();
        if claims.allotted.is_empty() {
            let keys = occupant.member.claim_keys().into_iter().filter(|key| !is_extended(key));
            allocations.extend(keys.filter_map(|key| self.devices.state(&key)?.allocation()));
        }
        let grants = allocations.into_iter().flat_map(|allocation| &allocation.grants);
        grants.filter_map(|grant| self.devices.inventory.gpu_size(grant)).collect()
    }

    pub(super) fn charge_devices(&mut self, id: OccupantId, sign: i32) {
        let occupant = &self.occupants[id];
        let Some(claims) = &occupant.member.claims else { return };
        let mut touched = Touched::default();
        self.devices.count(claims, occupant.is_hold(), sign, &mut touched);
        self.summarise_touched(touched);
    }

    /// Frees, or takes again, the stored claims whose last consumer a trial has lifted.
    pub(super) fn count_lifted(&mut self, id: OccupantId, sign: i32) {
        let occupant = &self.occupants[id];
        let mut touched = Touched::default();
        for key in occupant.member.claim_keys().iter().filter(|_| !occupant.is_hold()) {
            self.devices.count_lifted(key, sign, &mut touched);
        }
        self.summarise_touched(touched);
    }

    pub(super) fn settle_devices(&mut self) {
        if std::mem::take(&mut self.devices.is_stale) {
            for node in self.nodes.by_name().to_vec() {
                self.summarise_devices(node);
            }
        }
    }

    fn summarise_touched(&mut self, mut touched: Touched) -> Touched {
        touched.nodes.sort();
        touched.nodes.dedup();
        for name in &touched.nodes {
            self.nodes.find(name).into_iter().for_each(|node| self.summarise_devices(node));
        }
        touched
    }

    pub(super) fn summarise_devices(&mut self, id: NodeId) {
        let (state, inventory) = (&self.nodes[id], &self.devices.inventory);
        let Some(node) = &state.spec else { return };
        // Where a device plugin offers the resource, it is the plugin's to give.
        let unplugged = self.devices.extended.iter().filter(|r| node.allocatable.get(&r.name) == 0);
        let backed = unplugged.filter_map(|resource| {
            let class = inventory.class_serving(&resource.name)?;
            let one = extended_claim([(&class.name, 1)].into_iter());
            Some((resource.clone(), i64::from(inventory.estimate(node, &[one]).copies)))
        });
        self.nodes.set_devices(id, inventory.gpu_room(node), backed.collect());
    }
}
