use std::collections::{BTreeMap, BTreeSet};

use super::outbox::Task;
use super::{GangId, PodId, Unit};
use crate::Time;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Review(Unit),
    /// Of the stage that the unit's operation is in.
    Deadline(Unit),
    /// The gang's holds expire, and it can be released.
    Grace(GangId),
    HoldEnds(super::holds::Holder),
    /// This unit, or any line that is due, tries again to displace other work.
    Contest(Option<Unit>),
    /// Pods whose eviction was refused may be asked again.
    Respite,
    Drain,
    QueueStatus,
    Backoff(PodId),
    /// Something may have to be given back of this device claim.
    Claim(crate::object::Key),
    /// A pod on this node has yet to be evicted from an unhealthy device.
    Health(crate::object::Name),
    /// A resize that the watch never showed is given up.
    Resize(PodId),
    /// A late write may have put this pod out of place.
    Overlap(PodId),
    Resend(Task),
}

/// Each timer is set at most once, so an idle engine has none.
#[derive(Default)]
pub struct Timers {
    by_time: BTreeSet<(Time, Timer)>,
    times: BTreeMap<Timer, Time>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, time: Time) {
        self.cancel(&timer);
        self.times.insert(timer.clone(), time);
        self.by_time.insert((time, timer));
    }

    pub fn set_unless_pending(&mut self, timer: Timer, time: Time) {
        if !self.times.contains_key(&timer) {
            self.set(timer, time);
        }
    }

    pub fn cancel(&mut self, timer: &Timer) {
        if let Some((timer, time)) = self.times.remove_entry(timer) {
            self.by_time.remove(&(time, timer));
        }
    }

    pub fn next_where(&self, wanted: impl Fn(&Timer) -> bool) -> Option<Time> {
        self.by_time.iter().find(|(_, timer)| wanted(timer)).map(|(time, _)| *time)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        let (_, timer) = self.by_time.first().filter(|(time, _)| *time <= now)?.clone();
        self.cancel(&timer);
        Some(timer)
    }
}
