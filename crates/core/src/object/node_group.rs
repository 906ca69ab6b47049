//! Node groups, what their providers report, and the limits on all of them together.

use std::time::Duration;

use super::{CapacityType, DeviceSlice, Key, Labels, Name, Resources, Selector, Shape, Taint};
use crate::Time;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeGroup {
    pub name: Name,
    pub uid: Name,
    pub version: Name,
    pub terms: NodeGroupTerms,
    /// Why it is invalid, naming the field. Then none of its nodes is touched.
    pub problem: Option<Name>,
    pub status: NodeGroupStatus,
}

/// Each `None` leaves the choice to the engine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeGroupTerms {
    pub min_nodes: u32,
    pub max_nodes: u32,
    /// Empty nodes that are kept warm.
    pub spare_nodes: u32,
    pub hourly_price: f64,
    /// Else as its template's labels say.
    pub capacity: Option<CapacityType>,
    /// What is empty here comes from the provider or from a live node.
    pub template: NodeTemplate,
    /// Nodes that belong to it, beside those that its provider lists.
    pub selector: Option<Selector>,
    pub idle_delay: Option<Duration>,
    /// A node that uses less than this part of itself may be emptied. Zero: only empty nodes go.
    pub idle_threshold: Option<f64>,
    /// How long a machine may take to become useful.
    pub boot_limit: Option<Duration>,
    /// How long its machines last.
    pub lifetime: Option<Duration>,
    /// How long before a reclaim a notice comes, for notices that give no time.
    pub notice: Option<Duration>,
    pub paused: bool,
    /// Another autoscaler removes its nodes, so we only grow it.
    pub grows_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeTemplate {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// Their names, pools and reach are replaced for each node.
    pub slices: Vec<DeviceSlice>,
}

/// Stored whole, and read back by a successor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeGroupStatus {
    pub ready: u32,
    pub booting: u32,
    pub leaving: u32,
    pub hourly_cost: f64,
    /// Since the group was created.
    pub reclaims: u32,
    /// From an order to a useful node, as learned.
    pub startup: Option<Duration>,
    pub appetite: Appetite,
    /// Those whose machines have not all come yet. The last may not be accepted yet.
    pub orders: Vec<Order>,
    /// The group's own `problem`.
    pub problem: Option<Name>,
    /// Why it cannot grow now.
    pub hindrance: Option<Hindrance>,
    pub setback: Option<Setback>,
    /// Why the provider last failed to remove a machine, until it removes one.
    pub refusal: Option<Fault>,
    /// Learned from its nodes, without slices.
    pub template: Option<NodeTemplate>,
    /// Only of machines with an age limit.
    pub boots: Vec<Boot>,
    /// These two are for readers that cannot ask the provider. The template is without slices.
    pub nodes: Vec<Name>,
    pub provider_template: Option<NodeTemplate>,
}

/// How work has lately drawn on a group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Appetite {
    /// When the nodes in use rose, and by how many. Oldest first.
    pub draws: Vec<(Time, u32)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hindrance {
    /// One word in the style of a condition's reason, such as `AtMaximum` or `StockOut`.
    pub reason: Name,
    pub message: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// The same for each attempt, and for no other order.
    pub key: Name,
    pub count: u32,
    /// The provider's size once it is accepted. A provider that is there already does nothing.
    pub size: u32,
    /// It is for one gang, so a part is of no use.
    pub atomic: bool,
    pub placed: Time,
    pub accepted: bool,
    /// The gangs that it is for.
    pub gangs: Vec<Key>,
}

/// The group is not grown until then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setback {
    pub fault: Fault,
    pub until: Time,
    /// In a row.
    pub failures: u32,
}

/// A Node can outlive its machine, so its own age is not the machine's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boot {
    pub node: Name,
    pub id: Name,
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// The provider's own.
    pub words: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    StockOut,
    Quota,
    Misconfigured,
    /// The provider does not answer, or keeps throttling.
    Unreachable,
    /// A machine did not become a useful node in time.
    NeverJoined,
}

impl FaultKind {
    pub const ALL: [Self; 5] =
        [Self::StockOut, Self::Quota, Self::Misconfigured, Self::Unreachable, Self::NeverJoined];

    pub fn name(self) -> &'static str {
        match self {
            Self::StockOut => "StockOut",
            Self::Quota => "QuotaExceeded",
            Self::Misconfigured => "Misconfigured",
            Self::Unreachable => "ProviderUnreachable",
            Self::NeverJoined => "NeverJoined",
        }
    }
}

/// What a provider has of one group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stock {
    /// What it is aiming at: with queued requests, without machines that are being deleted.
    pub size: u32,
    pub instances: Vec<Instance>,
    /// Its latest failure to create a machine, and when that was.
    pub fault: Option<(Time, Fault)>,
    pub template: Option<NodeTemplate>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// What it is removed by. It never changes.
    pub id: Name,
    /// Its Node's `spec.providerID`, once that is known.
    pub provider_id: Option<Name>,
    /// Its Node's name, where the provider knows it.
    pub node: Option<Name>,
    pub state: InstanceState,
    pub created: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum InstanceState {
    /// Also while the provider recreates it.
    Creating,
    #[default]
    Running,
    Deleting,
    Failed(Fault),
}

/// Limits on all groups together. Of several, the strictest holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePolicy {
    pub name: Name,
    /// Of the whole cluster, in groups or not.
    pub max_nodes: Option<u32>,
    pub max_hourly_spend: Option<f64>,
    /// Nothing is bought or released. Reclaim notices are still acted on.
    pub paused: bool,
    /// The part of a group's nodes whose pods may be moved at once. Zero forbids it.
    pub disruption_percent: Option<u32>,
    /// What a GPU-hour of lost work costs. Else what it would cost to buy.
    pub lost_gpu_hour_price: Option<f64>,
}

/// What it runs on every node that suits it, which a new node must have room for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonSet {
    pub key: Key,
    pub shape: Shape,
}
