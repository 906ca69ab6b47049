//! Volumes and everything around them. These objects cannot carry a problem, so a selector that
//! cannot be read matches nothing, and the pods that need the volume wait.

use windlass_core::object::{
    AccessModes, Attachable, CsiDriver, CsiNode, DiskSharing, Key, Name, NodeSelector, NodeTerm,
    Operator, PodVolume, Requirement, Selector, StorageCapacity, StorageClass, Volume,
    VolumeAttachment, VolumeClaim, VolumeTraits,
};

use super::{Problems, label_selector, listed, node_selector, non_empty};
use crate::keys;
use crate::wire::{
    self, AccessMode, Amounts, BindingMode, EBS_DRIVER, GCE_DRIVER, MIGRATED, Meta, Strings,
    VolumeMode, shared,
};

pub(super) fn pod_volumes(pod: &wire::Pod) -> Vec<PodVolume> {
    let volume = |source: &wire::VolumeSource| {
        if let Some(claim) = &source.persistent_volume_claim {
            return Some(PodVolume::Claim { name: claim.claim_name.clone(), ephemeral: false });
        }
        if source.ephemeral.is_some() {
            return Some(PodVolume::Claim { name: ephemeral_name(pod, source), ephemeral: true });
        }
        let (driver, disk) = (source.migrated_disk())
            .or_else(|| Some((ISCSI, source.iscsi.as_deref()?)))
            .or_else(|| Some((RBD, source.rbd.as_deref()?)))?;
        let sharing = match driver {
            EBS_DRIVER => DiskSharing::Exclusive,
            GCE_DRIVER | ISCSI | RBD if !disk.read_only => DiskSharing::Exclusive,
            _ => DiskSharing::Shared,
        };
        Some(PodVolume::Disk { disk: attachable(driver, disk), sharing })
    };
    pod.spec.volumes.iter().filter_map(volume).collect()
}

/// The claims that a controller would make for the pod's ephemeral volumes.
pub(crate) fn ephemeral_claims(pod: &wire::Pod) -> impl Iterator<Item = VolumeClaim> {
    pod.spec.volumes.iter().filter_map(|source| {
        let template = &source.ephemeral.as_ref()?.volume_claim_template;
        let made = template.instance(ephemeral_name(pod, source), &pod.metadata);
        Some(VolumeClaim { owner: Some(pod.metadata.uid.clone()), ..claim(&made) })
    })
}

fn ephemeral_name(pod: &wire::Pod, source: &wire::VolumeSource) -> Name {
    format!("{}-{}", pod.metadata.name, source.name).into()
}

const ISCSI: &str = "kubernetes.io/iscsi";
const RBD: &str = "kubernetes.io/rbd";

fn attachable(driver: &str, disk: &wire::Disk) -> Attachable {
    let handle = match driver {
        // Both aws://us-east-1a/vol-1 and vol-1 name the same volume.
        EBS_DRIVER => disk.id.rsplit('/').next().unwrap_or_default().into(),
        RBD => format!("{}/{}", disk.pool.as_deref().unwrap_or("rbd"), disk.id).into(),
        _ => disk.id.as_str().into(),
    };
    Attachable { driver: shared(driver), handle }
}

pub fn claim(claim: &wire::Claim) -> VolumeClaim {
    let wire::Claim { metadata, spec, status } = claim;
    VolumeClaim {
        key: metadata.key(),
        uid: metadata.uid.clone(),
        version: metadata.resource_version.clone(),
        traits: VolumeTraits {
            class: class(metadata, spec.storage_class_name.as_deref().unwrap_or_default()),
            attributes_class: spec.volume_attributes_class_name.clone(),
            bytes: bytes(&spec.resources.requests),
            modes: access_modes(&spec.access_modes),
            block: spec.volume_mode == VolumeMode::Block,
        },
        selector: match &spec.selector {
            Some(selector) => label_selector(Some(selector), &mut Problems::default()),
            None => Selector::default(),
        },
        volume: non_empty(&spec.volume_name),
        bind_completed: metadata.annotations.get(keys::BIND_COMPLETED).is_some(),
        lost: status.phase == "Lost",
        deleting: metadata.deletion_timestamp.is_some(),
        selected_node: metadata.annotations.get(keys::SELECTED_NODE).cloned(),
        owner: metadata.controller().map(|owner| owner.uid.clone()),
    }
}

pub fn volume(volume: &wire::Volume) -> Volume {
    let wire::Volume { metadata, spec, status } = volume;
    let csi = spec
        .csi
        .as_ref()
        .map(|csi| Attachable { driver: shared(&csi.driver), handle: csi.volume_handle.clone() });
    Volume {
        name: metadata.name.clone(),
        version: metadata.resource_version.clone(),
        labels: metadata.labels.to_labels(),
        traits: VolumeTraits {
            class: class(metadata, &spec.storage_class_name),
            attributes_class: spec.volume_attributes_class_name.clone(),
            bytes: bytes(&spec.capacity),
            modes: access_modes(&spec.access_modes),
            block: spec.volume_mode == VolumeMode::Block,
        },
        available: status.phase == "Available" && metadata.deletion_timestamp.is_none(),
        claim: spec.claim_ref.as_ref().map(|claim| {
            (Key::new(shared(&claim.namespace), claim.name.clone()), non_empty(&claim.uid))
        }),
        affinity: node_selector(spec.node_affinity.required.as_ref(), &mut Problems::default()),
        zones: zones(&metadata.labels),
        is_local: spec.local.is_some() || spec.host_path.is_some(),
        attachable: csi.or_else(|| spec.migrated_disk().map(|(name, disk)| attachable(name, disk))),
    }
}

