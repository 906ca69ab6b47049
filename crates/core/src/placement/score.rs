//! Which of the nodes that fit is best.

use crate::model::ResourceClass;

/// CPU in thousandths, memory in bytes, and accelerators of every kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Compute {
    pub cpu: i64,
    pub memory: i64,
    pub gpus: i64,
}

impl Compute {
    pub(crate) fn sum(amounts: impl Iterator<Item = (ResourceClass, i64)>) -> Self {
        let mut sum = Self::default();
        for (class, amount) in amounts {
            match class {
                ResourceClass::Cpu => sum.cpu = amount,
                ResourceClass::Memory => sum.memory = amount,
                ResourceClass::Gpu => sum.gpus = sum.gpus.saturating_add(amount),
                ResourceClass::Other => {}
            }
        }
        sum
    }

    fn less(&self, request: &Self) -> Self {
        Self {
            cpu: self.cpu - request.cpu,
            memory: self.memory - request.memory,
            gpus: self.gpus - request.gpus,
        }
    }
}

/// Ranks nodes that a pod's own preferences rank equally.
pub trait Scorer: Send {
    /// Lower is better, and ties go to the first node by name. Results are cached per node, so
    /// they must depend on the arguments alone.
    fn cost(&self, allocatable: &Compute, free: &Compute, request: &Compute) -> u32;
}

/// Fills used GPU nodes first, and keeps their CPU and memory for the GPUs that are still free.
pub struct Packing;

impl Scorer for Packing {
    fn cost(&self, allocatable: &Compute, free: &Compute, request: &Compute) -> u32 {
        const THOUSANDTHS: f64 = 1000.0;
        let after = free.less(request);
        let left = |free: &Compute| {
            let share = |free: i64, all: i64| if all > 0 { free as f64 / all as f64 } else { 1.0 };
            (share(free.cpu, allocatable.cpu), share(free.memory, allocatable.memory))
        };
        if allocatable.gpus == 0 {
            let (cpu, memory) = left(&after);
            return ((cpu + memory) / 2.0 * THOUSANDTHS) as u32;
        }
        // Free GPUs that no longer have their even share of the node's CPU and memory.
        let stranded = |free: &Compute| {
            let (cpu, memory) = left(free);
            (free.gpus as f64 - cpu.min(memory) * allocatable.gpus as f64).max(0.0)
        };
        let newly_stranded = (stranded(&after) - stranded(free)).max(0.0);
        let stranding_weight = if request.gpus > 0 { 2.0 } else { 1000.0 };
        let gpus_wasted = 1.0 + after.gpus as f64 + stranding_weight * newly_stranded;
        (gpus_wasted * THOUSANDTHS).round() as u32 + 1
    }
}
