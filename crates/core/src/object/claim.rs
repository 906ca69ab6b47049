//! What workloads ask of devices, and what they are given.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    CPU, DeviceId, DeviceToleration, Expression, Handling, Key, Milli, Name, NodeSelector, Problem,
    Resources,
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
    /// The name of its owner, if a scheduler made it for that pod's extended resources.
    pub extended_for: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodClaims {
    /// Without those for which the controller manager has said that no claim is needed.
    pub entries: Vec<PodClaim>,
    /// The claim for its extended resources that its status names.
    pub extended: Option<Name>,
    /// For each pod-level request, what its containers leave of it.
    pub headroom: Vec<(Name, i64)>,
}

/// An entry of a pod's or a PodGroup's `resourceClaims`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodClaim {
    pub entry: Name,
    pub template: Option<Name>,
    /// `None` until a claim has been made from the template.
    pub claim: Option<Name>,
    /// How many containers refer to it.
    pub containers: u32,
}

impl PodClaim {
    pub fn is_same_entry(&self, other: &Self) -> bool {
        (&self.entry, &self.template) == (&other.entry, &other.template)
            && (self.template.is_some() || self.claim == other.claim)
    }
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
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

    pub fn takes_the_same(&self, other: &Self) -> bool {
        self.grants.len() == other.grants.len()
            && (self.grants.iter().zip(&other.grants))
                .all(|(a, b)| (&a.device, a.admin, &a.share) == (&b.device, b.admin, &b.share))
    }

    /// Deals grants that are named after their classes out to a claim's real requests.
    pub(crate) fn share_out(&mut self, spec: &ClaimSpec) {
        let requests = || spec.requests.iter().flat_map(|request| &request.alternatives);
        let mut undealt: Vec<&mut Grant> = self.grants.iter_mut().collect();
        for request in requests() {
            let of_class = undealt.extract_if(.., |grant| grant.request == request.class);
            for grant in of_class.take(request.count.unwrap_or(0) as usize) {
                grant.request = request.name.clone();
            }
        }
        for config in &mut self.configs {
            let named = requests().filter(|request| config.requests.contains(&request.class));
            config.requests = named.map(|request| request.name.clone()).collect();
        }
    }
}

/// What one claim's devices take from their node's ordinary resources, by resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeCharges(pub BTreeMap<Name, Charged>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Charged {
    pub mapped: Milli,
    pub per_pod: Milli,
    pub per_container: Milli,
}

impl NodeCharges {
    /// Of a pod's claims, each with the number of containers that refer to it.
    pub fn total(claims: impl Iterator<Item = (Self, u32)>) -> Resources {
        let mut totals: BTreeMap<Name, Milli> = BTreeMap::new();
        for (charges, containers) in claims {
            for (resource, Charged { mapped, per_pod, per_container }) in charges.0 {
                *totals.entry(resource).or_default() +=
                    mapped + per_pod + per_container * Milli::from(containers);
            }
        }
        let totals = totals.into_iter().map(|(resource, milli)| {
            let amount = if &*resource == CPU { milli } else { (milli + 999) / 1000 };
            (resource, i64::try_from(amount).unwrap_or(i64::MAX))
        });
        totals.collect()
    }
}

/// One device, or one share of it, given to one request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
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
