//! Days of use, summed up as the stock recommender does it.

use std::time::Duration;

use super::{Band, DAY, Histogram, Pair, Resource, Sample};
use crate::Time;

const CPU_SAMPLE_WEIGHT: f64 = 0.1;
pub const MARGIN: f64 = 1.15;
const SAMPLES_PER_DAY: f64 = 1440.0;

/// Of all containers with one name.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub histograms: Pair<Histogram>,
    /// The first sample and the last.
    pub span: Option<(Time, Time)>,
    pub samples: u64,
}

impl Default for History {
    fn default() -> Self {
        Self { histograms: Pair::from_fn(Histogram::new), span: None, samples: 0 }
    }
}

/// One container's highest use of memory in the current interval, which is all that counts of it.
#[derive(Default)]
pub struct Peak {
    ends: Option<Time>,
    pub measured: i64,
    counted: i64,
}

impl History {
    pub(super) fn add(&mut self, sample: Sample, peak: &mut Peak, interval: Duration) {
        let Sample { at, used } = sample;
        self.histograms.cpu.add(used.cpu, CPU_SAMPLE_WEIGHT, at);
        self.add_peak(used.memory, at, peak, interval);
        peak.measured = peak.measured.max(used.memory);
        let (first, last) = self.span.unwrap_or((at, at));
        self.span = Some((first.min(at), last.max(at)));
        self.samples = self.samples.saturating_add(1);
    }

    pub(super) fn add_peak(&mut self, bytes: i64, at: Time, peak: &mut Peak, interval: Duration) {
        if peak.ends.is_none_or(|ends| ends <= at) {
            *peak = Peak { ends: Some(at + interval), ..Peak::default() };
        }
        let Some(ends) = peak.ends.filter(|_| bytes > peak.counted) else { return };
        if peak.counted > 0 {
            self.histograms.memory.add(peak.counted, -1.0, ends);
        }
        self.histograms.memory.add(bytes, 1.0, ends);
        peak.counted = bytes;
    }

    /// How much has been seen.
    pub(super) fn days(&self) -> f64 {
        let spanned = self.span.map_or(Duration::ZERO, |(first, last)| last.since(first));
        spanned.div_duration_f64(DAY).min(self.samples as f64 / SAMPLES_PER_DAY)
    }

    /// The bounds start wide, and close in as days pass.
    pub(super) fn band(&self, resource: Resource) -> Option<Band> {
        let at = |share| Some(self.histograms[resource].quantile(share)? * MARGIN);
        let days = self.days();
        let lower = at(0.5)? / (1.0 + 0.001 / days).powi(2);
        Some(Band::new(resource, [lower, at(0.9)?, at(0.95)? * (1.0 + 1.0 / days)]))
    }
}
