//! How well a service met its traffic.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use windlass_core::Time;
use windlass_core::object::Key;

use crate::ledger::Curve;
use crate::summary::{amount, percent};

/// Curves are in thousandths of what one replica serves.
pub(crate) struct Account {
    pub key: Key,
    pub scaler: Option<Key>,
    /// Demand within the ready replicas' capacity, demand beyond it, and capacity beyond demand.
    pub levels: [Level; 3],
    pub replicas: Level,
    pub most_replicas: u32,
    pub rescales: u32,
    /// Requests by their latency, in hundredths of a second.
    latencies: BTreeMap<u64, f64>,
}

/// A curve that is told its height and not its steps.
pub(crate) struct Level {
    pub curve: Curve,
    height: i64,
}

impl Level {
    pub fn set(&mut self, now: Time, replicas: f64) {
        let height = (replicas * 1000.0).round() as i64;
        self.curve.shift(now, height - std::mem::replace(&mut self.height, height));
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    pub name: String,
    /// Without one, replicas follow demand at once.
    pub scaler: Option<String>,
    /// In hours of one replica: what the traffic needed, what was ready, and what was asked for.
    pub demand_hours: f64,
    pub capacity_hours: f64,
    pub replica_hours: f64,
    /// The share of demand that was beyond the ready replicas.
    pub shortfall: f64,
    /// Waiting and running; `None` if there was no request.
    pub p95_latency_seconds: Option<f64>,
    pub most_replicas: u32,
    pub final_replicas: u32,
    pub rescales: u32,
}

impl Account {
    pub fn new(key: Key, start: Time, now: Time, replicas: u32) -> Self {
        let level = || Level { curve: Curve::new(start), height: 0 };
        let mut asked = level();
        asked.set(now, replicas.into());
        Self {
            key,
            scaler: None,
            levels: [(); 3].map(|()| level()),
            replicas: asked,
            most_replicas: replicas,
            rescales: 0,
            latencies: BTreeMap::new(),
        }
    }

    pub fn set_replicas(&mut self, now: Time, replicas: u32) {
        self.rescales += u32::from(self.replicas.height != i64::from(replicas) * 1000);
        self.replicas.set(now, replicas.into());
        self.most_replicas = self.most_replicas.max(replicas);
    }

    pub fn count_requests(&mut self, requests: f64, latency: Duration) {
        if requests > 0.0 {
            *self.latencies.entry(latency.as_millis().div_ceil(10) as u64).or_default() += requests;
        }
    }

    pub fn close(&self, end: Time) -> Service {
        let [served, short, spare] = self.levels.each_ref().map(|it| it.curve.gpu_hours(end));
        let mut slower = 0.05 * self.latencies.values().sum::<f64>();
        let p95 = self.latencies.iter().rev().find(|(_, requests)| {
            slower -= **requests;
            slower < 0.0
        });
        Service {
            name: self.key.to_string(),
            scaler: self.scaler.as_ref().map(Key::to_string),
            demand_hours: served + short,
            capacity_hours: served + spare,
            replica_hours: self.replicas.curve.gpu_hours(end),
            shortfall: if short > 0.0 { short / (served + short) } else { 0.0 },
            p95_latency_seconds: p95.map(|(hundredths, _)| *hundredths as f64 / 100.0),
            most_replicas: self.most_replicas,
            final_replicas: (self.replicas.height / 1000) as u32,
            rescales: self.rescales,
        }
    }
}

/// Cells of the summary's table, over all services.
pub(crate) fn replica_hours(services: &[Service]) -> Option<String> {
    services.iter().map(|it| it.replica_hours).reduce(|sum, hours| sum + hours).map(amount)
}

pub(crate) fn shortfall(services: &[Service]) -> Option<String> {
    let demand: f64 = services.iter().map(|it| it.demand_hours).sum();
    let short: f64 = services.iter().map(|it| it.shortfall * it.demand_hours).sum();
    (demand > 0.0).then(|| percent(short / demand))
}

pub(crate) fn worst_latency(services: &[Service]) -> Option<String> {
    let worst = services.iter().filter_map(|it| it.p95_latency_seconds).reduce(f64::max);
    worst.map(|seconds| format!("{seconds:.1}s"))
}
