use crate::support::*;

#[test]
fn a_job_runs_its_completions_no_faster_than_its_parallelism() {
    let job = job("sweep", 2, 1).with(json!({"spec": {"completions": 5}}));
    let summary = run("workloads: [{name: sweep, runtime: 1h}]", &[node("n", 8), job]);
    assert_eq!((summary.seconds, hours(&summary, 0)), (3.0 * 3600.0, [5.0, 0.0, 0.0, 19.0]));
    assert_eq!((summary.runs[0].jobs.finished, placements(&summary).len()), (1, 0));
}

#[test]
fn an_indexed_job_runs_only_the_indexes_that_are_left() {
    let job = job("shard", 5, 1).with(json!({
        "spec": {"completionMode": "Indexed"},
        "status": {"succeeded": 3, "completedIndexes": "0,2-3"},
    }));
    let placed = placements(&run("", &[node("n", 8), job]));
    assert!(
        placed.len() == 2 && placed[0].starts_with("shard-1") && placed[1].starts_with("shard-4"),
        "{placed:?}"
    );
}

#[test]
fn a_job_backs_off_twice_as_long_after_each_failure() {
    let spec = "workloads: [{name: j, runtime: 1h}], \
        failures: [{nodes: n, at: 10m, for: 1s}, {nodes: n, at: 20m, for: 1s}]";
    assert_eq!(run(spec, &[node("n", 1), job("j", 1, 1)]).seconds, 1200.0 + 20.0 + 3600.0);
}

#[test]
fn a_job_fails_past_its_backoff_limit_unless_its_policy_ignores_disruptions() {
    let spec = "workloads: [{name: j, runtime: 2h}], failures: [{nodes: n, at: 1h, for: 1s}]";
    let strict = job("j", 1, 1).with(json!({"spec": {"backoffLimit": 0}}));
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    let lenient = strict.clone().with(json!({"spec": {"podFailurePolicy": {"rules": [rule]}}}));
    let failed = run(spec, &[node("n", 1), strict]);
    assert_eq!((failed.runs[0].jobs.failed, hours(&failed, 0)), (1, [0.0, 0.0, 1.0, 0.0]));
    assert_eq!(run(spec, &[node("n", 1), lenient]).runs[0].jobs.finished, 1);
}

#[test]
fn a_deadline_fails_only_a_job_that_is_still_running() {
    let objects =
        [node("n", 1), job("j", 1, 1).with(json!({"spec": {"activeDeadlineSeconds": 7200}}))];
    let late = run("workloads: [{name: j, runtime: 3h}]", &objects);
    assert_eq!((late.runs[0].jobs.failed, late.seconds), (1, 7200.0));
    let early = run("workloads: [{name: j, runtime: 1h}]", &objects);
    assert_eq!((early.runs[0].jobs.finished, early.seconds), (1, 3600.0));
}

#[test]
fn a_suspended_job_starts_nothing() {
    let summary = run("", &[node("n", 8), job("j", 2, 1).with(json!({"spec": {"suspend": true}}))]);
    assert!(placements(&summary).is_empty() && summary.final_state.pending.is_empty());
}

#[test]
fn a_deployment_replaces_a_lost_replica_and_loses_no_work() {
    let objects = [node("a", 1), node("b", 1), service("Deployment", "web", 1, 1)];
    let summary = run("duration: 2h, failures: [{nodes: a, at: 1h}]", &objects);
    assert_eq!(hours(&summary, 0), [2.0, 0.0, 0.0, 2.0]);
    assert_eq!(summary.final_state.placements[0].node, "b");
}

#[test]
fn traffic_sets_the_replicas_and_repeats() {
    let spec =
        "duration: 4h, workloads: [{name: web, traffic: {perReplica: 10, demand: [10, 25, 0]}}]";
    for kind in ["Deployment", "StatefulSet"] {
        let summary = run(spec, &[node("n", 8), service(kind, "web", 6, 1)]);
        assert_eq!(
            (hours(&summary, 0)[0], placements(&summary).len()),
            (1.0 + 3.0 + 0.0 + 1.0, 1),
            "{kind}"
        );
    }
}

