//! Sizing a model server on its running and queued requests, against a capacity that is learned.

use std::time::Duration;

use super::load::{Demand, Load};
use super::{Inference, MetricProblem, Observation, Replica};
use crate::Time;
use crate::object::Phase;

/// The share of a replica's capacity to fill. The rest takes the noise of arrivals.
const FILL: f64 = 0.8;
/// Until a replica has been seen to queue, it is taken to carry this much more than it has.
const PROBE: f64 = 1.5;
/// Latency that replicas cannot cure costs at most three times as many.
const LEAST_SHARE: f64 = 1.0 / 3.0;
/// A queue counts as at most this many times the running requests.
const DEEPEST: f64 = 3.0;
/// A moving mean never quite reaches zero, and any load at all keeps a replica.
const IDLE: f64 = 0.01;
/// The spans of moving means, in seconds.
const SMOOTHING: f64 = 10.0;
const LEARNING: f64 = 120.0;
const RECOVERY: f64 = 3600.0;
/// After a replica turns ready, queues take about this long to show its effect.
const SETTLING: Duration = Duration::from_secs(60);
/// And the smoothed growth of the queue takes this long to begin to.
const FIRST_BATCHES: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub(super) struct Capacity {
    /// The requests that a replica runs when others have to wait; 0 until that has been seen.
    batch: f32,
    /// The most that a replica has run.
    most: f32,
    /// The share of its batch that a replica cannot run within the latency target.
    derating: f32,
    /// When these were last updated, and moving means of the running and the queued requests.
    smooth: Option<(Time, f64, f64)>,
}

/// Sums over the servers that answered.
#[derive(Default)]
struct Fleet {
    servers: f64,
    running: f64,
    /// The part of that on servers that have only just turned ready.
    on_newcomers: f64,
    queued: f64,
    throughput: f64,
    busiest: f64,
    /// The servers that have a queue, and what they run.
    full: (f64, f64),
    /// The servers that gave a latency, and its sum in seconds.
    latency: (f64, f64),
    is_partial: bool,
    is_settling: bool,
}

impl Fleet {
    fn of(seen: &Observation) -> Self {
        let mut fleet = Self::default();
        let is_count = |count: f64| (0.0..1e9).contains(&count);
        for pod in seen.pods.iter().filter(|pod| !pod.is_gone()) {
            fleet.is_settling |=
                pod.is_starting(seen.now) || is_newer_than(SETTLING, pod, seen.now);
            let usable = pod
                .serving
                .filter(|it| seen.is_fresh(it.at) && is_count(it.running) && is_count(it.queued));
            let Some(server) = usable else {
                fleet.is_partial |= pod.phase == Phase::Running;
                continue;
            };
            fleet.servers += 1.0;
            fleet.running += server.running;
            if is_newer_than(FIRST_BATCHES, pod, seen.now) {
                fleet.on_newcomers += server.running;
            }
            fleet.queued += server.queued;
            fleet.throughput += server.throughput.filter(|it| is_count(*it)).unwrap_or(0.0);
            fleet.busiest = fleet.busiest.max(server.running);
            // A few requests wait for a moment even on an idle server.
            if server.running >= 1.0 && server.queued >= (server.running / 8.0).max(2.0) {
                fleet.full = (fleet.full.0 + 1.0, fleet.full.1 + server.running);
            }
            if let Some(latency) = server.latency {
                fleet.latency = (fleet.latency.0 + 1.0, fleet.latency.1 + latency.as_secs_f64());
            }
        }
        fleet
    }
}

fn is_newer_than(age: Duration, pod: &Replica, now: Time) -> bool {
    pod.readiness.is_some_and(|it| it.ready && now < it.since + age)
}

/// The weight of a sample that stands for `seconds` in a moving mean over `span`.
fn weight(seconds: f64, span: f64) -> f64 {
    1.0 - (-seconds / span).exp()
}

