//! The only translation from Kubernetes objects to the model, used by both drivers.
//!
//! JSON is decoded into the slim types of [`wire`], which [`translate`] turns into the engine's
//! objects. [`KINDS`] ties the two together for every kind that the engine is told about.

#[macro_use]
pub mod wire;

pub mod crd;
pub mod devices;
pub mod formats;
mod ignored_keys;
pub mod import;
pub mod keys;
mod kinds;
pub mod manifest;
mod quantity;
pub mod sizing;
pub mod snapshot;
mod store;
mod time;
pub mod translate;
pub mod workload;

pub use ignored_keys::{IgnoredKey, ignored_keys};
pub use kinds::{Decoded, KINDS, KindInfo, Malformed};
pub use quantity::{Quantity, QuantityError};
pub use store::{Store, mark_leaving};
pub use time::{parse_duration, time_of};
pub use translate::Translator;
