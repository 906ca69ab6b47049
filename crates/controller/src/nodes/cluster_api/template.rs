//! What a new Machine's node will look like, from the same sources that Cluster Autoscaler reads.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use windlass_api::crd::node_group::Template;
use windlass_api::wire::is_object_name;
use windlass_core::object::NodeTemplate;

use super::ClusterApi;

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io/";
/// The annotations that give one resource each.
const RESOURCES: [(&str, &str); 4] = [
    ("cpu", "cpu"),
    ("memory", "memory"),
    ("ephemeral-disk", "ephemeral-storage"),
    ("maxPods", "pods"),
];
/// A Machine's labels in these domains are copied to its Node.
const NODE_DOMAINS: [&str; 3] =
    ["node-role.kubernetes.io", "node-restriction.kubernetes.io", "node.cluster.x-k8s.io"];
const MOST_DEVICES: u32 = 128;
const INFRASTRUCTURE_LIFETIME: Duration = Duration::from_secs(120);

/// The status of an infrastructure template, which rarely changes.
pub(super) struct Infrastructure {
    reference: Value,
    read: Instant,
    status: Value,
}

impl ClusterApi {
    /// `None` leaves it to the NodeGroup's spec and to live nodes.
    pub(super) async fn template(&self, object: &Value) -> Option<NodeTemplate> {
        let reference = &object["spec"]["template"]["spec"]["infrastructureRef"];
        let cache = || self.infrastructure.lock().expect("nothing panics under this lock");
        let known = cache().take();
        let fresh = match known {
            Some(it)
                if it.reference == *reference && it.read.elapsed() < INFRASTRUCTURE_LIFETIME =>
            {
                it
            }
            stale => {
                let stale = stale.filter(|it| it.reference == *reference).map(|it| it.status);
                let status = self.infrastructure_status(reference).await.or(stale);
                let (reference, status) = (reference.clone(), status.unwrap_or_default());
                Infrastructure { reference, read: Instant::now(), status }
            }
        };
        let template = describe(object, &cache().insert(fresh).status);
        template.unwrap_or_else(|cause| {
            let (kind, name) = self.target.target();
            let topic = format!("ignoring the capacity that {kind} {name} declares");
            self.api.executor.server.trouble.warn(topic, cause);
            None
        })
    }

    /// A reference names its version up to v1beta1, and only its group since.
    async fn infrastructure_status(&self, reference: &Value) -> Option<Value> {
        let part = |text: &str| Some(text.to_lowercase()).filter(|it| is_object_name(it));
        let (group, version) = match reference["apiVersion"].as_str() {
            Some(both) => both.split_once('/').and_then(|(g, v)| part(g).zip(part(v)))?,
            None => {
                let group = part(reference["apiGroup"].as_str()?)?;
                let served: Value = self.api.get(&format!("/apis/{group}")).await.ok()?;
                (group, part(served["preferredVersion"]["version"].as_str()?)?)
            }
        };
        let (kind, name) = (part(reference["kind"].as_str()?)?, part(reference["name"].as_str()?)?);
        let namespace = &self.target.namespace;
        let path = format!("/apis/{group}/{version}/namespaces/{namespace}/{kind}s/{name}");
        Some(self.api.get::<Value>(&path).await.ok()?["status"].take())
    }
}

fn describe(object: &Value, infrastructure: &Value) -> Result<Option<NodeTemplate>, String> {
    let declared =
        |name: &str| object["metadata"]["annotations"][format!("{CAPACITY}{name}")].as_str();
    let items = |name: &str| {
        declared(name).unwrap_or_default().split(',').map(str::trim).filter(|it| !it.is_empty())
    };
    let mut amounts = infrastructure["capacity"].as_object().cloned().unwrap_or_default();
    let gpus = declared("gpu-type").map(|resource| ("gpu-count", resource));
    for (name, resource) in RESOURCES.into_iter().chain(gpus) {
        amounts.extend(declared(name).map(|amount| (resource.into(), amount.into())));
    }
    // A part of the picture would pass for a node without memory.
    if !amounts.contains_key("cpu") || !amounts.contains_key("memory") {
        return Ok(None);
    }

    let machine = &object["spec"]["template"];
    let mut labels: Map<_, _> =
        machine["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.retain(|key, _| {
        let domain = key.split('/').next().unwrap_or_default();
        NODE_DOMAINS.iter().any(|it| domain == *it || domain.ends_with(&format!(".{it}")))
    });
    for (field, key) in [("architecture", "arch"), ("operatingSystem", "os")] {
        let value = infrastructure["nodeInfo"].get(field).cloned();
        labels.extend(value.map(|value| (format!("kubernetes.io/{key}"), value)));
    }
    labels.extend(
        items("labels").filter_map(|it| it.split_once('=')).map(|(k, v)| (k.into(), v.into())),
    );

    let of_spec = machine["spec"]["taints"].as_array().into_iter().flatten();
    // The others only hold a node back while it starts.
    let lasting = of_spec.filter(|it| it["propagation"] != "OnInitialization");
    let lasting =
        lasting.map(|it| json!({"key": it["key"], "value": it["value"], "effect": it["effect"]}));
    let taints = lasting.chain(items("taints").map(|text| {
        let (pair, effect) = text.rsplit_once(':').unwrap_or((text, "NoSchedule"));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        json!({"key": key, "value": value, "effect": effect})
    }));

    let count = declared("gpu-count").and_then(|it| it.parse::<u32>().ok());
    let slice = declared("dra-driver").zip(count).map(|(driver, count)| {
        let device = |i| json!({"name": format!("gpu-{i}"), "attributes": {"type": {"string": "gpu"}}});
        json!({"driver": driver, "devices": Vec::from_iter((0..count.min(MOST_DEVICES)).map(device))})
    });
    let template = Template::deserialize(json!({
        "labels": labels,
        "taints": Vec::from_iter(taints),
        "allocatable": amounts,
        "resourceSlices": Vec::from_iter(slice),
    }));
    template.map_err(|error| error.to_string())?.translate().map(Some)
}
