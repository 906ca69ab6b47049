//! How many replicas a workload should have.
//!
//! A [`Scaler`] stands apart from the engine, so that a driver can run it beside a slow metric
//! source. It may be stepped at any cadence.

mod behavior;
mod decision;
mod forecast;
mod inference;
mod load;
mod memory;
mod observation;
mod proposal;
mod reactive;
mod spec;
mod startup;

use std::time::Duration;

pub use decision::*;
pub use memory::Memory;
pub use observation::*;
pub use spec::*;

use crate::Time;
use behavior::History;
use memory::Learned;

#[derive(Clone, Debug, Default)]
pub struct Scaler {
    history: History,
    learned: Learned,
    scaled_to_zero: bool,
}

impl Scaler {
    /// `scaled_to_zero` is the stored condition of that name. A memory that is damaged, or of
    /// another version, is ignored.
    pub fn resume(memory: &Memory, scaled_to_zero: bool) -> Self {
        let learned = Learned::restore(memory).unwrap_or_default();
        Self { learned, scaled_to_zero, ..Self::default() }
    }

    pub fn memory(&self) -> Memory {
        self.learned.save()
    }

    /// From asking for a replica until it is ready.
    pub fn lead_time(&self) -> Duration {
        self.learned.startups.lead()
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
        self.learned.startups.observe(seen.pods);
        // Only a metric from outside the pods can wake a target that has none.
        let can_wake = spec.metrics.iter().any(|metric| !metric.kind.is_per_pod());
        let min = spec.min_replicas.max(seen.scheduled_minimum).max((!can_wake).into());
        let min = min.min(spec.max_replicas);
        let bounds = min..=spec.max_replicas;
        if current == 0 && !self.scaled_to_zero {
            decision.conditions.push(Condition::ScalingDisabled);
        } else if !bounds.contains(&current) {
            decision.replicas = current.clamp(min, spec.max_replicas);
        } else if let Some(proposal) =
            proposal::propose(spec, seen, &mut self.learned, &mut decision)
        {
            let behavior = spec.behavior.as_ref();
            let (stable, able) = self.history.stabilize(behavior, now, current, proposal);
            let (replicas, limited) = self.history.limit(behavior, now, current, stable, &bounds);
            decision.replicas = replicas;
            decision.conditions.extend([able, limited]);
        }
        decision.expected = decision.expected.max(decision.replicas);
        decision
    }
}
