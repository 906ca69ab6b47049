//! Pod sizes: what to recommend for a VerticalPodAutoscaler, and which pods to change.
//!
//! A driver keeps one [`Sizer`] for each object and shows it the workload's pods about once a
//! minute. The [`Resizing`] that comes back goes to the engine, which knows where there is room.
//!
//! There are two estimates. The *steady* one has to last a pod's life: it is the published
//! recommendation, and what new pods get. The *close* one follows use, and is for running pods that
//! can be corrected in place within a minute.

mod histogram;
mod history;
mod policy;
mod recent;
mod size;
mod sizer;
#[cfg(test)]
mod tests;
mod updates;
mod view;

pub use histogram::{Histogram, StoredHistogram};
pub use history::History;
pub use policy::{ContainerPolicy, EvictionRequirement, Limits, Mode, Policy, Range};
pub use recent::Recent;
pub use size::{Band, Pair, Resource, Size};
pub use sizer::{Learned, Recommendation, Rules, Shortage, Sizer, Verdict};
pub use updates::{InPlace, Obstacle, Resizing, Wish};
pub use view::{ContainerView, OutOfMemory, PodState, PodView, Progress, Sample, Situation};

use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
