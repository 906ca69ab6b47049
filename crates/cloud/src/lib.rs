//! The back ends of node groups, behind one interface, and the clouds' reclaim notices.
//!
//! A [`Target`] names a group of machines. Where its API is and who we are comes from [`Access`]
//! alone, so a NodeGroup cannot send credentials elsewhere.

#![cfg_attr(
    not(all(feature = "aws", feature = "azure", feature = "external-grpc", feature = "gce")),
    allow(unused, reason = "each back end uses its own part of what they share")
)]

mod access;
#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "contract")]
pub mod contract;
mod diagnosis;
#[cfg(feature = "gce")]
mod gce;
#[cfg(feature = "external-grpc")]
mod grpc;
#[cfg(feature = "identity")]
mod identity;
pub mod metadata;
mod paced;
mod provider;
mod target;
mod template;
mod web;

pub use access::Access;
#[cfg(feature = "aws")]
pub use aws::{Interruption, Message, Queue};
pub use diagnosis::diagnose;
pub use paced::Paced;
pub use provider::{Error, Provider, Reply, fault};
pub use target::{AutoScalingGroup, InstanceGroup, ScaleSet, Target};
