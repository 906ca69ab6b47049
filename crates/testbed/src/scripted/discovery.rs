//! The kinds that the scripted server has, and how it describes them.

use std::collections::BTreeMap;

use k8s_openapi::api::scheduling::{v1alpha3, v1beta1};
use k8s_openapi::api::{
    apps, batch, coordination, core, events, policy, resource, scheduling, storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Request;

#[derive(Clone)]
pub(super) struct Kind {
    pub api_version: String,
    pub name: String,
    pub plural: String,
    namespaced: bool,
    /// Passes an object through its Rust type, which drops the fields that Kubernetes does not
    /// have.
    pub normalise: fn(&Value) -> serde_json::Result<Value>,
}

pub(super) struct Catalogue(Vec<Kind>);

pub(super) fn normalise<K: DeserializeOwned + Serialize>(
    object: &Value,
) -> serde_json::Result<Value> {
    serde_json::to_value(K::deserialize(object)?)
}

trait Scope {
    const NAMESPACED: bool;
}

impl Scope for NamespaceResourceScope {
    const NAMESPACED: bool = true;
}

impl Scope for ClusterResourceScope {
    const NAMESPACED: bool = false;
}

/// A kind whose fields are taken on trust, which saves compiling its type.
fn unchecked<K: Resource<Scope: Scope>>() -> Kind {
    Kind {
        api_version: K::API_VERSION.into(),
        name: K::KIND.into(),
        plural: K::URL_PATH_SEGMENT.into(),
        namespaced: K::Scope::NAMESPACED,
        normalise: normalise::<Value>,
    }
}

fn checked<K: Resource<Scope: Scope> + DeserializeOwned + Serialize>() -> Kind {
    Kind { normalise: normalise::<K>, ..unchecked::<K>() }
}

impl Default for Catalogue {
    fn default() -> Self {
        Self(vec![
            checked::<core::v1::Pod>(),
            unchecked::<core::v1::PodTemplate>(),
            checked::<coordination::v1::Lease>(),
            checked::<events::v1::Event>(),
            checked::<v1beta1::PodGroup>(),
            checked::<v1beta1::Workload>(),
            checked::<v1alpha3::PodGroup>(),
            checked::<v1alpha3::Workload>(),
            checked::<v1alpha3::CompositePodGroup>(),
            unchecked::<core::v1::ConfigMap>(),
            unchecked::<core::v1::Event>(),
            unchecked::<core::v1::Namespace>(),
            unchecked::<core::v1::Node>(),
            unchecked::<core::v1::PersistentVolume>(),
            unchecked::<core::v1::PersistentVolumeClaim>(),
            unchecked::<apps::v1::DaemonSet>(),
            unchecked::<apps::v1::Deployment>(),
            unchecked::<apps::v1::ReplicaSet>(),
            unchecked::<apps::v1::StatefulSet>(),
            unchecked::<batch::v1::Job>(),
            unchecked::<policy::v1::PodDisruptionBudget>(),
            unchecked::<resource::v1::DeviceClass>(),
            checked::<resource::v1::ResourceClaim>(),
            unchecked::<resource::v1::ResourceClaimTemplate>(),
            unchecked::<resource::v1::ResourceSlice>(),
            unchecked::<scheduling::v1::PriorityClass>(),
            unchecked::<storage::v1::CSIDriver>(),
            unchecked::<storage::v1::CSINode>(),
            unchecked::<storage::v1::CSIStorageCapacity>(),
            unchecked::<storage::v1::StorageClass>(),
            unchecked::<storage::v1::VolumeAttachment>(),
            unchecked::<CustomResourceDefinition>(),
        ])
    }
}

impl Kind {
    fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Every version of a kind shares its objects, as the two Event APIs do.
    pub fn storage(&self) -> String {
        if self.name == "Event" {
            self.plural.clone()
        } else {
            format!("{}.{}", self.plural, self.group())
        }
    }
}

impl Catalogue {
    pub fn find(&self, request: &Request) -> Option<Kind> {
        let plural = request.resource.split('/').next()?;
        self.0
            .iter()
            .find(|kind| kind.api_version == request.api_version && kind.plural == plural)
            .cloned()
    }

    pub fn remove(&mut self, api_version: &str) {
        self.0.retain(|kind| kind.api_version != api_version);
    }

    pub fn add_crd(&mut self, crd: &Value) {
        let (spec, text) =
            (&crd["spec"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        self.0.extend(spec["versions"].as_array().into_iter().flatten().map(|version| Kind {
            api_version: format!("{}/{}", text(&spec["group"]), text(&version["name"])),
            name: text(&spec["names"]["kind"]),
            plural: text(&spec["names"]["plural"]),
            namespaced: spec["scope"] == "Namespaced",
            normalise: normalise::<Value>,
        }));
    }

    pub fn discover(&self, request: &Request) -> Option<Value> {
        match request.path.trim_end_matches('/') {
            "/version" => Some(json!({
                "major": "1", "minor": "37", "gitVersion": "v1.37.0-scripted",
                "gitCommit": "", "gitTreeState": "",
                "buildDate": "", "goVersion": "", "compiler": "", "platform": "",
            })),
            "/api" => Some(json!({
                "kind": "APIVersions",
                "versions": ["v1"],
                "serverAddressByClientCIDRs": [],
            })),
            "/apis" => Some(self.groups()),
            _ => self.resources(&request.api_version),
        }
    }

    fn groups(&self) -> Value {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for kind in &self.0 {
            let Some((group, version)) = kind.api_version.split_once('/') else { continue };
            let version = json!({"groupVersion": kind.api_version, "version": version});
            let versions = groups.entry(group).or_default();
            if !versions.contains(&version) {
                versions.push(version);
            }
        }
        let groups: Vec<_> = groups
            .iter()
            .map(|(name, versions)| json!({"name": name, "versions": versions}))
            .collect();
        json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups})
    }

    fn resources(&self, api_version: &str) -> Option<Value> {
        let describe = |kind: &Kind| {
            json!({
                "name": kind.plural,
                "singularName": kind.name.to_lowercase(),
                "kind": kind.name,
                "namespaced": kind.namespaced,
                "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"],
            })
        };
        let resources: Vec<_> =
            self.0.iter().filter(|kind| kind.api_version == api_version).map(describe).collect();
        (!resources.is_empty()).then(|| {
            json!({
                "apiVersion": "v1",
                "kind": "APIResourceList",
                "groupVersion": api_version,
                "resources": resources,
            })
        })
    }
}
