use windlass_testbed::devices::*;

use super::*;

#[track_caller]
fn bought(objects: &[Object]) -> String {
    purchases(&json_on(objects, &["plan"]))
}

#[test]
fn a_gang_buys_what_it_lacks_and_its_pods_stay_pending() {
    let objects = [group("h100", 8, 55), member("n0", 8, "h100"), training("t", 3, pod("", 8))];
    let plan = json_on(&objects, &["plan"]);
    assert_eq!(plan["purchases"], json!([{"nodeGroup": "h100", "count": 2}]));
    assert_eq!((&plan["placements"], plan["pending"].as_array().unwrap().len()), (&json!([]), 3));
    let run = on(&objects, &["plan"]);
    assert!(run.stdout.contains("2     h100") && run.stdout.contains("2 to buy"), "{}", run.stdout);
    assert_eq!(on(&[group("h100", 8, 55)], &["plan"]).stderr, "");
}

#[test]
fn nodes_count_toward_the_maximum_by_label_by_selector_or_by_likeness() {
    let small = group("h100", 8, 55).spec(json!({"maxNodes": 2}));
    let selecting = small.clone().spec(json!({"selector": {"matchLabels": {"pool": "a"}}}));
    let pooled = node("n0", 8).label("pool", "a");
    let with = |group: &Object, node: &Object| {
        bought(&[group.clone(), node.clone(), training("t", 3, pod("", 8))])
    };
    assert_eq!(with(&small, &pooled), "2 h100");
    assert_eq!(with(&small, &member("n0", 8, "h100")), "");
    assert_eq!(with(&selecting, &pooled), "");
    assert_eq!(with(&labelled(small, "pool", "a"), &pooled), "");
}

#[test]
fn machines_that_the_status_says_are_booting_are_not_bought_again() {
    let booting = group("h100", 8, 55).with(json!({"status": {"booting": 2}}));
    assert_eq!(bought(&[booting, training("t", 3, pod("", 8))]), "1 h100");
}

#[test]
fn a_gang_that_must_share_a_rack_buys_inside_one_rack_or_not_at_all() {
    let rack = |name: &str, most: u32, price| {
        labelled(group(name, 8, price), "rack", name).spec(json!({"maxNodes": most}))
    };
    let gang = training("t", 4, pod("", 8)).annotation("windlass.dev/topology-key", "rack");
    assert_eq!(bought(&[rack("r1", 3, 10), rack("r2", 4, 20), gang.clone()]), "4 r2");
    assert_eq!(bought(&[rack("r1", 3, 10), rack("r2", 3, 20), group("any", 8, 1), gang]), "");
}

#[test]
fn a_declared_group_buys_before_its_operator_makes_pods() {
    let declared = object("scheduling.volcano.sh/v1beta1", "PodGroup", "later")
        .spec(json!({"minMember": 4, "minResources": {GPU: "16"}}));
    let plan = json_on(&[group("h100", 8, 55), declared], &["plan", "--admit", "volcano"]);
    assert_eq!(purchases(&plan), "2 h100");
}

#[test]
fn nothing_is_bought_for_pods_that_wait_on_an_unbound_volume() {
    let unbound = claim("data").spec(json!({"storageClassName": ""}));
    assert_eq!(bought(&[group("h100", 8, 55), unbound, pod("p", 1).mounts("data")]), "");
}

#[test]
fn nothing_is_bought_past_a_queue_s_limit_a_cap_or_the_pause_switch() {
    let with = |other: Object| {
        bought(&[group("h100", 8, 55), other, training("t", 2, pod("", 8).in_queue("q"))])
    };
    let policy = |spec| own("NodePolicy", "all").spec(spec);
    assert_eq!(with(queue("q", 8, Some(16))), "2 h100");
    assert_eq!(with(queue("q", 8, Some(15))), "");
    assert_eq!(with(policy(json!({"maxNodes": 2, "maxHourlySpend": "110"}))), "2 h100");
    assert_eq!(with(policy(json!({"maxNodes": 1}))), "");
    assert_eq!(with(policy(json!({"maxHourlySpend": "109.99"}))), "");
    assert_eq!(with(policy(json!({"paused": true}))), "");
}

