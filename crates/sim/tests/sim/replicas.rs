use windlass_sim::services::Service;

use crate::support::*;

fn scaler(kind: &str, spec: Value) -> Value {
    let version = if kind == "WorkloadScaler" { "windlass.dev/v1alpha1" } else { "autoscaling/v2" };
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "chat"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 16}).with(spec);
    object(version, kind, "chat").with(json!({"spec": spec}))
}

fn on_load(kind: &str) -> Value {
    let target = json!({"type": "AverageValue", "averageValue": "10"});
    let metric =
        json!({"type": "External", "external": {"metric": {"name": "load"}, "target": target}});
    scaler(kind, json!({"metrics": [metric]}))
}

/// The service under Windlass, and under the stock model.
fn serve(scenario: &str, traffic: &str, scalers: &[Value]) -> [Service; 2] {
    let spec =
        format!("{scenario}, workloads: [{{name: chat, traffic: {{perReplica: 10, {traffic}}}}}]");
    let objects = [&[node("a", 16), service("Deployment", "chat", 2, 1)], scalers].concat();
    let mut runs = compare(&[Windlass, StockGangModel], &spec, &objects).runs.into_iter();
    [(); 2].map(|()| runs.next().unwrap().services.remove(0))
}

#[test]
fn demand_that_waits_for_a_model_to_load_is_the_shortfall() {
    let scenario = format!("{INSTANT}, duration: 2h");
    let [ours, _] = serve(&scenario, "demand: [20, 60], loadTime: 15m, timeout: 20s", &[]);
    assert_eq!((ours.demand_hours, ours.replica_hours, ours.capacity_hours), (8.0, 8.0, 6.5));
    assert_eq!(ours.shortfall, 1.5 / 8.0);
    assert_eq!((ours.p95_latency_seconds, ours.rescales, ours.scaler), (Some(21.0), 1, None));
}

#[test]
fn an_hpa_runs_as_if_imported_and_looks_ahead_only_under_windlass() {
    let traffic =
        "demand: [20, 20, 150, 150, 20], smooth: true, loadTime: 6m, metrics: {load: demand}";
    let [ours, stock] = serve("duration: 20h", traffic, &[on_load("HorizontalPodAutoscaler")]);
    assert!(
        ours.shortfall < 0.02 && stock.shortfall > 1.5 * ours.shortfall,
        "{} {}",
        ours.shortfall,
        stock.shortfall
    );
    assert!(
        ours.replica_hours < 1.1 * stock.replica_hours,
        "{} {}",
        ours.replica_hours,
        stock.replica_hours
    );
    assert_eq!(ours.scaler.as_deref(), Some("default/chat"));
}

#[test]
fn a_reactive_scaler_is_the_hpa_model() {
    let reactive = on_load("WorkloadScaler").with(json!({"spec": {"mode": "Reactive"}}));
    let [ours, stock] = serve("duration: 4h", "demand: [20, 90, 40], loadTime: 6m", &[reactive]);
    assert_eq!((ours.replica_hours, ours.most_replicas), (stock.replica_hours, 9));
}

#[test]
fn a_model_server_needs_only_a_latency_target() {
    let inference = json!({"inference": {"server": "vllm", "latencyTarget": "1s"}});
    let traffic = "demand: [16, 80, 80, 24], requestTime: 5s, loadTime: 3m";
    let [ours, stock] = serve("duration: 4h", traffic, &[scaler("WorkloadScaler", inference)]);
    assert!(
        ours.shortfall < 0.08 && (3..=4).contains(&ours.final_replicas),
        "{} {}",
        ours.shortfall,
        ours.final_replicas
    );
    assert_eq!(stock.final_replicas, 3);
}

#[test]
fn cpu_follows_the_load_and_a_run_without_a_duration_ends() {
    let hpa = scaler("HorizontalPodAutoscaler", json!({}));
    for service in serve("seed: 1", "demand: [20, 64]", &[hpa]) {
        assert!((8..=9).contains(&service.final_replicas), "{}", service.final_replicas);
    }
}

#[test]
fn a_service_sleeps_and_is_woken() {
    let sleepy = on_load("WorkloadScaler").with(json!({"spec": {"minReplicas": 0}}));
    let [ours, _] = serve("duration: 4h", "demand: [10, 0, 0, 10], loadTime: 10m", &[sleepy]);
    assert!(ours.replica_hours < 2.6 && ours.final_replicas == 1, "{}", ours.replica_hours);
}

#[test]
fn replicas_are_ready_when_a_scheduled_peak_begins() {
    let schedules =
        json!([{"minReplicas": 9, "start": "03:00", "end": "04:00", "timeZone": "Europe/Berlin"}]);
    let scheduled = on_load("WorkloadScaler").with(json!({"spec": {"schedules": schedules}}));
    let [ours, stock] =
        serve("duration: 4h", "demand: [0, 20, 90, 20], loadTime: 6m", &[scheduled]);
    assert!(
        ours.shortfall < 0.015 && stock.shortfall > 0.05,
        "{} {}",
        ours.shortfall,
        stock.shortfall
    );
}

#[test]
fn a_misspelt_metric_is_an_error_and_a_scaler_without_a_target_a_note() {
    let spec = "workloads: [{name: chat, traffic: {demand: [1], metrics: {laod: queued}}}]";
    let objects = [on_load("WorkloadScaler"), service("Deployment", "chat", 1, 1)];
    let error = script(&manifests(spec, &objects)).err().unwrap().to_string();
    assert!(error.contains("no scaler of default/chat has a metric named \"laod\""), "{error}");
    let notes = script(&manifests("", &objects[..1])).unwrap().notes;
    assert_eq!(
        notes,
        ["the scaler default/chat does nothing: the input has no Deployment chat with replicas"]
    );
}

#[test]
fn nodes_are_bought_before_the_replicas_that_a_daily_peak_needs() {
    let allocatable = json!({"cpu": 64, "memory": "512Gi", "nvidia.com/gpu": 2});
    let spec = json!({"maxNodes": 8, "template": {"allocatable": allocatable}});
    let group = object("windlass.dev/v1alpha1", "NodeGroup", "gpu").with(json!({"spec": spec}));
    let objects = [group, service("Deployment", "chat", 2, 1), on_load("WorkloadScaler")];
    let traffic = "{perReplica: 10, step: 8h, demand: [20, 100, 20], loadTime: 1m}";
    let spec = format!("duration: 5d, workloads: [{{name: chat, traffic: {traffic}}}]");
    let runs = compare(&[Windlass, StockGangModel], &spec, &objects).runs;
    let [ours, stock] = [0, 1].map(|run| runs[run].services[0].shortfall);
    assert!(ours < stock / 2.0, "{ours} {stock}");
}
