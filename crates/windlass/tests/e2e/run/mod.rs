//! `windlass run` as a client of the API server: its start, its writes, its failures and its end.

mod access;
mod chaos;
mod composite;
mod election;
mod faults;
mod groups;
mod native;
mod nodes;
mod peers;
mod preemption;
mod queues;
mod release;
mod replicas;
mod restart;
mod volumes;
mod watches;

use std::path::PathBuf;

use crate::support::*;

const RBAC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/rbac.yaml");

/// Applies `deploy/rbac.yaml`, and returns a kubeconfig for its service account.
async fn least_privilege(plane: &ControlPlane) -> Result<PathBuf> {
    let kubectl = |args: &[&str]| -> Result<String> {
        let output = plane.kubectl().args(args).output()?;
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    };
    kubectl(&["apply", "-f", RBAC])?;
    // The authorizer hears of roles through a watch. The Lease's binding is the file's last object.
    let account = "--as=system:serviceaccount:kube-system:windlass";
    until("the roles are in force", async || {
        let may = |what: &str| kubectl(&["auth", "can-i", "get", what, "-nkube-system", account]);
        Ok((may("leases/windlass")? == "yes" && may("pods")? == "yes").then_some(()))
    })
    .await?;
    let token = kubectl(&["create", "token", "windlass", "-nkube-system"])?;
    edited_kubeconfig(plane, "windlass", |config| {
        config["users"][0]["user"]["token"] = token.into()
    })
}

/// Starts `windlass run` with the permissions in `deploy/rbac.yaml` and no others.
async fn run_unprivileged(plane: &ControlPlane, args: &[&str]) -> Result<Windlass> {
    Windlass::run_with(BINARY, plane, &least_privilege(plane).await?, args)
}

fn edited_kubeconfig(
    cluster: &Cluster,
    name: &str,
    edit: impl FnOnce(&mut Value),
) -> Result<PathBuf> {
    let mut config = serde_json::from_slice(&std::fs::read(cluster.kubeconfig())?)?;
    edit(&mut config);
    let path = cluster.folder().join(format!("{name}.kubeconfig"));
    std::fs::write(&path, config.to_string())?;
    Ok(path)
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
