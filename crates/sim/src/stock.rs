//! Who schedules: Windlass, or a model of today's stack.

use serde::{Deserialize, Serialize};
use windlass_core::devices::Choice;
use windlass_core::object::Object;
use windlass_core::{Autoscaling, Compute, Scorer, Settings};

use crate::scenario::ClusterAutoscaler;

/// The models are the engine with other settings, so that only the policy differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheduler {
    Windlass,
    /// kube-scheduler's default scoring, one pod at a time.
    StockModel,
    /// The same scoring, placing a gang's minimum at once or not at all.
    StockGangModel,
    /// Gang admission, with kube-scheduler configured to pack GPUs.
    PackedGangModel,
}

impl Scheduler {
    pub const STOCK_MODELS: [Self; 2] = [Self::StockModel, Self::StockGangModel];

    pub fn title(self) -> &'static str {
        match self {
            Self::Windlass => "Windlass",
            Self::StockModel => "Stock (model)",
            Self::StockGangModel => "Stock + gangs (model)",
            Self::PackedGangModel => "Packed + gangs (model)",
        }
    }

    /// A sentence that goes on from the title.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Windlass => "is the engine that `windlass run` uses.",
            Self::StockModel => {
                "places one pod at a time by kube-scheduler's default scoring, which spreads pods."
            }
            Self::StockGangModel => {
                "scores as kube-scheduler does by default, and admits a gang whole or not at all."
            }
            Self::PackedGangModel => {
                "admits gangs whole, and scores as kube-scheduler does when set to pack GPUs."
            }
        }
    }

    pub(crate) fn settings(self, model: &ClusterAutoscaler) -> Settings {
        // Nobody reads Events here.
        let ours = Settings { announce_bindings: false, ..Settings::default() };
        match self {
            Self::Windlass => ours,
            _ => Settings {
                repair_grace: None,
                head_holds: false,
                least_loss: false,
                device_choice: Choice::FirstFit,
                autoscaling: Autoscaling {
                    delay_before_buying: Some(model.new_pod_delay.0 + model.scan_interval.0 / 2),
                    pause_after_buying: model.delay_after_add.0,
                    idle_delay: Some(model.unneeded_time.0),
                    idle_threshold: Some(model.utilization_threshold),
                    looks_ahead: false,
                },
                scorer: if self == Self::PackedGangModel {
                    Box::new(MostAllocated)
                } else {
                    Box::new(StockScorer)
                },
                ..ours
            },
        }
    }

    /// The object as this scheduler sees it.
    pub(crate) fn view(self, mut object: Object) -> Option<Object> {
        match (self, &mut object) {
            (Self::Windlass, _) => {}
            (_, Object::Queue(_)) | (Self::StockModel, Object::Group(_)) => return None,
            (_, Object::Pod(pod)) => {
                pod.standing.movable = false;
                pod.health.clear();
                pod.membership.take_if(|_| self == Self::StockModel);
            }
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

/// `NodeResourcesFit` with `MostAllocated`, and nearly all the weight on GPUs.
struct MostAllocated;

impl Scorer for MostAllocated {
    fn cost(&self, allocatable: &Compute, free: &Compute, request: &Compute) -> u32 {
        let left = |of: fn(&Compute) -> i64| {
            (of(free) - of(request)).max(0) as f64 * 100.0 / of(allocatable).max(1) as f64
        };
        (10.0 * left(|it| it.gpus) + left(|it| it.cpu) + left(|it| it.memory)) as u32
    }
}
