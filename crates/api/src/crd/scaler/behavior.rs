//! The HPA's `behavior`, with the defaults and limits that the API server gives it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_core::replicas as model;

use super::{Amount, each};

const LONGEST_WINDOW: u16 = 3600;
const LONGEST_PERIOD: u16 = 1800;

/// How fast the count may change.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Behavior {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_up: Option<Rules>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_down: Option<Rules>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rules {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0, max = LONGEST_WINDOW))]
    pub stabilization_window_seconds: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub select_policy: Option<SelectPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policies: Option<Vec<Policy>>,
    /// How far a metric may be from its target without a change. The default is 0.1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<Amount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum SelectPolicy {
    Max,
    Min,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub r#type: PolicyType,
    #[schemars(with = "i32", range(min = 1))]
    pub value: u32,
    #[schemars(with = "i32", range(min = 1, max = LONGEST_PERIOD))]
    pub period_seconds: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum PolicyType {
    Pods,
    Percent,
}

impl Behavior {
    pub(super) fn translate(&self) -> Result<model::Behavior, String> {
        let model::Behavior { up, down } = model::Behavior::default();
        let rules = |field, rules: &Option<Rules>, default| match rules {
            Some(rules) => rules.translate(default).map_err(|it| format!("behavior.{field}.{it}")),
            None => Ok(default),
        };
        Ok(model::Behavior {
            up: rules("scaleUp", &self.scale_up, up)?,
            down: rules("scaleDown", &self.scale_down, down)?,
        })
    }
}

impl Rules {
    fn translate(&self, default: model::Rules) -> Result<model::Rules, String> {
        if self.stabilization_window_seconds > Some(LONGEST_WINDOW) {
            return Err(format!("stabilizationWindowSeconds is above {LONGEST_WINDOW}"));
        }
        let policies = each("policies", &self.policies, Policy::translate)?;
        Ok(model::Rules {
            window: self.stabilization_window_seconds.map_or(default.window, seconds),
            select: match self.select_policy {
                Some(SelectPolicy::Max) | None => model::Select::Max,
                Some(SelectPolicy::Min) => model::Select::Min,
                Some(SelectPolicy::Disabled) => model::Select::Disabled,
            },
            policies: if policies.is_empty() { default.policies } else { policies },
            tolerance: self.tolerance.map_or(default.tolerance, |it| it.0.milli() as f64 / 1000.0),
        })
    }
}

impl Policy {
    fn translate(&self) -> Result<model::Policy, String> {
        if self.value == 0 || !(1..=LONGEST_PERIOD).contains(&self.period_seconds) {
            return Err(format!("value must be above 0, and periodSeconds 1 to {LONGEST_PERIOD}"));
        }
        let change = match self.r#type {
            PolicyType::Pods => model::Change::Pods(self.value),
            PolicyType::Percent => model::Change::Percent(self.value),
        };
        Ok(model::Policy { change, period: seconds(self.period_seconds) })
    }
}

fn seconds(count: u16) -> Duration {
    Duration::from_secs(count.into())
}
