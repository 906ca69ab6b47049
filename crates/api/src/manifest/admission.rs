//! What the API server and the kubelet would have filled in.

use std::collections::{BTreeMap, BTreeSet};

use windlass_core::object::{Name, PODS};

use crate::translate::requests::{is_pod_level, peak};
use crate::wire::{self, Amounts, Condition, Meta, PodSpec, Requirements, TaintEffect};
use crate::{Quantity, keys};

/// The objects of the input that others take their defaults from.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    priorities: BTreeMap<Name, i32>,
    default_priority: Option<i32>,
    /// By PriorityClass. The default one is also under the empty name.
    preemption_policies: BTreeMap<Name, Name>,
    runtimes: BTreeMap<Name, wire::RuntimeClass>,
    default_requests: BTreeMap<Name, Amounts>,
    default_class: Option<Meta>,
}

impl Admission {
    pub(super) fn add_priority_class(&mut self, class: &wire::PriorityClass) {
        self.priorities.insert(class.metadata.name.clone(), class.value);
        let policy = &class.preemption_policy;
        self.preemption_policies.insert(class.metadata.name.clone(), policy.clone());
        if class.global_default {
            let lowest = self.default_priority.map_or(class.value, |other| other.min(class.value));
            self.default_priority = Some(lowest);
            if lowest == class.value {
                self.preemption_policies.insert(Name::default(), policy.clone());
            }
        }
    }

    pub(super) fn add_runtime_class(&mut self, class: &wire::RuntimeClass) {
        self.runtimes.insert(class.metadata.name.clone(), class.clone());
    }

    pub(super) fn add_limit_range(&mut self, range: &wire::LimitRange) {
        let defaults = self.default_requests.entry(range.metadata.namespace.clone()).or_default();
        for item in range.spec.limits.iter().filter(|item| item.r#type == "Container") {
            for fallback in [&item.default_request, &item.default, &item.max, &item.min] {
                defaults.fill(fallback);
            }
        }
    }

    /// Of several default classes the newest wins, and then the first by name.
    pub(super) fn add_storage_class(&mut self, class: &Meta) {
        let rank = |class: &Meta| (std::cmp::Reverse(class.creation_timestamp), class.name.clone());
        if keys::DEFAULT_CLASS.iter().any(|key| class.annotations.text(key) == Some("true"))
            && self.default_class.as_ref().is_none_or(|other| rank(class) < rank(other))
        {
            self.default_class = Some(class.clone());
        }
    }

    /// Completes a pod or a template. What it has to assume goes into `warnings`.
    pub fn pod(&self, namespace: &str, spec: &mut PodSpec, warnings: &mut BTreeSet<String>) {
        requests_from_limits(spec, self.default_requests.get(namespace));
        spec.priority =
            spec.priority.or_else(|| self.priority(&spec.priority_class_name, warnings));
        self.preemption_policy(&spec.priority_class_name, &mut spec.preemption_policy);
        match self.runtimes.get(&spec.runtime_class_name) {
            Some(runtime) => {
                spec.overhead.fill(&runtime.overhead.pod_fixed);
                spec.node_selector.fill(&runtime.scheduling.node_selector);
                spec.tolerations.extend(runtime.scheduling.tolerations.iter().cloned());
            }
            None if spec.runtime_class_name.is_empty() => {}
            None => drop(warnings.insert(format!(
                "RuntimeClass {:?} is not in the input; assuming no overhead and no node selector",
                spec.runtime_class_name
            ))),
        }
        for volume in spec.volumes.iter_mut().filter_map(|volume| volume.ephemeral.as_mut()) {
            self.claim(&mut volume.volume_claim_template);
        }
    }

    pub(super) fn group(&self, spec: &mut wire::PodGroupSpec, warnings: &mut BTreeSet<String>) {
        let class = &spec.priority_class_name;
        spec.priority = spec.priority.or_else(|| self.priority(class, warnings));
        self.preemption_policy(class, &mut spec.preemption_policy);
    }

    fn priority(&self, class: &str, warnings: &mut BTreeSet<String>) -> Option<i32> {
        let priority = match class {
            "" => Some(self.default_priority.unwrap_or(0)),
            "system-cluster-critical" => Some(2_000_000_000),
            "system-node-critical" => Some(2_000_001_000),
            _ => self.priorities.get(class).copied(),
        };
        if priority.is_none() {
            warnings.insert(format!("PriorityClass {class:?} is not in the input; assuming 0"));
        }
        priority
    }

    fn preemption_policy(&self, class: &str, policy: &mut Name) {
        if let Some(of_class) = self.preemption_policies.get(class).filter(|_| policy.is_empty()) {
            policy.clone_from(of_class);
        }
    }

    pub(super) fn claim(&self, claim: &mut wire::Claim) {
        if claim.spec.storage_class_name.is_none() && claim.spec.volume_name.is_empty() {
            claim.spec.storage_class_name = self.default_class.as_ref().map(|c| c.name.clone());
        }
    }

    pub fn node(&self, node: &mut wire::Node) {
        const NOT_READY: &str = "node.kubernetes.io/not-ready";
        let wire::Node { metadata, spec, status } = node;
        if status.allocatable.is_empty() {
            status.allocatable = status.capacity.clone();
        }
        if status.allocatable.get(PODS).is_none() {
            let slots = status.capacity.get(PODS).copied();
            status
                .allocatable
                .insert(PODS, slots.unwrap_or(Quantity::from_units(wire::KUBELET_MAX_PODS)));
        }
        if metadata.labels.get(keys::HOSTNAME).is_none() {
            metadata.labels.insert(keys::HOSTNAME, metadata.name.clone());
        }
        if Condition::find(&status.conditions, "Ready").is_some_and(|ready| !ready.holds())
            && !spec.taints.iter().any(|taint| taint.key.starts_with("node.kubernetes.io/"))
        {
            let (key, effect) = (NOT_READY.into(), TaintEffect::NoSchedule);
            spec.taints.push(wire::Taint { key, effect, ..wire::Taint::default() });
        }
    }
}

/// A container's own limit comes before a LimitRange's default request.
pub(crate) fn requests_from_limits(spec: &mut PodSpec, defaults: Option<&Amounts>) {
    for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
        let Requirements { requests, limits, .. } = &mut container.resources;
        requests.fill(limits);
        if let Some(defaults) = defaults {
            requests.fill(defaults);
        }
    }
    if spec.resources.limits.is_empty() {
        return;
    }
    // A pod-level limit stands in only for what no container requests.
    let own = |container: &wire::Container| container.resources.requests.clone();
    let of_containers = peak(spec, own, own);
    let Requirements { requests, limits, .. } = &mut spec.resources;
    for (name, limit) in limits.iter() {
        let overcommittable = !name.starts_with("hugepages-");
        if is_pod_level(name) && requests.get(name).is_none() {
            requests.insert(
                name,
                *of_containers.get(name).filter(|_| overcommittable).unwrap_or(limit),
            );
        }
    }
}
