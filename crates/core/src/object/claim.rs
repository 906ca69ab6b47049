//! What workloads ask of devices, and what they are given.

use std::sync::Arc;

use super::{
    DeviceId, DeviceToleration, Expression, Handling, Key, Milli, Name, NodeSelector, Problem,
};
use crate::Time;

/// The API's limits on one claim.
pub const MAX_CLAIM_DEVICES: usize = 32;
pub const MAX_CLAIM_CONSUMERS: usize = 256;

/// A ResourceClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceClaim {
    pub key: Key,
    pub uid: Name,
    pub version: Name,
    pub spec: Arc<ClaimSpec>,
    /// Why we cannot allocate it. An allocation that it already has still counts.
    pub problem: Option<Problem>,
    pub allocation: Option<Arc<Allocation>>,
    pub readiness: Readiness,
    /// `reservedFor`.
    pub consumers: Vec<Consumer>,
    /// Its controller's UID.
    pub owner: Option<Name>,
    pub deleting: bool,
    /// It has the finalizer without which the controller manager never releases it.
    pub protected: bool,
    /// A scheduler made it for its owner's extended resources.
    pub extended: bool,
}

/// The state of an allocation's binding conditions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    Ready,
    Waiting,
    /// This failure condition is true.
    Failed(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Consumer {
    pub kind: ConsumerKind,
    pub name: Name,
    pub uid: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConsumerKind {
    Pod,
    Group,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    pub requests: Vec<Request>,
    pub constraints: Vec<DeviceConstraint>,
    pub configs: Vec<DeviceConfig>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub name: Name,
    /// Best first. An `exactly` request has one, with the request's own name.
    pub alternatives: Vec<Alternative>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Alternative {
    /// As results spell it: `request` or `request/subrequest`.
    pub name: Name,
    pub class: Name,
    pub selectors: Vec<Expression>,
    /// `None` is `All`.
    pub count: Option<u32>,
    pub admin: bool,
    pub tolerations: Vec<DeviceToleration>,
    pub capacity: Vec<(Name, Milli)>,
    pub derived: Vec<(Name, Expression)>,
}

impl Alternative {
    /// Whether a constraint's or configuration's list of requests covers it. An empty one does.
    pub fn is_among(&self, requests: &[Name]) -> bool {
        let parent = self.name.split_once('/').map(|(parent, _)| parent);
        requests.is_empty()
            || requests.iter().any(|name| *name == self.name || Some(&**name) == parent)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceConstraint {
    pub attribute: Name,
    /// `distinctAttribute` rather than `matchAttribute`.
    pub distinct: bool,
    pub requests: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceConfig {
    pub from_class: bool,
    pub requests: Vec<Name>,
    /// The `opaque` field as JSON.
    pub opaque: Name,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    pub grants: Vec<Grant>,
    pub nodes: NodeSelector,
    /// Not read back from the cluster.
    pub configs: Vec<DeviceConfig>,
    /// `allocationTimestamp`.
    pub since: Option<Time>,
}

impl Allocation {
    pub fn has_binding_conditions(&self) -> bool {
        let mut handlings = self.grants.iter().filter_map(|grant| grant.handling.as_ref());
        handlings.any(|handling| !handling.binding_conditions.is_empty())
    }
}

/// One device, or one share of it, given to one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub request: Name,
    pub device: DeviceId,
    /// Admin access occupies nothing.
    pub admin: bool,
    pub share: Option<Share>,
    pub tolerations: Vec<DeviceToleration>,
    pub handling: Option<Arc<Handling>>,
}

/// How much of each of a device's capacities is consumed.
pub type Share = Arc<[(Name, Milli)]>;
