//! Whether a pod's volumes can be had on a node, and which ones its unbound claims would get.

use std::collections::BTreeSet;

use crate::model::{Cluster, Member, Mounts, NodeId, Storage, Trial, VolumePlan, VolumeSource};
use crate::object::{Attachable, DiskSharing, Key, Name, Node, PodVolume, Volume, VolumeClaim};
use crate::{ClaimProblem, Constraint, Wait};

/// A problem with a claim that no choice of node can solve.
pub fn unusable_claim(storage: &Storage, mounts: &Mounts) -> Option<Wait> {
    mounts.claims().find_map(|(key, ephemeral)| {
        let problem = match storage.claims.get(&key) {
            None => ClaimProblem::Missing,
            Some(claim) if claim.deleting => ClaimProblem::Deleting,
            Some(claim) if ephemeral && claim.owner != mounts.owner => ClaimProblem::NotOwned,
            Some(claim) if claim.lost => ClaimProblem::Lost,
            Some(claim) if is_taken(storage, claim) => ClaimProblem::InUse,
            Some(claim) if storage.bound_volume(claim).is_some() => return None,
            Some(claim) if claim.volume.is_some() && claim.bind_completed => ClaimProblem::Lost,
            Some(claim) if waits_for_consumer(storage, claim) => return None,
            Some(_) => ClaimProblem::Unbound,
        };
        Some(Wait::Volume { claim: key.name, problem })
    })
}

fn is_taken(storage: &Storage, claim: &VolumeClaim) -> bool {
    claim.traits.modes.read_write_once_pod && storage.is_in_use(&claim.key)
}

fn waits_for_consumer(storage: &Storage, claim: &VolumeClaim) -> bool {
    let class = storage.classes.get(&claim.traits.class);
    claim.volume.is_none() && class.is_some_and(|class| class.waits_for_consumer)
}

/// The few nodes that local disks leave a pod, so that no other need be looked at.
pub struct Tether {
    /// In name order.
    pub nodes: Vec<NodeId>,
    pub elsewhere: Constraint,
}

impl Tether {
    pub fn of(trial: &mut Trial, member: &Member) -> Option<Self> {
        let claims = member.mounts.as_ref()?.claims();
        let hosts = trial.hosts();
        let storage = &trial.storage;
        let claims = claims.filter_map(|(key, _)| storage.claims.get(&key));
        let tethers = claims.filter_map(|claim| Some((claim, storage.few_hosts(claim)?)));
        let (claim, names) = tethers.min_by_key(|(_, names)| names.len())?;
        let mut open = vec![false; hosts.count()];
        names.iter().filter_map(|name| hosts.named(name)).for_each(|host| open[host] = true);
        let all = trial.nodes.by_name().iter().copied();
        let nodes = all.filter(|node| hosts.of(*node).is_some_and(|host| open[host])).collect();
        let elsewhere = match storage.bound_volume(claim) {
            Some(_) => Constraint::VolumeAffinity(claim.key.name.clone()),
            None => Constraint::NoVolume(claim.key.name.clone()),
        };
        Some(Self { nodes, elsewhere })
    }

    pub fn excludes(&self, node: NodeId) -> bool {
        !self.nodes.contains(&node)
    }
}

pub fn plan(cluster: &Cluster, mounts: &Mounts, id: NodeId) -> Result<VolumePlan, Constraint> {
    let storage = &cluster.storage;
    let node = cluster.nodes[id].spec.as_ref().ok_or(Constraint::NoNodes)?;
    if clashes_with_inline_disk(cluster, mounts, id) {
        return Err(Constraint::Disk);
    }
    let mut unbound = Vec::new();
    for (key, _) in mounts.claims() {
        let claim = storage.claims.get(&key).ok_or(Constraint::NoVolume(key.name.clone()))?;
        match storage.bound_volume(claim) {
            _ if is_taken(storage, claim) => return Err(Constraint::ClaimInUse(key.name)),
            Some(volume) if reaches(volume, node) => {}
            Some(_) => return Err(Constraint::VolumeAffinity(key.name)),
            None => unbound.push(claim),
        }
    }
    // Small claims choose first, so that they leave the large volumes alone.
    unbound.sort_by_key(|claim| claim.traits.bytes);
    let mut plan = VolumePlan::new();
    for claim in unbound {
        let source = source(storage, claim, node, &plan);
        plan.push((claim.key.clone(), source.ok_or(Constraint::NoVolume(claim.key.name.clone()))?));
    }
    // Its drivers will register once it runs.
    if !node.outlook.future {
        check_drivers(cluster, mounts, &plan, id)?;
    }
    Ok(plan)
}

fn reaches(volume: &Volume, node: &Node) -> bool {
    volume.affinity.matches(node) && volume.zones.matches(node)
}

