//! The built binary on files, with no cluster.

mod plan;
mod simulate;
mod support;
