use windlass_api::sizing::{Checkpoint, Vpa, limits, view, workloads_of};
use windlass_api::wire;
use windlass_core::Time;
use windlass_core::sizing::{Mode, Pair, Progress, Recent, Shortage};

use crate::support::*;

fn manifest(spec: &str) -> String {
    format!(
        "apiVersion: autoscaling.k8s.io/v1\nkind: VerticalPodAutoscaler\nmetadata: {{name: web}}\n\
         spec: {{targetRef: {{kind: Deployment, name: web}}, {spec}}}\n"
    )
}

fn vpa(spec: &str) -> Vpa {
    read(&manifest(spec)).sizers.remove(0)
}

fn decoded<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_containers_own_policy_replaces_the_wildcard_and_a_bare_off_is_off() {
    let vpa = vpa("updatePolicy: {updateMode: Off}, resourcePolicy: {containerPolicies: [\
         {containerName: '*', maxAllowed: {cpu: 0.5}, oomBumpUpRatio: '1.5'},\
         {containerName: proxy, mode: Off}, {containerName: db, controlledResources: [memory]}]}");
    let policy = vpa.policy.unwrap();
    assert_eq!((policy.mode, vpa.is_ours), (Mode::Off, false));
    assert_eq!((policy.of("app").max.cpu, policy.of("app").bump_ratio), (500, 1.5));
    assert_eq!(policy.of("proxy").controlled, Pair { cpu: false, memory: false });
    assert_eq!((policy.of("db").controlled.memory, policy.of("db").max.cpu), (true, i64::MAX));
}

#[test]
fn a_spec_that_cannot_be_served_is_left_out_with_its_file_and_cause() {
    let container = |rules| format!("resourcePolicy: {{containerPolicies: [{{{rules}}}]}}");
    for (spec, words) in [
        ("updatePolicy: {updateMode: Sometimes}".into(), "updateMode is Off"),
        (container("minAllowed: {cpu: 2}, maxAllowed: {cpu: 1}"), "above maxAllowed"),
        (container("controlledResources: [nvidia.com/gpu]"), "only cpu and memory"),
    ] {
        let read = read(&manifest(&spec));
        let warning = read.warnings.first().unwrap();
        assert!(read.sizers.is_empty() && warning.contains(words), "{warning}");
        assert!(warning.starts_with("in.yaml:1"), "{warning}");
    }
}

#[test]
fn only_utilization_of_the_same_workload_pins_a_resource() {
    let pinned = |name: &str, metrics: &str| {
        let hpa = format!(
            "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {{name: h}}\nspec: \
             {{scaleTargetRef: {{kind: Deployment, name: {name}}}, maxReplicas: 9, metrics: [{metrics}]}}"
        );
        let read = read(&format!("{}---\n{hpa}", manifest("")));
        let mut policy = read.sizers[0].policy.clone().unwrap();
        read.sizers[0].yield_to(&read.scalers, &mut policy);
        ["app", "proxy"].map(|container| !policy.of(container).controlled.cpu)
    };
    let average =
        "{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 1}}}";
    let of_app = "{type: ContainerResource, containerResource: \
                  {name: cpu, container: app, target: {type: Utilization, averageUtilization: 60}}}";
    assert_eq!([pinned("web", ""), pinned("other", "")], [[true; 2], [false; 2]]);
    assert_eq!([pinned("web", average), pinned("web", of_app)], [[false; 2], [true, false]]);
}

#[test]
fn a_checkpoint_of_the_stock_recommender_is_read_and_written_back_alike() {
    let moment = "2026-03-02T00:00:00Z";
    let histogram = |weights| json!({"referenceTimestamp": moment, "bucketWeights": weights, "totalWeight": 30.0});
    let status = json!({
        "version": "v3",
        "lastUpdateTime": moment,
        "cpuHistogram": histogram(json!({"7": 10000, "12": 5000})),
        "memoryHistogram": histogram(json!({"40": 10000})),
        "firstSampleStart": "2026-03-01T00:00:00Z",
        "lastSampleStart": moment,
        "totalSamplesCount": 1440,
    });
    let now = Time(moment.parse::<jiff::Timestamp>().unwrap().as_millisecond());
    let mut learned = decoded::<Checkpoint>(json!({"status": status})).learned(now).unwrap();
    learned.recent = Recent { slot: 9, peaks: [Pair { cpu: 1, memory: 2 }].into() };
    learned.shortage = Some(Shortage { at: now, bytes: 3 });
    let mut written = Checkpoint::manifest(&vpa(""), "app", &learned, now);
    assert_eq!(written["status"], status);
    assert_eq!(decoded::<Checkpoint>(written.clone()).learned(now), Some(learned));

    // Another recommender has gone on from there, so our part is out of date.
    written["status"]["totalSamplesCount"] = 2000.into();
    assert_eq!(decoded::<Checkpoint>(written).learned(now).unwrap().recent, Recent::default());
}

#[test]
fn a_pod_shows_its_kill_and_the_requests_that_are_really_in_effect() {
    let run = json!({"reason": "OOMKilled", "startedAt": "2026-03-01T00:00:00Z", "finishedAt": "2026-03-01T00:00:20Z"});
    let pod: wire::Pod = decoded(json!({
        "spec": {"containers": [{
            "name": "app",
            "resources": {"requests": {"memory": "2Gi"}},
            "resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}],
        }]},
        "status": {
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
            "containerStatuses": [
                {"name": "app", "resources": {"requests": {"memory": "1Gi"}}, "lastState": {"terminated": run}},
            ],
        },
    }));
    let pod = view(&pod, |_| None).unwrap();
    let app = &pod.containers[0];
    assert_eq!((app.size.requests.memory, app.applied.memory), (2 << 30, 1 << 30));
    assert_eq!((app.killed.unwrap().lived.as_secs(), pod.progress), (20, Progress::Infeasible));
    assert_eq!(app.restarts, Pair { cpu: false, memory: true });
}

#[test]
fn pods_belong_to_their_controller_and_to_what_made_it() {
    let of = |api: &str, kind: &str, name: &str, label: &str| {
        let owner = json!({"apiVersion": api, "kind": kind, "name": name, "controller": true});
        let metadata = decoded(json!({"labels": {label: "5d9"}, "ownerReferences": [owner]}));
        workloads_of(&metadata).collect::<Vec<_>>().join(" ")
    };
    let replica_set = |label| of("apps/v1", "ReplicaSet", "web-5d9", label);
    assert_eq!(replica_set("pod-template-hash"), "Deployment/web ReplicaSet/web-5d9");
    assert_eq!(replica_set("rollouts-pod-template-hash"), "Rollout/web ReplicaSet/web-5d9");
    assert_eq!(of("batch/v1", "Job", "sum-29540160", "a"), "CronJob/sum Job/sum-29540160");
    assert_eq!(of("batch/v1", "Job", "sum-2", "a"), "Job/sum-2");
}

#[test]
fn the_strictest_range_and_quota_count() {
    let range =
        |max| decoded(json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": max}}]}}));
    let quota = decoded(json!({"status": {
        "hard": {"cpu": "9", "requests.cpu": "10", "limits.memory": "1Gi"},
        "used": {"cpu": "4", "requests.cpu": "4", "limits.memory": "2Gi"},
    }}));
    let limits = limits(&[range("4"), range("2")], [&quota]);
    let left = limits.quota_left;
    assert_eq!((limits.container.cpu.max, left.requests.cpu, left.limits.memory), (2000, 5000, 0));
}
