//! Which workload a pod belongs to.

use rustc_hash::FxHashMap;
use windlass_core::object::{Pod, SelectorIndex};

use super::{Controller, JOB_NAME, Workload};

/// For each pod, the position of its workload. A Deployment's ReplicaSets need not be there.
pub fn adopt<'a>(
    workloads: &[Workload],
    pods: impl Iterator<Item = &'a Pod>,
) -> Vec<Option<usize>> {
    let mut by_uid = FxHashMap::default();
    let mut by_name = FxHashMap::default();
    let mut by_selector = SelectorIndex::default();
    for (position, workload) in workloads.iter().enumerate() {
        let metadata = &workload.metadata;
        by_uid.insert(&*metadata.uid, position);
        by_name.insert((&*metadata.namespace, workload.kind(), &*metadata.name), position);
        if !matches!(workload.controller, Controller::Job(_)) {
            by_selector.insert(&position, &metadata.namespace, &workload.selector.0);
        }
    }
    let workload_of = |pod: &Pod| {
        let namespace = &*pod.key.namespace;
        let selecting = |accept: fn(&Workload) -> bool| {
            let candidates = by_selector.candidates(namespace, &pod.labels).copied();
            candidates
                .filter(|&at| accept(&workloads[at]) && workloads[at].selector.matches(&pod.labels))
                .min()
        };
        let Some(owner) = &pod.owner else {
            let job = pod.labels.get(JOB_NAME).or(pod.labels.get("job-name"));
            let job = job.and_then(|name| by_name.get(&(namespace, "Job", name)));
            return job.copied().or_else(|| selecting(|_| true));
        };
        by_uid.get(&*owner.uid).copied().or_else(|| match owner.workload.split_once('/')? {
            ("Deployment", name) => by_name.get(&(namespace, "Deployment", name)).copied(),
            ("ReplicaSet", _) => selecting(|workload| workload.kind() == "Deployment"),
            _ => None,
        })
    };
    pods.map(workload_of).collect()
}
