//! KubeRay's RayCluster, which is also what a RayJob and a RayService make.

use windlass_core::object::{GangPolicy, Group, GroupKind, Name, Policy};

use super::{Format, Inferred, member, role};
use crate::wire::{Meta, PodTemplate};

pub const KIND: GroupKind = GroupKind::Owner("RayCluster");

pub(crate) const CLUSTER: &str = "ray.io/cluster";
pub(crate) const GROUP: &str = "ray.io/group";
pub(crate) const HEAD_GROUP: &str = "headgroup";

pub(super) const FORMAT: Format = Format {
    claim: |pod, _| {
        let (name, group) = (pod.label(CLUSTER)?, pod.label(GROUP)?);
        // The Job that cleans up after a cluster has its labels too.
        let is_cleanup = pod.controller().is_some_and(|owner| owner.is("batch/v1", "Job"));
        (!is_cleanup).then(|| member(KIND, name, "", Some(group)))
    },
    ..Format::SILENT
};

wire! {
    pub struct RayCluster {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct Spec {
        pub suspend: bool,
        pub enable_in_tree_autoscaling: bool,
        pub head_group_spec: WorkerGroup,
        pub worker_group_specs: Vec<WorkerGroup>,
    }

    pub struct WorkerGroup {
        pub group_name: Name,
        pub replicas: u32,
        pub min_replicas: u32,
        pub max_replicas: Option<u32>,
        pub num_of_hosts: Option<u32>,
        pub suspend: bool,
        pub template: PodTemplate,
    }
}

impl WorkerGroup {
    fn pods_of(&self, replicas: u32) -> u32 {
        let replicas = replicas.min(self.max_replicas.unwrap_or(u32::MAX));
        if self.suspend { 0 } else { replicas.saturating_mul(self.num_of_hosts.unwrap_or(1)) }
    }

    pub(crate) fn pods(&self) -> u32 {
        self.pods_of(self.replicas.max(self.min_replicas))
    }
}

pub fn ray_cluster(cluster: &RayCluster) -> Group {
    let spec = &cluster.spec;
    let mut it = Inferred::default();
    it.roles.push(role(HEAD_GROUP, 1, &spec.head_group_spec.template, &mut it.problems));
    for workers in &spec.worker_group_specs {
        // Ray's autoscaler sets `replicas`, and can use any part of what it asks for.
        let min_count = match workers.min_replicas {
            0 if !spec.enable_in_tree_autoscaling => workers.pods(),
            least => workers.pods_of(least),
        };
        it.roles.push(role(&workers.group_name, min_count, &workers.template, &mut it.problems));
    }
    let mut group = it.into_group(KIND, &cluster.metadata);
    if let Policy::Gang(GangPolicy { size, .. }) = &mut group.policy {
        *size = spec.worker_group_specs.iter().map(WorkerGroup::pods).fold(1, u32::saturating_add);
    }
    group
}
