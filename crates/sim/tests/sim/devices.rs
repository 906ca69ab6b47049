use crate::support::*;

const API: &str = "resource.k8s.io/v1";

/// Node `n` with these devices, their class, and `more`.
fn cluster(devices: impl IntoIterator<Item = Value>, more: &[Value]) -> Vec<Value> {
    let slice = object(API, "ResourceSlice", "n").with(json!({"spec": {
        "driver": "gpu.example.com", "nodeName": "n", "devices": Value::from_iter(devices),
        "pool": {"name": "n", "generation": 1, "resourceSliceCount": 1},
    }}));
    let class = json!({"spec": {"extendedResourceName": "nvidia.com/gpu"}});
    [&[node("n", 0), slice, object(API, "DeviceClass", "gpu").with(class)], more].concat()
}

fn gpus(count: usize, fields: Value) -> impl Iterator<Item = Value> {
    (0..count).map(move |index| json!({"name": format!("gpu-{index}")}).with(fields.clone()))
}

fn shareable() -> Value {
    json!({"allowMultipleAllocations": true, "capacity": {"memory": {"value": 100}}})
}

fn attachable() -> Value {
    json!({"bindingConditions": ["Attached"], "bindingFailureConditions": ["AttachFailed"]})
}

fn claim_spec(request: Value) -> Value {
    let exactly = json!({"deviceClassName": "gpu"}).with(request);
    json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}})
}

fn template(name: &str, request: Value) -> Value {
    object(API, "ResourceClaimTemplate", name).with(json!({"spec": claim_spec(request)}))
}

fn percent(amount: u32) -> Value {
    json!({"capacity": {"requests": {"memory": amount}}})
}

fn like(template: &str) -> Value {
    json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}})
}

fn each_like(template: &str) -> Value {
    json!({"spec": {"template": like(template)}})
}

fn one_pod(devices: impl IntoIterator<Item = Value>) -> Vec<Value> {
    cluster(devices, &[template("one", json!({})), pod("p", 0).with(like("one"))])
}

/// Without the driver.
fn devices(summary: &windlass_sim::summary::Summary) -> Vec<&str> {
    summary.final_state.devices.iter().map(|it| it.device.split_once('/').unwrap().1).collect()
}

#[test]
fn a_jobs_pods_take_turns_on_devices_through_claims_or_extended_resources() {
    let claiming = job("train", 4, 0).with(each_like("pair"));
    for job in [claiming, job("train", 4, 2)] {
        let objects = cluster(gpus(4, json!({})), &[template("pair", json!({"count": 2})), job]);
        let summary = run("workloads: [{name: train, runtime: 1h}]", &objects);
        assert_eq!((hours(&summary, 0), summary.seconds), ([8.0, 0.0, 0.0, 0.0], 7200.0));
    }
}

#[test]
fn copies_of_a_node_get_its_slices_and_copies_of_a_pod_their_own_claims() {
    let spec = "nodes: [{name: n, copies: 2}], workloads: [{name: p, copies: 3}]";
    let summary = run(spec, &one_pod(gpus(1, json!({}))));
    assert_eq!(devices(&summary), ["n-0/gpu-0", "n-1/gpu-0"]);
    assert_eq!(summary.final_state.pending.len(), 1);
}

#[test]
fn fractions_count_as_fractions_and_first_fit_strands_what_packing_uses() {
    // First fit puts the 30 beside the 50, and then no GPU has 50 left.
    let sizes = [("a", 50), ("b", 70), ("c", 30), ("d", 50)];
    let pods =
        sizes.map(|(name, size)| [template(name, percent(size)), pod(name, 0).with(like(name))]);
    let objects = cluster(gpus(2, shareable()), &pods.concat());
    let summary = compare(&[Windlass, StockModel], &format!("{INSTANT}, duration: 10h"), &objects);
    assert_eq!(
        [hours(&summary, 0), hours(&summary, 1)],
        [[20.0, 0.0, 0.0, 0.0], [15.0, 0.0, 0.0, 5.0]]
    );
    assert_eq!([0, 1].map(|run| summary.runs[run].stranded_gpu_hours), [0.0, 5.0]);
}

