//! One pod from a workload's template.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use windlass_core::Time;
use windlass_core::object::{
    Effect, Name, Node, NodeRules, NodeSelector, NodeTerm, Operator, Pod, Toleration, VolumeClaim,
};

use super::{COMPLETION_INDEX, Controller, JOB_NAME, Workload};
use crate::translate::{self, Problems};
use crate::wire::{self, Meta, OwnerReference, shared};
use crate::{Translator, keys};

/// Which of a workload's pods to make.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slot<'a> {
    /// A StatefulSet's ordinal, a completion index, or just a number.
    pub index: u32,
    /// Tells a replacement from the pods that had this index before it.
    pub attempt: u32,
    /// The node of a DaemonSet's pod.
    pub node: Option<&'a Name>,
}

pub struct Stamped {
    pub pod: Pod,
    /// From `volumeClaimTemplates`, which may exist already, and from ephemeral volumes.
    pub claims: Vec<VolumeClaim>,
}

impl Workload {
    pub fn stamp(&self, slot: Slot<'_>, created: Time, translator: &Translator) -> Stamped {
        let wire::PodTemplate { metadata, spec } = self.template.clone();
        let mut pod = wire::Pod { metadata, spec, status: wire::PodStatus::default() };
        self.identify(&mut pod.metadata, slot);
        if let Some(group) = self.native_group() {
            pod.spec.scheduling_group.pod_group_name = group.metadata.name;
        }
        let mut claims = self.stateful_claims(&mut pod);
        claims.extend(translate::ephemeral_claims(&pod));
        let mut pod = Pod { created, ..translator.pod(&pod) };
        if self.controller == Controller::DaemonSet {
            self.tolerate_node_conditions(&mut pod.shape.nodes);
        }
        if let Some(node) = slot.node {
            let name = vec![Operator::In(vec![node.clone()])];
            let term = NodeTerm { name, ..NodeTerm::default() };
            pod.shape.nodes.affinity = NodeSelector::AnyOf(vec![term]);
        }
        Stamped { pod, claims }
    }

    /// Whether this is a DaemonSet that wants a pod on the node.
    pub fn runs_on(&self, node: &Node) -> bool {
        if self.controller != Controller::DaemonSet || self.metadata.deletion_timestamp.is_some() {
            return false;
        }
        let mut rules = translate::node_rules(&self.template.spec, &mut Problems::default());
        self.tolerate_node_conditions(&mut rules);
        let mut barriers = node.taints.iter().filter(|t| t.effect != Effect::PreferNoSchedule);
        rules.selector.matches(&node.labels)
            && rules.affinity.matches(node)
            && barriers.all(|taint| rules.tolerations.iter().any(|rule| rule.tolerates(taint)))
    }

    /// Sets the name, UID, owner and labels that the controller would.
    fn identify(&self, pod: &mut Meta, slot: Slot<'_>) {
        let Meta { name, namespace, uid, .. } = &self.metadata;
        let mut owner = OwnerReference {
            api_version: shared("apps/v1"),
            kind: shared(self.kind()),
            name: name.clone(),
            uid: uid.clone(),
            controller: true,
        };
        let index = slot.node.map_or_else(|| shared(&slot.index.to_string()), Name::clone);
        let retry = if slot.attempt == 0 { String::new() } else { format!("-r{}", slot.attempt) };
        pod.name = format!("{name}-{index}{retry}").into();
        match &self.controller {
            Controller::Deployment { .. } => {
                let hash = format!("{:05x}", FxBuildHasher.hash_one(uid) & 0xf_ffff);
                pod.name = format!("{name}-{hash}-{index}{retry}").into();
                pod.labels.insert(keys::TEMPLATE_HASH, shared(&hash));
                owner.kind = shared("ReplicaSet");
                owner.name = format!("{name}-{hash}").into();
            }
            Controller::StatefulSet { .. } => {
                pod.name = format!("{name}-{index}").into();
                pod.labels.insert("statefulset.kubernetes.io/pod-name", pod.name.clone());
                pod.labels.insert("apps.kubernetes.io/pod-index", index.clone());
            }
            Controller::Job(job) => {
                owner.api_version = shared("batch/v1");
                for key in [JOB_NAME, "job-name"] {
                    pod.labels.insert(key, name.clone());
                }
                for key in ["batch.kubernetes.io/controller-uid", "controller-uid"] {
                    pod.labels.insert(key, uid.clone());
                }
                if job.spec.is_indexed() {
                    pod.labels.insert(COMPLETION_INDEX, index.clone());
                }
            }
            Controller::ReplicaSet { .. } | Controller::DaemonSet => {}
        }
        pod.namespace = namespace.clone();
        pod.uid = format!("{uid}/{index}{retry}").into();
        pod.owner_references = vec![owner];
    }

    /// Mounts a StatefulSet's claims, which replace volumes of the same names.
    fn stateful_claims(&self, pod: &mut wire::Pod) -> Vec<VolumeClaim> {
        let Controller::StatefulSet { claims, .. } = &self.controller else { return Vec::new() };
        let mount = |template: &wire::Claim| {
            let name = template.metadata.name.to_string();
            let claim = template.instance(format!("{name}-{}", pod.metadata.name), &pod.metadata);
            pod.spec.volumes.retain(|volume| volume.name != name);
            let claim_name = claim.metadata.name.clone();
            pod.spec.volumes.push(wire::VolumeSource {
                name,
                persistent_volume_claim: Some(wire::ClaimSource { claim_name }),
                ..wire::VolumeSource::default()
            });
            translate::claim(&claim)
        };
        claims.iter().map(mount).collect()
    }

    /// The tolerations that the DaemonSet controller adds.
    fn tolerate_node_conditions(&self, rules: &mut NodeRules) {
        let conditions = [
            ("not-ready", Effect::NoExecute),
            ("unreachable", Effect::NoExecute),
            ("disk-pressure", Effect::NoSchedule),
            ("memory-pressure", Effect::NoSchedule),
            ("pid-pressure", Effect::NoSchedule),
            ("unschedulable", Effect::NoSchedule),
        ];
        let network = ("network-unavailable", Effect::NoSchedule);
        let network = self.template.spec.host_network.then_some(network);
        let tolerations = conditions.into_iter().chain(network).map(|(key, effect)| Toleration {
            key: Some(shared(&format!("node.kubernetes.io/{key}"))),
            operator: Operator::Exists,
            effect: Some(effect),
        });
        rules.tolerations.extend(tolerations);
    }
}
