use windlass_sim::scenario::Scenario;

use crate::support::*;

#[test]
fn the_committed_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/scenario.schema.json");
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(Scenario)).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &schema).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == schema, "run this test with UPDATE_SCHEMA=1");
}

#[test]
fn objects_appear_at_their_creation_timestamps() {
    let objects = [
        node("a", 1).with(created("01:00")),
        node("b", 1).with(created("11:00")),
        pod("second", 1).with(created("09:00")),
        pod("first", 1).with(created("08:00")),
    ];
    let summary = run("nodes: [{name: '*', hourlyPrice: 2}]", &objects);
    assert_eq!(placements(&summary), ["first@a", "second@b"]);
    assert_eq!(summary.start.to_string(), "2026-03-01T08:00:00Z");
    assert_eq!(
        (summary.runs[0].job_waits.p95_seconds, summary.runs[0].cost),
        (Some(7200.0), Some(6.0))
    );
}

#[test]
fn bound_pods_are_the_starting_state_even_if_they_overcommit() {
    let bound =
        |name, node| pod(name, 1).with(created("10:00")).with(json!({"spec": {"nodeName": node}}));
    let objects = [
        node("a", 1),
        pod("old", 1).with(created("08:00")),
        bound("x", "a"),
        bound("y", "a"),
        bound("z", "gone"),
    ];
    let summary = run("duration: 1h", &objects);
    assert_eq!(placements(&summary), ["x@a", "y@a", "z@gone"]);
    assert_eq!((hours(&summary, 0), summary.runs[0].job_waits.count), ([1.0, 0.0, 0.0, 0.0], 1));
}

#[test]
fn a_declared_maximum_duration_is_the_default_runtime() {
    let annotated =
        pod("a", 1).with(json!({"metadata": {"annotations": {"windlass.dev/max-duration": "2h"}}}));
    let limited = job("b", 1, 1)
        .with(json!({"spec": {"template": {"spec": {"activeDeadlineSeconds": 3600}}}}));
    assert_eq!(hours(&run("", &[node("n", 2), annotated, limited]), 0)[0], 3.0);
}

#[test]
fn copies_of_nodes_share_domains_and_copies_of_gangs_are_separate_gangs() {
    let metadata = json!({
        "labels": {"windlass.dev/gang": "g"},
        "annotations": {"windlass.dev/min-count": "2", "windlass.dev/topology-key": "rack"},
    });
    let job = job("j", 2, 1).with(json!({"spec": {"template": {"metadata": metadata}}}));
    let spec =
        "nodes: [{name: n, copies: 5, domains: {rack: 2}}], workloads: [{name: j, copies: 3}]";
    let summary = run(spec, &[node("n", 1), job]);
    assert_eq!((placements(&summary).len(), summary.final_state.pending.len()), (4, 2));
}

#[test]
fn a_misspelt_field_is_reported_with_its_line_and_the_nearest_name() {
    let head =
        "apiVersion: windlass.dev/v1alpha1\nkind: Scenario\nspec:\n  workloads:\n    - name: j\n";
    for (line, nearest) in [("runtme: 1h", "runtime"), ("runtime: {medain: 1h}", "median")] {
        let message = script(&format!("{head}      {line}\n")).err().unwrap().to_string();
        assert!(message.starts_with("test.yaml:6") && message.contains(nearest), "{message}");
    }
}

#[test]
fn a_scenario_that_cannot_be_meant_is_refused_with_the_cause() {
    let objects = [
        node("h100", 8),
        job("train", 100, 1),
        service("Deployment", "web", 1, 1),
        pod("p", 1),
        pod("p-0", 1),
    ];
    for (spec, cause) in [
        ("workloads: [{name: trian}]", "the nearest is \"default/train\""),
        ("nodes: [{name: h10}]", "the nearest is \"h100\""),
        ("nodes: [{name: h100, hourlyPrice: -1}]", "hourlyPrice"),
        ("nodes: [{name: h100, copies: 4000000000}]", "at most 100,000 nodes"),
        ("workloads: [{name: train, copies: 4000000000}]", "at most 2,000,000 workloads"),
        ("workloads: [{name: train, copies: 300000}]", "at most 20,000,000 pods"),
        ("workloads: [{name: train, copies: 3, every: 3000d}]", "at most 3,650 days"),
        ("workloads: [{name: train, every: 1h}]", "needs `copies`"),
        ("workloads: [{name: train, runtime: 1 fortnight}]", "not a length of time"),
        ("workloads: [{name: train, runtime: {min: 2h, max: 1h}}]", "a larger `max`"),
        ("workloads: [{name: train, traffic: {demand: [1]}}]", "no replicas"),
        ("workloads: [{name: train, trace: {file: absent.csv}}]", "cannot read absent.csv"),
        ("workloads: [{name: web, traffic: {demand: [1e9]}}]", "pods of one workload"),
        ("workloads: [{name: web, traffic: {demand: [1], perReplica: 0}}]", "perReplica"),
        ("duration: 1000d, workloads: [{name: web, traffic: {demand: [1], step: 1ms}}]", "samples"),
        ("workloads: [{name: p, copies: 1500000}]", "at most 1,000,000 pods at once"),
        ("workloads: [{name: p, copies: 1}]", "two pods would be named"),
        ("failures: [{nodes: h100, every: 1h}]", "`duration`"),
        ("apiErrorRate: 1", "between 0 and 0.9"),
    ] {
        let message = script(&manifests(spec, &objects)).err().expect(spec).to_string();
        assert!(message.contains(cause), "{spec}: {message}");
    }
}

#[test]
fn a_misspelt_scenario_is_not_skipped_as_an_unused_kind() {
    for header in ["v1alpha1, kind: Senario", "v1alpha1, kind: scenario", "v1, kind: Scenario"] {
        let error = script(&format!("{{apiVersion: windlass.dev/{header}}}")).err().expect(header);
        assert!(error.to_string().ends_with("use windlass.dev/v1alpha1 Scenario"), "{error}");
    }
}
