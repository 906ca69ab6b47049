//! The HPA's five types of metric.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_core::object::{CPU, Selector};
use windlass_core::replicas::{Metric, MetricKind, Target};

use super::{ObjectReference, Origin, Source, Via};
use crate::Quantity;
use crate::translate::terms::quoted;
use crate::translate::{Problems, label_selector};

/// A quantity that may also be written as a fraction without quotes, as in an HPA.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Amount(pub Quantity);

impl JsonSchema for Amount {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Amount".into()
    }

    /// `x-kubernetes-int-or-string` would refuse 0.5.
    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let mut schema = Quantity::json_schema(generator);
        schema.remove("x-kubernetes-int-or-string");
        schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
        schema
    }
}

/// The field that `type` names must be set.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MetricSpec {
    pub r#type: MetricType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<ResourceMetric>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_resource: Option<ResourceMetric>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<NamedMetric>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<NamedMetric>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<NamedMetric>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum MetricType {
    Resource,
    ContainerResource,
    Pods,
    Object,
    External,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceMetric {
    pub name: String,
    /// For containerResource only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    pub target: MetricTarget,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NamedMetric {
    /// For object only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub described_object: Option<ObjectReference>,
    pub metric: MetricIdentifier,
    pub target: MetricTarget,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricIdentifier {
    pub name: String,
    /// Narrows the series that are read, whatever the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<MetricSelector>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MetricSelector {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_labels: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_expressions: Option<Vec<MatchExpression>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatchExpression {
    pub key: String,
    pub operator: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MetricTarget {
    pub r#type: TargetType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_value: Option<Amount>,
    /// In percent of the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1))]
    pub average_utilization: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum TargetType {
    Utilization,
    Value,
    AverageValue,
}

pub(super) fn default_metric() -> (Metric, Origin) {
    let (kind, target) = (MetricKind::Resource, Target::Utilization(80));
    (Metric { kind, name: CPU.into(), target }, Origin::default())
}

impl MetricSpec {
    /// Of a Pods, Object or External metric.
    pub fn named(&self) -> Option<&NamedMetric> {
        match self.r#type {
            MetricType::Resource | MetricType::ContainerResource => None,
            MetricType::Pods => self.pods.as_ref(),
            MetricType::Object => self.object.as_ref(),
            MetricType::External => self.external.as_ref(),
        }
    }

    pub(super) fn translate(&self, sources: &[(&Source, Via)]) -> Result<(Metric, Origin), String> {
        let (kind, field, resource) = match self.r#type {
            MetricType::Resource => (MetricKind::Resource, "resource", &self.resource),
            MetricType::ContainerResource => {
                (MetricKind::ContainerResource, "containerResource", &self.container_resource)
            }
            MetricType::Pods => (MetricKind::Pods, "pods", &None),
            MetricType::Object => (MetricKind::Object, "object", &None),
            MetricType::External => (MetricKind::External, "external", &None),
        };
        let mut origin = Origin::default();
        let (name, target) = if let Some(ResourceMetric { name, container, target }) = resource {
            if container.is_some() != (kind == MetricKind::ContainerResource) {
                return Err("container belongs in every containerResource, and only there".into());
            }
            origin.container.clone_from(container);
            (name, target)
        } else if let Some(NamedMetric { described_object, metric, target }) = self.named() {
            if described_object.is_some() != (kind == MetricKind::Object) {
                return Err("describedObject belongs in every object, and only there".into());
            }
            described_object.iter().try_for_each(|it| it.check("describedObject"))?;
            origin.object.clone_from(described_object);
            origin.selector = metric.selector.as_ref().map_or(Ok(Selector::default()), selector)?;
            let source = sources.iter().find(|(source, _)| source.metric == metric.name);
            origin.via = source.map_or_default(|(_, via)| via.clone());
            (&metric.name, target)
        } else {
            return Err(format!("its type is {:?}, so it needs the field {field}", self.r#type));
        };
        // The API server's rule, which keeps a name within one segment of a path.
        if ["", ".", ".."].contains(&&**name) || name.contains(['/', '%']) {
            return Err(format!("{} is not a metric's name", quoted(name)));
        }
        Ok((Metric { kind, name: name.as_str().into(), target: target.translate(kind)? }, origin))
    }
}

fn selector(selector: &MetricSelector) -> Result<Selector, String> {
    let MetricSelector { match_labels, match_expressions } = selector.clone();
    let rule = |MatchExpression { key, operator, values }| LabelSelectorRequirement {
        key,
        operator,
        values,
    };
    let match_expressions = match_expressions.map(|rules| rules.into_iter().map(rule).collect());
    let mut problems = Problems::default();
    let selector =
        label_selector(Some(&LabelSelector { match_labels, match_expressions }), &mut problems);
    match problems.0 {
        None => Ok(selector),
        Some(_) => Err("a selector takes In or NotIn with values, Exists or DoesNotExist".into()),
    }
}

impl MetricTarget {
    /// Like the HPA, it goes by which amount is set, and by `type` only for an object.
    fn translate(&self, kind: MetricKind) -> Result<Target, String> {
        let positive = |amount: Option<Amount>| amount.map(|it| it.0.milli()).filter(|it| *it > 0);
        let value = positive(self.value).map(Target::Value);
        let average = positive(self.average_value).map(Target::AverageValue);
        let utilization = self.average_utilization.filter(|it| *it > 0).map(Target::Utilization);
        let (target, needed) = match kind {
            MetricKind::Resource | MetricKind::ContainerResource => {
                (average.xor(utilization), "either averageUtilization or averageValue")
            }
            MetricKind::External => (average.xor(value), "either value or averageValue"),
            MetricKind::Object if self.r#type == TargetType::Value => (value, "value"),
            MetricKind::Object | MetricKind::Pods => (average, "averageValue"),
        };
        target.ok_or_else(|| format!("its target needs {needed}, above zero"))
    }
}
