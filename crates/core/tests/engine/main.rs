//! The engine's behaviour, through events and actions alone.

mod buying;
mod chaos;
mod cloud;
mod devices;
mod exactness;
mod failures;
mod gangs;
mod health;
mod invariants;
mod memory;
mod overlaps;
mod placement;
mod preemption;
mod queues;
mod releasing;
mod removal;
mod repair;
mod resizing;
mod roles;
mod spot;
mod tenants;
mod world;
