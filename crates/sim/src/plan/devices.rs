//! Device claims in a plan: templates are stamped, and drivers are ready at once.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use windlass_api::devices::render::quantity;
use windlass_api::manifest::claims::{self, Templates};
use windlass_core::object::{DeviceClaim, GroupKind, Key, Object};

use super::Driver;

/// One device, or one share of it, that a placed pod gets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Device {
    pub pod: String,
    pub claim: String,
    pub request: String,
    /// `driver/pool/device`.
    pub device: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub share: BTreeMap<String, String>,
}

impl Device {
    pub(crate) fn all_of(pod: &Key, claim: &DeviceClaim) -> impl Iterator<Item = Self> {
        let grants = claim.allocation.iter().flat_map(|allocation| &allocation.grants);
        grants.map(move |grant| Self {
            pod: pod.to_string(),
            claim: claim.key.name.to_string(),
            request: grant.request.to_string(),
            device: grant.device.to_string(),
            share: (grant.share.iter().flat_map(|share| share.iter()))
                .map(|(capacity, amount)| (capacity.to_string(), quantity(*amount)))
                .collect(),
        })
    }
}

/// Adds the claims that the controller manager would make for unbound pods.
pub(super) fn stamp(objects: &mut Vec<Object>, templates: &Templates) {
    let (mut groups, mut known) = (HashMap::new(), HashSet::new());
    for object in objects.iter() {
        match object {
            Object::Group(it) if it.kind == GroupKind::Native => {
                _ = groups.insert(it.key.clone(), it.clone())
            }
            Object::DeviceClaim(claim) => _ = known.insert(claim.key.clone()),
            _ => {}
        }
    }
    let mut made = Vec::new();
    for object in objects.iter_mut() {
        let Object::Pod(pod) = object else { continue };
        if pod.node.is_none() {
            let key = claims::group_of(pod);
            made.extend(templates.stamp(pod, key.and_then(|key| groups.get(&key))));
        }
    }
    made.retain(|claim| known.insert(claim.key.clone()));
    objects.extend(made.into_iter().map(|claim| Object::DeviceClaim(Box::new(claim))));
}

impl Driver {
    pub(super) fn devices(&self) -> Vec<Device> {
        let mut devices = Vec::new();
        for pod in self.placed.keys().filter_map(|pod| self.stored.pod(pod)) {
            for claim in claims::of(&pod).filter_map(|key| self.stored.claim(&key)) {
                devices.extend(Device::all_of(&pod.key, &claim));
            }
        }
        devices.sort_unstable();
        devices
    }
}