impl Capacity {
    pub fn measure(
        &mut self,
        settings: &Inference,
        seen: &Observation,
        lead: Duration,
    ) -> Result<Load, MetricProblem> {
        let fleet = Fleet::of(seen);
        if fleet.servers == 0.0 {
            return Err(if seen.pods.is_empty() {
                MetricProblem::NoPods
            } else {
                MetricProblem::NoSamples
            });
        }
        let mostly_queue = 2.0 * fleet.full.0 > fleet.servers;
        // What newcomers take off the queue is no new demand, though it runs before the queue falls.
        let arrived = fleet.running - if mostly_queue { fleet.on_newcomers } else { 0.0 };
        let (last, running, queued) = self.smooth.unwrap_or((seen.now, arrived, fleet.queued));
        let seconds = seen.now.since(last).min(SETTLING).as_secs_f64();
        let smoothing = weight(seconds, SMOOTHING);
        // For a steady rise this is its slope at any cadence.
        let growth = (fleet.queued - queued) * smoothing / seconds.max(1e-3);
        let running = running + smoothing * (arrived - running);
        let queued = queued + smoothing * (fleet.queued - queued);
        self.smooth = Some((seen.now, running, queued));

        let slowness = fleet.latency.1 / fleet.latency.0 / settings.latency_target.as_secs_f64();
        self.learn(&fleet, slowness, seconds);

        // A step counts at once, as far as it stands out from the noise of random arrivals.
        let running = running.max(arrived - 3.0 * arrived.sqrt());
        let running = if running < IDLE { 0.0 } else { running };
        let (arriving, backlog) = waiting(&fleet, growth, lead);
        let unit = self.unit();
        let mut replicas = (running + arriving + backlog) / unit;
        if mostly_queue || self.is_slow_from_load(&fleet, slowness) {
            replicas = replicas.max(seen.replicas.into());
        }
        let demand = Some(Demand { replicas: (running + arriving) / unit, unit });
        Ok(Load { replicas, demand, is_partial: fleet.is_partial })
    }

    /// `slowness` is latency over its target, and NaN if there was no request.
    fn learn(&mut self, fleet: &Fleet, slowness: f64, seconds: f64) {
        let mean = fleet.running / fleet.servers;
        self.most = self.most.max(fleet.busiest as f32);
        let mut batch = f64::from(self.batch);
        if fleet.full.0 > 0.0 {
            let full = fleet.full.1 / fleet.full.0;
            if batch == 0.0 {
                batch = full.max(self.most.into());
            } else if slowness.is_nan() || slowness > 0.5 {
                batch += weight(seconds, LEARNING) * (full - batch);
            }
        }
        if batch > 0.0 {
            // What they all run, they can run.
            self.batch = batch.max(mean) as f32;
        }

        let mut share = 1.0 - f64::from(self.derating);
        if self.is_slow_from_load(fleet, slowness) && fleet.full.0 == 0.0 && !fleet.is_settling {
            // Slow with no queue: the batches themselves are too large.
            share = share.min(mean / (FILL * self.limit())) * (1.0 - weight(seconds, LEARNING));
        } else if slowness < FILL {
            share += weight(seconds, RECOVERY) * (1.0 - share);
        }
        self.derating = (1.0 - share.clamp(LEAST_SHARE, 1.0)) as f32;
    }

    /// Where replicas are nearly idle, more of them would not be faster.
    fn is_slow_from_load(&self, fleet: &Fleet, slowness: f64) -> bool {
        slowness > 1.0 && fleet.running / fleet.servers > LEAST_SHARE * FILL * self.limit()
    }

    fn limit(&self) -> f64 {
        if self.batch > 0.0 { self.batch.into() } else { PROBE * f64::from(self.most.max(1.0)) }
    }

    fn unit(&self) -> f64 {
        FILL * self.limit() * (1.0 - f64::from(self.derating)).clamp(LEAST_SHARE, 1.0)
    }

    pub fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        [&mut self.batch, &mut self.most, &mut self.derating].into_iter()
    }
}

/// The queue as requests running at once: to keep up with arrivals, and to work off the backlog.
///
/// While replicas start, a small overload piles up a queue of any length, and counting all of it
/// would snowball. A queue that stands still is clients waiting their turn, and does count.
fn waiting(fleet: &Fleet, growth: f64, lead: Duration) -> (f64, f64) {
    let most = fleet.queued.min(DEEPEST * fleet.running.max(fleet.servers));
    let stands_still = !fleet.is_settling && growth.abs() * SMOOTHING < 0.05 * fleet.queued;
    if fleet.throughput == 0.0 || stands_still {
        return (0.0, most);
    }
    // By Little's law.
    let service_seconds = fleet.running / fleet.throughput;
    let arriving = (growth * service_seconds).clamp(-fleet.running, most);
    let backlog = fleet.queued * service_seconds / lead.max(SETTLING).as_secs_f64();
    (arriving, backlog.min(most - arriving.max(0.0)))
}
