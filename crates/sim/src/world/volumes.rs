//! The volume controller, and a provisioner for every storage class that names one.

use std::collections::{BTreeMap, BTreeSet};

use windlass_api::manifest::volumes::{bind, provision, suits};
use windlass_core::object::{
    Key, Kind, Name, Node, NodeSelector, NodeTerm, Object, Pod, PodVolume, Requirement, Selector,
    StorageClass, Volume, VolumeClaim,
};
use windlass_core::{Outcome, Reference};

use super::{Timer, World};

const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Default)]
pub struct Volumes {
    classes: BTreeMap<Name, StorageClass>,
    claims: BTreeMap<Key, VolumeClaim>,
    volumes: BTreeMap<Name, Volume>,
    /// The volume whose `claimRef` names each claim.
    reserved: BTreeMap<Key, Name>,
    unreserved: BTreeSet<Name>,
    /// Claims that a new volume or class could help.
    stuck: BTreeSet<Key>,
}

impl World<'_> {
    pub(super) fn add_storage_class(&mut self, class: StorageClass) {
        self.volumes.classes.insert(class.name.clone(), class.clone());
        self.publish(Object::StorageClass(class));
        self.retry_stuck_claims();
    }

    pub(super) fn add_volume(&mut self, volume: Volume) {
        self.store_volume(volume);
        self.retry_stuck_claims();
    }

    /// A StatefulSet's claims outlive its pods, so the claim may exist already.
    pub(super) fn add_claim(&mut self, claim: VolumeClaim) {
        if !self.volumes.claims.contains_key(&claim.key) {
            if !claim.bind_completed {
                self.await_binding(claim.key.clone());
            }
            self.store_claim(claim);
        }
    }

    pub(super) fn claim_volume(
        &mut self,
        name: &Name,
        version: &Name,
        claim: Reference,
    ) -> Option<Outcome> {
        let mut volume = self.volumes.volumes.get(name)?.clone();
        if volume.version != *version {
            return Some(Outcome::Stale);
        }
        volume.claim = Some((claim.key.clone(), Some(claim.uid)));
        self.store_volume(volume);
        self.await_binding(claim.key);
        Some(Outcome::Done)
    }

    pub(super) fn select_node(
        &mut self,
        claim: &Reference,
        version: &Name,
        node: Name,
    ) -> Option<Outcome> {
        let mut claim =
            self.volumes.claims.get(&claim.key).filter(|found| found.uid == claim.uid)?.clone();
        if claim.version != *version {
            return Some(Outcome::Stale);
        }
        claim.selected_node = Some(node);
        self.await_binding(claim.key.clone());
        self.store_claim(claim);
        Some(Outcome::Done)
    }

    pub(super) fn bind_claim(&mut self, key: &Key) {
        let Some(claim) = self.volumes.claims.get(key).filter(|claim| !claim.bind_completed) else {
            return;
        };
        let mut claim = claim.clone();
        let Some(mut volume) = self.volume_for(&mut claim) else {
            self.volumes.stuck.insert(claim.key);
            return;
        };
        bind(&mut claim, &mut volume);
        self.store_volume(volume);
        self.store_claim(claim);
    }

    pub(super) fn delete_ephemeral_claims(&mut self, pod: &Pod) {
        for volume in &pod.shape.volumes {
            let PodVolume::Claim { name, ephemeral: true } = volume else { continue };
            let key = Key { namespace: pod.key.namespace.clone(), name: name.clone() };
            if self.volumes.claims.remove(&key).is_none() {
                continue;
            }
            if let Some(volume) = self.volumes.reserved.remove(&key) {
                self.volumes.volumes.remove(&volume);
                self.publish_deletion(Kind::Volume, Key::global(volume));
            }
            self.publish_deletion(Kind::VolumeClaim, key);
        }
    }

    fn volume_for(&self, claim: &mut VolumeClaim) -> Option<Volume> {
        let Volumes { classes, volumes, reserved, unreserved, .. } = &self.volumes;
        if let Some(name) = claim.volume.as_ref().or(reserved.get(&claim.key)) {
            let is_ours =
                |volume: &&Volume| volume.claim.as_ref().is_none_or(|(key, _)| *key == claim.key);
            return volumes.get(name).filter(is_ours).cloned();
        }
        let class = classes.get(&claim.traits.class);
        if let Some(class) = class.filter(|class| class.waits_for_consumer) {
            return provision_near(self.nodes.get(claim.selected_node.as_ref()?)?, claim, class);
        }
        let free = unreserved.iter().map(|name| &volumes[name]).filter(|volume| volume.available);
        let smallest =
            free.filter(|volume| suits(volume, claim)).min_by_key(|volume| volume.traits.bytes);
        smallest.cloned().or_else(|| provision(claim, class?))
    }

    fn retry_stuck_claims(&mut self) {
        std::mem::take(&mut self.volumes.stuck)
            .into_iter()
            .for_each(|claim| self.await_binding(claim));
    }

    fn await_binding(&mut self, claim: Key) {
        self.set_timer(self.script.delays.volume.0, Timer::BindClaim(claim));
    }

    fn store_claim(&mut self, mut claim: VolumeClaim) {
        claim.version = self.next_version();
        self.volumes.claims.insert(claim.key.clone(), claim.clone());
        self.publish(Object::VolumeClaim(claim));
    }

    fn store_volume(&mut self, mut volume: Volume) {
        volume.version = self.next_version();
        if let Some((claim, _)) = &volume.claim {
            self.volumes.reserved.insert(claim.clone(), volume.name.clone());
            self.volumes.unreserved.remove(&volume.name);
        } else {
            self.volumes.unreserved.insert(volume.name.clone());
        }
        self.volumes.volumes.insert(volume.name.clone(), volume.clone());
        self.publish(Object::Volume(volume));
    }
}

/// The volume is in the node's zone, as a cloud's disks are.
fn provision_near(node: &Node, claim: &mut VolumeClaim, class: &StorageClass) -> Option<Volume> {
    let mut volume = provision(claim, class)?;
    if let Some(zone) = node.labels.get(ZONE) {
        let labels = Selector(vec![Requirement::equals(ZONE, zone.clone())]);
        volume.affinity = NodeSelector::AnyOf(vec![NodeTerm { labels, ..NodeTerm::default() }]);
    }
    Some(volume)
}
