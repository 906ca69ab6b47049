//! Reactive mode against the HPA controller of kube-controller-manager.
//!
//! Each seeded case exists twice, in a namespace for each side, with the same pods and the same
//! series of values. The pods stay as they are, and every window and period is zero or outlasts the
//! test, so the outcome of a stage does not depend on when each side looks.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const CASES: usize = 30;
const STAGES: usize = 5;
const SIDES: [&str; 2] = ["stock", "ours"];
const KINDS: [&str; 5] = ["Resource", "ContainerResource", "Pods", "Object", "External"];

struct Case {
    name: String,
    replicas: u32,
    pods: Vec<Object>,
    spec: Value,
    /// For each stage, thousandths for each pod or series. `None` is no sample.
    values: Vec<Vec<Option<u32>>>,
}

fn metric(kind: &str, name: &str, dice: &mut Rng) -> Value {
    let average = json!({"type": "AverageValue", "averageValue": "500m"});
    let other = match kind {
        _ if dice.bool() => average,
        "Resource" | "ContainerResource" => {
            json!({"type": "Utilization", "averageUtilization": dice.u32(30..90)})
        }
        "Pods" => average,
        _ => json!({"type": "Value", "value": "600m"}),
    };
    let named = json!({"name": name, "selector": {"matchLabels": {"model": "m"}}});
    let service = json!({"apiVersion": "v1", "kind": "Service", "name": "gate"});
    let (field, mut source) = match kind {
        "Resource" => ("resource", json!({"name": if dice.bool() { "cpu" } else { "memory" }})),
        "ContainerResource" => ("containerResource", json!({"name": "cpu", "container": "main"})),
        "Pods" => ("pods", json!({"metric": named})),
        "Object" => ("object", json!({"metric": named, "describedObject": service})),
        _ => ("external", json!({"metric": named})),
    };
    source["target"] = other;
    json!({"type": kind, field: source})
}

fn rules(dice: &mut Rng) -> Value {
    let policy = |kind, value| json!({"type": kind, "value": value, "periodSeconds": 1800});
    let policies = match dice.u8(..3) {
        0 => json!([policy("Pods", dice.u32(1..5)), policy("Percent", dice.u32(10..100))]),
        _ => json!([policy("Pods", 1000)]),
    };
    json!({
        "stabilizationWindowSeconds": if dice.u8(..8) == 0 { 3600 } else { 0 },
        "selectPolicy": dice.choice(["Max", "Max", "Max", "Max", "Min", "Min", "Min", "Disabled"]),
        "policies": policies,
    })
}

fn case(index: usize) -> Case {
    let (name, dice) = (format!("c{index}"), &mut Rng::with_seed(index as u64));
    let replicas = dice.u32(2..6);
    let pods = (0..replicas as usize).map(|index| {
        let requests = json!({"requests": {"cpu": "1", "memory": "1"}});
        let helper = json!({"name": "helper", "image": "x", "resources": requests});
        let pod = ready_pod(&name, index).container(json!({"resources": requests})).push("containers", helper);
        let unready = json!([{"type": "Ready", "status": "False", "lastTransitionTime": pod["status"]["startTime"]}]);
        pod.with(match dice.u8(..10) {
            0 => json!({"status": {"phase": "Pending", "conditions": unready}}),
            1 => json!({"status": {"phase": "Failed", "conditions": unready}}),
            2 => json!({"status": {"conditions": unready}}),
            _ => json!({}),
        })
    });
    let pods = pods.collect();
    let mut metrics = vec![metric(KINDS[index % KINDS.len()], &name, dice)];
    if dice.u8(..4) == 0 {
        metrics.push(metric(KINDS[dice.usize(..KINDS.len())], &name, dice));
    }
    let spec = json!({
        "minReplicas": dice.u32(1..4),
        "maxReplicas": dice.u32(4..20),
        "behavior": {"scaleUp": rules(dice), "scaleDown": rules(dice)},
        "metrics": metrics,
    });
    let values = (0..STAGES).map(|_| {
        let level = dice.choice([50, 200, 480, 520, 900, 2000]).unwrap();
        let gaps = dice.choice([0, 0, 0, 3, 3, 10]).unwrap();
        Vec::from_iter(
            (0..replicas).map(|_| (dice.u8(..10) >= gaps).then(|| level + dice.u32(..40))),
        )
    });
    Case { name, replicas, pods, spec, values: values.collect() }
}

/// Which side asks, and about which case.
fn subject(asked: &Asked) -> Option<(String, usize)> {
    let (namespace, rest) = asked.path().split_once("/namespaces/")?.1.split_once('/')?;
    let selector = asked.parameter("labelSelector");
    let name = selector.strip_prefix("app=").or(rest.rsplit('/').next())?;
    Some((namespace.into(), name.strip_prefix('c')?.parse().ok()?))
}

