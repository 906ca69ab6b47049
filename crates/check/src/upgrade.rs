//! What is gone from Kubernetes, and what breaks on upgrade to 1.37.

use std::collections::{BTreeMap, HashSet};

use windlass_api::manifest::Document;
use windlass_core::object::{GroupKind, Key};

use crate::catalog::Subject;
use crate::components::{
    self, API_SERVER, CONTROL_PLANE, CONTROLLER_MANAGER, Component, KUBELET, SCHEDULER,
};
use crate::input::Input;
use crate::{Report, Rule};

const ALPHA_GROUPS: &str = "scheduling.k8s.io/v1alpha2";
const REMOVED_GATES: [&str; 2] = ["GangScheduling", "WorkloadAwarePreemption"];
const REMOVED_PLUGIN: &str = "PodGroupWorkloadExists";
const WORKLOADS: &str = "GenericWorkload";
const TOPOLOGY: &str = "TopologyAwareWorkloadScheduling";
const JOBS: &str = "WorkloadWithJob";
/// The only dependency that is on by default.
const DRA: &str = "DynamicResourceAllocation";
/// Each with the gates that it depends on, and the components that need it.
const GATES: [(&str, &[&str], &[&str]); 6] = [
    (WORKLOADS, &[], &[API_SERVER, CONTROLLER_MANAGER, SCHEDULER]),
    (
        "DRAWorkloadResourceClaims",
        &[WORKLOADS, DRA],
        &[API_SERVER, CONTROLLER_MANAGER, SCHEDULER, KUBELET],
    ),
    (TOPOLOGY, &[WORKLOADS], &[API_SERVER, SCHEDULER]),
    ("CompositePodGroup", &[WORKLOADS, TOPOLOGY], &[API_SERVER, SCHEDULER]),
    (JOBS, &[WORKLOADS], &[API_SERVER, CONTROLLER_MANAGER]),
    ("PodGroupPreemptionPolicy", &[WORKLOADS], &[API_SERVER, SCHEDULER]),
];
/// A kubelet may be three releases behind the API server.
const OLDEST_KUBELET: u32 = 34;
/// Versions, the kinds that they had, and what replaced them.
const REMOVED_APIS: [(&[&str], &[&str], &str); 6] = [
    (
        &["autoscaling/v2beta1", "autoscaling/v2beta2"],
        &["HorizontalPodAutoscaler"],
        "autoscaling/v2",
    ),
    (&["policy/v1beta1"], &["PodDisruptionBudget"], "policy/v1"),
    (&["batch/v1beta1"], &["CronJob"], "batch/v1"),
    (&["scheduling.k8s.io/v1beta1"], &["PriorityClass"], "scheduling.k8s.io/v1"),
    (&["node.k8s.io/v1beta1"], &["RuntimeClass"], "node.k8s.io/v1"),
    (
        &["extensions/v1beta1", "apps/v1beta1", "apps/v1beta2"],
        &["Deployment", "DaemonSet", "ReplicaSet", "StatefulSet"],
        "apps/v1",
    ),
];

/// If its API version has been removed.
pub fn successor_of(document: &Document) -> Option<&'static str> {
    let mut removed = REMOVED_APIS.iter();
    let found = removed
        .find(|it| it.0.contains(&&*document.api_version) && it.1.contains(&&*document.kind));
    found.map(|(.., successor)| *successor)
}

pub fn check(input: &Input, report: &mut Report) {
    for subject in &input.catalog.subjects {
        let version = &subject.document.api_version;
        if let Some(successor) = successor_of(subject.document) {
            let consequence =
                format!("No supported Kubernetes serves {version}, so it cannot be applied");
            report.find(Rule::RemovedApi, subject, consequence, format!("Use {successor}"));
        } else if version == ALPHA_GROUPS {
            let consequence =
                "1.37 neither serves nor converts v1alpha2, so it is left unreadable in etcd";
            let fix = "Convert it with windlass import, and delete it before the upgrade";
            report.find(Rule::AlphaGroups, subject, consequence, fix);
        }
    }
    let components = components::find(input.catalog);
    for component in &components {
        check_flags(component, report);
        check_gates(component, &components, report);
    }
    let names = CONTROL_PLANE.iter().map(|(name, _)| *name).chain([KUBELET]);
    let unseen: Vec<_> = names
        .filter(|name| components.iter().all(|it| it.name != *name || it.is_partial))
        .collect();
    if !unseen.is_empty() {
        let why = "no static pod, kubeadm or kubelet configuration shows them; a managed control plane never does";
        report.skip(format!("the flags of {} for 1.37", unseen.join(", ")), why);
    }
    check_kubelet_versions(input, report);
    check_implicit_gangs(input, &components, report);
}

fn check_flags(component: &Component, report: &mut Report) {
    let Component { name, subject, .. } = component;
    let gates = component.gates();
    for gate in REMOVED_GATES.iter().filter(|gate| gates.contains_key(**gate)) {
        let consequence = format!("{name} 1.37 does not start with the gate {gate}");
        let roll =
            if *name == KUBELET { ", and roll every node that has this configuration" } else { "" };
        report.find(
            Rule::RemovedGate,
            subject,
            consequence,
            format!("Remove {gate} before the upgrade{roll}"),
        );
    }
    let flags = ["enable-admission-plugins", "disable-admission-plugins"];
    for flag in
        flags.iter().filter(|flag| component.list(flag).any(|plugin| plugin == REMOVED_PLUGIN))
    {
        let consequence = format!("{name} 1.37 does not start with {REMOVED_PLUGIN} in --{flag}");
        report.find(
            Rule::RemovedAdmissionPlugin,
            subject,
            consequence,
            "Remove it, and keep PodGroupProtection",
        );
    }
    if component.list("runtime-config").any(|entry| entry.starts_with(ALPHA_GROUPS)) {
        let consequence =
            format!("Its --runtime-config names {ALPHA_GROUPS}, which 1.37 does not have");
        report.find(
            Rule::AlphaGroups,
            subject,
            consequence,
            "Replace that entry with scheduling.k8s.io/v1beta1=true",
        );
    }
}

