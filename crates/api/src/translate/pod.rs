use windlass_core::object::{Owner, Phase, Pod, Shape};

use super::membership::membership;
use super::neighbours::neighbour_rules;
use super::node::node_rules;
use super::requests::{effective_request, host_ports};
use super::standing::{is_part_of_node, standing};
use super::storage::pod_volumes;
use super::terms::Terms;
use super::{Problems, Translator, non_empty};
use crate::wire::{self, Condition, Meta, shared};
use crate::{keys, time_of};

impl Translator {
    pub fn pod(&self, pod: &wire::Pod) -> Pod {
        let wire::Pod { metadata, spec, status } = pod;
        let ours = self.serves(&spec.scheduler_name);
        let mut problems = Problems::default();
        let terms = Terms::of(metadata, &mut problems);
        let membership = membership(pod, ours, &terms, &mut problems);
        let standing = standing(pod, terms, &self.peers, &mut problems);
        let shape = Shape {
            requests: effective_request(pod),
            ports: host_ports(spec, &mut problems),
            nodes: node_rules(spec, &mut problems),
            neighbours: neighbour_rules(pod, &mut problems),
            volumes: pod_volumes(pod),
            claims: crate::devices::pod_claims(pod, &mut problems),
        };
        let mooring = super::mooring::mooring(pod, &mut problems);
        Pod {
            key: metadata.key(),
            uid: metadata.uid.clone(),
            standing,
            version: metadata.resource_version.clone(),
            created: metadata.created().unwrap_or_default(),
            labels: metadata.labels.to_labels(),
            ours,
            priority: spec.priority.unwrap_or(0),
            shape,
            problem: problems.0,
            membership,
            owner: owner(metadata),
            node: (!spec.node_name.is_empty()).then(|| shared(&spec.node_name)),
            nominated_node: non_empty(&status.nominated_node_name),
            phase: phase(status),
            gated: !spec.scheduling_gates.is_empty(),
            terminating: metadata.deletion_timestamp.is_some(),
            protected: is_protected(metadata),
            mooring,
            health: crate::devices::health::reports(status),
            reported: Condition::find(&status.conditions, "PodScheduled")
                .filter(|scheduled| !scheduled.holds())
                .map(|scheduled| scheduled.message.as_str().into()),
        }
    }
}

pub(crate) fn phase(status: &wire::PodStatus) -> Phase {
    match &*status.phase {
        "" | "Pending" => Phase::Pending,
        "Succeeded" => {
            let containers = status.container_statuses.iter();
            let last = containers.filter_map(|status| status.state.terminated.finished_at).max();
            Phase::Succeeded { finished: last.map(time_of) }
        }
        "Failed" => Phase::Failed,
        _ => Phase::Running,
    }
}

fn owner(pod: &Meta) -> Option<Owner> {
    let controller = pod.controller()?;
    let workload = match deployment_of(pod) {
        Some(name) => format!("Deployment/{name}"),
        None => format!("{}/{}", controller.kind, controller.name),
    };
    let revision = pod.labels.get(keys::TEMPLATE_HASH).or(pod.labels.get(keys::REVISION_HASH));
    Some(Owner {
        uid: shared(&controller.uid),
        workload: shared(&workload),
        revision: revision.cloned(),
    })
}

/// A Deployment names each of its ReplicaSets after itself and the hash of the template.
pub(crate) fn deployment_of(pod: &Meta) -> Option<&str> {
    let replica_set = pod.controller().filter(|owner| owner.is("apps/v1", "ReplicaSet"))?;
    replica_set.name.strip_suffix(pod.labels.text(keys::TEMPLATE_HASH)?)?.strip_suffix('-')
}

fn is_protected(pod: &Meta) -> bool {
    is_part_of_node(pod)
        || pod.annotations.text(keys::DO_NOT_DISRUPT).is_some_and(|value| value != "false")
        || matches!(pod.annotations.text(keys::SAFE_TO_EVICT), Some("false" | "on-completion"))
}
