//! The objects that the checker reads.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec,
};
use k8s_openapi::api::storage::v1::CSINode;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Rule, Violation};
use crate::devices::RESOURCE_API;
use crate::objects::{COSCHEDULING, NATIVE, Object, resource};
use crate::{Cluster, PodExt};

/// By `namespace/name`, or by name alone outside namespaces.
pub(super) type Table<K> = BTreeMap<String, K>;

#[derive(Default)]
pub struct Snapshot {
    pub(super) nodes: Table<Node>,
    pub(super) pods: Table<Pod>,
    pub(super) namespaces: Table<Namespace>,
    pub(super) jobs: Table<Job>,
    pub(super) claims: Table<PersistentVolumeClaim>,
    pub(super) volumes: Table<PersistentVolume>,
    pub(super) csi_nodes: Table<CSINode>,
    pub(super) slices: Table<DynamicObject>,
    pub(super) device_claims: Table<DynamicObject>,
    pub(super) native_groups: Table<DynamicObject>,
    pub(super) coscheduling_groups: Table<DynamicObject>,
}

/// A pod that takes up room on a node.
pub(super) struct Resident<'a> {
    pub pod: &'a Pod,
    pub spec: &'a PodSpec,
    pub node: &'a Node,
    /// A scheduler chose its node.
    pub scheduled: bool,
}

impl Snapshot {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let groups =
            |api_version| Api::all_with(cluster.client(), &resource(api_version, "PodGroup"));
        let devices = |kind| Api::all_with(cluster.client(), &resource(RESOURCE_API, kind));
        Ok(Self {
            nodes: list(Api::all(cluster.client())).await?,
            pods: list(Api::all(cluster.client())).await?,
            namespaces: list(Api::all(cluster.client())).await?,
            jobs: list(Api::all(cluster.client())).await?,
            claims: list(Api::all(cluster.client())).await?,
            volumes: list(Api::all(cluster.client())).await?,
            csi_nodes: list(Api::all(cluster.client())).await?,
            slices: list(devices("ResourceSlice")).await?,
            device_claims: list(devices("ResourceClaim")).await?,
            native_groups: list(groups(NATIVE)).await?,
            coscheduling_groups: list(groups(COSCHEDULING)).await?,
        })
    }

    /// The same from objects in hand, without the API server's defaults.
    pub fn of(objects: &[Object]) -> Result<Self> {
        Ok(Self {
            nodes: pick(objects, "v1", "Node")?,
            pods: pick(objects, "v1", "Pod")?,
            namespaces: pick(objects, "v1", "Namespace")?,
            jobs: pick(objects, "batch/v1", "Job")?,
            claims: pick(objects, "v1", "PersistentVolumeClaim")?,
            volumes: pick(objects, "v1", "PersistentVolume")?,
            csi_nodes: pick(objects, "storage.k8s.io/v1", "CSINode")?,
            slices: pick(objects, RESOURCE_API, "ResourceSlice")?,
            device_claims: pick(objects, RESOURCE_API, "ResourceClaim")?,
            native_groups: pick(objects, NATIVE, "PodGroup")?,
            coscheduling_groups: pick(objects, COSCHEDULING, "PodGroup")?,
        })
    }

    /// Binds the pod `namespace/name` in this snapshot only, to judge a plan.
    pub fn assume(&mut self, pod: &str, node: &str) -> Result<()> {
        let pod = self.pods.get_mut(pod).with_context(|| format!("there is no pod {pod}"))?;
        pod.spec.get_or_insert_default().node_name = Some(node.to_owned());
        pod.status.get_or_insert_default().conditions =
            serde_json::from_value(json!([{"type": "PodScheduled", "status": "True"}]))?;
        Ok(())
    }

    /// Sorted by node.
    pub(super) fn residents(&self, found: &mut Vec<Violation>) -> Vec<Resident<'_>> {
        let mut residents = Vec::new();
        for (name, pod) in
            self.pods.iter().filter(|(_, pod)| !matches!(pod.phase(), "Succeeded" | "Failed"))
        {
            let (Some(node), Some(spec)) = (pod.node(), &pod.spec) else { continue };
            // Only a Binding sets this condition, as the fake kubelets do not.
            let mut conditions =
                pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            let scheduled = conditions
                .any(|condition| condition.type_ == "PodScheduled" && condition.status == "True");
            match self.nodes.get(node) {
                Some(node) => residents.push(Resident { pod, spec, node, scheduled }),
                None if scheduled => {
                    found.push(Rule::MissingNode.broken(format!("{name} is bound to {node}")))
                }
                None => {}
            }
        }
        residents.sort_by_key(Resident::node_name);
        residents
    }
}

impl<'a> Resident<'a> {
    pub fn node_name(&self) -> &'a str {
        self.node.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &'a str {
        self.pod.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// Its node's value of a topology label.
    pub fn domain(&self, key: &str) -> Option<&'a str> {
        self.node.labels().get(key).map(String::as_str)
    }
}

impl fmt::Display for Resident<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} on {}", key_of(self.pod), self.node_name())
    }
}

fn key_of(object: &impl ResourceExt) -> String {
    object
        .namespace()
        .map_or_else(|| object.name_any(), |namespace| format!("{namespace}/{}", object.name_any()))
}

/// A kind that the server lacks has no objects.
async fn list<K: ResourceExt + Clone + DeserializeOwned + fmt::Debug>(
    api: Api<K>,
) -> Result<Table<K>> {
    match api.list(&Default::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Table::new()),
        objects => Ok(objects?.into_iter().map(|object| (key_of(&object), object)).collect()),
    }
}

fn pick<K: ResourceExt + DeserializeOwned>(
    objects: &[Object],
    api_version: &str,
    kind: &str,
) -> Result<Table<K>> {
    let chosen = objects
        .iter()
        .filter(|object| object["apiVersion"] == api_version && object["kind"] == kind);
    chosen
        .map(|object| Ok(K::deserialize(&**object).map(|object| (key_of(&object), object))?))
        .collect()
}
