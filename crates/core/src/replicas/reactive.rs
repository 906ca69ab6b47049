//! The HPA's proposal for one metric, down to its integer divisions.

use std::time::Duration;

use super::{
    Metric, MetricProblem, MetricValue, Observation, PodReading, Reading, Replica, Sample, Target,
};
use crate::Time;
use crate::object::Phase;

const CPU_INITIALIZATION: Duration = Duration::from_secs(300);

/// The ratios of value to target that change nothing.
type Tolerated = std::ops::RangeInclusive<f64>;

pub(super) fn propose(
    metric: &Metric,
    reading: &Reading,
    seen: &Observation,
    tolerated: &Tolerated,
) -> Result<(u32, MetricValue), MetricProblem> {
    match reading {
        Reading::PerPod(pods) => per_pod(metric, pods, seen, tolerated),
        Reading::Total(sample) => total(metric.target, sample.value, seen, tolerated),
    }
}

fn total(
    target: Target,
    value: i64,
    seen: &Observation,
    tolerated: &Tolerated,
) -> Result<(u32, MetricValue), MetricProblem> {
    let replicas = match target {
        Target::Utilization(_) => return Err(MetricProblem::Mismatched),
        Target::Value(target) => {
            let ratio = value as f64 / target as f64;
            if seen.replicas == 0 {
                ratio
            } else if tolerated.contains(&ratio) {
                f64::from(seen.replicas)
            } else if seen.pods.is_empty() {
                return Err(MetricProblem::NoPods);
            } else {
                ratio * seen.pods.iter().filter(|pod| pod.is_ready()).count() as f64
            }
        }
        Target::AverageValue(target) => {
            let existing = f64::from(seen.status_replicas);
            let ratio = value as f64 / (target as f64 * existing);
            if tolerated.contains(&ratio) { existing } else { value as f64 / target as f64 }
        }
    };
    Ok((replicas.ceil() as u32, total_value(target, value, seen)))
}

pub(super) fn total_value(target: Target, value: i64, seen: &Observation) -> MetricValue {
    if let Target::AverageValue(_) = target {
        let average = value as f64 / f64::from(seen.status_replicas.max(1));
        return MetricValue { average_value: Some(average.ceil() as i64), ..Default::default() };
    }
    MetricValue { value: Some(value), ..Default::default() }
}

/// Sums over some pods.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub pods: i64,
    pub usage: i64,
    pub requests: i64,
}

impl Sums {
    pub fn add(&mut self, pods: i64, usage: i64, requests: i64) {
        self.pods += pods;
        self.usage = self.usage.saturating_add(usage);
        self.requests = self.requests.saturating_add(requests);
    }

    /// The ratio of their value to the target, and the value.
    pub fn against(&self, target: Target) -> Result<(f64, MetricValue), MetricProblem> {
        let average = self.usage.checked_div(self.pods).ok_or(MetricProblem::NoSamples)?;
        let mut value = MetricValue { average_value: Some(average), ..Default::default() };
        let ratio = match target {
            Target::Value(_) => return Err(MetricProblem::Mismatched),
            Target::AverageValue(target) => average as f64 / target as f64,
            Target::Utilization(target) => {
                let percent = self.usage.saturating_mul(100).checked_div(self.requests);
                value.average_utilization = percent;
                percent.ok_or(MetricProblem::NoRequest)? as f64 / f64::from(target)
            }
        };
        Ok((ratio, value))
    }
}

impl PodReading {
    pub(super) fn request_for(&self, target: Target) -> Result<i64, MetricProblem> {
        match target {
            Target::Utilization(_) => {
                self.request.map(|it| it.max(0)).ok_or(MetricProblem::NoRequest)
            }
            _ => Ok(0),
        }
    }
}

fn per_pod(
    metric: &Metric,
    readings: &[PodReading],
    seen: &Observation,
    tolerated: &Tolerated,
) -> Result<(u32, MetricValue), MetricProblem> {
    // The usage of missing pods is what they are taken to use when scaling down.
    let [mut ready, mut unready, mut missing] = [Sums::default(); 3];
    for (pod, reading) in seen.pods.iter().zip(readings) {
        let request = reading.request_for(metric.target)?;
        match reading.sample.filter(|sample| seen.is_fresh(sample.at)) {
            _ if pod.is_gone() => {}
            _ if pod.phase == Phase::Pending => unready.add(1, 0, request),
            None => missing.add(1, assumed_usage(metric.target, request), request),
            Some(sample) if metric.is_cpu() && is_warming_up(pod, sample, seen.now) => {
                unready.add(1, 0, request);
            }
            Some(sample) => ready.add(1, sample.value, request),
        }
    }
    let (ratio, value) = ready.against(metric.target)?;
    let scaled = |ratio: f64, sums: Sums| (ratio * sums.pods as f64).ceil() as u32;
    let current = seen.replicas;
    if missing.pods == 0 && (unready.pods == 0 || ratio <= 1.0) {
        let replicas = if tolerated.contains(&ratio) { current } else { scaled(ratio, ready) };
        return Ok((replicas, value));
    }

    let mut all = ready;
    if ratio < 1.0 {
        all.add(missing.pods, missing.usage, missing.requests);
    } else if ratio > 1.0 {
        all.add(missing.pods, 0, missing.requests);
        all.add(unready.pods, 0, unready.requests);
    }
    let (cautious, _) = all.against(metric.target)?;
    let replicas = scaled(cautious, all);
    let contrary = (cautious > 1.0 && (ratio < 1.0 || replicas < current))
        || (cautious < 1.0 && (ratio > 1.0 || replicas > current));
    Ok((if contrary || tolerated.contains(&cautious) { current } else { replicas }, value))
}

fn assumed_usage(target: Target, request: i64) -> i64 {
    match target {
        Target::Utilization(percent) => request.saturating_mul(percent.max(100).into()) / 100,
        Target::AverageValue(value) | Target::Value(value) => value,
    }
}

pub(super) fn is_warming_up(pod: &Replica, sample: Sample, now: Time) -> bool {
    match pod.started.zip(pod.readiness) {
        Some((started, readiness)) if now < started + CPU_INITIALIZATION => {
            !readiness.ready || sample.at < readiness.since + sample.window
        }
        _ => pod.has_never_been_ready(),
    }
}
