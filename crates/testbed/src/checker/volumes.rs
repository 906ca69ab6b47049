//! A pod's volumes are bound, reachable from its node, not shared against their mode, and within
//! attach limits.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use kube::ResourceExt;

use super::snapshot::Resident;
use super::{Rule, Snapshot, Violation, nodes};

const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "topology.kubernetes.io/region"];

fn claims_of(resident: &Resident) -> BTreeSet<String> {
    let names = resident.spec.volumes.iter().flatten().filter_map(|volume| {
        let ephemeral = volume
            .ephemeral
            .as_ref()
            .map(|_| format!("{}-{}", resident.pod.name_any(), volume.name));
        volume
            .persistent_volume_claim
            .as_ref()
            .map(|source| source.claim_name.clone())
            .or(ephemeral)
    });
    names.map(|name| format!("{}/{name}", resident.namespace())).collect()
}

pub(super) fn check_node(snapshot: &Snapshot, together: &[Resident], found: &mut Vec<Violation>) {
    // For each driver, its volumes and whether a scheduled pod is the only cause of each.
    let mut attached: BTreeMap<&str, BTreeMap<&str, bool>> = BTreeMap::new();
    for resident in together {
        for claim in claims_of(resident) {
            let name = snapshot
                .claims
                .get(&claim)
                .and_then(|claim| claim.spec.as_ref()?.volume_name.as_ref());
            let volume = name.and_then(|name| snapshot.volumes.get(name));
            if let Some(csi) = volume.and_then(|volume| volume.spec.as_ref()?.csi.as_ref()) {
                *attached
                    .entry(&csi.driver)
                    .or_default()
                    .entry(&csi.volume_handle)
                    .or_insert(true) &= resident.scheduled;
            }
            let broken = match volume {
                None => Some(Rule::UnboundClaim),
                Some(volume) => (!reaches(resident.node, volume)).then_some(Rule::VolumeTopology),
            };
            found.extend(
                broken
                    .filter(|_| resident.scheduled)
                    .map(|it| it.broken(format!("{resident} uses {claim}"))),
            );
        }
    }

    let node = together[0].node_name();
    for driver in snapshot.csi_nodes.get(node).iter().flat_map(|csi_node| &csi_node.spec.drivers) {
        let limit = driver.allocatable.as_ref().and_then(|allocatable| allocatable.count);
        if let Some((limit, volumes)) = limit.zip(attached.get(driver.name.as_str()))
            && volumes.len() as i32 > limit
            && volumes.values().any(|scheduled| *scheduled)
        {
            let detail = format!(
                "{node} has {} volumes of {}, over its {limit}",
                volumes.len(),
                driver.name
            );
            found.push(Rule::AttachLimit.broken(detail));
        }
    }
}

fn reaches(node: &Node, volume: &PersistentVolume) -> bool {
    let affinity =
        volume.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
    let in_zone = |key: &&str| {
        let wanted = volume.labels().get(*key);
        wanted.is_none_or(|zones| {
            zones.split("__").any(|zone| node.labels().get(*key).is_some_and(|it| it == zone))
        })
    };
    let has_no_zone = ZONE_LABELS.iter().all(|key| !node.labels().contains_key(*key));
    affinity.is_none_or(|selector| nodes::matches_selector(selector, node))
        && (has_no_zone || ZONE_LABELS.iter().all(in_zone))
}

pub(super) fn check_sharing(
    snapshot: &Snapshot,
    residents: &[Resident],
    found: &mut Vec<Violation>,
) {
    let mut users = BTreeMap::new();
    for resident in residents {
        for claim in claims_of(resident) {
            let modes = snapshot
                .claims
                .get(&claim)
                .and_then(|claim| claim.spec.as_ref()?.access_modes.as_ref());
            if modes.is_some_and(|modes| modes.iter().any(|mode| mode == "ReadWriteOncePod"))
                && let Some(other) = users.insert(claim.clone(), resident)
                && (resident.scheduled || other.scheduled)
            {
                found.push(
                    Rule::SharedVolume.broken(format!("{resident} and {other} both use {claim}")),
                );
            }
        }
    }
}
