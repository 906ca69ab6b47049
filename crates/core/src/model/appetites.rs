//! How much CPU and memory the commonest GPU pods need beside their GPUs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::placement::Compute;

const MOST_SHAPES: usize = 24;
/// Every node is rated by these for each new size of pod, so they are laid out to be vectorised.
const LANES: usize = 4;

/// Empty while nothing is learned.
#[derive(Default)]
pub struct Appetites(Vec<Shapes>);

#[derive(Default)]
struct Shapes {
    /// Thousandths of a GPU that one unit of CPU or memory keeps busy.
    per_cpu: [f32; LANES],
    per_memory: [f32; LANES],
    /// Its part of all GPU use.
    weight: [f32; LANES],
}

impl Appetites {
    /// From the thousandths of a GPU in use by each size: CPU, memory and thousandths of a GPU.
    pub fn learn(sizes: BTreeMap<(i64, i64, u64), u64>) -> Self {
        let mut sizes: Vec<_> = sizes.into_iter().collect();
        sizes.sort_by_key(|(_, used)| Reverse(*used));
        sizes.truncate(MOST_SHAPES);
        let total = sizes.iter().map(|(_, used)| used).sum::<u64>() as f32;
        let chunks = sizes.chunks(LANES).map(|chunk| {
            let mut shapes = Shapes::default();
            for (lane, &((cpu, memory, gpus), used)) in chunk.iter().enumerate() {
                shapes.per_cpu[lane] = gpus as f32 / cpu.max(1) as f32;
                shapes.per_memory[lane] = gpus as f32 / memory.max(1) as f32;
                shapes.weight[lane] = used as f32 / total;
            }
            shapes
        });
        Self(chunks.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Of these free `gpus`, those for which the usual pods would find too little CPU or memory.
    pub fn stranded(&self, free: &Compute, gpus: f32) -> f32 {
        // Unlike `f32::min`, which minds NaN, this is one instruction.
        let min = |a: f32, b: f32| if a < b { a } else { b };
        let (cpu, memory, mut sums) = (free.cpu as f32, free.memory as f32, [0.0; LANES]);
        for Shapes { per_cpu, per_memory, weight } in &self.0 {
            for (lane, sum) in sums.iter_mut().enumerate() {
                let usable = min(min(cpu * per_cpu[lane], memory * per_memory[lane]), gpus);
                *sum += weight[lane] * (gpus - usable);
            }
        }
        sums.iter().sum()
    }
}
