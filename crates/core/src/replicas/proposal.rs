//! From every metric to one proposal, before windows and limits.

use std::ops::RangeInclusive;

use super::behavior::down_window;
use super::forecast::Terms;
use super::load::{self, Demand, Load};
use super::memory::Learned;
use super::{
    Condition, Decision, Metric, MetricKind, MetricProblem, Mode, Observation, Reading, Select,
    Spec, TOLERANCE, reactive,
};
use crate::object::Name;

/// Keeps the last digit of a division from asking for a whole replica.
const ROUNDING: f64 = 1e-6;

/// What the metrics have said so far.
#[derive(Default)]
struct Tally {
    /// The most replicas that any needs, and its index; `None` is the model servers.
    largest: Option<(f64, Option<usize>)>,
    /// The most demand that any measures, in the unit of the last that needs no pods, or else of
    /// the first.
    demand: Option<Demand>,
    failure: Option<(Option<usize>, MetricProblem)>,
    /// One has failed outright, so `demand` may be too low or in another unit.
    has_gap: bool,
    /// No pod works, so metrics of pods have nothing to measure.
    is_asleep: bool,
}

impl Tally {
    fn add(&mut self, source: Option<usize>, needs_pods: bool, load: Result<Load, MetricProblem>) {
        let load = match load {
            Ok(load) => load,
            Err(problem) => {
                self.has_gap |= !(needs_pods && self.is_asleep);
                self.failure.get_or_insert((source, problem));
                return;
            }
        };
        if load.is_partial {
            self.failure.get_or_insert((source, MetricProblem::Partial));
        }
        if self.largest.is_none_or(|(most, _)| load.replicas > most) {
            self.largest = Some((load.replicas, source));
        }
        if let Some(demand) = load.demand {
            let most = self.demand.get_or_insert(demand);
            most.replicas = most.replicas.max(demand.replicas);
            most.unit = if needs_pods { most.unit } else { demand.unit };
        }
    }
}

/// `None` if failed metrics hold the count. Fills in what the decision says of the metrics.
pub(super) fn propose(
    spec: &Spec,
    seen: &Observation,
    learned: &mut Learned,
    decision: &mut Decision,
) -> Option<u32> {
    let tolerances = spec.behavior.as_ref().map(|it| (it.down.tolerance, it.up.tolerance));
    let (down, up) = tolerances.unwrap_or((TOLERANCE, TOLERANCE));
    let tolerated = 1.0 - down..=1.0 + up;
    let tally = tally(spec, seen, learned, &tolerated, decision);
    let kind_and_name = |source: Option<usize>| match source.map(|index| &spec.metrics[index]) {
        Some(metric) => (Some(metric.kind), metric.name.clone()),
        None => (None::<MetricKind>, Name::from("the model servers' load")),
    };

    let proposal = tally.largest.map(|(present, _)| match spec.mode {
        Mode::Reactive => present as u32,
        Mode::Predictive => {
            decision.load = Some(present);
            let demand = tally.demand.filter(|_| !tally.has_gap);
            let planned =
                demand.and_then(|demand| look_ahead(spec, seen, learned, demand, decision));
            let proposal = match planned {
                None => tolerate(present, seen.replicas, &tolerated),
                Some(planned) if spec.behavior.is_some() => {
                    tolerate(present.max(planned.into()), seen.replicas, &tolerated)
                }
                // The measured headroom takes the place of the default tolerance for shrinking.
                Some(planned) => tolerate(present, seen.replicas, &(1.0..=1.0 + up)).max(planned),
            };
            proposal.max((tally.is_asleep && is_waking(seen)).into())
        }
    });
    let proposal = proposal.filter(|count| tally.failure.is_none() || *count >= seen.replicas);
    decision.conditions.extend(match (proposal, tally.largest) {
        (Some(_), Some((_, source))) => Some(Condition::ValidMetricFound(kind_and_name(source).1)),
        _ => tally.failure.map(|(source, problem)| {
            let (kind, name) = kind_and_name(source);
            Condition::FailedGetMetric(kind, name, problem)
        }),
    });
    proposal
}

fn tally(
    spec: &Spec,
    seen: &Observation,
    learned: &mut Learned,
    tolerated: &RangeInclusive<f64>,
    decision: &mut Decision,
) -> Tally {
    let is_asleep = !seen.pods.iter().any(|pod| pod.has_worked());
    let mut tally = Tally { is_asleep, ..Tally::default() };
    let whole = |replicas: u32| Load { replicas: replicas.into(), ..Load::default() };
    if let Some(settings) = &spec.inference {
        let load = learned.capacity.measure(settings, seen, learned.startups.lead());
        let load = load.map(|load| match spec.mode {
            Mode::Predictive => load,
            Mode::Reactive => {
                Load { replicas: tolerate(load.replicas, seen.replicas, tolerated).into(), ..load }
            }
        });
        tally.add(None, true, load);
    }
    for (index, metric) in spec.metrics.iter().enumerate() {
        let measured =
            usable(metric, seen.readings.get(index), seen).and_then(|reading| match spec.mode {
                Mode::Predictive => load::measure(metric, reading, seen),
                Mode::Reactive => reactive::propose(metric, reading, seen, tolerated)
                    .map(|(replicas, value)| (whole(replicas), value)),
            });
        decision.metrics[index] = measured.as_ref().ok().map(|(_, value)| *value);
        tally.add(Some(index), metric.kind.is_per_pod(), measured.map(|(load, _)| load));
    }
    tally
}

fn usable<'a>(
    metric: &Metric,
    reading: Option<&'a Result<Reading, Name>>,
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

fn tolerate(needed: f64, current: u32, tolerated: &RangeInclusive<f64>) -> u32 {
    match tolerated.contains(&(needed / f64::from(current))) {
        true => current,
        false => (needed * (1.0 - ROUNDING)).ceil() as u32,
    }
}

/// The replicas that the forecast asks for. Sets those that the decision expects.
fn look_ahead(
    spec: &Spec,
    seen: &Observation,
    learned: &mut Learned,
    demand: Demand,
    decision: &mut Decision,
) -> Option<u32> {
    let terms = Terms {
        unit: demand.unit as f32,
        min_replicas: spec.min_replicas,
        shortfall: spec.shortfall as f32,
        lead: learned.startups.lead(),
        down_window: down_window(spec.behavior.as_ref()),
    };
    // More could not be served anyway, and one wild sample would be remembered for weeks.
    let amount = demand.replicas.min(spec.max_replicas.into()) * demand.unit;
    let plan = learned.forecast(spec).observe(seen.now, amount as f32, &terms)?;
    let replicas = |amount: f32| ((amount / terms.unit).round() as u32).min(spec.max_replicas);
    if spec.behavior.as_ref().is_none_or(|it| it.up.select != Select::Disabled) {
        decision.expected = replicas(plan.later);
    }
    Some(replicas(plan.now))
}

/// The request that woke a service may have given up by the time that its model is loaded.
fn is_waking(seen: &Observation) -> bool {
    let is_on_its_way = seen.status_replicas < seen.replicas
        || seen.pods.iter().any(|pod| pod.is_starting(seen.now));
    seen.replicas > 0 && is_on_its_way
}
