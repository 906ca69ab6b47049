//! What the free part of a GPU is worth, given the sizes of share that are asked for.
//!
//! Packing a known mix of sizes into the fewest GPUs is a linear programme, whose dual gives each
//! size a price. A gap is worth the dearest shares that fit in it, so a placement that lowers the
//! worth by no more than the share's own price is part of some best packing. Counting only what
//! still fits, as fragmentation gradient descent does, overrates gaps that are plentiful already.

use std::collections::BTreeMap;

use super::WHOLE;

/// Sizes are rounded to hundredths of a GPU.
const STEPS: usize = 100;
const STEP: u32 = WHOLE / STEPS as u32;
const ROUNDS: usize = 1000;
/// The weight of preferring one large gap to two small ones, which also holds for unknown sizes.
const COMPACTNESS: f32 = 0.2;

/// In thousandths of a GPU, by hundredths of free room.
#[derive(Clone, Debug, PartialEq)]
pub struct Worth([f32; STEPS + 1]);

impl Default for Worth {
    fn default() -> Self {
        Self::with_values([0.0; STEPS + 1])
    }
}

impl Worth {
    /// From how many shares there are of each size, in thousandths.
    pub fn learn(shares: &BTreeMap<u32, u64>) -> Self {
        let mut counts: BTreeMap<usize, f32> = BTreeMap::new();
        for (size, count) in shares {
            // An eighth must not become more than an eighth.
            *counts.entry((*size / STEP).max(1) as usize).or_default() += *count as f32;
        }
        if counts.is_empty() {
            return Self::default();
        }
        let (sizes, counts): (Vec<usize>, Vec<f32>) = counts.into_iter().unzip();
        let part = |size: &usize| *size as f32 / STEPS as f32;
        let mut prices: Vec<f32> = sizes.iter().map(part).collect();
        let mut values = [0.0; STEPS + 1];
        // Subgradient steps: a size gets dearer while the best filling of a GPU uses too few of it.
        for round in 0..ROUNDS {
            let (best, taken) = fill(&sizes, &prices);
            prices.iter_mut().for_each(|price| *price /= best[STEPS]);
            if round >= ROUNDS / 2 {
                for (value, gap) in values.iter_mut().zip(best) {
                    *value += gap / best[STEPS] / (ROUNDS / 2) as f32;
                }
            }
            let gpus: f32 = prices.iter().zip(&counts).map(|(price, count)| price * count).sum();
            let pace = 0.09 / (1.0 + round as f32).sqrt();
            for (index, price) in prices.iter_mut().enumerate() {
                let lacking = counts[index] / gpus - taken[index];
                *price = (*price + pace * lacking * part(&sizes[index])).max(1e-6);
            }
        }
        Self::with_values(values)
    }

    fn with_values(values: [f32; STEPS + 1]) -> Self {
        Self(std::array::from_fn(|room| {
            let part = room as f32 / STEPS as f32;
            (values[room] + COMPACTNESS * part * part) * WHOLE as f32
        }))
    }

    /// What is lost when a GPU with this much room gives a share of this size.
    pub fn loss(&self, room: u32, size: u32) -> f32 {
        let worth = |room: u32| self.0[(room.min(WHOLE) / STEP) as usize];
        worth(room) - worth(room.saturating_sub(size))
    }
}

/// The dearest filling of each gap, and how many of each size fill a whole GPU so.
fn fill(sizes: &[usize], prices: &[f32]) -> ([f32; STEPS + 1], Vec<f32>) {
    let (mut best, mut last) = ([0.0; STEPS + 1], [None; STEPS + 1]);
    for room in 1..=STEPS {
        for (index, size) in sizes.iter().enumerate().take_while(|(_, size)| **size <= room) {
            let value = best[room - size] + prices[index];
            if value > best[room] {
                (best[room], last[room]) = (value, Some(index));
            }
        }
    }
    let (mut taken, mut room) = (vec![0.0; sizes.len()], STEPS);
    while let Some(index) = last[room] {
        taken[index] += 1.0;
        room -= sizes[index];
    }
    (best, taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_nothing_learned_the_tightest_gap_is_cheapest() {
        let worth = Worth::default();
        assert!(worth.loss(400, 300) < worth.loss(500, 300));
    }

    #[test]
    fn a_small_share_spares_the_gap_that_a_common_size_fits_exactly() {
        let worth = Worth::learn(&[(100, 10), (400, 50), (600, 50), (800, 100)].into());
        assert!(worth.loss(200, 100) < worth.loss(400, 100));
        assert!(worth.loss(500, 100) < worth.loss(400, 100));
    }
}
