//! Which gang a pod belongs to.

use windlass_core::object::{GangName, GroupKind, Marks, Membership, Name};

use super::pod::deployment_of;
use super::{Problems, non_empty};
use crate::keys::{self, GANG, MIN_COUNT, TOPOLOGY_KEY};
use crate::wire::{self, Meta, shared};

pub(super) fn membership(
    pod: &wire::Pod,
    ours: bool,
    problems: &mut Problems,
) -> Option<Membership> {
    let annotations = &pod.metadata.annotations;
    let gang = gang_name(pod, ours);
    let (mut min_count, mut topology) = (None, None);
    if gang.as_ref().is_none_or(|gang| gang.declared_by.is_none()) {
        min_count = annotations.text(MIN_COUNT).and_then(|text| count(text, None, problems));
        topology = topology_key(&pod.metadata, problems);
    }
    if gang.is_none() && min_count.is_some_and(|count| count > 1) {
        problems.invalid(format!("{MIN_COUNT} needs the label {GANG}, or a controller"));
    }
    let mark = |key| annotations.text(key)?.parse().ok();
    let marks = Marks {
        started_with: mark(keys::STARTED_WITH),
        deleted_successes: mark(keys::DELETED_SUCCESSES),
    };
    Some(Membership {
        gang: gang?,
        min_count,
        topology_key: topology,
        marks,
        ..Membership::default()
    })
}

fn gang_name(pod: &wire::Pod, ours: bool) -> Option<GangName> {
    let metadata = &pod.metadata;
    let label = |key| metadata.labels.get(key).and_then(non_empty);
    let gang = |declared_by, name: &str, run: &str| {
        Some(GangName { declared_by, name: shared(name), run: shared(run) })
    };
    if let Some(name) = non_empty(&pod.spec.scheduling_group.pod_group_name) {
        return gang(Some(GroupKind::Native), &name, "");
    }
    if let Some(name) = label(keys::COSCHEDULING_GROUP) {
        return gang(Some(GroupKind::Coscheduling), &name, &jobset_run(metadata));
    }
    if let Some(name) = label(GANG) {
        return gang(None, &name, &jobset_run(metadata));
    }
    let controller = metadata.controller()?;
    if metadata.annotations.get(MIN_COUNT).is_some() {
        return match deployment_of(metadata) {
            // One gang for all revisions: a rollout adds too few pods at a time to start its own.
            Some(name) => gang(None, name, "Deployment"),
            None => gang(None, &controller.name, &controller.uid),
        };
    }
    if ours && controller.is("batch/v1", "Job") {
        return gang(Some(GroupKind::Job), &controller.name, &controller.uid);
    }
    None
}

fn jobset_run(pod: &Meta) -> String {
    match (pod.labels.get(keys::JOBSET_UID), pod.labels.get(keys::JOBSET_ATTEMPT)) {
        (None, None) => String::new(),
        (uid, attempt) => format!("{}/{}", uid.map_or("", |u| u), attempt.map_or("0", |a| a)),
    }
}

/// Reads a min-count annotation. `all` is what that word stands for, where it is allowed.
pub(super) fn count(text: &str, all: Option<u32>, problems: &mut Problems) -> Option<u32> {
    let count = match text.trim_ascii() {
        "all" => all,
        number => number.parse().ok().filter(|count| *count > 0),
    };
    if count.is_none() {
        problems.invalid(format!(
            "{MIN_COUNT} is {}; use a whole number from 1 up or, on a Job itself, \"all\"",
            quoted(text)
        ));
    }
    count
}

pub(super) fn topology_key(metadata: &Meta, problems: &mut Problems) -> Option<Name> {
    const LONGEST_LABEL_KEY: usize = 253 + 1 + 63;
    let key = metadata.annotations.get(TOPOLOGY_KEY)?;
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    if key.is_empty() || key.len() > LONGEST_LABEL_KEY || !key.bytes().all(allowed) {
        problems.invalid(format!("{TOPOLOGY_KEY} is {}, which is no label key", quoted(key)));
        return None;
    }
    Some(key.clone())
}

/// An annotation may be 256 KiB long, and this goes into conditions and Events.
fn quoted(text: &str) -> String {
    const SHOWN: usize = 40;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