#[test]
fn a_stateful_set_starts_in_order_and_keeps_its_names() {
    let objects = [node("a", 8), node("b", 8), service("StatefulSet", "db", 3, 1)];
    assert_eq!(placements(&compare(&[Windlass], "duration: 15s", &objects)), ["db-0@a", "db-1@a"]);
    let summary = run("failures: [{nodes: a, at: 1h}]", &objects);
    assert_eq!(placements(&summary), ["db-0@b", "db-1@b", "db-2@b"]);
}

#[test]
fn a_daemon_set_covers_nodes_that_join_or_come_back() {
    let tainted =
        node("c", 0).with(json!({"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}}));
    let agent = service("DaemonSet", "agent", 0, 0).with(created("08:00"));
    let objects = [node("a", 0), node("b", 0).with(created("09:00")), tainted, agent];
    let summary = run("failures: [{nodes: a, at: 2h, for: 1h}]", &objects);
    let mut nodes: Vec<_> =
        summary.final_state.placements.iter().map(|placed| &placed.node).collect();
    nodes.sort();
    assert_eq!(nodes, ["a", "b"]);
}

#[test]
fn bound_pods_are_adopted_and_not_created_again() {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u1", "controller": true});
    let running = pod("j-x", 1).with(json!({
        "metadata": {"ownerReferences": [owner]},
        "spec": {"nodeName": "n"},
        "status": {"phase": "Running"},
    }));
    let objects = [node("n", 8), job("j", 2, 1).with(json!({"metadata": {"uid": "u1"}})), running];
    let placed = placements(&run("", &objects));
    assert!(placed.len() == 2 && placed.contains(&"j-x@n".into()), "{placed:?}");
    let summary = run("workloads: [{name: j, runtime: 1h}]", &objects);
    assert_eq!((summary.runs[0].jobs.finished, hours(&summary, 0)[0]), (1, 2.0));
}

#[test]
fn a_provisioned_volume_keeps_its_pod_in_its_zone() {
    let zoned = |name, zone| {
        node(name, 1).with(json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}))
    };
    let class = object("storage.k8s.io/v1", "StorageClass", "disk").with(
        json!({"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    let claim = json!({"metadata": {"name": "data"}, "spec": {
        "storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    }});
    let set =
        service("StatefulSet", "db", 1, 1).with(json!({"spec": {"volumeClaimTemplates": [claim]}}));
    let objects = [zoned("a", "east"), zoned("b", "west"), zoned("c", "east"), class, set];
    let summary = compare(&[Windlass], "failures: [{nodes: a, at: 1h}]", &objects);
    assert_eq!(placements(&summary), ["db-0@c"]);
    assert!(summary.runs[0].replica_waits.p95_seconds > Some(20.0), "provisioning takes time");
}

#[test]
fn a_claim_is_bound_to_the_smallest_volume_that_suits_it() {
    let volume = |name: &str, size: &str| {
        let on = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [name]}]});
        object("v1", "PersistentVolume", name).with(json!({"spec": {
            "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on]}},
        }}))
    };
    let claim = object("v1", "PersistentVolumeClaim", "data").with(json!({"spec": {
        "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}},
    }}));
    let pod = pod("p", 1).with(json!({"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}}));
    for mode in ["Immediate", "WaitForFirstConsumer"] {
        let class = object("storage.k8s.io/v1", "StorageClass", "local").with(
            json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": mode}),
        );
        let volumes = [volume("a", "1Gi"), volume("b", "9Gi"), volume("c", "90Gi")];
        let objects = [
            [node("a", 1), node("b", 1), node("c", 1)],
            volumes,
            [class, claim.clone(), pod.clone()],
        ];
        assert_eq!(
            placements(&compare(&[Windlass], "", objects.as_flattened())),
            ["p@b"],
            "{mode}"
        );
    }
}
