//! HorizontalPodAutoscalers of every version, as WorkloadScalers.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{ScalerSpec, WorkloadScaler};
use crate::manifest::{Document, Error};
use crate::wire::Header;

pub const GROUP: &str = "autoscaling";
pub const KIND: &str = "HorizontalPodAutoscaler";
pub const VERSIONS: &[&str] = &["v2", "v2beta2", "v2beta1", "v1"];

/// Where an older version keeps the fields that it lacks.
const ANNOTATIONS: &str = "autoscaling.alpha.kubernetes.io/";

pub fn describes(document: &Document) -> bool {
    let version = document.api_version.strip_prefix("autoscaling/");
    document.kind == KIND && version.is_some_and(|version| VERSIONS.contains(&version))
}

/// Its `kind` stays that of an HPA.
pub fn convert(document: &Document) -> Result<WorkloadScaler, Error> {
    #[derive(Deserialize)]
    struct Current {
        spec: ScalerSpec,
    }
    let spec = match &*document.api_version {
        "autoscaling/v2" | "autoscaling/v2beta2" => document.decode::<Current>()?.spec,
        _ => upgrade(document.decode()?).map_err(|cause| document.error(cause))?,
    };
    let Header { metadata } = document.decode()?;
    Ok(WorkloadScaler { kind: KIND.into(), metadata, spec, ..WorkloadScaler::default() })
}

/// From v1 or v2beta1.
fn upgrade(object: Value) -> Result<ScalerSpec, String> {
    let annotated = |name: &str| {
        let key = format!("{ANNOTATIONS}{name}");
        let text = object["metadata"]["annotations"][&key].as_str();
        text.map(serde_json::from_str::<Value>).transpose().map_err(|it| format!("{key}: {it}"))
    };
    let mut spec = object["spec"].as_object().cloned().ok_or("expected a mapping as spec")?;
    let mut metrics = match spec.remove("metrics").or(annotated("metrics")?) {
        Some(Value::Array(metrics)) => metrics,
        None | Some(Value::Null) => Vec::new(),
        Some(_) => return Err("expected a list of metrics".into()),
    };
    if let Some(percent) = spec.remove("targetCPUUtilizationPercentage").filter(|it| !it.is_null())
    {
        let resource = json!({"name": "cpu", "targetAverageUtilization": percent});
        metrics.push(json!({"type": "Resource", "resource": resource}));
    }
    for metric in metrics.iter_mut().filter_map(Value::as_object_mut) {
        metric.values_mut().filter_map(Value::as_object_mut).for_each(upgrade_metric);
    }
    spec.extend((!metrics.is_empty()).then(|| ("metrics".into(), metrics.into())));
    spec.extend(annotated("behavior")?.map(|behavior| ("behavior".into(), camel_case(behavior))));
    serde_json::from_value(spec.into()).map_err(|error| format!("spec: {error}"))
}

fn upgrade_metric(metric: &mut Map<String, Value>) {
    // An object's average outranks its targetValue, which was required.
    const TARGETS: [(&str, &str, &str); 4] = [
        ("targetValue", "Value", "value"),
        ("averageValue", "AverageValue", "averageValue"),
        ("targetAverageValue", "AverageValue", "averageValue"),
        ("targetAverageUtilization", "Utilization", "averageUtilization"),
    ];
    metric.retain(|_, value| !value.is_null());
    if let Some(object) = metric.remove("target") {
        metric.insert("describedObject".into(), object);
    }
    if let Some(name) = metric.remove("metricName") {
        let selector = metric.remove("selector").or(metric.remove("metricSelector"));
        metric.insert("metric".into(), json!({"name": name, "selector": selector}));
    }
    for (old, r#type, new) in TARGETS {
        if let Some(amount) = metric.remove(old) {
            metric.insert("target".into(), json!({"type": r#type, new: amount}));
        }
    }
}

/// The server writes that annotation with Go's own field names.
fn camel_case(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(camel_case).collect(),
        Value::Object(fields) => {
            let lowered = fields.into_iter().map(|(mut key, value)| {
                key.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
                (key, camel_case(value))
            });
            lowered.collect()
        }
        other => other,
    }
}
