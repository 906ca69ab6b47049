//! The back ends of node groups, behind one interface.

#[cfg(feature = "contract")]
pub mod contract;
mod paced;
mod provider;

pub use paced::Paced;
pub use provider::{Error, Provider, Reply, fault};
