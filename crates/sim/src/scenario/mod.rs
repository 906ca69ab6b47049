//! The Scenario document: what manifests cannot say. Its doc comments become the JSON Schema.

mod cloud;
mod span;
mod traffic;
mod usage;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_api::crd::API_VERSION;

pub use cloud::{AfterReclaim, ClusterAutoscaler, Level, NodeGroupRule, Reclaim};
pub use span::{RandomSpan, Span};
pub use traffic::{Signal, Traffic};
pub use usage::{Usage, Used};

/// What manifests cannot say about a simulated cluster: durations, arrivals, copies, traffic,
/// prices and failures.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scenario {
    #[schemars(extend("const" = API_VERSION))]
    pub api_version: String,
    #[schemars(extend("const" = "Scenario"))]
    pub kind: String,
    pub metadata: Option<Metadata>,
    pub spec: Option<Spec>,
}

/// Open to other fields, because Helm and Kustomize add their own.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Metadata {
    /// The title of the results.
    pub name: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Spec {
    /// Shown under the title of the report.
    pub description: Option<String>,
    /// The same seed gives the same run.
    pub seed: u64,
    /// When the run ends. Without it, the run ends once nothing is left to happen.
    pub duration: Option<Span>,
    /// Where several entries match one node, later ones override field by field.
    pub nodes: Vec<NodeRule>,
    /// Where several entries match one NodeGroup, later ones override field by field.
    pub node_groups: Vec<NodeGroupRule>,
    pub cluster_autoscaler: ClusterAutoscaler,
    /// Where several entries match one workload, later ones override field by field.
    pub workloads: Vec<WorkloadRule>,
    pub failures: Vec<Failure>,
    pub device_faults: Vec<DeviceFault>,
    pub delays: Delays,
    /// The share of the scheduler's requests that fail. Half of those take effect all the same.
    #[schemars(range(min = 0.0, max = 0.9))]
    pub api_error_rate: f64,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeRule {
    /// A Node among the manifests. `*` matches any text.
    pub name: String,
    /// Replaces the node by this many, named `<name>-0` and up.
    pub copies: Option<u32>,
    /// Labels to give the copies, each with the number of nodes that share a value.
    pub domains: Option<BTreeMap<String, NonZeroU32>>,
    /// What one node costs per hour.
    #[schemars(range(min = 0.0))]
    pub hourly_price: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkloadRule {
    /// A workload or Pod among the manifests, as `name` or `namespace/name`. `*` matches any text.
    pub name: String,
    /// When it appears, or its first copy or trace row does. Overrides `creationTimestamp`.
    pub at: Option<Span>,
    /// Replaces it by this many, named `<name>-0` and up.
    pub copies: Option<u32>,
    /// The time from one copy to the next. Without it, all appear at once.
    pub every: Option<RandomSpan>,
    /// Replaces a Job by one copy for each row. Columns: `arrival`, and optionally `name`,
    /// `runtime`, `pods`, `gpus`, `cpu` and `memory`.
    pub trace: Option<Trace>,
    /// How much work each pod of a Job, or a Pod, has to do. Drawn once per copy.
    pub runtime: Option<RandomSpan>,
    /// How often work is saved. Without it, an interrupted pod starts over.
    pub checkpoint_every: Option<Span>,
    /// The demand on a Deployment or StatefulSet. Without a scaler, its replicas follow at once.
    pub traffic: Option<Traffic>,
    /// The CPU and memory that a workload's pods use, which a VerticalPodAutoscaler sizes them by.
    pub usage: Option<Usage>,
}

/// A CSV file with a header.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Trace {
    /// Relative to the scenario's file.
    pub file: PathBuf,
    /// The file's own names for columns, such as `arrival: submit_time`.
    #[serde(default)]
    pub columns: BTreeMap<String, String>,
    /// Whether 01/02/2027 is in February. Needed only if the file does not show it.
    pub day_first: Option<bool>,
}

/// Nodes go down with their pods. They are paid for all the same.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Failure {
    /// Node names, after copying. `*` matches any text.
    pub nodes: String,
    /// All of them fail at this time.
    pub at: Option<Span>,
    /// One of them, picked at random, fails this often. Needs the scenario's `duration`.
    pub every: Option<RandomSpan>,
    /// How long a node stays down. Without it, for good.
    #[serde(rename = "for")]
    pub outage: Option<RandomSpan>,
}

/// Devices of ResourceSlices are in a bad state for a while. GPUs are paid for all the same.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeviceFault {
    /// Pool names, after copying. `*` matches any text.
    pub pools: String,
    /// Device names within those pools. Default `*`.
    pub devices: Option<String>,
    pub state: DeviceState,
    /// All of them enter the state at this time.
    pub at: Option<Span>,
    /// One of them, picked at random, enters it this often. Needs the scenario's `duration`.
    pub every: Option<RandomSpan>,
    /// How long the state lasts. Without it, for good.
    #[serde(rename = "for")]
    pub length: Option<RandomSpan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
pub enum DeviceState {
    /// Pods that have it say so, and do no work. At the end, an operator clears its quarantine.
    Unhealthy,
    /// Left out of its slice. A pool with no device left has no slices.
    Absent,
    /// Its binding conditions do not come true.
    NotReady,
    /// Its first binding failure condition comes true.
    Failing,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Delays {
    /// One request of the scheduler. Default 10ms.
    pub api: Span,
    /// From binding to running. Default 10s.
    pub pod_start: Span,
    /// From eviction or deletion until the pod is gone. Default 5s.
    pub pod_stop: Span,
    /// Provisioning or binding a volume. Default 10s.
    pub volume: Span,
    /// From allocating a device until its binding conditions are settled. Default 10s.
    pub device: Span,
}

impl Default for Delays {
    fn default() -> Self {
        Self {
            api: Span::from_millis(10),
            pod_start: Span::from_secs(10),
            pod_stop: Span::from_secs(5),
            volume: Span::from_secs(10),
            device: Span::from_secs(10),
        }
    }
}

impl NodeRule {
    pub(crate) fn overridden_by(self, later: &Self) -> Self {
        let later = later.clone();
        Self {
            name: later.name,
            copies: later.copies.or(self.copies),
            domains: later.domains.or(self.domains),
            hourly_price: later.hourly_price.or(self.hourly_price),
        }
    }
}

impl WorkloadRule {
    pub(crate) fn overridden_by(self, later: &Self) -> Self {
        let later = later.clone();
        Self {
            name: later.name,
            at: later.at.or(self.at),
            copies: later.copies.or(self.copies),
            every: later.every.or(self.every),
            trace: later.trace.or(self.trace),
            runtime: later.runtime.or(self.runtime),
            checkpoint_every: later.checkpoint_every.or(self.checkpoint_every),
            traffic: later.traffic.or(self.traffic),
            usage: later.usage.or(self.usage),
        }
    }
}
