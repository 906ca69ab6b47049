//! `windlass run` as a client of the API server: its start, its writes, its failures and its end.

mod access;
mod chaos;
mod composite;
mod election;
mod faults;
mod groups;
mod late_writes;
mod native;
mod nodes;
mod peers;
mod preemption;
mod queues;
mod release;
mod replicas;
mod restart;
mod sizing;
mod volumes;
mod watches;

use std::path::PathBuf;

use crate::support::*;

const RBAC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/rbac.yaml");

/// A kubeconfig with the roles in `deploy/rbac.yaml`, after putting back any that the test took away.
async fn least_privilege(plane: &ControlPlane) -> Result<PathBuf> {
    plane.install_account().await?;
    Ok(plane.windlass_kubeconfig().into())
}

/// Starts `windlass run` with the permissions in `deploy/rbac.yaml` and no others.
async fn run_unprivileged(plane: &ControlPlane, args: &[&str]) -> Result<Windlass> {
    Windlass::run_with(BINARY, plane, &least_privilege(plane).await?, args)
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

async fn wait_object(
    cluster: &Cluster,
    object: &Object,
    what: &str,
    done: impl Fn(&Value) -> bool,
) -> Result<Value> {
    until(what, async || Ok(Some(cluster.get(object).await?).filter(&done))).await
}

/// The messages of the Events with this reason, once there are `count`.
async fn wait_events(
    cluster: &Cluster,
    prefix: &str,
    reason: &str,
    count: usize,
) -> Result<Vec<String>> {
    until(&format!("{prefix}* have {count} {reason} Events"), async || {
        let events = cluster.events(prefix).await?.into_iter();
        let matching = events.filter(|event| event.reason.as_deref() == Some(reason));
        let messages: Vec<_> = matching.filter_map(|event| event.message).collect();
        Ok((messages.len() >= count).then_some(messages))
    })
    .await
}

async fn lease_holder(cluster: &Cluster) -> Result<Value> {
    let lease = object("coordination.k8s.io/v1", "Lease", "windlass").namespace("kube-system");
    Ok(cluster.get(&lease).await?["spec"]["holderIdentity"].take())
}

fn is_binding(request: &Request) -> bool {
    request.is("create", "pods/binding")
}
