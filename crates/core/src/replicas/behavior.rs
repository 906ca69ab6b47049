//! Stabilization windows and rate limits, between a proposal and the count that is written.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Behavior, Change, Condition, DOWN_WINDOW, Rules, SYNC_PERIOD, Select};
use crate::Time;

/// The API's limits.
const LONGEST_WINDOW: Duration = Duration::from_secs(3600);
const LONGEST_PERIOD: Duration = Duration::from_secs(1800);

pub(super) fn down_window(behavior: Option<&Behavior>) -> Duration {
    behavior.map_or(DOWN_WINDOW, |behavior| behavior.down.window)
}

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    /// The proposals that no later one has matched or exceeded, so the first one inside a window
    /// is its highest.
    highs: VecDeque<(Time, u32)>,
    /// Likewise for the lowest.
    lows: VecDeque<(Time, u32)>,
    /// Replicas that we added, or removed if negative.
    changes: VecDeque<(Time, i64)>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.highs.is_empty()
    }

    pub fn proposed(&mut self, now: Time, replicas: u32) {
        while self.highs.pop_back_if(|(_, earlier)| *earlier <= replicas).is_some() {}
        while self.lows.pop_back_if(|(_, earlier)| *earlier >= replicas).is_some() {}
        record(&mut self.highs, now, replicas, LONGEST_WINDOW);
        record(&mut self.lows, now, replicas, LONGEST_WINDOW);
    }

    pub fn scaled(&mut self, now: Time, from: u32, to: u32) {
        record(&mut self.changes, now, i64::from(to) - i64::from(from), LONGEST_PERIOD);
    }

    /// Records the proposal, and says how far the windows let the count follow it.
    pub fn stabilize(
        &mut self,
        behavior: Option<&Behavior>,
        now: Time,
        current: u32,
        proposal: u32,
    ) -> (u32, Condition) {
        self.proposed(now, proposal);
        let extreme = |proposals: &VecDeque<(Time, u32)>, window| {
            let inside = proposals.partition_point(|(at, _)| *at + window <= now);
            proposals.get(inside).map_or(proposal, |(_, replicas)| *replicas)
        };
        let highest = extreme(&self.highs, down_window(behavior));
        let stable = behavior
            .map_or(highest, |it| current.max(extreme(&self.lows, it.up.window)).min(highest));
        let condition = match stable {
            _ if stable == proposal => Condition::ReadyForNewScale,
            _ if behavior.is_some() && proposal >= current => Condition::ScaleUpStabilized,
            _ => Condition::ScaleDownStabilized,
        };
        (stable, condition)
    }

    /// Holds `wanted` to the rate limits and the bounds.
    pub fn limit(
        &self,
        behavior: Option<&Behavior>,
        now: Time,
        current: u32,
        wanted: u32,
        bounds: &RangeInclusive<u32>,
    ) -> (u32, Condition) {
        let (lowest, highest) = match behavior {
            // The HPA doubles once per sync, and we may be asked more often than that.
            None => (0, (2 * self.replicas_before(now, SYNC_PERIOD, current)).max(4)),
            Some(Behavior { up, down }) => {
                (self.reach(down, -1, now, current), self.reach(up, 1, now, current))
            }
        };
        let count = |limit: i64| u32::try_from(limit.max(0)).unwrap_or(u32::MAX);
        let (lowest, highest) = (count(lowest).min(current), count(highest).max(current));
        let (min, max) = (*bounds.start(), *bounds.end());
        if wanted < min.max(lowest) {
            if min < lowest {
                return (lowest, Condition::ScaleDownLimit);
            }
            return (min, Condition::TooFewReplicas);
        }
        if wanted > max.min(highest) {
            if max > highest {
                return (highest.max(min), Condition::ScaleUpLimit);
            }
            return (max, Condition::TooManyReplicas);
        }
        (wanted, Condition::DesiredWithinRange)
    }

    /// The furthest count that `rules` allow in the direction of `sign`.
    fn reach(&self, rules: &Rules, sign: i64, now: Time, current: u32) -> i64 {
        let counts = rules.policies.iter().map(|policy| {
            let start = self.replicas_before(now, policy.period, current);
            match policy.change {
                Change::Pods(pods) => start + sign * i64::from(pods),
                Change::Percent(percent) => {
                    let count = start as f64 * (1.0 + sign as f64 * f64::from(percent) / 100.0);
                    (if sign > 0 { count.ceil() } else { count }) as i64
                }
            }
        });
        let chosen = match rules.select {
            Select::Max => counts.max_by_key(|count| count.saturating_mul(sign)),
            Select::Min => counts.min_by_key(|count| count.saturating_mul(sign)),
            Select::Disabled => None,
        };
        chosen.unwrap_or(current.into())
    }

    fn replicas_before(&self, now: Time, period: Duration, current: u32) -> i64 {
        let recent = self.changes.iter().rev().take_while(|(at, _)| *at + period > now);
        i64::from(current) - recent.map(|(_, change)| change).sum::<i64>()
    }
}

fn record<T>(log: &mut VecDeque<(Time, T)>, now: Time, entry: T, keep: Duration) {
    while log.pop_front_if(|(at, _)| *at + keep <= now).is_some() {}
    log.push_back((now, entry));
}
