//! Scalers, stepped against a played service.

mod inference;
mod predictive;
mod reactive;
mod service;
