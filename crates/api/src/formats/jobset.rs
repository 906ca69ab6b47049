//! JobSet, and the TrainJob that makes one of the same name.

use windlass_core::object::{Group, GroupKind, Name, Requirement, RolePolicy, Selector, Split};

use super::{Format, Inferred, apps, later, member, total};
use crate::keys::MIN_COUNT;
use crate::translate::Problems;
use crate::translate::terms::{Terms, annotated_key, count};
use crate::wire::{self, Meta};

pub const KIND: GroupKind = GroupKind::Owner("JobSet");
pub const TRAIN_JOB: GroupKind = GroupKind::Owner("TrainJob");

pub(crate) const NAME: &str = "jobset.sigs.k8s.io/jobset-name";
pub(crate) const REPLICATED_JOB: &str = "jobset.sigs.k8s.io/replicatedjob-name";
pub(crate) const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
const UID: &str = "jobset.sigs.k8s.io/jobset-uid";
const ATTEMPT: &str = "jobset.sigs.k8s.io/restart-attempt";
const EXCLUSIVE: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
const BY_NODE_SELECTOR: &str = "alpha.jobset.sigs.k8s.io/node-selector";

pub(super) const FORMAT: Format = Format {
    annotations: &[EXCLUSIVE, BY_NODE_SELECTOR],
    claim: |pod, _| Some(member(KIND, pod.label(NAME)?, &run(pod), pod.label(REPLICATED_JOB))),
    ..Format::SILENT
};

/// Tells a JobSet's attempts apart, whatever declares their gang. Empty for other pods.
pub(crate) fn run(pod: &Meta) -> String {
    match (pod.labels.text(UID), pod.labels.text(ATTEMPT)) {
        (None, None) => String::new(),
        (uid, attempt) => format!("{}/{}", uid.unwrap_or(""), attempt.unwrap_or("0")),
    }
}

wire! {
    pub struct JobSet {
        pub metadata: Meta,
        pub spec: Spec,
        pub status: Status,
    }

    pub struct Status {
        pub replicated_jobs_status: Vec<Progress>,
    }

    pub struct Progress {
        pub name: Name,
        pub succeeded: u32,
    }

    pub struct Spec {
        pub replicated_jobs: Vec<ReplicatedJob>,
        pub startup_policy: StartupPolicy,
        pub suspend: bool,
    }

    pub struct StartupPolicy {
        pub startup_policy_order: String,
    }

    pub struct ReplicatedJob {
        pub name: Name,
        pub replicas: Option<u32>,
        pub template: wire::Job,
        pub depends_on: Vec<Dependency>,
    }

    pub struct Dependency {
        pub name: Name,
        pub status: String,
    }

    pub struct TrainJob {
        pub metadata: Meta,
    }
}

/// Roles whose pods run side by side.
struct Stage<'a> {
    /// What its first Jobs wait for. `None` if no other Job may join it.
    after: Option<&'a [Dependency]>,
    roles: Vec<RolePolicy>,
}

impl Stage<'_> {
    fn has(&self, needed: &Dependency) -> bool {
        needed.status == "Ready" && self.roles.iter().any(|role| role.name == needed.name)
    }
}

pub fn jobset(set: &JobSet) -> Group {
    let mut problems = Problems::default();
    let in_order = set.spec.startup_policy.startup_policy_order == "InOrder";
    let mut stages: Vec<Stage> = Vec::new();
    for job in set.spec.replicated_jobs.iter().filter(|job| job.replicas != Some(0)) {
        // The pods of Jobs that have succeeded may be long gone.
        let progress = set.status.replicated_jobs_status.iter().find(|it| it.name == job.name);
        let left = job.replicas.unwrap_or(1).saturating_sub(progress.map_or(0, |it| it.succeeded));
        let mut role = job.role(left, &set.metadata, &mut problems);
        if job.template.spec.runs_in_waves() {
            stages.push(Stage { after: None, roles: vec![role] });
            continue;
        }
        let needs = &job.depends_on[..];
        let follows = |stage: &Stage| match needs {
            [] => in_order,
            needs => needs.iter().all(|needed| stage.has(needed)),
        };
        let is_joined =
            |stage: &&mut Stage| stage.after.is_some_and(|after| after == needs || follows(stage));
        match stages.iter_mut().find(is_joined) {
            Some(stage) => {
                if follows(stage) {
                    role.later = later(&set.metadata, &job.template.spec.template);
                }
                stage.roles.push(role);
            }
            None => stages.push(Stage { after: Some(needs), roles: vec![role] }),
        }
    }
    stages.retain(|stage| total(&stage.roles) > 0);
    let staged = stages.len() > 1;
    let roles = stages.into_iter().enumerate().flat_map(|(index, Stage { roles, .. })| {
        let name = format!("stage {}", index + 1);
        if staged { vec![Terms::default().role(&name, total(&roles), roles)] } else { roles }
    });
    let inferred = Inferred { roles: roles.collect(), staged, problems, ..Inferred::default() };
    let mut group = inferred.into_group(KIND, &set.metadata);
    let train_job = set.metadata.controller().filter(|owner| &*owner.kind == "TrainJob");
    group.context.owner = train_job.map(|owner| (TRAIN_JOB, owner.name.clone()));
    group
}

/// It only gives its queue to its JobSet, to which its labels are not copied.
pub fn train_job(job: &TrainJob) -> Group {
    apps::owner(TRAIN_JOB, &job.metadata, 1)
}

impl ReplicatedJob {
    fn role(&self, copies: u32, set: &Meta, problems: &mut Problems) -> RolePolicy {
        let wire::Job { metadata, spec, .. } = &self.template;
        let at_once = spec.pods_at_once();
        let annotated = (metadata.annotations.text(MIN_COUNT))
            .and_then(|text| count(MIN_COUNT, text, Some(at_once), problems));
        // The last wave may be a single pod.
        let each = if spec.runs_in_waves() { 1 } else { annotated.unwrap_or(at_once) }.min(at_once);
        let of_pods = Terms::of(&spec.template.metadata, problems);
        let mut of_job = Terms::of(metadata, problems);

        let exclusive = [metadata, set].into_iter().find(|it| it.annotation(EXCLUSIVE).is_some());
        let exclusive = exclusive.filter(|it| it.annotations.get(BY_NODE_SELECTOR).is_none());
        if let Some(object) = exclusive {
            of_job.required = annotated_key(object, EXCLUSIVE, problems);
        }
        if of_job.required.is_none() && of_job.preferred.is_none() {
            return of_pods.role(&self.name, each.saturating_mul(copies), Vec::new());
        }
        let selector = Selector(vec![Requirement::equals(REPLICATED_JOB, self.name.clone())]);
        RolePolicy {
            split: Some(Box::new(Split { selector, by: vec![JOB_INDEX.into()], copies })),
            // JobSet's webhook refuses a Job's other pods until its first has a node.
            later: exclusive.and_then(|_| later(set, &spec.template)),
            ..of_job.or(of_pods).role(&self.name, each, Vec::new())
        }
    }
}
