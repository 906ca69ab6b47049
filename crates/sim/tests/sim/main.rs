//! Manifests and a scenario go in; figures and placements come out.

mod controllers;
mod devices;
mod fuzz;
mod gangs;
mod input;
mod node_groups;
mod properties;
mod replicas;
mod sizing;
mod support;
