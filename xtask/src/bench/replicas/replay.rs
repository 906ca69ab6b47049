//! A scaler, or a clairvoyant one, on a trace. A replica carries a demand of 1, is paid for from
//! when it is asked for, and serves once it has started.

use std::time::Duration;

use windlass_core::Time;
use windlass_core::object::Phase;
use windlass_core::replicas::*;

use super::traces::Trace;

const START_MINUTES: usize = 6;
pub const UNSERVED: f64 = 0.01;

#[derive(Clone, Copy)]
pub struct Outcome {
    pub hours: f64,
    /// A share of all demand.
    pub unserved: f64,
    pub starts: u64,
}

/// The defaults, with a target of `target` times what a replica carries.
pub fn windlass(target: f64) -> Spec {
    let target = Target::AverageValue((target * 1000.0).round() as i64);
    let metrics = vec![Metric { kind: MetricKind::External, name: "demand".into(), target }];
    Spec { max_replicas: 10_000, metrics, ..Spec::default() }
}

/// It may grow without limit.
pub fn hpa(target: f64, min_replicas: u32, window_minutes: u64, tolerance: f64) -> Spec {
    let Behavior { up, down } = Behavior::default();
    let unlimited = Policy { change: Change::Pods(10_000), period: SYNC_PERIOD };
    let behavior = Some(Behavior {
        up: Rules { policies: vec![unlimited], tolerance, ..up },
        down: Rules { window: Duration::from_secs(60 * window_minutes), tolerance, ..down },
    });
    Spec { mode: Mode::Reactive, min_replicas, behavior, ..windlass(target) }
}

pub fn replay(trace: &Trace, spec: &Spec) -> Outcome {
    let time = |minute: usize| Time((trace.first_minute + minute as i64) * 60_000);
    // The one pod that the scaler measures its lead time on.
    let pods = [Replica {
        phase: Phase::Running,
        created: time(0),
        readiness: Some(Readiness { ready: true, since: time(START_MINUTES) }),
        ..Replica::default()
    }];
    let mut scaler = Scaler::default();
    let mut replicas = (trace.demand[0].ceil() as u32).max(1);
    let mut lately = [replicas; START_MINUTES + 1];
    let (mut paid, mut unserved, mut total, mut starts) = (0.0, 0.0, 0.0, 0);
    for (minute, &demand) in trace.demand.iter().enumerate() {
        let now = time(minute);
        let readings = [Sample::of(demand, now).map(Reading::Total).ok_or_else(|| "NaN".into())];
        let (status_replicas, pods, readings) = (replicas, &pods[..], &readings[..]);
        let seen =
            Observation { now, replicas, status_replicas, pods, readings, scheduled_minimum: 0 };
        let wanted = scaler.step(spec, &seen).replicas;
        if wanted != replicas {
            scaler.scaled(now, replicas, wanted);
        }
        lately[minute % lately.len()] = wanted;
        if minute >= trace.learning() {
            let ready = lately.into_iter().fold(wanted, u32::min);
            paid += f64::from(wanted);
            unserved += (demand - f64::from(ready)).max(0.0);
            total += demand;
            starts += u64::from(wanted.saturating_sub(replicas));
        }
        replicas = wanted;
    }
    Outcome { hours: paid / 60.0, unserved: unserved / total, starts }
}

/// The cheapest outcome that leaves at most [`UNSERVED`], by bisecting the target.
pub fn at_equal_service(trace: &Trace, spec: impl Fn(f64) -> Spec) -> Option<Outcome> {
    let (mut low, mut high, mut best) = (0.04_f64, 2.5, None::<Outcome>);
    for _ in 0..11 {
        let target = (low * high).sqrt();
        let outcome = replay(trace, &spec(target));
        if outcome.unserved > UNSERVED {
            high = target;
            continue;
        }
        low = target;
        best = best.filter(|best| best.hours < outcome.hours).or(Some(outcome));
    }
    best
}

/// The least hours in which any scaler could leave at most [`UNSERVED`].
///
/// With a price on unserved demand, each nth replica is a shortest path through "on" and "off" of
/// its own. Every price gives a lower bound, and the best of them is found by ternary search.
pub fn clairvoyant(trace: &Trace) -> f64 {
    let demand = &trace.demand[trace.learning()..];
    let allowed = UNSERVED * demand.iter().sum::<f64>();
    let bound = |price: f64| {
        let cheapest = |below: u32| {
            let (on, off) = demand.iter().fold((0.0_f64, 0.0_f64), |(on, off), demand| {
                let missed = (demand - f64::from(below)).clamp(0.0, 1.0);
                (on.min(off + START_MINUTES as f64) + 1.0, on.min(off) + price * missed)
            });
            on.min(off)
        };
        (0..trace.peak().ceil() as u32).map(cheapest).sum::<f64>() - price * allowed
    };
    let (mut low, mut high) = (0.5, 20.0);
    for _ in 0..20 {
        let third = (high - low) / 3.0;
        if bound(low + third) < bound(high - third) { low += third } else { high -= third }
    }
    bound(low) / 60.0
}
