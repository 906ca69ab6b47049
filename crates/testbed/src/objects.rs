//! Terse builders of Kubernetes objects. Whatever has no method is set with [`Object::spec`] or
//! [`Object::with`].

use std::fmt;
use std::ops::Deref;

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

pub const GPU: &str = "nvidia.com/gpu";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const GANG: &str = "windlass.dev/gang";
pub const MIN_COUNT: &str = "windlass.dev/min-count";
pub const QUEUE: &str = "windlass.dev/queue";
pub const COSCHEDULING: &str = "scheduling.x-k8s.io/v1alpha1";
pub const COSCHEDULING_GROUP: &str = "scheduling.x-k8s.io/pod-group";
pub const CSI_DRIVER: &str = "csi.example.com";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const NATIVE: &str = "scheduling.k8s.io/v1beta1";

/// Any object, as JSON. It is namespaced if it has `metadata.namespace`.
#[derive(Clone, Debug)]
pub struct Object(Value);

pub fn cluster_object(api_version: &str, kind: &str, name: &str) -> Object {
    Object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

/// An object in the namespace `default`.
pub fn object(api_version: &str, kind: &str, name: &str) -> Object {
    cluster_object(api_version, kind, name).namespace("default")
}

pub fn namespace(name: &str) -> Object {
    cluster_object("v1", "Namespace", name)
}

/// A ready node with 96 CPUs, 768Gi and room for 110 pods.
pub fn node(name: &str, gpus: u32) -> Object {
    let node = cluster_object("v1", "Node", name)
        .label(HOSTNAME, name)
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
        .allocatable("cpu", 96)
        .allocatable("memory", "768Gi")
        .allocatable("pods", 110);
    if gpus == 0 { node } else { node.allocatable(GPU, gpus) }
}

/// Nodes `n0`, `n1` and so on.
pub fn nodes(count: usize, gpus: u32) -> Vec<Object> {
    (0..count).map(|index| node(&format!("n{index}"), gpus)).collect()
}

/// A pod for the scheduler `windlass`, which requests only these GPUs.
pub fn pod(name: &str, gpus: u32) -> Object {
    let pod = object("v1", "Pod", name).spec(json!({
        "schedulerName": "windlass",
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "registry.k8s.io/pause:3.10"}],
    }));
    if gpus == 0 { pod } else { pod.request(GPU, gpus) }
}

/// Pods `name-0`, `name-1` and so on.
pub fn pods(name: &str, count: usize, gpus: u32) -> Vec<Object> {
    (0..count).map(|index| pod(&format!("{name}-{index}"), gpus)).collect()
}

/// Such pods, as a gang that needs them all.
pub fn gang(name: &str, count: usize, gpus: u32) -> Vec<Object> {
    pods(name, count, gpus).into_iter().map(|pod| pod.in_gang(name, count)).collect()
}

/// A Job that runs `count` copies of `template` at once.
pub fn job(name: &str, count: usize, template: Object) -> Object {
    object("batch/v1", "Job", name).spec(json!({
        "parallelism": count,
        "completions": count,
        "template": template.template(),
    }))
}

/// A Queue with a quota of GPUs, and perhaps a limit.
pub fn queue(name: &str, quota: u32, limit: Option<u32>) -> Object {
    cluster_object("windlass.dev/v1alpha1", "Queue", name)
        .spec(json!({"resources": {GPU: {"quota": quota, "limit": limit}}}))
}

pub fn priority_class(name: &str, value: i32) -> Object {
    cluster_object("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value}))
}

/// Pods join it by the label [`COSCHEDULING_GROUP`]. A real server needs
/// [`crate::Cluster::install_crd`] first.
pub fn coscheduling_group(name: &str, min_member: usize) -> Object {
    object(COSCHEDULING, "PodGroup", name).spec(json!({"minMember": min_member}))
}

/// A PodGroup of Kubernetes 1.37: a gang with a minimum, else basic. Pods join it by
/// [`Object::in_native_group`].
pub fn native_group(name: &str, min_count: Option<usize>) -> Object {
    let policy =
        min_count.map_or(json!({"basic": {}}), |count| json!({"gang": {"minCount": count}}));
    object(NATIVE, "PodGroup", name).spec(json!({"schedulingPolicy": policy}))
}

/// A 1Gi volume of the driver [`CSI_DRIVER`].
pub fn volume(name: &str) -> Object {
    cluster_object("v1", "PersistentVolume", name).spec(json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": CSI_DRIVER, "volumeHandle": name},
    }))
}

/// A [`volume`] that only nodes with this label reach.
pub fn volume_on(name: &str, key: &str, value: &str) -> Object {
    volume(name).spec(json!({"nodeAffinity": {"required": nodes_labelled(key, &[value])}}))
}

/// An unbound claim for 1Gi.
pub fn claim(name: &str) -> Object {
    object("v1", "PersistentVolumeClaim", name).spec(
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}),
    )
}

/// A claim that is bound to the volume of the same name.
pub fn bound_claim(name: &str) -> Object {
    claim(name)
        .annotation("pv.kubernetes.io/bind-completed", "yes")
        .with(json!({"spec": {"volumeName": name}, "status": {"phase": "Bound"}}))
}