/// The beta annotation still wins over the field.
fn class(metadata: &Meta, field: &str) -> Name {
    shared(metadata.annotations.text(keys::BETA_STORAGE_CLASS).unwrap_or(field))
}

fn bytes(amounts: &Amounts) -> i64 {
    amounts.get("storage").map_or(0, |size| size.units())
}

fn access_modes(modes: &[AccessMode]) -> AccessModes {
    AccessModes {
        read_write_once: modes.contains(&AccessMode::ReadWriteOnce),
        read_only_many: modes.contains(&AccessMode::ReadOnlyMany),
        read_write_many: modes.contains(&AccessMode::ReadWriteMany),
        read_write_once_pod: modes.contains(&AccessMode::ReadWriteOncePod),
    }
}

/// A node must match each of the volume's zone and region labels, unless it has no such label at
/// all. Where it lacks a beta label, the label's successor stands in.
fn zones(labels: &Strings) -> NodeSelector {
    const ZONE: &str = "topology.kubernetes.io/zone";
    const REGION: &str = "topology.kubernetes.io/region";
    const KEYS: [(&str, Option<&str>); 4] = [
        ("failure-domain.beta.kubernetes.io/zone", Some(ZONE)),
        ("failure-domain.beta.kubernetes.io/region", Some(REGION)),
        (ZONE, None),
        (REGION, None),
    ];
    let rule = |key, operator| Requirement { key: shared(key), operator };
    let mut ways = vec![Vec::new()];
    for (key, successor) in KEYS {
        let Some(value) = labels.get(key) else { continue };
        let zones: Vec<Name> = value.split("__").map(|zone| shared(zone.trim())).collect();
        if zones.iter().any(|zone| zone.is_empty()) {
            continue;
        }
        let within = |key| rule(key, Operator::In(zones.clone()));
        let mut choices = vec![vec![within(key)]];
        choices.extend(successor.map(|next| vec![rule(key, Operator::DoesNotExist), within(next)]));
        ways = (ways.iter())
            .flat_map(|way| choices.iter().map(move |choice| [&way[..], choice].concat()))
            .collect();
    }
    if ways[0].is_empty() {
        return NodeSelector::Everywhere;
    }
    ways.push(KEYS.map(|(key, _)| rule(key, Operator::DoesNotExist)).into());
    any_of(ways.into_iter().map(Selector))
}

fn any_of(selectors: impl Iterator<Item = Selector>) -> NodeSelector {
    NodeSelector::AnyOf(selectors.map(|labels| NodeTerm { labels, name: Vec::new() }).collect())
}

pub fn storage_class(class: &wire::StorageClass) -> StorageClass {
    let terms = class.allowed_topologies.iter().map(|term| {
        let rules = listed(&term.match_label_expressions).iter().map(|rule| Requirement {
            key: shared(&rule.key),
            operator: Operator::In(rule.values.iter().map(|value| shared(value)).collect()),
        });
        if rules.len() == 0 { Selector::nothing() } else { Selector(rules.collect()) }
    });
    let migrated = MIGRATED.iter().find(|(in_tree, _)| **in_tree == *class.provisioner);
    StorageClass {
        name: class.metadata.name.clone(),
        waits_for_consumer: class.volume_binding_mode == BindingMode::WaitForFirstConsumer,
        provisioner: match migrated.map_or(&*class.provisioner, |(_, driver)| driver) {
            "" | "kubernetes.io/no-provisioner" => None,
            driver => Some(shared(driver)),
        },
        allowed_topologies: if terms.len() == 0 { NodeSelector::Everywhere } else { any_of(terms) },
    }
}

pub fn storage_capacity(capacity: &wire::StorageCapacity) -> StorageCapacity {
    StorageCapacity {
        key: capacity.metadata.key(),
        class: shared(&capacity.storage_class_name),
        nodes: label_selector(capacity.node_topology.as_ref(), &mut Problems::default()),
        largest_volume: capacity.maximum_volume_size.unwrap_or(capacity.capacity).units(),
    }
}

pub fn csi_driver(driver: &wire::CsiDriver) -> CsiDriver {
    CsiDriver {
        name: driver.metadata.name.clone(),
        publishes_capacity: driver.spec.storage_capacity,
        required_on_node: driver.spec.prevent_pod_scheduling_if_missing,
    }
}

pub fn csi_node(node: &wire::CsiNode) -> CsiNode {
    let drivers = node.spec.drivers.iter();
    CsiNode {
        name: node.metadata.name.clone(),
        drivers: drivers.map(|driver| (shared(&driver.name), driver.allocatable.count)).collect(),
    }
}

pub fn volume_attachment(attachment: &wire::VolumeAttachment) -> VolumeAttachment {
    VolumeAttachment {
        name: attachment.metadata.name.clone(),
        node: attachment.spec.node_name.clone(),
        volume: attachment.spec.source.persistent_volume_name.clone(),
    }
}
