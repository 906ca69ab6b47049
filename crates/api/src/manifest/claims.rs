//! What the controller manager and the API server do with device claims.

use std::collections::BTreeMap;
use std::sync::Arc;

use windlass_core::ClaimWrite;
use windlass_core::object::{
    Alternative, ClaimSpec, DeviceClaim, Group, GroupKind, Key, Name, NodeCharges, Pod, Problem,
    Readiness, Request, Resources,
};

use crate::{devices, wire};

/// The ResourceClaimTemplates of the input.
#[derive(Clone, Debug, Default)]
pub struct Templates(BTreeMap<Key, (Arc<ClaimSpec>, Option<Problem>)>);

impl Templates {
    pub(super) fn add(&mut self, key: Key, template: &wire::ResourceClaimTemplate) {
        self.0.insert(key, devices::claim_spec(&template.spec.spec));
    }

    /// Names a claim for each of the pod's templates, and returns those claims. One that the
    /// pod's status names already, or that it shares with its native `group`, may exist.
    pub fn stamp(&self, pod: &mut Pod, group: Option<&Group>) -> Vec<DeviceClaim> {
        let entries = pod.shape.claims.iter_mut().flat_map(|claims| &mut claims.entries);
        let claims = entries.filter_map(|entry| {
            let key = |name: Name| Key::new(pod.key.namespace.clone(), name);
            let (spec, problem) = self.0.get(&key(entry.template.clone()?))?.clone();
            let group =
                group.filter(|it| it.context.claims.iter().any(|it| it.is_same_entry(entry)));
            let (owner, uid) = group.map_or((&pod.key, &pod.uid), |it| (&it.key, &it.uid));
            let name =
                entry.claim.get_or_insert_with(|| format!("{}-{}", owner.name, entry.entry).into());
            Some(DeviceClaim {
                key: key(name.clone()),
                uid: format!("{uid}/{}", entry.entry).into(),
                spec,
                problem,
                owner: Some(uid.clone()),
                ..DeviceClaim::default()
            })
        });
        claims.collect()
    }
}

/// The claim after a write, or `None` once it is deleted. `pod` is the one that
/// [`ClaimWrite::Create`] names. Versions are left to the caller.
pub fn write(
    write: &ClaimWrite,
    stored: Option<DeviceClaim>,
    pod: Option<&mut Pod>,
) -> Option<DeviceClaim> {
    match (write, stored) {
        (ClaimWrite::Create { claim, classes, .. }, stored) => {
            let pod = pod?;
            pod.shape.claims.get_or_insert_default().extended = Some(claim.name.clone());
            stored.or_else(|| Some(extended_claim(claim, pod, classes)))
        }
        (_, None) | (ClaimWrite::Delete { .. }, _) => None,
        (ClaimWrite::Protect { .. }, Some(claim)) => Some(DeviceClaim { protected: true, ..claim }),
        (ClaimWrite::Adopt { .. }, claim) => claim,
        (ClaimWrite::Reserve { allocation, consumers, .. }, Some(mut claim)) => {
            if let Some(allocation) = allocation {
                let waits = allocation.has_binding_conditions();
                claim.readiness = if waits { Readiness::Waiting } else { Readiness::Ready };
                claim.allocation = Some(allocation.clone());
            }
            claim.consumers.extend_from_slice(consumers);
            Some(claim)
        }
        (ClaimWrite::Release { consumers, deallocate, .. }, Some(mut claim)) => {
            claim.consumers.retain(|consumer| !consumers.contains(consumer));
            if *deallocate {
                (claim.allocation, claim.readiness) = (None, Readiness::Ready);
            }
            Some(claim)
        }
    }
}

/// The native PodGroup whose claims the pod may share.
pub fn group_of(pod: &Pod) -> Option<Key> {
    let gang = &pod.membership.as_ref()?.gang;
    let is_native = gang.declared_by == Some(GroupKind::Native);
    is_native.then(|| Key::new(pod.key.namespace.clone(), gang.name.clone()))
}

/// What a pod takes from its node once its status describes its devices.
pub fn described_requests(pod: &Pod, described: &[(Name, NodeCharges)]) -> Resources {
    let claims = pod.shape.claims.as_deref().cloned().unwrap_or_default();
    let charges = described.iter().map(|(name, charges)| {
        let entries = claims.entries.iter().filter(|entry| entry.claim.as_ref() == Some(name));
        (charges.clone(), entries.map(|entry| entry.containers).sum())
    });
    let mut requests: BTreeMap<Name, i64> =
        pod.shape.requests.iter().map(|(name, n)| (name.clone(), n)).collect();
    for (name, amount) in NodeCharges::total(charges).iter() {
        if !claims.headroom.iter().any(|(pod_level, _)| pod_level == name) {
            let total = requests.entry(name.clone()).or_default();
            *total = total.saturating_add(amount);
        }
    }
    requests.into_iter().collect()
}

/// The names of the claims that may be reserved for a pod.
pub fn of(pod: &Pod) -> impl Iterator<Item = Key> {
    let names = pod.shape.claims.iter().flat_map(|claims| {
        claims.entries.iter().filter_map(|entry| entry.claim.as_ref()).chain(&claims.extended)
    });
    names.map(|name| Key::new(pod.key.namespace.clone(), name.clone()))
}

/// Drops the reservation of a pod or group that has finished or is gone, and with the last one the
/// devices.
pub fn release(claim: &mut DeviceClaim, uid: &str) {
    if claim.consumers.extract_if(.., |consumer| *consumer.uid == *uid).count() > 0
        && claim.consumers.is_empty()
        && claim.protected
    {
        (claim.allocation, claim.readiness, claim.protected) = (None, Readiness::Ready, false);
    }
}

/// The model knows no containers, so each resource has one request.
fn extended_claim(key: &Key, pod: &Pod, classes: &[(Name, Name)]) -> DeviceClaim {
    let requests = classes.iter().map(|(resource, class)| {
        let name = Name::from(resource.replace(['/', '.'], "-"));
        let count = u32::try_from(pod.shape.requests.get(resource)).ok();
        let only =
            Alternative { name: name.clone(), class: class.clone(), count, ..Default::default() };
        Request { name, alternatives: vec![only] }
    });
    DeviceClaim {
        key: key.clone(),
        uid: format!("{}/extended", pod.uid).into(),
        spec: ClaimSpec { requests: requests.collect(), ..ClaimSpec::default() }.into(),
        owner: Some(pod.uid.clone()),
        protected: true,
        extended_for: Some(pod.key.name.clone()),
        ..DeviceClaim::default()
    }
}
