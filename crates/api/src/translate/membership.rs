//! Which gang a pod belongs to.

use std::sync::Arc;

use windlass_core::object::{GangName, GroupKind, Marks, Membership};

use super::pod::deployment_of;
use super::terms::{Terms, count};
use super::{Problems, non_empty};
use crate::formats::{DECLARED, Format, INFERRED, apps, jobset};
use crate::keys::{self, GANG, MIN_COUNT};
use crate::wire::{self, Meta, shared};

/// In order of precedence: a native group, a peer's, our annotations, and the kind of workload.
pub(super) fn membership(
    pod: &wire::Pod,
    ours: bool,
    terms: &Terms,
    problems: &mut Problems,
) -> Option<Membership> {
    let metadata = &pod.metadata;
    let claimed = |formats: &[Format], problems: &mut Problems| {
        formats.iter().find_map(|format| (format.claim)(metadata, problems))
    };
    let mut member = non_empty(&pod.spec.scheduling_group.pod_group_name)
        .map(|name| of(Some(GroupKind::Native), &name, ""))
        .or_else(|| claimed(&DECLARED, problems))
        .or_else(|| annotated(metadata, problems))
        .or_else(|| claimed(&INFERRED, problems))
        .or_else(|| ours.then(|| of_job(metadata).or_else(|| apps::claim(metadata)))?)?;
    if member.gang.declared_by.is_none() {
        member.topology_key = terms.required.clone();
        if member.layout.is_none() && (terms.preferred.is_some() || terms.evicted_whole) {
            member.layout = Some(Arc::new(terms.layout(Vec::new())));
        }
    }
    let mark = |key| metadata.annotations.text(key)?.parse().ok();
    member.marks = Marks {
        started_with: mark(keys::STARTED_WITH),
        deleted_successes: mark(keys::DELETED_SUCCESSES),
    };
    Some(member)
}

fn of(declared_by: Option<GroupKind>, name: &str, run: &str) -> Membership {
    let gang = GangName { declared_by, name: shared(name), run: shared(run) };
    Membership { gang, ..Membership::default() }
}

fn annotated(pod: &Meta, problems: &mut Problems) -> Option<Membership> {
    let declared = pod.annotations.text(MIN_COUNT);
    let min_count = declared.and_then(|text| count(MIN_COUNT, text, None, problems));
    let member = match (pod.label(GANG), declared.and(pod.controller())) {
        (Some(name), _) => of(None, name, &jobset::run(pod)),
        (None, Some(controller)) => match deployment_of(pod) {
            // One gang for all revisions: a rollout adds too few pods at a time to start its own.
            Some(name) => of(None, name, "Deployment"),
            None => of(None, &controller.name, &controller.uid),
        },
        (None, None) => {
            if min_count.is_some_and(|count| count > 1) {
                problems.invalid(format!("{MIN_COUNT} needs the label {GANG}, or a controller"));
            }
            return None;
        }
    };
    Some(Membership { min_count, ..member })
}

fn of_job(pod: &Meta) -> Option<Membership> {
    let job = pod.controller().filter(|owner| owner.is("batch/v1", "Job"))?;
    Some(of(Some(GroupKind::Job), &job.name, &job.uid))
}
