//! Replicas and nodes together.

use std::time::Duration;

use windlass_api::crd::scaler::{Learned, WorkloadScaler};
use windlass_core::Time;
use windlass_core::object::Phase;
use windlass_core::replicas::{Observation, Readiness, Reading, Replica, Sample, Scaler};
use windlass_testbed::machines::*;

use super::*;

#[tokio::test]
async fn load_on_vllm_brings_replicas_and_a_node_and_both_leave_with_it() -> Result<()> {
    let controllers = &["deployment-controller", "replicaset-controller"];
    let plane = ControlPlane::start_with(Options { controllers, ..Options::default() }).await?;
    install_crds(&plane).await?;
    let (machines, _kubelets) = (Machines::start(&plane).await?, Kubelets::start(&plane));
    let vllm = async |waiting: Arc<AtomicUsize>| {
        Mock::start(move |_| {
            let waiting = waiting.load(Relaxed);
            Reply::Text(format!(
                "vllm:num_requests_running 8.0\nvllm:num_requests_waiting {waiting}\n"
            ))
        })
        .await
    };
    let waiting = Arc::<AtomicUsize>::default();
    let (own, neighbour) = (vllm(waiting.clone()).await?, vllm(Arc::new(1000.into())).await?);
    let prometheus = Prometheus::start(&plane, &[(&own, "default"), (&neighbour, "other")]).await?;
    let (llm, fleet) = (deployment("llm", 1, pod("", 4)), machine_deployment("h100", &node("", 8)));
    let scaler = querying("llm", "sum(vllm:num_requests_running + vllm:num_requests_waiting)");
    let group = node_group("h100", 4).spec(json!({"idleDelay": "1s"}));
    plane
        .create([
            node("n0", 8),
            llm.clone(),
            fleet.clone(),
            group,
            scaler.spec(json!({"mode": null})),
        ])
        .await?;
    let _windlass = start(&plane, &["--prometheus-url", &prometheus.url]).await?;
    let wait_running = async |count: usize| {
        let runs = |pods: &[_]| {
            pods.len() == count && pods.iter().all(|it| PodExt::phase(it) == "Running")
        };
        plane.wait_pods("llm-", &format!("{count} run"), runs).await
    };
    wait_reason(&plane, "llm", "ScalingActive", "ValidMetricFound").await?;
    wait_running(1).await?;

    waiting.store(30, Relaxed);
    wait_running(4).await?;
    assert_eq!(machines.created(), 1);
    checker::check(&plane).await?;
    let table = std::process::Command::new(BINARY)
        .args(["status", "scalers", "-o", "json", "--kubeconfig"])
        .arg(plane.kubeconfig())
        .output()?;
    let row = &serde_json::from_slice::<Value>(&table.stdout)?["scalers"][0];
    assert_eq!((&row["target"], &row["maximum"]), (&json!("Deployment/llm"), &json!(50)));

    waiting.store(0, Relaxed);
    wait_replicas(&plane, &llm, 1).await?;
    wait_replicas(&plane, &fleet, 0).await?;
    wait_running(1).await.map(drop)
}

/// What a predecessor learned in four days: a replica takes half an hour to start, and a daily
/// peak begins 50 minutes after this time of day.
fn learned(scaler: &Object) -> Result<Option<Learned>> {
    let scaler: WorkloadScaler = serde_json::from_value((**scaler).clone())?;
    let spec = scaler.translate().map_err(anyhow::Error::msg)?.spec;
    let start = Time(jiff::Timestamp::now().as_millisecond() - 4 * 86_400_000);
    let readiness = Some(Readiness { ready: true, since: start + Duration::from_mins(30) });
    let pods =
        &[Replica { phase: Phase::Running, created: start, readiness, ..Replica::default() }];
    let (mut model, mut replicas) = (Scaler::default(), 1);
    for minute in 30..4 * 1440 {
        let now = start + Duration::from_mins(minute);
        let load = if (50..300).contains(&(minute % 1440)) { 80.0 } else { 5.0 };
        let readings = &[Ok(Reading::Total(Sample::of(load, now).unwrap()))];
        let seen = Observation {
            now,
            replicas,
            status_replicas: replicas,
            pods,
            readings,
            scheduled_minimum: 0,
        };
        replicas = model.step(&spec, &seen).replicas;
    }
    Ok(Learned::of(&model.memory()))
}

#[tokio::test]
async fn a_peak_that_a_predecessor_learned_gets_its_nodes_before_any_pod_exists() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let _machines = Machines::start(&plane).await?;
    let prometheus = Mock::start(|_| vector(&["5"])).await?;
    let (llm, fleet) = (deployment("llm", 1, pod("", 8)), machine_deployment("h100", &node("", 8)));
    let scaler = querying("llm", "load").spec(json!({"mode": null}));
    let status = json!({"status": {"learned": learned(&scaler)?}});
    plane.create([llm.clone(), fleet.clone(), node_group("h100", 16), scaler.with(status)]).await?;
    let _windlass = start(&plane, &["--prometheus-url", &prometheus.url()]).await?;

    let size = |it: &Value| it["spec"]["replicas"].as_u64();
    let bought = wait_object(&plane, &fleet, "nodes are bought", |it| size(it) >= Some(4)).await?;
    assert!(size(&plane.get(&llm).await?) < size(&bought));
    Ok(())
}
