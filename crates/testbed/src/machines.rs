//! Stands in for Cluster API's controllers and a cloud, in the namespace `default`.
//!
//! When it has too many Machines it deletes marked ones and then, as the real one may, the oldest.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Cluster;
use crate::objects::{self, HOSTNAME, Object, cluster_object, object};

pub const CLUSTER_API: &str = "cluster.x-k8s.io/v1beta2";
pub const DELETE_MACHINE: &str = "cluster.x-k8s.io/delete-machine";
/// On Machines and their Nodes.
pub const DEPLOYMENT: &str = "cluster.x-k8s.io/deployment-name";
/// While a MachineDeployment has this annotation, its Machines do not boot.
pub const STALLED: &str = "testbed.windlass.dev/stalled";
const NODE: &str = "testbed.windlass.dev/node";
const PERIOD: Duration = Duration::from_millis(150);

/// An empty MachineDeployment whose Machines become copies of `node`. It declares their capacity
/// and labels as it would to Cluster Autoscaler.
pub fn machine_deployment(name: &str, node: &Object) -> Object {
    let capacity = |key: &str| format!("capacity.cluster-autoscaler.kubernetes.io/{key}");
    let amount = |resource: &str| node["status"]["allocatable"][resource].as_str().unwrap_or("0");
    let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
    let labels = labels.filter(|(key, _)| *key != HOSTNAME);
    let labels: Vec<_> = labels.map(|(k, v)| format!("{k}={}", v.as_str().unwrap_or(""))).collect();
    object(CLUSTER_API, "MachineDeployment", name)
        .annotation(NODE, node)
        .annotation(&capacity("cpu"), amount("cpu"))
        .annotation(&capacity("memory"), amount("memory"))
        .annotation(&capacity("gpu-type"), objects::GPU)
        .annotation(&capacity("gpu-count"), amount(objects::GPU))
        .annotation(&capacity("labels"), labels.join(","))
        .spec(json!({"replicas": 0, "selector": {"matchLabels": {DEPLOYMENT: name}}}))
}

/// A NodeGroup for the MachineDeployment of the same name.
pub fn node_group(name: &str, max_nodes: u32) -> Object {
    let provider = json!({"clusterAPI": {"namespace": "default", "machineDeployment": name}});
    cluster_object("windlass.dev/v1alpha1", "NodeGroup", name)
        .spec(json!({"maxNodes": max_nodes, "provider": provider}))
}

#[derive(Clone)]
pub struct Machines {
    client: Client,
    api_version: String,
    created: Arc<AtomicUsize>,
    /// It works until the last clone is dropped.
    _task: Option<Arc<JoinSet<()>>>,
}

