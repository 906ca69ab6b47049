use windlass_sim::sizes::Sizes;
use windlass_sim::summary::Summary;

use crate::support::*;

fn web(replicas: u32, resources: Value) -> Value {
    let pod = json!({"containers": [{"name": "main", "resources": resources}]});
    service("Deployment", "web", replicas, 0).with(json!({"spec": {"template": {"spec": pod}}}))
}

fn roomy() -> Value {
    web(4, json!({"requests": {"cpu": 8, "memory": "16Gi"}, "limits": {"memory": "16Gi"}}))
}

fn vpa(mode: &str) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web")
        .with(json!({"spec": {"targetRef": target, "updatePolicy": {"updateMode": mode}}}))
}

fn using(duration: &str, usage: &str) -> String {
    format!("duration: {duration}, workloads: [{{name: web, usage: {{{usage}}}}}]")
}

fn sizes(summary: &Summary, run: usize) -> &Sizes {
    summary.runs[run].sizes.as_ref().unwrap()
}

#[test]
fn without_an_autoscaler_requests_stay_and_are_counted_against_use() {
    let summary = run(&using("601m", "full: {cpu: 2, memory: 4Gi}"), &[node("n", 0), roomy()]);
    let Sizes { cpu, memory, .. } = sizes(&summary, 0);
    let hours = [cpu.requested, cpu.used, memory.requested, memory.unused];
    assert_eq!(hours.map(f64::round), [320.0, 80.0, 640.0, 480.0]);
}

#[test]
fn resizing_in_place_leaves_less_unused_than_the_vpa_model_and_evicts_nobody() {
    let usage = "idle: {cpu: 1, memory: 3Gi}, full: {cpu: 2, memory: 4Gi}, load: [1, 0.8]";
    let objects = [node("n", 0), roomy(), vpa("InPlaceOrRecreate")];
    let summary = compare(&[Windlass, StockModel], &using("1d", usage), &objects);
    let (ours, stock) = (sizes(&summary, 0), sizes(&summary, 1));
    assert!(ours.resizes_in_place >= 4 && stock.resizes_in_place >= 4);
    assert_eq!((ours.oom_kills, summary.runs[0].evictions), (0, 0));
    assert_eq!((ours.cpu.time_above_request, ours.memory.time_above_request), (0.0, 0.0));
    assert!(ours.memory.unused < stock.memory.unused, "{}", json!(summary.runs));
}

#[test]
fn recreating_replaces_each_pod_once_with_one_that_is_large_enough() {
    let small = web(3, json!({"requests": {"cpu": 1, "memory": "1Gi"}}));
    let objects = [node("n", 0), small, vpa("Recreate")];
    let summary = run(&using("3h", "full: {cpu: 4, memory: 4Gi}"), &objects);
    assert_eq!((summary.runs[0].evictions, placements(&summary).len()), (3, 3));
    assert!(sizes(&summary, 0).cpu.time_above_request < 0.05);
}

#[test]
fn no_pod_is_evicted_for_a_size_that_fits_nowhere() {
    let objects =
        [node("n", 0), web(2, json!({"requests": {"cpu": 30}})), vpa("InPlaceOrRecreate")];
    let summary = run(&using("2h", "full: {cpu: 50, memory: 1Gi}"), &objects);
    assert_eq!((summary.runs[0].evictions, placements(&summary).len()), (0, 2));
}

#[test]
fn a_container_that_is_killed_before_its_first_sample_gets_more_until_it_runs_or_is_capped() {
    let kills = |duration, most: &str| {
        let policy = json!({"containerName": "*", "maxAllowed": {"memory": most}});
        let vpa = vpa("InPlace")
            .with(json!({"spec": {"resourcePolicy": {"containerPolicies": [policy]}}}));
        let objects = [node("n", 0), web(1, json!({"limits": {"memory": "5Gi"}})), vpa];
        let summary = run(&using(duration, "full: {cpu: 1, memory: 7Gi}"), &objects);
        (sizes(&summary, 0).oom_kills, sizes(&summary, 0).resizes_in_place)
    };
    assert_eq!(kills("2h", "64Gi").0, 2);
    assert_eq!(kills("2h", "6Gi"), (120, 1));
}

#[test]
fn under_constant_load_a_scaler_and_a_sizer_settle_on_one_size_and_one_count() {
    let changes = |scheduler, target: &Value, days: u32| {
        let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
        let workload = vpa("Off")["spec"]["targetRef"].take();
        let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", "web").with(
            json!({"spec": {"scaleTargetRef": workload, "maxReplicas": 40, "metrics": [metric]}}),
        );
        let spec = format!(
            "duration: {days}d, workloads: [{{name: web, traffic: {{perReplica: 10, demand: [20]}}, \
             usage: {{idle: {{cpu: 0, memory: 2Gi}}, full: {{cpu: 8, memory: 2Gi}}}}}}]"
        );
        let objects = [node("n", 0), roomy(), vpa("InPlaceOrRecreate"), hpa];
        let run = compare(&[scheduler], &spec, &objects).runs.remove(0);
        let (service, resizes) = (&run.services[0], run.sizes.unwrap().resizes_in_place);
        (service.final_replicas, service.rescales, resizes, run.evictions)
    };
    let utilization = json!({"type": "Utilization", "averageUtilization": 60});
    for target in [&utilization, &json!({"type": "AverageValue", "averageValue": "5"})] {
        let settled = changes(Windlass, target, 1);
        assert!(settled.0 <= 5 && settled.2 > 0, "{settled:?}");
        assert_eq!(changes(Windlass, target, 3), settled);
    }
    // Each smaller request raises the utilization, and each added replica lowers the use.
    assert!(changes(StockModel, &utilization, 3).0 > 5);
}

#[test]
fn a_replica_that_is_out_of_memory_serves_nothing() {
    let spec = "duration: 10h, workloads: [{name: web, traffic: {demand: [4]}, \
                usage: {full: {cpu: 1, memory: 17Gi}}}]";
    assert!(run(spec, &[node("n", 0), roomy()]).runs[0].services[0].shortfall > 0.99);
}

#[test]
fn usage_that_cannot_be_played_is_refused_with_its_cause() {
    let full = "full: {cpu: 1, memory: 1Gi}";
    for (spec, words) in [
        (format!("workloads: [{{name: web, usage: {{{full}}}}}]"), "`duration`"),
        (using("1h", &format!("{full}, container: other")), "names a container"),
        (using("1h", &format!("{full}, load: []")), "`load` from 0 to 1"),
        (using("1h", "full: {cpu: lots, memory: 1Gi}"), "lots"),
    ] {
        let error = script(&manifests(&spec, &[roomy()])).err().unwrap().to_string();
        assert!(error.contains(words) && error.contains("test.yaml"), "{error}");
    }
}
