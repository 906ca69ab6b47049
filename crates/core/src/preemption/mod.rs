//! Finds the cheapest pods whose going lets a request fit. Preempting, reclaiming, moving,
//! releasing and waiting differ only in who may go and at what price.

mod offers;
mod planner;

use smallvec::SmallVec;

use crate::model::{Cluster, OccupantId, Trial};
use crate::placement::Placement;

pub use planner::{Planner, Vacating};

/// Compared field by field; lower is given up first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Price {
    pub budgets_broken: u32,
    /// The highest among the pods: their priority or, when waiting, the time that they end.
    pub rank: i64,
    /// Whether it ends a job, rather than trimming one.
    pub is_fatal: bool,
    /// Work lost, with [`Self::GPU_SECOND`] for each GPU-second.
    pub loss: u64,
}

impl Price {
    pub const GPU_SECOND: f64 = 100.0;
    /// Of a pod that is leaving anyway.
    pub const NOTHING: Self = Self { budgets_broken: 0, rank: i64::MIN, is_fatal: false, loss: 0 };

    pub fn and(self, other: Self) -> Self {
        Self {
            budgets_broken: self.budgets_broken + other.budgets_broken,
            rank: self.rank.max(other.rank),
            is_fatal: self.is_fatal || other.is_fatal,
            loss: self.loss.saturating_add(other.loss),
        }
    }

    fn scaled(self, share: f64) -> Self {
        Self { loss: (self.loss as f64 * share.min(1.0)) as u64, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Quote {
    pub price: Price,
    /// How many pods, like this one, the price pays for.
    pub pods: u32,
}

/// Pods that go together or not at all.
#[derive(Clone, Debug)]
pub struct Sacrifice {
    pub occupants: SmallVec<OccupantId, 2>,
    pub quote: Quote,
}

/// Who may go. Prices and permissions can depend on what has been taken so far.
pub trait Candidates {
    /// `None` if the occupant must stay, or is taken already.
    fn quote(&mut self, occupant: OccupantId) -> Option<Quote>;

    fn take(&mut self, occupant: OccupantId) -> Option<Sacrifice>;

    /// Takes again, without asking, what was given back.
    fn retake(&mut self, sacrifice: &Sacrifice);

    fn give_back(&mut self, sacrifice: &Sacrifice);

    /// Pods that have become cheaper because of a sacrifice.
    fn cheapened_by(&self, sacrifice: &Sacrifice) -> Vec<OccupantId>;

    /// How far the request is over its queue's limits. It cannot start until this is zero.
    fn excess(&self) -> f64;

    /// Whether the limits admit what these placements would really be charged.
    fn admits(&self, cluster: &Cluster, placements: &[Placement]) -> bool;
}

fn lift(trial: &mut Trial, sacrifice: &Sacrifice) {
    sacrifice.occupants.iter().for_each(|occupant| trial.lift(*occupant));
}
