//! Manifests and a scenario go in; figures and placements come out.

mod controllers;
mod gangs;
mod input;
mod properties;
mod support;
