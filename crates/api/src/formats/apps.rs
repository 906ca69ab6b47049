//! Deployments and StatefulSets, which give their pods a queue and are rarely gangs.

use windlass_core::object::{GangPolicy, Group, GroupKind, Membership, Policy};

use super::{member, volcano};
use crate::translate::terms::Terms;
use crate::translate::{Problems, deployment_of, group};
use crate::wire::Meta;

pub const DEPLOYMENT: GroupKind = GroupKind::Owner("Deployment");
pub const STATEFUL_SET: GroupKind = GroupKind::Owner("StatefulSet");

wire! {
    pub struct Deployment {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct StatefulSet {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct Spec {
        pub replicas: Option<u32>,
        pub pod_management_policy: String,
    }
}

/// Naming the owner makes a pod wait until we have seen it, and so its queue.
pub(crate) fn claim(pod: &Meta) -> Option<Membership> {
    if let Some(name) = deployment_of(pod) {
        return Some(member(DEPLOYMENT, name, "", None));
    }
    let owner = pod.controller().filter(|owner| owner.is("apps/v1", "StatefulSet"))?;
    Some(member(STATEFUL_SET, &owner.name, "", None))
}

pub fn deployment(it: &Deployment) -> Group {
    owner(DEPLOYMENT, &it.metadata, it.spec.replicas.unwrap_or(1))
}

pub fn stateful_set(it: &StatefulSet) -> Group {
    let is_parallel = it.spec.pod_management_policy == "Parallel";
    owner(STATEFUL_SET, &it.metadata, it.spec.replicas.filter(|_| is_parallel).unwrap_or(1))
}

/// `at_once` is how many pods it creates before any of them has started.
pub(crate) fn owner(kind: GroupKind, metadata: &Meta, at_once: u32) -> Group {
    let mut problems = Problems::default();
    let terms = Terms::of(metadata, &mut problems);
    let policy = match volcano::owner_minimum(metadata).map(|min| min.min(at_once)) {
        Some(min @ 2..) => Policy::Gang(GangPolicy { size: u32::MAX, ..terms.gang(min, vec![]) }),
        _ => Policy::Independent,
    };
    group(kind, metadata, &terms, policy, problems)
}
