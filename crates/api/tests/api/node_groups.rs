use std::time::Duration;

use proptest::prelude::*;
use windlass_api::crd::node_group;
use windlass_core::Time;

use crate::support::*;

fn group(whole: Value) -> NodeGroup {
    let Object::NodeGroup(group) = decode(Kind::NodeGroup, whole) else { panic!("not a group") };
    *group
}

fn with_spec(spec: Value) -> NodeGroup {
    group(json!({"metadata": {"name": "g"}, "spec": spec}))
}

const H100: &str = r#"
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: h100}
spec:
  maxNodes: 16
  hourlyPrice: "55.04"
  capacityType: Spot
  idleDelay: 5m
  template:
    labels: {rack: r1}
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: 8}
    resourceSlices:
      - {driver: gpu.example.com, devices: [{name: gpu-0}]}
      - {driver: gpu.example.com, devices: [{name: gpu-1}]}
  provider: {clusterAPI: {namespace: default, machineDeployment: h100}}
"#;

#[test]
fn a_manifest_becomes_terms_with_a_complete_template() {
    let [Object::NodeGroup(group)] = &objects(H100)[..] else { panic!("one group") };
    let NodeGroupTerms { max_nodes, hourly_price, capacity, idle_delay, template, .. } =
        &group.terms;
    assert_eq!(group.problem, None);
    assert_eq!((*max_nodes, *hourly_price, *capacity), (16, 55.04, Some(CapacityType::Spot)));
    assert_eq!(*idle_delay, Some(Duration::from_secs(300)));
    assert_eq!((template.allocatable.get(CPU), template.allocatable.get(PODS)), (96_000, 110));
    assert_eq!(template.slices.iter().map(|it| it.slice_count).collect::<Vec<_>>(), [2, 2]);
    assert_eq!(objects(&H100.replace("\"55.04\"", "55.04")), objects(H100));
}

#[test]
fn a_mistake_is_a_problem_that_names_its_field() {
    let cluster_api = |it: Value| json!({"provider": {"clusterAPI": it}});
    for (mut spec, field) in [
        (json!({"maxNodes": null}), "spec.maxNodes"),
        (json!({"minNodes": 5}), "spec.minNodes"),
        (json!({"spareNodes": -1}), "spec.spareNodes"),
        (json!({"hourlyPrice": "$3"}), "spec.hourlyPrice"),
        (json!({"hourlyPrice": "NaN"}), "spec.hourlyPrice"),
        (json!({"idleDelay": "soon"}), "spec.idleDelay"),
        (json!({"lifetime": "0s"}), "spec.lifetime"),
        (json!({"idleThreshold": 50}), "spec.idleThreshold"),
        (json!({"selector": {"pool": "a"}}), "spec.selector"),
        (json!({"template": {"labels": {"a b": "c"}}}), "spec.template.labels"),
        (json!({"template": {"resourceSlices": [{}]}}), "spec.template.resourceSlices[0]"),
        (json!({"provider": {"mainframe": {}}}), "spec.provider"),
        (cluster_api(json!({"namespace": "a"})), "spec.provider.clusterAPI needs"),
        (
            cluster_api(json!({"namespace": "a", "machinePool": "../b"})),
            "spec.provider.clusterAPI.m",
        ),
    ] {
        spec.as_object_mut().unwrap().entry("maxNodes").or_insert(json!(4));
        let problem = with_spec(spec).problem.unwrap_or_default();
        assert!(problem.starts_with(field), "{field}: {problem}");
    }
}

#[test]
fn an_invalid_group_keeps_its_nodes() {
    let group = with_spec(json!({"selector": {"matchLabels": {"pool": "a"}}}));
    assert!(group.problem.is_some());
    assert!(group.terms.selector.unwrap().matches(&node(&[("pool", "a")]).labels));
}

#[test]
fn of_two_groups_with_one_back_end_the_newer_is_invalid() {
    let dated = |name: &str, year: u32| {
        let metadata = format!("{{name: {name}, creationTimestamp: '{year}-01-01T00:00:00Z'}}");
        H100.replace("{name: h100}", &metadata)
    };
    let [Object::NodeGroup(newer), Object::NodeGroup(older)] =
        &objects(&format!("{}---{}", dated("a", 2026), dated("b", 2025)))[..]
    else {
        panic!("two groups")
    };
    assert_eq!(older.problem, None);
    assert!(newer.problem.as_ref().unwrap().ends_with("belongs to the NodeGroup b"));
}

#[test]
fn a_policy_that_cannot_be_read_pauses() {
    let policy = |spec| decode(Kind::NodePolicy, json!({"metadata": {"name": "p"}, "spec": spec}));
    let none = NodePolicy { name: "p".into(), ..NodePolicy::default() };
    let capped = NodePolicy { max_hourly_spend: Some(900.5), ..none.clone() };
    assert_eq!(policy(json!({"maxHourlySpend": "900.5"})), Object::NodePolicy(capped));
    let paused = NodePolicy { paused: true, ..none };
    assert_eq!(policy(json!({"maxHourlySpend": true})), Object::NodePolicy(paused));
}

