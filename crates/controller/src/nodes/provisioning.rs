//! The cluster's own autoscaler as a provider: each order is one ProvisioningRequest.
//!
//! The group's machines are the nodes that its selector matches. Nothing says which request a node
//! came for, so the oldest request gets the first nodes that are newer than it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::crd::API_VERSION;
use windlass_api::crd::node_group::{NodeGroup, ProvisioningRequest};
use windlass_api::time_of;
use windlass_api::wire::{Condition, Header};
use windlass_api::{Quantity, keys};
use windlass_cloud::{Error, Provider, Reply, diagnose, fault};
use windlass_core::Time;
use windlass_core::object::{
    CPU, Fault, FaultKind, Instance, Key, MEMORY, Name, Order, Stock, is_gpu,
};

use super::kube_api::KubeApi;
use crate::resource::{NODES, POD_TEMPLATES, Resource};

pub(super) const GROUP: &str = "autoscaling.x-k8s.io";
const VERSIONS: [&str; 2] = ["v1", "v1beta1"];
const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// On requests and their pods. A name may be too long for a label.
const GROUP_UID: &str = "windlass.dev/node-group-uid";
/// Of a node's CPU and memory: too much for two such pods, and little enough for its daemons.
const FILL_PERCENT: u128 = 60;

pub(super) struct Provisioning {
    api: KubeApi,
    terms: ProvisioningRequest,
    group: Name,
    uid: Name,
    labels: BTreeMap<String, String>,
    requests: BTreeMap<String, Quantity>,
}

struct View {
    resource: Resource,
    nodes: Vec<Header>,
    /// Oldest first.
    requests: Vec<Request>,
}

struct Request {
    key: Key,
    /// Its nodes that have not come.
    missing: u32,
    fault: Option<(Time, Fault)>,
}

impl View {
    fn size(&self) -> u32 {
        self.requests.iter().fold(self.nodes.len() as u32, |sum, it| sum.saturating_add(it.missing))
    }
}

impl Provisioning {
    pub fn new(api: KubeApi, group: &NodeGroup, terms: ProvisioningRequest) -> Result<Self, Error> {
        let labels = group.spec.selector.as_ref().and_then(|it| it.match_labels.clone());
        let allocatable = group.spec.template.iter().flat_map(|it| it.allocatable.iter().flatten());
        let requests = allocatable.filter_map(|(resource, amount)| match &**resource {
            CPU | MEMORY => {
                let units = amount.units().unsigned_abs() as u128 * FILL_PERCENT / 100;
                Some((resource.clone(), Quantity::from_milli(units * 1000)))
            }
            _ => is_gpu(resource).then(|| (resource.clone(), *amount)),
        });
        Ok(Self {
            api,
            terms,
            group: group.metadata.name.clone(),
            uid: group.metadata.uid.clone(),
            labels: labels.ok_or(Error::misconfigured("spec.selector has no matchLabels"))?,
            requests: requests.collect(),
        })
    }

    async fn view(&self) -> Result<View, Error> {
        let resource = self.api.discover(GROUP, &VERSIONS, "provisioningrequests").await?;
        let collection = resource.collection_path(&self.terms.namespace);
        let ours = format!("{GROUP_UID}={}", self.uid);
        let mut listed: Vec<Value> = self.api.list(&collection, &ours).await?;
        listed.sort_by_key(|it| it["metadata"]["creationTimestamp"].to_string());
        let selector: Vec<_> = self.labels.iter().map(|(k, v)| format!("{k}={v}")).collect();
        let nodes: Vec<Header> =
            self.api.list(&NODES.collection_path(""), &selector.join(",")).await?;
        let mut births: Vec<_> = nodes.iter().map(|node| node.metadata.created()).collect();
        births.sort();
        let mut requests = Vec::new();
        for request in &listed {
            let Header { metadata } =
                <Header as Deserialize>::deserialize(request).unwrap_or_default();
            let count = request["spec"]["podSets"][0]["count"].as_u64().unwrap_or(0) as usize;
            // Timestamps are in seconds, and no machine boots in one.
            births.retain(|birth| *birth > metadata.created());
            let come = births.drain(..count.min(births.len())).len();
            let missing = (count - come) as u32;
            requests.push(Request { key: metadata.key(), missing, fault: failure(request) });
        }
        Ok(View { resource, nodes, requests })
    }

    /// The request first: one without its template would trouble the other autoscaler.
    async fn withdraw(&self, view: &View, request: &Request) -> Result<(), Error> {
        self.api.delete(&view.resource.path(&request.key)).await?;
        Ok(self.api.delete(&POD_TEMPLATES.path(&request.key)).await?)
    }

