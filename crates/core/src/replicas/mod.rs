//! How many replicas a workload should have.
//!
//! A [`Scaler`] stands apart from the engine, so that a driver can run it beside a slow metric
//! source. It may be stepped at any cadence.

mod behavior;
mod decision;
mod observation;
mod reactive;
mod spec;

use std::time::Duration;

pub use decision::*;
pub use observation::*;
pub use spec::*;

use crate::Time;
use behavior::History;

/// What a scaler has learned, for its successor: at most [`Memory::LIMIT`] numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub version: u32,
    /// All finite.
    pub numbers: Vec<f32>,
}

impl Memory {
    pub const LIMIT: usize = 2048;
}

#[derive(Clone, Debug, Default)]
pub struct Scaler {
    history: History,
    scaled_to_zero: bool,
}

impl Scaler {
    /// `scaled_to_zero` is the stored condition of that name. A memory that is damaged, or of
    /// another version, is ignored.
    pub fn resume(_memory: &Memory, scaled_to_zero: bool) -> Self {
        Self { scaled_to_zero, ..Self::default() }
    }

    pub fn memory(&self) -> Memory {
        Memory::default()
    }

    /// From asking for a replica until it is ready.
    pub fn lead_time(&self) -> Duration {
        Duration::ZERO
    }

    /// To be called once a decision has been written. Gives the `ScaledToZero` condition.
    pub fn scaled(&mut self, now: Time, from: u32, to: u32) -> Condition {
        self.history.scaled(now, from, to);
        self.scaled_to_zero = to == 0;
        if self.scaled_to_zero { Condition::ScaledToZero } else { Condition::NotScaledToZero }
    }

    pub fn step(&mut self, spec: &Spec, seen: &Observation) -> Decision {
        let (now, current) = (seen.now, seen.replicas);
        let mut decision = Decision {
            replicas: current,
            metrics: vec![None; spec.metrics.len()],
            look_again: now + SYNC_PERIOD,
            ..Decision::default()
        };
        if self.history.is_empty() {
            self.history.proposed(now, current);
        }
        let min = spec.min_replicas.max(seen.scheduled_minimum).min(spec.max_replicas);
        let bounds = min..=spec.max_replicas;
        if current == 0 && !self.scaled_to_zero {
            decision.conditions.push(Condition::ScalingDisabled);
        } else if !bounds.contains(&current) {
            decision.replicas = current.clamp(min, spec.max_replicas);
        } else if let Some(proposal) = Self::propose(spec, seen, &mut decision) {
            let behavior = spec.behavior.as_ref();
            let (stable, able) = self.history.stabilize(behavior, now, current, proposal);
            let (replicas, limited) = self.history.limit(behavior, now, current, stable, &bounds);
            decision.replicas = replicas;
            decision.conditions.extend([able, limited]);
        }
        decision.expected = decision.replicas;
        decision
    }

    /// The largest proposal of any metric, unless failed metrics hold the count.
    fn propose(spec: &Spec, seen: &Observation, decision: &mut Decision) -> Option<u32> {
        let tolerances = spec.behavior.as_ref().map(|it| (it.down.tolerance, it.up.tolerance));
        let (down, up) = tolerances.unwrap_or((0.1, 0.1));
        let tolerated = 1.0 - down..=1.0 + up;
        let (mut largest, mut failure) = (None, None);
        for (index, metric) in spec.metrics.iter().enumerate() {
            let proposal = usable(metric, seen.readings.get(index), seen)
                .and_then(|reading| reactive::propose(metric, reading, seen, &tolerated));
            match proposal {
                Ok((replicas, value)) => {
                    decision.metrics[index] = Some(value);
                    if largest.is_none_or(|(most, _)| replicas > most) {
                        largest = Some((replicas, &metric.name));
                    }
                }
                Err(problem) => {
                    let name = metric.name.clone();
                    failure.get_or_insert(Condition::FailedGetMetric(
                        Some(metric.kind),
                        name,
                        problem,
                    ));
                }
            }
        }
        let largest = largest.filter(|(most, _)| failure.is_none() || *most >= seen.replicas);
        let found = largest.map(|(_, name)| Condition::ValidMetricFound(name.clone()));
        decision.conditions.extend(found.or(failure));
        largest.map(|(most, _)| most)
    }
}

fn usable<'a>(
    metric: &Metric,
    reading: Option<&'a Result<Reading, crate::object::Name>>,
    seen: &Observation,
) -> Result<&'a Reading, MetricProblem> {
    let reading = reading.ok_or(MetricProblem::Mismatched)?.as_ref();
    let reading = reading.map_err(|problem| MetricProblem::Source(problem.clone()))?;
    match (reading, metric.kind.is_per_pod()) {
        (Reading::Total(sample), false) if !seen.is_fresh(sample.at) => Err(MetricProblem::Stale),
        (Reading::Total(_), false) => Ok(reading),
        (Reading::PerPod(_), true) if seen.pods.is_empty() => Err(MetricProblem::NoPods),
        (Reading::PerPod(pods), true) if pods.len() == seen.pods.len() => Ok(reading),
        _ => Err(MetricProblem::Mismatched),
    }
}
