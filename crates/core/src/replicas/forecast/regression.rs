//! Least squares over a fading past, in constant memory.

use super::KEPT;

/// How much each weight is held towards zero, relative to its feature's size.
const RIDGE: f32 = 0.05;

#[derive(Clone, Debug)]
pub(super) struct Regression<const N: usize> {
    /// Sums of each feature times each other one.
    products: [[f32; N]; N],
    /// Sums of each feature times the outcome.
    outcomes: [f32; N],
    weights: [f32; N],
}

impl<const N: usize> Default for Regression<N> {
    fn default() -> Self {
        Self { products: [[0.0; N]; N], outcomes: [0.0; N], weights: [0.0; N] }
    }
}

impl<const N: usize> Regression<N> {
    pub fn predict(&self, features: &[f32; N]) -> f32 {
        dot(&self.weights, features)
    }

    pub fn learn(&mut self, features: &[f32; N], outcome: f32) {
        // Without this, a feature that has been almost zero could get any weight.
        let floor = (0..N).map(|at| self.products[at][at]).sum::<f32>() * 1e-4;
        for (at, feature) in features.iter().enumerate() {
            let row = &mut self.products[at];
            row.iter_mut()
                .zip(features)
                .for_each(|(sum, other)| *sum = *sum * KEPT + feature * other);
            self.outcomes[at] = self.outcomes[at] * KEPT + feature * outcome;
            // One Gauss-Seidel sweep per sample keeps up, since the solution moves slowly.
            self.weights[at] = 0.0;
            let weight =
                (self.outcomes[at] - dot(row, &self.weights)) / (row[at] * (1.0 + RIDGE) + floor);
            self.weights[at] = if weight.is_finite() { weight.clamp(-4.0, 4.0) } else { 0.0 };
        }
    }

    pub fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        self.products
            .as_flattened_mut()
            .iter_mut()
            .chain(&mut self.outcomes)
            .chain(&mut self.weights)
    }
}

fn dot<const N: usize>(left: &[f32; N], right: &[f32; N]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