    /// One pod for each new node. The other autoscaler would count a node that is free now, which
    /// the order has counted already.
    fn pod(&self, nodes: &[&Name]) -> Value {
        let labels = json!({GROUP_UID: self.uid});
        let apart =
            json!({"labelSelector": {"matchLabels": labels}, "topologyKey": keys::HOSTNAME});
        let resources = json!({"requests": self.requests, "limits": self.requests});
        let mut pod = json!({"metadata": {"labels": labels}, "spec": {
            "containers": [{"name": "node", "image": "registry.k8s.io/pause", "resources": resources}],
            "nodeSelector": self.labels,
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"podAntiAffinity": {REQUIRED: [apart]}},
        }});
        if !nodes.is_empty() {
            let new = json!({"key": keys::HOSTNAME, "operator": "NotIn", "values": nodes});
            pod["spec"]["affinity"]["nodeAffinity"] =
                json!({REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [new]}]}});
        }
        pod
    }
}

impl Provider for Provisioning {
    fn observe(&self) -> Reply<'_, Stock> {
        Box::pin(async {
            let view = self.view().await?;
            // All at once, or the nodes of one would pass for those of the next.
            if view.requests.iter().all(|request| request.missing == 0) {
                for request in &view.requests {
                    self.withdraw(&view, request).await?;
                }
            }
            let instances = view.nodes.iter().map(|Header { metadata }| Instance {
                id: metadata.name.clone(),
                node: Some(metadata.name.clone()),
                created: metadata.created(),
                ..Instance::default()
            });
            let open = view.requests.iter().filter(|request| request.missing > 0);
            Ok(Stock {
                size: view.size(),
                instances: instances.collect(),
                fault: open.filter_map(|request| request.fault.clone()).max_by_key(|it| it.0),
                template: None,
            })
        })
    }

    fn grow<'a>(&'a self, order: &'a Order) -> Reply<'a, ()> {
        Box::pin(async {
            let view = self.view().await?;
            let count = order.size.saturating_sub(view.size());
            if count == 0 {
                return Ok(());
            }
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&order.key);
            let name = format!("windlass-{hash:016x}");
            let owner = json!({"apiVersion": API_VERSION, "kind": "NodeGroup", "name": self.group, "uid": self.uid});
            let metadata =
                json!({"name": name, "labels": {GROUP_UID: self.uid}, "ownerReferences": [owner]});
            let nodes = view.nodes.iter().map(|node| &node.metadata);
            let hosts: Vec<_> = nodes.filter_map(|node| node.label(keys::HOSTNAME)).collect();
            let template = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": self.pod(&hosts)});
            self.api
                .create(&POD_TEMPLATES.collection_path(&self.terms.namespace), template)
                .await?;
            let request = json!({
                "apiVersion": format!("{GROUP}/{}", view.resource.version),
                "kind": "ProvisioningRequest",
                "metadata": metadata,
                "spec": {
                    "provisioningClassName": self.terms.class_name.as_deref().unwrap_or(ATOMIC),
                    "parameters": self.terms.parameters.clone().unwrap_or_default(),
                    "podSets": [{"count": count, "podTemplateRef": {"name": name}}],
                },
            });
            Ok(self
                .api
                .create(&view.resource.collection_path(&self.terms.namespace), request)
                .await?)
        })
    }

    /// The other autoscaler removes nodes. Those that it has removed are passed over.
    fn remove<'a>(&'a self, ids: &'a [Name]) -> Reply<'a, ()> {
        Box::pin(async {
            match self.view().await?.nodes.iter().any(|node| ids.contains(&node.metadata.name)) {
                true => {
                    Err(Error::misconfigured("the cluster's own autoscaler removes these nodes"))
                }
                false => Ok(()),
            }
        })
    }

    fn cancel(&self, size: u32) -> Reply<'_, ()> {
        Box::pin(async move {
            let view = self.view().await?;
            let mut left = view.size();
            // A request cannot be made smaller.
            for request in view.requests.iter().rev().filter(|request| request.missing > 0) {
                if left - request.missing >= size {
                    self.withdraw(&view, request).await?;
                    left -= request.missing;
                }
            }
            Ok(())
        })
    }
}

/// Cluster Autoscaler keeps trying after `CapacityIsNotFound`, but another group may have stock.
fn failure(request: &Value) -> Option<(Time, Fault)> {
    let conditions: Vec<Condition> =
        serde_json::from_value(request["status"]["conditions"].clone()).ok()?;
    let (condition, usual) = conditions.iter().find_map(|it| match (&*it.r#type, it.holds()) {
        ("Failed" | "CapacityRevoked", true) => Some((it, FaultKind::Misconfigured)),
        ("Provisioned", false) if it.reason == "CapacityIsNotFound" => {
            Some((it, FaultKind::StockOut))
        }
        _ => None,
    })?;
    let words = format!("{}: {}", condition.reason, condition.message);
    let time = time_of(condition.last_transition_time.unwrap_or_default());
    Some((time, fault(diagnose(&words).unwrap_or(usual), words)))
}