#[test]
fn a_daemon_set_is_the_same_overhead_in_a_file_and_on_a_server() {
    let container = json!({"name": "c", "resources": {"limits": {"cpu": "2"}}});
    let set = json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "agent", "namespace": "ns"},
        "spec": {"template": {"spec": {"containers": [container]}}},
    });
    let served = decode(Kind::DaemonSet, set.clone());
    std::assert_matches!(&served, Object::DaemonSet(it) if it.shape.requests.get(CPU) == 2000);
    assert!(objects(&set.to_string()).contains(&served));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_status_reads_back_as_it_was_written(
        count: u32,
        cost in 0.0..1e6f64,
        millis in 0..4_000_000_000_000i64,
        amount in 1..i64::MAX,
        has: [bool; 4],
        kind in prop::sample::select(FaultKind::ALL.to_vec()),
    ) {
        let (at, words) = (Time(millis), Name::from("no \"stock\"\n"));
        let taint = Taint { key: "k".into(), value: "".into(), effect: Effect::NoExecute };
        let order = Order {
            key: "key".into(),
            count,
            size: count / 2,
            atomic: has[0],
            placed: at,
            accepted: has[1],
            gangs: vec![Key::new("ns", "train")],
        };
        let status = NodeGroupStatus {
        refusal: Some(Fault { kind: FaultKind::Quota, words: "protected".into() }),
            ready: count,
            booting: 2,
            leaving: 3,
            hourly_cost: cost,
            reclaims: 4,
            appetite: Appetite { draws: has[0].then_some((at, count)).into_iter().collect() },
            startup: has[2].then(|| Duration::from_nanos(millis.unsigned_abs())),
            orders: has[3].then_some(order).into_iter().collect(),
            problem: has[0].then(|| words.clone()),
            hindrance: has[1].then(|| Hindrance { reason: "AtMaximum".into(), message: "".into() }),
            setback: has[2].then_some(Setback { fault: Fault { kind, words }, until: at, failures: 5 }),
            template: has[3].then(|| NodeTemplate {
                labels: [("a", "")].into_iter().collect(),
                taints: vec![taint],
                allocatable: [(CPU, amount), (MEMORY, amount)].into_iter().collect(),
                slices: Vec::new(),
            }),
            nodes: vec!["n".into()],
            provider_template: has[1].then(NodeTemplate::default),
            boots: vec![Boot { node: "n".into(), id: "id".into(), since: at }],
        };
        let written = node_group::NodeGroupStatus::new(&status, &Default::default(), "now");
        prop_assert_eq!(group(json!({"metadata": {"name": "g"}, "status": written})).status, status);
    }
}

#[test]
fn learned_slices_read_back_from_the_status_unless_they_would_not_fit_in_it() {
    let memory = json!({"memory": {"value": "40Gi"}});
    let range = json!({"default": "10", "validRange": {"min": "500m", "max": "50", "step": "5"}});
    let device = json!({
        "name": "gpu-0",
        "attributes": {"a": {"bool": false}, "b": {"int": 3}, "c": {"string": ""},
            "d": {"version": "1.2.3"}, "e": {"ints": [1, 2]}},
        "capacity": {"memory": memory["memory"], "cores": {"value": "100", "requestPolicy": range},
            "lanes": {"value": "16", "requestPolicy": {"validValues": ["4", "8"]}}},
        "allowMultipleAllocations": true,
        "consumesCounters": [{"counterSet": "gpu", "counters": memory, "compatibilityGroups": ["mig"]}],
        "bindsToNode": true, "bindingConditions": ["Up"], "bindingFailureConditions": ["Down"],
        "nodeAllocatableResources": {
            "cpu": {"mapping": {"capacityKey": "cores", "capacityMultiplier": "2"}},
            "memory": {"mapping": {"deviceMultiplier": "1Gi"}, "overhead": {"perPod": "1Mi"}}},
    });
    let round_trip = |devices: Vec<serde_json::Value>| {
        let slices = json!([
            {"driver": "d", "devices": devices, "skipNodeOperations": ["*"]},
            {"driver": "d", "sharedCounters": [{"name": "gpu", "counters": memory}]},
        ]);
        let stored = json!({"template": {"resourceSlices": slices}});
        let status = group(json!({"metadata": {"name": "g"}, "status": stored})).status;
        let written = node_group::NodeGroupStatus::new(&status, &Default::default(), "now");
        let read = group(json!({"metadata": {"name": "g"}, "status": written})).status;
        [status, read].map(|it| it.template.unwrap().slices)
    };
    let [learned, read] = round_trip(vec![device.clone()]);
    assert_eq!((learned.len(), &read), (2, &learned));
    let [learned, read] = round_trip(vec![device; 1000]);
    assert_eq!((learned.len(), read.len()), (2, 0));
}
