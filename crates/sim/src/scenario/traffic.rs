use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Span, Trace};

/// Either `demand` or `trace`. Each sample holds until the next.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Traffic {
    /// The demand that one replica serves. Default 1.
    pub per_replica: Option<f64>,
    /// Requests that would run at once. One sample per `step`, repeated until the scenario's
    /// `duration` if it has one.
    pub demand: Option<Vec<f64>>,
    /// Default one hour.
    pub step: Option<Span>,
    /// Demand moves evenly from each sample of `demand` to the next, a minute at a time.
    #[serde(default)]
    pub smooth: bool,
    /// Columns: `time` and `demand`.
    pub trace: Option<Trace>,
    /// How long a replica loads its model, on top of `delays.podStart`. Default 0.
    pub load_time: Option<Span>,
    /// How long one request runs. Default 1s, at which demand is also requests per second.
    pub request_time: Option<Span>,
    /// How long a request waits before it gives up. Default 30s.
    pub timeout: Option<Span>,
    /// What the scaler's metrics measure, by name. A metric that is left out measures `demand`.
    #[serde(default)]
    pub metrics: BTreeMap<String, Signal>,
}

/// A Pods metric gets each ready replica's share of a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Signal {
    /// What is offered, whether or not it is served.
    Demand,
    /// Requests that are being served.
    Running,
    /// Requests that wait.
    Queued,
    /// Running plus queued.
    Requests,
    /// The seconds that a request waits and runs.
    Latency,
    /// The percentage of the ready replicas' capacity that is in use.
    Utilization,
}
