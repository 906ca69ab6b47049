//! A MachineDeployment or MachinePool as a provider.
//!
//! Cluster API cannot be told to remove a Machine. It is told a size, and then prefers marked
//! Machines. So we mark, and lower the size only where that preference leaves it no choice.

mod machine;
mod template;

use std::sync::Mutex;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use windlass_api::crd::node_group::{self as spec, Provider as Spec};
use windlass_cloud::{Error, Provider, Reply};
use windlass_core::object::{Key, Name, Order, Stock};

pub(crate) use self::machine::{DELETE_MACHINE, is_our_mark};
use self::machine::{Machine, Mark};
use super::kube_api::KubeApi;
use crate::context::Context;
use crate::mirror::Change;
use crate::resource::Resource;

pub(crate) const GROUP: &str = "cluster.x-k8s.io";
pub(crate) const VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];
const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
const POOL_NAME: &str = "cluster.x-k8s.io/pool-name";
const PAUSED: &str = "cluster.x-k8s.io/paused";
const MANAGED_BY: &str = "cluster.x-k8s.io/replicas-managed-by";
const AUTOSCALER_BOUNDS: [&str; 2] = [
    "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size",
    "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size",
];
const AUTOSCALER_STATUS: &str =
    "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";
/// A running Cluster Autoscaler rewrites its status every ten seconds or so.
const AUTOSCALER_SILENCE: SignedDuration = SignedDuration::from_mins(5);
/// For Cluster API's cache to hold the marks before it hears of the size.
const MARKS_SPREAD: Duration = Duration::from_millis(500);

pub(super) struct ClusterApi {
    api: KubeApi,
    target: spec::ClusterApi,
    infrastructure: Mutex<Option<template::Infrastructure>>,
}

/// The scaled object and its Machines, as they were read.
struct View {
    resource: Resource,
    path: String,
    object: Value,
    replicas: u32,
    machines: Vec<Machine>,
}

impl View {
    fn staying(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| !machine.is_leaving(self.replicas))
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.object["metadata"]["annotations"][key].as_str()
    }

    fn provider_ids(&self) -> usize {
        self.object["spec"]["providerIDList"].as_array().map_or(0, Vec::len)
    }

    fn path_of(&self, machine: &Machine) -> String {
        Resource { plural: "machines", ..self.resource }.path(&machine.key)
    }

    /// Refuses if a lower size could cost a Machine with a node that is not among `chosen`.
    fn check_shrinking(&self, chosen: &[&Machine]) -> Result<(), Error> {
        let refuse = |why: String| Err(Error::misconfigured(format!("not shrinking, since {why}")));
        let mut sets = self.staying().map(|machine| &machine.owner);
        if let Some(first) = sets.next()
            && let Some(second) = sets.find(|set| *set != first)
        {
            return refuse(format!(
                "a rollout between MachineSets {first} and {second} is under way"
            ));
        }
        // Early releases that serve v1beta1 rank an unhealthy Machine as high as a marked one.
        let marks_decide = !chosen.is_empty() && self.resource.version != "v1beta1";
        let is_chosen = |machine: &Machine| chosen.iter().any(|it| it.key == machine.key);
        for other in self.staying().filter(|it| it.node.is_some() && !is_chosen(it)) {
            let name = &other.key.name;
            if other.mark.is_some() {
                return refuse(format!("Machine {name} has {DELETE_MACHINE} and could go instead"));
            }
            if other.is_unhealthy && !marks_decide {
                return refuse(format!("Machine {name} is unhealthy and could go instead"));
            }
        }
        Ok(())
    }
}

impl ClusterApi {
    pub fn new(api: KubeApi, target: spec::ClusterApi) -> Self {
        Self { api, target, infrastructure: Mutex::default() }
    }

