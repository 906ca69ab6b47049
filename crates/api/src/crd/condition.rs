//! A condition in the status of one of our kinds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: Option<String>,
}

impl Condition {
    pub fn find<'a>(conditions: &'a Option<Vec<Self>>, r#type: &str) -> Option<&'a Self> {
        conditions.iter().flatten().find(|condition| condition.r#type == r#type)
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    /// From its type, status and reason. It keeps the transition time of the first of `earlier`
    /// that has the same type and status.
    pub(super) fn following<'a>(
        earlier: impl IntoIterator<Item = &'a Self>,
        (r#type, holds, reason): (&str, bool, &str),
        message: impl Into<String>,
        now: impl FnOnce() -> String,
    ) -> Self {
        let status = if holds { "True" } else { "False" };
        let unchanged =
            earlier.into_iter().find(|old| old.r#type == r#type && old.status == status);
        let since = unchanged.and_then(|old| old.last_transition_time.clone());
        Self {
            r#type: r#type.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: Some(since.unwrap_or_else(now)),
        }
    }
}
