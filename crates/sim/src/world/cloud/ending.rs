//! When a run with node groups, and without a set end, is over.
//!
//! Machines can come and go for ever: at their age limit, or because none ever joins. So once the
//! script and the work are done, the groups get time to shrink, and no more.

use std::time::Duration;

use windlass_core::Time;

use super::World;
use crate::script::Script;
use crate::world::PATIENCE;

/// Beyond the configured delays. It outlasts any that the engine chooses.
const TIME_TO_SHRINK: Duration = Duration::from_secs(3 * 3600);

pub struct Lull {
    /// When it began, or the groups were last smaller than ever before in it.
    since: Time,
    fewest_machines: usize,
    time_to_shrink: Duration,
}

impl Lull {
    pub fn new(script: &Script) -> Self {
        let model = &script.cluster_autoscaler;
        let delays = script.clouds.suppliers.iter().filter_map(|it| it.group.terms.idle_delay);
        let idle_delay = delays.fold(model.unneeded_time.0, Duration::max);
        let time_to_shrink = idle_delay.saturating_add(model.delay_after_add.0 + TIME_TO_SHRINK);
        Self { since: script.start, fewest_machines: 0, time_to_shrink }
    }
}

impl World<'_> {
    /// Something has happened that no machine has caused.
    pub(in crate::world) fn end_lull(&mut self) {
        (self.cloud.lull.since, self.cloud.lull.fewest_machines) = (self.now, usize::MAX);
    }

    /// How long to go on while only the engine and the cloud have anything planned.
    pub(in crate::world) fn end_of_patience(&mut self) -> Time {
        if self.cloud.groups.is_empty() {
            return self.last_change + PATIENCE;
        }
        let lull = &mut self.cloud.lull;
        if self.cloud.homes.len() < lull.fewest_machines {
            (lull.since, lull.fewest_machines) = (self.now, self.cloud.homes.len());
        }
        let end = lull.since + lull.time_to_shrink;
        if self.engine.waiting().next().is_some() { end.max(lull.since + PATIENCE) } else { end }
    }
}
