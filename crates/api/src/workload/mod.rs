//! What the workload controllers would create, as pure functions. `plan` expands workloads with
//! them once, and the simulator's controllers over time.

mod adopt;
mod daemon;
mod expand;
pub(crate) mod operators;
mod stamp;

pub use adopt::adopt;
pub(crate) use daemon::daemon_set;
pub use expand::{MOST_PODS, TooManyPods, expand, target_node};
pub use stamp::{Slot, Stamped};

use std::time::Duration;

use windlass_core::object::{Group, Key, Name, Pod, Selector};

use crate::Translator;
use crate::formats::apps;
use crate::translate::{self, Problems};
use crate::wire::{self, Meta, PodTemplate};

const JOB_NAME: &str = "batch.kubernetes.io/job-name";
const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub metadata: Meta,
    /// With the defaults that its pods would get on admission.
    pub template: PodTemplate,
    pub controller: Controller,
    /// Which ownerless pods it would adopt.
    pub selector: Selector,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Controller {
    Deployment { replicas: u32 },
    ReplicaSet { replicas: u32 },
    StatefulSet { replicas: u32, first_ordinal: u32, ordered: bool, claims: Vec<wire::Claim> },
    DaemonSet,
    Job(Box<JobState>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobState {
    pub spec: wire::JobSpec,
    pub status: wire::JobStatus,
}

impl Workload {
    /// The kinds that are workloads, by API version.
    pub const KINDS: [(&str, &str); 5] = [
        ("apps/v1", "Deployment"),
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "StatefulSet"),
        ("apps/v1", "DaemonSet"),
        ("batch/v1", "Job"),
    ];

    /// Decodes an object of one of [`Self::KINDS`].
    pub(crate) fn parse(kind: &str, json: &str) -> serde_json::Result<Self> {
        let wire::PodSource { metadata, spec } = serde_json::from_str(json)?;
        let replicas = spec.replicas.unwrap_or(1);
        let controller = match kind {
            "Deployment" => Controller::Deployment { replicas },
            "ReplicaSet" => Controller::ReplicaSet { replicas },
            "StatefulSet" => Controller::StatefulSet {
                replicas,
                first_ordinal: spec.ordinals.start,
                ordered: spec.pod_management_policy != "Parallel",
                claims: spec.volume_claim_templates,
            },
            "DaemonSet" => Controller::DaemonSet,
            _ => {
                let wire::Job { spec, status, .. } = serde_json::from_str(json)?;
                Controller::Job(Box::new(JobState { spec, status }))
            }
        };
        let selector = translate::label_selector(spec.selector.as_ref(), &mut Problems::default());
        Ok(Self { metadata, template: spec.template, controller, selector })
    }

    pub fn kind(&self) -> &'static str {
        match self.controller {
            Controller::Deployment { .. } => "Deployment",
            Controller::ReplicaSet { .. } => "ReplicaSet",
            Controller::StatefulSet { .. } => "StatefulSet",
            Controller::DaemonSet => "DaemonSet",
            Controller::Job(_) => "Job",
        }
    }

    /// Its namespace and `Kind/name`, by which scalers and sizers find it.
    pub fn as_target(&self) -> Key {
        let Meta { namespace, name, .. } = &self.metadata;
        Key::new(namespace.clone(), format!("{}/{name}", self.kind()))
    }

    /// Another workload like this one, which adopts nothing.
    pub fn copy(&self, name: impl Into<Name>) -> Self {
        let mut copy = Self { selector: Selector::nothing(), ..self.clone() };
        copy.metadata.name = name.into();
        copy.metadata.uid = Name::default();
        copy.metadata.default_uid(self.kind());
        copy
    }

    /// How many pods it wants at once now. For a DaemonSet, ask [`Self::runs_on`] instead.
    pub fn wanted(&self) -> u32 {
        match &self.controller {
            _ if self.metadata.deletion_timestamp.is_some() => 0,
            Controller::Deployment { replicas }
            | Controller::ReplicaSet { replicas }
            | Controller::StatefulSet { replicas, .. } => *replicas,
            Controller::DaemonSet => 0,
            Controller::Job(job) => job.wanted(),
        }
    }

    /// How long each pod may run.
    pub fn max_duration(&self) -> Option<Duration> {
        let PodTemplate { metadata, spec } = &self.template;
        self.metadata.max_duration().or(spec.max_duration(metadata))
    }

    /// It as the engine sees it, and the native PodGroup that a Job's `spec.scheduling` asks for.
    pub fn groups(&self) -> Vec<Group> {
        let owner = |kind, at_once| vec![apps::owner(kind, &self.metadata, at_once)];
        let job = match &self.controller {
            Controller::Job(job) => job,
            Controller::Deployment { replicas } => return owner(apps::DEPLOYMENT, *replicas),
            Controller::StatefulSet { replicas, ordered, .. } => {
                return owner(apps::STATEFUL_SET, if *ordered { 1 } else { *replicas });
            }
            Controller::ReplicaSet { .. } | Controller::DaemonSet => return Vec::new(),
        };
        let (spec, status) = (job.spec.clone(), job.status.clone());
        let own =
            Translator::default().job(&wire::Job { metadata: self.metadata.clone(), spec, status });
        [own].into_iter().chain(self.native_group().as_ref().map(translate::pod_group)).collect()
    }

    /// The PodGroup that the Job controller would create, unless the template names its own.
    fn native_group(&self) -> Option<wire::PodGroup> {
        let Controller::Job(job) = &self.controller else { return None };
        let template = &self.template.spec;
        let joins_another = !template.scheduling_group.pod_group_name.is_empty();
        let mut spec = job.spec.scheduling.clone().filter(|_| !joins_another)?;
        match &mut spec.scheduling_policy.gang {
            Some(gang) => gang.min_count = gang.min_count.or(Some(job.spec.parallelism().max(1))),
            None => spec.scheduling_policy.basic = Some(wire::Present {}),
        }
        spec.priority = template.priority;
        let Meta { name, namespace, uid, .. } = self.metadata.clone();
        let uid = format!("{uid}/group").into();
        let metadata = Meta { name, namespace, uid, ..Meta::default() };
        Some(wire::PodGroup { metadata, spec, ..wire::PodGroup::default() })
    }

    /// The ordinal of a StatefulSet's pod, or the completion index of an indexed Job's.
    pub fn index_of(&self, pod: &Pod) -> Option<u32> {
        let digits = match &self.controller {
            Controller::StatefulSet { .. } => {
                pod.key.name.strip_prefix(&*self.metadata.name)?.strip_prefix('-')?
            }
            Controller::Job(_) => pod.labels.get(COMPLETION_INDEX)?,
            _ => return None,
        };
        digits.parse().ok()
    }
}

impl JobState {
    fn wanted(&self) -> u32 {
        const ENDINGS: [&str; 4] = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
        let mut conditions = self.status.conditions.iter();
        if self.spec.suspend || conditions.any(|c| c.holds() && ENDINGS.contains(&&*c.r#type)) {
            return 0;
        }
        let (parallelism, finished) = (self.spec.parallelism(), self.status.finished());
        match self.spec.completions() {
            Some(completions) => parallelism.min(completions.saturating_sub(finished)),
            None if finished > 0 => 0,
            None => parallelism,
        }
    }
}
