//! Where metrics are read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_core::object::Selector;
use windlass_core::replicas::{Metric, MetricKind};

use super::ObjectReference;
use super::promql::{self, LONGEST_QUERY, Series};
use crate::translate::terms::quoted;

const LONGEST_PATH: usize = 256;

/// Set either prometheus or scrape.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The name of a Pods, Object or External metric of this scaler.
    pub metric: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Query>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scrape: Option<Scrape>,
}

/// Asks the Prometheus that Windlass was started with.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Query {
    /// PromQL, which sees only this namespace's series. The series of its result are summed: for a
    /// Pods metric, pod by pod.
    #[schemars(length(max = LONGEST_QUERY))]
    pub query: String,
    /// The label of the result that names the pod. The default is pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_label: Option<String>,
}

/// Reads the target's own pods over HTTP, in Prometheus' text format.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scrape {
    #[schemars(with = "i32", range(min = 1, max = 65535))]
    pub port: u16,
    /// The default is /metrics.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = LONGEST_PATH))]
    pub path: Option<String>,
    /// The series to add up, each as name or name{label="value"}. The default is the metric's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = super::LONGEST_LIST))]
    pub series: Option<Vec<String>>,
    /// They are counters, and the metric is their growth per second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Inference {
    pub server: ModelServer,
    /// For the 95th percentile of the time to the first token, as in 1s or 500ms. For triton, the
    /// mean time in its queue.
    pub latency_target: String,
    /// The default is 8000 for vllm, 30000 for sglang and 8002 for triton.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1, max = 65535))]
    pub port: Option<u16>,
    /// The default is /metrics.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = LONGEST_PATH))]
    pub path: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ModelServer {
    Vllm,
    Sglang,
    Triton,
}

/// What a driver needs, beside its name and kind, to read a metric.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub via: Via,
    /// Of a ContainerResource metric.
    pub container: Option<String>,
    /// Of an Object metric.
    pub object: Option<ObjectReference>,
    pub selector: Selector,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Via {
    /// The one that the HPA uses for its kind.
    #[default]
    MetricsApi,
    Prometheus(Query),
    Scrape(Scrape),
}

impl Scrape {
    pub fn series(&self, metric: &str, selector: &Selector) -> Result<Vec<Series>, String> {
        let texts = self.series.clone().filter(|it| !it.is_empty()).or(Some(vec![metric.into()]));
        super::each("series", &texts, |text| Series::new(text, selector))
    }
}

impl Source {
    pub(super) fn checked(&self) -> Result<(&Self, Via), String> {
        let everything = Selector::default();
        match (&self.prometheus, &self.scrape) {
            (Some(it), None) => {
                promql::narrowed(&it.query, &everything, None)?;
                Ok((self, Via::Prometheus(it.clone())))
            }
            (None, Some(it)) => {
                check_path(&it.path)?;
                it.series(&self.metric, &everything)?;
                Ok((self, Via::Scrape(it.clone())))
            }
            _ => Err("set either prometheus or scrape".into()),
        }
    }
}

/// A misspelt source would otherwise send its metric to the metrics APIs in silence.
pub(super) fn check_all_used(sources: &[(&Source, Via)], metrics: &[Metric]) -> Result<(), String> {
    use MetricKind::{External, Object, Pods};
    for (index, (Source { metric: name, .. }, _)) in sources.iter().enumerate() {
        let uses = |it: &Metric| *it.name == **name && matches!(it.kind, Pods | Object | External);
        let cause = if sources[..index].iter().any(|(earlier, _)| earlier.metric == *name) {
            "an earlier source is also for"
        } else if !metrics.iter().any(uses) {
            "no Pods, Object or External metric is named"
        } else {
            continue;
        };
        return Err(format!("sources[{index}]: {cause} {}", quoted(name)));
    }
    Ok(())
}

pub(super) fn check_path(path: &Option<String>) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.~".contains(c);
    match path {
        Some(path)
            if !(path.starts_with('/')
                && path.len() <= LONGEST_PATH
                && path.chars().all(is_plain)) =>
        {
            Err(format!("{} is not a plain path such as /metrics", quoted(path)))
        }
        _ => Ok(()),
    }
}
