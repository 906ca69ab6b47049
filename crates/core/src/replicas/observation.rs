//! What a driver sees of a workload. Metric values are in thousandths.

use std::time::Duration;

use super::startup::LONGEST_START;
use crate::Time;
use crate::object::{Name, Phase};

/// An older sample counts as none. Prometheus looks back as far.
pub const STALE_AFTER: Duration = Duration::from_secs(300);

/// A pod whose Ready condition turned false this soon after its start has never been ready.
const READINESS_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default)]
pub struct Observation<'a> {
    pub now: Time,
    /// The scale's `spec.replicas`.
    pub replicas: u32,
    /// The scale's `status.replicas`.
    pub status_replicas: u32,
    /// What the scale's selector matches; of a replica that is a gang, only its leader.
    pub pods: &'a [Replica],
    /// One for each of the spec's metrics, in its order. An error says what went wrong.
    pub readings: &'a [Result<Reading, Name>],
    /// The highest scheduled minimum in force between now and [`super::Scaler::lead_time`] later.
    pub scheduled_minimum: u32,
}

impl Observation<'_> {
    pub(super) fn is_fresh(&self, sampled: Time) -> bool {
        self.now.since(sampled) <= STALE_AFTER
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replica {
    pub phase: Phase,
    pub terminating: bool,
    pub created: Time,
    /// `status.startTime`.
    pub started: Option<Time>,
    /// Its Ready condition.
    pub readiness: Option<Readiness>,
    /// The latest scrape of its model server, if the spec has `inference`.
    pub serving: Option<Serving>,
}

impl Replica {
    pub(super) fn is_gone(&self) -> bool {
        self.terminating || self.phase == Phase::Failed
    }

    pub(super) fn is_ready(&self) -> bool {
        self.phase == Phase::Running && self.readiness.is_some_and(|it| it.ready)
    }

    /// It is ready, or has been.
    pub(super) fn has_worked(&self) -> bool {
        !self.is_gone()
            && self.phase == Phase::Running
            && (self.is_ready() || !self.has_never_been_ready())
    }

    pub(super) fn is_starting(&self, now: Time) -> bool {
        !self.is_gone() && !self.has_worked() && now < self.created + LONGEST_START
    }

    pub(super) fn has_never_been_ready(&self) -> bool {
        let known = self.started.zip(self.readiness);
        known.is_none_or(|(started, it)| !it.ready && it.since < started + READINESS_DELAY)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Readiness {
    pub ready: bool,
    /// `lastTransitionTime`.
    pub since: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Serving {
    pub at: Time,
    /// Requests.
    pub running: f64,
    pub queued: f64,
    /// Requests finished per second, since the scrape before.
    pub throughput: Option<f64>,
    /// Since the scrape before: the 95th percentile, or the mean if the server gives no more.
    pub latency: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// One for each of the observation's pods, in its order.
    PerPod(Vec<PodReading>),
    /// Of an Object metric, or the sum of an External metric's series.
    Total(Sample),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodReading {
    pub sample: Option<Sample>,
    /// In the sample's unit. Only a Utilization target needs it.
    pub request: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub value: i64,
    pub at: Time,
    /// What it was averaged over. It matters for CPU only.
    pub window: Duration,
}

impl Sample {
    /// From a value in whole units. NaN and infinity are no sample.
    pub fn of(value: f64, at: Time) -> Option<Self> {
        let thousandths = (value * 1000.0).round() as i64;
        value.is_finite().then_some(Self { value: thousandths, at, window: Duration::ZERO })
    }
}
