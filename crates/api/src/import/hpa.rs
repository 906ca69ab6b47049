//! HorizontalPodAutoscalers, with the prometheus-adapter rules that serve them.

use serde_json::{Value, json};

use super::adapter::{Converted, Rules};
use super::{Found, Imported, Input, Source};
use crate::crd::API_VERSION;
use crate::crd::scaler::{self, NamedMetric, ScalerSpec, hpa};
use crate::manifest::Error;

pub static HPA: Source = Source {
    group: hpa::GROUP,
    versions: hpa::VERSIONS,
    name: hpa::KIND,
    plural: "horizontalpodautoscalers",
};

const ADVICE: &str = "HPAs: a WorkloadScaler only recommends until the HPA of its target is \
    deleted. It looks ahead; set mode: Reactive to keep the HPA's decisions.";
const QUERIES: &str = "prometheus-adapter: start Windlass with --prometheus-url. Metrics with a \
    source no longer need the adapter.";

pub(super) fn convert(input: &Input, out: &mut Imported) -> Result<(), Error> {
    let found = input.all::<Value>(&HPA)?;
    let rules = Rules::read(if found.is_empty() { &[] } else { input.documents })?;
    for Found { document, metadata, origin, object } in found {
        if metadata.owner_references.iter().any(|owner| &*owner.kind == "ScaledObject") {
            out.lose(&origin, "KEDA made it, and would make it again; it is left out");
            continue;
        }
        let mut converted = hpa::convert(document)?;
        add_sources(&mut converted.spec, &rules, &origin, out);
        if let Err(problem) = converted.translate() {
            out.lose(&origin, format!("the WorkloadScaler needs mending: {problem}"));
        }
        let spec = converted.spec;
        let metrics = spec.metrics.iter().flatten().filter_map(|metric| metric.named());
        let proposal = metrics.filter_map(|metric| propose_inference(metric, &spec)).next();
        out.proposals.extend(proposal.map(|text| format!("{origin}: {text}")));
        let kept = ["name", "namespace", "labels"].map(|it| (it, object["metadata"][it].clone()));
        let metadata: Value =
            kept.into_iter().filter(|(_, value)| !super::is_blank(value)).collect();
        out.objects.push(
            json!({"apiVersion": API_VERSION, "kind": scaler::KIND, "metadata": metadata, "spec": spec}),
        );
        for advice in [ADVICE].into_iter().chain(spec.sources.map(|_| QUERIES)) {
            if !out.advice.contains(&advice) {
                out.advice.push(advice);
            }
        }
    }
    Ok(())
}

fn add_sources(spec: &mut ScalerSpec, rules: &Rules, origin: &str, out: &mut Imported) {
    let metrics = spec.metrics.iter().flatten().filter_map(|it| Some((it.r#type, it.named()?)));
    let converted: Vec<_> =
        metrics.map(|(kind, it)| (&it.metric.name, rules.convert(kind, it))).collect();
    let mut sources: Vec<scaler::Source> = Vec::new();
    for (name, result) in &converted {
        let mut lose = |what: &str| out.lose(origin, format!("metric {name} {what}"));
        let Converted { query, namespace_label } = match result {
            Ok(converted) => converted,
            Err(cause) => {
                lose(&format!("is still read through the metrics API: {cause}"));
                continue;
            }
        };
        let mut namesakes = converted.iter().filter(|(other, _)| other == name);
        if !namesakes.all(|(_, other)| other.as_ref().is_ok_and(|it| it.query == *query)) {
            lose("is still read through the metrics API: two metrics share its name");
            continue;
        }
        match namespace_label.as_deref() {
            Some("namespace") => {}
            Some(label) => lose(&format!("needs run --prometheus-namespace-label={label}")),
            None => lose("was read across namespaces, which needs run --prometheus-unconfined"),
        }
        if sources.iter().all(|source| source.metric != **name) {
            let (metric, prometheus) = (name.to_string(), Some(query.clone()));
            sources.push(scaler::Source { metric, prometheus, scrape: None });
        }
    }
    spec.sources = super::unless_empty(sources);
}

/// Whether a metric's name or query speaks of a latency.
pub fn is_latency(text: &str) -> bool {
    const WORDS: [&str; 7] = [
        "latency",
        "first_token",
        "ttft",
        "queue_time",
        "queue_duration",
        "per_output_token",
        "request_duration",
    ];
    // A histogram's count is of requests.
    let names = text.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    let mut names = names.filter(|name| !name.contains("_count")).map(str::to_lowercase);
    names.any(|name| WORDS.iter().any(|word| name.contains(word)))
}

/// Latency is not proportional to load, so the HPA's formula swings on it.
fn propose_inference(metric: &NamedMetric, spec: &ScalerSpec) -> Option<String> {
    let name = &metric.metric.name;
    let source = spec.sources.iter().flatten().find(|source| source.metric == *name);
    let query = source.and_then(|it| it.prometheus.as_ref()).map_or("", |it| &it.query);
    let text = format!("{name} {query}").to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let is_first_token = mentions(&["first_token", "ttft"]);
    if !is_latency(&text) {
        return None;
    }
    let servers =
        [("vllm", "vllm"), ("sglang", "sglang"), ("nv_inference", "triton"), ("triton", "triton")];
    let known = servers.into_iter().find(|(word, _)| text.contains(word)).map(|it| it.1);
    let amount = metric.target.average_value.or(metric.target.value)?.0;
    let target = match is_first_token && name.contains("seconds") {
        true => format!("{amount}s"),
        false => "1s".into(),
    };
    Some(format!(
        "{name} is a latency, which replicas do not divide. {} it with inference: {{server: {}, \
         latencyTarget: {target}}}, where the target is for the first token",
        known.map_or("For vLLM, SGLang or Triton, replace", |_| "Replace"),
        known.unwrap_or("vllm"),
    ))
}