impl Machines {
    /// Installs the kinds, and runs.
    #[must_use = "the controller stops when dropped"]
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let machines = Self::install(cluster, CLUSTER_API).await?;
        let (worker, mut task) = (machines.clone(), JoinSet::new());
        task.spawn(async move {
            loop {
                // A write fails when its object has changed meanwhile. The next round sees that.
                let _ = worker.reconcile(usize::MAX).await;
                tokio::time::sleep(PERIOD).await;
            }
        });
        Ok(Self { _task: Some(task.into()), ..machines })
    }

    /// Installs the kinds. Nothing happens until [`Self::reconcile`].
    pub async fn install(cluster: &Cluster, api_version: &str) -> Result<Self> {
        let scale =
            json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        for kind in ["Machine", "MachineDeployment", "MachinePool"] {
            cluster.install_crd_with(api_version, kind, json!({"scale": scale})).await?;
        }
        let (client, api_version) = (cluster.client(), api_version.to_owned());
        Ok(Self { client, api_version, created: Arc::default(), _task: None })
    }

    /// How many Machines it has ever created.
    pub fn created(&self) -> usize {
        self.created.load(Ordering::Relaxed)
    }

    /// The Machines of a MachineDeployment, oldest first.
    pub async fn of(&self, deployment: &str) -> Result<Vec<DynamicObject>> {
        let selector = ListParams::default().labels(&format!("{DEPLOYMENT}={deployment}"));
        Ok(self.api("Machine").list(&selector).await?.items)
    }

    /// Brings each MachineDeployment to its size, and boots up to `boots` Machines of each.
    pub async fn reconcile(&self, boots: usize) -> Result<()> {
        for deployment in self.api("MachineDeployment").list(&Default::default()).await? {
            let name = deployment.name_any();
            let replicas = deployment.data["spec"]["replicas"].as_u64().unwrap_or(0) as usize;
            let mut machines = self.of(&name).await?;
            machines.sort_by_key(|machine| !machine.annotations().contains_key(DELETE_MACHINE));
            for surplus in machines.drain(..machines.len().saturating_sub(replicas)) {
                self.reclaim(&surplus.name_any()).await?;
                self.api("Machine").delete(&surplus.name_any(), &Default::default()).await?;
            }
            while machines.len() < replicas {
                machines.push(self.create(&name).await?);
            }
            if !deployment.annotations().contains_key(STALLED) {
                let waiting = machines.iter().filter(|it| it.data["status"]["nodeRef"].is_null());
                for machine in waiting.take(boots) {
                    self.boot(&deployment, &machine.name_any()).await?;
                }
            }
        }
        Ok(())
    }

    async fn create(&self, deployment: &str) -> Result<DynamicObject> {
        let name = format!("{deployment}-{:03}", self.created());
        let set = json!({
            "apiVersion": self.api_version,
            "kind": "MachineSet",
            "name": deployment,
            "uid": deployment,
            "controller": true,
        });
        let machine = object(&self.api_version, "Machine", &name)
            .label(DEPLOYMENT, deployment)
            .with(json!({"metadata": {"ownerReferences": [set]}, "spec": {}}));
        let machine = self.api("Machine").create(&Default::default(), &dynamic(&machine)?).await?;
        self.created.fetch_add(1, Ordering::Relaxed);
        Ok(machine)
    }

    /// Its Node has its name.
    async fn boot(&self, deployment: &DynamicObject, name: &str) -> Result<()> {
        let (machines, params) = (self.api("Machine"), Default::default());
        let id = json!({"spec": {"providerID": format!("testbed://{name}")}});
        machines.patch(name, &params, &Patch::Merge(&id)).await?;
        let node = deployment.annotations().get(NODE).context("no node is described")?;
        let node = Object::from(serde_json::from_str::<Value>(node)?)
            .with(json!({"metadata": {"name": name}}))
            .label(HOSTNAME, name)
            .label(DEPLOYMENT, deployment.name_any())
            .with(id);
        self.core("Node").create(&Default::default(), &dynamic(&node)?).await?;
        let status = json!({"status": {"phase": "Running", "nodeRef": {"name": name}}});
        Ok(machines.patch_status(name, &params, &Patch::Merge(status)).await.map(drop)?)
    }

    /// Ends a Machine's Node and the pods on it at once. The Machine stays, as after a reclaim.
    pub async fn reclaim(&self, name: &str) -> Result<()> {
        let now = DeleteParams::default().grace_period(0);
        let _ = self.core("Node").delete(name, &now).await;
        let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
        for pod in self.core("Pod").list(&on_node).await? {
            let (namespace, kind) =
                (pod.namespace().unwrap_or_default(), objects::resource("v1", "Pod"));
            let pods =
                Api::<DynamicObject>::namespaced_with(self.client.clone(), &namespace, &kind);
            let _ = pods.delete(&pod.name_any(), &now).await;
        }
        Ok(())
    }

    fn api(&self, kind: &str) -> Api<DynamicObject> {
        let resource = objects::resource(&self.api_version, kind);
        Api::namespaced_with(self.client.clone(), "default", &resource)
    }

    fn core(&self, kind: &str) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &objects::resource("v1", kind))
    }
}

fn dynamic(object: &Value) -> Result<DynamicObject> {
    Ok(serde_json::from_value(object.clone())?)
}
