//! A pod's side of its claims.

use serde_json::{Value, json};
use windlass_core::Reference;
use windlass_core::object::{Charged, Key, Name, NodeCharges, PodClaim, PodClaims};

use super::render::{compact, quantity};
use super::{EXTENDED_CLAIM, FINALIZER};
use crate::Quantity;
use crate::translate::requests::{is_pod_level, peak};
use crate::translate::{Problems, resources};
use crate::wire::{self, Amounts, ClaimEntry, Container};

pub fn pod_claims(pod: &wire::Pod, problems: &mut Problems) -> Option<Box<PodClaims>> {
    let wire::Pod { spec, status, .. } = pod;
    let extended = status.extended_resource_claim_status.resource_claim_name.clone();
    if spec.resource_claims.is_empty() && extended.is_none() {
        return None;
    }
    let entries = spec.resource_claims.iter().filter_map(|declared| {
        let mut claim = entry(declared, problems);
        claim.containers = users(pod, &[&declared.name]).count() as u32;
        let made = status.resource_claim_statuses.iter().find(|made| made.name == declared.name);
        if let Some(made) = made.filter(|_| claim.template.is_some()) {
            // A status without a name says that no claim is needed.
            claim.claim = Some(made.resource_claim_name.clone()?);
        }
        Some(claim)
    });
    let requests = |container: &Container| container.resources.requests.clone();
    let containers = resources(&peak(spec, requests, requests));
    let whole = resources(&spec.resources.requests);
    let headroom = whole.iter().filter(|(name, _)| is_pod_level(name));
    let headroom = headroom.map(|(name, amount)| (name.clone(), amount - containers.get(name)));
    Some(Box::new(PodClaims { entries: entries.collect(), extended, headroom: headroom.collect() }))
}

pub fn entry(declared: &ClaimEntry, problems: &mut Problems) -> PodClaim {
    let ClaimEntry { name, resource_claim_name, resource_claim_template_name } = declared.clone();
    if resource_claim_name.is_some() == resource_claim_template_name.is_some() {
        let rule = "one of resourceClaimName and resourceClaimTemplateName";
        problems.invalid(format!("the resourceClaims entry {name:?} needs {rule}"));
    }
    PodClaim {
        entry: name,
        template: resource_claim_template_name,
        claim: resource_claim_name,
        containers: 0,
    }
}

/// What the devices of a bound pod take from its node, as its scheduler has recorded it.
pub fn device_requests(pod: &wire::Pod) -> Amounts {
    let mut total = Amounts::default();
    let mut add = |name: &str, amount: Quantity| {
        total.insert(name, total.get(name).copied().unwrap_or_default() + amount);
    };
    let claims = pod.status.node_allocatable_resource_claim_statuses.iter();
    for claim in claims.filter(|_| !pod.spec.node_name.is_empty()) {
        claim.resources.iter().for_each(|(name, amount)| add(name, *amount));
        claim.mapping.iter().for_each(|mapped| add(&mapped.name, mapped.quantity));
        for overhead in &claim.overhead {
            add(&overhead.name, overhead.per_pod);
            claim.containers.iter().for_each(|_| add(&overhead.name, overhead.per_container));
        }
    }
    total
}

/// The pod's `nodeAllocatableResourceClaimStatuses`.
pub fn charge_statuses(pod: &wire::Pod, claims: &[(Name, NodeCharges)]) -> Value {
    let entries = pod_claims(pod, &mut Problems::default()).unwrap_or_default().entries;
    let statuses = claims.iter().map(|(claim, charges)| {
        let entries = entries.iter().filter(|entry| entry.claim.as_ref() == Some(claim));
        let entries: Vec<&Name> = entries.map(|entry| &entry.entry).collect();
        let amount = |milli| (milli > 0).then(|| quantity(milli));
        let mapping = charges.0.iter().filter(|(_, charged)| charged.mapped > 0);
        let mapping = mapping.map(|(name, it)| json!({"name": name, "quantity": amount(it.mapped)}));
        let overhead = charges.0.iter().filter(|(_, it)| it.per_pod + it.per_container > 0);
        let overhead = overhead.map(|(name, &Charged { per_pod, per_container, .. })| {
            compact(json!({"name": name, "perPod": amount(per_pod), "perContainer": amount(per_container)}))
        });
        compact(json!({
            "resourceClaimName": claim,
            "containers": users(pod, &entries).map(|user| &*user.name).collect::<Value>(),
            "mapping": mapping.collect::<Value>(),
            "overhead": overhead.collect::<Value>(),
        }))
    });
    statuses.collect()
}

