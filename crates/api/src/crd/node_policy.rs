//! The NodePolicy kind. Comments on its fields are what `kubectl explain` shows.

use schemars::JsonSchema;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use windlass_core::object as model;

use super::{Column, Price};
use crate::wire::{Meta, or_default};

pub(super) const COLUMNS: &[Column] = &[
    ("Paused", "boolean", ".spec.paused"),
    ("Max-Nodes", "integer", ".spec.maxNodes"),
    ("Max-Hourly-Spend", "string", ".spec.maxHourlySpend"),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodePolicy {
    api_version: String,
    kind: String,
    pub metadata: Meta,
    #[serde(deserialize_with = "or_default")]
    pub spec: NodePolicySpec,
    status: IgnoredAny,
}

/// Limits on all node groups together. Of several policies, the strictest holds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodePolicySpec {
    /// Nothing is bought that would take the cluster above this many nodes, in groups or not.
    #[schemars(range(max = 1_000_000))]
    pub max_nodes: Option<u32>,
    /// Nothing is bought that would take the groups' hourly prices together above this.
    pub max_hourly_spend: Option<Price>,
    /// Nothing is bought or released. Reclaim notices are still acted on.
    pub paused: Option<bool>,
    /// The part of a group's nodes whose pods may be moved at once. 0 lets only empty nodes go.
    #[serde(default, deserialize_with = "percent")]
    #[schemars(range(max = 100))]
    pub disruption_percent: Option<u32>,
    /// What a GPU-hour of preempted work costs. The default is what it would cost to buy.
    pub lost_gpu_hour_price: Option<Price>,
}

/// It has none.
#[derive(JsonSchema)]
pub(super) struct NodePolicyStatus {}

fn percent<'de, D: Deserializer<'de>>(source: D) -> Result<Option<u32>, D::Error> {
    match Option::deserialize(source)? {
        Some(above @ 101..) => {
            Err(D::Error::custom(format_args!("disruptionPercent is {above}; use 0 to 100")))
        }
        percent => Ok(percent),
    }
}

impl NodePolicy {
    pub fn translate(&self) -> model::NodePolicy {
        let spec = &self.spec;
        model::NodePolicy {
            name: self.metadata.name.clone(),
            max_nodes: spec.max_nodes,
            max_hourly_spend: spec.max_hourly_spend.map(|price| price.0),
            paused: spec.paused.unwrap_or(false),
            disruption_percent: spec.disruption_percent,
            lost_gpu_hour_price: spec.lost_gpu_hour_price.map(|price| price.0),
        }
    }
}
