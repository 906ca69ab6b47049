//! Node groups: what each has and is owed, what a new node of it looks like, and which new nodes
//! would start a request most cheaply.

mod appetite;
mod blueprint;
mod calls;
mod group;
mod shopping;

pub use blueprint::{Blueprint, learn_template};
pub use group::{Berth, GroupState, Sighting};
pub use shopping::{Basket, Offer, Shopping, Yields};
