//! LeaderWorkerSet. Each of its groups is a run of the one object.

use windlass_core::object::{Group, GroupKind, Membership};

use super::{Format, Inferred, kueue, later, member, role};
use crate::translate::Problems;
use crate::translate::terms::annotated_key;
use crate::wire::{Meta, PodTemplate, shared};

pub const KIND: GroupKind = GroupKind::Owner("LeaderWorkerSet");

pub(crate) const NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub(crate) const GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
pub(crate) const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
const SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
const REVISION: &str = "leaderworkerset.sigs.k8s.io/template-revision-hash";
const EXCLUSIVE: &str = "leaderworkerset.sigs.k8s.io/exclusive-topology";
const LEADER: &str = "leader";
const WORKER: &str = "worker";

pub(super) const FORMAT: Format =
    Format { annotations: &[SIZE, EXCLUSIVE], claim, ..Format::SILENT };

fn claim(pod: &Meta, _: &mut Problems) -> Option<Membership> {
    let (name, index) = (pod.label(NAME)?, pod.label(GROUP_INDEX)?);
    let run = format!("{index}/{}", pod.labels.text(REVISION).unwrap_or(""));
    let role = if pod.labels.text(WORKER_INDEX) == Some("0") { LEADER } else { WORKER };
    Some(Membership {
        max_size: pod.annotation(SIZE).and_then(|size| size.parse().ok()),
        ..member(KIND, name, &run, Some(&shared(role)))
    })
}

wire! {
    pub struct LeaderWorkerSet {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct Spec {
        pub replicas: Option<u32>,
        pub startup_policy: String,
        pub leader_worker_template: Templates,
    }

    pub struct Templates {
        pub size: Option<u32>,
        pub leader_template: Option<PodTemplate>,
        pub worker_template: PodTemplate,
    }
}

impl Templates {
    pub(crate) fn leader(&self) -> &PodTemplate {
        self.leader_template.as_ref().unwrap_or(&self.worker_template)
    }

    pub(crate) fn workers(&self) -> u32 {
        self.size.unwrap_or(1).saturating_sub(1)
    }
}

pub fn leader_worker_set(set: &LeaderWorkerSet) -> Group {
    let (metadata, templates) = (&set.metadata, &set.spec.leader_worker_template);
    let (of_leader, of_workers) = (templates.leader(), &templates.worker_template);
    let mut it = Inferred::default();
    let leader = role(LEADER, 1, of_leader, &mut it.problems);
    let mut workers = role(WORKER, templates.workers(), of_workers, &mut it.problems);

    it.terms.required = annotated_key(metadata, EXCLUSIVE, &mut it.problems);
    // With an exclusive topology, the workers are created once the leader has a node.
    if it.terms.required.is_some() || set.spec.startup_policy == "LeaderReady" {
        workers.later = later(metadata, of_workers);
    }
    if templates.leader_template.is_none()
        || kueue::share_topology(&of_leader.metadata, &of_workers.metadata)
    {
        it.terms.required = it.terms.required.or(workers.topology_key.clone());
        it.terms.preferred = workers.layout.preferred_topology.clone();
    }
    it.roles = vec![leader, workers];
    it.into_group(KIND, metadata)
}
