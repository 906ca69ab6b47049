//! Which kinds a snapshot holds, and what it keeps of each.
//!
//! The allow-list is the [`wire`] types themselves: a field is kept only if decoding reads it. So
//! a snapshot cannot fall behind the translation, and holds nothing that we have no use for.

use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::{Value, json};

use crate::{KINDS, keys, wire};

/// An object without the fields that its type does not decode.
pub(crate) type Trim = fn(&Value) -> serde_json::Result<Value>;

#[derive(Clone, Copy)]
pub struct Source {
    pub group: &'static str,
    /// The preferred one first.
    pub versions: &'static [&'static str],
    pub name: &'static str,
    pub plural: &'static str,
    /// Without it, a plan would be wrong.
    pub is_required: bool,
    trim: Trim,
}

/// The kinds that only manifests bring, or of which manifests bring more than the engine needs.
const OTHERS: [(&str, &[&str], &str, &str, Trim); 14] = [
    ("batch", &["v1"], "Job", "jobs", job),
    ("apps", &["v1"], "Deployment", "deployments", trim::<wire::PodSource>),
    ("apps", &["v1"], "StatefulSet", "statefulsets", trim::<wire::PodSource>),
    ("apps", &["v1"], "DaemonSet", "daemonsets", trim::<wire::PodSource>),
    ("apps", &["v1"], "ReplicaSet", "replicasets", trim::<wire::PodSource>),
    ("", &["v1"], "LimitRange", "limitranges", trim::<wire::LimitRange>),
    ("node.k8s.io", &["v1"], "RuntimeClass", "runtimeclasses", trim::<wire::RuntimeClass>),
    ("scheduling.k8s.io", &["v1"], "PriorityClass", "priorityclasses", trim::<wire::PriorityClass>),
    (
        "scheduling.k8s.io",
        &["v1beta1", "v1alpha3", "v1alpha2"],
        "Workload",
        "workloads",
        trim::<wire::NativeWorkload>,
    ),
    (
        "resource.k8s.io",
        &["v1"],
        "ResourceClaimTemplate",
        "resourceclaimtemplates",
        trim::<wire::ResourceClaimTemplate>,
    ),
    (keys::GROUP, &["v1alpha1"], "WorkloadScaler", "workloadscalers", whole),
    ("autoscaling", &["v2"], "HorizontalPodAutoscaler", "horizontalpodautoscalers", whole),
    ("autoscaling.k8s.io", &["v1"], "VerticalPodAutoscaler", "verticalpodautoscalers", whole),
    (
        "autoscaling.k8s.io",
        &["v1"],
        "VerticalPodAutoscalerCheckpoint",
        "verticalpodautoscalercheckpoints",
        whole,
    ),
];

pub fn sources() -> Vec<Source> {
    let watched = KINDS.iter().map(|info| Source {
        group: info.group,
        versions: info.versions,
        name: info.name,
        plural: info.plural,
        is_required: !info.is_dispensable(),
        trim: if info.group == keys::GROUP { whole } else { info.trim },
    });
    let mut sources: Vec<_> = watched.collect();
    for (group, versions, name, plural, trim) in OTHERS {
        match sources.iter_mut().find(|it| (it.group, it.name) == (group, name)) {
            Some(watched) => watched.trim = trim,
            None => {
                sources.push(Source { group, versions, name, plural, is_required: false, trim })
            }
        }
    }
    sources
}

impl Source {
    pub fn optional(
        group: &'static str,
        versions: &'static [&'static str],
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self { group, versions, name, plural, is_required: false, trim: whole }
    }

    pub fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group).trim_start_matches('/').into()
    }

    /// `None` for a ReplicaSet that its Deployment stands for.
    pub fn redact(&self, version: &str, object: &Value) -> serde_json::Result<Option<Value>> {
        let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        if self.name == "ReplicaSet" && owners.any(|owner| owner["kind"] == "Deployment") {
            return Ok(None);
        }
        let mut kept = (self.trim)(object)?;
        for path in ["/spec/config", "/spec/devices/config", "/spec/spec/devices/config"] {
            // We only pass a driver's parameters on, and they may hold anything.
            let configs =
                kept.pointer_mut(path).and_then(Value::as_array_mut).into_iter().flatten();
            configs
                .filter_map(|it| it.pointer_mut("/opaque/parameters"))
                .for_each(|it| *it = json!({}));
        }
        kept["apiVersion"] = self.api_version(version).into();
        kept["kind"] = self.name.into();
        Ok(Some(kept))
    }
}

pub(crate) fn trim<T: DeserializeOwned>(object: &Value) -> serde_json::Result<Value> {
    let mut kept = object.clone();
    let _: T = serde_ignored::deserialize(object, |path| {
        if let Path::Map { parent, key } = path
            && let Some(Value::Object(mapping)) = find(&mut kept, parent)
        {
            mapping.remove(&key);
        }
    })?;
    Ok(kept)
}

fn find<'a>(root: &'a mut Value, path: &Path) -> Option<&'a mut Value> {
    match path {
        Path::Root => Some(root),
        Path::Seq { parent, index } => find(root, parent)?.get_mut(index),
        Path::Map { parent, key } => find(root, parent)?.get_mut(key),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => find(root, parent),
    }
}

fn job(object: &Value) -> serde_json::Result<Value> {
    let mut kept = trim::<wire::Job>(object)?;
    if let Some(selector) = object.pointer("/spec/selector") {
        kept["spec"]["selector"] = selector.clone();
    }
    Ok(kept)
}

/// For the kinds that configure us, and in whose status we keep what has been learned.
fn whole(object: &Value) -> serde_json::Result<Value> {
    let mut kept = trim::<wire::Header>(object)?;
    for part in ["spec", "status"].into_iter().filter(|part| object[part].is_object()) {
        kept[part] = object[part].clone();
    }
    Ok(kept)
}
