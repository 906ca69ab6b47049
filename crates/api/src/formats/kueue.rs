//! Kueue's labels and annotations. It has no object that a user writes for a gang.

use windlass_core::object::{Membership, Resources};

use super::{Format, Peers, later, self_declared};
use crate::keys::ADMITTED;
use crate::translate::Problems;
use crate::translate::terms::{Terms, annotated_key, count};
use crate::wire::{self, Meta};

const QUEUE: &str = "kueue.x-k8s.io/queue-name";
const GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const TOTAL_COUNT: &str = "kueue.x-k8s.io/pod-group-total-count";
const FAST_ADMISSION: &str = "kueue.x-k8s.io/pod-group-fast-admission";
const SUSPENDING_PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
const REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
const PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";
const POD_SET_GROUP: &str = "kueue.x-k8s.io/podset-group-name";
const SLICES: [&str; 2] = [
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
];
/// Kueue puts it on the pods of each workload that it admits.
const POD_SET: &str = "kueue.x-k8s.io/podset";

pub(super) const FORMAT: Format = Format {
    annotations: &[
        GROUP,
        TOTAL_COUNT,
        FAST_ADMISSION,
        SUSPENDING_PARENT,
        MIN_PARALLELISM,
        REQUIRED,
        PREFERRED,
        POD_SET_GROUP,
        SLICES[0],
        SLICES[1],
    ],
    claim,
    terms,
};

fn claim(pod: &Meta, problems: &mut Problems) -> Option<Membership> {
    let name = pod.label(GROUP).or(pod.annotation(GROUP))?;
    // Kueue's own groups for StatefulSets and LeaderWorkerSets, whose pods may come one by one.
    if pod.annotations.text(FAST_ADMISSION) == Some("true")
        || pod.annotation(SUSPENDING_PARENT).is_some()
    {
        return None;
    }
    let total = pod.annotations.text(TOTAL_COUNT).unwrap_or_default();
    Some(self_declared("Kueue", name, count(TOTAL_COUNT, total, None, problems)))
}

fn terms(object: &Meta, problems: &mut Problems) -> Terms {
    let queue = object.label(QUEUE).cloned();
    // Kueue has chosen the domains already, and gives each pod a node selector.
    if object.label(POD_SET).is_some() {
        return Terms { queue, ..Terms::default() };
    }
    if let Some(slices) = SLICES.iter().find(|key| object.annotation(key).is_some()) {
        problems.unsupported(format!("the annotation {slices}"));
    }
    Terms {
        queue,
        required: annotated_key(object, REQUIRED, problems),
        preferred: annotated_key(object, PREFERRED, problems),
        ..Terms::default()
    }
}

pub(crate) fn has_admitted(pod: &Meta, peers: &Peers) -> bool {
    peers.trust_kueue && pod.label(POD_SET).is_some()
}

/// Whether two templates ask to be in the same domain as each other.
pub(super) fn share_topology(one: &Meta, other: &Meta) -> bool {
    one.annotation(POD_SET_GROUP).is_some_and(|name| other.annotation(POD_SET_GROUP) == Some(name))
}

/// Kueue places a Job that asks for a topology whole, or not at all.
pub(crate) fn job_minimum(job: &wire::Job) -> Option<u32> {
    let template = &job.spec.template.metadata;
    template.annotation(REQUIRED).or(template.annotation(PREFERRED))?;
    Some(least_pods(job))
}

fn least_pods(job: &wire::Job) -> u32 {
    let partial = job.metadata.annotation(MIN_PARALLELISM).and_then(|text| text.parse().ok());
    partial.unwrap_or(u32::MAX).min(job.spec.pods_at_once())
}

/// Whether a Job waits for Kueue. One that we have admitted once was suspended by its user, and
/// one with a controller, as in a JobSet, by that controller.
pub(crate) fn holds(job: &Meta, spec: &wire::JobSpec) -> bool {
    spec.suspend
        && job.label(QUEUE).is_some()
        && job.annotation(ADMITTED).is_none()
        && job.controller().is_none_or(|owner| owner.is("batch/v1", "CronJob"))
        && job.deletion_timestamp.is_none()
}

/// What a Job needs, if we are to admit it.
pub(crate) fn awaited_by(job: &wire::Job, peers: &Peers) -> Option<Resources> {
    let wire::Job { metadata, spec, status } = job;
    let has_ended =
        || status.conditions.iter().any(|it| matches!(&*it.r#type, "Complete" | "Failed"));
    let waits = peers.admit_kueue && holds(metadata, spec) && !has_ended();
    let each = waits.then(|| later(metadata, &spec.template))??.shape.requests;
    let pods = i64::from(least_pods(job));
    Some(each.iter().map(|(name, amount)| (name.clone(), amount.saturating_mul(pods))).collect())
}
