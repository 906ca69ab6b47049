//! What docs/examples.md says of each worked example.

use crate::support::*;

fn run(command: &str, example: &str) -> Value {
    windlass(&[command, &format!("examples/worked/{example}"), "-ojson"], "").json()
}

fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap().into()).collect()
}

#[test]
fn one_gang_borrows_and_the_other_waits_holding_nothing() {
    let placed = column(&run("plan", "gangs")["placements"], "pod");
    assert!(placed.len() == 3 && placed.iter().all(|pod| pod.starts_with("default/speech")));
    let figures = &run("simulate", "gangs")["runs"][0];
    assert_eq!(
        (&figures["jobs"]["finished"], &figures["gpuHours"]["lost"]),
        (&json!(2), &json!(0.0))
    );
}

#[test]
fn replicas_share_one_a100_before_taking_the_l4() {
    let devices = &run("plan", "mig")["devices"];
    assert_eq!(column(devices, "request"), ["gpu/partition", "gpu/partition", "gpu/l4", "gpu"]);
}

#[test]
fn the_model_server_goes_from_no_node_to_several_and_back() {
    let figures = &run("simulate", "vllm")["runs"][0];
    let (group, service) = (&figures["nodeGroups"][0], &figures["services"][0]);
    assert!(group["mostNodes"].as_u64() >= Some(5), "{group}");
    assert_eq!((&group["finalNodes"], &service["finalReplicas"]), (&json!(0), &json!(0)));
    assert!(service["shortfall"].as_f64().unwrap() < 0.02, "{service}");
}

#[test]
fn the_web_service_falls_back_to_the_standard_pool_and_returns() {
    let result = run("simulate", "preemptible");
    let standard = &result["runs"][0]["nodeGroups"][0];
    assert!(standard["mostNodes"].as_u64() >= Some(4), "{standard}");
    let nodes = column(&result["final"]["placements"], "node");
    let on = |group: &str| nodes.iter().filter(|node| node.starts_with(group)).count();
    assert!(
        (2..=3).contains(&on("standard")) && on("preemptible-a") > 0 && on("preemptible-b") > 0,
        "{nodes:?}"
    );
}