fn users<'a>(pod: &'a wire::Pod, entries: &'a [&Name]) -> impl Iterator<Item = &'a Container> {
    let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
    containers.filter(|it| it.resources.claims.iter().any(|claim| entries.contains(&&claim.name)))
}

/// The claim for a pod's extended resources, each given with its class, and the pod's
/// `extendedResourceClaimStatus`.
pub fn extended_claim(
    key: &Key,
    owner: &Reference,
    spec: &wire::PodSpec,
    classes: &[(Name, Name)],
) -> (Value, Value) {
    let (mut requests, mut mappings) = (Vec::new(), Vec::new());
    for (resource, class) in classes {
        let (counts, users) = deal(spec, resource);
        requests.extend(counts.into_iter().map(|(name, count)| {
            let exactly =
                json!({"deviceClassName": class, "allocationMode": "ExactCount", "count": count});
            json!({"name": name, "exactly": exactly})
        }));
        mappings.extend(users.into_iter().map(|(container, request)| {
            json!({"containerName": container, "resourceName": resource, "requestName": request})
        }));
    }
    let claim = json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {
            "namespace": key.namespace,
            "name": key.name,
            "annotations": {EXTENDED_CLAIM: "true"},
            "finalizers": [FINALIZER],
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": owner.key.name, "uid": owner.uid, "controller": true},
            ],
        },
        "spec": {"devices": {"requests": requests}},
    });
    (claim, json!({"resourceClaimName": key.name, "requestMappings": mappings}))
}

/// Each request's name and count, and each container's requests.
type Deal<'a> = (Vec<(String, i64)>, Vec<(&'a str, String)>);

/// An ordinary init container borrows from the containers that start after it, and all of them
/// share one request for the rest.
fn deal<'a>(spec: &'a wire::PodSpec, resource: &str) -> Deal<'a> {
    let containers = spec.init_containers.iter().chain(&spec.containers).enumerate();
    let asking = containers.filter_map(|(index, container)| {
        let requests = &container.resources.requests;
        let position = requests.iter().position(|(name, _)| **name == *resource)?;
        let count = requests.get(resource)?.units();
        let name = format!("container-{index}-request-{position}");
        (count > 0).then_some((index, container, name, count))
    });
    let (brief, lasting): (Vec<_>, Vec<_>) =
        asking.partition(|(index, it, ..)| *index < spec.init_containers.len() && !it.is_sidecar());
    let mut counts: Vec<_> =
        lasting.iter().map(|(.., name, count)| (name.clone(), *count)).collect();
    let mut users: Vec<_> =
        lasting.iter().map(|(_, it, name, _)| (&*it.name, name.clone())).collect();
    let mut lacking = Vec::new();
    for (index, container, name, mut count) in brief {
        let later = lasting.iter().filter(|(later, ..)| *later > index);
        // 1.34 stores one request per container and resource, so one lender is best.
        let enough =
            later.clone().filter(|(.., lent)| *lent >= count).min_by_key(|(.., lent)| *lent);
        for (.., lender, lent) in enough.into_iter().chain(later) {
            if count > 0 {
                users.push((&container.name, lender.clone()));
                count -= lent;
            }
        }
        lacking.extend((count > 0).then_some((&*container.name, name, count)));
    }
    if let Some((_, name, count)) = lacking.iter().max_by_key(|(.., count)| *count) {
        counts.push((name.clone(), *count));
        users.extend(lacking.iter().map(|(container, ..)| (*container, name.clone())));
    }
    (counts, users)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dealt(init: u32, containers: [u32; 2]) -> (Vec<i64>, Vec<String>) {
        let container =
            |name, count| json!({"name": name, "resources": {"requests": {"a/gpu": count}}});
        let containers = containers.map(|count| container("main", count));
        let spec = json!({"initContainers": [container("init", init)], "containers": containers});
        let spec: wire::PodSpec = serde_json::from_value(spec).unwrap();
        let (counts, users) = deal(&spec, "a/gpu");
        let of_init = users.into_iter().filter(|(user, _)| *user == "init");
        (counts.into_iter().map(|(_, n)| n).collect(), of_init.map(|(_, name)| name).collect())
    }

    #[test]
    fn an_init_container_reuses_later_devices_and_asks_only_for_the_rest() {
        let request = |container| format!("container-{container}-request-0");
        assert_eq!(dealt(2, [1, 2]), (vec![1, 2], vec![request(2)]));
        assert_eq!(dealt(4, [1, 2]), (vec![1, 2, 1], [1, 2, 0].map(request).into()));
    }
}