#[test]
fn the_partitions_of_a_counter_set_are_one_gpu() {
    let counters = |amount: u32| json!({"slices": {"value": amount}});
    let draws = json!({"consumesCounters": [{"counterSet": "gpu", "counters": counters(1)}]});
    let mut objects = one_pod(gpus(4, draws));
    objects[1]["spec"]["sharedCounters"] = json!([{"name": "gpu", "counters": counters(4)}]);
    assert_eq!(hours(&run("duration: 4h", &objects), 0), [1.0, 0.0, 0.0, 3.0]);
}

#[test]
fn what_a_device_takes_from_its_node_stays_taken() {
    let overhead = json!({"nodeAllocatableResources": {"cpu": {"overhead": {"perPod": 40}}}});
    let summary = run("workloads: [{name: p, copies: 2, every: 1m}]", &one_pod(gpus(2, overhead)));
    assert_eq!(placements(&summary), ["p-0@n"]);
}

#[test]
fn a_shared_claim_counts_once_until_its_last_pod_ends() {
    let claim = object(API, "ResourceClaim", "shared").with(claim_spec(json!({})));
    let entry =
        json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}});
    let [a, b] = ["a", "b"].map(|name| pod(name, 0).with(entry.clone()));
    let objects = cluster(gpus(1, json!({})), &[claim, a, b, pod("next", 1)]);
    let spec =
        "workloads: [{name: '*', runtime: 1h}, {name: b, runtime: 3h}, {name: next, at: 1m}]";
    let summary = run(spec, &objects);
    assert_eq!((hours(&summary, 0), summary.seconds), ([4.0, 0.0, 0.0, 0.0], 4.0 * 3600.0));
}

#[test]
fn a_pod_groups_claim_serves_all_its_pods_and_goes_with_the_group() {
    let scheduling = like("one")["spec"].clone().with(json!({"schedulingPolicy": {"gang": {}}}));
    let job =
        job("train", 3, 0).with(each_like("one")).with(json!({"spec": {"scheduling": scheduling}}));
    let objects = cluster(gpus(1, json!({})), &[template("one", json!({})), job]);
    let summary = run("workloads: [{name: train, copies: 2, runtime: 1h}]", &objects);
    assert_eq!((summary.runs[0].jobs.finished, hours(&summary, 0)), (2, [2.0, 0.0, 0.0, 0.0]));
}

#[test]
fn a_pod_is_bound_once_its_binding_conditions_are_true() {
    let wait = |faults: &str| {
        let spec = format!("delays: {{api: 0, podStart: 0, device: 1m}}, deviceFaults: [{faults}]");
        compare(&[Windlass], &spec, &one_pod(gpus(1, attachable()))).runs[0].job_waits.p50_seconds
    };
    assert_eq!(wait(""), Some(60.0));
    assert_eq!(wait("{pools: n, state: NotReady, at: 0, for: 5m}"), Some(360.0));
    let retried = wait("{pools: n, state: Failing, at: 0, for: 30m}");
    assert!(retried.is_some_and(|wait| (1800.0..2400.0).contains(&wait)), "{retried:?}");
    assert_eq!(wait("{pools: n, state: Failing, at: 0}"), None);
    assert_eq!(wait("{pools: n, state: NotReady, at: 0}"), None);
}

#[test]
fn an_absent_device_is_paid_for_and_given_to_nobody() {
    let objects = one_pod(gpus(2, json!({})));
    let one = run(
        "duration: 1h, deviceFaults: [{pools: n, devices: gpu-0, state: Absent, at: 0}]",
        &objects,
    );
    assert_eq!(devices(&one), ["n/gpu-1"]);
    let all =
        run("duration: 3h, deviceFaults: [{pools: n, state: Absent, at: 0, for: 1h}]", &objects);
    assert_eq!(hours(&all, 0), [2.0, 0.0, 0.0, 4.0]);
}

#[test]
fn a_gang_leaves_an_unhealthy_device_under_windlass_and_waits_it_out_under_a_model() {
    let spec = "workloads: [{name: train, runtime: 4h, checkpointEvery: 1h}],
        deviceFaults: [{pools: n, devices: gpu-0, state: Unhealthy, at: 90m, for: 10h}]";
    let objects = cluster(gpus(3, json!({})), &[gang("train", 2, 1)]);
    let summary = compare(&[Windlass, StockGangModel], &format!("{INSTANT}, {spec}"), &objects);
    let finish = |run: usize| (summary.runs[run].jobs.last_finish_seconds.unwrap() / 60.0).round();
    assert_eq!([finish(0), finish(1)], [270.0, 840.0]);
    assert_eq!(hours(&summary, 0)[2], 1.0, "both members go back to the checkpoint");
}

