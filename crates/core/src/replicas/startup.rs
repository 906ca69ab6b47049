//! How long a replica takes from its creation to being ready, any wait for a node included.

use std::time::Duration;

use super::Replica;
use crate::Time;

/// A pod that takes longer is stuck, or has turned ready for a second time.
pub(super) const LONGEST_START: Duration = Duration::from_secs(3600);
const UNMEASURED: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default)]
pub(super) struct Startups {
    /// The latest ones in seconds, newest first; 0 where there is none yet.
    seconds: [f32; 16],
    /// Pods that were ready by then have been counted.
    counted: Time,
    lead: Option<Duration>,
}

impl Startups {
    pub fn lead(&self) -> Duration {
        self.lead.unwrap_or(UNMEASURED)
    }

    pub fn observe(&mut self, pods: &[Replica]) {
        let counted = self.counted;
        for pod in pods {
            let Some(ready) = pod.readiness.filter(|it| it.ready && it.since > counted) else {
                continue;
            };
            self.counted = self.counted.max(ready.since);
            let took = ready.since.since(pod.created);
            if took <= LONGEST_START {
                self.seconds.rotate_right(1);
                self.seconds[0] = took.as_secs_f32().max(1.0);
            }
        }
        if self.counted != counted {
            self.estimate();
        }
    }

    /// The upper quartile, since only some starts wait for a node and those are the ones to fear.
    pub fn estimate(&mut self) {
        let mut sorted = self.seconds;
        sorted.sort_by(|a, b| b.total_cmp(a));
        let known = sorted.partition_point(|seconds| *seconds > 0.0);
        let quartile = Duration::from_secs(sorted[known / 4] as u64).min(LONGEST_START);
        self.lead = (known > 0).then_some(quartile);
    }

    pub fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        self.seconds.iter_mut()
    }
}
