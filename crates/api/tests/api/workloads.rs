use windlass_api::workload::expand;
use windlass_core::Time;

use crate::support::*;

fn workload(kind: &str, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": {"app": "w"}});
    spec["template"] = json!({"metadata": {"labels": {"app": "w"}}, "spec": {"containers": [{}]}});
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "w"}, "spec": spec})
}

fn running(name: &str, (api_version, kind, owner): (&str, &str, &str), labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "n0"},
        "metadata": {"name": name, "labels": labels, "ownerReferences": [
            {"apiVersion": api_version, "kind": kind, "name": owner, "uid": "u", "controller": true}]}})
}

fn expanded(input: Value) -> Vec<Object> {
    let Manifests { objects, workloads, .. } = read(&input.to_string());
    let objects: Vec<_> = objects.into_iter().map(|dated| dated.object).collect();
    expand(&workloads, &objects, Time(0), &Translator::default()).unwrap()
}

fn new_pods(input: Value) -> Vec<String> {
    pods(expanded(input)).iter().map(|pod| pod.key.name.to_string()).collect()
}

#[test]
fn a_deployment_makes_only_the_pods_that_it_lacks() {
    let deployment = workload("Deployment", json!({"replicas": 3}));
    let mut replica_set = workload("ReplicaSet", json!({"replicas": 3}));
    replica_set["metadata"] = json!({"name": "w-abc", "uid": "u", "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "Deployment", "name": "w", "controller": true}]});
    let pod = running("x", ("apps/v1", "ReplicaSet", "w-abc"), json!({"pod-template-hash": "abc"}));
    assert_eq!(new_pods(json!([deployment])).len(), 3);
    assert_eq!(new_pods(json!([deployment, pod])).len(), 2);
    assert_eq!(new_pods(json!([replica_set, pod])).len(), 2);
    assert_eq!(new_pods(json!([deployment, replica_set, pod])).len(), 2);
}

#[test]
fn a_stateful_set_fills_its_gaps_with_their_claims() {
    let spec = json!({"replicas": 3, "ordinals": {"start": 1},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    let pod = running("w-2", ("apps/v1", "StatefulSet", "w"), json!({}));
    let made = expanded(json!([workload("StatefulSet", spec), pod]));
    let stored = made.iter().filter(|object| !matches!(object, Object::Group(_)));
    let names: Vec<_> = stored.map(|object| object.identity().1.name.to_string()).collect();
    assert_eq!(names, ["data-w-1", "w-1", "data-w-3", "w-3"]);
    let mount = PodVolume::Claim { name: "data-w-1".into(), ephemeral: false };
    assert_eq!(pods(made)[0].shape.volumes, [mount]);
}

#[test]
fn a_daemon_set_serves_each_node_that_it_tolerates_once() {
    let node = |name, taint| {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
            "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]}})
    };
    let cordon = "node.kubernetes.io/unschedulable";
    let pod = running("x", ("apps/v1", "DaemonSet", "w"), json!({}));
    let daemons = workload("DaemonSet", json!({}));
    let input = json!([daemons, pod, node("n0", cordon), node("n1", cordon), node("n2", "gpu")]);
    assert_eq!(new_pods(input), ["w-n1"]);
}

#[test]
fn a_job_makes_pods_for_the_indexes_that_are_left() {
    let spec = json!({"parallelism": 4, "completions": 6, "completionMode": "Indexed"});
    let mut job = workload("Job", spec);
    job["status"] = json!({"succeeded": 3, "completedIndexes": "0-1,4"});
    let index = json!({"batch.kubernetes.io/job-completion-index": "3"});
    assert_eq!(
        new_pods(json!([job, running("x", ("batch/v1", "Job", "w"), index)])),
        ["w-2", "w-5"]
    );
    job["spec"]["suspend"] = json!(true);
    assert_eq!(new_pods(json!([job])), [""; 0]);
}

#[test]
fn a_jobs_scheduling_policy_or_workload_becomes_a_native_group() {
    let min_count = |input: Value| {
        let made = expanded(input);
        let gang = pods(made.clone()).remove(0).membership.unwrap().gang;
        let identity = (Kind::Group(GroupKind::Native), Key::new("default", gang.name));
        assert_eq!(gang.declared_by, Some(GroupKind::Native));
        match made.into_iter().find(|object| object.identity() == identity) {
            Some(Object::Group(Group { policy: Policy::Gang(policy), .. })) => policy.min_count,
            other => panic!("{other:?}"),
        }
    };
    let job =
        |scheduling: Value| workload("Job", json!({"parallelism": 4, "scheduling": scheduling}));
    assert_eq!(min_count(json!([job(json!({"schedulingPolicy": {"gang": {}}}))])), 4);
    assert_eq!(min_count(json!([job(json!({}))])), 1);
    let native = json!({"apiVersion": "scheduling.k8s.io/v1beta1", "kind": "Workload",
        "metadata": {"name": "x"}, "spec": {
            "controllerRef": {"apiGroup": "batch", "kind": "Job", "name": "w"},
            "podGroupTemplates": [{"name": "t", "schedulingPolicy": {"gang": {"minCount": 3}}}]}});
    assert_eq!(min_count(json!([job(Value::Null), native])), 3);
}