fn answer(asked: &Asked, case: &Case, stage: usize) -> Reply {
    let (path, now) = (asked.path(), format!("{:.0}", jiff::Timestamp::now()));
    let api = path[1..].split('/').skip(1).take(2).collect::<Vec<_>>().join("/");
    let samples = case.pods.iter().zip(&case.values[stage]);
    let samples = samples.filter_map(|(pod, value)| Some((pod.name(), format!("{}m", (*value)?))));
    let is_narrowed = |name| asked.parameter(name) == "model=m";
    let (kind, items): (_, Vec<_>) = match &*api {
        "metrics.k8s.io/v1beta1" => {
            let item = |(pod, value)| {
                let main = json!({"name": "main", "usage": {"cpu": value, "memory": value}});
                let helper = json!({"name": "helper", "usage": {"cpu": "100m", "memory": "100m"}});
                json!({"metadata": {"name": pod}, "timestamp": now, "window": "15s", "containers": [main, helper]})
            };
            ("PodMetricsList", samples.map(item).collect())
        }
        "external.metrics.k8s.io/v1beta1" if is_narrowed("labelSelector") => {
            let item =
                |(_, value)| json!({"metricName": case.name, "timestamp": now, "value": value});
            ("ExternalMetricValueList", samples.map(item).collect())
        }
        _ if is_narrowed("metricLabelSelector") => {
            let item = |(pod, value)| json!({"describedObject": {"name": pod}, "timestamp": now, "value": value});
            let count = if path.contains("/services/gate/") { 1 } else { usize::MAX };
            ("MetricValueList", samples.map(item).take(count).collect())
        }
        _ => return Reply::Status(400),
    };
    Reply::Json(json!({"kind": kind, "apiVersion": api, "metadata": {}, "items": items}))
}

/// Each case's count, and the reason why scaling is active or not.
async fn outcomes(plane: &ControlPlane, side: &str) -> Result<BTreeMap<String, (Value, Value)>> {
    let list = async |api: &str, plural: &str| {
        let mut list = plane.get_path(&format!("/apis/{api}/namespaces/{side}/{plural}")).await?;
        anyhow::Ok(serde_json::from_value::<Vec<Value>>(list["items"].take())?)
    };
    let scalers = match side {
        "stock" => list("autoscaling/v2", "horizontalpodautoscalers").await?,
        _ => list("windlass.dev/v1alpha1", "workloadscalers").await?,
    };
    let both = list("apps/v1", "deployments").await?.into_iter().zip(scalers);
    let outcome = |(target, scaler): (Value, Value)| {
        let reason = condition(&scaler, "ScalingActive")["reason"].clone();
        (target["metadata"]["name"].to_string(), (target["spec"]["replicas"].clone(), reason))
    };
    Ok(both.map(outcome).collect())
}

#[tokio::test]
async fn reactive_mode_scales_as_the_hpa_controller_does() -> Result<()> {
    let controllers = &["horizontal-pod-autoscaler-controller"];
    let plane = ControlPlane::start_with(Options { controllers, ..Default::default() }).await?;
    install_crds(&plane).await?;
    let cases: Arc<[Case]> = (0..CASES).map(case).collect();
    let stage = Arc::new(AtomicUsize::new(0));
    let (all, current) = (cases.clone(), stage.clone());
    let apis = Mock::metrics_apis(&plane, move |asked| match subject(asked) {
        Some((_, index)) => answer(asked, &all[index], current.load(Relaxed)),
        None => Reply::Status(404),
    })
    .await?;
    for side in SIDES {
        plane.create([namespace(side)]).await?;
        let objects = cases.iter().flat_map(|case| {
            let target = workload(&case.name, case.replicas)
                .with(json!({"status": {"replicas": case.replicas}}));
            case.pods.iter().cloned().chain([target])
        });
        plane.create_unordered(objects.map(|it| it.namespace(side))).await?;
    }
    let _windlass = start(&plane, &["--controllers=replicas"]).await?;
    let scalers = cases.iter().map(|case| scaler(&case.name, json!([])).spec(case.spec.clone()));
    let twins =
        scalers.flat_map(|it| [it.clone().namespace("ours"), as_hpa(it).namespace("stock")]);
    plane.create_unordered(twins).await?;

    let (mut changes, mut before) = (0, outcomes(&plane, "stock").await?);
    for index in 0..STAGES {
        stage.store(index, Relaxed);
        apis.take_requests();
        let mut reads = BTreeMap::<_, usize>::new();
        let mut differences = String::new();
        let agreed = until("both sides agree", async || {
            for subject in apis.take_requests().iter().filter_map(subject) {
                *reads.entry(subject).or_default() += 1;
            }
            // One step may have been under way, and the third shows that the second has ended.
            let has_stepped = |((_, case), reads): (&(String, usize), &usize)| {
                *reads >= 3 * cases[*case].spec["metrics"].as_array().unwrap().len()
            };
            if reads.len() < SIDES.len() * CASES || !reads.iter().all(has_stepped) {
                differences = format!("reads: {reads:?}");
                return Ok(None);
            }
            let (stock, ours) = (outcomes(&plane, "stock").await?, outcomes(&plane, "ours").await?);
            let differing = stock.iter().filter(|(name, outcome)| ours[*name] != **outcome);
            differences = differing
                .map(|(name, it)| format!("{name}: {it:?}, but {:?}\n", ours[name]))
                .collect();
            Ok(differences.is_empty().then_some(stock))
        })
        .await;
        let agreed =
            agreed.map_err(|error| error.context(format!("stage {index}:\n{differences}")))?;
        changes += agreed.iter().filter(|(name, it)| before[*name].0 != it.0).count();
        before = agreed;
    }
    assert!(changes >= CASES, "only {changes} counts changed");
    Ok(())
}
