//! No node gives out more than it has.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::snapshot::Resident;
use super::{Rule, Violation};

/// In thousandths.
type Amounts<'a> = BTreeMap<&'a str, i128>;

pub(super) fn check(together: &[Resident], found: &mut Vec<Violation>) {
    let allocatable =
        amounts(together[0].node.status.as_ref().and_then(|status| status.allocatable.as_ref()));
    let (mut used, mut by_scheduled) = (Amounts::new(), Amounts::new());
    for resident in together {
        let request = effective_request(resident);
        add(&mut used, &request);
        if resident.scheduled {
            add(&mut by_scheduled, &request);
        }
    }
    for (resource, _) in by_scheduled.into_iter().filter(|(_, amount)| *amount > 0) {
        let (used, has) = (used[resource], allocatable.get(resource).copied().unwrap_or(0));
        if used > has {
            let node = together[0].node_name();
            found.push(
                Rule::Overcommitted
                    .broken(format!("{node} has {has}m of {resource}, and pods ask {used}m")),
            );
        }
    }
}

pub(super) fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

fn effective_request<'a>(resident: &Resident<'a>) -> Amounts<'a> {
    let (mut running, mut starting) = (Amounts::new(), Amounts::new());
    for container in resident.spec.init_containers.iter().flatten() {
        let mut request = container_request(resident, container);
        if is_sidecar(container) {
            add(&mut running, &request);
        } else {
            add(&mut request, &running);
            raise(&mut starting, &request);
        }
    }
    for container in &resident.spec.containers {
        add(&mut running, &container_request(resident, container));
    }
    raise(&mut running, &starting);
    running.extend(requests(&resident.spec.resources));
    add(&mut running, &amounts(resident.spec.overhead.as_ref()));
    // What a claim serves does not come from the node's device plugins.
    let served = resident.pod.status.iter().flat_map(|it| &it.extended_resource_claim_status);
    for mapping in served.flat_map(|status| &status.request_mappings) {
        running.remove(mapping.resource_name.as_str());
    }
    running.insert("pods", 1000);
    running
}

/// While it is resized, a container holds the most that it was given or may be given.
fn container_request<'a>(resident: &Resident<'a>, container: &'a Container) -> Amounts<'a> {
    let desired = requests(&container.resources);
    let Some(pod_status) = &resident.pod.status else { return desired };
    let mut statuses =
        pod_status.container_statuses.iter().chain(&pod_status.init_container_statuses).flatten();
    let Some(status) =
        statuses.find(|status| status.name == container.name && status.resources.is_some())
    else {
        return desired;
    };
    let mut held = requests(&status.resources);
    raise(&mut held, &amounts(status.allocated_resources.as_ref()));
    let mut conditions = pod_status.conditions.iter().flatten();
    if !conditions
        .any(|it| it.type_ == "PodResizePending" && it.reason.as_deref() == Some("Infeasible"))
    {
        raise(&mut held, &desired);
    }
    held
}

fn requests(resources: &Option<ResourceRequirements>) -> Amounts<'_> {
    amounts(resources.as_ref().and_then(|resources| resources.requests.as_ref()))
}

fn amounts(quantities: Option<&BTreeMap<String, Quantity>>) -> Amounts<'_> {
    quantities
        .into_iter()
        .flatten()
        .map(|(resource, quantity)| (resource.as_str(), thousandths(&quantity.0)))
        .collect()
}

fn add<'a>(total: &mut Amounts<'a>, more: &Amounts<'a>) {
    for (resource, amount) in more {
        *total.entry(resource).or_default() += amount;
    }
}

fn raise<'a>(total: &mut Amounts<'a>, floor: &Amounts<'a>) {
    for (resource, amount) in floor {
        let entry = total.entry(resource).or_default();
        *entry = (*entry).max(*amount);
    }
}

pub(super) fn thousandths(quantity: &str) -> i128 {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
        .into_iter()
        .zip((1..).map(|power| 1024_f64.powi(power)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip((-3..).map(|p| 1000_f64.powi(p)));
    let value = binary.chain(decimal).find_map(|(suffix, factor)| {
        Some(quantity.strip_suffix(suffix)?.parse::<f64>().ok()? * factor)
    });
    (value.expect("the API server accepts only valid quantities") * 1000.0).round() as i128
}
