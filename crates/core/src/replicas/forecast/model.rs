//! Where demand will be some minutes from now, and how far off that is likely to be.
//!
//! Each is a regression, so a pattern or a trend counts only as far as it has proved right. Both
//! work on the square root of demand, where the noise of busy and quiet hours is about alike.

use super::pattern::{Daily, Weekly};
use super::regression::Regression;

/// The spans of the moving means of demand, and of errors, in minutes.
const DEMAND_SPANS: [f32; 3] = [5.0, 30.0, 240.0];
const ERROR_SPANS: [f32; 3] = [30.0, 180.0, 1440.0];
/// The weight of the latest cycle in each pattern.
const DAILY_RATE: f32 = 0.2;
const WEEKLY_RATE: f32 = 0.3;
const ERROR_RATE: f32 = 0.15;
/// Guesses are used once this many have been checked.
const TRIALS: f32 = 15.0;
/// A young regression fits noise, so each counts by half after this many checks.
const CHANGE_DOUBT: f32 = 30.0;
const ERROR_DOUBT: f32 = 200.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Model {
    daily: Daily,
    weekly: Weekly,
    daily_error: Daily,
    change: Regression<7>,
    error: Regression<4>,
    means: [f32; 3],
    mean_errors: [f32; 3],
    checked: f32,
    /// The minutes learned since the last gap.
    unbroken: f32,
    /// The last minute that was learned, and its root.
    latest: (i64, f32),
}

#[derive(Clone, Debug)]
pub(super) struct Guess {
    pub minute: i64,
    from: f32,
    root: f32,
    error: f32,
    signs_of_change: [f32; 7],
    signs_of_error: [f32; 4],
}

impl Guess {
    /// The demand that lies `multiple` likely errors above it.
    pub fn demand(&self, multiple: f32) -> f32 {
        (self.root + multiple * self.error).max(0.0).powi(2)
    }
}

impl Model {
    pub fn is_proven(&self) -> bool {
        self.checked >= TRIALS
    }

    pub fn learn(&mut self, minute: i64, demand: f32) {
        let root = demand.sqrt();
        self.unbroken = if minute == self.latest.0 + 1 { self.unbroken + 1.0 } else { 1.0 };
        for (mean, span) in self.means.iter_mut().zip(DEMAND_SPANS) {
            *mean += (root - *mean) / span.min(self.unbroken.max(1.0));
        }
        self.daily.learn(minute, root, DAILY_RATE);
        self.weekly.learn(minute, root, WEEKLY_RATE);
        self.latest = (minute, root);
    }

    pub fn check(&mut self, guess: &Guess, demand: f32) {
        let root = demand.sqrt();
        let error = (root - guess.root).abs();
        self.change.learn(&guess.signs_of_change, root - guess.from);
        self.error.learn(&guess.signs_of_error, error);
        self.daily_error.learn(guess.minute, error, ERROR_RATE);
        self.checked += 1.0;
        for (mean, span) in self.mean_errors.iter_mut().zip(ERROR_SPANS) {
            *mean += (error - *mean) / span.min(self.checked);
        }
    }

    pub fn guess(&self, minutes_ahead: usize) -> Guess {
        let (now, from) = self.latest;
        let minute = now + minutes_ahead as i64;
        // How a pattern moves from here, and how far demand has strayed from it.
        let signs = |now: Option<f32>, then: Option<f32>| {
            now.zip(then).map_or([0.0; 2], |(now, then)| [then - now, now - from])
        };
        let [day_move, day_gap] = signs(self.daily.at(now), self.daily.at(minute));
        let [week_move, week_gap] = signs(self.weekly.at(now), self.weekly.at(minute));
        let [short, medium, long] = self.means.map(|mean| mean - from);
        let signs_of_change = [day_move, day_gap, week_move, week_gap, short, medium, long];
        let [short, medium, long] = self.mean_errors;
        let signs_of_error = [short, medium, long, self.daily_error.at(minute).unwrap_or(medium)];
        let belief = |doubt: f32| self.checked / (self.checked + doubt);
        let error = self.error.predict(&signs_of_error).max(0.0);
        Guess {
            minute,
            from,
            root: from + belief(CHANGE_DOUBT) * self.change.predict(&signs_of_change),
            error: long + belief(ERROR_DOUBT) * (error - long),
            signs_of_change,
            signs_of_error,
        }
    }

    pub fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        let patterns = self.daily.numbers().chain(self.weekly.numbers());
        let errors = self.daily_error.numbers().chain(&mut self.mean_errors);
        let regressions = self.change.numbers().chain(self.error.numbers());
        patterns.chain(errors).chain(regressions).chain([&mut self.checked])
    }
}
