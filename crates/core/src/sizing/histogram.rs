//! The stock recommender's decaying histogram, so that either can read the other's checkpoints.

use std::collections::BTreeMap;

use super::{DAY, Resource};
use crate::Time;

/// Each bucket is this much wider than the one before.
const GROWTH: f64 = 1.05;
const LAST_BUCKET: u16 = 175;
const HEAVIEST_STORED: f64 = 10_000.0;
/// Weights double daily. They are scaled back long before they could overflow.
const MOST_DOUBLINGS: f64 = 100.0;
/// A share of a weight that is only what rounding has left.
const RESIDUE: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    first_width: f64,
    /// When a sample has its nominal weight.
    reference: Time,
    weights: BTreeMap<u16, f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredHistogram {
    pub reference: Time,
    pub buckets: BTreeMap<u16, u32>,
    pub total: f64,
}

impl Histogram {
    pub fn new(resource: Resource) -> Self {
        let first_width = if resource == Resource::Cpu { 10.0 } else { 1e7 };
        Self { first_width, reference: Time::default(), weights: BTreeMap::new() }
    }

    /// What cannot be a histogram is left out.
    pub fn restore(resource: Resource, stored: &StoredHistogram, now: Time) -> Self {
        let buckets = stored.buckets.range(..=LAST_BUCKET);
        let sum: f64 = buckets.clone().map(|(_, weight)| f64::from(*weight)).sum();
        let weights = buckets
            .map(|(bucket, weight)| (*bucket, f64::from(*weight) / sum * stored.total))
            .filter(|(_, weight)| *weight > 0.0 && *weight < (2.0 * MOST_DOUBLINGS).exp2());
        let reference = stored.reference.min(now + DAY);
        Self { reference, weights: weights.collect(), ..Self::new(resource) }
    }

    pub fn store(&self) -> StoredHistogram {
        let heaviest = self.weights.values().copied().fold(0.0, f64::max);
        let scaled = |weight: f64| (weight / heaviest * HEAVIEST_STORED).round() as u32;
        let buckets = self.weights.iter().map(|(bucket, weight)| (*bucket, scaled(*weight)));
        StoredHistogram {
            reference: self.reference,
            buckets: buckets.filter(|(_, weight)| *weight > 0).collect(),
            total: self.total(),
        }
    }

    /// A negative weight takes back a sample with the same amount and time.
    pub(super) fn add(&mut self, amount: i64, weight: f64, time: Time) {
        if self.weights.is_empty() || self.doublings(time) > MOST_DOUBLINGS {
            let scale = (-self.doublings(time)).exp2();
            self.weights.values_mut().for_each(|weight| *weight *= scale);
            self.weights.retain(|_, weight| *weight > RESIDUE);
            self.reference = time;
        }
        let widths = amount.max(0) as f64 * (GROWTH - 1.0) / self.first_width;
        let bucket = ((widths + 1.0).log(GROWTH) as u16).min(LAST_BUCKET);
        let weight = weight * self.doublings(time).exp2();
        let sum = self.weights.entry(bucket).or_default();
        *sum += weight;
        if *sum <= weight.abs() * RESIDUE {
            self.weights.remove(&bucket);
        }
    }

    /// The upper edge of the bucket in which this share of the weight is reached.
    pub(super) fn quantile(&self, share: f64) -> Option<f64> {
        let mut left = share * self.total();
        let (bucket, _) = self.weights.iter().find(|(_, weight)| {
            left -= **weight;
            left <= 0.0
        })?;
        let edge = (bucket + 1).min(LAST_BUCKET);
        Some(self.first_width * (GROWTH.powi(edge.into()) - 1.0) / (GROWTH - 1.0))
    }

    fn total(&self) -> f64 {
        self.weights.values().fold(0.0, |sum, weight| sum + weight)
    }

    fn doublings(&self, time: Time) -> f64 {
        (time.0 as f64 - self.reference.0 as f64) / DAY.as_millis() as f64
    }
}
