//! Follows device claims, and works out what each pod asks of devices.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxBuildHasher;

use super::pods::Seat;
use super::{Engine, PodId};
use crate::devices::{Inventory, Touched};
use crate::model::{ClaimUse, Member, Needs, SharedClaim};
use crate::object::{
    Consumer, ConsumerKind, DeviceClaim, Group, GroupKind, Key, Kind, Name, Object, PodClaim,
    Readiness,
};
use crate::{DeviceProblem, Notice, Preparation, Reference, Wait};

/// Upstream's default time for binding conditions, counted from the allocation.
pub const BINDING_TIMEOUT: Duration = Duration::from_secs(600);

impl Engine {
    pub(super) fn change_devices(&mut self, kind: Kind, key: &Key, object: Option<Object>) {
        if kind == Kind::DeviceClaim {
            let claim = match object {
                Some(Object::DeviceClaim(claim)) => Some(*claim),
                _ => None,
            };
            if self.claims.writes.is_news(key, claim.as_ref()) {
                self.change_claim(key, claim);
            }
            return;
        }
        self.change_inventory(|inventory| match (kind, object) {
            (_, Some(Object::DeviceSlice(it))) => inventory.set_slice(&key.name, Some(it)),
            (_, Some(Object::DeviceClass(it))) => inventory.set_class(&key.name, Some(it)),
            (_, Some(Object::DeviceTaintRule(it))) => inventory.set_rule(&key.name, Some(it)),
            (Kind::DeviceSlice, _) => inventory.set_slice(&key.name, None),
            (Kind::DeviceClass, _) => inventory.set_class(&key.name, None),
            _ => inventory.set_rule(&key.name, None),
        });
        self.note_slices();
        if kind == Kind::DeviceClass {
            self.claims.all_wanting().into_iter().for_each(|pod| self.touch_pod(pod));
        }
    }

    pub(super) fn change_inventory(&mut self, change: impl FnOnce(&mut Inventory) -> Touched) {
        let touched = self.cluster.change_inventory(change);
        self.queues.nodes_changed = true;
        self.note_devices(&touched);
        self.touched.extend(self.operations.keys());
        for pod in std::mem::take(&mut self.claims.objected) {
            self.touch_pod(pod);
        }
    }

    /// Returns the keys that the list must confirm.
    pub(super) fn start_device_list(&mut self, kind: Kind) -> BTreeSet<Key> {
        let devices = &self.cluster.devices;
        if kind != Kind::DeviceClaim {
            return devices.inventory.names(kind).into_iter().map(Key::global).collect();
        }
        self.claims.writes.start_list();
        devices.claims().map(|claim| claim.key.clone()).collect()
    }

    pub(super) fn change_claim(&mut self, key: &Key, claim: Option<DeviceClaim>) {
        let mut pods = self.pods_wanting_claim(key);
        let is_allocated = claim.as_ref().is_some_and(|claim| claim.allocation.is_some());
        for consumer in claim.iter().flat_map(|claim| &claim.consumers) {
            self.wards.note_pod(&Key::new(key.namespace.clone(), consumer.name.clone()));
        }
        let touched = self.cluster.store_claim(key, claim);
        if !is_allocated {
            self.note_devices(&touched);
        } else if touched != Touched::default() && self.lists.is_empty() {
            self.audit_claim(key);
        }
        pods.extend(self.pods_wanting_claim(key));
        pods.into_iter().for_each(|pod| self.touch_pod(pod));
        self.touch_evictions();
        self.reconcile_claim(key);
    }

    /// Wakes those whom the devices of these nodes could now serve.
    pub(super) fn note_devices(&mut self, touched: &Touched) {
        if touched.others {
            self.backlog.wake_all();
        }
        for node in touched.nodes.iter().filter_map(|name| self.cluster.nodes.find(name)) {
            self.backlog.note_room(node);
        }
    }

