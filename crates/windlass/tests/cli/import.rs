use crate::outcome::*;
use crate::support::*;

fn import(name: &str) -> (Vec<Object>, String) {
    let run = windlass(
        &["import", "-o", "json", &format!("crates/windlass/tests/cli/import/{name}.yaml")],
        "",
    );
    (
        run.json()["items"].as_array().unwrap().iter().cloned().map(Object::from).collect(),
        run.stderr,
    )
}

fn specs(objects: &[Object]) -> Value {
    objects.iter().map(|it| (it.name(), it["spec"].clone())).collect()
}

#[track_caller]
fn assert_says(stderr: &str, lines: &[&str]) {
    for line in lines {
        assert!(stderr.contains(line), "{line:?} is not in:\n{stderr}");
    }
}

#[test]
fn kueues_cohorts_add_up_and_its_local_queues_become_aliases() {
    let (queues, stderr) = import("kueue");
    let specs = specs(&queues);
    let barred = json!({"quota": "0", "limit": "0"});
    let h100 = json!({"reserved": "1", "quota": "4", "limit": "5"});
    assert_eq!(
        specs["vision"],
        json!({
            "parent": "lab",
            "allowedNamespaces": ["images"],
            "aliases": ["images/main"],
            "weight": 2.0,
            "reclaim": "Any",
            "preempt": "LowerPriority",
            "resources": {
                "memory": {"quota": "64Gi"},
                GPU: {"reserved": "1", "quota": "4", "limit": "5", "models": {"H100": h100, "L4": barred}},
            },
        })
    );
    assert_eq!(
        (&specs["speech"]["reclaim"], &specs["speech"]["preempt"]),
        (&json!("Never"), &json!("Never"))
    );
    let of_lab = &specs["lab"]["resources"][GPU];
    assert_eq!((&of_lab["quota"], &of_lab["limit"]), (&json!("8"), &json!("8")));
    assert_eq!(of_lab["models"]["H100"], json!({"reserved": "1", "quota": "6", "limit": "6"}));
    assert_says(
        &stderr,
        &["ClusterQueue vision: strict FIFO", "speech: spec.admissionChecks", "--admit kueue"],
    );

    let model = |name: &str| node(name, 8).label("nvidia.com/gpu.product", name.to_uppercase());
    let of = |namespace: &str| {
        some(namespace, 8, |pod| {
            pod.namespace(namespace).label("kueue.x-k8s.io/queue-name", "main")
        })
    };
    let outcome = plan(&[&[model("h100"), model("l4")], &queues, &of("images"), &of("audio")]);
    assert_eq!((outcome.count("images"), outcome.count("audio")), (5, 2), "{outcome:#?}");
    assert!(outcome.placed.iter().all(|(pod, node)| pod.starts_with("audio") == (node == "l4")));
}

#[test]
fn volcanos_queues_keep_their_amounts_and_lose_their_root() {
    let (queues, stderr) = import("volcano");
    let resources =
        json!({"cpu": {"quota": "1.5"}, GPU: {"reserved": "1", "quota": "2", "limit": "3"}});
    assert_eq!(
        specs(&queues),
        json!({"research": {"weight": 3.0, "priority": 5, "resources": resources}, "retired": {"state": "Hold"}})
    );
    assert_says(
        &stderr,
        &[
            "spec.affinity has no",
            "reclaimable: false",
            "retired: strict FIFO",
            "keep volcano-controllers",
        ],
    );
    let of = |queue: &str| {
        some(queue, 4, |pod| pod.annotation("scheduling.volcano.sh/queue-name", queue))
    };
    let outcome = plan(&[&nodes(1, 8), &queues, &of("research"), &of("retired")]);
    assert_eq!((outcome.count("research"), outcome.count("retired")), (3, 0));
}

#[test]
fn kais_units_and_unlimited_amounts_are_converted() {
    let (queues, stderr) = import("kai");
    let resources =
        json!({"memory": {"quota": "4096M", "limit": "8G"}, GPU: {"quota": "1.5", "limit": "3"}});
    assert_eq!(
        specs(&queues)["team"],
        json!({"parent": "department", "priority": 200, "weight": 2.0, "minRuntime": "600s", "resources": resources})
    );
    assert_says(
        &stderr,
        &["department: memory has an unlimited quota", "team: the longer of", "gpu-fraction"],
    );
    let pods = some("w", 4, |pod| pod.label("kai.scheduler/queue", "team"));
    assert_eq!(plan(&[&nodes(1, 8), &queues, &pods]).count("w"), 3);
}

