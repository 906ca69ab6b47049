//! What a VerticalPodAutoscaler's status says. The webhook goes by it alone.

use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_core::object::Name;
use windlass_core::sizing::{Band, Pair, Recommendation, Resource};

use super::{pair, resource_list};
use crate::wire::{Amounts, Condition};

const APPLYING: &str = "Applying";
const LOW_CONFIDENCE: &str = "LowConfidence";

wire! {
    pub struct Status {
        pub recommendation: Recommended,
        pub conditions: Vec<Condition>,
    }

    pub struct Recommended {
        pub container_recommendations: Vec<RecommendedContainer>,
    }

    pub struct RecommendedContainer {
        pub container_name: Name,
        pub target: Amounts,
    }
}

/// Each is one condition.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Recommended,
    NothingToRecommend,
    LowConfidence,
    NoPods,
    NoMetrics(String),
    DeprecatedMode,
    Unsupported(String),
    /// The containers.
    Starved(String),
    /// The scalers.
    Pinned(String),
    Applying,
    ModeOff,
    StockUpdater,
    /// What could not be read.
    Unsure(String),
    NoScheduler,
    NoWebhook,
    WebhookSilent,
}

impl Finding {
    /// Type, status, reason and message.
    fn condition(&self) -> (&'static str, bool, &'static str, String) {
        let (provided, limited) = ("RecommendationProvided", "UpdatesLimited");
        let (r#type, holds, reason, message): (_, _, _, &str) = match self {
            Self::Recommended => (provided, true, "", ""),
            Self::NothingToRecommend => {
                (provided, false, "NoSamples", "No controlled resource has been sampled yet")
            }
            Self::LowConfidence => (
                LOW_CONFIDENCE,
                true,
                "ShortHistory",
                "Nothing shrinks before six hours of samples",
            ),
            Self::NoPods => ("NoPodsMatched", true, "NoPodsMatched", "The target has no pods"),
            Self::NoMetrics(cause) => {
                ("MetricsUnavailable", true, "ReadFailed", &format!("Nothing shrinks: {cause}"))
            }
            Self::DeprecatedMode => ("ConfigDeprecated", true, "ModeAuto", "Auto means Recreate"),
            Self::Unsupported(what) => ("ConfigUnsupported", true, "Unsupported", what),
            Self::Starved(containers) => (
                "MemoryAtMaximum",
                true,
                "OOMKilled",
                &format!("{containers} ran out of memory, and needs more than maxAllowed"),
            ),
            Self::Pinned(scalers) => (
                "ScaledOnUtilization",
                true,
                "ResourceLeftAlone",
                &format!("A resource is not sized, because its utilization drives {scalers}"),
            ),
            Self::Applying => (APPLYING, true, "", ""),
            Self::ModeOff => (APPLYING, false, "ModeOff", "Only recommending: updateMode is Off"),
            Self::StockUpdater => (
                APPLYING,
                false,
                "StockUpdaterRuns",
                "Only recommending: the VPA's own updater and webhook apply the recommendation",
            ),
            Self::Unsure(what) => {
                (APPLYING, false, "ReadFailed", &format!("Only recommending: cannot read {what}"))
            }
            Self::NoScheduler => (
                limited,
                true,
                "NoScheduler",
                "Running pods are left alone, because --controllers lacks scheduler",
            ),
            Self::NoWebhook => (
                limited,
                true,
                "NoWebhook",
                "New pods are not sized and none is evicted, because there is no --webhook-address",
            ),
            Self::WebhookSilent => (
                limited,
                true,
                "WebhookNotCalled",
                "No pod is evicted, because a trial request did not pass through the webhook",
            ),
        };
        (r#type, holds, reason, message.into())
    }
}

impl Status {
    pub fn target(&self, container: &str, resource: Resource) -> Option<i64> {
        let mut all = self.recommendation.container_recommendations.iter();
        pair(&all.find(|it| *it.container_name == *container)?.target)[resource]
    }

    pub fn is_applying(&self) -> bool {
        Condition::find(&self.conditions, APPLYING).is_some_and(Condition::holds)
    }

    pub fn is_confident(&self) -> bool {
        !Condition::find(&self.conditions, LOW_CONFIDENCE).is_some_and(Condition::holds)
    }

    /// The status that follows this one. Of findings of one type, the first is kept.
    pub fn next(&self, sizes: &[Recommendation], findings: &[Finding], now: Timestamp) -> Value {
        let mut conditions: Vec<Value> = Vec::new();
        for (r#type, holds, reason, message) in findings.iter().map(Finding::condition) {
            let old = Condition::find(&self.conditions, r#type).filter(|it| it.holds() == holds);
            let since = old.and_then(|it| it.last_transition_time).unwrap_or(now);
            if conditions.iter().all(|it| it["type"] != r#type) {
                conditions.push(json!({
                    "type": r#type,
                    "status": if holds { "True" } else { "False" },
                    "reason": reason,
                    "message": message,
                    "lastTransitionTime": format!("{since:.0}"),
                }));
            }
        }
        let containers =
            sizes.iter().map(|Recommendation { container, bands, uncapped, .. }| {
                let list = |figure: fn(Band) -> i64| {
                    resource_list(Pair::from_fn(|resource| bands[resource].map_or(0, figure)))
                };
                json!({
                    "containerName": container,
                    "target": list(|band| band.target),
                    "lowerBound": list(|band| band.lower),
                    "upperBound": list(|band| band.upper),
                    "uncappedTarget": resource_list(Pair::from_fn(|it| uncapped[it].unwrap_or(0))),
                })
            });
        let recommendation = json!({"containerRecommendations": containers.collect::<Value>()});
        json!({"recommendation": recommendation, "conditions": conditions})
    }
}
