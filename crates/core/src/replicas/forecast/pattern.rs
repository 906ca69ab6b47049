//! What a figure usually is at each time of the day or the week.

const UNKNOWN: f32 = -1.0;

#[derive(Clone, Debug)]
pub(super) struct Pattern<const BINS: usize, const MINUTES: i64> {
    bins: [f32; BINS],
    /// The bin that is being filled, with the sum and the number of its samples. It is stored
    /// only when it is over, so that it and the bins after it tell of the same days.
    open: (usize, f32, f32),
}

pub(super) type Daily = Pattern<288, 5>;
pub(super) type Weekly = Pattern<672, 15>;

impl<const BINS: usize, const MINUTES: i64> Default for Pattern<BINS, MINUTES> {
    fn default() -> Self {
        Self { bins: [UNKNOWN; BINS], open: (0, 0.0, 0.0) }
    }
}

impl<const BINS: usize, const MINUTES: i64> Pattern<BINS, MINUTES> {
    pub fn at(&self, minute: i64) -> Option<f32> {
        Some(self.bins[Self::bin(minute)]).filter(|usual| *usual >= 0.0)
    }

    /// `value` is not negative. The latest cycle gets the weight `rate`.
    pub fn learn(&mut self, minute: i64, value: f32, rate: f32) {
        let (open, sum, samples) = self.open;
        if open != Self::bin(minute) {
            if samples > 0.0 {
                let (usual, mean) = (&mut self.bins[open], sum / samples);
                *usual = if *usual < 0.0 { mean } else { *usual + rate * (mean - *usual) };
            }
            self.open = (Self::bin(minute), 0.0, 0.0);
        }
        self.open.1 += value;
        self.open.2 += 1.0;
    }

    pub fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        self.bins.iter_mut()
    }

    fn bin(minute: i64) -> usize {
        minute.div_euclid(MINUTES).rem_euclid(BINS as i64) as usize
    }
}
