//! The only translation from Kubernetes objects to the model, used by both drivers.
//!
//! JSON is decoded into the slim types of [`wire`], which [`translate`] turns into the engine's
//! objects. [`KINDS`] ties the two together for every kind that the engine is told about.

#[macro_use]
pub mod wire;

pub mod crd;
pub mod devices;
mod duration;
pub mod formats;
pub mod import;
pub mod keys;
mod kinds;
pub mod manifest;
mod quantity;
pub mod sizing;
pub mod snapshot;
mod store;
pub mod translate;
pub mod workload;

pub use duration::parse_duration;
pub use kinds::{Decoded, KINDS, KindInfo, Malformed};
pub use quantity::{Quantity, QuantityError};
pub use store::{Store, mark_leaving};
pub use translate::Translator;
