//! A cluster at Kubernetes' limits: how soon a scheduler that starts in it binds its first pod, and
//! how long the commands take that read it.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use tokio::time::timeout;

use super::everyday::PENDING_EVERY;
use super::workloads::RESTART;
use super::{Args, print_heading, usage};

const PATIENCE: Duration = Duration::from_secs(600);

pub async fn run(args: &Args) -> Result<()> {
    let saved = RESTART.save(args).await?;
    print_heading(
        &saved.to_string(),
        &["Scheduler", "First binding, s", "Last binding, s", "CPU s", "Server CPU s", "Peak MiB"],
    );
    for contender in args.contenders().filter(|contender| !contender.is_blind()) {
        let mut plane = saved.restore().await?;
        let pods = Api::<Pod>::all(plane.client());
        let listed = pods.list(&ListParams::default().limit(1)).await?;
        let version = listed.metadata.resource_version.unwrap_or_default();
        let server = plane.api_server().id();
        let (start, served) = (Instant::now(), usage::cpu(server)?);
        let process = contender.start(&plane, args)?;
        let bound = bindings(&pods, version, saved.pods.div_ceil(PENDING_EVERY));
        let first = timeout(PATIENCE, bound).await.with_context(|| process.log_tail(10))??;
        let used = [usage::cpu(process.id())?, usage::cpu(server)? - served];
        let [first, last, own, served] =
            [first - start, start.elapsed(), used[0], used[1]].map(|time| time.as_secs_f64());
        let peak = usage::peak_mib(process.id())?;
        println!("| {contender} | {first:.1} | {last:.1} | {own:.1} | {served:.1} | {peak} |");
    }
    Ok(())
}

pub async fn commands(args: &Args) -> Result<()> {
    let saved = RESTART.save(args).await?;
    let plane = saved.restore().await?;
    print_heading(&saved.to_string(), &["Command", "Seconds", "CPU s", "Peak MiB"]);
    let kubeconfig = plane.kubeconfig().to_string_lossy();
    let waiting = "explain team-0/app-0-7c9d8b6f54-0";
    for command in ["plan", "status", waiting, "check", "snapshot"] {
        let words = command.split(' ').chain(["--kubeconfig", &kubeconfig]);
        let usage::Measured { seconds, cpu, peak_mib, .. } = usage::measure(words)?;
        println!("| {command} | {seconds:.1} | {:.1} | {peak_mib} |", cpu.as_secs_f64());
    }
    Ok(())
}

/// Waits for this many, and returns when the first was seen.
async fn bindings(pods: &Api<Pod>, mut version: String, count: usize) -> Result<Instant> {
    let (bound, mut times) = (WatchParams::default().fields("spec.nodeName!="), Vec::new());
    // A busy server ends watches that fall behind.
    loop {
        let mut changes = pin!(pods.watch_metadata(&bound, &version.clone()).await?);
        while let Some(change) = changes.try_next().await? {
            match change {
                WatchEvent::Added(pod) => version = pod.resource_version().unwrap_or_default(),
                WatchEvent::Error(status) => bail!("the watch failed: {status}"),
                _ => continue,
            }
            times.push(Instant::now());
            if times.len() == count {
                return Ok(times[0]);
            }
        }
    }
}
