//! The live driver: it watches a cluster, feeds one engine thread and carries out its actions.
//! It decides nothing.
//!
//! [`run`] checks access, then serves one *term* each time it holds the Lease. A term owns an
//! engine, its watches and its writes, and nothing of it survives into the next.

mod actions;
mod connection;
mod discovery;
mod election;
mod engine_thread;
mod error;
mod fence;
mod list;
mod permissions;
mod read;
mod resource;
mod run;
mod server;
mod term;
mod trouble;
mod watch;

pub use connection::Connection;
pub use election::Election;
pub use error::Error;
pub use permissions::Permission;
pub use read::{read_cluster, read_sources};
pub use resource::is_object_name;
pub use run::{Options, run};