#[test]
fn alpha_groups_become_beta_groups_that_mean_the_same() {
    use k8s_openapi::api::scheduling::v1beta1::{PodGroup, Workload};
    let (objects, _) = import("v1alpha2");
    let (workload, group) = (&*objects[0], &*objects[1]);
    // The types of 1.37 drop any field that they do not have.
    assert_eq!(&json!(serde_json::from_value::<Workload>(workload.clone()).unwrap()), workload);
    assert_eq!(&json!(serde_json::from_value::<PodGroup>(group.clone()).unwrap()), group);
    assert_eq!(group["metadata"], json!({"name": "train", "namespace": "default"}));
    assert_eq!(
        group["spec"]["workloadRef"],
        json!({"workloadName": "train", "templateName": "workers"})
    );
    assert_eq!(workload["spec"]["podGroupTemplates"][0]["disruptionMode"], json!({"all": {}}));
    let pods = some("w", 3, |pod| pod.in_native_group("train"));
    assert_eq!([2, 3].map(|count| plan(&[&nodes(count, 1), &objects, &pods]).count("w")), [0, 3]);
}

#[test]
fn the_default_output_is_yaml_that_plan_reads() {
    let printed = windlass(&["import", "crates/windlass/tests/cli/import"], "").stdout;
    let run = windlass(&["plan", "-"], &printed);
    assert!(printed.starts_with("apiVersion: windlass.dev/v1alpha1\n"), "{printed}");
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    assert!(!run.stderr.contains("Skipped"), "{}", run.stderr);
}

#[test]
fn a_cycle_of_cohorts_and_a_cohort_named_like_a_queue_are_survived() {
    let kueue = |kind: &str, name: &str, spec: Value| {
        cluster_object("kueue.x-k8s.io/v1beta2", kind, name).spec(spec)
    };
    let objects = [
        kueue("Cohort", "a", json!({"parentName": "b"})),
        kueue("Cohort", "b", json!({"parentName": "a"})),
        kueue("ClusterQueue", "a", json!({"cohortName": "a"})),
    ];
    let run = windlass(&["import", "-o", "json", "-"], manifests(&[&objects]));
    assert_eq!(run.json()["items"][0]["spec"]["parent"], "a-cohort");
    assert_eq!(run.json()["items"][0]["spec"]["allowedNamespaces"], json!([]));
    assert_says(&run.stderr, &["Cohort a: its parents form a cycle", "so it admits none"]);
}

#[test]
fn input_with_nothing_to_import_a_clash_or_a_bad_amount_prints_nothing() {
    let volcano = || cluster_object("scheduling.volcano.sh/v1beta1", "Queue", "q");
    for (objects, words) in [
        (vec![pod("p", 1)], "found nothing to import"),
        (
            vec![volcano(), cluster_object("scheduling.run.ai/v2", "Queue", "q")],
            "two queues would be named q",
        ),
        (
            vec![volcano().spec(json!({"deserved": {"cpu": "lots"}}))],
            "<stdin>:1: \"lots\" is not a quantity",
        ),
    ] {
        let run = windlass(&["import", "-"], manifests(&[&objects]));
        assert_eq!((run.code, &*run.stdout), (Some(2), ""));
        assert_says(&run.stderr, &[words]);
    }
}

#[test]
fn hpas_take_their_adapter_rules_along_as_queries() {
    let (scalers, stderr) = import("hpa");
    let specs = specs(&scalers);
    assert_eq!(Vec::from_iter(scalers.iter().map(Object::name)), ["llm", "web"]);
    assert_eq!(specs["web"]["metrics"][0]["resource"]["target"]["averageUtilization"], 50);
    let rate = |part| {
        format!("sum by (kubernetes_pod_name) (rate(vllm:time_to_first_token_seconds_{part}[1m]))")
    };
    let mean = format!("{} / {}", rate("sum"), rate("count"));
    let requests = r#"sum by (service) (rate(http_requests_total{code="200",service="gate"}[2m]))"#;
    assert_eq!(
        specs["llm"]["sources"],
        json!([
            {"metric": "ttft_seconds", "prometheus": {"query": mean, "podLabel": "kubernetes_pod_name"}},
            {"metric": "http_requests_per_second", "prometheus": {"query": requests}},
            {"metric": "queue_depth", "prometheus": {"query": "sum by (queue) (queue_depth)"}},
        ])
    );
    assert_says(
        &stderr,
        &[
            "--prometheus-namespace-label=kubernetes_namespace",
            "queue_depth was read across namespaces",
            "backlog is still read through the metrics API",
            "inference: {server: vllm, latencyTarget: 0.5s}",
            "keda-hpa-worker: KEDA made it",
        ],
    );
}

#[test]
fn a_vpa_keeps_its_spec_and_names_our_recommender() {
    let (objects, stderr) = import("vpa");
    let policy = json!({"containerName": "*", "maxAllowed": {"memory": "8Gi"}});
    let expected = json!({
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "web", "namespace": "shop"},
        "spec": {
            "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "recommenders": [{"name": "windlass"}],
            "updatePolicy": {"updateMode": "Auto"},
            "resourcePolicy": {"containerPolicies": [policy]},
            "startupBoost": {"cpu": {"type": "Factor", "factor": 2}},
        },
    });
    assert_eq!(*objects[0], expected);
    assert_says(&stderr, &["startupBoost is not applied", "InPlaceOrRecreate", "only recommends"]);
}