fn source(
    storage: &Storage,
    claim: &VolumeClaim,
    node: &Node,
    own_plan: &VolumePlan,
) -> Option<VolumeSource> {
    let existing = |volume: &Volume| {
        reaches(volume, node).then(|| VolumeSource::Existing(volume.name.clone()))
    };
    let provisioned = || {
        can_provision(storage, claim, node).then(|| VolumeSource::Provisioned(node.name.clone()))
    };
    let chosen_node = match storage.plan_for(&claim.key) {
        Some(VolumeSource::Existing(name)) => return existing(storage.volumes.get(name)?),
        Some(VolumeSource::Provisioned(node)) => Some(node),
        None => claim.selected_node.as_ref(),
    };
    if let Some(chosen) = chosen_node {
        return provisioned().filter(|_| *chosen == node.name);
    }
    let wanted = &claim.traits;
    let compatible = |volume: &Volume| {
        let offered = &volume.traits;
        offered.bytes >= wanted.bytes
            && offered.block == wanted.block
            && offered.attributes_class == wanted.attributes_class
    };
    if let Some(reserved) = storage.reserved_for(claim).find(|volume| compatible(volume)) {
        return existing(reserved);
    }
    let unclaimed = storage.smallest_unclaimed(claim, node, |volume| {
        compatible(volume)
            && volume.traits.modes.covers(wanted.modes)
            && claim.selector.matches(&volume.labels)
            && existing(volume).is_some_and(|this| own_plan.iter().all(|(_, used)| *used != this))
    });
    unclaimed.and_then(existing).or_else(provisioned)
}

fn can_provision(storage: &Storage, claim: &VolumeClaim, node: &Node) -> bool {
    let Some(class) = storage.classes.get(&claim.traits.class) else { return false };
    let Some(provisioner) = &class.provisioner else { return false };
    let publishes = storage.drivers.get(provisioner).is_some_and(|csi| csi.publishes_capacity);
    class.allowed_topologies.matches(node) && (!publishes || storage.has_capacity(claim, node))
}

fn inline_disks(mounts: &Mounts) -> impl Iterator<Item = (&Attachable, DiskSharing)> {
    mounts.volumes.iter().filter_map(|volume| match volume {
        PodVolume::Disk { disk, sharing } => Some((disk, *sharing)),
        PodVolume::Claim { .. } => None,
    })
}

fn mounts_on(cluster: &Cluster, node: NodeId) -> impl Iterator<Item = &Mounts> {
    cluster.pods_on(node).filter_map(|pod| pod.member.mounts.as_deref())
}

fn clashes_with_inline_disk(cluster: &Cluster, mounts: &Mounts, node: NodeId) -> bool {
    inline_disks(mounts).any(|(disk, sharing)| {
        mounts_on(cluster, node).flat_map(inline_disks).any(|(other, other_sharing)| {
            other == disk && [sharing, other_sharing].contains(&DiskSharing::Exclusive)
        })
    })
}

/// A volume that takes one of a driver's attachments. One still to be made goes by its claim.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Attachment<'a> {
    Handle(&'a Name),
    Future(Key),
}

fn attachment_of(disk: &Attachable) -> (&Name, Attachment<'_>) {
    (&disk.driver, Attachment::Handle(&disk.handle))
}

fn attachments<'a>(
    storage: &'a Storage,
    mounts: &'a Mounts,
    plan: &'a [(Key, VolumeSource)],
) -> impl Iterator<Item = (&'a Name, Attachment<'a>)> {
    let claimed = mounts.claims().filter_map(move |(key, _)| {
        let claim = storage.claims.get(&key)?;
        let own = plan.iter().find(|(planned, _)| *planned == key).map(|(_, source)| source);
        let planned = match own.or_else(|| storage.plan_for(&key)) {
            Some(VolumeSource::Existing(name)) => Some(name),
            _ => None,
        };
        match claim.volume.as_ref().or(planned).and_then(|name| storage.volumes.get(name)) {
            Some(volume) => volume.attachable.as_ref().map(attachment_of),
            None => {
                let driver = storage.classes.get(&claim.traits.class)?.provisioner.as_ref()?;
                Some((driver, Attachment::Future(key)))
            }
        }
    });
    claimed.chain(inline_disks(mounts).map(|(disk, _)| attachment_of(disk)))
}

fn check_drivers(
    cluster: &Cluster,
    mounts: &Mounts,
    plan: &VolumePlan,
    node: NodeId,
) -> Result<(), Constraint> {
    let (storage, name) = (&cluster.storage, &cluster.nodes[node].name);
    let wanted: BTreeSet<_> = attachments(storage, mounts, plan).collect();
    let installed = storage.csi_nodes.get(name).map_or(&[][..], |csi| &csi.drivers);
    let drivers: BTreeSet<&Name> = wanted.iter().map(|(driver, _)| *driver).collect();
    for driver in drivers {
        let Some((_, limit)) = installed.iter().find(|(known, _)| known == driver) else {
            if storage.drivers.get(driver).is_some_and(|csi| csi.required_on_node) {
                return Err(Constraint::MissingDriver(driver.clone()));
            }
            continue;
        };
        let Some(limit) = limit else { continue };
        let lingering = storage.attached_to(name).filter_map(|volume| volume.attachable.as_ref());
        let used: BTreeSet<_> = mounts_on(cluster, node)
            .flat_map(|mounts| attachments(storage, mounts, &[]))
            .chain(lingering.map(attachment_of))
            .filter(|(other, _)| *other == driver)
            .collect();
        let new = wanted.difference(&used).filter(|(other, _)| *other == driver).count();
        if new > 0 && used.len() + new > *limit as usize {
            return Err(Constraint::AttachLimit(driver.clone()));
        }
    }
    Ok(())
}
