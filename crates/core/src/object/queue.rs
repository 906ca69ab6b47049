use std::time::Duration;

use super::{Key, Name, Selector};
use crate::Time;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    pub name: Name,
    pub uid: Name,
    pub terms: QueueTerms,
    /// As stored on the object. A new leader takes past usage from it.
    pub status: QueueStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueueTerms {
    pub parent: Option<Name>,
    /// `None` admits every namespace that its ancestors admit.
    pub allowed_namespaces: Option<Vec<Name>>,
    /// Other names for it, each within one namespace, as Kueue's LocalQueues are.
    pub aliases: Vec<Key>,
    pub allowances: Vec<Allowance>,
    /// Its part of what is left after quotas, among siblings of one priority.
    pub weight: f64,
    pub priority: i32,
    /// Which of other queues' pods its work may displace to get its share.
    pub reclaim: Reclaim,
    /// Whether its work may displace its own pods of lower priority.
    pub preempt: bool,
    /// Shields its pods for this long after they start. `None` takes the parent's.
    pub min_runtime: Option<Duration>,
    pub state: QueueState,
    /// Why the object could not be read. Such a queue starts nothing.
    pub problem: Option<Name>,
}

impl Default for QueueTerms {
    fn default() -> Self {
        Self {
            parent: None,
            allowed_namespaces: None,
            aliases: Vec::new(),
            allowances: Vec::new(),
            weight: 1.0,
            priority: 0,
            reclaim: Reclaim::Any,
            preempt: true,
            min_runtime: None,
            state: QueueState::Open,
            problem: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reclaim {
    Never,
    LowerPriority,
    Any,
}

/// The strictest state of a queue and its ancestors applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueueState {
    #[default]
    Open,
    /// Starts nothing new.
    Hold,
    /// Also evicts what runs.
    Drain,
}

/// The node labels that name a GPU's model.
pub const MODEL_LABELS: [&str; 5] = [
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
];

/// What queues count: a resource, or one model of a GPU resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Measure {
    pub resource: Name,
    pub model: Option<Name>,
}

/// Amounts are as in [`super::Resources`], but GPUs are in thousandths too.
#[derive(Clone, Debug, PartialEq)]
pub struct Allowance {
    pub measure: Measure,
    /// Never lent.
    pub reserved: i64,
    /// Lent while unused, and reclaimed on demand.
    pub quota: i64,
    pub limit: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueStatus {
    /// Why it starts nothing: it is malformed, in a cycle, or its parent is missing.
    pub problem: Option<Name>,
    pub usage: Vec<Usage>,
    /// When `usage` was true.
    pub as_of: Time,
}

/// Of a queue and all below it, in the units of [`Allowance`].
#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    pub measure: Measure,
    pub used: i64,
    pub waiting: i64,
    pub fair_share: i64,
    /// The average of `used`, with the past fading by half each day.
    pub past: i64,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DisruptionBudget {
    pub key: Key,
    pub selector: Selector,
    /// `status.disruptionsAllowed`; zero while the status is behind the spec.
    pub allowed: u32,
}
