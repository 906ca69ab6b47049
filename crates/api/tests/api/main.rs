//! Translation, the manifest reader and workloads, through the crate's public surface.

mod defaults;
mod machines;
mod node_groups;
mod quantities;
mod reader;
mod requests;
mod safety;
mod scalers;
mod sizing;
mod snapshot;
mod support;
mod translation;
mod workloads;
