//! The native objects that declare gangs, and what all groups have in common.

use std::time::Duration;

use windlass_core::object::{
    GangPolicy, Group, GroupCondition, GroupContext, GroupKind, JobProgress, Policy, RolePolicy,
};

use super::terms::{Terms, count};
use super::{Problems, Translator, non_empty};
use crate::formats::{kueue, volcano};
use crate::keys::{self, MIN_COUNT};
use crate::wire::{self, Condition, DisruptionMode, Meta};

const MOST_ROLES: u64 = 4096;
/// Pods that do not exist, yet have room held for them. Each costs the engine memory.
const MOST_AWAITED: u64 = 65_536;

impl Translator {
    pub fn job(&self, job: &wire::Job) -> Group {
        let wire::Job { metadata, spec, status } = job;
        let mut problems = Problems::default();
        let size = spec.parallelism();
        let annotated = (metadata.annotations.text(MIN_COUNT))
            .and_then(|text| count(MIN_COUNT, text, Some(size.max(1)), &mut problems));
        // Parallelism 0 pauses a Job, which is no mistake.
        if let Some(min_count) = annotated.filter(|min_count| *min_count > size && size > 0) {
            let excess = format!("{MIN_COUNT} is {min_count}, above the Job's parallelism");
            problems.invalid(format!("{excess} of {size}"));
        }
        let of_peers = volcano::owner_minimum(metadata).or_else(|| kueue::job_minimum(job));
        let mut terms = Terms::of(metadata, &mut problems)
            .or(Terms::of(&spec.template.metadata, &mut problems));
        terms.max_duration =
            terms.max_duration.or(spec.active_deadline_seconds.map(Duration::from_secs));
        let policy = match annotated.or(of_peers.map(|min| min.min(size).max(1))) {
            Some(min_count) => {
                let (completions, finished) = (spec.completions(), status.finished());
                let progress = Some(JobProgress { completions, finished });
                Policy::Gang(GangPolicy { size, progress, ..terms.gang(min_count, Vec::new()) })
            }
            None if terms.bind_pods_together() => terms.policy(0, Vec::new()),
            None => Policy::Independent,
        };
        let mut group = group(GroupKind::Job, metadata, &terms, policy, problems);
        group.context.completions = spec.completions();
        group.context.awaits_admission = kueue::awaited_by(job, &self.peers);
        group
    }
}

pub fn pod_group(wire::PodGroup { metadata, spec, status }: &wire::PodGroup) -> Group {
    let min_count = spec.scheduling_policy.gang.as_ref().map(|gang| gang.min_count);
    native_group(GroupKind::Native, metadata, spec, status, "minCount", min_count)
}

pub fn composite_pod_group(composite: &wire::CompositePodGroup) -> Group {
    let wire::CompositePodGroup { metadata, spec, status } = composite;
    let min_count = spec.scheduling_policy.gang.as_ref().map(|gang| gang.min_group_count);
    native_group(GroupKind::Composite, metadata, spec, status, "minGroupCount", min_count)
}

/// `gang` is `None` if the policy has no gang, and else holds the value of `field`.
fn native_group(
    kind: GroupKind,
    metadata: &Meta,
    spec: &wire::PodGroupSpec,
    status: &wire::PodGroupStatus,
    field: &str,
    gang: Option<Option<u32>>,
) -> Group {
    let mut problems = Problems::default();
    let claims =
        spec.resource_claims.iter().map(|it| crate::devices::entry(it, &mut problems)).collect();
    let topology = &spec.scheduling_constraints.topology;
    if topology.len() > 1 {
        problems.unsupported(format!("more than one topology constraint on the {kind}"));
    }
    let own = Terms {
        required: topology.first().map(|constraint| constraint.key.clone()),
        evicted_whole: spec.disruption_mode.as_ref().is_some_and(DisruptionMode::is_all),
        ..Terms::default()
    };
    let terms = own.or(Terms::of(metadata, &mut problems));
    let policy = match (&spec.scheduling_policy.basic, gang) {
        (Some(_), None) => terms.policy(0, Vec::new()),
        (None, Some(Some(count @ 1..))) => terms.policy(count, Vec::new()),
        _ => {
            problems.invalid(format!(
                "the {kind}'s schedulingPolicy must be either basic: {{}} or a gang with a \
                 {field} from 1 up"
            ));
            Policy::Independent
        }
    };
    let mut types =
        [keys::GROUP_SCHEDULED, keys::COMPOSITE_SCHEDULED, keys::ALPHA_SCHEDULED].iter();
    let scheduled = types.find_map(|r#type| Condition::find(&status.conditions, r#type));
    let mut group = group(kind, metadata, &terms, policy, problems);
    group.priority = spec.priority;
    group.condition = scheduled.map(|scheduled| match scheduled.holds() {
        true => GroupCondition::Scheduled,
        false => GroupCondition::Waiting(scheduled.message.as_str().into()),
    });
    group.context.claims = claims;
    group.context.parent = non_empty(&spec.parent_composite_pod_group_name);
    group.context.never_preempts = &*spec.preemption_policy == "Never";
    group
}

pub(crate) fn group(
    kind: GroupKind,
    metadata: &Meta,
    terms: &Terms,
    policy: Policy,
    mut problems: Problems,
) -> Group {
    if let Policy::Gang(gang) = &policy {
        check_size(&gang.layout.roles, &mut problems);
    }
    Group {
        kind,
        key: metadata.key(),
        uid: metadata.uid.clone(),
        policy: problems.0.map_or(policy, Policy::Broken),
        priority: None,
        condition: None,
        context: GroupContext {
            queue: terms.queue.clone(),
            not_preemptible: terms.not_preemptible,
            max_duration: terms.max_duration,
            ..GroupContext::default()
        },
    }
}

/// A few bytes of a tenant's object can declare billions of roles or members.
pub(crate) fn check_size(roles: &[RolePolicy], problems: &mut Problems) {
    let (mut count, mut awaited) = (0u64, 0u64);
    let mut unseen: Vec<_> = roles.iter().collect();
    while let Some(role) = unseen.pop() {
        let copies = role.split.as_ref().map_or(1, |split| u64::from(split.copies.max(1)));
        count += copies;
        if role.later.is_some() {
            awaited = awaited.saturating_add(copies * u64::from(role.min_count));
        }
        unseen.extend(&role.layout.roles);
    }
    if count > MOST_ROLES {
        problems.unsupported(format!("more than {MOST_ROLES} roles in one gang"));
    } else if awaited > MOST_AWAITED {
        problems.unsupported(format!("holding room for more than {MOST_AWAITED} future pods"));
    }
}
