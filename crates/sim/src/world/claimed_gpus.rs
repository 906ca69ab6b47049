//! The GPUs behind device claims, in the ledger's thousandths.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use windlass_api::manifest::claims;
use windlass_core::devices::Inventory;
use windlass_core::object::{ClaimSpec, DeviceClass, DeviceSlice, Key, Pod, PoolId};

use super::World;
use super::claims::grants;
use super::pods::PodId;
use crate::ledger::MilliGpus;

#[derive(Default)]
pub struct ClaimedGpus {
    /// Every device that is paid for. Nothing is allocated from it: it gives sizes and taints.
    pub catalogue: Inventory,
    paid: FxHashMap<PoolId, MilliGpus>,
    free: MilliGpus,
    /// A claim counts once, under one of the pods that use it.
    bearers: FxHashMap<Key, (PodId, MilliGpus)>,
    sizes: FxHashMap<Arc<ClaimSpec>, MilliGpus>,
}

impl ClaimedGpus {
    pub fn add_class(&mut self, class: &DeviceClass) {
        self.catalogue.set_class(&class.name, Some(class.clone()));
        self.sizes.clear();
    }

    fn book(&mut self, claim: Key, pod: PodId, size: MilliGpus) -> MilliGpus {
        let Entry::Vacant(entry) = self.bearers.entry(claim) else { return 0 };
        // Manifests can allocate a device twice.
        let size = size.min(self.free.max(0));
        self.free -= size;
        entry.insert((pod, size)).1
    }
}

impl World<'_> {
    /// A GPU stays paid for when its slice goes.
    pub(super) fn pay_for_slice(&mut self, slice: &DeviceSlice) {
        let gpus = &mut self.claimed_gpus;
        gpus.catalogue.set_slice(&slice.name, Some(slice.clone()));
        gpus.sizes.clear();
        let paid = gpus.paid.entry(slice.pool.clone()).or_default();
        let more = (gpus.catalogue.gpus_in(&slice.pool) as MilliGpus * 1000 - *paid).max(0);
        *paid += more;
        gpus.free += more;
        self.work.ledger.pay_for_gpus(self.now, more);
    }

    /// Its whole pool is going.
    pub(super) fn stop_paying_for(&mut self, slice: &DeviceSlice) {
        let gpus = &mut self.claimed_gpus;
        gpus.catalogue.set_slice(&slice.name, None);
        let paid = gpus.paid.remove(&slice.pool).unwrap_or(0);
        gpus.free -= paid;
        self.work.ledger.pay_for_gpus(self.now, -paid);
    }

    /// What the pod's claims would take on the first node that has such devices. A claim that
    /// it shares with others is left out, because each of them would ask for all of it.
    pub(super) fn gpus_asked_by_claims(&mut self, pod: &Pod) -> MilliGpus {
        let ClaimedGpus { catalogue, sizes, .. } = &mut self.claimed_gpus;
        let own = self.claims.of(pod).filter(|claim| claim.extended_for.is_none());
        let own = own.filter(|claim| claim.owner.as_ref() == Some(&pod.uid));
        let size = |spec: &Arc<ClaimSpec>| {
            let specs = std::slice::from_ref(spec);
            let mut estimates = self.nodes.that_are_up().map(|it| catalogue.estimate(it, specs));
            let estimate = estimates.find(|estimate| estimate.copies > 0).unwrap_or_default();
            estimate.gpus.into_iter().map(MilliGpus::from).sum()
        };
        own.map(|claim| *sizes.entry(claim.spec.clone()).or_insert_with_key(size)).sum()
    }

    /// Books to a pod that has come to its node those of its claims that no other pod bears.
    pub(super) fn bear_claims(&mut self, id: PodId) -> MilliGpus {
        let keys: Vec<Key> = claims::of(&self.pods[id].pod).collect();
        keys.into_iter().map(|key| self.bear(key, id)).sum()
    }

    fn bear(&mut self, key: Key, id: PodId) -> MilliGpus {
        let granted = self.claims.get(&key).into_iter().flat_map(grants);
        let sizes = granted.filter_map(|grant| self.claimed_gpus.catalogue.gpu_size(grant));
        let size = sizes.map(|(_, thousandths)| MilliGpus::from(thousandths)).sum();
        self.claimed_gpus.book(key, id, size)
    }

    /// The pod no longer uses the claim.
    pub(super) fn pass_gpus_on(&mut self, key: &Key, from: PodId) {
        let gpus = &mut self.claimed_gpus;
        if gpus.bearers.get(key).is_none_or(|(bearer, _)| *bearer != from) {
            return;
        }
        gpus.free += gpus.bearers.remove(key).map_or(0, |(_, size)| size);
        let heir = self.claims.users(key).find(|user| self.pods[*user].is_live());
        if let Some(heir) = heir {
            let size = self.bear(key.clone(), heir);
            self.work.add_gpus(self.now, heir, size);
        }
    }
}