/// A class whose claims are bound only once a pod needs them.
pub fn late_binding_class(name: &str, provisioner: &str) -> Object {
    cluster_object("storage.k8s.io/v1", "StorageClass", name)
        .with(json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}))
}

/// Says how many volumes of [`CSI_DRIVER`] a node can attach.
pub fn attach_limit(node: &str, count: usize) -> Object {
    cluster_object("storage.k8s.io/v1", "CSINode", node).spec(
        json!({"drivers": [{"name": CSI_DRIVER, "nodeID": node, "allocatable": {"count": count}}]}),
    )
}

/// A node selector for these values of a label.
pub fn nodes_labelled(key: &str, values: &[&str]) -> Value {
    json!({
        "nodeSelectorTerms": [{
            "matchExpressions": [{"key": key, "operator": "In", "values": values}],
        }],
    })
}

/// A pod affinity term for the pods labelled with this `app`.
pub fn app_term(app: &str, topology_key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key})
}

/// A hard constraint that spreads the pods labelled with this `app` evenly.
pub fn app_spread(app: &str, topology_key: &str) -> Value {
    let mut constraint = app_term(app, topology_key);
    json_patch::merge(
        &mut constraint,
        &json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    constraint
}

pub(crate) fn crd(api_version: &str, kind: &str) -> Object {
    let ApiResource { group, version, plural, .. } = resource(api_version, kind);
    let name = format!("{plural}.{group}");
    cluster_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name)
        // The server demands this of groups under k8s.io.
        .annotation("api-approved.kubernetes.io", "unapproved, for tests")
        .spec(json!({
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true,
                    },
                },
            }],
        }))
}

pub(crate) fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub(crate) fn api_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Object {
    /// Merges as a JSON merge patch does: lists are replaced, and `null` removes.
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    pub fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    /// Appends to a list in `spec`.
    pub fn push(mut self, list: &str, item: Value) -> Self {
        match &mut self.0["spec"][list] {
            Value::Array(items) => items.push(item),
            absent => *absent = json!([item]),
        }
        self
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn label(self, key: &str, value: impl ToString) -> Self {
        self.with(json!({"metadata": {"labels": {key: value.to_string()}}}))
    }

    pub fn annotation(self, key: &str, value: impl ToString) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value.to_string()}}}))
    }

    /// Sets a node's capacity and allocatable amount.
    pub fn allocatable(self, resource: &str, amount: impl ToString) -> Self {
        let amounts = json!({resource: amount.to_string()});
        self.with(json!({"status": {"capacity": amounts, "allocatable": amounts}}))
    }

    /// Merges into a pod's first container.
    pub fn container(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0["spec"]["containers"][0], &patch);
        self
    }

    /// Adds a request to a pod's first container, with the equal limit that the server demands of
    /// some resources.
    pub fn request(self, resource: &str, amount: impl ToString) -> Self {
        let amounts = json!({resource: amount.to_string()});
        if resource.contains('/') || resource.starts_with("hugepages-") {
            self.container(json!({"resources": {"requests": amounts, "limits": amounts}}))
        } else {
            self.container(json!({"resources": {"requests": amounts}}))
        }
    }

    /// Makes a pod already bound.
    pub fn on(self, node: &str) -> Self {
        self.spec(json!({"nodeName": node}))
    }

    /// Sets a pod's hard `nodeAffinity`, `podAffinity` or `podAntiAffinity`.
    pub fn requires(self, affinity: &str, terms: Value) -> Self {
        self.spec(json!({
            "affinity": {affinity: {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        }))
    }

    /// Sets the soft form of the same.
    pub fn prefers(self, affinity: &str, terms: Value) -> Self {
        self.spec(json!({
            "affinity": {affinity: {"preferredDuringSchedulingIgnoredDuringExecution": terms}},
        }))
    }

    pub fn spread(self, constraint: Value) -> Self {
        self.push("topologySpreadConstraints", constraint)
    }

    pub fn mounts(self, claim: &str) -> Self {
        self.push("volumes", json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}))
    }

    pub fn in_gang(self, gang: &str, min_count: impl ToString) -> Self {
        self.label(GANG, gang).annotation(MIN_COUNT, min_count)
    }

    pub fn in_queue(self, queue: &str) -> Self {
        self.label(QUEUE, queue)
    }

    pub fn in_class(self, priority_class: &str) -> Self {
        self.spec(json!({"priorityClassName": priority_class}))
    }

    /// A pod as a workload's template.
    pub fn template(self) -> Value {
        let pod = self.with(json!({"metadata": {"name": null, "namespace": null}}));
        json!({"metadata": pod["metadata"], "spec": pod["spec"]})
    }

    pub fn in_native_group(self, group: &str) -> Self {
        self.spec(json!({"schedulingGroup": {"podGroupName": group}}))
    }

    /// Has [`crate::Kubelets`] end a pod successfully this long after starting it.
    pub fn runs_for(self, seconds: f64) -> Self {
        self.annotation(crate::kubelets::RUN_SECONDS, seconds)
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(crate) fn collection_path(&self) -> String {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| self[field].as_str().unwrap_or_default());
        let scope =
            self["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
        format!(
            "{}{}/{}",
            api_path(api_version),
            scope.unwrap_or_default(),
            resource(api_version, kind).plural
        )
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection_path(), self.name())
    }
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// As JSON, which is also a manifest.
impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
