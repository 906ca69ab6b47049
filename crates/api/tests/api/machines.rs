use std::time::Duration;

use windlass_core::Time;

use crate::support::*;

fn machine(mut node: Value) -> Machine {
    node["metadata"]["name"] = json!("n");
    let Object::Node(node) = decode(Kind::Node, node) else { panic!("not a node") };
    *node.machine
}

fn tainted(key: &str) -> Value {
    json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}})
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn condition(r#type: &str, status: &str, message: &str) -> Value {
    json!({"status": {"conditions": [{"type": r#type, "status": status, "message": message}]}})
}

#[test]
fn only_a_reclaim_or_a_shutdown_is_a_warning() {
    let (soon, undated) = (Warning::Reclaim(Some(Time(60_000))), Warning::Reclaim(None));
    for (node, warning) in [
        (annotated("windlass.dev/reclaim-at", "1970-01-01T01:01:00+01:00"), Some(soon)),
        (annotated("windlass.dev/reclaim-risk", "true"), Some(Warning::Risk)),
        (tainted("aws-node-termination-handler/spot-itn"), Some(undated)),
        (tainted("aws-node-termination-handler/rebalance-recommendation"), Some(Warning::Risk)),
        (tainted("cloud.google.com/impending-node-termination"), Some(undated)),
        (condition("VMEventScheduled", "True", "Preempt Scheduled"), Some(undated)),
        (condition("Ready", "False", "node is shutting down"), Some(Warning::ShuttingDown)),
        (condition("VMEventScheduled", "True", "Freeze Scheduled"), None),
        (condition("Ready", "Unknown", "Kubelet stopped posting node status."), None),
        (tainted("karpenter.sh/disrupted"), None),
        (json!({"spec": {"unschedulable": true}}), None),
    ] {
        assert_eq!(machine(node.clone()).warning, warning, "{node}");
    }
}

#[test]
fn a_notice_does_not_outlive_its_machine() {
    let ready_since = |moment: &str| {
        let mut node = annotated("windlass.dev/reclaim-at", "2026-01-01T12:00:00Z");
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": moment});
        node["status"]["conditions"] = json!([ready]);
        machine(node).warning
    };
    assert!(ready_since("2026-01-01T11:00:00Z").is_some());
    assert!(ready_since("2026-01-01T12:05:00Z").is_none());
}

#[test]
fn a_node_is_starting_until_its_taints_go_and_its_gpus_come() {
    assert!(machine(tainted("startup-taint.cluster-autoscaler.kubernetes.io/cni")).starting);
    assert!(!machine(tainted("nvidia.com/gpu")).starting);
    let mut node = json!({"metadata": {"labels": {"cloud.google.com/gke-accelerator": "h100"}}});
    assert!(machine(node.clone()).lacks_gpus);
    node["status"]["allocatable"] = json!({"nvidia.com/gpu": "8"});
    assert!(!machine(node).lacks_gpus);
}

#[test]
fn other_autoscalers_marks_protect() {
    let karpenters = json!({"metadata": {"labels": {"karpenter.sh/nodepool": "a"}}});
    let kept = annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true");
    assert!(machine(karpenters).protected && machine(kept).protected);
    let finishing = annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion");
    assert!(pod(finishing).protected);
}

#[test]
fn data_on_the_nodes_disk_is_local_unless_marked_safe() {
    let is_local = |volume: Value, safe: &str| {
        let key = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
        let mut whole = annotated(key, safe);
        whole["spec"]["volumes"] = json!([volume]);
        pod(whole).mooring.local_data
    };
    assert!(is_local(json!({"name": "v", "emptyDir": {}}), "other"));
    assert!(is_local(json!({"name": "v", "hostPath": {"path": "/"}}), ""));
    assert!(!is_local(json!({"name": "v", "emptyDir": {}}), "other, v"));
    assert!(!is_local(json!({"name": "v", "emptyDir": {"medium": "Memory"}}), ""));
    assert_eq!(pod(json!({})).mooring.grace, Duration::from_secs(30));
}

#[test]
fn a_failed_pod_is_a_remnant_once_a_shutdown_failed_it_and_its_owner_has_counted_it() {
    let is_remnant = |reason: &str, (version, kind): (&str, &str), finalizers: &[&str]| {
        let owner = json!({"apiVersion": version, "kind": kind, "controller": true});
        let metadata = json!({"ownerReferences": [owner], "finalizers": finalizers});
        let status = json!({"phase": "Failed", "reason": reason});
        pod(json!({"metadata": metadata, "status": status})).mooring.is_remnant
    };
    assert!(is_remnant("Terminated", ("apps/v1", "ReplicaSet"), &[]));
    assert!(is_remnant("NodeShutdown", ("batch/v1", "Job"), &[]));
    assert!(!is_remnant("Terminated", ("batch/v1", "Job"), &["batch.kubernetes.io/job-tracking"]));
    assert!(!is_remnant("Evicted", ("apps/v1", "ReplicaSet"), &[]));
    assert!(!is_remnant("Terminated", ("kubeflow.org/v1", "PyTorchJob"), &[]));
}

#[test]
fn any_spot_annotation_turns_the_policy_on_and_a_bad_one_is_reported() {
    let policy = pod(annotated("windlass.dev/on-demand-minimum", "2")).mooring.spot;
    assert_eq!(policy, Some(SpotPolicy { on_demand_minimum: 2, spare: 0 }));
    assert_eq!(pod(json!({})).mooring.spot, None);
    for key in ["windlass.dev/spot", "windlass.dev/spot-spare"] {
        let problem = pod(annotated(key, "-1")).problem;
        std::assert_matches!(problem, Some(Problem::Invalid(text)) if text.starts_with(key));
    }
}

#[test]
fn only_the_default_schedulers_verdict_makes_a_pod_unschedulable() {
    let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let by = |scheduler: &str| {
        let status = json!({"conditions": [verdict]});
        pod(json!({"spec": {"schedulerName": scheduler}, "status": status})).mooring.unschedulable
    };
    assert!(by("default-scheduler") && !by("volcano"));
}
