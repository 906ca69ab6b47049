//! The engine's behaviour, through events and actions alone.

mod exactness;
mod failures;
mod gangs;
mod placement;
mod repair;
mod world;
