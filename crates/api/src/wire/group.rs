use windlass_core::object::Name;

use super::{Condition, Header, Meta, Present};

wire! {
    pub struct Job {
        pub metadata: Meta,
        pub spec: JobSpec,
        pub status: JobStatus,
    }

    pub struct JobSpec {
        pub parallelism: Option<u32>,
        pub completions: Option<u32>,
        pub completion_mode: String,
        pub suspend: bool,
        pub backoff_limit: Option<u32>,
        pub pod_failure_policy: FailurePolicy,
        pub active_deadline_seconds: Option<u64>,
        pub scheduling: Option<PodGroupSpec>,
        pub template: Header,
    }

    pub struct FailurePolicy {
        pub rules: Vec<FailureRule>,
    }

    pub struct FailureRule {
        pub action: String,
        pub on_pod_conditions: Vec<Condition>,
    }

    pub struct JobStatus {
        pub failed: u32,
        pub succeeded: u32,
        pub completed_indexes: String,
        pub failed_indexes: String,
        pub uncounted_terminated_pods: Uncounted,
        pub conditions: Vec<Condition>,
    }

    pub struct Uncounted {
        pub succeeded: Vec<Name>,
    }

    /// The native kind. Its v1beta1 and v1alpha3 agree on these fields.
    pub struct PodGroup {
        pub metadata: Meta,
        pub spec: PodGroupSpec,
        pub status: PodGroupStatus,
    }

    /// Also a Workload's template for a group, and a Job's `spec.scheduling`.
    pub struct PodGroupSpec {
        pub scheduling_policy: SchedulingPolicy,
        pub scheduling_constraints: SchedulingConstraints,
        pub priority: Option<i32>,
        pub priority_class_name: Name,
        pub resource_claims: Vec<super::ClaimEntry>,
        pub parent_composite_pod_group_name: Name,
    }

    pub struct SchedulingPolicy {
        pub basic: Option<Present>,
        pub gang: Option<GangPolicy>,
    }

    pub struct GangPolicy {
        pub min_count: Option<u32>,
    }

    pub struct SchedulingConstraints {
        pub topology: Vec<TopologyConstraint>,
    }

    pub struct TopologyConstraint {
        pub key: Name,
    }

    pub struct PodGroupStatus {
        pub conditions: Vec<Condition>,
    }

    pub struct CoschedulingGroup {
        pub metadata: Meta,
        pub spec: CoschedulingSpec,
    }

    pub struct CoschedulingSpec {
        pub min_member: u32,
    }
}

impl JobSpec {
    pub fn parallelism(&self) -> u32 {
        self.parallelism.unwrap_or(1)
    }

    /// `None` for a work queue, which ends with its first success.
    pub fn completions(&self) -> Option<u32> {
        self.completions.or(self.parallelism.is_none().then_some(1))
    }

    /// Whether a pod that is evicted or loses its node is left out of `backoffLimit`.
    pub fn ignores_disruptions(&self) -> bool {
        let mut rules = self.pod_failure_policy.rules.iter();
        rules
            .find(|rule| Condition::find(&rule.on_pod_conditions, "DisruptionTarget").is_some())
            .is_some_and(|rule| rule.action == "Ignore")
    }

    pub fn is_indexed(&self) -> bool {
        self.completion_mode == "Indexed"
    }
}

impl JobStatus {
    /// Completions that need no further pod.
    pub fn finished(&self) -> u32 {
        let uncounted = self.uncounted_terminated_pods.succeeded.len() as u32;
        intervals(&self.failed_indexes)
            .map(|(first, last)| last.saturating_sub(first).saturating_add(1))
            .fold(self.succeeded.saturating_add(uncounted), u32::saturating_add)
    }
}

/// The first and last index of each part of a list such as `1,3-5`.
pub fn intervals(indexes: &str) -> impl Iterator<Item = (u32, u32)> {
    indexes.split(',').filter_map(|part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some((first.parse().ok()?, last.parse().ok()?))
    })
}
