//! A target's `/scale`.

use serde::Deserialize;
use serde_json::json;
use windlass_api::crd::scaler::{Scaler, parse_selector};
use windlass_api::wire::Meta;
use windlass_core::object::Selector;

use super::Shared;
use crate::server::{Failure, Verb};

pub const DEFAULT_TARGETS: [&str; 4] = [
    "deployments.apps",
    "statefulsets.apps",
    "replicasets.apps",
    "leaderworkersets.leaderworkerset.x-k8s.io",
];

/// A workload's controller changes its `resourceVersion` with each pod that starts.
const WRITE_ATTEMPTS: usize = 3;

/// Whether a resource or API group could be a NodeGroup's back end, which has its one writer.
pub fn is_node_group(name: &str) -> bool {
    name.ends_with("cluster.x-k8s.io")
}

#[derive(Clone)]
pub(super) struct Scale {
    /// Of the workload itself.
    pub path: String,
    pub replicas: u32,
    pub status_replicas: u32,
    pub selector_text: String,
    metadata: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: Count,
    status: Count,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Count {
    replicas: u32,
    selector: String,
}

/// A condition's reason and message.
pub(super) type Problem = (&'static str, String);

impl Scale {
    pub fn selector(&self) -> Result<Selector, Problem> {
        let problem = || ("InvalidSelector", "The target's scale has no usable selector".into());
        parse_selector(&self.selector_text).ok_or_else(problem)
    }
}

impl Shared {
    pub async fn read_scale(&self, scaler: &Scaler) -> Result<Scale, Problem> {
        let target = &scaler.target;
        let refused = |cause| ("TargetNotAllowed", format!("Not scaling {}: {cause}", target.kind));
        if is_node_group(target.group()) {
            return Err(refused("machines are for NodeGroups to scale".into()));
        }
        let failed = |cause| ("FailedGetScale", format!("Cannot read the target's scale: {cause}"));
        let kind =
            self.limited(self.kinds.find(&self.context.server, target)).await.map_err(failed)?;
        if !self.options.targets.contains(&kind.full_name) {
            return Err(refused(format!("--scale-targets does not list {}", kind.full_name)));
        }
        let (namespace, name) = (&scaler.key.namespace, &target.name);
        let path = format!("{}/namespaces/{namespace}/{}/{name}", kind.api_path, kind.plural);
        self.scale_at(path).await.map_err(|failure| failed(failure.to_string()))
    }

    async fn scale_at(&self, path: String) -> Result<Scale, Failure> {
        let Wire { metadata, spec, status } =
            self.limited(self.context.server.get(&format!("{path}/scale"))).await?;
        let (replicas, status_replicas) = (spec.replicas, status.replicas);
        Ok(Scale { path, replicas, status_replicas, selector_text: status.selector, metadata })
    }

    /// False if the count is no longer the one that the decision rests on.
    pub async fn write_scale(&self, seen: &Scale, replicas: u32) -> Result<bool, Failure> {
        let (mut scale, path) = (seen.clone(), format!("{}/scale", seen.path));
        for _ in 0..WRITE_ATTEMPTS {
            let Meta { name, namespace, uid, resource_version, .. } = &scale.metadata;
            let body = json!({
                "apiVersion": "autoscaling/v1",
                "kind": "Scale",
                "metadata": {
                    "name": name,
                    "namespace": namespace,
                    "uid": uid,
                    "resourceVersion": resource_version,
                },
                "spec": {"replicas": replicas},
            });
            match self.context.executor.send(Verb::Update, &path, &body).await {
                Err(failure) if failure.code() == Some(409) => {}
                other => return other.map(|()| true),
            }
            scale = self.scale_at(scale.path).await?;
            if (scale.replicas, &scale.metadata.uid) != (seen.replicas, &seen.metadata.uid) {
                break;
            }
        }
        Ok(false)
    }
}
