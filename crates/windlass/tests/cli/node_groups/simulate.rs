use windlass_testbed::devices::*;

use super::*;

fn hour_of(name: &str) -> Value {
    json!([{"name": name, "runtime": "1h"}])
}

fn pair() -> Object {
    training("t", 2, pod("", 8))
}

#[test]
fn a_bare_group_grows_from_zero_is_billed_from_the_order_and_returns_to_zero() {
    let group = group("h100", 8, 60).spec(json!({"idleDelay": "4m"}));
    let run = play(&[group, pair()], json!({"workloads": hour_of("t")}));
    run.assert_all(&[
        ("/jobs/finished", 1),
        ("/gpuHours/useful", 16),
        ("/nodeGroups/0/finalNodes", 0),
    ]);
    assert_eq!(run.purchases(), "2 h100");
    run.assert("/jobWaits/p50Seconds", 360.0..=361.0);
    run.assert("/cost", 140.0..=141.0);
    run.assert("/bootingGpuHours", 1.6..=1.6);
    run.assert("/emptyNodeGpuHours", 1.06..=1.12);
    run.assert("/gpuHours/idle", 2.66..=2.72);
}

#[test]
fn a_node_that_is_ready_long_before_its_gpus_register_is_not_bought_twice() {
    let rules = json!([{"name": "*", "startup": "2m", "devicesAfter": "9m"}]);
    let spec = json!({"workloads": hour_of("t"), "nodeGroups": rules});
    let slices = json!({"template": {"resourceSlices": [slice("any", gpus(8))["spec"]]}});
    let claiming = training("t", 2, pod("", 0).claims_like("all"));
    let all = claim_template("all", exactly(some_gpus(8)));
    let by_claims = [group("h100", 0, 60).spec(slices), gpu_class(), all, claiming];
    for objects in [&[group("h100", 8, 60), pair()][..], &by_claims] {
        let run = play(objects, spec.clone());
        run.assert_all(&[
            ("/nodeGroups/0/bought", 2),
            ("/gpuHours/useful", 16),
            ("/nodeGroups/0/finalNodes", 0),
        ]);
        run.assert("/jobWaits/p50Seconds", 660.0..=662.0);
        run.assert("/gpuHours/paid", 19.0..=22.0);
    }
}

#[test]
fn a_group_without_a_template_makes_nodes_like_those_that_it_adopts() {
    let adopting = own("NodeGroup", "old")
        .spec(json!({"maxNodes": 3, "selector": {"matchLabels": {"pool": "a"}}}));
    let objects = [adopting, node("n0", 8).label("pool", "a"), node("outside", 0), pair()];
    let run = play(&objects, json!({"workloads": hour_of("t")}));
    run.assert_all(&[
        ("/jobs/finished", 1),
        ("/nodeGroups/0/bought", 1),
        ("/nodeGroups/0/released", 2),
    ]);
}

#[test]
fn a_partial_delivery_is_completed_elsewhere_whether_the_fault_comes_early_or_late() {
    for (faults_after, wait) in [(json!(null), 360.0), (json!("2m"), 480.0)] {
        let rule = json!({"name": "cheap", "stock": [{"machines": 1}], "atomic": false, "faultsAfter": faults_after});
        let objects = [group("cheap", 8, 10), group("dear", 8, 60), pair()];
        let run = play(&objects, json!({"workloads": hour_of("t"), "nodeGroups": [rule]}));
        assert_eq!(run.purchases(), "1 cheap, 1 dear");
        run.assert("/jobWaits/p50Seconds", wait..=wait + 5.0);
    }
}

#[test]
fn a_quota_that_is_raised_later_lets_the_gang_start_then() {
    let rule = json!({"name": "h100", "quota": [{"machines": 1}, {"at": "2h", "machines": 2}]});
    let run = play(
        &[group("h100", 8, 60), pair()],
        json!({"workloads": hour_of("t"), "nodeGroups": [rule]}),
    );
    run.assert_all(&[("/jobs/finished", 1), ("/nodeGroups/0/bought", 2)]);
    run.assert("/jobWaits/p50Seconds", 7560.0..=9400.0);
}

#[test]
fn while_one_group_keeps_failing_the_others_still_grow_and_shrink() {
    let stuck = pod("stuck", 1).spec(json!({"nodeSelector": {"pool": "broken"}}));
    let broken = labelled(group("broken", 1, 1), "pool", "broken");
    let spec = json!({
        "workloads": [{"name": "t", "copies": 3, "every": "3h", "runtime": "1h"}],
        "nodeGroups": [{"name": "broken", "neverJoin": 1}],
    });
    let run = play(&[broken, group("h100", 8, 60), pair(), stuck], spec);
    run.assert_all(&[
        ("/jobs/finished", 3),
        ("/nodeGroups/0/mostNodes", 1),
        ("/nodeGroups/1/released", 6),
    ]);
    run.assert("/gangWaits/p95Seconds", 360.0..=361.0);
    run.assert("/nodeGroups/0/released", 5.0..=100.0);
}

