//! Requested against used, for the pods whose usage the scenario gives.

use serde::Serialize;
use windlass_core::Time;
use windlass_core::sizing::{Pair, PodState, PodView, Resource};

use crate::ledger::Curve;

/// In thousandths of a core or of a GiB: used within the request, unused, and used above it.
pub type Parts<T> = [T; 3];

pub struct Account {
    pub curves: Pair<Parts<Curve>>,
    heights: Pair<Parts<i64>>,
    samples: u64,
    samples_above: Pair<u64>,
    kills: usize,
    pub resizes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sizes {
    /// In core-hours.
    pub cpu: Requested,
    /// In GiB-hours.
    pub memory: Requested,
    pub oom_kills: usize,
    pub resizes_in_place: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Requested {
    pub requested: f64,
    pub used: f64,
    pub unused: f64,
    /// The share of containers' time.
    pub time_above_request: f64,
}

impl Account {
    pub fn new(start: Time) -> Self {
        let curves = Pair::from_fn(|_| [(); 3].map(|()| Curve::new(start)));
        let (heights, samples, samples_above, kills, resizes) = Default::default();
        Self { curves, heights, samples, samples_above, kills, resizes }
    }

    /// What running pods request and use now holds until the next call.
    pub fn record<'a>(&mut self, now: Time, pods: impl Iterator<Item = &'a PodView>) {
        let mut heights: Pair<Parts<i64>> = Pair::default();
        let running = pods.filter(|pod| matches!(pod.state, PodState::Ready | PodState::Unready));
        for container in running.flat_map(|pod| &pod.containers) {
            self.samples += 1;
            self.kills += usize::from(container.killed.is_some_and(|kill| kill.at == now));
            for it in Resource::ALL {
                let (used, request) =
                    (container.sample.map_or(0, |s| s.used[it]), container.applied[it]);
                self.samples_above[it] += u64::from(used > request);
                let unit = if it == Resource::Cpu { 1.0 } else { f64::from(1 << 30) / 1000.0 };
                let parts = [used.min(request), request - used, used - request];
                for (height, part) in heights[it].iter_mut().zip(parts) {
                    // Keeps the sums of absurd amounts within bounds.
                    *height += i64::from((part as f64 / unit).round() as u32);
                }
            }
        }
        for it in Resource::ALL {
            for (part, curve) in self.curves[it].iter_mut().enumerate() {
                curve.shift(now, heights[it][part] - self.heights[it][part]);
            }
        }
        self.heights = heights;
    }

    pub fn close(&self, end: Time) -> Sizes {
        let Pair { cpu, memory } = Pair::from_fn(|it| {
            let [within, unused, above] = self.curves[it].each_ref().map(|it| it.gpu_hours(end));
            let time_above_request = self.samples_above[it] as f64 / self.samples.max(1) as f64;
            Requested {
                requested: within + unused,
                used: within + above,
                unused,
                time_above_request,
            }
        });
        Sizes { cpu, memory, oom_kills: self.kills, resizes_in_place: self.resizes }
    }
}