#[test]
fn new_nodes_have_room_for_their_daemons_and_their_template_s_devices() {
    let daemon =
        service("agent", 1, pod("", 0).request("cpu", 8)).with(json!({"kind": "DaemonSet"}));
    let halves = training("t", 2, pod("", 1).request("cpu", 48));
    assert_eq!(bought(&[group("h100", 8, 55), halves.clone()]), "1 h100");
    assert_eq!(bought(&[group("h100", 8, 55), halves, daemon]), "2 h100");

    let slices = json!({"template": {"resourceSlices": [slice("any", gpus(4))["spec"]]}});
    let claiming = training("t", 3, pod("", 0).claims_like("two"));
    let two = claim_template("two", exactly(some_gpus(2)));
    assert_eq!(bought(&[group("dra", 0, 9).spec(slices), gpu_class(), two, claiming]), "2 dra");
}

#[test]
fn an_empty_node_is_shown_as_released_if_its_group_s_delay_is_short() {
    let releases = |delay: &str| {
        let group = group("h100", 8, 55).spec(json!({"idleDelay": delay}));
        let nodes = [member("busy", 8, "h100"), member("idle", 8, "h100"), node("outside", 8)];
        let objects = [&nodes[..], &[group, pod("p", 1).on("busy")]].concat();
        json_on(&objects, &["plan"])["releases"].take()
    };
    assert_eq!(releases("10s"), json!([{"nodeGroup": "h100", "node": "idle"}]));
    assert_eq!(releases("10m"), Value::Null);
}

#[test]
fn status_shows_each_group_s_nodes_cost_reclaims_and_what_stops_it() {
    let full = group("spot", 8, 20).spec(json!({"maxNodes": 1, "capacityType": "Spot"}));
    let full = full.with(json!({"status": {"reclaims": 3}}));
    let invalid = group("typo", 8, 1).spec(json!({"minNodes": 11}));
    let objects = [group("h100", 8, 55), full, invalid, member("n0", 8, "spot")];
    let groups = json_on(&objects, &["status", "nodegroups"])["nodeGroups"].take();
    assert_eq!(
        [0, 1, 2].map(|at| groups[at]["state"].clone()),
        ["CanGrow", "AtMaximum", "Invalid"]
    );
    let spot =
        ["capacityType", "nodes", "ready", "hourlyCost", "reclaims"].map(|it| &groups[1][it]);
    assert_eq!(json!(spot), json!(["Spot", ["n0"], 1, 20.0, 3]));
    let table = on(&objects, &["status"]).stdout;
    assert!(table.contains("minNodes") && table.contains("20.00 an hour"), "{table}");
}

#[test]
fn explain_says_what_is_bought_for_a_gang_or_why_no_group_can_help() {
    let explain = |count| {
        let objects = [group("h100", 8, 55), training("t", count, pod("", 8))];
        on(&objects, &["explain", "job/t"]).stdout
    };
    assert!(
        explain(2).contains("new nodes") && explain(2).contains("2     h100"),
        "{}",
        explain(2)
    );
    assert!(explain(11).contains("h100") && explain(11).contains("enough"), "{}", explain(11));
}

#[test]
fn a_selector_for_spot_is_never_overridden_and_explain_offers_the_affinity() {
    const SPOT: &str = "cloud.google.com/gke-spot";
    let objects = [group("h100", 8, 55), pod("p", 1).spec(json!({"nodeSelector": {SPOT: "true"}}))];
    assert_eq!(bought(&objects), "");
    let text = on(&objects, &["explain", "p"]).stdout;
    assert!(text.contains(SPOT) && text.contains("preferredDuringScheduling"), "{text}");
}
