//! What a pod asks of its node: labels, taints, cordons and host ports.

use k8s_openapi::api::core::v1::{
    ContainerPort, Node, NodeSelector, NodeSelectorRequirement, PodSpec, Taint,
};
use kube::ResourceExt;

use super::resources::is_sidecar;
use super::snapshot::Resident;
use super::{Rule, Violation};

pub(super) fn check(together: &[Resident], found: &mut Vec<Violation>) {
    for (index, resident @ Resident { spec, node, .. }) in together.iter().enumerate() {
        if !resident.scheduled {
            continue;
        }
        let mut others = together.iter().enumerate().filter(|(other, _)| *other != index);
        let rules = [
            (Rule::NodeAffinity, !selects(spec, node)),
            (Rule::Taint, !tolerates_taints(spec, node)),
            (Rule::Cordon, !tolerates_cordon(spec, node)),
            (Rule::HostPort, others.any(|(_, other)| ports_clash(spec, other.spec))),
        ];
        found.extend(
            rules
                .into_iter()
                .filter(|(_, broken)| *broken)
                .map(|(rule, _)| rule.broken(resident.to_string())),
        );
    }
}

pub(super) fn selects(spec: &PodSpec, node: &Node) -> bool {
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity
        .and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
    spec.node_selector.iter().flatten().all(|(key, value)| node.labels().get(key) == Some(value))
        && required.is_none_or(|selector| matches_selector(selector, node))
}

pub(super) fn matches_selector(selector: &NodeSelector, node: &Node) -> bool {
    selector.node_selector_terms.iter().any(|term| {
        let on_labels =
            term.match_expressions.iter().flatten().map(|it| meets(it, node.labels().get(&it.key)));
        let on_name =
            term.match_fields.iter().flatten().map(|it| meets(it, node.metadata.name.as_ref()));
        // An empty term matches nothing.
        on_labels.chain(on_name).reduce(|a, b| a && b).unwrap_or(false)
    })
}

fn meets(requirement: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let listed = value.is_some_and(|value| values.contains(value));
    let numbers = || Some((value?.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match requirement.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

pub(super) fn tolerates_taints(spec: &PodSpec, node: &Node) -> bool {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    taints.all(|taint| taint.effect == "PreferNoSchedule" || tolerates(spec, taint))
}

fn tolerates_cordon(spec: &PodSpec, node: &Node) -> bool {
    let cordon = Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        effect: "NoSchedule".into(),
        ..Taint::default()
    };
    node.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true) || tolerates(spec, &cordon)
}

fn tolerates(spec: &PodSpec, taint: &Taint) -> bool {
    let blank_or = |field: &Option<String>, wanted: &str| {
        ["", wanted].contains(&field.as_deref().unwrap_or_default())
    };
    spec.tolerations.iter().flatten().any(|toleration| {
        let same_value = toleration.value.as_deref().unwrap_or_default()
            == taint.value.as_deref().unwrap_or_default();
        blank_or(&toleration.key, &taint.key)
            && blank_or(&toleration.effect, &taint.effect)
            && (toleration.operator.as_deref() == Some("Exists") || same_value)
    })
}

fn ports_clash(a: &PodSpec, b: &PodSpec) -> bool {
    let address = |port: &ContainerPort| {
        port.host_ip.clone().filter(|ip| !["", "0.0.0.0"].contains(&ip.as_str()))
    };
    let number =
        |port: &ContainerPort| (port.host_port, port.protocol.clone().unwrap_or("TCP".into()));
    host_ports(a).any(|a| {
        host_ports(b).any(|b| {
            number(a) == number(b) && address(a).zip(address(b)).is_none_or(|(a, b)| a == b)
        })
    })
}

fn host_ports(spec: &PodSpec) -> impl Iterator<Item = &ContainerPort> {
    let sidecars = spec.init_containers.iter().flatten().filter(|container| is_sidecar(container));
    let ports = spec
        .containers
        .iter()
        .chain(sidecars)
        .flat_map(|container| container.ports.iter().flatten());
    ports.filter(|port| port.host_port.is_some_and(|number| number > 0))
}
