use windlass_core::object::Name;

use super::{Condition, Meta, PodTemplate, Present};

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
        pub template: PodTemplate,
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

    /// The native kind. Its versions agree on these fields.
    pub struct PodGroup {
        pub metadata: Meta,
        pub spec: PodGroupSpec,
        pub status: PodGroupStatus,
    }

    pub struct CompositePodGroup {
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
        pub preemption_policy: Name,
        pub disruption_mode: Option<DisruptionMode>,
        pub parent_composite_pod_group_name: Name,
    }

    pub struct SchedulingPolicy {
        pub basic: Option<Present>,
        pub gang: Option<GangPolicy>,
    }

    pub struct GangPolicy {
        pub min_count: Option<u32>,
        /// Of a composite.
        pub min_group_count: Option<u32>,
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
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(untagged, expecting = "disruptionMode is either {single: {}} or {all: {}}")]
pub enum DisruptionMode {
    Current(Mode),
    Alpha(AlphaMode),
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    Single(Present),
    All(Present),
}

/// As Kubernetes 1.36 has it.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub enum AlphaMode {
    Pod,
    PodGroup,
}

impl DisruptionMode {
    pub fn is_all(&self) -> bool {
        matches!(self, Self::Current(Mode::All(_)) | Self::Alpha(AlphaMode::PodGroup))
    }
}

impl JobSpec {
    pub fn pods_at_once(&self) -> u32 {
        self.parallelism().min(self.completions().unwrap_or(u32::MAX))
    }

    pub fn runs_in_waves(&self) -> bool {
        self.completions().is_some_and(|completions| completions > self.parallelism())
    }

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
