//! The model of a cluster and every decision made on it.
//!
//! There is no I/O, clock or Kubernetes type here. A driver feeds [`Event`]s to an [`Engine`],
//! calls [`Engine::poll`] with the time, carries out the [`Action`]s and reports each
//! [`Outcome`]. The same input gives the same actions.

mod answers;
mod counts;
pub mod devices;
mod engine;
mod intern;
mod model;
mod nodes;
pub mod object;
mod placement;
mod preemption;
mod protocol;
mod queues;
mod reason;
pub mod replicas;
pub mod sizing;
mod time;

pub use answers::*;
pub use engine::{Autoscaling, Engine, Settings};
pub use engine::{GangOverview, NodeOverview, Overview, WaitOverview};
pub use placement::{Compute, Packing, Scorer, Site};
pub use protocol::*;
pub use queues::{Ceiling, Excess, QueueWait};
pub use reason::*;
pub use time::Time;
