//! What other projects' operators would create from a manifest, as the built-in workloads that
//! come closest. They carry the labels by which [`crate::formats`] knows such pods.

use std::any::Any;

use windlass_core::object::{Name, Selector};

use super::{Controller, JobState, Workload};
use crate::formats::{jobset, kubeflow, leader_worker_set as lws, ray, volcano};
use crate::wire::{self, Meta, PodTemplate, shared};

/// Of one object.
pub(crate) const MOST_PARTS: usize = 10_000;

pub(crate) struct Operated<'a> {
    pub metadata: &'a Meta,
    /// Its pods have this label, with its name.
    pub label: &'static str,
    pub parts: Box<dyn Iterator<Item = Workload> + 'a>,
    /// Why it has, or will have, more pods than these.
    pub left_out: Option<&'static str>,
}

/// `None` for an object that makes no pods.
pub(crate) fn operated(object: &dyn Any) -> Option<Operated<'_>> {
    if let Some(it) = object.downcast_ref::<jobset::JobSet>() {
        Some(of_jobset(it))
    } else if let Some(jobset::TrainJob { metadata }) = object.downcast_ref() {
        let left_out = Some("its pods come from a training runtime; give its JobSet instead");
        Some(Operated { left_out, ..Operated::new(metadata, jobset::NAME, false, [].into_iter()) })
    } else if let Some(it) = object.downcast_ref::<lws::LeaderWorkerSet>() {
        Some(of_leader_worker_set(it))
    } else if let Some(kubeflow::PyTorchJob { metadata, spec }) = object.downcast_ref() {
        Some(of_kubeflow(&kubeflow::PYTORCH, metadata, spec))
    } else if let Some(kubeflow::MpiJob { metadata, spec }) = object.downcast_ref() {
        Some(of_kubeflow(&kubeflow::MPI, metadata, spec))
    } else if let Some(it) = object.downcast_ref::<ray::RayCluster>() {
        Some(of_ray_cluster(it))
    } else {
        object.downcast_ref().map(of_volcano_job)
    }
}

impl<'a> Operated<'a> {
    fn new(
        metadata: &'a Meta,
        label: &'static str,
        suspended: bool,
        parts: impl Iterator<Item = Workload> + 'a,
    ) -> Self {
        let parts = parts.take_while(move |_| !suspended).map(move |mut part| {
            part.template.metadata.labels.insert(label, metadata.name.clone());
            part
        });
        let left_out = suspended.then_some("it is suspended");
        Self { metadata, label, parts: Box::new(parts), left_out }
    }
}

fn part(
    owner: &Meta,
    suffix: &str,
    controller: Controller,
    template: &PodTemplate,
    labels: &[(&str, &str)],
) -> Workload {
    let mut template = template.clone();
    labels.iter().for_each(|(key, value)| template.metadata.labels.insert(key, shared(value)));
    let metadata = Meta {
        name: format!("{}-{suffix}", owner.name).into(),
        uid: format!("{}/{suffix}", owner.uid).into(),
        owner_references: Vec::new(),
        ..owner.clone()
    };
    Workload { metadata, template, controller, selector: Selector::nothing() }
}

fn job(spec: wire::JobSpec) -> Controller {
    Controller::Job(Box::new(JobState { spec, ..JobState::default() }))
}

fn job_of(pods: u32) -> Controller {
    job(wire::JobSpec { parallelism: Some(pods), completions: Some(pods), ..Default::default() })
}

fn of_jobset(set: &jobset::JobSet) -> Operated<'_> {
    let (mut early, mut left_out) = (Vec::<&jobset::ReplicatedJob>::new(), None);
    for replicated in &set.spec.replicated_jobs {
        let is_met = |needed: &jobset::Dependency| {
            needed.status == "Ready" && early.iter().any(|other| other.name == needed.name)
        };
        match replicated.depends_on.iter().all(is_met) {
            true => early.push(replicated),
            false => left_out = Some("the Jobs that wait for others to complete were left out"),
        }
    }
    let parts = early.into_iter().flat_map(move |replicated| {
        let (name, spec) = (&*replicated.name, &replicated.template.spec);
        (0..replicated.replicas.unwrap_or(1)).map(move |index| {
            let labels = [(jobset::REPLICATED_JOB, name), (jobset::JOB_INDEX, &index.to_string())];
            part(
                &set.metadata,
                &format!("{name}-{index}"),
                job(spec.clone()),
                &spec.template,
                &labels,
            )
        })
    });
    let all = Operated::new(&set.metadata, jobset::NAME, set.spec.suspend, parts);
    Operated { left_out: all.left_out.or(left_out), ..all }
}

fn of_leader_worker_set(set: &lws::LeaderWorkerSet) -> Operated<'_> {
    let templates = &set.spec.leader_worker_template;
    let parts = (0..set.spec.replicas.unwrap_or(1)).flat_map(move |group| {
        let roles = [
            ("leader", "0", 1, templates.leader()),
            ("worker", "1", templates.workers(), &templates.worker_template),
        ];
        roles.map(|(role, index, replicas, template)| {
            let labels = [(lws::GROUP_INDEX, &*group.to_string()), (lws::WORKER_INDEX, index)];
            let controller = Controller::ReplicaSet { replicas };
            part(&set.metadata, &format!("{group}-{role}"), controller, template, &labels)
        })
    });
    Operated::new(&set.metadata, lws::NAME, false, parts)
}

fn of_kubeflow<'a>(
    operator: &'static kubeflow::Operator,
    metadata: &'a Meta,
    spec: &'a kubeflow::Spec,
) -> Operated<'a> {
    let parts = spec.roles(operator).map(|(role, count, template)| {
        let labels = [(kubeflow::OPERATOR, operator.name), (operator.role_label, &role)];
        part(metadata, &role, job_of(count), template, &labels)
    });
    Operated::new(metadata, kubeflow::JOB_NAME, spec.run_policy.suspend, parts)
}

fn of_ray_cluster(ray::RayCluster { metadata, spec }: &ray::RayCluster) -> Operated<'_> {
    let head = (ray::HEAD_GROUP, 1, &spec.head_group_spec.template);
    let workers =
        spec.worker_group_specs.iter().map(|it| (&*it.group_name, it.pods(), &it.template));
    let parts = [head].into_iter().chain(workers).map(|(name, replicas, template)| {
        part(metadata, name, Controller::ReplicaSet { replicas }, template, &[(ray::GROUP, name)])
    });
    Operated::new(metadata, ray::CLUSTER, spec.suspend, parts)
}

fn of_volcano_job(volcano::Job { metadata, spec }: &volcano::Job) -> Operated<'_> {
    let parts = spec.tasks.iter().map(|task| {
        let labels = [(volcano::TASK, &*task.name)];
        let mut part = part(metadata, &task.name, job_of(task.replicas), &task.template, &labels);
        let PodTemplate { metadata: pod, spec: of_pod } = &mut part.template;
        pod.annotations.insert(volcano::GROUP, metadata.name.clone());
        let inherit = |own: &mut Name, of_job: &Name| {
            if own.is_empty() {
                own.clone_from(of_job);
            }
        };
        inherit(&mut of_pod.scheduler_name, &spec.scheduler_name);
        inherit(&mut of_pod.priority_class_name, &spec.priority_class_name);
        part
    });
    let is_partitioned = spec.tasks.iter().any(|task| task.partition_policy.is_some());
    let left_out = is_partitioned.then_some("its tasks' partitionPolicy was not applied");
    Operated { left_out, ..Operated::new(metadata, volcano::JOB_NAME, false, parts) }
}
