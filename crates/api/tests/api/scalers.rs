use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};
use windlass_api::crd::scaler::{Learned, Scaler, ScalerStatus, parse_selector, promql};
use windlass_api::manifest::{self, Error, Manifests};
use windlass_core::Time;
use windlass_core::object::{Operator, Requirement, Selector};
use windlass_core::replicas::{Behavior, Change, Memory, MetricKind, Target};

fn read(api_version: &str, kind: &str, metadata: Value, extra: Value) -> Result<Manifests, Error> {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "llm"});
    let mut spec = json!({"scaleTargetRef": target, "maxReplicas": 9});
    spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    manifest::read_text("in.json", &object.to_string(), &Default::default())
}

fn scaler(extra: Value) -> Result<Scaler, Error> {
    Ok(read("windlass.dev/v1alpha1", "WorkloadScaler", json!({"name": "s"}), extra)?
        .scalers
        .remove(0))
}

fn hpa(version: &str, annotations: Value, extra: Value) -> Manifests {
    let metadata = json!({"name": "s", "annotations": annotations});
    read(&format!("autoscaling/{version}"), "HorizontalPodAutoscaler", metadata, extra).unwrap()
}

fn external(target: Value) -> Value {
    json!([{"type": "External", "external": {"metric": {"name": "load"}, "target": target}}])
}

#[test]
fn the_defaults_are_the_hpas() {
    let plain = scaler(json!({})).unwrap().spec;
    assert_eq!((plain.min_replicas, plain.behavior), (1, None));
    let [cpu] = &plain.metrics[..] else { panic!() };
    assert_eq!(
        (cpu.kind, &*cpu.name, cpu.target),
        (MetricKind::Resource, "cpu", Target::Utilization(80))
    );
    let tuned = scaler(json!({"behavior": {"scaleUp": {"tolerance": 0.05}}})).unwrap().spec;
    let mut expected = Behavior::default();
    expected.up.tolerance = 0.05;
    assert_eq!(tuned.behavior, Some(expected));
    let inference = json!({"inference": {"server": "vllm", "latencyTarget": "500ms"}});
    assert!(scaler(inference).unwrap().spec.metrics.is_empty());
}

