//! Stands in for a cluster in which every action succeeds at once, for `plan` and the dry run.

use std::collections::HashMap;

use windlass_core::object::{
    Departure, DeviceClaim, Effect, Key, Kind, LEAVING_TAINT, Name, Node, NodeCharges,
    NodeSelector, NodeTerm, Object, Pod, Readiness, Requirement, Selector, Taint,
};
use windlass_core::{Action, ClaimWrite, Event, NodeAction, Outcome, Time};

use crate::keys;
use crate::manifest::{claims, volumes};

#[derive(Default)]
pub struct Store {
    objects: HashMap<(Kind, Key), Object>,
    /// What each pod's devices take from its node, which counts once it is bound.
    described: HashMap<Key, Vec<(Name, NodeCharges)>>,
}

impl Store {
    pub fn insert(&mut self, object: Object) {
        // They are the bulk of a cluster with devices, and no action reads or changes one.
        if !matches!(object, Object::DeviceSlice(_)) {
            self.objects.insert(object.identity(), object);
        }
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) {
        self.objects.remove(&(kind, key.clone()));
        if kind == Kind::Pod {
            self.described.remove(key);
        }
    }

    pub fn clear(&mut self, kind: Kind) {
        self.objects.retain(|(its, _), _| *its != kind);
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<Object> {
        self.objects.get(&(kind, key.clone())).cloned()
    }

    pub fn pod(&self, key: &Key) -> Option<Box<Pod>> {
        let Object::Pod(pod) = self.get(Kind::Pod, key)? else { return None };
        Some(pod)
    }

    pub fn claim(&self, key: &Key) -> Option<DeviceClaim> {
        let Object::DeviceClaim(claim) = self.get(Kind::DeviceClaim, key)? else { return None };
        Some(*claim)
    }

    /// `echoes` gets what the watches would report next, for the caller to store. `None` if an
    /// object is missing.
    pub fn perform(
        &mut self,
        action: &Action,
        now: Time,
        echoes: &mut Vec<Event>,
    ) -> Option<Outcome> {
        match action {
            Action::Bind { pod, node, marks, queue } => {
                let mut bound = self.pod(&pod.key)?;
                if let Some(described) = self.described.remove(&pod.key) {
                    bound.shape.requests = claims::described_requests(&bound, &described);
                }
                bound.node = Some(node.clone());
                bound.nominated_node = None;
                bound.standing.charged_to = queue.clone();
                bound.standing.started = Some(now);
                if let Some(membership) = &mut bound.membership {
                    membership.marks = *marks;
                }
                echoes.push(Event::Applied(Object::Pod(bound)));
            }
            Action::Evict { pod, .. } => {
                echoes.push(Event::Deleted(Kind::Pod, pod.key.clone()));
                self.release_claims(&pod.key, echoes);
            }
            Action::ClaimVolume { volume, claim, .. } => {
                let claim = self.get(Kind::VolumeClaim, &claim.key)?;
                let volume = self.get(Kind::Volume, &Key::global(volume.clone()))?;
                let (Object::VolumeClaim(mut claim), Object::Volume(mut volume)) = (claim, volume)
                else {
                    return None;
                };
                volumes::bind(&mut claim, &mut volume);
                echoes.extend(
                    [Object::Volume(volume), Object::VolumeClaim(claim)].map(Event::Applied),
                );
            }
            Action::ProvisionVolume { claim, node, .. } => {
                echoes.extend(self.provision(&claim.key, node.clone())?.map(Event::Applied));
            }
            Action::ReadGroup { kind, key } => {
                let Object::Group(group) = self.get(Kind::Group(*kind), key)? else { return None };
                return Some(Outcome::Read(Box::new(group)));
            }
            Action::DescribeDevices { pod, claims } => {
                self.described.insert(pod.key.clone(), claims.clone());
            }
            Action::WriteClaim(write) => return self.write_claim(write, echoes),
            Action::Nodes(NodeAction::Taint { node, leaving }) => {
                let Object::Node(mut node) = self.get(Kind::Node, &node.key)? else { return None };
                mark_leaving(&mut node, *leaving);
                echoes.push(Event::Applied(Object::Node(node)));
            }
            _ => {}
        }
        Some(Outcome::Done)
    }

    fn provision(&self, claim: &Key, node: Name) -> Option<[Object; 2]> {
        let Object::VolumeClaim(mut claim) = self.get(Kind::VolumeClaim, claim)? else {
            return None;
        };
        let class = self.get(Kind::StorageClass, &Key::global(claim.traits.class.clone()))?;
        let host = self.get(Kind::Node, &Key::global(node.clone()))?;
        let (Object::StorageClass(class), Object::Node(host)) = (class, host) else { return None };
        let mut volume = volumes::provision(&mut claim, &class)?;
        // Only the provisioner knows how far it reaches. One node is safe for a single writer.
        if let Some(hostname) = host.labels.get(keys::HOSTNAME)
            && !(claim.traits.modes.read_write_many || claim.traits.modes.read_only_many)
        {
            let labels = Selector(vec![Requirement::equals(keys::HOSTNAME, hostname.clone())]);
            volume.affinity = NodeSelector::AnyOf(vec![NodeTerm { labels, name: Vec::new() }]);
        }
        claim.selected_node = Some(node);
        Some([Object::Volume(volume), Object::VolumeClaim(claim)])
    }

    fn write_claim(&self, write: &ClaimWrite, echoes: &mut Vec<Event>) -> Option<Outcome> {
        let key = write.key();
        let mut pod = match write {
            ClaimWrite::Create { pod, .. } => self.pod(&pod.key),
            _ => None,
        };
        let written = claims::write(write, self.claim(key), pod.as_deref_mut());
        echoes.extend(pod.map(|pod| Event::Applied(Object::Pod(pod))));
        let Some(claim) = written else {
            echoes.push(Event::Deleted(Kind::DeviceClaim, key.clone()));
            return None;
        };
        let claim = Box::new(DeviceClaim { readiness: Readiness::Ready, ..claim });
        echoes.push(Event::Applied(Object::DeviceClaim(claim.clone())));
        Some(Outcome::Claim(claim))
    }

    fn release_claims(&self, pod: &Key, echoes: &mut Vec<Event>) {
        let Some(pod) = self.pod(pod) else { return };
        for mut claim in claims::of(&pod).filter_map(|key| self.claim(&key)) {
            claims::release(&mut claim, &pod.uid);
            echoes.push(Event::Applied(Object::DeviceClaim(Box::new(claim))));
        }
    }
}

pub fn mark_leaving(node: &mut Node, leaving: Option<Departure>) {
    node.taints.retain(|taint| &*taint.key != LEAVING_TAINT);
    node.taints.extend(leaving.map(|departure| Taint {
        key: LEAVING_TAINT.into(),
        value: departure.name().into(),
        effect: Effect::NoSchedule,
    }));
}