    /// Nothing stops two schedulers from giving one device to two claims. Pods that are not
    /// bound yet yield, and the others are told.
    pub(super) fn audit_claim(&mut self, key: &Key) {
        let devices = &self.cluster.devices;
        let grants = |claim: &'_ DeviceClaim| {
            let grants = claim.allocation.iter().flat_map(|allocation| &allocation.grants);
            grants
                .filter(|grant| !grant.admin)
                .map(|grant| grant.device.clone())
                .collect::<Vec<_>>()
        };
        let mut taken = devices.claim(key).map(grants).into_iter().flatten();
        let Some(device) = taken.find(|device| devices.inventory.is_overdrawn(device)) else {
            return;
        };
        let rivals =
            devices.claims().filter(|claim| claim.key == *key || grants(claim).contains(&device));
        let pods = rivals
            .flat_map(|claim| claim.consumers.iter().filter_map(|c| self.pod_of(&claim.key, c)));
        let mut pods: Vec<PodId> = pods.filter(|pod| self.pods[*pod].ours).collect();
        pods.sort();
        pods.retain(|pod| matches!(self.pods[*pod].seat, Seat::Bound(_)));
        for pod in pods {
            self.notify(pod, Notice::DeviceOverlap { device: device.clone() });
        }
        self.touched.extend(self.operations.keys());
    }

    pub(super) fn pod_of(&self, claim: &Key, consumer: &Consumer) -> Option<PodId> {
        let pod = self.pods.find(&Key::new(claim.namespace.clone(), consumer.name.clone()))?;
        (consumer.kind == ConsumerKind::Pod && self.pods[pod].reference.uid == consumer.uid)
            .then_some(pod)
    }

    /// The unbound pods of ours that use a claim.
    pub(super) fn pods_wanting_claim(&self, key: &Key) -> Vec<PodId> {
        let mut pods = self.claims.wanting(key);
        if let Some(claim) = self.cluster.devices.claim(key)
            && let Some(name) = &claim.extended_for
            && let Some(pod) = self.pods.find(&Key::new(key.namespace.clone(), name.clone()))
            && claim.owner.as_ref() == Some(&self.pods[pod].reference.uid)
            && !pods.contains(&pod)
        {
            pods.push(pod);
        }
        pods.retain(|pod| self.pods.get(*pod).is_some_and(|pod| pod.is_unbound()));
        pods
    }

    /// Whom a claim is reserved for on the pod's behalf: its PodGroup, if that has the same entry.
    pub(super) fn consumer(&self, id: PodId, claim: &Key) -> Consumer {
        let pod = &self.pods[id];
        let gang = pod.gang().map(|gang| &self.gangs[gang]);
        let group = gang.and_then(|gang| self.gangs.group_of(gang));
        let shares = |group: &&Group| {
            let mut entries =
                entries(&pod.member).filter(|e| e.claim.as_ref() == Some(&claim.name));
            group.kind == GroupKind::Native
                && entries.any(|e| group.context.claims.iter().any(|g| g.is_same_entry(e)))
        };
        let (kind, key, uid) = match group.filter(shares) {
            Some(group) => (ConsumerKind::Group, &group.key, &group.uid),
            None => (ConsumerKind::Pod, &pod.reference.key, &pod.reference.uid),
        };
        Consumer { kind, name: key.name.clone(), uid: uid.clone() }
    }

    /// The same for every attempt, so that a write which may have landed is found again.
    pub(super) fn extended_key(&self, id: PodId) -> Key {
        let Reference { key, uid } = &self.pods[id].reference;
        let stem: String = key.name.chars().take(200).collect();
        let stem = stem.trim_end_matches(['.', '-']);
        let suffix = FxBuildHasher.hash_one(uid.as_bytes()) as u32;
        Key::new(key.namespace.clone(), format!("{stem}-extended-resources-{suffix:08x}"))
    }

    /// Why the pod's claims keep it from being placed at all.
    pub(super) fn unusable_device_claim(&mut self, id: PodId) -> Option<Wait> {
        let member = &self.pods[id].member;
        let wait = |claim: &Name, problem| Some(Wait::Device { claim: claim.clone(), problem });
        let mut keys = Vec::new();
        for entry in entries(member) {
            let Some(name) = &entry.claim else {
                return wait(&entry.entry, DeviceProblem::NotCreated);
            };
            let key = Key::new(member.identity.namespace.clone(), name.clone());
            let owner = entry.template.is_some().then(|| self.consumer(id, &key).uid);
            keys.push((key, owner));
        }
        if self.may_need_extended_claim(member) {
            let key = self.extended_key(id);
            match self.cluster.devices.claim(&key) {
                Some(claim) if claim.extended_for.is_none() => {
                    return wait(&key.name, DeviceProblem::NotOwned);
                }
                Some(claim) if claim.allocation.is_some() && !claim.deleting => {
                    keys.push((key, Some(self.pods[id].reference.uid.clone())));
                }
                None if !self.claims.writes.is_queued(&key) => {}
                // What an earlier attempt left is being removed.
                _ => {
                    self.claims.want(key, id);
                    return Some(Wait::Preparing(Preparation::Devices));
                }
            }
        }
        for (key, owner) in keys {
            let Some(claim) = self.cluster.devices.claim(&key) else {
                return wait(&key.name, DeviceProblem::Missing);
            };
            if owner.is_some() && claim.owner != owner {
                return wait(&key.name, DeviceProblem::NotOwned);
            }
            if let Some(problem) = self.claim_problem(claim) {
                if claim.allocation.is_some() {
                    self.claims.objected.insert(id);
                }
                return wait(&key.name, problem);
            }
            if self.is_being_vacated(claim) {
                return Some(Wait::Preparing(Preparation::Devices));
            }
            let is_planned =
                self.cluster.devices.state(&key).is_some_and(|state| state.planners > 0);
            if self.claims.writes.is_queued(&key) && !is_planned {
                return Some(Wait::Preparing(Preparation::Devices));
            }
        }
        None
    }

    pub(super) fn claim_problem(&self, claim: &DeviceClaim) -> Option<DeviceProblem> {
        let inventory = &self.cluster.devices.inventory;
        if claim.deleting {
            return Some(DeviceProblem::Deleting);
        }
        let Some(allocation) = &claim.allocation else {
            let mut alternatives =
                claim.spec.requests.iter().flat_map(|request| &request.alternatives);
            let of_class = || {
                alternatives.find_map(|each| match inventory.class(&each.class) {
                    Some(class) => class.problem.clone().map(DeviceProblem::Unreadable),
                    None => Some(DeviceProblem::MissingClass(each.class.clone())),
                })
            };
            return claim.problem.clone().map(DeviceProblem::Unreadable).or_else(of_class);
        };
        let is_late = allocation.since.is_some_and(|since| self.now >= since + BINDING_TIMEOUT);
        match &claim.readiness {
            Readiness::Failed(condition) => Some(DeviceProblem::Failed(condition.clone())),
            Readiness::Waiting if is_late => Some(DeviceProblem::TimedOut),
            _ => allocation.grants.iter().find_map(|grant| inventory.objection(grant)),
        }
    }

    fn may_need_extended_claim(&self, member: &Member) -> bool {
        let inventory = &self.cluster.devices.inventory;
        let mut names = member.demand.requests.iter().map(|(resource, _)| &resource.name);
        !inventory.is_empty() && names.any(|name| inventory.class_serving(name).is_some())
    }

    /// The pod's member, with what it needs of devices as its claims stand now.
    pub(super) fn with_needs(&mut self, id: PodId) -> Member {
        let member = self.pods[id].member.clone();
        let may_extend = self.may_need_extended_claim(&member);
        if entries(&member).next().is_none() && !may_extend {
            return member;
        }
        let mut claims = member.claims.as_deref().cloned().unwrap_or_default();
        let (mut needs, mut used) = (Needs::default(), named_claims(&member));
        let extended = may_extend.then(|| self.extended_key(id));
        let settled = extended.as_ref().and_then(|key| self.cluster.devices.claim(key));
        let settled = settled.filter(|claim| claim.allocation.is_some());
        let covered = settled.map(|claim| claim.spec.clone());
        used.extend(settled.map(|claim| (claim.key.clone(), 1)));
        for (key, containers) in used {
            let Some(state) = self.cluster.devices.state(&key) else { continue };
            let Some(claim) = &state.stored else { continue };
            if state.allocation().is_none() && !self.claims.is_wanted_by_several(&key) {
                needs.claims.push(claim.spec.clone());
                needs.containers.push(containers);
                claims.own.push(key);
            } else {
                let consumer = self.consumer(id, &key);
                let is_newcomer =
                    consumer.kind == ConsumerKind::Pod && !claim.consumers.contains(&consumer);
                claims.shared.push(SharedClaim { key, containers, is_newcomer });
            }
        }
        needs.extended_is_settled = covered.is_some();
        claims.extended = extended;
        let covered = covered.iter().flat_map(|spec| &spec.requests).flat_map(|r| &r.alternatives);
        let covered: Vec<_> = covered.map(|alternative| alternative.class.clone()).collect();
        self.finish_member(member, claims, needs, &covered)
    }

    /// A member that needs devices like this one's, for a pod that does not exist yet.
    pub(super) fn device_stand_in(&mut self, id: PodId) -> Member {
        let member = self.pods[id].member.clone();
        let mut needs = Needs::default();
        for (key, containers) in named_claims(&member) {
            let is_own =
                |claim: &&DeviceClaim| claim.owner.as_ref() == Some(&self.pods[id].reference.uid);
            if let Some(claim) = self.cluster.devices.claim(&key).filter(is_own) {
                needs.claims.push(claim.spec.clone());
                needs.containers.push(containers);
            }
        }
        if needs.claims.is_empty() && !self.may_need_extended_claim(&member) {
            return Member { claims: None, ..member };
        }
        self.finish_member(member, ClaimUse::default(), needs, &[])
    }

    /// Resources whose class is among `covered` have their devices already.
    fn finish_member(
        &mut self,
        member: Member,
        claims: ClaimUse,
        mut needs: Needs,
        covered: &[Name],
    ) -> Member {
        let mut requests = member.demand.requests.clone();
        requests.retain(|(resource, amount)| {
            let Some(class) = self.cluster.class_serving(resource) else { return true };
            let is_open = !covered.contains(&class);
            if is_open {
                needs.extended.push((
                    resource.clone(),
                    class,
                    u32::try_from(*amount).unwrap_or(u32::MAX),
                ));
            }
            is_open
        });
        needs.headroom = member.claims.iter().flat_map(|c| c.declared.headroom.clone()).collect();
        let demand = self.cluster.catalog.demand_like(&member.demand, requests, Some(needs));
        Member { demand, claims: Some(Arc::new(claims)), ..member }
    }
}

fn entries(member: &Member) -> impl Iterator<Item = &PodClaim> {
    member.claims.iter().flat_map(|claims| &claims.declared.entries)
}

/// Each claim once, with the number of containers that refer to it.
pub(super) fn named_claims(member: &Member) -> Vec<(Key, u32)> {
    let mut claims: Vec<(Key, u32)> = Vec::new();
    for (name, entry) in entries(member).filter_map(|entry| Some((entry.claim.as_ref()?, entry))) {
        match claims.iter_mut().find(|(key, _)| key.name == *name) {
            Some((_, containers)) => *containers += entry.containers,
            None => claims.push((
                Key::new(member.identity.namespace.clone(), name.clone()),
                entry.containers,
            )),
        }
    }
    claims
}
