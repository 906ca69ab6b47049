//! The last day in detail, and the close estimate that is made from it.
//!
//! The constants were chosen on one half of the sizing benchmark's traces.

use std::collections::VecDeque;

use super::{Band, Pair, Resource, Sample};

const SLOT_MILLIS: i64 = 300_000;
const MOST_SLOTS: usize = 288;
/// CPU is judged on six hours, which is also the least that the close estimate needs.
const CPU_SLOTS: usize = 72;
/// CPU use above this multiple of the median is a burst, which is met when it comes.
const BURST: f64 = 1.5;
const MOST_MEMORY_MARGIN: f64 = 0.15;

/// The highest use among the containers of one name, in each five minutes in which one ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recent {
    /// The number of the last slot since the epoch.
    pub slot: i64,
    pub peaks: VecDeque<Pair<i64>>,
}

impl Recent {
    pub(super) fn add(&mut self, Sample { at, used }: Sample) {
        let slot = at.0.div_euclid(SLOT_MILLIS);
        // The slot before counts as this one, because nodes are not sampled in step.
        let is_current = slot == self.slot || slot + 1 == self.slot;
        match self.peaks.back_mut().filter(|_| is_current) {
            Some(peak) => *peak = Pair::from_fn(|resource| peak[resource].max(used[resource])),
            None => {
                self.slot = slot;
                self.peaks.push_back(used);
                self.peaks.drain(..self.peaks.len().saturating_sub(MOST_SLOTS));
            }
        }
    }

    /// The peak, and half of the steepest rise on top: what has jumped once may do so again.
    pub(super) fn memory(&self) -> Option<Band> {
        let peaks = self.peaks.iter().map(|peak| peak.memory as f64);
        let rises = peaks.clone().zip(peaks.clone().skip(1)).map(|(from, to)| to - from);
        let peak = peaks.reduce(f64::max)?;
        let need = peak + (rises.fold(0.0, f64::max) / 2.0).min(peak * MOST_MEMORY_MARGIN);
        Some(Band::new(Resource::Memory, [need, need * 1.01, need * 1.03]))
    }

    /// What covers the usual use of CPU, once there are enough slots to tell.
    pub(super) fn usual_cpu(&self) -> Option<f64> {
        let first = self.peaks.len().checked_sub(CPU_SLOTS)?;
        let mut peaks: Vec<i64> = self.peaks.range(first..).map(|peak| peak.cpu).collect();
        peaks.sort_unstable();
        let at = |percent: usize| peaks[CPU_SLOTS * percent / 100] as f64;
        Some(at(98).min(BURST * at(50)) * 1.02)
    }
}

/// For a container that uses `now`. A burst is overshot a little, since it may still be growing.
pub fn cpu_band(usual: f64, now: i64) -> Band {
    let need = usual + 1.2 * (now as f64 - usual).max(0.0);
    Band::new(Resource::Cpu, [need, need * 1.02, need * 1.05])
}
