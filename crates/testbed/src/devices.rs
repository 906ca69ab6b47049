//! Builders for the objects of dynamic resource allocation.

use serde_json::{Value, json};

use crate::objects::{Object, cluster_object, object};

pub const RESOURCE_API: &str = "resource.k8s.io/v1";
/// Also the name of the class that [`gpu_class`] makes.
pub const GPU_DRIVER: &str = "gpu.example.com";

pub fn gpu_class() -> Object {
    cluster_object(RESOURCE_API, "DeviceClass", GPU_DRIVER)
        .spec(json!({"selectors": [cel(&format!("device.driver == '{GPU_DRIVER}'"))]}))
}

/// A selector. `GPU` in the text stands for the attributes of [`GPU_DRIVER`].
pub fn cel(expression: &str) -> Value {
    let attributes = format!("device.attributes['{GPU_DRIVER}']");
    json!({"cel": {"expression": expression.replace("GPU", &attributes)}})
}

/// A pool of one slice, named after its node.
pub fn slice(node: &str, devices: impl IntoIterator<Item = Value>) -> Object {
    cluster_object(RESOURCE_API, "ResourceSlice", node).spec(json!({
        "driver": GPU_DRIVER,
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": devices.into_iter().collect::<Value>(),
    }))
}

/// `gpu-0`, `gpu-1` and so on, with 80Gi of `memory`, an `index`, and four to a `numa` node.
pub fn gpus(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|index| {
        json!({
            "name": format!("gpu-{index}"),
            "attributes": {"index": {"int": index}, "numa": {"int": index / 4}},
            "capacity": {"memory": {"value": "80Gi"}},
        })
    })
}

/// Adds fields to a device or a request, as a JSON merge patch does.
pub fn merged(mut base: Value, more: Value) -> Value {
    json_patch::merge(&mut base, &more);
    base
}

/// What goes in a request's `exactly`, or with a name in its `firstAvailable`.
pub fn some_gpus(count: usize) -> Value {
    json!({"deviceClassName": GPU_DRIVER, "count": count})
}

/// A claim's `devices`, with one request named `gpu`.
pub fn exactly(request: Value) -> Value {
    json!({"requests": [{"name": "gpu", "exactly": request}]})
}

pub fn device_claim(name: &str, devices: Value) -> Object {
    object(RESOURCE_API, "ResourceClaim", name).spec(json!({"devices": devices}))
}

pub fn claim_template(name: &str, devices: Value) -> Object {
    object(RESOURCE_API, "ResourceClaimTemplate", name).spec(json!({"spec": {"devices": devices}}))
}

impl Object {
    /// Has a pod's first container use the claim.
    pub fn claims(self, claim: &str) -> Self {
        self.with_entry(claim, "resourceClaimName")
    }

    /// The same with a claim of its own, made from the template.
    pub fn claims_like(self, template: &str) -> Self {
        self.with_entry(template, "resourceClaimTemplateName")
    }

    fn with_entry(self, name: &str, field: &str) -> Self {
        let pod = self.push("resourceClaims", json!({"name": name, field: name}));
        let entries = pod["spec"]["resourceClaims"].as_array().into_iter().flatten();
        let names: Value = entries.map(|entry| json!({"name": entry["name"]})).collect();
        pod.container(json!({"resources": {"claims": names}}))
    }
}
