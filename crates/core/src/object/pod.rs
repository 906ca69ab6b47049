use std::net::IpAddr;
use std::time::Duration;

use super::{
    Key, Labels, Membership, Name, NodeSelector, NodeTerm, PodVolume, Resources, Selector,
    Toleration,
};
use crate::Time;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub key: Key,
    pub uid: Name,
    /// `resourceVersion`, handed back as a precondition of status writes.
    pub version: Name,
    pub created: Time,
    pub labels: Labels,
    /// Its `schedulerName` is one that we serve.
    pub ours: bool,
    pub priority: i32,
    pub shape: Shape,
    /// Why we cannot schedule it: a bad gang annotation, or a hard constraint that we cannot
    /// evaluate. If it is bound, it still counts with as much of its shape as could be read.
    pub problem: Option<Problem>,
    pub membership: Option<Membership>,
    pub owner: Option<Owner>,
    pub node: Option<Name>,
    pub nominated_node: Option<Name>,
    pub phase: Phase,
    pub gated: bool,
    pub terminating: bool,
    /// A mirror or DaemonSet pod, or one with a do-not-disrupt annotation.
    pub protected: bool,
    /// The message of its `PodScheduled=False` condition.
    pub reported: Option<Name>,
    pub standing: Standing,
    pub health: Vec<super::HealthReport>,
    pub mooring: super::Mooring,
}

/// What a pod may take from others, and what may be done to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// From its own labels. Else its group's or its owner's applies.
    pub queue: Option<Name>,
    /// The queue that we stored when binding it, which no label changes.
    pub charged_to: Option<Name>,
    /// A system that the administrator trusts has charged its quota, so it only borrows.
    pub admitted_elsewhere: bool,
    /// `preemptionPolicy: Never`.
    pub never_preempts: bool,
    /// It may run only within its queue's quota, and is never a victim.
    pub not_preemptible: bool,
    /// A mirror or DaemonSet pod, which is never a victim.
    pub part_of_node: bool,
    /// It has opted in to defragmentation.
    pub movable: bool,
    /// Its controller keeps it running for ever, as a Deployment does.
    pub service: bool,
    pub max_duration: Option<Duration>,
    /// When it was bound or, failing that, started.
    pub started: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    Invalid(Name),
    Unsupported(Name),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    /// `finished` is when its last container ended, if known.
    Succeeded {
        finished: Option<Time>,
    },
    Failed,
}

impl Phase {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Succeeded { .. } | Self::Failed)
    }
}

/// The pod's controller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub uid: Name,
    /// Kind and name, such as `Job/train`. A Deployment's ReplicaSets share one.
    pub workload: Name,
    /// The hash of the pod template, which differs between members during a rollout.
    pub revision: Option<Name>,
}

/// Everything that a pod asks of its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The effective request, without the pod's own slot.
    pub requests: Resources,
    pub ports: Vec<HostPort>,
    pub nodes: NodeRules,
    pub neighbours: NeighbourRules,
    pub volumes: Vec<PodVolume>,
    pub claims: Option<Box<super::PodClaims>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// `None` is `0.0.0.0`.
    pub address: Option<IpAddr>,
    pub protocol: Protocol,
    pub port: u16,
}

impl HostPort {
    pub fn clashes(&self, other: &Self) -> bool {
        (self.port, self.protocol) == (other.port, other.protocol)
            && self.address.zip(other.address).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

/// Rules that depend on the node alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    /// `nodeSelector`.
    pub selector: Selector,
    pub affinity: NodeSelector,
    pub preferred: Vec<Weighted<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
    /// What the node must list among its declared features.
    pub features: Vec<Name>,
    pub tenure: super::Tenure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Weighted<T> {
    /// From 1 to 100.
    pub weight: u8,
    pub term: T,
}

/// Rules that depend on where other pods are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NeighbourRules {
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub preferred_affinity: Vec<Weighted<PodTerm>>,
    pub preferred_anti_affinity: Vec<Weighted<PodTerm>>,
    pub spread: Vec<Spread>,
}

/// Matches pods in a listed namespace or in one that `namespace_selector` matches.
/// The default namespace and `matchLabelKeys` are already merged in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSelector {
    pub labels: Selector,
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub pods: PodSelector,
    pub topology_key: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// Upstream counts no pod for an empty selector: translate it with [`Selector::nothing`].
    pub term: PodTerm,
    /// `DoNotSchedule` rather than `ScheduleAnyway`.
    pub required: bool,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honour_affinity: bool,
    pub honour_taints: bool,
}
