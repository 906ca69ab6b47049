//! Device claims: the controller manager makes and releases them, and the API server stores the
//! scheduler's writes.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use windlass_api::manifest::claims;
use windlass_core::object::{
    Consumer, ConsumerKind, DeviceClaim, Grant, GroupKind, Key, Kind, Name, Object, Pod,
};
use windlass_core::{ClaimWrite, Outcome, Reference};

use super::World;
use super::pods::{PodId, SimPod};
use crate::plan::Device;

#[derive(Default)]
pub struct Claims {
    stored: FxHashMap<Key, DeviceClaim>,
    /// The pods on nodes, by the claims that they name.
    users: BTreeSet<(Key, PodId)>,
    /// Pods whose claims cannot be made before their PodGroup exists.
    awaiting_group: FxHashMap<Key, Vec<PodId>>,
    /// The claims of each PodGroup that has any, by its UID.
    of_groups: FxHashMap<Name, BTreeSet<Key>>,
    /// Claims, each with the UID of a deleted PodGroup that keeps it until its last pod has left.
    leaving: FxHashMap<Key, Name>,
}

impl Claims {
    pub fn get(&self, key: &Key) -> Option<&DeviceClaim> {
        self.stored.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = &DeviceClaim> {
        self.stored.values()
    }

    pub fn of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a DeviceClaim> {
        claims::of(pod).filter_map(|key| self.get(&key))
    }

    pub fn users(&self, key: &Key) -> impl Iterator<Item = PodId> {
        self.users.range((key.clone(), 0)..=(key.clone(), PodId::MAX)).map(|(_, pod)| *pod)
    }

    pub fn all_users(&self) -> BTreeSet<PodId> {
        self.users.iter().map(|(_, pod)| *pod).collect()
    }

    pub fn devices<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = Device> {
        self.of(pod).flat_map(|claim| Device::all_of(&pod.key, claim))
    }
}

pub fn grants(claim: &DeviceClaim) -> impl Iterator<Item = &Grant> + Clone {
    claim.allocation.iter().flat_map(|allocation| &allocation.grants)
}

impl World<'_> {
    /// From the manifests. A claim that was made from a template meanwhile keeps its name.
    pub(super) fn add_device_claim(&mut self, claim: DeviceClaim) {
        if self.claims.get(&claim.key).is_none() {
            self.prepare_devices(&claim);
            self.store_device_claim(claim);
        }
    }

    pub(super) fn store_device_claim(&mut self, mut claim: DeviceClaim) {
        claim.version = self.next_version();
        self.publish(Object::DeviceClaim(Box::new(claim.clone())));
        self.claims.stored.insert(claim.key.clone(), claim);
    }

    fn delete_device_claim(&mut self, key: &Key) {
        if self.claims.stored.remove(key).is_some() {
            self.publish_deletion(Kind::DeviceClaim, key.clone());
        }
    }

    /// Makes the claims of a new pod's templates, and names them in the pod.
    pub(super) fn stamp_claims(&mut self, id: PodId, pod: &mut Pod) {
        if pod.shape.claims.is_none() || pod.phase.is_terminal() {
            return;
        }
        let group_key = claims::group_of(pod);
        let group = group_key.as_ref().and_then(|key| self.groups.get(GroupKind::Native, key));
        if let (Some(key), None) = (group_key, group) {
            return self.claims.awaiting_group.entry(key).or_default().push(id);
        }
        let made = match pod.node {
            None => self.script.claim_templates.stamp(pod, group),
            Some(_) => Vec::new(),
        };
        if let Some(group) = group.filter(|group| !group.context.claims.is_empty()) {
            self.claims.of_groups.entry(group.uid.clone()).or_default().extend(claims::of(pod));
        }
        made.into_iter().for_each(|claim| self.add_device_claim(claim));
    }

