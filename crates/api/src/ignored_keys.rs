//! Labels and annotations of ours that are misspelt or misplaced. Nothing refuses them: a gang that
//! is declared by one starts pod by pod.

use crate::keys::*;
use crate::parse_duration;
use crate::translate::terms::quoted;
use crate::wire::Meta;
use crate::workload::{Controller, Workload};

const LABELS: [&str; 2] = [GANG, QUEUE];
const ANNOTATIONS: [&str; 10] = [
    MIN_COUNT,
    TOPOLOGY_KEY,
    PREFERRED_TOPOLOGY_KEY,
    DISRUPTION_MODE,
    PREEMPTIBLE,
    MAX_DURATION,
    MOVABLE,
    SPOT,
    ON_DEMAND_MINIMUM,
    SPOT_SPARE,
];
/// These are not read on a pod's workload.
const ONLY_ON_PODS: [&str; 5] = [GANG, MOVABLE, SPOT, ON_DEMAND_MINIMUM, SPOT_SPARE];
const WRITTEN_BY_US: [&str; 5] =
    [ADMITTED, STARTED_WITH, DELETED_SUCCESSES, CHARGED_TO, RECLAIM_AT];

#[derive(Debug, PartialEq)]
pub struct IgnoredKey {
    pub key: String,
    pub fix: String,
}

/// `pod` is the metadata of a pod, or of the template of `workload`.
pub fn ignored_keys(pod: &Meta, workload: Option<&Workload>) -> Vec<IgnoredKey> {
    let is_job = workload.is_some_and(|it| matches!(it.controller, Controller::Job(_)));
    let needs_pod = |key| ONLY_ON_PODS.contains(&key) || (key == MIN_COUNT && !is_job);
    let owner = workload.map(|it| &it.metadata);
    let value = |meta: &Meta, key| match LABELS.contains(&key) {
        true => meta.labels.get(key).cloned(),
        false => meta.annotations.get(key).cloned(),
    };
    // Charts often put the same keys everywhere, and one copy in its place is enough.
    let in_effect =
        |key| value(pod, key).or_else(|| value(owner.filter(|_| !needs_pod(key))?, key));
    let fix = |written: &str| {
        let key = nearest(written);
        let form = if LABELS.contains(&key) { "a label" } else { "an annotation" };
        let place = if owner.is_some() && needs_pod(key) { " of the pod template" } else { "" };
        match in_effect(key) {
            _ if key != written => Some(format!("The nearest key is {key}, as {form}{place}")),
            None => Some(format!("Make it {form}{place}")),
            Some(text) if key == MAX_DURATION && parse_duration(&text).is_err() => {
                Some(format!("Write a duration such as 90m or 2d in place of {}", quoted(&text)))
            }
            Some(_) => None,
        }
    };
    let written = owner.into_iter().chain([pod]);
    let written = written.flat_map(|meta| meta.labels.iter().chain(meta.annotations.iter()));
    let mut ignored: Vec<_> = written
        .filter(|(key, _)| key.split_once('/').is_some_and(|(prefix, _)| prefix == GROUP))
        .filter(|(key, _)| !WRITTEN_BY_US.contains(&&***key))
        .filter_map(|(key, _)| Some(IgnoredKey { fix: fix(key)?, key: key.to_string() }))
        .collect();
    ignored.sort_by(|one, other| one.key.cmp(&other.key));
    ignored.dedup();
    ignored
}

fn nearest(written: &str) -> &'static str {
    let name = |key: &str| key[GROUP.len()..].to_lowercase();
    let likeness = |key: &&str| strsim::jaro_winkler(&name(written), &name(key));
    let keys = LABELS.into_iter().chain(ANNOTATIONS);
    keys.max_by(|one, other| likeness(one).total_cmp(&likeness(other))).unwrap_or_default()
}
