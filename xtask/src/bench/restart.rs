//! How soon a scheduler that starts in a full cluster binds its first pod, and in how much memory.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};

use super::everyday::PENDING_EVERY;
use super::workloads::RESTART;
use super::{Args, print_heading, usage};

/// The longest that a watch may last.
const PATIENCE: Duration = Duration::from_secs(290);

pub async fn run(args: &Args) -> Result<()> {
    let saved = RESTART.save(args).await?;
    print_heading(
        &saved.to_string(),
        &["Scheduler", "First binding, s", "Last binding, s", "CPU s", "Server CPU s", "Peak MiB"],
    );
    for contender in args.contenders().filter(|contender| !contender.is_blind()) {
        let mut plane = saved.restore().await?;
        let pods = Api::<Pod>::all(plane.client());
        let version = pods.list(&ListParams::default().limit(1)).await?.metadata.resource_version;
        let bound = WatchParams::default().fields("spec.nodeName!=");
        let bound = bound.timeout(PATIENCE.as_secs() as u32);
        let mut changes = pin!(pods.watch_metadata(&bound, &version.unwrap_or_default()).await?);

        let server = plane.api_server().id();
        let (start, served) = (Instant::now(), usage::cpu(server)?);
        let process = contender.start(&plane, args)?;
        let mut times = Vec::new();
        while times.len() < saved.pods.div_ceil(PENDING_EVERY) {
            let stalled = || format!("{} pods were bound:\n{}", times.len(), process.log_tail(10));
            if let WatchEvent::Added(_) = changes.try_next().await?.with_context(stalled)? {
                times.push(start.elapsed());
            }
        }
        let used = [usage::cpu(process.id())?, usage::cpu(server)? - served];
        let [first, last, own, served] =
            [times[0], start.elapsed(), used[0], used[1]].map(|time| time.as_secs_f64());
        let peak = usage::peak_mib(process.id())?;
        println!("| {contender} | {first:.1} | {last:.1} | {own:.1} | {served:.1} | {peak} |");
    }
    Ok(())
}
