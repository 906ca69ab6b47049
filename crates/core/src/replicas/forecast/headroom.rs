//! How much to hold beyond the forecast. Every candidate rule keeps books of what it would have
//! cost and left unserved, and the cheapest that keeps the allowed shortfall is followed.
//!
//! A rule is a multiple of the forecast's likely error, and a floor. Floors win where bursts come
//! every day but at no particular time.

use std::array;

use super::KEPT;

pub(super) const MULTIPLES: [f32; 24] = [
    -0.5, -0.3, -0.15, 0.0, 0.15, 0.3, 0.5, 0.7, 0.85, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0, 2.3, 2.6, 3.0,
    3.4, 3.8, 4.4, 5.0, 5.8, 6.7,
];
/// Shares of the usual day's peak.
const FLOORS: [f32; 8] = [0.0, 0.05, 0.15, 0.28, 0.43, 0.6, 0.8, 1.0];
/// What it is worth to avoid the allowed shortfall once over, in multiples of all demand. It
/// keeps a shortfall that no rule can meet from buying without limit.
const WORTH: f32 = 2.0;

/// A demand for each of [`MULTIPLES`].
pub(super) type Candidates = [f32; MULTIPLES.len()];

#[derive(Clone, Debug, Default)]
pub(super) struct Headroom {
    costs: [Candidates; FLOORS.len()],
    unserved: [Candidates; FLOORS.len()],
    demand: f32,
    /// Of the last seven days, and then `today`.
    peaks: [f32; 8],
    today: f32,
}

impl Headroom {
    pub fn note_peak(&mut self, minute: i64, demand: f32) {
        let day = minute.div_euclid(1440) as f32;
        if day != self.today {
            self.peaks.copy_within(1.., 0);
            (self.peaks[7], self.today) = (0.0, day);
        }
        self.peaks[7] = self.peaks[7].max(demand);
    }

    pub fn highest_peak(&self) -> f32 {
        self.peaks.into_iter().fold(0.0, f32::max)
    }

    /// Books a minute in which each multiple would have paid for `asked` and had `ready`.
    pub fn book(&mut self, demand: f32, asked: &Candidates, ready: &Candidates) {
        self.demand = self.demand * KEPT + demand;
        for (row, floor) in self.floors().into_iter().enumerate() {
            let books = self.costs[row].iter_mut().zip(&mut self.unserved[row]);
            for ((cost, unserved), (asked, ready)) in books.zip(asked.iter().zip(ready)) {
                *cost = *cost * KEPT + asked.max(floor);
                *unserved = *unserved * KEPT + (demand - ready.max(floor)).max(0.0);
            }
        }
    }

    /// The best rule: an index of [`MULTIPLES`], and a floor.
    pub fn choose(&self, shortfall: f32, with_floor: bool) -> (usize, f32) {
        // One surprise would rule young books, so each hour of them earns one more multiple.
        let boldest = 0.5 + self.demand / self.highest_peak().max(f32::MIN_POSITIVE) / 60.0;
        let mut best = (f32::INFINITY, 0, 0.0);
        let floors = self.floors().into_iter().take(if with_floor { FLOORS.len() } else { 1 });
        for (row, floor) in floors.enumerate() {
            for (index, (cost, unserved)) in
                self.costs[row].iter().zip(self.unserved[row]).enumerate()
            {
                let price = cost + WORTH * (unserved / shortfall - self.demand).max(0.0);
                if price < best.0 && MULTIPLES[index] <= boldest {
                    best = (price, index, floor);
                }
            }
        }
        (best.1, best.2)
    }

    /// Of the third highest peak, so that one or two odd days raise none.
    fn floors(&self) -> [f32; FLOORS.len()] {
        let mut peaks = self.peaks;
        peaks.sort_by(f32::total_cmp);
        array::from_fn(|row| FLOORS[row] * peaks[5])
    }

    pub fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        let books = self.costs.iter_mut().chain(&mut self.unserved).flatten();
        books.chain(&mut self.peaks).chain([&mut self.demand, &mut self.today])
    }
}