    pub(super) fn stamp_members(&mut self, group: &Key) {
        for id in self.claims.awaiting_group.remove(group).unwrap_or_default() {
            let Some(mut pod) = self.pods.get(id).map(|pod| pod.pod.clone()) else { continue };
            self.stamp_claims(id, &mut pod);
            self.pods[id].pod = pod;
            self.publish_pod(id);
        }
    }

    /// `None` if the claim is gone.
    pub(super) fn write_claim(&mut self, write: &ClaimWrite) -> Option<Outcome> {
        let key = write.key();
        let stored = self.claims.get(key).cloned();
        if let Some((target, version)) = write.target() {
            let stored = stored.as_ref().filter(|stored| stored.uid == target.uid)?;
            if stored.version != *version {
                return Some(Outcome::Claim(Box::new(stored.clone())));
            }
        }
        let owner = match write {
            ClaimWrite::Create { pod, .. } => Some(self.pods.find(pod)?),
            _ => None,
        };
        let Some(claim) = claims::write(write, stored, owner.map(|id| &mut self.pods[id].pod))
        else {
            self.delete_device_claim(key);
            return None;
        };
        if let ClaimWrite::Reserve { allocation: Some(_), .. } = write {
            self.prepare_devices(&claim);
        }
        self.store_device_claim(claim);
        owner.into_iter().for_each(|id| self.publish_pod(id));
        if let ClaimWrite::Reserve { consumers, .. } = write {
            // They may have left while the write was on its way.
            for consumer in consumers {
                if !self.exists(&key.namespace, consumer) {
                    self.release_claim(key, &consumer.uid);
                }
            }
        }
        Some(Outcome::Claim(Box::new(self.claims.get(key)?.clone())))
    }

    fn exists(&self, namespace: &Name, Consumer { kind, name, uid }: &Consumer) -> bool {
        let key = Key::new(namespace.clone(), name.clone());
        match kind {
            ConsumerKind::Pod => self.pods.find(&Reference { key, uid: uid.clone() }).is_some(),
            _ => self.groups.get(GroupKind::Native, &key).is_some_and(|group| group.uid == *uid),
        }
    }

    pub(super) fn charge_node_for_devices(&mut self, id: PodId) {
        let SimPod { pod, described, .. } = &mut self.pods[id];
        if !described.is_empty() {
            pod.shape.requests = claims::described_requests(pod, described);
        }
    }

    pub(super) fn use_claims(&mut self, id: PodId) {
        self.claims.users.extend(claims::of(&self.pods[id].pod).map(|key| (key, id)));
        self.check_device_taints(id);
    }

    /// The pod has finished or is gone.
    pub(super) fn release_claims(&mut self, id: PodId, pod: &Pod) {
        self.cancel_taint_deletion(id);
        for key in claims::of(pod) {
            self.claims.users.remove(&(key.clone(), id));
            self.pass_gpus_on(&key, id);
            self.release_claim(&key, &pod.uid);
            self.release_for_deleted_group(&key);
        }
    }

    pub(super) fn release_group_claims(&mut self, uid: &Name) {
        for key in self.claims.of_groups.remove(uid).unwrap_or_default() {
            self.claims.leaving.insert(key.clone(), uid.clone());
            self.release_for_deleted_group(&key);
        }
    }

    fn release_for_deleted_group(&mut self, key: &Key) {
        let is_unused = self.claims.users(key).next().is_none();
        if is_unused && let Some(group) = self.claims.leaving.remove(key) {
            self.release_claim(key, &group);
        }
    }

    /// A claim that was made for the consumer goes with it.
    fn release_claim(&mut self, key: &Key, consumer: &Name) {
        let Some(stored) = self.claims.get(key) else { return };
        let mut claim = stored.clone();
        claims::release(&mut claim, consumer);
        if claim.owner.as_ref() == Some(consumer) && claim.consumers.is_empty() {
            self.delete_device_claim(key);
        } else if claim != *stored {
            self.store_device_claim(claim);
        }
    }
}
