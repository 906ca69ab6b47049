//! The demand to ask for now, so as to be ready for it one lead time from now.
//!
//! It is worked out once a minute from the minute's mean, so the cadence of steps does not matter.
//! Demand is in the metric's own unit, so what was learned outlives a change of target.

mod headroom;
mod model;
mod pattern;
mod regression;

use std::array;
use std::collections::VecDeque;
use std::time::Duration;

use super::STALE_AFTER;
use crate::Time;
use headroom::{Candidates, Headroom, MULTIPLES};
use model::{Guess, Model};

const MINUTE: i64 = 60_000;
/// The weight that the past keeps each minute: it fades over about a week.
const KEPT: f32 = 1.0 - 1.0 / (7.0 * 1440.0);
/// Nodes are asked for at least this long before their pods.
const NODE_START_MINUTES: usize = 5;
/// No plan exceeds the week's peak by more than this factor.
const BOLDEST: f32 = 2.0;

pub(super) struct Terms {
    /// The demand that one replica carries.
    pub unit: f32,
    pub min_replicas: u32,
    pub shortfall: f32,
    pub lead: Duration,
    /// How long a proposal keeps replicas by itself.
    pub down_window: Duration,
}

/// Amounts of demand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub now: f32,
    /// By the time that a new node would be up.
    pub later: f32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Forecast {
    model: Model,
    headroom: Headroom,
    /// The latest sample, which holds until the next.
    held: Option<(Time, f32)>,
    /// The minute so far: demand times milliseconds, and milliseconds.
    open: (f64, f64),
    /// The last lead time's rounds, oldest first.
    rounds: VecDeque<Round>,
    plan: Option<Plan>,
}

/// What each multiple would have done in one minute.
#[derive(Clone, Debug)]
struct Round {
    guess: Guess,
    proposed: Candidates,
    /// After the scale-down window.
    asked: Candidates,
}

impl Forecast {
    /// There is no plan until the model has been tried.
    pub fn observe(&mut self, now: Time, demand: f32, terms: &Terms) -> Option<Plan> {
        let held = self.held.replace((now, demand));
        let Some((Time(mut from), held)) = held.filter(|(at, _)| now.since(*at) <= STALE_AFTER)
        else {
            (self.open, self.plan) = ((0.0, 0.0), None);
            self.rounds.clear();
            return None;
        };
        while from < now.0 {
            let minute = from.div_euclid(MINUTE);
            let until = now.0.min((minute + 1) * MINUTE);
            self.open.0 += f64::from(held) * (until - from) as f64;
            self.open.1 += (until - from) as f64;
            if until % MINUTE == 0 {
                let (sum, length) = std::mem::take(&mut self.open);
                let mean = (sum / length) as f32;
                self.learn(minute, mean);
                let plan = self.plan(mean, terms);
                self.plan = self.model.is_proven().then_some(plan);
            }
            from = until;
        }
        self.plan
    }

    fn learn(&mut self, minute: i64, demand: f32) {
        self.headroom.note_peak(minute, demand);
        while let Some(due) = self.rounds.pop_front_if(|round| round.guess.minute <= minute) {
            // A replica is ready if it has been asked for throughout the lead time.
            let least = |index| {
                let since = self.rounds.iter().map(|round: &Round| round.asked[index]);
                since.fold(due.asked[index], f32::min)
            };
            self.headroom.book(demand, &due.asked, &array::from_fn(least));
            self.model.check(&due.guess, demand);
        }
        self.model.learn(minute, demand);
    }

    fn plan(&mut self, demand: f32, terms: &Terms) -> Plan {
        let minutes = |span: Duration| span.as_secs().div_ceil(60) as usize;
        // From the start of the minute that has just been learned.
        let ahead = minutes(terms.lead) + 1;
        let window = minutes(terms.down_window).clamp(1, ahead);
        let guess = self.model.guess(ahead);
        let boldest = BOLDEST * self.headroom.highest_peak();
        let whole = |demand: f32| (demand.min(boldest) / terms.unit).round() * terms.unit;

        // Replicas that were started for a short peak are kept until it has come.
        let earlier = self.rounds.iter().rev();
        let awaited = earlier.clone().take(ahead - window).map(|round| round.guess.demand(0.0));
        let awaited = awaited.fold(0.0, f32::max);
        let planned = MULTIPLES.map(|multiple| whole(guess.demand(multiple).max(awaited)));
        let present = (demand / terms.unit).ceil().max(terms.min_replicas as f32) * terms.unit;
        let proposed = planned.map(|planned| planned.max(present));
        let asked = array::from_fn(|index| {
            let inside = earlier.clone().take(window - 1).map(|round| round.proposed[index]);
            inside.fold(proposed[index], f32::max)
        });
        self.rounds.push_back(Round { guess, proposed, asked });

        // Whoever allows zero replicas accepts cold starts, which a floor would prevent.
        let (index, floor) = self.headroom.choose(terms.shortfall, terms.min_replicas > 0);
        let later = self.model.guess(ahead + ahead.max(NODE_START_MINUTES));
        Plan { now: planned[index].max(floor), later: whole(later.demand(MULTIPLES[index])) }
    }

    pub fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        self.model.numbers().chain(self.headroom.numbers())
    }
}
