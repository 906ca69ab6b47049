//! A workload whose pods take a while to turn ready, and builders for what a scaler is given.

use std::time::Duration;

use windlass_core::Time;
use windlass_core::object::{Name, Phase};
use windlass_core::replicas::*;

pub const MINUTE: u64 = 60;
pub const HOUR: u64 = 3600;
pub const DAY: u64 = 86_400;
/// A midnight, long after any pod that is there from the start was created.
const START: i64 = 20_000 * DAY as i64;

pub type Readings = Vec<Result<Reading, Name>>;

pub fn at(seconds: i64) -> Time {
    Time((START + seconds) * 1000)
}

pub fn metric(kind: MetricKind, name: &str, target: Target) -> Metric {
    Metric { kind, name: name.into(), target }
}

/// A replica for each 10 of an External metric.
pub fn on_load(mode: Mode) -> Spec {
    let metrics = vec![metric(MetricKind::External, "load", Target::AverageValue(10_000))];
    Spec { max_replicas: 100, metrics, mode, ..Spec::default() }
}

/// Half of a request of one core.
pub fn on_cpu(mode: Mode) -> Spec {
    let metrics = vec![metric(MetricKind::Resource, "cpu", Target::Utilization(50))];
    Spec { metrics, ..on_load(mode) }
}

pub fn without_windows() -> Option<Behavior> {
    let mut behavior = Behavior::default();
    behavior.down.window = Duration::ZERO;
    Some(behavior)
}

pub struct Service {
    pub spec: Spec,
    pub scaler: Scaler,
    pub pods: Vec<Replica>,
    pub seconds: u64,
    pub cadence: u64,
    pub start_seconds: u64,
    pub scheduled_minimum: u32,
    pub decision: Decision,
}

impl Service {
    pub fn new(spec: Spec, replicas: usize) -> Self {
        let pod = Replica {
            phase: Phase::Running,
            created: at(-7200),
            started: Some(at(-7200)),
            readiness: Some(Readiness { ready: true, since: at(-7200 + 360) }),
            ..Replica::default()
        };
        Self {
            spec,
            scaler: Scaler::default(),
            pods: vec![pod; replicas],
            seconds: 0,
            cadence: 15,
            start_seconds: 360,
            scheduled_minimum: 0,
            decision: Decision::default(),
        }
    }

    pub fn now(&self) -> Time {
        at(self.seconds as i64)
    }

    pub fn ready(&self) -> usize {
        self.pods.iter().filter(|pod| pod.readiness.is_some_and(|it| it.ready)).count()
    }

    pub fn has_reason(&self, reason: &str) -> bool {
        self.decision.conditions.iter().any(|condition| condition.parts().2 == reason)
    }

    pub fn total(&self, value: f64) -> Result<Reading, Name> {
        Sample::of(value, self.now()).map(Reading::Total).ok_or("not a number".into())
    }

    /// In percent of a request of one core. The pods beyond the list have no sample.
    pub fn cpu(&self, percents: &[i64]) -> Result<Reading, Name> {
        let reading = |index: usize| PodReading {
            sample: percents.get(index).map(|percent| Sample {
                value: percent * 10,
                at: self.now(),
                window: Duration::from_secs(30),
            }),
            request: Some(1000),
        };
        Ok(Reading::PerPod((0..self.pods.len()).map(reading).collect()))
    }

    fn loading(&self) -> Replica {
        let now = self.now();
        Replica {
            phase: Phase::Running,
            created: now,
            started: Some(now),
            readiness: Some(Readiness { ready: false, since: now }),
            ..Replica::default()
        }
    }

    /// Replaces the pods from this index on.
    pub fn restart_from(&mut self, index: usize) {
        let loading = self.loading();
        self.pods[index..].fill(loading);
    }

    /// Steps the scaler, carries out its decision and moves on. Gives the count.
    pub fn step(&mut self, readings: Readings) -> usize {
        let (now, replicas) = (self.now(), self.pods.len() as u32);
        let seen = Observation {
            now,
            replicas,
            status_replicas: replicas,
            pods: &self.pods,
            readings: &readings,
            scheduled_minimum: self.scheduled_minimum,
        };
        self.decision = self.scaler.step(&self.spec, &seen);
        if self.decision.replicas != replicas {
            self.scaler.scaled(now, replicas, self.decision.replicas);
        }
        let loading = self.loading();
        self.pods.resize(self.decision.replicas as usize, loading);
        self.seconds += self.cadence;
        let now = self.now();
        for pod in &mut self.pods {
            let since = pod.created + Duration::from_secs(self.start_seconds);
            if pod.readiness.is_some_and(|it| it.since == pod.created) && since <= now {
                pod.readiness = Some(Readiness { ready: true, since });
            }
        }
        self.pods.len()
    }

    pub fn load(&mut self, value: f64) -> usize {
        self.step(vec![self.total(value)])
    }

    /// Gives the share of the load that was beyond the ready replicas, and their mean count.
    pub fn run(&mut self, seconds: u64, mut load: impl FnMut(u64) -> f64) -> (f64, f64) {
        let (mut total, mut unserved, mut paid) = (0.0, 0.0, 0.0);
        let steps = seconds / self.cadence;
        for _ in 0..steps {
            let value = load(self.seconds);
            total += value;
            unserved += (value - 10.0 * self.ready() as f64).max(0.0);
            paid += self.load(value) as f64;
        }
        (unserved / total, paid / steps as f64)
    }
}
