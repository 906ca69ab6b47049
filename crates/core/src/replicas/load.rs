//! Present load as a number of replicas. It is a sum over the pods that work, where the HPA takes
//! a mean over those that are ready, so pods that start or stumble do not move it.

use super::reactive::{Sums, is_warming_up, total_value};
use super::{Metric, MetricProblem, MetricValue, Observation, PodReading, Reading, Target};
use crate::object::{MEMORY, Phase};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    /// What is known to be needed.
    pub replicas: f64,
    /// For the forecast, if the metric measures demand.
    pub demand: Option<Demand>,
    /// Some pods' share is unknown, so `replicas` may be too low.
    pub is_partial: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub replicas: f64,
    /// What one replica carries, in the metric's unit.
    pub unit: f64,
}

pub(super) fn measure(
    metric: &Metric,
    reading: &Reading,
    seen: &Observation,
) -> Result<(Load, MetricValue), MetricProblem> {
    let (mut load, value) = match reading {
        Reading::PerPod(pods) => per_pod(metric, pods, seen)?,
        Reading::Total(sample) => (
            total(metric.target, sample.value, seen)?,
            total_value(metric.target, sample.value, seen),
        ),
    };
    load.demand = load.demand.filter(|_| measures_demand(metric));
    Ok((load, value))
}

/// Memory and latency do not fall in proportion as replicas are added, so headroom would look
/// like more demand and feed on itself.
fn measures_demand(metric: &Metric) -> bool {
    const OTHERS: [&str; 4] = [MEMORY, "latency", "duration", "time"];
    !metric.kind.is_per_pod() || !OTHERS.iter().any(|word| metric.name.contains(word))
}

fn total(target: Target, value: i64, seen: &Observation) -> Result<Load, MetricProblem> {
    let value = value.max(0) as f64;
    match target {
        Target::Utilization(_) => Err(MetricProblem::Mismatched),
        Target::AverageValue(target) => {
            let (replicas, unit) = (value / target as f64, target as f64);
            Ok(Load { replicas, demand: Some(Demand { replicas, unit }), is_partial: false })
        }
        Target::Value(target) => {
            let ratio = value / target as f64;
            let working = seen.pods.iter().filter(|pod| pod.has_worked()).count();
            // With none at work yet, the value says nothing against those that are starting.
            let waiting = if working == 0 && ratio > 0.0 { seen.replicas } else { 0 };
            let replicas = (ratio * working.max(1) as f64).max(waiting.into());
            Ok(Load { replicas, ..Load::default() })
        }
    }
}

fn per_pod(
    metric: &Metric,
    readings: &[PodReading],
    seen: &Observation,
) -> Result<(Load, MetricValue), MetricProblem> {
    let (mut known, mut unknown_working, mut is_partial) = (Sums::default(), 0, false);
    for (pod, reading) in seen.pods.iter().zip(readings) {
        if pod.is_gone() || pod.phase != Phase::Running {
            continue;
        }
        let request = reading.request_for(metric.target)?;
        // A pod that was ready and no longer is may be overloaded, so its CPU counts.
        let has_stumbled = !pod.is_ready() && pod.has_worked();
        let is_telling =
            |sample: &_| !metric.is_cpu() || has_stumbled || !is_warming_up(pod, *sample, seen.now);
        match reading.sample.filter(|it| seen.is_fresh(it.at)).filter(is_telling) {
            Some(sample) => known.add(1, sample.value.max(0), request),
            None => {
                is_partial = true;
                unknown_working += i64::from(pod.is_ready());
            }
        }
    }
    let (_, value) = known.against(metric.target)?;
    let unit = match metric.target {
        Target::Utilization(percent) => {
            known.requests as f64 / known.pods as f64 * f64::from(percent) / 100.0
        }
        Target::AverageValue(target) | Target::Value(target) => target as f64,
    };
    let replicas = known.usage as f64 / unit;
    let likely = replicas * (known.pods + unknown_working) as f64 / known.pods as f64;
    Ok((Load { replicas, demand: Some(Demand { replicas: likely, unit }), is_partial }, value))
}
