//! Times each scheduler from its start to its last binding, and to its last Event.
//!
//! Progress is read from etcd's counters. The API server is asked only once enough has been written
//! for every pod to be bound, and then only for the pods that are not.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;
use windlass_testbed::{ControlPlane, Process, checker};

use super::contender::Contender;
use super::workloads::Workload;
use super::{Args, print_heading, usage};

/// With no progress for this long, a scheduler has failed.
const STALLED: Duration = Duration::from_secs(60);
/// With no Event for this long, the rest were dropped.
const EVENTS_OVER: Duration = Duration::from_secs(5);

pub async fn run(workload: &Workload, args: &Args) -> Result<()> {
    let saved = workload.save(args).await?;
    print_heading(
        &saved.to_string(),
        &[
            "Scheduler",
            "Pods/s",
            "CPU ms per pod",
            "Pods/s with Events",
            "CPU ms with Events",
            "Events",
            "Peak MiB",
        ],
    );
    for contender in args.contenders() {
        let plane = saved.restore().await?;
        let writes_before = plane.stored().await?.writes;
        let start = Instant::now();
        let mut race = Race {
            process: contender.start(&plane, args)?,
            plane: &plane,
            start,
            pods: saved.pods,
        };

        let bound = race.until_bound(writes_before, workload.writes_per_pod).await?;
        let (events, drained) = match contender {
            Contender::Limit => (0, "- | -".to_owned()),
            _ => race.until_events().await?,
        };
        let peak = usage::peak_mib(race.process.id())?;
        drop(race);
        if contender == Contender::Windlass {
            checker::check(&plane).await?;
        }
        println!("| {contender} | {bound} | {drained} | {events} | {peak} |");
    }
    Ok(())
}

struct Race<'a> {
    plane: &'a ControlPlane,
    process: Process,
    start: Instant,
    pods: usize,
}

impl Race<'_> {
    /// Pods per second and CPU per pod so far, as table cells.
    fn figures(&self) -> Result<String> {
        let (pods, cpu) = (self.pods as f64, usage::cpu(self.process.id())?);
        Ok(format!(
            "{:.0} | {:.2}",
            pods / self.start.elapsed().as_secs_f64(),
            cpu.as_secs_f64() * 1000.0 / pods
        ))
    }

    /// Sleeps through a part of the time that is likely left, so that polls are few but the end is
    /// seen promptly.
    async fn pause(&mut self, done: usize) -> Result<()> {
        self.process.ensure_running()?;
        let left = self
            .start
            .elapsed()
            .mul_f64(self.pods.saturating_sub(done) as f64 / done.max(1) as f64);
        sleep((left / 10).clamp(Duration::from_millis(10), Duration::from_millis(200))).await;
        Ok(())
    }

    async fn until_bound(&mut self, writes_before: usize, writes_per_pod: usize) -> Result<String> {
        // Pods that the number of writes suggested were bound, but were not.
        let mut overcounted = 0;
        let (mut most_written, mut progressed) = (0, Instant::now());
        loop {
            let stored = self.plane.stored().await?;
            let written = (stored.writes - writes_before - stored.events) / writes_per_pod;
            // The API server's own Lease adds a write every ten seconds.
            if written > most_written + 10 {
                (most_written, progressed) = (written, Instant::now());
            }
            let mut bound = written.saturating_sub(overcounted);
            // A cache that lagged has made too many seem overcounted.
            let may_be_done = overcounted > 0 && progressed.elapsed() > Duration::from_millis(200);
            if bound >= self.pods || may_be_done {
                let unbound = self
                    .plane
                    .get_path("/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName=")
                    .await?;
                let unbound = unbound["items"].as_array().map_or(0, Vec::len);
                if unbound == 0 {
                    return self.figures();
                }
                bound = self.pods.saturating_sub(unbound);
                // A few may only be on their way to the server's cache.
                overcounted = written.saturating_sub(bound + 100);
            }
            let (pods, log) = (self.pods, || self.process.log_tail(10));
            ensure!(
                progressed.elapsed() < STALLED,
                "stalled at about {bound} of {pods} pods:\n{}",
                log()
            );
            self.pause(bound).await?;
        }
    }

    /// The number of Events, and the figures at the last one.
    async fn until_events(&mut self) -> Result<(usize, String)> {
        let (mut events, mut figures, mut progressed) = (0, self.figures()?, Instant::now());
        while events < self.pods && progressed.elapsed() < EVENTS_OVER {
            let now = self.plane.stored().await?.events;
            if now > events {
                (events, figures, progressed) = (now, self.figures()?, Instant::now());
            }
            self.pause(events).await?;
        }
        Ok((events, figures))
    }
}