#[test]
fn a_protected_pod_that_lands_on_a_node_chosen_for_removal_calls_it_off() {
    let released = |at: &str| {
        let group = group("h100", 8, 60).spec(json!({"idleDelay": "5m", "minNodes": 0}));
        // It names its node, as if another scheduler's binding had crossed the taint.
        let daemon = pod("", 1).on("n0").annotation("karpenter.sh/do-not-disrupt", "true");
        let spec = json!({"duration": "1h", "workloads": [{"name": "late", "at": at}]});
        play(&[group, member("n0", 8, "h100"), job("late", 1, daemon)], spec)
            .get("/nodeGroups/0/released")
    };
    assert_eq!((released("301s"), released("330s")), (0.0, 1.0));
}

#[test]
fn consolidation_moves_a_replica_only_if_its_disruption_budget_allows() {
    let left = |most_unavailable: u32| {
        let objects = [
            group("h100", 8, 60),
            training("t", 2, pod("", 7)),
            service("web", 2, pod("", 1)),
            budget("web", json!({"maxUnavailable": most_unavailable})),
        ];
        let workloads = json!([{"name": "t", "runtime": "1h"}, {"name": "web", "at": "10m"}]);
        let run = play(&objects, json!({"workloads": workloads}));
        (run.get("/nodeGroups/0/finalNodes"), run.get("/evictions"))
    };
    assert_eq!((left(1), left(0)), ((1.0, 1.0), (2.0, 0.0)));
}

#[test]
fn a_well_used_node_is_emptied_only_after_two_hours() {
    let left = |duration: &str| {
        let apart = training("t", 2, pod("", 4).request("cpu", 60));
        let objects = [group("h100", 8, 60), apart, service("web", 8, pod("", 1))];
        let workloads = json!([{"name": "t", "runtime": "1h"}, {"name": "web", "at": "10m"}]);
        play(&objects, json!({"duration": duration, "workloads": workloads}))
            .get("/nodeGroups/0/finalNodes")
    };
    assert_eq!((left("3h"), left("190m")), (2.0, 1.0));
}

#[test]
fn the_node_that_small_jobs_keep_needing_stays_while_a_gang_s_nodes_go_at_once() {
    let objects = [group("h100", 8, 60), training("t", 8, pod("", 8)), job("small", 1, pod("", 8))];
    let workloads = json!([
        {"name": "small", "copies": 60, "every": "10m", "runtime": "1m"},
        {"name": "t", "at": "6h", "runtime": "1h"},
    ]);
    let until =
        |duration: &str| play(&objects, json!({"duration": duration, "workloads": workloads}));
    let (before, after) = (until("5h"), until("428m"));
    assert_eq!(before.get("/nodeGroups/0/bought"), until("359m").get("/nodeGroups/0/bought"));
    after.assert_all(&[("/nodeGroups/0/mostNodes", 9), ("/nodeGroups/0/finalNodes", 1)]);
}

#[test]
fn only_the_model_without_gang_admission_buys_for_a_gang_that_can_never_start() {
    let objects =
        [group("h100", 8, 60), training("t", 11, pod("", 8)), scenario(json!({"duration": "1h"}))];
    let results = json_on(&objects, &["simulate", "--compare", "stock"]);
    assert_eq!(
        [0, 1, 2].map(|run| results["runs"][run]["nodeGroups"][0]["bought"].clone()),
        [0, 10, 0]
    );
}

#[test]
fn the_model_keeps_cluster_autoscaler_s_timings_unless_the_scenario_sets_them() {
    let model = |settings: Value| {
        let spec =
            json!({"workloads": [{"name": "t", "runtime": "1m"}], "clusterAutoscaler": settings});
        let objects = [group("h100", 8, 30), pair(), scenario(spec)];
        let run = &json_on(&objects, &["simulate", "--compare", "stock"])["runs"][2];
        // Two nodes cost one a minute.
        ["/jobWaits/p50Seconds", "/cost"]
            .map(|it| run.pointer(it).unwrap().as_f64().unwrap().round())
    };
    assert_eq!(model(json!({})), [395.0, 17.0]);
    assert_eq!(model(json!({"unneededTime": "1m", "newPodDelay": 0})), [365.0, 10.0]);
    assert_eq!(model(json!({"unneededTime": "1m", "delayAfterAdd": 0})), [395.0, 8.0]);
}

#[test]
fn the_example_s_table_and_report_show_its_groups() {
    let report = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
    let path = report.path().to_str().unwrap();
    let run = windlass(
        &["simulate", "examples/node-groups.yaml", "--compare", "stock", "--report", path],
        "",
    );
    assert_eq!((run.code, &*run.stderr), (Some(0), ""));
    let page = std::fs::read_to_string(path).unwrap();
    for text in ["Nodes reclaimed", "while booting", "l4-spot-a", "Cost"] {
        assert!(run.stdout.contains(text) && page.contains(text), "{text}: {}", run.stdout);
    }
}

#[test]
fn a_mistake_in_a_group_s_rule_is_refused_with_its_cause() {
    for (rule, cause) in [
        (json!({"name": "h10"}), "the nearest is \"h100\""),
        (json!({"name": "*", "neverJoin": 2}), "between 0 and 1"),
        (json!({"name": "*", "stock": [], "stockTrace": {"file": "x.csv"}}), "not both"),
        (json!({"name": "*", "reclaims": [{"every": "1h"}]}), "`duration`"),
    ] {
        let run =
            on(&[group("h100", 8, 60), scenario(json!({"nodeGroups": [rule]}))], &["simulate"]);
        assert!(run.code == Some(2) && run.stderr.contains(cause), "{}", run.stderr);
    }
}
