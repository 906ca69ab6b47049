//! WorkloadScalers on a control plane: how soon one reacts, and what many cost.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{TryStreamExt, future};
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;
use tokio::time::{sleep, timeout};
use windlass_testbed::metrics::{Mock, Reply, average, deployment, ready_pod, scaler};
use windlass_testbed::objects::pod;
use windlass_testbed::{ControlPlane, Windlass, until};

use super::{Args, print_heading, usage};

const STEPS: usize = 20;
const STALLED: Duration = Duration::from_secs(60);
const SYNC_PERIOD: Duration = Duration::from_secs(15);

async fn control_plane() -> Result<ControlPlane> {
    let plane = ControlPlane::start().await?;
    plane.install_own_crds(binary()?)?;
    Ok(plane)
}

fn binary() -> Result<std::path::PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("windlass"))
}

/// Each of 20 vLLM servers, with a scaler in its default mode, gets a step of load in turn.
pub async fn step() -> Result<()> {
    let plane = control_plane().await?;
    let overloaded = Arc::new(AtomicUsize::new(0));
    let count = overloaded.clone();
    let servers = Mock::start(move |asked| {
        let is_busy = asked.path()[1..].parse().is_ok_and(|it: usize| it < count.load(Relaxed));
        let (running, waiting) = if is_busy { (32, 64) } else { (4, 0) };
        Reply::Text(format!(
            "vllm:num_requests_running {running}\nvllm:num_requests_waiting {waiting}\n"
        ))
    })
    .await?;
    for index in 0..STEPS {
        let (name, path) = (format!("llm-{index}"), format!("/{index}"));
        let inference =
            json!({"server": "vllm", "latencyTarget": "1s", "port": servers.port, "path": path});
        let scaler = scaler(&name, json!(null)).spec(json!({"mode": null, "inference": inference}));
        let target = deployment(&name, 1, pod("", 0)).with(json!({"status": {"replicas": 1}}));
        plane.create([target, ready_pod(&name, 0), scaler]).await?;
    }
    let _windlass = Windlass::run(binary()?, &plane, &[])?;
    let changes = watcher(Api::<Deployment>::all(plane.client()), watcher::Config::default());
    let has_grown = |it: &Deployment| future::ready(it.spec.replicas > Some(1));
    let mut grown = pin!(changes.applied_objects().try_filter(has_grown));
    ensure!(timeout(Duration::from_secs(5), grown.try_next()).await.is_err(), "one grew unasked");

    let (mut waits, mut dice) = (Vec::new(), fastrand::Rng::with_seed(1));
    for index in 0..STEPS {
        // Anywhere between two scrapes.
        sleep(Duration::from_millis(dice.u64(..1000))).await;
        let (start, name) = (Instant::now(), Some(format!("llm-{index}")));
        overloaded.store(index + 1, Relaxed);
        let mut own = grown.as_mut().try_filter(|it| future::ready(it.metadata.name == name));
        timeout(STALLED, own.try_next()).await.context("the load went unanswered")??;
        waits.push(start.elapsed().as_secs_f64());
    }
    waits.sort_by(f64::total_cmp);
    print_heading("From a step of load to the new scale", &["Steps", "Median s", "Longest s"]);
    println!("| {STEPS} | {:.2} | {:.2} |", waits[STEPS / 2], waits[STEPS - 1]);
    Ok(())
}

/// Each has a pod and a query of its own, whose value wobbles within the tolerance.
pub async fn many(args: &Args) -> Result<()> {
    let (plane, count) = (control_plane().await?, args.pods.unwrap_or(2000));
    let prometheus = Mock::start(|_| {
        let value =
            json!([jiff::Timestamp::now().as_second(), (5.0 + fastrand::f64()).to_string()]);
        Reply::Json(
            json!({"data": {"resultType": "vector", "result": [{"metric": {}, "value": value}]}}),
        )
    })
    .await?;
    let objects = (0..count).flat_map(|index| {
        let name = format!("app-{index}");
        let source = json!({"metric": "load", "prometheus": {"query": format!("sum(load{{app={name:?}}})")}});
        let scaler = scaler(&name, json!([average("External", "load", 10)]));
        let target = deployment(&name, 1, pod("", 0)).with(json!({"status": {"replicas": 1}}));
        [target, ready_pod(&name, 0), scaler.spec(json!({"mode": null, "sources": [source]}))]
    });
    plane.create_unordered(objects).await?;
    let (start, first) = (Instant::now(), plane.stored().await?.writes);
    let windlass = Windlass::run(binary()?, &plane, &["--prometheus-url", &prometheus.url()])?;
    until("each has a status", async || {
        Ok((plane.stored().await?.writes >= first + count).then_some(()))
    })
    .await?;
    let started = start.elapsed().as_secs_f64();

    // The second read of each comes within a period and a half.
    sleep(SYNC_PERIOD / 2).await;
    prometheus.take_requests();
    let before = plane.stored().await?.writes;
    let load = usage::load(&windlass, 2 * SYNC_PERIOD).await? * 100.0;
    let writes = plane.stored().await?.writes - before;
    let mut reads = HashMap::<_, usize>::new();
    for asked in prometheus.take_requests() {
        *reads.entry(asked.parameter("query")).or_default() += 1;
    }
    ensure!(reads.len() == count, "only {} scalers were kept current", reads.len());
    let (reads, peak) = (reads.values().sum::<usize>(), usage::peak_mib(windlass.id())?);
    print_heading(
        "Scalers, over two sync periods",
        &["Scalers", "Seconds to start", "Queries", "Writes", "CPU % of a core", "Peak MiB"],
    );
    println!("| {count} | {started:.1} | {reads} | {writes} | {load:.1} | {peak} |");
    Ok(())
}
