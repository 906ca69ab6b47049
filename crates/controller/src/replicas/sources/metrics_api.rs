//! The resource, custom and external metrics APIs, asked as the HPA asks them.

use jiff::Timestamp;
use kube::core::{Expression, Selector as LabelSelector};
use reqwest::Url;
use serde::Deserialize;
use windlass_api::Quantity;
use windlass_api::time_of;
use windlass_api::wire::Named;
use windlass_core::object::{Operator, Selector};
use windlass_core::replicas::{MetricKind, Sample};

use super::{LARGEST_ANSWER, Question, Values, sum};
use crate::resource_metrics::{PodUsage, pod_usage};
use crate::server::Failure;

/// Adapters serve one or both.
const CUSTOM: [&str; 2] = ["custom.metrics.k8s.io/v1beta2", "custom.metrics.k8s.io/v1beta1"];
const EXTERNAL: [&str; 1] = ["external.metrics.k8s.io/v1beta1"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    #[serde(default)]
    described_object: Named,
    timestamp: Option<Timestamp>,
    value: serde_json::Value,
}

impl Question<'_> {
    pub async fn ask_metrics_api(&self) -> Result<Values, String> {
        let (sources, name) = (&self.shared.sources, &*self.metric.name);
        let series = selector_text(&self.origin.selector);
        let _permit = match self.metric.kind {
            MetricKind::Resource | MetricKind::ContainerResource => &sources.resource_api,
            MetricKind::Pods | MetricKind::Object => &sources.custom_api,
            MetricKind::External => &sources.external_api,
        }
        .acquire()
        .await;
        let of_series = ("metricLabelSelector", &*series);
        let items = match (self.metric.kind, &self.origin.object) {
            (MetricKind::Resource | MetricKind::ContainerResource, _) => return self.usage().await,
            (MetricKind::External, _) => {
                self.get(&EXTERNAL, &[name], &[("labelSelector", &series)]).await
            }
            // Whatever name is given, it is the scaler's own namespace.
            (_, Some(object)) if object.kind == "Namespace" && object.group().is_empty() => {
                self.get(&CUSTOM, &["metrics", name], &[of_series]).await
            }
            (_, Some(object)) => {
                let kind = self.shared.kinds.find(&self.shared.context.server, object).await?;
                self.get(&CUSTOM, &[&kind.full_name, &object.name, name], &[of_series]).await
            }
            (_, None) => {
                let query = [("labelSelector", self.selector), of_series];
                let items = self.get(&CUSTOM, &["pods", "*", name], &query).await?;
                let samples = items
                    .iter()
                    .filter_map(|it| Some((it.described_object.name.clone(), it.sample()?)));
                return Ok(Values::ByPod(samples.collect()));
            }
        };
        let samples: Option<Vec<_>> = items?.iter().map(Item::sample).collect();
        let total = sum(samples.ok_or("the metrics API gives a value that is no number")?);
        Ok(Values::Total(total.ok_or("the metrics API has no value for it")?))
    }

    /// `segments` follow the namespace.
    async fn get(
        &self,
        apis: &[&str],
        segments: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Vec<Item>, String> {
        let mut url = Url::parse("unused:/namespaces").expect("it is valid");
        url.path_segments_mut().expect("it has a path").push(self.namespace).extend(segments);
        url.query_pairs_mut().extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()));
        let rest = format!("{}?{}", url.path(), url.query().unwrap_or_default());
        let mut missing: Option<Failure> = None;
        for api in apis {
            let request = http::Request::get(format!("/apis/{api}{rest}")).body(Vec::new());
            match self.shared.context.server.items(request, LARGEST_ANSWER).await {
                Ok(items) => return Ok(items),
                Err(failure) if failure.code() == Some(404) => drop(missing.get_or_insert(failure)),
                Err(failure) => return Err(format!("{api}: {failure}")),
            }
        }
        Err(format!("{}: {}", apis[0], missing.expect("an API was asked")))
    }

    async fn usage(&self) -> Result<Values, String> {
        let pods = pod_usage(&self.shared.context.server, self.namespace, self.selector).await;
        let pods = pods.map_err(|failure| format!("metrics.k8s.io: {failure}"))?;
        let only = self.origin.container.as_ref();
        let sample = |pod: &PodUsage| {
            let containers =
                pod.containers.iter().filter(|it| only.is_none_or(|name| *name == it.name));
            let amounts = containers.map(|it| it.usage.get(&self.metric.name).copied());
            let value = amounts.reduce(|sum, amount| Some(sum? + amount?))??.milli();
            let sample = Sample { value, at: time_of(pod.timestamp), window: pod.window };
            Some((pod.metadata.name.clone(), sample))
        };
        Ok(Values::ByPod(pods.iter().filter_map(sample).collect()))
    }
}

impl Item {
    fn sample(&self) -> Option<Sample> {
        let text = self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned);
        let (sign, size) = text.strip_prefix('-').map_or((1, &*text), |size| (-1, size));
        let value = sign * size.parse::<Quantity>().ok()?.milli();
        // Some adapters leave the time out.
        let at = time_of(self.timestamp.unwrap_or_else(Timestamp::now));
        Some(Sample { value, at, ..Sample::default() })
    }
}

fn selector_text(selector: &Selector) -> String {
    let expressions = selector.0.iter().filter_map(|rule| {
        let key = rule.key.to_string();
        let set = |values: &[_]| values.iter().map(ToString::to_string).collect();
        Some(match &rule.operator {
            Operator::In(values) if values.len() == 1 => {
                Expression::Equal(key, values[0].to_string())
            }
            Operator::In(values) => Expression::In(key, set(values)),
            Operator::NotIn(values) => Expression::NotIn(key, set(values)),
            Operator::Exists => Expression::Exists(key),
            Operator::DoesNotExist => Expression::DoesNotExist(key),
            Operator::Gt(_) | Operator::Lt(_) => return None,
        })
    });
    LabelSelector::from_iter(expressions).to_string()
}
