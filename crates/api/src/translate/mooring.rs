//! What happens to a pod when its node goes.

use std::time::Duration;

use windlass_core::object::{Mooring, SpotPolicy};

use super::terms::quoted;
use super::{DEFAULT_SCHEDULER, Problems};
use crate::wire::{self, Condition, Meta};
use crate::{keys, time_of};

const DEFAULT_GRACE_SECONDS: i64 = 30;
const MOST_REPLICAS: u32 = 10_000;
const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";

pub(super) fn mooring(pod: &wire::Pod, problems: &mut Problems) -> Mooring {
    let wire::Pod { metadata, spec, status } = pod;
    let grace = metadata.deletion_grace_period_seconds.or(spec.termination_grace_period_seconds);
    let grace = grace.unwrap_or(DEFAULT_GRACE_SECONDS);
    let reclaim_at = metadata.annotations.text(keys::RECLAIM_AT);
    Mooring {
        safe_to_evict: metadata.annotations.text(keys::SAFE_TO_EVICT) == Some("true"),
        local_data: has_local_data(pod),
        grace: Duration::from_secs(grace.max(0).unsigned_abs()),
        reclaim_at: reclaim_at.and_then(|text| text.parse().ok()).map(time_of),
        spot: spot_policy(metadata, problems),
        unschedulable: spec.node_name.is_empty()
            && matches!(&*spec.scheduler_name, "" | DEFAULT_SCHEDULER)
            && Condition::find(&status.conditions, "PodScheduled")
                .is_some_and(|it| !it.holds() && it.reason == "Unschedulable"),
        is_remnant: is_remnant(pod),
    }
}

fn has_local_data(pod: &wire::Pod) -> bool {
    let is_local = |volume: &&wire::VolumeSource| {
        volume.host_path.is_some()
            || volume.ephemeral.is_some()
            || (volume.empty_dir.as_ref())
                .is_some_and(|it| it.medium != "Memory" && !it.medium.starts_with("HugePages"))
    };
    pod.spec.volumes.iter().filter(is_local).any(|volume| {
        let safe = pod.metadata.annotations.text(keys::SAFE_VOLUMES).unwrap_or_default();
        !safe.split(',').any(|name| name.trim_ascii() == volume.name)
    })
}

/// A ReplicaSet counts no failed pod. A Job has counted one once its finalizer is gone.
fn is_remnant(pod: &wire::Pod) -> bool {
    pod.status.phase == "Failed"
        && matches!(&*pod.status.reason, "Terminated" | "NodeShutdown" | "Shutdown")
        && pod.metadata.controller().is_some_and(|owner| {
            owner.is("apps/v1", "ReplicaSet")
                || owner.is("batch/v1", "Job")
                    && !pod.metadata.finalizers.iter().any(|it| it == JOB_TRACKING)
        })
}

fn spot_policy(pod: &Meta, problems: &mut Problems) -> Option<SpotPolicy> {
    let texts = [keys::SPOT, keys::ON_DEMAND_MINIMUM, keys::SPOT_SPARE];
    let texts @ [mode, minimum, spare] = texts.map(|key| pod.annotations.text(key));
    if texts == [None; 3] {
        return None;
    }
    if let Some(mode) = mode.filter(|it| !it.trim_ascii().eq_ignore_ascii_case("prefer")) {
        problems.invalid(format!("{} is {}; use \"prefer\"", keys::SPOT, quoted(mode)));
        return None;
    }
    let mut count = |key: &str, text: Option<&str>| {
        let count = text?.trim_ascii().parse().ok().filter(|count| *count <= MOST_REPLICAS);
        if count.is_none() {
            let text = quoted(text?);
            problems.invalid(format!("{key} is {text}; use a whole number up to {MOST_REPLICAS}"));
        }
        count
    };
    Some(SpotPolicy {
        on_demand_minimum: count(keys::ON_DEMAND_MINIMUM, minimum).unwrap_or(0),
        spare: count(keys::SPOT_SPARE, spare).unwrap_or(0),
    })
}
