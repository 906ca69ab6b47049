//! What must hold of a world, judged from its objects alone.

use std::collections::{BTreeMap, BTreeSet};

use windlass_core::object::*;
use windlass_core::{Action, Eviction};

use crate::world::*;

/// In GPUs, of the queue `limited`.
pub const LIMIT: i64 = 12;
pub const SPEND_CAP: f64 = 80.0;

pub fn claims(world: &World) -> impl Iterator<Item = &DeviceClaim> {
    world.objects.values().filter_map(|object| match object {
        Object::DeviceClaim(claim) => Some(&**claim),
        _ => None,
    })
}

fn gangs(world: &World) -> BTreeMap<&Name, Vec<&Pod>> {
    let mut gangs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in world.pods.values() {
        pod.membership.iter().for_each(|it| gangs.entry(&it.gang.name).or_default().push(pod));
    }
    gangs
}

fn is_limited(pod: &Pod) -> bool {
    pod.standing.queue.as_deref() == Some("limited")
}

fn limited_use(world: &World) -> i64 {
    let running = world.pods.values().filter(|pod| is_running(pod) && is_limited(pod));
    running.map(|pod| pod.shape.requests.get(GPU)).sum()
}

pub fn before(world: &World, action: &Action) {
    match action {
        Action::Evict { pod, cause: Eviction::Consolidation | Eviction::Evacuation, .. } => {
            assert!(world.pods[&*pod.key.name].membership.is_none(), "{} leaves a gang", pod.key);
        }
        Action::Bind { pod, node, .. } if world.pods[&*pod.key.name].shape.claims.is_some() => {
            let claim = world.device_claim(&pod.key);
            let mut grants = claim.allocation.iter().flat_map(|allocation| &allocation.grants);
            let is_reserved = claim.consumers.iter().any(|consumer| consumer.uid == pod.uid);
            assert!(
                is_reserved && grants.all(|it| it.device.pool.name == *node),
                "{claim:?} on {node}"
            );
        }
        _ => {}
    }
}

pub fn at_all_times(world: &World, is_capped: bool) {
    let mut used: BTreeMap<(&Name, &Name), i64> = BTreeMap::new();
    for pod in world.pods.values().filter(|pod| is_running(pod)) {
        for (resource, amount) in pod.shape.requests.iter() {
            pod.node.iter().for_each(|node| *used.entry((node, resource)).or_default() += amount);
        }
    }
    for ((name, resource), amount) in used {
        let fits = world.find_node(name).is_none_or(|it| amount <= it.allocatable.get(resource));
        assert!(fits, "{name} has too little {resource}");
    }
    let mut taken = BTreeSet::new();
    for grant in claims(world).flat_map(|claim| &claim.allocation).flat_map(|it| &it.grants) {
        assert!(taken.insert(&grant.device), "{} is given twice", grant.device);
    }
    assert!(limited_use(world) <= LIMIT, "the queue is over its limit");
    let bills =
        world.cloud.pools.iter().map(|(name, pool)| f64::from(pool.size) * world.price_of(name));
    let spend: f64 = bills.sum();
    assert!(!is_capped || spend <= SPEND_CAP, "{spend} is spent per hour");
}

pub fn at_rest(world: &World, is_capped: bool) {
    for pod in world.pods.values().filter(|pod| !is_capped && !is_running(pod)) {
        let gang = pod.membership.as_ref().and_then(|it| it.min_count).unwrap_or(1);
        let wanted = i64::from(gang) * pod.shape.requests.get(GPU);
        assert!(
            is_limited(pod) && limited_use(world) + wanted > LIMIT,
            "{} waits: {:?}",
            pod.key,
            pod.reported
        );
    }
    for (name, members) in gangs(world) {
        let nodes = members.iter().filter_map(|pod| world.find_node(pod.node.as_ref()?));
        let racks: BTreeSet<_> =
            nodes.clone().map(|node| node.labels.get("rack").cloned()).collect();
        assert!(!name.starts_with("racked") || racks.len() <= 1, "{name} spans {racks:?}");
        // A broken gang is released only when other work needs its room.
        let may_be_short = is_capped || is_limited(members[0]);
        assert!(may_be_short || [0, members.len()].contains(&nodes.count()), "{name} runs in part");
    }
}
