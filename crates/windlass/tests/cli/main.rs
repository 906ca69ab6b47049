//! The built binary on files, with no cluster.

mod check;
mod declared;
mod devices;
mod generated;
mod health;
mod import;
mod inferred;
mod inspect;
mod local_disks;
mod newcomer;
mod node_groups;
mod outcome;
mod plan;
mod queues;
mod safety;
mod simulate;
mod support;
mod worked;
