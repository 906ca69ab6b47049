//! Volcano: `scheduling.volcano.sh/v1beta1`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use windlass_core::object::{Group, GroupKind, Name, RolePolicy, Selector, Split};

use super::{Format, Peers, jobset, member, total};
use crate::translate::terms::{Terms, label_key};
use crate::translate::{Problems, group, label_selector, non_empty, resources};
use crate::wire::{Amounts, Meta, PodTemplate, Present};

pub const KIND: GroupKind = GroupKind::Foreign("Volcano PodGroup");
/// The phase after which controllers create a group's pods.
pub const INQUEUE: &str = "Inqueue";

pub(crate) const GROUP: &str = "scheduling.k8s.io/group-name";
pub(crate) const TASK: &str = "volcano.sh/task-spec";
pub(crate) const JOB_NAME: &str = "volcano.sh/job-name";
const QUEUE: &str = "scheduling.volcano.sh/queue-name";
const MIN_MEMBER: &str = "scheduling.volcano.sh/group-min-member";
const PREEMPTABLE: &str = "volcano.sh/preemptable";

pub(super) const FORMAT: Format = Format {
    annotations: &[GROUP, TASK, QUEUE, MIN_MEMBER, PREEMPTABLE],
    claim: |pod, _| {
        let name = pod.annotation(GROUP)?;
        Some(member(KIND, name, &jobset::run(pod), pod.annotation(TASK).or(pod.label(TASK))))
    },
    terms: |object, _| Terms {
        queue: object.annotation(QUEUE).cloned(),
        not_preemptible: (object.annotation(PREEMPTABLE).or(object.label(PREEMPTABLE)))
            .is_some_and(|value| !matches!(&**value, "1" | "t" | "T" | "true" | "True" | "TRUE")),
        ..Terms::default()
    },
};

wire! {
    pub struct PodGroup {
        pub metadata: Meta,
        pub spec: Spec,
        pub status: Status,
    }

    pub struct Spec {
        pub min_member: u32,
        pub min_task_member: BTreeMap<Name, u32>,
        pub min_resources: Amounts,
        pub queue: Name,
        pub network_topology: NetworkTopology,
        pub sub_group_policy: Vec<SubGroupPolicy>,
    }

    pub struct SubGroupPolicy {
        pub name: Name,
        pub sub_group_size: Option<u32>,
        pub min_sub_groups: u32,
        pub label_selector: Option<LabelSelector>,
        pub match_label_keys: Vec<Name>,
        pub network_topology: NetworkTopology,
    }

    pub struct NetworkTopology {
        pub mode: String,
        pub highest_tier_allowed: Option<usize>,
        pub highest_tier_name: Name,
    }

    pub struct Status {
        pub phase: String,
    }

    /// `batch.volcano.sh/v1alpha1`. Read only in manifests, where no controller makes its group.
    pub struct Job {
        pub metadata: Meta,
        pub spec: JobSpec,
    }

    pub struct JobSpec {
        pub min_available: u32,
        pub queue: Name,
        pub scheduler_name: Name,
        pub priority_class_name: Name,
        pub network_topology: NetworkTopology,
        pub tasks: Vec<Task>,
    }

    pub struct Task {
        pub name: Name,
        pub replicas: u32,
        pub min_available: Option<u32>,
        pub partition_policy: Option<Present>,
        pub template: PodTemplate,
    }
}

impl Job {
    pub(crate) fn pod_group(&self) -> PodGroup {
        let JobSpec { min_available, queue, network_topology, tasks, .. } = self.spec.clone();
        let each = tasks.into_iter().map(|it| (it.name, it.min_available.unwrap_or(it.replicas)));
        let min_task_member: BTreeMap<_, _> = each.collect();
        let min_member = match min_available {
            0 => min_task_member.values().copied().fold(0, u32::saturating_add),
            given => given,
        };
        let spec = Spec { min_member, min_task_member, queue, network_topology, ..Spec::default() };
        PodGroup { metadata: self.metadata.clone(), spec, status: Status { phase: INQUEUE.into() } }
    }
}

pub fn pod_group(declared: &PodGroup, peers: &Peers) -> Group {
    let PodGroup { metadata, spec, status } = declared;
    let mut problems = Problems::default();
    let own = Terms {
        queue: non_empty(&spec.queue),
        ..spec.network_topology.terms(peers, &mut problems)
    };
    let terms = own.or(Terms::of(metadata, &mut problems));
    let mut roles: Vec<_> =
        spec.sub_group_policy.iter().map(|policy| policy.role(peers, &mut problems)).collect();
    let tasks = spec.min_task_member.iter();
    let tasks: Vec<_> =
        tasks.map(|(task, min)| Terms::default().role(task, *min, vec![])).collect();
    // Volcano ignores the tasks' minimums when the group's is less than their sum. That is how a
    // job with `dependsOn` starts its first task alone.
    if total(&tasks) <= spec.min_member {
        // A job's controller names a partitioned task's policy after the task.
        let is_split =
            |task: &RolePolicy| spec.sub_group_policy.iter().any(|p| p.name == task.name);
        roles.extend(tasks.into_iter().filter(|task| !is_split(task)));
    }
    let policy = terms.policy(spec.min_member.max(total(&roles)), roles);
    let mut group = group(KIND, metadata, &terms, policy, problems);
    if peers.admit_volcano && is_pending(&status.phase) {
        group.context.awaits_admission = Some(resources(&spec.min_resources));
    }
    group
}

pub fn is_pending(phase: &str) -> bool {
    matches!(phase, "" | "Pending")
}

/// The minimum that a Job, Deployment or StatefulSet asks for. Volcano ignores a malformed one.
pub(crate) fn owner_minimum(owner: &Meta) -> Option<u32> {
    owner.annotation(MIN_MEMBER)?.parse().ok().filter(|count| *count > 1)
}

impl SubGroupPolicy {
    fn role(&self, peers: &Peers, problems: &mut Problems) -> RolePolicy {
        let selector = match &self.label_selector {
            None => Selector::default(),
            selector => label_selector(selector.as_ref(), problems),
        };
        let split =
            Split { selector, by: self.match_label_keys.clone(), copies: self.min_sub_groups };
        let terms = self.network_topology.terms(peers, problems);
        let role = terms.role(&self.name, self.sub_group_size.unwrap_or(1), Vec::new());
        RolePolicy { split: Some(Box::new(split)), ..role }
    }
}

impl NetworkTopology {
    /// Where Volcano discovers its HyperNodes from node labels, a tier's name is its label.
    fn terms(&self, peers: &Peers, problems: &mut Problems) -> Terms {
        let is_soft = self.mode == "soft";
        let tier = |number: usize| peers.volcano_tiers.get(number.saturating_sub(1)).cloned();
        let key = match self.highest_tier_allowed {
            Some(number) => tier(number),
            None if self.highest_tier_name.is_empty() => tier(1).filter(|_| is_soft),
            None => label_key("highestTierName", &self.highest_tier_name, problems),
        };
        if let (Some(number), None, false) = (self.highest_tier_allowed, &key, is_soft) {
            problems.unsupported(format!(
                "networkTopology.highestTierAllowed {number}, until --volcano-tiers names the \
                 node label of that tier"
            ));
        }
        match is_soft {
            true => Terms { preferred: key, ..Terms::default() },
            false => Terms { required: key, ..Terms::default() },
        }
    }
}
