//! What a scaler answers, and why.

use std::fmt;

use super::MetricKind;
use crate::Time;
use crate::object::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// If it differs from the scale, write it and then call [`super::Scaler::scaled`].
    pub replicas: u32,
    /// How many it expects to ask for by the time that a new node would be up. Never fewer than
    /// `replicas`.
    pub expected: u32,
    /// What present load needs, in replicas at their target, if that is known.
    pub load: Option<f64>,
    /// At most one of each kind. A kind that is left out stays as it was.
    pub conditions: Vec<Condition>,
    /// One for each of the spec's metrics; `None` where it failed or was not read.
    pub metrics: Vec<Option<MetricValue>>,
    /// The latest time for the next step.
    pub look_again: Time,
}

/// A `MetricValueStatus`, in thousandths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MetricValue {
    pub value: Option<i64>,
    pub average_value: Option<i64>,
    /// In percent.
    pub average_utilization: Option<i64>,
}

/// Displays as its message, which holds no figure that changes from step to step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    ReadyForNewScale,
    ScaleUpStabilized,
    ScaleDownStabilized,
    /// With the metric that asks for most.
    ValidMetricFound(Name),
    ScalingDisabled,
    /// The kind is `None` for the model servers' own metrics.
    FailedGetMetric(Option<MetricKind>, Name, MetricProblem),
    DesiredWithinRange,
    TooFewReplicas,
    TooManyReplicas,
    ScaleUpLimit,
    ScaleDownLimit,
    ScaledToZero,
    NotScaledToZero,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetricProblem {
    /// In the driver's words.
    Source(Name),
    Stale,
    NoPods,
    NoSamples,
    /// Some pods report and some do not, which is enough to scale up but not down.
    Partial,
    NoRequest,
    /// The reading is not of the form that the metric's type and target need.
    Mismatched,
}

impl Condition {
    /// Its `type`, `status` and `reason`, which are the HPA's.
    pub fn parts(&self) -> (&'static str, bool, &'static str) {
        const ABLE: &str = "AbleToScale";
        const ACTIVE: &str = "ScalingActive";
        const LIMITED: &str = "ScalingLimited";
        const ZERO: &str = "ScaledToZero";
        match self {
            Self::ReadyForNewScale => (ABLE, true, "ReadyForNewScale"),
            Self::ScaleUpStabilized => (ABLE, true, "ScaleUpStabilized"),
            Self::ScaleDownStabilized => (ABLE, true, "ScaleDownStabilized"),
            Self::ValidMetricFound(_) => (ACTIVE, true, "ValidMetricFound"),
            Self::ScalingDisabled => (ACTIVE, false, "ScalingDisabled"),
            Self::FailedGetMetric(kind, ..) => {
                let reason = match kind {
                    Some(MetricKind::Resource) => "FailedGetResourceMetric",
                    Some(MetricKind::ContainerResource) => "FailedGetContainerResourceMetric",
                    Some(MetricKind::Pods) => "FailedGetPodsMetric",
                    Some(MetricKind::Object) => "FailedGetObjectMetric",
                    Some(MetricKind::External) => "FailedGetExternalMetric",
                    None => "FailedGetInferenceMetric",
                };
                (ACTIVE, false, reason)
            }
            Self::DesiredWithinRange => (LIMITED, false, "DesiredWithinRange"),
            Self::TooFewReplicas => (LIMITED, true, "TooFewReplicas"),
            Self::TooManyReplicas => (LIMITED, true, "TooManyReplicas"),
            Self::ScaleUpLimit => (LIMITED, true, "ScaleUpLimit"),
            Self::ScaleDownLimit => (LIMITED, true, "ScaleDownLimit"),
            Self::ScaledToZero => (ZERO, true, ZERO),
            Self::NotScaledToZero => (ZERO, false, "NotScaledToZero"),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ValidMetricFound(name) => return write!(f, "Scaling on {name}"),
            Self::FailedGetMetric(_, name, problem) => {
                return write!(f, "Holding the count, since {name} is unknown: {problem}");
            }
            Self::ReadyForNewScale => "No stabilization window holds the count",
            Self::ScaleUpStabilized => "Fewer replicas were needed within the scale-up window",
            Self::ScaleDownStabilized => "More replicas were needed within the scale-down window",
            Self::ScalingDisabled => "Paused, since someone else scaled the target to zero",
            Self::DesiredWithinRange => "No limit holds the count",
            Self::TooFewReplicas => "Held at the minimum",
            Self::TooManyReplicas => "Held at maxReplicas",
            Self::ScaleUpLimit => "Growing as fast as the scale-up policies allow",
            Self::ScaleDownLimit => "Shrinking as fast as the scale-down policies allow",
            Self::ScaledToZero => "This scaler scaled the target to zero, and will wake it",
            Self::NotScaledToZero => "This scaler has not scaled the target to zero",
        })
    }
}

impl fmt::Display for MetricProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source(problem) => problem,
            Self::Stale => "its latest sample is over five minutes old",
            Self::NoPods => "the target has no pods",
            Self::NoSamples => "no ready pod has a recent sample",
            Self::Partial => "some pods have no recent sample",
            Self::NoRequest => "a container does not request it",
            Self::Mismatched => "its target does not suit its type",
        })
    }
}
