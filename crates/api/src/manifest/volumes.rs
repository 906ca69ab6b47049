//! What the volume controller and a provisioner would do.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use windlass_core::object::{Attachable, Key, Name, Object, StorageClass, Volume, VolumeClaim};

/// Binds the claims that wait for no pod and that no API server has seen: to the volume that they
/// name or that names them, to the smallest that suits, or to a new one. Returns the new ones.
pub fn settle<'a>(objects: impl Iterator<Item = &'a mut Object>) -> Vec<Volume> {
    let mut claims = Vec::new();
    let mut volumes = BTreeMap::new();
    let mut classes = FxHashMap::default();
    for object in objects {
        match object {
            Object::VolumeClaim(claim) if claim.version.is_empty() && !claim.bind_completed => {
                claims.push(claim);
            }
            Object::Volume(volume) => drop(volumes.insert(volume.name.clone(), volume)),
            Object::StorageClass(class) => drop(classes.insert(class.name.clone(), &*class)),
            _ => {}
        }
    }
    let reserved: FxHashMap<Key, Name> = (volumes.values())
        .filter_map(|volume| Some((volume.claim.clone()?.0, volume.name.clone())))
        .collect();
    let (named, open): (Vec<_>, Vec<_>) = (claims.into_iter())
        .partition(|claim| claim.volume.is_some() || reserved.contains_key(&claim.key));
    for claim in named {
        let name = claim.volume.as_ref().or(reserved.get(&claim.key));
        if let Some(volume) = name.and_then(|name| volumes.get_mut(name))
            && volume.claim.as_ref().is_none_or(|(key, _)| *key == claim.key)
        {
            bind(claim, volume);
        }
    }

    let mut free: Vec<_> =
        volumes.into_values().filter(|v| v.available && v.claim.is_none()).collect();
    free.sort_by_key(|volume| volume.traits.bytes);
    let mut provisioned = Vec::new();
    for claim in open {
        let class = classes.get(&claim.traits.class);
        if class.is_some_and(|class| class.waits_for_consumer) {
            continue;
        }
        match free.iter().position(|volume| suits(volume, claim)) {
            Some(position) => bind(claim, free.remove(position)),
            None => provisioned.extend(class.and_then(|class| provision(claim, class))),
        }
    }
    provisioned
}

pub fn suits(volume: &Volume, claim: &VolumeClaim) -> bool {
    let (offered, wanted) = (&volume.traits, &claim.traits);
    (&offered.class, &offered.attributes_class) == (&wanted.class, &wanted.attributes_class)
        && offered.block == wanted.block
        && offered.bytes >= wanted.bytes
        && offered.modes.covers(wanted.modes)
        && claim.selector.matches(&volume.labels)
}

pub fn bind(claim: &mut VolumeClaim, volume: &mut Volume) {
    volume.claim = Some((claim.key.clone(), Some(claim.uid.clone())));
    volume.available = false;
    claim.volume = Some(volume.name.clone());
    claim.bind_completed = true;
}

/// Binds the claim to a new volume that every node of the class's topology reaches, if the class
/// has a provisioner.
pub fn provision(claim: &mut VolumeClaim, class: &StorageClass) -> Option<Volume> {
    let name = Name::from(format!("pvc-{}", claim.uid));
    let mut volume = Volume {
        attachable: Some(Attachable { driver: class.provisioner.clone()?, handle: name.clone() }),
        name,
        traits: claim.traits.clone(),
        affinity: class.allowed_topologies.clone(),
        ..Volume::default()
    };
    bind(claim, &mut volume);
    Some(volume)
}
