//! The live driver: it watches a cluster, feeds one engine thread and carries out its actions.
//! It decides nothing.
//!
//! [`run`] checks access, then serves one *term* each time it holds the Lease. A term owns an
//! engine, its watches and its writes, and nothing of it survives into the next.

mod actions;
mod cleanup;
mod connection;
mod context;
mod decisions;
mod discovery;
mod election;
mod engine_thread;
mod error;
mod fence;
mod list;
mod mirror;
mod monitor;
mod node_agent;
mod nodes;
mod parting;
mod permissions;
mod pod_index;
mod read;
mod rehearsal;
pub mod replicas;
mod resource;
mod resource_metrics;
mod run;
mod server;
mod sizing;
mod snapshot;
mod term;
mod trouble;
mod watch;

pub use cleanup::{Cleaned, Removal, clean_up};
pub use connection::Connection;
pub use decisions::{Decision, Deed};
pub use election::Election;
pub use error::Error;
pub use monitor::{Activity, Monitor, Role};
pub use node_agent::run_node_agent;
pub use permissions::Permission;
pub use read::{read_cluster, read_sources};
pub use run::{Controller, Options, run};
pub use sizing::{Sizing, Webhook};
pub use snapshot::{read_documents, read_snapshot};
pub use windlass_api::wire::is_object_name;
pub use windlass_cloud::metadata::{Cloud, Metadata};