fn check_gates(component: &Component, all: &[Component], report: &mut Report) {
    let (Component { name, subject, .. }, gates) = (component, component.gates());
    let is_on = |gate: &str| gates.get(gate).copied().unwrap_or(gate == DRA);
    for (gate, dependencies, users) in GATES.iter().filter(|_| !component.is_partial) {
        let enabler = all.iter().find(|other| other.gates().get(gate) == Some(&true));
        if is_on(gate) {
            for needed in dependencies.iter().filter(|needed| !is_on(needed)) {
                let consequence =
                    format!("{name} 1.37 does not start with {gate} on and {needed} off");
                report.find(
                    Rule::MissingGate,
                    subject,
                    consequence,
                    format!("Set {needed}=true on {name}"),
                );
            }
        } else if let Some(enabler) = enabler.filter(|it| it.name != *name && users.contains(name))
        {
            let consequence = format!(
                "{gate} is on for {} and off for {name}, so the feature silently does not work",
                enabler.name
            );
            let needed: Vec<_> = [gate]
                .into_iter()
                .chain(dependencies.iter().filter(|it| !is_on(it)))
                .map(|it| format!("{it}=true"))
                .collect();
            match *name {
                KUBELET => report.find(
                    Rule::KubeletRoll,
                    subject,
                    consequence,
                    format!(
                        "Set {}, and roll every node that has this configuration",
                        needed.join(",")
                    ),
                ),
                _ => report.find(
                    Rule::MissingGate,
                    subject,
                    consequence,
                    format!("Set {} on {name}", needed.join(",")),
                ),
            }
        }
    }
}

fn check_kubelet_versions(input: &Input, report: &mut Report) {
    let mut old: BTreeMap<u32, Vec<&Subject>> = BTreeMap::new();
    for node in input.catalog.of_kind("Node") {
        let value = node.value();
        let version = value["status"]["nodeInfo"]["kubeletVersion"].as_str();
        let minor = version.and_then(|it| it.split('.').nth(1)?.parse().ok());
        if let Some(minor @ ..OLDEST_KUBELET) = minor {
            old.entry(minor).or_default().push(node);
        }
    }
    for (minor, nodes) in old {
        let consequence = format!(
            "A 1.37 control plane does not support kubelet 1.{minor}. Nodes that run it: {}",
            nodes.len()
        );
        report.find(
            Rule::KubeletRoll,
            nodes[0],
            consequence,
            format!("Roll them to 1.{OLDEST_KUBELET} or later first"),
        );
    }
}

/// With a gate, 1.36 made a gang of each Indexed Job that runs all of its pods at once.
fn check_implicit_gangs(input: &Input, components: &[Component], report: &mut Report) {
    let has = |component: &Component, gate: &str| {
        component.gates().iter().any(|(it, on)| *on && it.ends_with(gate))
    };
    let sees_gate = components.iter().any(|component| component.name == CONTROLLER_MANAGER);
    let is_on =
        components.iter().any(|it| has(it, JOBS) || (!sees_gate && has(it, REMOVED_GATES[0])));
    let compiled = input
        .catalog
        .of_kind("Workload")
        .filter(|it| it.document.api_version == ALPHA_GROUPS)
        .filter_map(|it| {
            Some(Key::new(
                it.key.namespace.clone(),
                it.value()["spec"]["controllerRef"]["name"].as_str()?,
            ))
        });
    let compiled: HashSet<Key> = compiled.collect();
    for job in input.catalog.of_kind("Job") {
        let value = job.value();
        let (spec, runner) = (&value["spec"], input.runner(job));
        let membership = runner.and_then(|runner| runner.pod.membership.as_ref());
        let is_declared = !spec["scheduling"].is_null()
            || !spec["template"]["spec"]["schedulingGroup"].is_null()
            || !value["metadata"]["annotations"][windlass_api::keys::MIN_COUNT].is_null()
            || membership.is_some_and(|it| {
                !matches!(it.gang.declared_by, Some(GroupKind::Job | GroupKind::Native))
            });
        let was_gang = spec["completionMode"] == "Indexed"
            && spec["parallelism"].as_u64() > Some(1)
            && spec["parallelism"] == spec["completions"];
        if is_declared || !was_gang {
            continue;
        }
        if is_on || compiled.contains(&job.key) {
            let consequence =
                "1.36 makes a gang of it unasked and 1.37 does not, so it will start in part";
            let fix = "Add scheduling: {schedulingPolicy: {gang: {}}} to its spec, or annotate it windlass.dev/min-count: all";
            report.find(Rule::ImplicitGang, job, consequence, fix);
        } else if !sees_gate {
            report.skip(
                "Indexed Jobs that 1.36 makes gangs of",
                format!("the gates of {CONTROLLER_MANAGER} are not known"),
            );
        }
    }
}
