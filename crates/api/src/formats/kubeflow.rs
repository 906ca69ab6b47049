//! Kubeflow's PyTorchJob (`kubeflow.org/v1`) and MPIJob (`kubeflow.org/v2beta1`).

use std::collections::BTreeMap;

use windlass_core::object::{Group, GroupKind, Name};

use super::{Format, Inferred, later, member, role};
use crate::translate::non_empty;
use crate::wire::{Meta, PodTemplate};

pub(crate) const JOB_NAME: &str = "training.kubeflow.org/job-name";
pub(crate) const OPERATOR: &str = "training.kubeflow.org/operator-name";

pub struct Operator {
    pub kind: GroupKind,
    /// As its pods' label has it.
    pub(crate) name: &'static str,
    pub(crate) role_label: &'static str,
    default_workers: u32,
}

pub const PYTORCH: Operator = Operator {
    kind: GroupKind::Owner("PyTorchJob"),
    name: "pytorchjob-controller",
    role_label: "training.kubeflow.org/replica-type",
    default_workers: 1,
};

pub const MPI: Operator = Operator {
    kind: GroupKind::Owner("MPIJob"),
    name: "mpi-operator",
    role_label: "training.kubeflow.org/job-role",
    default_workers: 0,
};

/// An MPIJob's launcher is known only by its labels, because its controller is a Job.
pub(super) const FORMAT: Format = Format {
    claim: |pod, _| {
        let owner = pod.controller().filter(|owner| owner.api_version.starts_with("kubeflow.org/"));
        let operator = [&PYTORCH, &MPI].into_iter().find(|operator| {
            pod.labels.text(OPERATOR) == Some(operator.name)
                || owner.is_some_and(|owner| *owner.kind == operator.kind.to_string())
        })?;
        let name = pod.label(JOB_NAME).or(owner.map(|owner| &owner.name))?;
        Some(member(operator.kind, name, "", pod.label(operator.role_label)))
    },
    ..Format::SILENT
};

wire! {
    pub struct PyTorchJob {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct MpiJob {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct Spec {
        #[serde(rename = "pytorchReplicaSpecs", alias = "mpiReplicaSpecs")]
        pub replica_specs: BTreeMap<Name, ReplicaSpec>,
        pub run_policy: RunPolicy,
        pub elastic_policy: ElasticPolicy,
        pub launcher_creation_policy: String,
    }

    pub struct ReplicaSpec {
        pub replicas: Option<u32>,
        pub template: PodTemplate,
    }

    pub struct RunPolicy {
        pub suspend: bool,
        pub scheduling_policy: SchedulingPolicy,
    }

    pub struct SchedulingPolicy {
        pub min_available: Option<u32>,
        pub queue: Name,
    }

    pub struct ElasticPolicy {
        pub min_replicas: Option<u32>,
    }
}

impl Spec {
    /// Each role as its pods name it, with their number and template.
    pub(crate) fn roles(
        &self,
        operator: &Operator,
    ) -> impl Iterator<Item = (String, u32, &PodTemplate)> {
        self.replica_specs.iter().map(move |(name, spec)| {
            let default = if &**name == "Worker" { operator.default_workers } else { 1 };
            (name.to_ascii_lowercase(), spec.replicas.unwrap_or(default), &spec.template)
        })
    }
}

impl Operator {
    pub fn job(&self, metadata: &Meta, spec: &Spec) -> Group {
        let mut it = Inferred::default();
        let mut others = 0u32;
        for (name, count, template) in spec.roles(self) {
            let mut role = role(&name, count, template, &mut it.problems);
            if name == "launcher" && spec.launcher_creation_policy == "WaitForWorkersReady" {
                role.later = later(metadata, template);
            }
            if name != "worker" {
                others = others.saturating_add(count);
            }
            it.roles.push(role);
        }
        let SchedulingPolicy { min_available, queue } = &spec.run_policy.scheduling_policy;
        let elastic =
            spec.elastic_policy.min_replicas.map(|workers| workers.saturating_add(others));
        it.min_available = min_available.or(elastic);
        it.terms.queue = non_empty(queue);
        it.into_group(self.kind, metadata)
    }
}
