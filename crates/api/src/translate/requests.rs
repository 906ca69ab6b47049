//! What a pod takes from its node.

use std::ops::Add;

use windlass_core::object::{CPU, HostPort, MEMORY, PODS, Protocol, Resources};

use super::Problems;
use crate::wire::{self, Amounts, Condition, Container, ContainerStatus};

/// In the engine's units.
pub fn resources(amounts: &Amounts) -> Resources {
    in_model_units(amounts).collect()
}

fn in_model_units(amounts: &Amounts) -> impl Iterator<Item = (windlass_core::object::Name, i64)> {
    amounts.iter().map(|(name, amount)| match &**name {
        CPU => (name.clone(), amount.milli()),
        _ => (name.clone(), amount.units()),
    })
}

pub(super) fn effective_request(pod: &wire::Pod) -> Resources {
    let (spec, status) = (&pod.spec, &pod.status);
    let infeasible = Condition::find(&status.conditions, "PodResizePending")
        .is_some_and(|pending| pending.reason == "Infeasible");
    // During a resize the node may have to provide the old figure or the new one.
    let resizing = |wanted: &Amounts, applied: &Amounts, allocated: &Amounts| {
        let mut most = applied.clone();
        most.merge(allocated, Ord::max);
        if most.is_empty() || !infeasible {
            most.merge(wanted, Ord::max);
        }
        most
    };
    let of_container = |container: &Container, statuses: &[ContainerStatus]| {
        let wanted = &container.resources.requests;
        match statuses.iter().find(|status| status.name == container.name) {
            Some(now) => resizing(wanted, &now.resources.requests, &now.allocated_resources),
            None => wanted.clone(),
        }
    };
    let mut total = peak(
        spec,
        |container| of_container(container, &status.container_statuses),
        |sidecar| of_container(sidecar, &status.init_container_statuses),
    );

    total.merge(&crate::devices::device_requests(pod), Add::add);

    let wanted = &spec.resources.requests;
    if !wanted.is_empty() {
        let whole = resizing(wanted, &status.resources.requests, &status.allocated_resources);
        for (name, amount) in whole.iter() {
            if is_pod_level(name) && wanted.get(name).is_some() {
                total.insert(name, *amount);
            }
        }
    }
    total.merge(&spec.overhead, Add::add);
    in_model_units(&total).filter(|(name, _)| &**name != PODS).collect()
}

/// The most that the containers ask for at any one time, from the first init container on.
pub(crate) fn peak(
    spec: &wire::PodSpec,
    of_container: impl Fn(&Container) -> Amounts,
    of_sidecar: impl Fn(&Container) -> Amounts,
) -> Amounts {
    let (mut running, mut starting) = (Amounts::default(), Amounts::default());
    for container in &spec.init_containers {
        if container.is_sidecar() {
            running.merge(&of_sidecar(container), Add::add);
        } else {
            let mut step = container.resources.requests.clone();
            step.merge(&running, Add::add);
            starting.merge(&step, Ord::max);
        }
    }
    for container in &spec.containers {
        running.merge(&of_container(container), Add::add);
    }
    running.merge(&starting, Ord::max);
    running
}

pub(crate) fn is_pod_level(resource: &str) -> bool {
    matches!(resource, CPU | MEMORY) || resource.starts_with("hugepages-")
}

pub(super) fn host_ports(spec: &wire::PodSpec, problems: &mut Problems) -> Vec<HostPort> {
    let sidecars = spec.init_containers.iter().filter(|container| container.is_sidecar());
    let declared = sidecars.chain(&spec.containers).flat_map(|container| &container.ports);
    let host_port = |declared: &wire::ContainerPort| {
        let port = match declared.host_port {
            0 if spec.host_network && declared.container_port > 0 => declared.container_port,
            0 => return None,
            port => port,
        };
        let protocol = match &*declared.protocol {
            "" | "TCP" => Protocol::Tcp,
            "UDP" => Protocol::Udp,
            "SCTP" => Protocol::Sctp,
            other => {
                problems.unsupported(format!("port protocol {other:?}"));
                return None;
            }
        };
        // Only 0.0.0.0 stands for every address upstream. So, here, does one that is unreadable.
        let address = declared.host_ip.parse().ok().filter(|_| declared.host_ip != "0.0.0.0");
        Some(HostPort { address, protocol, port })
    };
    declared.filter_map(host_port).collect()
}
