//! The engine's behaviour, through events and actions alone.

mod devices;
mod exactness;
mod failures;
mod gangs;
mod health;
mod placement;
mod preemption;
mod queues;
mod repair;
mod roles;
mod world;
