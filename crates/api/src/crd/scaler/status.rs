use k8s_openapi::ByteString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_core::replicas::{self as model, Memory};

use crate::crd::Condition;

pub const ABLE: &str = "AbleToScale";
pub const LIMITED: &str = "ScalingLimited";
pub const ACTIVE: &str = "ScalingActive";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalerStatus {
    pub observed_generation: Option<i64>,
    #[schemars(with = "Option<i32>")]
    pub current_replicas: Option<u32>,
    /// Only a recommendation while AbleToScale is False.
    #[schemars(with = "Option<i32>")]
    pub desired_replicas: Option<u32>,
    #[schemars(extend("format" = "date-time"))]
    pub last_scale_time: Option<String>,
    /// Refreshed whenever the rest changes, and otherwise every five minutes at most.
    pub current_metrics: Option<Vec<MetricStatus>>,
    /// AbleToScale, ScalingActive, ScalingLimited and ScaledToZero, as on an HPA.
    pub conditions: Option<Vec<Condition>>,
    /// What the scaler has learned about this workload, for after a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learned: Option<Learned>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricStatus {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_utilization: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Learned {
    #[schemars(with = "i64")]
    pub version: u32,
    #[schemars(with = "String", extend("format" = "byte"))]
    pub data: ByteString,
}

impl MetricStatus {
    pub fn new(name: &str, value: model::MetricValue) -> Self {
        let whole = |thousandths: i64| thousandths as f64 / 1000.0;
        Self {
            name: name.into(),
            value: value.value.map(whole),
            average_value: value.average_value.map(whole),
            average_utilization: value.average_utilization,
        }
    }
}

impl Learned {
    pub fn of(memory: &Memory) -> Option<Self> {
        let data = ByteString(memory.numbers.iter().flat_map(|it| it.to_le_bytes()).collect());
        (!data.0.is_empty()).then_some(Self { version: memory.version, data })
    }

    fn memory(&self) -> Memory {
        let numbers = self.data.0.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
        Memory { version: self.version, numbers: numbers.collect() }
    }
}

impl ScalerStatus {
    /// A scaler that goes on where the one that wrote this left off.
    pub fn resume(&self) -> model::Scaler {
        let memory = self.learned.as_ref().map_or_default(Learned::memory);
        let zero = self.condition(model::Condition::ScaledToZero.parts().0);
        model::Scaler::resume(&memory, zero.is_some_and(Condition::holds))
    }

    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        Condition::find(&self.conditions, r#type)
    }

    /// The condition that keeps it from scaling, if there is one.
    pub fn problem(&self) -> Option<&Condition> {
        [ABLE, ACTIVE].into_iter().filter_map(|it| self.condition(it)).find(|it| !it.holds())
    }

    /// `parts` are its type, status and reason. The transition time moves only if the status
    /// differs from the `stored` one.
    pub fn set(
        &mut self,
        parts: (&str, bool, &str),
        message: String,
        stored: &Self,
        now: impl FnOnce() -> String,
    ) {
        let earlier = stored.conditions.iter().chain(&self.conditions).flatten();
        let condition = Condition::following(earlier, parts, message, now);
        let conditions = self.conditions.get_or_insert_default();
        match conditions.iter_mut().find(|it| it.r#type == condition.r#type) {
            Some(old) => *old = condition,
            None => conditions.push(condition),
        }
    }
}
