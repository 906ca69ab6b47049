//! How often work has lately asked a group for one more node, for two, and so on. That says how
//! long an empty node is worth keeping: the first is wanted again soon, and the fiftieth is not.

use std::time::Duration;

use crate::Time;
use crate::object::Appetite;

/// With fewer there is no telling, and older ones are forgotten.
const DRAWS: (usize, usize) = (16, 64);
/// A node that is wanted this many times per start-up time is kept for one start-up time.
const BREAK_EVEN: f64 = 0.3;
const KEPT: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(1200));

impl Appetite {
    /// So many more nodes are in use than a moment ago.
    pub(crate) fn note(&mut self, nodes: u32, now: Time) {
        self.draws.extend((nodes > 0).then_some((now, nodes)));
        self.draws.drain(..self.draws.len().saturating_sub(DRAWS.1));
    }

    /// How long to keep the last of so many empty nodes. `None` until enough has been seen.
    pub(crate) fn patience(&self, empty: u32, startup: Duration, now: Time) -> Option<Duration> {
        let (first, _) = self.draws.first().filter(|_| self.draws.len() >= DRAWS.0)?;
        let wanted = self.draws.iter().filter(|(_, nodes)| *nodes >= empty).count();
        let rate = wanted as f64 / now.since(*first).as_secs_f64().max(1.0);
        let startup = startup.as_secs_f64();
        // Steep, because the chance that it is wanted does not fall while it waits.
        let seconds = startup * (rate * startup / BREAK_EVEN).powi(3);
        Some(Duration::from_secs(seconds as u64).clamp(KEPT.0, KEPT.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STARTUP: Duration = Duration::from_secs(360);

    #[test]
    fn only_as_many_nodes_are_kept_as_work_often_asks_for() {
        let (mut appetite, mut now) = (Appetite::default(), Time(0));
        assert_eq!(appetite.patience(1, STARTUP, now), None);
        for index in 0..100 {
            now = now + STARTUP;
            appetite.note(if index % 20 == 0 { 50 } else { 2 }, now);
        }
        let kept = [1, 2, 3, 50].map(|empty| appetite.patience(empty, STARTUP, now));
        assert_eq!(kept, [KEPT.1, KEPT.1, KEPT.0, KEPT.0].map(Some));
        assert_eq!(appetite.patience(1, STARTUP, now + STARTUP * 1000), Some(KEPT.0));
    }
}
