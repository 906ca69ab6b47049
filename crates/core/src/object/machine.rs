//! The machine behind a node: how it is paid for, and how long it will last.

use std::time::Duration;

use super::{Key, Labels, Name, Pod, Selector};
use crate::Time;

/// On a node that we are emptying, with a [`Departure`] as its value.
pub const LEAVING_TAINT: &str = "windlass.dev/leaving";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// The labels by which GKE, EKS, Karpenter and AKS mark nodes that can be taken back.
pub const SPOT_LABELS: [(&str, &str, CapacityType); 8] = [
    ("cloud.google.com/gke-preemptible", "true", CapacityType::Preemptible),
    ("cloud.google.com/gke-provisioning", "preemptible", CapacityType::Preemptible),
    ("cloud.google.com/gke-spot", "true", CapacityType::Spot),
    ("cloud.google.com/gke-provisioning", "spot", CapacityType::Spot),
    ("eks.amazonaws.com/capacityType", "SPOT", CapacityType::Spot),
    ("karpenter.sh/capacity-type", "spot", CapacityType::Spot),
    ("kubernetes.azure.com/scalesetpriority", "spot", CapacityType::Spot),
    ("kubernetes.azure.com/priority", "spot", CapacityType::Spot),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CapacityType {
    /// Paid for whether it runs or not.
    Reserved,
    #[default]
    OnDemand,
    Spot,
    /// Spot that also ends after a day.
    Preemptible,
}

impl CapacityType {
    pub fn of(labels: &Labels) -> Self {
        let mut marks = SPOT_LABELS.iter();
        let mark = marks.find(|(key, value, _)| labels.get(key).is_some_and(|it| &**it == *value));
        mark.map_or(Self::OnDemand, |(.., capacity)| *capacity)
    }

    pub fn can_be_reclaimed(self) -> bool {
        matches!(self, Self::Spot | Self::Preemptible)
    }

    pub fn lifetime(self) -> Option<Duration> {
        (self == Self::Preemptible).then_some(Duration::from_secs(24 * 3600))
    }
}

/// What a Node object says of its machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// The Node's.
    pub uid: Name,
    pub provider_id: Name,
    pub boot_id: Name,
    pub created: Time,
    /// When its Ready condition last became true, while it is.
    pub ready_since: Option<Time>,
    /// It has a start-up taint.
    pub starting: bool,
    /// It is labelled as a GPU node, and no plugin offers any.
    pub lacks_gpus: bool,
    /// An annotation forbids removing it, or it is Karpenter's.
    pub protected: bool,
    pub warning: Option<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warning {
    /// The cloud thinks a reclaim likely.
    Risk,
    /// It will be taken back, at this time if the notice says.
    Reclaim(Option<Time>),
    /// Its kubelet is stopping the pods.
    ShuttingDown,
}

/// What the engine adds to a node. Drivers leave it at its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outlook {
    pub closed: Option<Closure>,
    pub capacity: CapacityType,
    /// When its machine reaches its age limit.
    pub ends: Option<Time>,
    /// Emptying it would save money.
    pub elastic: bool,
    /// It is a template, or a machine that is on its way.
    pub future: bool,
}

/// Why a node takes no pod, whatever the pod tolerates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Closure {
    Booting,
    Leaving,
}

/// Why a node is being emptied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// Its pods, if any, fit on other nodes.
    Unneeded,
    /// For a cheaper node.
    Replaced,
    /// It is near its age limit, or its cloud thinks a reclaim likely.
    Expiring,
    Reclaimed,
}

impl Departure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unneeded => "unneeded",
            Self::Replaced => "replaced",
            Self::Expiring => "expiring",
            Self::Reclaimed => "reclaimed",
        }
    }
}

/// What the engine adds to a pod's node rules for one attempt. Drivers leave it at its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tenure {
    /// When its work will have ended.
    pub until: Option<Time>,
    /// A node that ends before then is forbidden, rather than avoided.
    pub must_last: bool,
    pub prefers_spot: bool,
    pub shuns_spot: bool,
}

/// What happens to a pod when its node goes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mooring {
    /// `safe-to-evict: "true"`.
    pub safe_to_evict: bool,
    /// It has a hostPath, an ephemeral volume or a disk-backed emptyDir that is not marked as safe.
    pub local_data: bool,
    /// `terminationGracePeriodSeconds`, or what its deletion gave in place of that.
    pub grace: Duration,
    /// Its `reclaim-at` annotation.
    pub reclaim_at: Option<Time>,
    pub spot: Option<SpotPolicy>,
    /// The default scheduler has found no node for it.
    pub unschedulable: bool,
    /// A node shutdown left it Failed, and its owner has counted it.
    pub is_remnant: bool,
}

/// Of the pod's workload: its replicas prefer spot nodes and spread over zones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpotPolicy {
    pub on_demand_minimum: u32,
    /// Room is kept for this many further replicas.
    pub spare: u32,
}

/// A workload will soon have more pods, so nodes are bought and kept for them. It replaces the
/// last one of that key, and lapses after [`Expectation::LASTS`].
#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    /// The scaler's.
    pub key: Key,
    /// Its pods, within that namespace.
    pub selector: Selector,
    /// How many it will have in all. Zero withdraws the expectation.
    pub pods: u32,
    /// What they look like, for when none exists.
    pub template: Option<Box<Pod>>,
}

impl Expectation {
    pub const LASTS: Duration = Duration::from_secs(600);
}
