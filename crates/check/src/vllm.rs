//! Names of vLLM metrics that no release exports.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use windlass_api::crd::scaler::Via;
use windlass_api::import::adapter;

use crate::catalog::{Subject, items};
use crate::input::Input;
use crate::{Report, Rule};

/// Of current and earlier releases, without the prefix `vllm:`.
const HISTOGRAMS: &str = "e2e_request_latency_seconds time_to_first_token_seconds \
    inter_token_latency_seconds time_per_output_token_seconds request_time_per_output_token_seconds \
    request_queue_time_seconds request_inference_time_seconds request_prefill_time_seconds \
    request_decode_time_seconds request_prompt_tokens request_generation_tokens \
    request_max_num_generation_tokens request_params_n request_params_max_tokens iteration_tokens_total \
    time_in_queue_requests kv_block_lifetime_seconds kv_block_idle_before_evict_seconds \
    kv_block_reuse_gap_seconds";
/// Gauges and counters, some by the start that a family of them shares.
const OTHERS: &str = "num_requests_running num_requests_waiting num_requests_swapped \
    kv_cache_usage_perc gpu_cache_usage_perc cpu_cache_usage_perc prompt_tokens generation_tokens \
    request_success num_preemptions admission_rejections prefix_cache_ gpu_prefix_cache_ \
    cpu_prefix_cache_ external_prefix_cache_ mm_cache_ spec_decode_ nixl_ cache_config_info \
    lora_requests_info engine_sleep_state avg_prompt_throughput_toks_per_s \
    avg_generation_throughput_toks_per_s";

static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bvllm[:_][a-z0-9_:]+").expect("it is valid"));
static MATCHER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\w+)\s*(?:=~|!~|!=|=)\s*"[^"]*""#).expect("it is valid"));

pub fn check(input: &Input, report: &mut Report) {
    let (mut queries, mut defined) = (Vec::new(), BTreeSet::new());
    for subject in &input.catalog.subjects {
        let rules = adapter::configurations(subject.document).into_iter();
        let rules = rules.filter_map(|text| serde_saphyr::from_str::<Value>(&text).ok());
        let own =
            matches!(subject.kind(), "ScaledObject" | "PrometheusRule").then(|| subject.value());
        for value in rules.chain(own) {
            let texts =
                |pointer| listed(&value).filter_map(move |it| it.pointer(pointer)?.as_str());
            let asked = ["/seriesQuery", "/metricsQuery", "/expr", "/metadata/query"]
                .into_iter()
                .flat_map(texts);
            queries.extend(asked.map(|query| (subject, query.to_owned())));
            defined.extend(["/name/as", "/record"].into_iter().flat_map(texts).map(str::to_owned));
        }
    }
    for (subject, scaler) in
        input.scalers.iter().filter_map(|(subject, it)| Some((*subject, it.as_ref().ok()?)))
    {
        for (metric, origin) in scaler.spec.metrics.iter().zip(&scaler.origins) {
            match &origin.via {
                // An adapter may serve a histogram's mean under the bare name.
                Via::MetricsApi if !defined.contains(&*metric.name) => {
                    check_names(subject, &metric.name, false, report)
                }
                Via::MetricsApi => {}
                Via::Prometheus(source) => queries.push((subject, source.query.clone())),
                Via::Scrape(scrape) => {
                    let series =
                        scrape.series.clone().unwrap_or_else(|| vec![metric.name.to_string()]);
                    queries.extend(series.into_iter().map(|series| (subject, series)));
                }
            }
        }
    }
    for (subject, query) in queries {
        let only_names = |found: &Captures| {
            if &found[1] == "__name__" { found[0].to_owned() } else { String::new() }
        };
        let text = MATCHER.replace_all(&query, only_names);
        let is_own = |name: &&str| subject.kind() == "ConfigMap" || !defined.contains(*name);
        for name in NAME.find_iter(&text).map(|found| found.as_str()).filter(is_own) {
            check_names(subject, name, !query.contains("=~"), report);
        }
    }
}

/// The adapter's rules, KEDA's triggers and Prometheus's rules.
fn listed(value: &Value) -> impl Iterator<Item = &Value> {
    let recorded = items(&value["spec"]["groups"]).flat_map(|group| items(&group["rules"]));
    let lists = [&value["rules"], &value["externalRules"], &value["spec"]["triggers"]];
    lists.into_iter().flat_map(items).chain(recorded)
}

fn check_names(subject: &Subject, name: &str, is_series: bool, report: &mut Report) {
    let Some(short) = name.strip_prefix("vllm:").or(name.strip_prefix("vllm_")) else { return };
    let known = || HISTOGRAMS.split_whitespace().chain(OTHERS.split_whitespace());
    if is_series && HISTOGRAMS.split_whitespace().any(|histogram| histogram == short) {
        let consequence = format!(
            "{name} is a histogram, which has no series of that name, so the query finds nothing"
        );
        let fix = format!("Divide the rate of {name}_sum by that of {name}_count");
        report.find(Rule::UnknownVllmMetric, subject, consequence, fix);
    } else if !known()
        .any(|real| short.starts_with(real) || (!is_series && real.starts_with(short)))
    {
        let likeness = |real: &&str| strsim::sorensen_dice(short, real);
        let nearest =
            known().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
        let consequence = format!("vLLM exports no {name}, so there is never a value to scale on");
        report.find(
            Rule::UnknownVllmMetric,
            subject,
            consequence,
            format!("The nearest that it exports is vllm:{nearest}"),
        );
    }
}
