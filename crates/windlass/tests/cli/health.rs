//! Device health, pools and a pod's devices, on manifests.

use windlass_testbed::devices::*;
use windlass_testbed::objects::*;

use crate::inspect::{json_on, on};
use crate::support::*;

const SICK: &str = "gpu.example.com/n0/gpu-1";

/// A running pod that holds `gpu-0` and `gpu-1` of three, and says this of one resource.
fn cluster(resource: &str, health: &str) -> Vec<Object> {
    let results = ["gpu-0", "gpu-1"].map(
        |device| json!({"request": "gpu", "driver": GPU_DRIVER, "pool": "n0", "device": device}),
    );
    let claim = device_claim("pair", exactly(some_gpus(2))).with(json!({"status": {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "name": "holder", "uid": "u1"}],
    }}));
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Run", "name": "r", "uid": "r", "controller": true});
    let report =
        json!({"name": "claim:pair", "resources": [{"resourceID": resource, "health": health}]});
    let holder = pod("holder", 0).claims("pair").on("n0").with(json!({
        "metadata": {"uid": "u1", "ownerReferences": [owner]},
        "status": {"phase": "Running", "containerStatuses": [{"name": "main", "allocatedResourcesStatus": [report]}]},
    }));
    vec![holder, node("n0", 0), claim, slice("n0", gpus(3)), gpu_class()]
}

fn change(mut objects: Vec<Object>, index: usize, patch: Value) -> Vec<Object> {
    objects[index] = objects[index].clone().with(patch);
    objects
}

fn annotated(objects: Vec<Object>, key: &str, value: String) -> Vec<Object> {
    change(objects, 1, json!({"metadata": {"annotations": {key: value}}}))
}

/// Whether the device is quarantined, and whether its holder would be evicted.
#[track_caller]
fn outcome(objects: &[Object]) -> (bool, bool) {
    let quarantined = &json_on(objects, &["status", "pools"])["quarantined"];
    let is_quarantined = *quarantined != json!([]);
    assert!(
        !is_quarantined || *quarantined == json!([{"device": SICK, "node": "n0"}]),
        "{quarantined}"
    );
    (is_quarantined, json_on(objects, &["plan"])["evictions"] != json!([]))
}

#[test]
fn a_report_counts_only_if_it_names_a_device_that_the_pod_holds() {
    for resource in [SICK, "k8s.gpu.example.com/claim=0b1c-gpu-1", "example.com/gpu=gpu-1"] {
        assert_eq!(outcome(&cluster(resource, "Unhealthy")), (true, true), "{resource}");
    }
    for resource in ["gpu.example.com/n0/gpu-2", "example.com/gpu=common", "a/b=gpu-11", ""] {
        assert_eq!(outcome(&cluster(resource, "Unhealthy")), (false, false), "{resource}");
    }
    let impostor = change(cluster(SICK, "Unhealthy"), 0, json!({"metadata": {"uid": "u2"}}));
    assert_eq!(outcome(&impostor), (false, false));
}

#[test]
fn only_healthy_ends_a_quarantine_and_unknown_starts_none() {
    let recorded = |health| {
        annotated(cluster(SICK, health), "quarantine.windlass.dev/gpu-1", format!("v1:{SICK}"))
    };
    assert_eq!(outcome(&cluster(SICK, "Unknown")), (false, false));
    assert_eq!(outcome(&recorded("Unknown")), (true, false));
    assert_eq!(outcome(&recorded("Healthy")), (false, false));
    let finished = change(recorded("Healthy"), 0, json!({"status": {"phase": "Failed"}}));
    assert_eq!(outcome(&finished), (true, false));
}

#[test]
fn a_report_that_was_heard_before_the_device_was_cleared_is_not_news() {
    let heard = |uid| {
        annotated(
            cluster(SICK, "Unhealthy"),
            "windlass.dev/heard-health-reports",
            format!("v1:{uid}@{SICK}"),
        )
    };
    assert_eq!(outcome(&heard("u1")), (false, false));
    assert_eq!(outcome(&heard("an-earlier-pod")), (true, true));
}

#[test]
fn a_pod_that_may_not_be_evicted_stays_on_its_quarantined_device() {
    for patch in [
        json!({"metadata": {"ownerReferences": null}}),
        json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}),
        json!({"status": {"phase": "Failed"}}),
    ] {
        assert_eq!(outcome(&change(cluster(SICK, "Unhealthy"), 0, patch)), (true, false));
    }
}

#[test]
fn status_counts_a_pool_and_shows_a_pods_devices_as_its_metadata_file_does() {
    let objects = cluster(SICK, "Unhealthy");
    let pool = json!({
        "driver": GPU_DRIVER, "pool": "n0", "state": "ready",
        "total": 3, "allocated": 2, "free": 1, "tainted": 0, "unhealthy": 1,
    });
    assert_eq!(json_on(&objects, &["status"])["pools"], json!([pool]));

    let held = json_on(&objects, &["status", "pod/holder"]);
    let device = json!({
        "driver": GPU_DRIVER, "pool": "n0", "name": "gpu-1",
        "attributes": {"index": {"int": 1}, "numa": {"int": 0}},
    });
    assert_eq!(held["claims"][0]["kind"], "DeviceMetadata");
    assert_eq!(held["claims"][0]["metadata"]["name"], "pair");
    assert_eq!(held["claims"][0]["requests"][0]["name"], "gpu");
    assert_eq!(held["claims"][0]["requests"][0]["devices"][1], device);
    assert_eq!(held["quarantined"], json!([SICK]));
    let table = on(&objects, &["status", "holder"]).stdout;
    assert!(table.contains(&format!("{SICK} (quarantined)   index=1\n")), "{table}");
}
