//! The built binary against a real control plane, or a scripted one for the types that it lacks.

mod clouds;
mod devices;
mod gangs;
mod health;
mod inspect;
mod operate;
mod oracle;
mod placement;
mod plan;
mod run;
mod simulate;
pub mod support;
