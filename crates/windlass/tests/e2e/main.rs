//! The built binary against a real control plane, or a scripted one for the types that it lacks.

pub mod support;