    async fn view(&self) -> Result<View, Error> {
        let (namespace, (kind, name)) = (&*self.target.namespace, self.target.target());
        let is_pool = self.target.machine_pool.is_some();
        let resource = self.api.discover(GROUP, &VERSIONS, scaled_plural(&self.target)).await?;
        let path = resource.path(&Key::new(namespace, name));
        let object: Value = self.api.get(&path).await?;
        let labels = object["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let mut terms: Vec<_> =
            labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
        if terms.is_empty() {
            terms.push(if is_pool { POOL_NAME } else { DEPLOYMENT_NAME }.into());
        }
        let collection = Resource { plural: "machines", ..resource }.collection_path(namespace);
        let listed: Vec<Value> = self.api.list(&collection, &terms.join(",")).await?;
        let ours = listed.iter().filter(|it| scaled_by(it).is_none_or(|by| by == (kind, name)));
        let mut machines: Vec<_> = ours.map(Machine::read).collect();
        machines.sort_by(|a, b| a.key.cmp(&b.key));
        let replicas = object["spec"]["replicas"].as_u64().and_then(|it| it.try_into().ok());
        let view = View { resource, path, replicas: replicas.unwrap_or(0), object, machines };
        match self.obstacle(&view).await {
            Some(why) => Err(Error::misconfigured(format!("{kind} {namespace}/{name} {why}"))),
            None => Ok(view),
        }
    }

    /// Why its size is not ours to change.
    async fn obstacle(&self, view: &View) -> Option<String> {
        if view.annotation(PAUSED).is_some() {
            return Some(format!("has {PAUSED}"));
        }
        if view.annotation(MANAGED_BY).is_some_and(|manager| manager != "false") {
            return Some(format!("has {MANAGED_BY}, so another autoscaler sets its size"));
        }
        if view.machines.is_empty() && view.provider_ids() > 0 {
            return Some("has instances and no Machines, so none can be removed by name".into());
        }
        AUTOSCALER_BOUNDS.iter().try_for_each(|key| view.annotation(key).map(drop))?;
        let status: Value = self.api.get(AUTOSCALER_STATUS).await.ok()?;
        let writes = status["metadata"]["managedFields"].as_array()?.iter();
        let last: Timestamp = writes.filter_map(|it| it["time"].as_str()?.parse().ok()).max()?;
        (Timestamp::now().duration_since(last) < AUTOSCALER_SILENCE).then(|| {
            format!(
                "is also scaled by Cluster Autoscaler; remove {}",
                AUTOSCALER_BOUNDS.join(" and ")
            )
        })
    }

    /// Ends removals that have come to a halt. A Machine that the size no longer counts is deleted,
    /// since one that was going anyway can have been taken in its place. Otherwise the size never
    /// fell, and the mark must go before the node is busy again.
    async fn tidy(&self, view: &View, is_about_to_grow: bool) -> Result<(), Error> {
        for machine in view.machines.iter().filter(|machine| !machine.is_deleting) {
            let Some(mark) = &machine.mark else { continue };
            let path = view.path_of(machine);
            if machine.is_leaving(view.replicas) {
                if is_about_to_grow || mark.is_old() {
                    self.api.delete(&path).await?;
                }
            } else if mark.is_old() {
                self.api.patch(&path, machine.marking(None)).await?;
            }
        }
        Ok(())
    }

    /// At the version that was read, so that of two tries at most one lands.
    async fn scale(&self, path: &str, object: &Value, replicas: u32) -> Result<(), Error> {
        let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        let patch = json!({"metadata": metadata, "spec": {"replicas": replicas}});
        Ok(self.api.patch(&format!("{path}/scale"), patch).await?)
    }
}

impl Provider for ClusterApi {
    fn observe(&self) -> Reply<'_, Stock> {
        Box::pin(async {
            let view = self.view().await?;
            self.tidy(&view, false).await?;
            Ok(Stock {
                size: view.replicas,
                instances: view.machines.iter().map(|it| it.instance(view.replicas)).collect(),
                fault: None,
                template: self.template(&view.object).await,
            })
        })
    }

    fn grow<'a>(&'a self, order: &'a Order) -> Reply<'a, ()> {
        Box::pin(async {
            let view = self.view().await?;
            if view.replicas >= order.size {
                return Ok(());
            }
            self.tidy(&view, true).await?;
            self.scale(&view.path, &view.object, order.size).await
        })
    }

    fn remove<'a>(&'a self, ids: &'a [Name]) -> Reply<'a, ()> {
        Box::pin(async {
            let view = self.view().await?;
            let chosen: Vec<_> = view.staying().filter(|it| ids.contains(&it.key.name)).collect();
            if chosen.is_empty() {
                return Ok(());
            }
            view.check_shrinking(&chosen)?;
            let size = view.replicas.saturating_sub(chosen.len() as u32);
            for machine in chosen {
                let mark = Mark::Ours { size, made: Timestamp::now() };
                self.api.patch(&view.path_of(machine), machine.marking(Some(mark))).await?;
            }
            tokio::time::sleep(MARKS_SPREAD).await;
            // Its status changes all the time, and with that its version.
            let object: Value = self.api.get(&view.path).await?;
            if object["spec"] != view.object["spec"] {
                return Err(Error::throttled(None, "its spec has just changed"));
            }
            self.scale(&view.path, &object, size).await
        })
    }

    fn cancel(&self, size: u32) -> Reply<'_, ()> {
        Box::pin(async move {
            let view = self.view().await?;
            let size = size.max(view.staying().count().max(view.provider_ids()) as u32);
            if size >= view.replicas {
                return Ok(());
            }
            // A Machine that is being created right now makes one too many.
            view.check_shrinking(&[])?;
            self.scale(&view.path, &view.object, size).await
        })
    }
}

pub(super) fn scaled_plural(target: &spec::ClusterApi) -> &'static str {
    if target.machine_pool.is_some() { "machinepools" } else { "machinedeployments" }
}

/// The kind and name of what scales a Machine, if the Machine says.
fn scaled_by(machine: &Value) -> Option<(&str, &str)> {
    // The label holds a hash of a long pool name, but a pool owns its Machines itself.
    let pool = machine::controller(machine).filter(|(kind, _)| *kind == "MachinePool");
    let label = |key: &str| machine["metadata"]["labels"][key].as_str();
    pool.or(label(DEPLOYMENT_NAME).map(|name| ("MachineDeployment", name)))
        .or(label(POOL_NAME).map(|name| ("MachinePool", name)))
}

/// Has a group looked at as soon as one of its Machines changes. Without the right to watch them
/// in every namespace, the keepers' own pace remains. Never returns.
pub(super) async fn watch_machines(context: Context) {
    let api = KubeApi { executor: context.executor.clone(), discovery: context.discovery.clone() };
    let mut rounds = context.discovery.rounds();
    let resource = loop {
        match api.discover(GROUP, &VERSIONS, "machines").await {
            Ok(resource) => break resource,
            Err(_) => drop(rounds.tick().await),
        }
    };
    let alert = |change| {
        let (key, by) = match &change {
            Change::Applied(key, machine) => (key, scaled_by(machine)),
            Change::Deleted(key) => (key, None),
            Change::Listed(_) | Change::Forbidden => return,
        };
        context.executor.keepers.alert(|provider| {
            matches!(provider, Spec::ClusterApi(it) if *it.namespace == *key.namespace
                && by.map_or_else(|| key.name.starts_with(it.target().1), |by| by == it.target()))
        });
    };
    context.mirror(resource, alert).await;
}
