//! A gang holds nothing, or has its minimum.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Rule, Snapshot, Violation};
use crate::PodExt;
use crate::objects::{COSCHEDULING_GROUP, GANG, MIN_COUNT};

#[derive(Default)]
struct Tally {
    minimum: i64,
    holding: i64,
    succeeded: i64,
}

pub(super) fn check(snapshot: &Snapshot, found: &mut Vec<Violation>) {
    let mut gangs: BTreeMap<String, Tally> = BTreeMap::new();
    for pod in snapshot.pods.values() {
        let Some((gang, minimum)) = gang_of(snapshot, pod) else { continue };
        let tally = gangs.entry(gang).or_default();
        tally.minimum = tally.minimum.max(minimum);
        match pod.phase() {
            "Succeeded" => tally.succeeded += 1,
            "Failed" => {}
            _ => {
                tally.holding +=
                    i64::from(pod.node().is_some() && pod.metadata.deletion_timestamp.is_none())
            }
        }
    }
    for (gang, Tally { minimum, holding, succeeded }) in gangs {
        if holding > 0 && holding + succeeded < minimum {
            found.push(
                Rule::PartialGang
                    .broken(format!("{gang} has {holding} pods bound and needs {minimum}")),
            );
        }
    }
}

/// The gang's name and minimum, by the first declaration that applies.
fn gang_of(snapshot: &Snapshot, pod: &Pod) -> Option<(String, i64)> {
    let key = |name: &str| format!("{}/{name}", pod.namespace().unwrap_or_default());
    if let Some(name) =
        pod.spec.as_ref()?.scheduling_group.as_ref().and_then(|group| group.pod_group_name.as_ref())
    {
        let spec = &snapshot.native_groups.get(&key(name))?.data["spec"];
        let minimum = &spec["schedulingPolicy"]["gang"]["minCount"];
        return Some((format!("PodGroup {}", key(name)), minimum.as_i64()?));
    }
    if let Some(name) = pod.labels().get(COSCHEDULING_GROUP) {
        let minimum = &snapshot.coscheduling_groups.get(&key(name))?.data["spec"]["minMember"];
        return Some((format!("coscheduling group {}", key(name)), minimum.as_i64()?));
    }
    if let Some(name) = pod.labels().get(GANG) {
        return Some((
            format!("gang {}", key(name)),
            pod.annotations().get(MIN_COUNT)?.parse().ok()?,
        ));
    }
    let owner = pod.owner_references().iter().find(|owner| owner.kind == "Job")?;
    let job = snapshot.jobs.get(&key(&owner.name))?;
    let spec = job.spec.as_ref()?;
    let minimum = match job.annotations().get(MIN_COUNT)?.as_str() {
        "all" => spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(i32::MAX)).into(),
        count => count.parse().ok()?,
    };
    Some((format!("Job {} ({})", key(&owner.name), owner.uid), minimum))
}
