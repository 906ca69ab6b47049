//! What became of every GPU that was paid for, over time.

use std::time::Duration;

use windlass_core::Time;
use windlass_core::object::Resources;

/// Thousandths, so that a pod can have part of a GPU.
pub type MilliGpus = i64;

/// Keeps the sums of absurd amounts within bounds.
pub fn plugin_gpus(resources: &Resources) -> MilliGpus {
    resources.gpus().min(i32::MAX.into()) * 1000
}

/// Each paid GPU is in exactly one of these at any moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Use {
    Useful,
    /// Work that had to be done again.
    Lost,
    /// Given to a gang that is below its minimum.
    Held,
    /// Free, on a failed node, or under a pod that is starting or stopping.
    #[default]
    Idle,
}

impl Use {
    pub const ALL: [Self; 4] = [Self::Useful, Self::Lost, Self::Held, Self::Idle];
}

pub struct Ledger {
    uses: [Curve; 4],
    pub paid: Curve,
    /// What pods without a node ask for.
    pub wanted: Curve,
    /// GPUs that no pod has, as far as pods without a node ask for as many.
    pub stranded: Curve,
    /// Of the idle GPUs: those that have not registered yet, and those on groups' empty nodes.
    pub booting: Curve,
    pub vacant: Curve,
    /// `None` while no node has had a price.
    pub bill: Option<Bill>,
    free_now: MilliGpus,
    wanted_now: MilliGpus,
}

/// What an hourly rate that changes adds up to.
#[derive(Clone, Copy, Default)]
pub struct Bill {
    rate: f64,
    since: Time,
    sum: f64,
    pub highest_rate: f64,
}

impl Bill {
    pub fn shift(&mut self, now: Time, rate: f64) {
        (self.sum, self.since) = (self.total(now), now);
        self.rate = (self.rate + rate).max(0.0);
        self.highest_rate = self.highest_rate.max(self.rate);
    }

    pub fn total(&self, end: Time) -> f64 {
        self.sum + self.rate * hours(end.since(self.since))
    }
}

impl Ledger {
    pub fn new(start: Time) -> Self {
        let curve = || Curve::new(start);
        Self {
            uses: Use::ALL.map(|_| curve()),
            paid: curve(),
            wanted: curve(),
            stranded: curve(),
            free_now: 0,
            wanted_now: 0,
            booting: curve(),
            vacant: curve(),
            bill: None,
        }
    }

    pub fn pay_for_gpus(&mut self, now: Time, gpus: MilliGpus) {
        self.paid.shift(now, gpus);
        self.uses[Use::Idle as usize].shift(now, gpus);
        self.shift_demand(now, 0, -gpus);
    }

    /// By how much more pods without a node ask for, and by how much less is free.
    pub fn shift_demand(&mut self, now: Time, wanted: MilliGpus, taken: MilliGpus) {
        let stranded = |ledger: &Self| ledger.free_now.min(ledger.wanted_now).max(0);
        let before = stranded(self);
        self.wanted_now += wanted;
        self.free_now -= taken;
        self.wanted.shift(now, wanted);
        self.stranded.shift(now, stranded(self) - before);
    }

    /// From now on, this much more an hour.
    pub fn pay(&mut self, now: Time, hourly_price: f64) {
        self.bill.get_or_insert_default().shift(now, hourly_price);
    }

    /// From `time` on, which may be in the past: work is known to be lost only afterwards.
    pub fn transfer(&mut self, time: Time, gpus: MilliGpus, from: Use, to: Use) {
        self.uses[from as usize].shift(time, -gpus);
        self.uses[to as usize].shift(time, gpus);
    }

    pub fn curve(&self, usage: Use) -> &Curve {
        &self.uses[usage as usize]
    }
}

pub fn hours(span: Duration) -> f64 {
    span.as_secs_f64() / 3600.0
}

/// A step function in bounded memory, whose area is exact at the edges of its buckets.
pub struct Curve {
    start: Time,
    /// Of one bucket, in milliseconds. It doubles whenever the run outgrows the buckets.
    width: i64,
    buckets: Vec<Steps>,
}

/// The area under steps up to a later time `t` is `height * t - moment`, so steps can be summed.
#[derive(Clone, Copy, Default)]
struct Steps {
    height: i128,
    moment: i128,
}

impl Steps {
    fn sum(steps: &[Self]) -> Self {
        steps.iter().fold(Self::default(), |sum, step| Self {
            height: sum.height + step.height,
            moment: sum.moment + step.moment,
        })
    }

    fn area(self, until: i64) -> i128 {
        self.height * i128::from(until) - self.moment
    }
}

impl Curve {
    const MOST_BUCKETS: usize = 512;

    pub fn new(start: Time) -> Self {
        Self { start, width: 1000, buckets: Vec::new() }
    }

    pub fn shift(&mut self, time: Time, gpus: MilliGpus) {
        let offset = time.0 - self.start.0;
        while offset / self.width >= Self::MOST_BUCKETS as i64 {
            self.buckets = self.buckets.chunks(2).map(Steps::sum).collect();
            self.width *= 2;
        }
        let index = (offset / self.width) as usize;
        self.buckets.resize(self.buckets.len().max(index + 1), Steps::default());
        self.buckets[index].height += i128::from(gpus);
        self.buckets[index].moment += i128::from(gpus) * i128::from(offset);
    }

    /// `end` is no earlier than any shift.
    pub fn gpu_hours(&self, end: Time) -> f64 {
        Steps::sum(&self.buckets).area(end.0 - self.start.0) as f64 / 3.6e9
    }

    /// Mean GPUs in consecutive periods, each with the share of the run at which it ends. The
    /// periods depend only on `end`, so curves can be stacked.
    pub fn means(&self, end: Time) -> Vec<(f64, f64)> {
        let length = (end.0 - self.start.0).max(1);
        let mut period = self.width;
        while length / period >= Self::MOST_BUCKETS as i64 {
            period *= 2;
        }
        let area = |until: i64| {
            let count = if until < length { (until / self.width) as usize } else { usize::MAX };
            Steps::sum(&self.buckets[..count.min(self.buckets.len())]).area(until)
        };
        let mean = |from: i64| {
            let to = length.min(from + period);
            (
                to as f64 / length as f64,
                (area(to) - area(from)) as f64 / (to - from) as f64 / 1000.0,
            )
        };
        (0..length).step_by(period as usize).map(mean).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_curve_keeps_its_area_in_any_order_and_at_any_scale(
            steps in prop::collection::vec((0..1_000_000_000i64, 0..8000i64), 0..40),
            tail in 0..1_000_000_000i64,
        ) {
            let mut curve = Ledger::new(Time(0)).paid;
            steps.iter().for_each(|(time, gpus)| curve.shift(Time(*time), *gpus));
            let end = steps.iter().map(|(time, _)| *time).max().unwrap_or(1) + tail;
            let exact = steps.iter().map(|(time, gpus)| (end - time) * gpus).sum::<i64>() as f64 / 3.6e9;
            prop_assert_eq!(curve.gpu_hours(Time(end)), exact);
            let (mut from, mut drawn) = (0.0, 0.0);
            for (to, mean) in curve.means(Time(end)) {
                drawn += mean * (to - from) * end as f64 / 3.6e6;
                from = to;
            }
            prop_assert!((drawn - exact).abs() < 1e-6 * (1.0 + exact));
        }
    }
}
