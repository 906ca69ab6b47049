use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

/// One amount per measure of the tree. Measures past its end are zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amounts(SmallVec<i64, 4>);

/// One pod's charge is cut to this, so that sums over any number of pods undo exactly.
const LARGEST_CHARGE: i64 = 1 << 46;

impl Amounts {
    pub fn charge(&mut self, measure: usize, amount: i64) {
        self[measure] = self[measure].saturating_add(amount).min(LARGEST_CHARGE);
    }

    /// `sign` is 1 or -1.
    pub fn add(&mut self, other: &Self, sign: i64) {
        for (measure, amount) in other.0.iter().enumerate() {
            self[measure] = self[measure].wrapping_add(sign * amount);
        }
    }

    /// What is left of each amount, if anything.
    pub fn beyond(&self, other: &Self) -> Self {
        Self(self.0.iter().enumerate().map(|(measure, n)| (n - other[measure]).max(0)).collect())
    }

    pub fn least(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| *a.min(b)).collect())
    }

    /// The measures that it has any of.
    pub fn measures(&self) -> impl Iterator<Item = usize> + Clone {
        self.0.iter().enumerate().filter(|(_, amount)| **amount > 0).map(|(measure, _)| measure)
    }
}

impl Index<usize> for Amounts {
    type Output = i64;

    fn index(&self, measure: usize) -> &i64 {
        self.0.get(measure).unwrap_or(&0)
    }
}

impl IndexMut<usize> for Amounts {
    fn index_mut(&mut self, measure: usize) -> &mut i64 {
        if self.0.len() <= measure {
            self.0.resize(measure + 1, 0);
        }
        &mut self.0[measure]
    }
}

impl<'a> std::iter::Sum<&'a Amounts> for Amounts {
    fn sum<I: Iterator<Item = &'a Amounts>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum.add(part, 1));
        sum
    }
}
