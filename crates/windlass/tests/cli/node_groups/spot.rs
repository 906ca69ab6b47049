use super::*;

fn spot(name: &str) -> Object {
    let group = group(name, 1, 1).spec(json!({"capacityType": "Spot"}));
    labelled(group, "topology.kubernetes.io/zone", name)
}

fn replica(spare: u32) -> Object {
    pod("", 1)
        .annotation("windlass.dev/spot", "prefer")
        .annotation("windlass.dev/spot-spare", spare)
}

impl Played {
    /// For replicas of one GPU, after the six minutes in which their first nodes boot.
    #[track_caller]
    fn assert_seconds_down(&self, replicas: u32, range: std::ops::RangeInclusive<f64>) {
        let wanted = f64::from(replicas) * (self.0["seconds"].as_f64().unwrap() - 360.0);
        let down = wanted - self.get("/gpuHours/useful") * 3600.0;
        assert!(range.contains(&down), "down for {down} s: {:#}", self.0);
    }
}

#[test]
fn without_spot_stock_on_demand_is_bought_at_once_and_left_when_spot_is_back() {
    let stock = json!([{"machines": 0}, {"at": "2h", "machines": 5}]);
    let objects = [spot("a"), group("on-demand", 1, 3), service("llm", 2, replica(0))];
    let run =
        play(&objects, json!({"duration": "4h", "nodeGroups": [{"name": "a", "stock": stock}]}));
    run.assert_all(&[("/nodeGroups/0/finalNodes", 2), ("/nodeGroups/1/finalNodes", 0)]);
    run.assert("/nodeGroups/1/nodeHours", 4.0..=5.2);
    run.assert_seconds_down(2, 0.0..=10.0);
}

#[test]
fn on_a_notice_the_replacement_is_ordered_first_and_the_window_is_used() {
    let reclaimed = |notice: &str| {
        let rule = json!({"name": "a", "notice": notice, "reclaims": [{"at": "1h"}]});
        let run = play(
            &[spot("a"), service("llm", 1, replica(0))],
            json!({"duration": "2h", "nodeGroups": [rule]}),
        );
        run.assert_all(&[("/nodeGroups/0/reclaims", 1), ("/nodeGroups/0/bought", 2)]);
        run
    };
    // It serves until its 30 seconds of grace must begin.
    reclaimed("2m").assert_seconds_down(1, 270.0..=280.0);
    reclaimed("0s").assert_seconds_down(1, 360.0..=365.0);
}

#[test]
fn spare_room_hides_a_reclaim() {
    let rule = json!({"name": "a", "notice": "2m", "reclaims": [{"every": "1h"}]});
    let run = play(
        &[spot("a"), service("llm", 4, replica(1))],
        json!({"duration": "6h", "nodeGroups": [rule]}),
    );
    run.assert_all(&[("/nodeGroups/0/reclaims", 5), ("/nodeGroups/0/finalNodes", 5)]);
    run.assert_seconds_down(4, 0.0..=15.0);
}

#[test]
fn a_budget_that_blocks_a_doomed_node_s_drain_holds_only_until_the_grace_period_must_begin() {
    let objects = [
        spot("a"),
        service("llm", 1, replica(0).spec(json!({"terminationGracePeriodSeconds": 45}))),
        budget("llm", json!({"maxUnavailable": 0})),
    ];
    let rule = json!({"name": "a", "notice": "10m", "reclaims": [{"at": "1h"}]});
    let evictions = |duration: u32| {
        play(&objects, json!({"duration": duration, "nodeGroups": [rule]})).get("/evictions")
    };
    assert_eq!((evictions(4200 - 55), evictions(4200 - 45)), (0.0, 1.0));
}

#[test]
fn replicas_spread_over_zones_above_their_on_demand_minimum() {
    let replica = replica(0).annotation("windlass.dev/on-demand-minimum", 2);
    let objects = [spot("a"), spot("b"), group("on-demand", 1, 3), service("llm", 6, replica)];
    assert_eq!(play(&objects, json!({"duration": "3h"})).purchases(), "2 a, 2 b, 2 on-demand");
}

#[test]
fn preemptible_machines_are_replaced_before_their_day_ends() {
    let preemptible = labelled(group("old", 1, 1), "cloud.google.com/gke-preemptible", "true");
    let run = play(&[preemptible, service("llm", 4, pod("", 1))], json!({"duration": "60h"}));
    run.assert_all(&[
        ("/nodeGroups/0/reclaims", 0),
        ("/nodeGroups/0/bought", 12),
        ("/nodeGroups/0/mostNodes", 5),
    ]);
    run.assert_seconds_down(4, 0.0..=15.0);
}

#[test]
fn a_run_ends_although_its_machines_would_be_replaced_for_ever() {
    let preemptible =
        group("old", 1, 1).spec(json!({"capacityType": "Preemptible", "minNodes": 1}));
    let run = play(&[preemptible, service("llm", 2, pod("", 1))], json!({}));
    assert!(run.0["seconds"].as_f64().unwrap() < 3600.0, "{run:?}");
}

#[test]
fn a_machine_that_its_provider_makes_again_is_not_bought_twice_and_failed_pods_are_swept() {
    for (sequel, bought, left_by_model) in [("Recreate", 1, 1), ("Replace", 2, 0)] {
        let rule =
            json!({"name": "a", "notice": 0, "afterReclaim": sequel, "reclaims": [{"at": "1h"}]});
        let spec = scenario(json!({"duration": "2h", "nodeGroups": [rule]}));
        let objects = [spot("a"), service("llm", 1, pod("", 1)), spec];
        let run = Played(json_on(&objects, &["simulate", "--compare", "stock"]));
        run.assert_all(&[("/nodeGroups/0/mostNodes", 1), ("/failedPodsLeft", 0)]);
        run.assert("/nodeGroups/0/bought", f64::from(bought)..=2.0);
        run.assert_seconds_down(1, 360.0..=365.0);
        assert_eq!(run.0["runs"][2]["failedPodsLeft"], left_by_model);
    }
}

#[test]
fn a_gang_loses_a_spot_node_when_a_trace_s_stock_falls_and_recovers_in_its_zone() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&trace, "Time;Machines\r\n0;2\r\n90m;1\r\n").unwrap();
    let gang = training("t", 2, pod("", 1))
        .annotation("windlass.dev/topology-key", "topology.kubernetes.io/zone");
    let beside = labelled(group("on-demand", 1, 3), "topology.kubernetes.io/zone", "a");
    let spec = json!({
        "workloads": [{"name": "t", "runtime": "3h", "checkpointEvery": "1h"}],
        "nodeGroups": [{"name": "a", "notice": "2m", "stockTrace": {"file": trace.path()}}],
    });
    let run = play(&[spot("a"), beside, spot("b").spec(json!({"hourlyPrice": "2"})), gang], spec);
    assert_eq!(run.purchases(), "2 a, 1 on-demand");
    run.assert_all(&[
        ("/jobs/finished", 1),
        ("/nodeGroups/0/finalNodes", 0),
        ("/nodeGroups/1/finalNodes", 0),
    ]);
    run.assert("/gpuHours/lost", 0.8..=0.9);
}
