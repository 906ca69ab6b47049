//! Stands in for other projects' operators, where the input has their objects but not their pods.

use std::any::Any;

use rustc_hash::FxHashSet;
use windlass_core::object::{Name, Object};

use super::{Document, Error, Manifests};
use crate::workload::Workload;
use crate::workload::operators::{MOST_PARTS, operated};

/// What an operator would create for one object.
pub(super) struct Expansion {
    /// The label and value of its pods, in its namespace.
    mark: (Name, Name, Name),
    parts: Vec<Workload>,
    warning: Option<String>,
}

impl Expansion {
    /// `None` also for an object from an API server: its operator has had its turn.
    pub fn of(document: &Document, object: &dyn Any) -> Result<Option<Self>, Error> {
        let Some(it) = operated(object).filter(|it| it.metadata.resource_version.is_empty()) else {
            return Ok(None);
        };
        let name = format!("{} {}", document.kind, it.metadata.key());
        let parts: Vec<_> = it.parts.take(MOST_PARTS + 1).collect();
        if parts.len() > MOST_PARTS {
            return Err(document.error(format!("{name} has more than {MOST_PARTS} sets of pods")));
        }
        if parts.iter().any(|part| part.template.spec.containers.is_empty()) {
            return Err(document.error(format!("a pod template of {name} has no spec.containers")));
        }
        let extent = if parts.is_empty() { "not" } else { "only partly" };
        Ok(Some(Self {
            mark: (it.metadata.namespace.clone(), it.label.into(), it.metadata.name.clone()),
            warning: it.left_out.map(|cause| format!("{name} was {extent} expanded: {cause}")),
            parts,
        }))
    }
}

/// Adds the parts of each object that has neither pods nor workloads in the input.
pub(super) fn add_missing(expansions: Vec<Expansion>, result: &mut Manifests) {
    if expansions.is_empty() {
        return;
    }
    let keys: FxHashSet<Name> = expansions.iter().map(|it| it.mark.1.clone()).collect();
    let mut present = FxHashSet::default();
    let mut note = |namespace: &Name, key: &Name, value: &Name| {
        present.extend(keys.contains(key).then(|| (namespace.clone(), key.clone(), value.clone())));
    };
    for dated in &result.objects {
        if let Object::Pod(pod) = &dated.object {
            pod.labels.iter().for_each(|(key, value)| note(&pod.key.namespace, key, value));
        }
    }
    for Workload { metadata, template, .. } in &result.workloads {
        (template.metadata.labels.iter()).for_each(|(k, v)| note(&metadata.namespace, k, v));
    }
    // Those that make pods go first, so that a TrainJob whose JobSet is here draws no warning.
    let (empty, making): (Vec<_>, Vec<_>) =
        expansions.into_iter().partition(|it| it.parts.is_empty());
    let mut made = FxHashSet::default();
    for Expansion { mark, parts, warning } in making.into_iter().chain(empty) {
        if !present.contains(&mark) && (made.insert(mark) || !parts.is_empty()) {
            result.workloads.extend(parts);
            result.warnings.extend(warning);
        }
    }
}
