//! The objects that declare gangs.

use windlass_core::object::{
    GangPolicy, Group, GroupCondition, GroupKind, JobProgress, Name, Policy,
};

use super::Problems;
use super::membership::{count, topology_key};
use crate::keys::{self, MIN_COUNT};
use crate::wire::{self, Condition, Meta};

pub fn job(job: &wire::Job) -> Group {
    let wire::Job { metadata, spec, status } = job;
    let mut problems = Problems::default();
    let size = spec.parallelism();
    let min_count = (metadata.annotations.text(MIN_COUNT))
        .and_then(|text| count(text, Some(size.max(1)), &mut problems));
    let topology_key = topology_key(metadata, &mut problems)
        .or_else(|| topology_key(&spec.template.metadata, &mut problems));
    let policy = match min_count {
        Some(min_count) => {
            // Parallelism 0 pauses a Job, which is no mistake.
            if min_count > size && size > 0 {
                let excess = format!("{MIN_COUNT} is {min_count}, above the Job's parallelism");
                problems.invalid(format!("{excess} of {size}"));
            }
            let progress =
                Some(JobProgress { completions: spec.completions(), finished: status.finished() });
            Policy::Gang(GangPolicy {
                min_count,
                size,
                topology_key,
                progress,
                ..GangPolicy::default()
            })
        }
        None if topology_key.is_some() => basic(topology_key),
        None => Policy::Independent,
    };
    group(GroupKind::Job, metadata, policy, problems)
}

pub fn pod_group(native: &wire::PodGroup) -> Group {
    let spec = &native.spec;
    let mut problems = Problems::default();
    if !spec.parent_composite_pod_group_name.is_empty() {
        problems.unsupported("the PodGroup's parentCompositePodGroupName");
    }
    let claims =
        spec.resource_claims.iter().map(|it| crate::devices::entry(it, &mut problems)).collect();
    let topology = &spec.scheduling_constraints.topology;
    if topology.len() > 1 {
        problems.unsupported("more than one topology constraint on the PodGroup");
    }
    let topology_key = topology.first().map(|constraint| constraint.key.clone());
    let policy = match (&spec.scheduling_policy.basic, &spec.scheduling_policy.gang) {
        (Some(_), None) => basic(topology_key),
        (None, Some(wire::GangPolicy { min_count: Some(count @ 1..) })) => {
            gang(*count, topology_key)
        }
        _ => {
            problems.invalid(
                "the PodGroup's schedulingPolicy must be either basic: {} or a gang with a \
                 minCount from 1 up",
            );
            Policy::Independent
        }
    };
    let scheduled = Condition::find(&native.status.conditions, keys::GROUP_SCHEDULED);
    Group {
        priority: spec.priority,
        context: windlass_core::object::GroupContext { claims, ..Default::default() },
        condition: scheduled.map(|scheduled| match scheduled.holds() {
            true => GroupCondition::Scheduled,
            false => GroupCondition::Waiting(scheduled.message.as_str().into()),
        }),
        ..group(GroupKind::Native, &native.metadata, policy, problems)
    }
}

pub fn coscheduling_group(declared: &wire::CoschedulingGroup) -> Group {
    let mut problems = Problems::default();
    let topology_key = topology_key(&declared.metadata, &mut problems);
    let policy = match declared.spec.min_member {
        0 => basic(topology_key),
        count => gang(count, topology_key),
    };
    group(GroupKind::Coscheduling, &declared.metadata, policy, problems)
}

fn gang(min_count: u32, topology_key: Option<Name>) -> Policy {
    Policy::Gang(GangPolicy { min_count, size: min_count, topology_key, ..GangPolicy::default() })
}

fn basic(topology_key: Option<Name>) -> Policy {
    Policy::Gang(GangPolicy { min_count: 1, size: u32::MAX, topology_key, ..GangPolicy::default() })
}

fn group(kind: GroupKind, metadata: &Meta, policy: Policy, problems: Problems) -> Group {
    Group {
        kind,
        key: metadata.key(),
        uid: metadata.uid.clone(),
        policy: problems.0.map_or(policy, Policy::Broken),
        priority: None,
        condition: None,
        context: Default::default(),
    }
}
