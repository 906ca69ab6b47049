//! What a sizer is shown of its workload.

use std::time::Duration;

use super::{Limits, Pair, Policy, Size};
use crate::object::Name;
use crate::{Reference, Time};

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub policy: &'a Policy,
    pub limits: &'a Limits,
    pub pods: &'a [PodView],
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodView {
    pub pod: Reference,
    pub version: Name,
    pub started: Time,
    pub state: PodState,
    pub progress: Progress,
    pub containers: Vec<ContainerView>,
    /// These are not resized, but they count towards the pod's QoS class.
    pub init_containers: Vec<Size>,
}

impl PodView {
    pub fn sizes(&self) -> impl Iterator<Item = &Size> + Clone {
        self.containers.iter().map(|container| &container.size)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    Pending,
    Unready,
    Ready,
    Terminating,
    /// It still tells whether it ran out of memory.
    Ended,
}

/// What the kubelet says of the last resize.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Done, deferred, or not yet noticed.
    Other,
    Underway,
    Infeasible,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerView {
    pub name: Name,
    pub size: Size,
    /// The requests in effect, which trail the spec during a resize.
    pub applied: Pair<i64>,
    /// Its `resizePolicy` asks for a restart.
    pub restarts: Pair<bool>,
    pub sample: Option<Sample>,
    pub killed: Option<OutOfMemory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub at: Time,
    pub used: Pair<i64>,
}

/// How a container's last run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    pub at: Time,
    pub lived: Duration,
}
