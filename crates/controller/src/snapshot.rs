use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tracing::warn;
use windlass_api::manifest::Document;
use windlass_api::snapshot::{Source, sources};
use windlass_core::object::Key;

use crate::discovery::Discovery;
use crate::list::every_page;
use crate::nodes::cluster_api;
use crate::resource::Resource;
use crate::server::Server;
use crate::{Connection, Error, Permission};

/// What else `check` looks at.
const AUTOSCALERS_KINDS: [(&str, &[&str], &str, &str); 4] = [
    (cluster_api::GROUP, &cluster_api::VERSIONS, "MachineDeployment", "machinedeployments"),
    (cluster_api::GROUP, &cluster_api::VERSIONS, "MachinePool", "machinepools"),
    ("keda.sh", &["v1alpha1"], "ScaledObject", "scaledobjects"),
    ("monitoring.coreos.com", &["v1"], "PrometheusRule", "prometheusrules"),
];
const SYSTEM_MAPS: [&str; 3] = ["kubeadm-config", "kubelet-config", "cluster-autoscaler-status"];

/// Lists every kind that manifests may hold, redacted. As text they take a tenth of the memory.
pub async fn read_snapshot(connection: &Connection) -> Result<Vec<Box<RawValue>>, Error> {
    let redact = |source: &Source, version: &str, object: Value| {
        let redacted = source.redact(version, &object).inspect_err(|cause| {
            warn!("leaving out {} {}: {cause}", source.name, object["metadata"]["name"]);
        });
        to_raw_value(&redacted.ok()??).ok()
    };
    let (objects, forbidden) = list_all(&connection.open().await?, &sources(), redact).await?;
    forbidden.iter().for_each(|kind| warn!("not allowed to list {kind}, so the snapshot has none"));
    Ok(objects)
}

/// All that `check` looks at, and what of it may not be read.
pub async fn read_documents(
    connection: &Connection,
) -> Result<(Vec<Document>, Vec<String>), Error> {
    let server = &connection.open().await?;
    let others = AUTOSCALERS_KINDS
        .map(|(group, versions, name, plural)| Source::optional(group, versions, name, plural));
    let url = server.url.clone();
    let keep = move |source: &Source, version: &str, mut object: Value| {
        // Pods are most of a cluster, and only the control plane's commands are of interest.
        if source.name == "Pod" && object["metadata"]["namespace"] != "kube-system" {
            object = source.redact(version, &object).ok()??;
        }
        Some(Document::served(&url, &source.api_version(version), source.name, &object.to_string()))
    };
    let kinds: Vec<_> = sources().into_iter().chain(others).collect();
    let (mut documents, mut forbidden) = list_all(server, &kinds, keep).await?;
    for name in SYSTEM_MAPS {
        let path = Resource::v1("", "configmaps").path(&Key::new("kube-system", name));
        match server.find::<Value>(&path).await {
            Ok(map) => documents.extend(
                map.map(|it| Document::served(&server.url, "v1", "ConfigMap", &it.to_string())),
            ),
            Err(failure) if failure.code() == Some(403) => {
                forbidden.push("kube-system's configmaps".into())
            }
            Err(failure) => return Err(server.fatal(format!("read the ConfigMap {name}"), failure)),
        }
    }
    match crate::read::read_adapter_rules(server).await {
        Ok(rules) => documents.extend(rules),
        Err(failure) if failure.code() == Some(403) => {
            forbidden.push("prometheus-adapter's rules".into())
        }
        Err(failure) => warn!("cannot look for prometheus-adapter's rules: {failure}"),
    }
    Ok((documents, forbidden))
}

/// Also returns the kinds that may not be listed, and can be done without.
pub(crate) async fn list_all<T: Send + 'static>(
    server: &Server,
    kinds: &[Source],
    keep: impl Fn(&Source, &str, Value) -> Option<T> + Clone + Send + Sync + 'static,
) -> Result<(Vec<T>, Vec<String>), Error> {
    let discovery = Discovery::new(server);
    let (mut objects, mut forbidden, mut missing) = (Vec::new(), Vec::new(), Vec::new());
    for source @ Source { group, plural, .. } in kinds.iter().copied() {
        for version in source.versions {
            let resource = Resource { group, version, plural };
            let read = match group.is_empty() {
                true => Ok(true),
                false => discovery.serves(resource).await,
            };
            let keep = keep.clone();
            let keep = move |item: &RawValue| keep(&source, version, without_managed_fields(item)?);
            let read = match read {
                Ok(false) => continue,
                Ok(true) => {
                    every_page(server, resource, "", keep).await.map(|all| objects.extend(all))
                }
                Err(failure) => Err(failure),
            };
            match read {
                Err(failure) if failure.code() != Some(403) => {
                    return Err(server.fatal(format!("list {resource}"), failure));
                }
                Err(_) if source.is_required => missing.push(Permission::new("list", resource)),
                Err(_) => forbidden.push(resource.to_string()),
                Ok(()) => {}
            }
            break;
        }
    }
    match missing.is_empty() {
        true => Ok((objects, forbidden)),
        false => Err(Error::Forbidden { url: server.url.to_string(), missing }),
    }
}

/// They are half of a typical object, and far cheaper to skip than to parse.
fn without_managed_fields(item: &RawValue) -> Option<Value> {
    let fields = |json: &RawValue, parse: &dyn Fn(&str, &RawValue) -> Option<Value>| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
        let kept = fields.into_iter().filter(|(key, _)| key != "managedFields");
        kept.map(|(key, json)| parse(&key, json).map(|value| (key, value))).collect()
    };
    let whole = |_: &str, json: &RawValue| serde_json::from_str(json.get()).ok();
    fields(item, &|key, json| {
        if key == "metadata" { fields(json, &whole) } else { whole(key, json) }
    })
}
