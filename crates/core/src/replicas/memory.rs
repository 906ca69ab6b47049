//! What a scaler has learned, and the form in which it outlives the process.

use std::hash::{Hash, Hasher};

use super::Spec;
use super::forecast::Forecast;
use super::inference::Capacity;
use super::startup::Startups;

/// Raised whenever the numbers change their order or meaning.
const VERSION: u32 = 1;

/// At most [`Memory::LIMIT`] numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub version: u32,
    /// All finite.
    pub numbers: Vec<f32>,
}

impl Memory {
    pub const LIMIT: usize = 2048;
}

#[derive(Clone, Debug, Default)]
pub(super) struct Learned {
    pub startups: Startups,
    pub capacity: Capacity,
    /// Some kilobytes, which a reactive scaler does without.
    forecast: Option<Box<Forecast>>,
    /// Stands for the metrics that the forecast is about.
    subject: f32,
}

impl Learned {
    pub fn restore(memory: &Memory) -> Option<Self> {
        let mut learned = Self::default();
        if memory.numbers.len() > learned.numbers().count() {
            learned.forecast = Some(Box::default());
        }
        let is_whole = memory.version == VERSION
            && memory.numbers.len() == learned.numbers().count()
            && memory.numbers.iter().all(|number| number.is_finite());
        learned.numbers().zip(&memory.numbers).for_each(|(place, number)| *place = *number);
        learned.startups.estimate();
        is_whole.then_some(learned)
    }

    pub fn save(&self) -> Memory {
        let finite = |number: &mut f32| if number.is_finite() { *number } else { 0.0 };
        Memory { version: VERSION, numbers: self.clone().numbers().map(finite).collect() }
    }

    /// It starts afresh when the spec names other metrics.
    pub fn forecast(&mut self, spec: &Spec) -> &mut Forecast {
        let mut hasher = rustc_hash::FxHasher::default();
        spec.inference.is_some().hash(&mut hasher);
        spec.metrics.iter().for_each(|metric| metric.name.hash(&mut hasher));
        let subject = f32::from(hasher.finish() as u16);
        if std::mem::replace(&mut self.subject, subject) != subject {
            self.forecast = None;
        }
        self.forecast.get_or_insert_default()
    }

    fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        let forecast = self.forecast.iter_mut().flat_map(|forecast| forecast.numbers());
        let rest = self.startups.numbers().chain(self.capacity.numbers());
        rest.chain([&mut self.subject]).chain(forecast)
    }
}
