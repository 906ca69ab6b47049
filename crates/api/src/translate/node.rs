//! Nodes and namespaces, and the rules of a pod that depend on the node alone.

use k8s_openapi::api::core::v1 as k8s;
use windlass_core::object::{
    Effect, Name, Namespace, Node, NodeRules, Operator, Requirement, Selector, Taint, Toleration,
    Weighted,
};

use super::selector::{NEVER, node_term};
use super::{Problems, listed, node_selector, resources};
use crate::wire::{self, Condition, TaintEffect, shared};

pub fn node(node: &wire::Node) -> Node {
    let taints = node.spec.taints.iter().map(|taint| Taint {
        key: shared(&taint.key),
        value: shared(&taint.value),
        effect: match taint.effect {
            TaintEffect::NoSchedule => Effect::NoSchedule,
            TaintEffect::PreferNoSchedule => Effect::PreferNoSchedule,
            TaintEffect::NoExecute => Effect::NoExecute,
        },
    });
    Node {
        name: shared(&node.metadata.name),
        labels: node.metadata.labels.to_labels(),
        taints: taints.collect(),
        cordoned: node.spec.unschedulable,
        unready: Condition::find(&node.status.conditions, "Ready").is_some_and(|c| !c.holds()),
        allocatable: resources(&node.status.allocatable),
        features: node.status.declared_features.clone(),
        quarantine: crate::devices::health::quarantine(&node.metadata),
        machine: Box::new(super::machine::machine(node)),
        ..Node::default()
    }
}

pub fn namespace(namespace: &wire::Header) -> Namespace {
    let metadata = &namespace.metadata;
    Namespace { name: metadata.name.clone(), labels: metadata.labels.to_labels() }
}

pub(crate) fn node_rules(spec: &wire::PodSpec, problems: &mut Problems) -> NodeRules {
    let none = k8s::NodeAffinity::default();
    let affinity = spec.affinity.as_ref().and_then(|a| a.node_affinity.as_ref()).unwrap_or(&none);
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref();
    let labels = spec.node_selector.iter();
    NodeRules {
        selector: Selector(
            labels.map(|(k, v)| Requirement::equals(k.clone(), v.clone())).collect(),
        ),
        affinity: node_selector(required, problems),
        preferred: listed(&affinity.preferred_during_scheduling_ignored_during_execution)
            .iter()
            .map(|wish| weighted(wish.weight, node_term(&wish.preference, problems)))
            .collect(),
        tolerations: spec.tolerations.iter().map(|rule| toleration(rule, problems)).collect(),
        features: features(spec),
        ..NodeRules::default()
    }
}

pub(super) fn weighted<T>(weight: i32, term: T) -> Weighted<T> {
    Weighted { weight: weight.clamp(1, 100) as u8, term }
}

fn toleration(rule: &k8s::Toleration, problems: &mut Problems) -> Toleration {
    let value = rule.value.as_deref().unwrap_or_default();
    let mut operator = match rule.operator.as_deref().unwrap_or_default() {
        "" | "Equal" => Operator::In(vec![shared(value)]),
        "Exists" => Operator::Exists,
        "Gt" => value.parse().map_or(NEVER, Operator::Gt),
        "Lt" => value.parse().map_or(NEVER, Operator::Lt),
        other => {
            problems.unsupported(format!("toleration operator {other:?}"));
            NEVER
        }
    };
    let effect = match rule.effect.as_deref().unwrap_or_default() {
        "" => None,
        "NoSchedule" => Some(Effect::NoSchedule),
        "PreferNoSchedule" => Some(Effect::PreferNoSchedule),
        "NoExecute" => Some(Effect::NoExecute),
        other => {
            problems.unsupported(format!("toleration effect {other:?}"));
            operator = NEVER;
            None
        }
    };
    let key = rule.key.as_deref().filter(|key| !key.is_empty()).map(shared);
    Toleration { key, operator, effect }
}

/// The declared features that upstream infers from a pod for scheduling.
fn features(spec: &wire::PodSpec) -> Vec<Name> {
    let containers = spec.containers.iter().chain(&spec.init_containers);
    let mut rules = containers.flat_map(|container| &container.restart_policy_rules);
    let needs = [
        (
            "RestartAllContainersOnContainerExits",
            rules.any(|rule| rule.action == "RestartAllContainers"),
        ),
        ("UserNamespacesHostNetworkSupport", spec.host_network && spec.host_users == Some(false)),
    ];
    needs.into_iter().filter(|(_, needed)| *needed).map(|(name, _)| shared(name)).collect()
}
