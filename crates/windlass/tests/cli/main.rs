//! The built binary on files, with no cluster.

mod health;
mod inspect;
mod plan;
mod simulate;
mod support;
