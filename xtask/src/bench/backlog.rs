//! What a deep backlog costs: CPU while nothing changes, and the wait of a new pod that fits.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{TryStreamExt, future};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::runtime::{WatchStreamExt, watcher};
use tokio::time::{sleep, timeout};
use windlass_testbed::objects::{namespace, pod};
use windlass_testbed::{ControlPlane, PodExt, Process, checker};

use super::contender::Contender;
use super::workloads::BACKLOG;
use super::{Args, print_heading, usage};

const ARRIVALS: usize = 300;
const BETWEEN_ARRIVALS: Duration = Duration::from_millis(10);
const IDLE_PERIOD: Duration = Duration::from_secs(10);
const STALLED: Duration = Duration::from_secs(60);

pub async fn run(args: &Args) -> Result<()> {
    let saved = BACKLOG.save(args).await?;
    print_heading(
        &saved.to_string(),
        &["Scheduler", "Seconds to report all", "Idle CPU %", "p50 ms", "p99 ms", "Peak MiB"],
    );
    for contender in args.contenders().filter(|contender| !contender.is_blind()) {
        let plane = saved.restore().await?;
        let mut process = contender.start(&plane, args)?;
        let reported = until_quiet(&plane, &mut process, saved.pods).await?.as_secs_f64();
        let idle = usage::load(&process, IDLE_PERIOD).await? * 100.0;
        let waits = time_arrivals(&plane, ARRIVALS.min(saved.nodes)).await?;
        let [p50, p99] = [50, 99]
            .map(|rank| waits[(waits.len() * rank).div_ceil(100) - 1].as_secs_f64() * 1000.0);
        let peak = usage::peak_mib(process.id())?;
        drop(process);
        if contender == Contender::Windlass {
            checker::check(&plane).await?;
        }
        println!("| {contender} | {reported:.1} | {idle:.1} | {p50:.1} | {p99:.1} | {peak} |");
    }
    Ok(())
}

/// Waits until every pod can have been told why it waits and the writes have stopped. Returns how
/// long they took.
async fn until_quiet(plane: &ControlPlane, process: &mut Process, pods: usize) -> Result<Duration> {
    let start = Instant::now();
    let first = plane.stored().await?;
    let (mut previous, mut last_busy) = (first, start);
    loop {
        sleep(Duration::from_millis(250)).await;
        process.ensure_running()?;
        let now = plane.stored().await?;
        // A lone write is the API server renewing its Lease.
        if now.writes > previous.writes + 1 {
            last_busy = Instant::now();
        }
        previous = now;
        let reported = now.writes - first.writes - now.events;
        if reported >= pods && last_busy.elapsed() > Duration::from_secs(2) {
            return Ok(last_busy - start);
        }
        ensure!(
            last_busy.elapsed() < STALLED,
            "stalled at {reported} of {pods} pods:\n{}",
            process.log_tail(10)
        );
    }
}

/// Creates pods one at a time. Each wait runs from before its creation until a watch shows it
/// bound. Sorted.
async fn time_arrivals(plane: &ControlPlane, count: usize) -> Result<Vec<Duration>> {
    plane.create([namespace("arrivals")]).await?;
    let changes =
        watcher(Api::<Pod>::namespaced(plane.client(), "arrivals"), watcher::Config::default());
    let mut bindings =
        pin!(changes.applied_objects().try_filter(|pod| future::ready(pod.node().is_some())));
    // The watch opens when first polled, which must not count against the first pod.
    let _ = timeout(Duration::from_secs(1), bindings.try_next()).await;

    let mut waits = Vec::new();
    for index in 0..count {
        let arrival =
            pod(&format!("arrival-{index}"), 1).request("cpu", 4).request("memory", "16Gi");
        let start = Instant::now();
        plane.create([arrival.namespace("arrivals")]).await?;
        timeout(STALLED, bindings.try_next()).await.context("a pod that fits was not bound")??;
        waits.push(start.elapsed());
        sleep(BETWEEN_ARRIVALS).await;
    }
    ensure!(!waits.is_empty(), "there are no nodes");
    waits.sort();
    Ok(waits)
}
