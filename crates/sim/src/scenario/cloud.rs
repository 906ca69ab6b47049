//! The provider's side of NodeGroups, and the model of Cluster Autoscaler.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{RandomSpan, Span, Trace};

/// How a NodeGroup's provider behaves, whichever it names.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeGroupRule {
    /// A NodeGroup among the manifests. `*` matches any text.
    pub name: String,
    /// From the order until the Node is Ready. Default 5m.
    pub startup: Option<RandomSpan>,
    /// From Ready until its GPUs and slices register. Default 1m.
    pub devices_after: Option<RandomSpan>,
    /// How many machines the group can have. When it falls, spot machines are reclaimed.
    pub stock: Option<Vec<Level>>,
    /// The same from a file. Columns: `time` and `machines`.
    pub stock_trace: Option<Trace>,
    /// How many machines the account may have in the group. It reclaims none.
    pub quota: Option<Vec<Level>>,
    /// An order that cannot be met is accepted, and its fault shows only this much later.
    pub faults_after: Option<Span>,
    /// Whether a gang's order is delivered whole or not at all. Default true.
    pub atomic: Option<bool>,
    /// The share of machines that are paid for and never become nodes.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub never_join: Option<f64>,
    pub reclaims: Option<Vec<Reclaim>>,
    /// How long before a reclaim it is announced; 0 for never. Default: the NodeGroup's, else 30s.
    pub notice: Option<Span>,
    /// Default: `Recreate` for Preemptible groups, else `Shrink`.
    pub after_reclaim: Option<AfterReclaim>,
}

/// It holds until the next. Before the first there is no limit.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Level {
    /// Default: the start.
    pub at: Option<Span>,
    pub machines: u32,
}

/// Machines, picked at random, get their notice.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reclaim {
    pub at: Option<Span>,
    /// Needs the scenario's `duration`.
    pub every: Option<RandomSpan>,
    /// Default 1.
    pub machines: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum AfterReclaim {
    /// The Node is deleted, and the group is one smaller.
    Shrink,
    /// The Node is deleted, and the provider makes another machine by itself.
    Replace,
    /// The Node stays with its pods Failed, and the provider starts a new machine behind it.
    Recreate,
}

/// The settings of the model that `--compare` runs. The defaults are Cluster Autoscaler's.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClusterAutoscaler {
    /// Work waits half of this on average. Default 10s.
    pub scan_interval: Span,
    /// How old a pod must be before a node is bought for it. Default 30s, as for GPU pods.
    pub new_pod_delay: Span,
    /// How long a node must be unneeded. Default 10m.
    pub unneeded_time: Span,
    /// No node is released for this long after a purchase. Default 10m.
    pub delay_after_add: Span,
    /// A node that uses less than this part of itself may be emptied. Default 0.5.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub utilization_threshold: f64,
}

impl Default for ClusterAutoscaler {
    fn default() -> Self {
        Self {
            scan_interval: Span::from_secs(10),
            new_pod_delay: Span::from_secs(30),
            unneeded_time: Span::from_secs(600),
            delay_after_add: Span::from_secs(600),
            utilization_threshold: 0.5,
        }
    }
}

impl NodeGroupRule {
    pub(crate) fn overridden_by(self, later: &Self) -> Self {
        let later = later.clone();
        Self {
            name: later.name,
            startup: later.startup.or(self.startup),
            devices_after: later.devices_after.or(self.devices_after),
            stock: later.stock.or(self.stock),
            stock_trace: later.stock_trace.or(self.stock_trace),
            quota: later.quota.or(self.quota),
            faults_after: later.faults_after.or(self.faults_after),
            atomic: later.atomic.or(self.atomic),
            never_join: later.never_join.or(self.never_join),
            reclaims: later.reclaims.or(self.reclaims),
            notice: later.notice.or(self.notice),
            after_reclaim: later.after_reclaim.or(self.after_reclaim),
        }
    }
}
