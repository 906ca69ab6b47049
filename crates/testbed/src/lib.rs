//! A real control plane on loopback, for tests and benchmarks.
//!
//! ```no_run
//! use windlass_testbed::{ControlPlane, Windlass, objects::*};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let plane = ControlPlane::start().await?;
//! plane.create([node("n0", 8)]).await?;
//! plane.create(gang("train", 8, 1)).await?;
//! let _windlass = Windlass::run("target/debug/windlass", &plane, &[])?;
//! plane.wait_bound("train-", 8).await?;
//! # Ok(())
//! # }
//! ```
//!
//! This crate depends on no other Windlass crate, so a bug cannot hide by being on both sides of a
//! test.

mod account;
pub mod checker;
mod cluster;
mod control_plane;
pub mod devices;
pub mod install;
mod kubeconfig;
mod kubelets;
pub mod machines;
pub mod metrics;
mod moto;
pub mod objects;
mod pod_ext;
mod process;
mod scripted;
mod site;
mod windlass;

pub use cluster::{Cluster, until};
pub use control_plane::{ControlPlane, Options, Stored};
pub use kubeconfig::connect;
pub use kubelets::Kubelets;
pub use moto::Moto;
pub use pod_ext::PodExt;
pub use process::Process;
pub use scripted::{Fault, Hold, Request, Scripted};
pub use site::Site;
pub use windlass::Windlass;
