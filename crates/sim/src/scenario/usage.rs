use schemars::JsonSchema;
use serde::Deserialize;
use windlass_api::Quantity;

use super::Span;

/// What one container of each pod uses: `idle` without load, rising evenly to `full`. The other
/// containers use what their template requests. Needs the scenario's `duration`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Usage {
    /// Default: the first.
    pub container: Option<String>,
    /// Default: as much as at full load.
    pub idle: Option<Used>,
    pub full: Used,
    /// From 0 to 1, one sample per `step`, repeated. Default: what the workload's traffic puts on
    /// each replica, or else 1.
    pub load: Option<Vec<f64>>,
    /// Default one hour.
    pub step: Option<Span>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Used {
    pub cpu: Quantity,
    pub memory: Quantity,
}