#[test]
fn a_quarantined_device_is_used_again_once_it_has_been_repaired() {
    let spec = "workloads: [{name: train, runtime: 2h}],
        deviceFaults: [{pools: n, state: Unhealthy, at: 1h, for: 3h}]";
    let summary = run(spec, &cluster(gpus(1, json!({})), &[job("train", 1, 1)]));
    assert_eq!((summary.runs[0].evictions, hours(&summary, 0)), (1, [2.0, 0.0, 1.0, 3.0]));
}

#[test]
fn a_fault_that_names_nothing_is_a_mistake() {
    for (fields, words) in [
        ("pools: m, at: 0", "no pool is named \"m\""),
        ("pools: n, devices: gpu-9, at: 0", "the nearest is \"gpu-0\""),
        ("pools: n", "needs either `at`"),
    ] {
        let spec = format!("deviceFaults: [{{state: Absent, {fields}}}]");
        let error = script(&manifests(&spec, &one_pod(gpus(1, json!({}))))).err().unwrap();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn no_device_leaks_through_lost_replies_failures_and_faults() {
    let work = [
        template("half", percent(50)),
        gang("halves", 4, 0).with(each_like("half")),
        gang("wholes", 2, 1),
        // It needs every GPU, so it runs only if all have come back.
        gang("last", 3, 2),
    ];
    let objects = cluster(gpus(2, shareable().with(attachable())), &work);
    for seed in 0..12 {
        let spec = format!(
            "seed: {seed}, apiErrorRate: 0.3, nodes: [{{name: n, copies: 3}}],
             workloads: [{{name: '*', copies: 5, every: {{mean: 20m}}, runtime: 1h}}, {{name: last, copies: 1, at: 2d}}],
             failures: [{{nodes: n-0, at: 40m, for: 10m}}],
             deviceFaults: [{{pools: n-1, state: Failing, at: 10m, for: 1h}}, {{pools: n-2, state: Absent, at: 1h, for: 1h}}]"
        );
        let summary = compare(&[Windlass], &spec, &objects);
        let outcome = (summary.runs[0].jobs.finished, hours(&summary, 0)[0]);
        assert_eq!(outcome, (11, 26.0), "seed {seed}: {:?}", summary.final_state.pending);
    }
}

/// A service's pod starts on `gpu-0` at midnight, and that is tainted an hour later.
fn tainted_later(spec: &str, effect: &str, tolerations: Value) -> windlass_sim::summary::Summary {
    let rule =
        json!({"deviceSelector": {"device": "gpu-0"}, "taint": {"key": "hot", "effect": effect}});
    let rule =
        object("resource.k8s.io/v1alpha3", "DeviceTaintRule", "hot").with(json!({"spec": rule}));
    let objects = [
        template("one", json!({"tolerations": tolerations})),
        service("Deployment", "web", 1, 0).with(each_like("one")).with(created("00:00")),
        rule.with(created("01:00")),
    ];
    run(spec, &cluster(gpus(1, json!({})), &objects))
}

#[test]
fn a_no_execute_taint_deletes_a_pod_once_its_toleration_ends() {
    let working_hours = |effect, tolerations| {
        let [useful, _, lost, _] = hours(&tainted_later("duration: 4h", effect, tolerations), 0);
        useful + lost
    };
    let forever = json!({"operator": "Exists", "effect": "NoExecute"});
    let an_hour = forever.clone().with(json!({"tolerationSeconds": 3600}));
    assert_eq!(working_hours("NoSchedule", json!([])), 4.0);
    assert_eq!(working_hours("NoExecute", json!([])), 1.0);
    assert_eq!(working_hours("NoExecute", json!([an_hour, forever])), 4.0);
    // Its replacement tolerates the taint too, but would be deleted for ever.
    let summary = tainted_later("", "NoExecute", json!([an_hour]));
    assert_eq!((summary.seconds, placements(&summary).len()), (7200.0, 1));
}
