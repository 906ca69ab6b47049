//! KAI: `scheduling.run.ai/v2alpha2`. A topology level is the key of a node label.

use windlass_core::object::{Group, GroupKind, Name, RolePolicy};

use super::{Format, jobset, member, total};
use crate::translate::terms::{Terms, annotated_key, quoted};
use crate::translate::{Problems, group, non_empty};
use crate::wire::Meta;

pub const KIND: GroupKind = GroupKind::Foreign("KAI PodGroup");

const GROUP: &str = "pod-group-name";
const SUBGROUP: &str = "kai.scheduler/subgroup-name";
const QUEUE: &str = "kai.scheduler/queue";
const PREEMPTIBILITY: &str = "kai.scheduler/preemptibility";
const REQUIRED: &str = "kai.scheduler/topology-required-placement";
const PREFERRED: &str = "kai.scheduler/topology-preferred-placement";
/// KAI's own binder sets up such a share. Without it, the pod would start with no GPU.
const SHARES: [&str; 2] = ["gpu-fraction", "gpu-memory"];
const NON_PREEMPTIBLE: &str = "non-preemptible";
const LOWEST_NON_PREEMPTIBLE_PRIORITY: i32 = 100;
const DEEPEST_SUBGROUP: usize = 8;

pub(super) const FORMAT: Format = Format {
    annotations: &[GROUP, REQUIRED, PREFERRED, SHARES[0], SHARES[1]],
    claim: |pod, _| {
        Some(member(KIND, pod.annotation(GROUP)?, &jobset::run(pod), pod.label(SUBGROUP)))
    },
    terms: |object, problems| {
        if let Some(share) = SHARES.iter().find(|key| object.annotation(key).is_some()) {
            problems.unsupported(format!("KAI's annotation {share}; ask for a shared GPU instead"));
        }
        Terms {
            queue: object.label(QUEUE).cloned(),
            required: annotated_key(object, REQUIRED, problems),
            preferred: annotated_key(object, PREFERRED, problems),
            not_preemptible: object.labels.text(PREEMPTIBILITY) == Some(NON_PREEMPTIBLE),
            ..Terms::default()
        }
    },
};

/// KAI's rule for work that does not say whether it may be preempted.
pub(crate) fn is_shielded_by_priority(pod: &Meta, priority: i32) -> bool {
    priority >= LOWEST_NON_PREEMPTIBLE_PRIORITY
        && pod.label(QUEUE).or(pod.annotation(GROUP)).is_some()
        && pod.label(PREEMPTIBILITY).is_none()
}

wire! {
    pub struct PodGroup {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct Spec {
        pub min_member: u32,
        pub queue: Name,
        pub preemptibility: String,
        pub topology_constraint: Topology,
        pub sub_groups: Vec<SubGroup>,
    }

    pub struct SubGroup {
        pub name: Name,
        pub min_member: u32,
        pub parent: Name,
        pub topology_constraint: Topology,
    }

    pub struct Topology {
        pub required_topology_level: Name,
        pub preferred_topology_level: Name,
    }
}

pub fn pod_group(declared: &PodGroup) -> Group {
    let PodGroup { metadata, spec } = declared;
    let mut problems = Problems::default();
    let own = Terms {
        queue: non_empty(&spec.queue),
        not_preemptible: spec.preemptibility == NON_PREEMPTIBLE,
        ..spec.topology_constraint.terms(&mut problems)
    };
    let terms = own.or(Terms::of(metadata, &mut problems));
    let mut unplaced: Vec<_> = spec.sub_groups.iter().collect();
    let roles = take_children("", DEEPEST_SUBGROUP, &mut unplaced, &mut problems);
    if let Some(orphan) = unplaced.first() {
        problems.invalid(format!(
            "the parents of subgroup {} are missing, form a cycle or are over {DEEPEST_SUBGROUP} deep",
            quoted(&orphan.name)
        ));
    }
    let policy = terms.policy(spec.min_member.max(total(&roles)), roles);
    group(KIND, metadata, &terms, policy, problems)
}

/// Only a leaf's `minMember` counts pods.
fn take_children(
    parent: &str,
    depth: usize,
    unplaced: &mut Vec<&SubGroup>,
    problems: &mut Problems,
) -> Vec<RolePolicy> {
    let children: Vec<_> =
        unplaced.extract_if(.., |it| depth > 0 && *it.parent == *parent).collect();
    let roles = children.into_iter().map(|child| {
        let below = take_children(&child.name, depth - 1, unplaced, problems);
        let min_count = if below.is_empty() { child.min_member.max(1) } else { total(&below) };
        child.topology_constraint.terms(problems).role(&child.name, min_count, below)
    });
    roles.collect()
}

impl Topology {
    fn terms(&self, problems: &mut Problems) -> Terms {
        Terms::within(&self.required_topology_level, &self.preferred_topology_level, problems)
    }
}
