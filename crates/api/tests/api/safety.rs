//! What the engine's safety rules rest on, as it is read from objects.

use std::time::Duration;

use crate::support::*;

#[test]
fn mirror_and_daemon_set_pods_are_part_of_their_node() {
    let owned_by = |kind: &str| json!({"ownerReferences": [{"kind": kind, "controller": true}]});
    for (metadata, expected) in [
        (json!({"annotations": {"kubernetes.io/config.mirror": "1"}}), true),
        (owned_by("DaemonSet"), true),
        (owned_by("ReplicaSet"), false),
    ] {
        let pod = pod(json!({"metadata": metadata}));
        assert_eq!((pod.standing.part_of_node, pod.protected), (expected, expected), "{metadata}");
    }
}

#[test]
fn each_do_not_disrupt_annotation_protects_its_pod() {
    for (key, yes, no) in [
        ("karpenter.sh/do-not-disrupt", "true", "false"),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false", "true"),
    ] {
        let protects = |value| pod(json!({"metadata": {"annotations": {key: value}}})).protected;
        assert!(protects(yes) && !protects(no), "{key}");
    }
}

#[test]
fn local_and_host_path_volumes_are_local() {
    for (source, expected) in [("local", true), ("hostPath", true), ("nfs", false)] {
        let volume = json!({"metadata": {"name": "v"}, "spec": {source: {"path": "/data"}}});
        std::assert_matches!(decode(Kind::Volume, volume), Object::Volume(it) if it.is_local == expected);
    }
}

#[test]
fn the_grace_period_of_a_deletion_replaces_the_pods_own() {
    let metadata = json!({"deletionGracePeriodSeconds": 9000});
    let deleted = pod(json!({"metadata": metadata, "spec": {"terminationGracePeriodSeconds": 5}}));
    assert_eq!(deleted.mooring.grace, Duration::from_secs(9000));
}

#[test]
fn a_scaler_without_a_maximum_is_refused() {
    let scaler = json!({
        "apiVersion": "windlass.dev/v1alpha1", "kind": "WorkloadScaler", "metadata": {"name": "s"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "llm"}},
    });
    let refusal = manifest::read_text("in.json", &scaler.to_string(), &Options::default()).err();
    assert!(refusal.unwrap().to_string().contains("maxReplicas"));
}
