//! Instant queries to the one Prometheus that the administrator names.

use std::collections::HashMap;
use std::path::PathBuf;

use reqwest::{Client, Url};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;
use windlass_api::crd::scaler::promql;
use windlass_core::Time;
use windlass_core::object::{Name, Selector};
use windlass_core::replicas::Sample;

use super::{READS_AT_ONCE, Values, bounded_body, describe, http_client, sum};
use crate::server::REQUEST_TIMEOUT;

#[derive(Clone, Debug)]
pub struct PrometheusOptions {
    /// What `/api/v1/query` is appended to.
    pub url: Url,
    /// Holds a bearer token, and is read for each query.
    pub token_file: Option<PathBuf>,
    /// The label that says whose a series is.
    pub namespace_label: String,
    /// The namespaces whose queries may read every series; `*` for all.
    pub unconfined: Vec<String>,
}

pub(super) struct Prometheus {
    options: PrometheusOptions,
    client: Result<Client, String>,
    queries: Semaphore,
}

#[derive(Deserialize)]
struct Answer {
    data: Option<Data>,
    #[serde(rename = "errorType")]
    error_type: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

/// A time in seconds, and a number.
type Point = (f64, String);

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Series>),
    Scalar(Point),
    Matrix(IgnoredAny),
    String(IgnoredAny),
}

#[derive(Deserialize)]
struct Series {
    metric: HashMap<String, Name>,
    value: Point,
}

impl Prometheus {
    pub fn new(mut options: PrometheusOptions) -> Self {
        options.url.set_path(&format!("{}/api/v1/query", options.url.path().trim_end_matches('/')));
        let client = http_client(options.url.scheme() == "https").timeout(REQUEST_TIMEOUT).build();
        Self { options, client: client.map_err(describe), queries: Semaphore::new(READS_AT_ONCE) }
    }

    pub fn confine(
        &self,
        query: &str,
        selector: &Selector,
        namespace: &str,
    ) -> Result<String, String> {
        let is_free = self.options.unconfined.iter().any(|it| it == "*" || it == namespace);
        promql::narrowed(
            query,
            selector,
            (!is_free).then_some((&self.options.namespace_label, namespace)),
        )
    }

    pub async fn ask(&self, query: &str, pod_label: Option<&str>) -> Result<Values, String> {
        let _permit = self.queries.acquire().await;
        let body = self.fetch(query).await.map_err(|cause| format!("Prometheus: {cause}"))?;
        values(&body, pod_label)
    }

    async fn fetch(&self, query: &str) -> Result<Vec<u8>, String> {
        let timeout = format!("{}s", REQUEST_TIMEOUT.as_secs());
        let mut request = self.client.as_ref()?.get(self.options.url.clone());
        if let Some(path) = &self.options.token_file {
            let token = tokio::fs::read_to_string(path).await;
            request = request.bearer_auth(token.map_err(|it| format!("no token: {it}"))?.trim());
        }
        let request = request.query(&[("query", query), ("timeout", &timeout)]);
        let response = request.send().await.map_err(describe)?;
        match response.status() {
            // These come with an answer that says more.
            status if status.is_success() || matches!(status.as_u16(), 400 | 422) => {
                bounded_body(response).await
            }
            status => Err(status.to_string()),
        }
    }
}

fn values(body: &[u8], pod_label: Option<&str>) -> Result<Values, String> {
    let answer: Answer =
        serde_json::from_slice(body).map_err(|_| "the answer is not Prometheus'")?;
    // Thanos and remote reads warn when part of the data is missing. Prometheus also gives advice.
    if answer.warnings.iter().any(|warning| !warning.starts_with("PromQL ")) {
        return Err("Prometheus warns that the result may be partial".into());
    }
    let series = match answer.data {
        Some(Data::Vector(series)) => series,
        Some(Data::Scalar(value)) => vec![Series { metric: HashMap::new(), value }],
        Some(_) => return Err("the query must give an instant vector or a scalar".into()),
        // Its message may quote series, and changes with them.
        None => {
            return Err(format!(
                "Prometheus refuses the query ({})",
                answer.error_type.unwrap_or_default()
            ));
        }
    };
    let total = |series: &[&Series]| {
        let sample = |Series { value: (seconds, text), .. }: &&Series| {
            Sample::of(text.parse().ok()?, Time((seconds * 1000.0) as i64))
        };
        sum(series.iter().map(sample).collect::<Option<Vec<_>>>()?)
    };
    if series.is_empty() {
        return Err("the query's result is empty".into());
    }
    let Some(label) = pod_label else {
        let total = total(&Vec::from_iter(&series));
        return Ok(Values::Total(total.ok_or("the query's result is NaN or infinite")?));
    };
    let mut by_pod: HashMap<&Name, Vec<&Series>> = HashMap::new();
    for one in &series {
        let unnamed =
            || format!("the query's result needs the label {label}, as in sum by ({label})");
        by_pod.entry(one.metric.get(label).ok_or_else(unnamed)?).or_default().push(one);
    }
    let samples =
        by_pod.into_iter().filter_map(|(pod, series)| Some((pod.clone(), total(&series)?)));
    Ok(Values::ByPod(samples.collect()))
}