#[test]
fn a_mistake_is_refused_with_its_field() {
    let load = external(json!({"type": "Value", "value": 1}));
    let source = |source: Value| json!({"metrics": load, "sources": [source]});
    for (extra, cause) in [
        (json!({"minReplicas": 10}), "at least minReplicas"),
        (json!({"minReplicas": 0}), "needs an Object or External metric"),
        (json!({"maxReplica": 3}), "did you mean `maxReplicas`"),
        (json!({"scaleTargetRef": {"kind": "Deployment", "name": "../x"}}), "not a valid name"),
        (json!({"metrics": [{"type": "Pods"}]}), "metrics[0]: its type is Pods"),
        (json!({"metrics": external(json!({"type": "Value", "value": "0"}))}), "above zero"),
        (source(json!({"metric": "lod", "prometheus": {"query": "x"}})), "is named \"lod\""),
        (source(json!({"metric": "load", "prometheus": {"query": "sum("}})), "not valid PromQL"),
        (source(json!({"metric": "load", "scrape": {"port": 1, "path": "@h/"}})), "plain path"),
        (source(json!({"metric": "load", "scrape": {"port": 1, "series": ["a+b"]}})), "as name or"),
        (json!({"inference": {"server": "vllm", "latencyTarget": "soon"}}), "latencyTarget"),
        (
            json!({"schedules": [{"minReplicas": 2, "start": "8:00", "end": "9:00", "timeZone": "Mars"}]}),
            "schedules[0]: \"Mars\" is not a time zone",
        ),
    ] {
        let error = scaler(extra).unwrap_err().to_string();
        assert!(error.starts_with("in.json:1: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn every_version_of_an_hpa_reads_alike() {
    let object = json!({"apiVersion": "v1", "kind": "Service", "name": "gate"});
    let selector = json!({"matchLabels": {"queue": "a"}});
    let current = json!({
        "metrics": [
            {"type": "Object", "object": {"describedObject": object, "metric": {"name": "rps"},
                "target": {"type": "AverageValue", "averageValue": "5"}}},
            {"type": "External", "external": {"metric": {"name": "depth", "selector": selector},
                "target": {"type": "Value", "value": "500m"}}},
            {"type": "Resource", "resource": {"name": "cpu",
                "target": {"type": "Utilization", "averageUtilization": 60}}},
        ],
        "behavior": {"scaleDown": {"policies": [{"type": "Pods", "value": 1, "periodSeconds": 60}]}},
    });
    let metrics = json!([
        {"type": "Object", "object": {"target": object, "metricName": "rps", "targetValue": "0", "averageValue": "5"}},
        {"type": "External", "external": {"metricName": "depth", "metricSelector": selector, "targetValue": "500m"}},
    ]);
    let behavior = json!({"ScaleUp": null, "ScaleDown": {"StabilizationWindowSeconds": null,
        "Policies": [{"Type": "Pods", "Value": 1, "PeriodSeconds": 60}]}});
    let annotations = json!({
        "autoscaling.alpha.kubernetes.io/metrics": metrics.to_string(),
        "autoscaling.alpha.kubernetes.io/behavior": behavior.to_string(),
    });
    let v2 = hpa("v2", json!({}), current.clone()).scalers;
    assert_eq!(v2[0].spec.behavior.as_ref().unwrap().down.policies[0].change, Change::Pods(1));
    assert_eq!(v2[0].spec.metrics[1].target, Target::Value(500));
    assert_eq!(hpa("v2beta2", json!({}), current).scalers, v2);
    assert_eq!(hpa("v1", annotations, json!({"targetCPUUtilizationPercentage": 60})).scalers, v2);
}

#[test]
fn a_broken_hpa_draws_a_warning_and_stops_nothing() {
    let read = hpa("v2", json!({}), json!({"minReplicas": 10}));
    assert!(read.scalers.is_empty() && read.warnings.first().unwrap().contains("left out"));
}

#[test]
fn a_schedule_follows_the_local_clock_overnight_and_through_its_changes() {
    let night = json!({"minReplicas": 5, "start": "22:00", "end": "06:00", "days": ["Sat"], "timeZone": "Europe/Berlin"});
    let launch =
        json!({"minReplicas": 9, "start": "00:00", "end": "24:00", "dates": ["2027-04-03"]});
    let schedule = scaler(json!({"schedules": [night, launch]})).unwrap().schedule;
    let time = |text: &str| Time(text.parse::<Timestamp>().unwrap().as_millisecond());
    // Summer time starts during the first night.
    for (moment, minutes_ahead, expected) in [
        ("2027-03-27T20:59Z", 0, 0),
        ("2027-03-27T20:55Z", 6, 5),
        ("2027-03-28T03:59Z", 0, 5),
        ("2027-03-28T04:00Z", 0, 0),
        ("2027-03-28T21:00Z", 0, 0),
        ("2027-04-03T23:59Z", 0, 9),
        ("2027-04-04T00:00Z", 0, 5),
    ] {
        let ahead = time(moment) + Duration::from_mins(minutes_ahead);
        assert_eq!(schedule.minimum(time(moment), ahead), expected, "{moment}");
    }
}

#[test]
fn what_was_learned_reads_back() {
    let learned = Learned::of(&Memory { version: 3, numbers: vec![0.1, -7.0] });
    let status = ScalerStatus { learned, ..ScalerStatus::default() };
    assert_eq!(serde_json::from_value::<ScalerStatus>(json!(status)).unwrap(), status);
}

fn confined(query: &str) -> Result<String, String> {
    promql::narrowed(query, &Selector::default(), Some(("namespace", "mine")))
}

#[test]
fn a_query_that_cannot_be_confined_or_is_too_large_is_refused() {
    let deep = format!("{}x{}", "(".repeat(300), ")".repeat(300));
    for query in [r#"x{namespace="theirs"}"#, r#"x{a="1" or b="2"}"#, "info(x)", "x[1e300]", &deep]
    {
        assert!(confined(query).is_err(), "{query}");
    }
    assert!(confined(&["x"; 819].join(" or ")).is_ok());
}

#[test]
fn a_selector_stays_text_in_a_query() {
    let any =
        Requirement { key: "a".into(), operator: Operator::In(vec!["1.5".into(), "|".into()]) };
    let selector = Selector(vec![any, Requirement::equals("b", r#""} or y{c=""#)]);
    let query = promql::narrowed("x", &selector, None).unwrap();
    assert_eq!(query, r#"x{a=~"1\\.5|\\|",b="\"} or y{c=\""}"#);
}

proptest! {
    #[test]
    fn every_series_of_a_query_is_confined(query in Just("series".to_owned()).prop_recursive(4, 16, 2, |inner| {
        let forms = vec![
            "sum by (pod) (A) / B", "topk(scalar(A), B)", "-(A) unless on (a) (B)", "quantile(scalar(A), B)",
            "max_over_time((A)[5m:] offset 1m) + rate(series{job=~'a|b'}[1m] @ 5)",
            "label_replace(A, 'namespace', 'x', '', '') # B\n", "clamp_min(A, scalar({__name__='series'}))",
        ];
        (prop::sample::select(forms), inner.clone(), inner)
            .prop_map(|(form, a, b)| form.replace("# B", "# c").replace('A', &a).replace('B', &b))
    })) {
        let sent = confined(&query).unwrap();
        prop_assert_eq!(sent.matches(r#"namespace="mine""#).count(), query.matches("series").count());
    }
}

#[test]
fn a_scales_selector_is_read_or_refused() {
    let selector = parse_selector("app=llm,tier in (a, b),!canary,zone!=x,track").unwrap();
    let labels = |tier| [("app", "llm"), ("tier", tier), ("track", "")].into_iter().collect();
    assert!(selector.matches(&labels("b")) && !selector.matches(&labels("c")));
    for text in ["", "a=b c", "a in (b", "!a=b", ","] {
        assert_eq!(parse_selector(text), None, "{text}");
    }
}

#[test]
fn all_pods_of_a_gang_are_expected_with_their_limits_as_requests() {
    let container = json!({"name": "main", "resources": {"limits": {"nvidia.com/gpu": 8}}});
    let gang = json!({"size": 4, "workerTemplate": {"spec": {"containers": [container]}}});
    let target: windlass_api::crd::scaler::Target =
        serde_json::from_value(json!({"spec": {"leaderWorkerTemplate": gang}})).unwrap();
    let leaders = parse_selector("app=llm,leaderworkerset.sigs.k8s.io/worker-index=0").unwrap();
    let expected = target.expectation(Default::default(), leaders, 3, &Default::default());
    assert_eq!((expected.pods, Some(expected.selector)), (12, parse_selector("app=llm")));
    assert_eq!(expected.template.unwrap().shape.requests.get("nvidia.com/gpu"), 8);
}
