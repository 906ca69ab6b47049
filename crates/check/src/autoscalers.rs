//! Node groups, and who else scales them.

use serde_json::Value;
use windlass_api::crd::node_group::NodeGroup;
use windlass_core::object::{Key, Labels};

use crate::catalog::{Catalog, Subject, items, words};
use crate::input::Input;
use crate::{Report, Rule};

const ENROLMENT: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
/// The fields of providers that name what is scaled.
const TARGETS: [&str; 6] = [
    "machineDeployment",
    "machinePool",
    "instanceGroup",
    "autoScalingGroup",
    "scaleSet",
    "nodeGroup",
];

pub fn check(input: &Input, report: &mut Report) {
    let catalog = input.catalog;
    let written: Vec<NodeGroup> =
        catalog.of_kind("NodeGroup").filter_map(|it| it.document.decode().ok()).collect();
    let (named, discovers) = cluster_autoscalers_groups(catalog);
    let labels = input.pools.iter().map(|pool| &pool.node.labels);
    let karpenters: Vec<&Labels> =
        labels.filter(|it| it.get("karpenter.sh/nodepool").is_some()).collect();
    for group in &input.groups {
        let Some(subject) = catalog.find("NodeGroup", &Key::global(group.name.clone())) else {
            continue;
        };
        let value = subject.value();
        let own = || written.iter().find(|it| it.metadata.name == group.name);
        let provider = value["spec"]["provider"].as_object().and_then(|it| it.values().next());
        let provider = provider.unwrap_or(&Value::Null);
        let target = TARGETS.iter().find_map(|field| provider[field].as_str());
        let is_named = |name: &String| Some(name.rsplit('/').next().unwrap_or(name)) == target;
        let rival = match &group.problem {
            Some(_) if value["spec"]["maxNodes"].is_null() => {
                let consequence = "It has no maxNodes, so it is refused and buys nothing";
                report.find(
                    Rule::NoUpperBound,
                    subject,
                    consequence,
                    "Set maxNodes to what you can afford",
                );
                None
            }
            Some(_) if own().is_some_and(|own| own.rivalry(&written).is_some()) => {
                Some("another NodeGroup")
            }
            Some(problem) => {
                report.invalid(subject, "None of its nodes is bought or released", problem);
                None
            }
            None if group.terms.grows_only => None,
            None if named.iter().any(is_named) || is_enrolled(catalog, provider) => {
                Some("Cluster Autoscaler")
            }
            None => (group.terms.selector.as_ref())
                .filter(|selector| karpenters.iter().any(|labels| selector.matches(labels)))
                .map(|_| "Karpenter"),
        };
        if let Some(rival) = rival {
            let consequence = format!(
                "Its nodes are scaled by {rival} too, so each undoes the other's purchases"
            );
            report.find(
                Rule::TwoAutoscalers,
                subject,
                consequence,
                format!("Take the group from {rival}, or delete this NodeGroup"),
            );
        } else if provider["namespace"].is_null() && target.is_some() {
            let how = if discovers {
                "Cluster Autoscaler finds its groups by tags"
            } else {
                "a cloud's own autoscaler is set"
            };
            report.skip(
                "other autoscalers of cloud node groups",
                format!("{how} outside the cluster"),
            );
        }
    }
}

/// Those in its flags and its status, and whether it discovers more.
fn cluster_autoscalers_groups(catalog: &Catalog) -> (Vec<String>, bool) {
    let is_it = |subject: &&Subject| subject.key.name.contains("cluster-autoscaler");
    let (mut named, mut discovers) = (Vec::new(), false);
    for value in catalog.of_kind("Deployment").filter(is_it).map(Subject::value) {
        let spec = &value["spec"];
        for word in items(&spec["template"]["spec"]["containers"])
            .flat_map(words)
            .filter(|_| spec["replicas"] != 0)
        {
            named.extend(
                word.strip_prefix("--nodes=")
                    .and_then(|it| it.splitn(3, ':').nth(2))
                    .map(Into::into),
            );
            discovers |= word.starts_with("--node-group-auto-discovery");
        }
    }
    for value in catalog.of_kind("ConfigMap").filter(is_it).map(Subject::value) {
        let lines = value["data"]["status"].as_str().unwrap_or_default().lines();
        let fields = lines.filter_map(|line| line.trim_start_matches([' ', '-']).split_once(':'));
        named.extend(
            fields.filter(|(key, _)| key.eq_ignore_ascii_case("name")).map(|it| it.1.trim().into()),
        );
    }
    (named, discovers)
}

fn is_enrolled(catalog: &Catalog, provider: &Value) -> bool {
    [("MachineDeployment", "machineDeployment"), ("MachinePool", "machinePool")].iter().any(
        |(kind, field)| {
            let key = provider["namespace"].as_str().zip(provider[field].as_str());
            let target =
                key.and_then(|(namespace, name)| catalog.find(kind, &Key::new(namespace, name)));
            target.is_some_and(|it| !it.value()["metadata"]["annotations"][ENROLMENT].is_null())
        },
    )
}
