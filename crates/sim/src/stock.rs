//! Who schedules: Windlass, or a model of today's stack.

use serde::Serialize;
use windlass_core::object::Object;
use windlass_core::{Compute, Scorer, Settings};

/// The models are the engine with other settings, so that only the policy differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheduler {
    Windlass,
    /// kube-scheduler's default scoring, one pod at a time.
    StockModel,
    /// The same scoring, placing a gang's minimum at once or not at all.
    StockGangModel,
}

impl Scheduler {
    pub const STOCK_MODELS: [Self; 2] = [Self::StockModel, Self::StockGangModel];

    pub fn title(self) -> &'static str {
        match self {
            Self::Windlass => "Windlass",
            Self::StockModel => "Stock (model)",
            Self::StockGangModel => "Stock + gangs (model)",
        }
    }

    pub(crate) fn settings(self) -> Settings {
        // Nobody reads Events here.
        let ours = Settings { announce_bindings: false, ..Settings::default() };
        match self {
            Self::Windlass => ours,
            _ => Settings { repair_grace: None, scorer: Box::new(StockScorer), ..ours },
        }
    }

    /// The object as this scheduler sees it.
    pub(crate) fn view(self, mut object: Object) -> Option<Object> {
        match (self, &mut object) {
            (Self::StockModel | Self::StockGangModel, Object::Queue(_)) => return None,
            (Self::StockModel, Object::Group(_)) => return None,
            (Self::StockModel, Object::Pod(pod)) => pod.membership = None,
            _ => {}
        }
        Some(object)
    }
}

/// kube-scheduler 1.34's `NodeResourcesFit` (least allocated) plus
/// `NodeResourcesBalancedAllocation`. Both look at CPU and memory only, and weigh the same.
pub struct StockScorer;

impl Scorer for StockScorer {
    fn cost(&self, allocatable: &Compute, free: &Compute, request: &Compute) -> u32 {
        const BEST: i128 = 100;
        let resources = [
            (allocatable.cpu, free.cpu.saturating_sub(request.cpu)),
            (allocatable.memory, free.memory.saturating_sub(request.memory)),
        ];
        let present = resources.iter().filter(|(total, _)| *total > 0);
        let left =
            present.map(|(total, left)| (i128::from(*total), i128::from(*left.clamp(&0, total))));
        let least_allocated = left.clone().map(|(total, left)| left * BEST / total).sum::<i128>()
            / left.clone().count().max(1) as i128;
        let mut used = left.map(|(total, left)| (total - left) as f64 / total as f64);
        let deviation =
            used.next().zip(used.next()).map_or(0.0, |(cpu, memory)| (cpu - memory).abs() / 2.0);
        let best_effort = request.cpu == 0 && request.memory == 0;
        let balanced = if best_effort { 0 } else { ((1.0 - deviation) * BEST as f64) as i128 };
        (2 * BEST - least_allocated - balanced) as u32
    }
}
