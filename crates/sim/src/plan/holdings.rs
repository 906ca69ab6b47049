//! The devices that one pod holds, in the shape of the `DeviceMetadata` that drivers give its
//! containers.

use std::collections::BTreeMap;

use serde::Serialize;
use windlass_core::Time;
use windlass_core::devices::Inventory;
use windlass_core::object::{Attribute, DeviceId, Key, Name, Object, Scalar};

use super::Driver;
use super::subjects::{NotFound, POD, Query, Subjects};

#[derive(Debug, Serialize)]
pub struct Holdings {
    pub pod: String,
    pub node: Option<String>,
    pub claims: Vec<DeviceMetadata>,
    /// Those of its devices that are, as `driver/pool/device`.
    pub quarantined: Vec<String>,
}

/// One claim. A container gets it in parts, a file for each request and driver.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceMetadata {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub metadata: ClaimName,
    /// Only for a claim that was made from a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_claim_name: Option<String>,
    pub requests: Vec<Request>,
}

#[derive(Debug, Serialize)]
pub struct ClaimName {
    pub name: String,
    pub namespace: String,
    pub uid: String,
}

#[derive(Debug, Serialize)]
pub struct Request {
    pub name: String,
    pub devices: Vec<HeldDevice>,
}

#[derive(Debug, Serialize)]
pub struct HeldDevice {
    pub driver: String,
    pub pool: String,
    pub name: String,
    /// Each value is under the name of its type. Empty once the device is no longer published.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, BTreeMap<String, Value>>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Text(String),
    List(Vec<Value>),
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::List(values) => {
                values.iter().map(Self::to_string).collect::<Vec<_>>().join(",").fmt(f)
            }
        }
    }
}

pub fn holdings(objects: Vec<Object>, now: Time, query: Query) -> Result<Holdings, NotFound> {
    let (mut pods, mut subjects) = (BTreeMap::new(), Subjects::default());
    for object in &objects {
        if let Object::Pod(pod) = object {
            subjects.add(POD, pod.key.clone(), None);
            pods.insert(&pod.key, pod);
        }
    }
    let pod = pods[&subjects.find(query, "pod")?.0.key].clone();
    let mut driver = Driver::new(objects, now);
    let sick = driver.engine.quarantined();
    let (mut claims, mut quarantined) = (Vec::<DeviceMetadata>::new(), Vec::new());
    let declared =
        pod.shape.claims.iter().filter(|_| pod.node.is_some() && !pod.phase.is_terminal());
    let names = declared.flat_map(|claims| {
        let entries = claims.entries.iter().filter_map(|entry| {
            Some((entry.claim.as_ref()?, entry.template.as_ref().map(|_| &entry.entry)))
        });
        entries.chain(claims.extended.iter().map(|name| (name, None::<&Name>)))
    });
    for (name, entry) in names {
        let claim = driver.stored.claim(&Key::new(pod.key.namespace.clone(), name.clone()));
        let claim = claim.filter(|_| !claims.iter().any(|known| known.metadata.name == **name));
        let Some((allocation, claim)) = claim.and_then(|it| Some((it.allocation.clone()?, it)))
        else {
            continue;
        };
        let mut requests: BTreeMap<&Name, Vec<HeldDevice>> = BTreeMap::new();
        for grant in &allocation.grants {
            let held = held(&grant.device, driver.engine.inventory());
            requests.entry(&grant.request).or_default().push(held);
            if sick.iter().any(|(_, device)| *device == grant.device) {
                quarantined.push(grant.device.to_string());
            }
        }
        let requests = requests.into_iter();
        claims.push(DeviceMetadata {
            api_version: "metadata.resource.k8s.io/v1alpha1",
            kind: "DeviceMetadata",
            metadata: ClaimName {
                name: name.to_string(),
                namespace: claim.key.namespace.to_string(),
                uid: claim.uid.to_string(),
            },
            pod_claim_name: entry.map(|entry| entry.to_string()),
            requests: requests
                .map(|(name, devices)| Request { name: name.to_string(), devices })
                .collect(),
        });
    }
    let node = pod.node.as_deref().map(Into::into);
    Ok(Holdings { pod: pod.key.to_string(), node, claims, quarantined })
}

fn held(id: &DeviceId, inventory: &Inventory) -> HeldDevice {
    let attributes = inventory.device(id).into_iter().flat_map(|it| &it.description.attributes);
    HeldDevice {
        driver: id.pool.driver.to_string(),
        pool: id.pool.name.to_string(),
        name: id.name.to_string(),
        attributes: attributes.map(|(name, it)| (name.to_string(), [typed(it)].into())).collect(),
    }
}

fn typed(attribute: &Attribute) -> (String, Value) {
    let scalar = |scalar: &Scalar| match scalar {
        Scalar::Bool(value) => ("bool", Value::Bool(*value)),
        Scalar::Int(value) => ("int", Value::Int(*value)),
        Scalar::String(text) => ("string", Value::Text(text.to_string())),
        Scalar::Version(text) => ("version", Value::Text(text.to_string())),
    };
    match attribute {
        Attribute::One(one) => {
            let (field, value) = scalar(one);
            (field.into(), value)
        }
        Attribute::List(all) => {
            let (fields, values): (Vec<_>, _) = all.iter().map(scalar).unzip();
            (format!("{}s", fields.first().unwrap_or(&"string")), Value::List(values))
        }
    }
}
