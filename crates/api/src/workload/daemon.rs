//! DaemonSets, as what a new node must have room for.

use windlass_core::Time;
use windlass_core::object::{DaemonSet, Selector};

use super::{Controller, Slot, Workload};
use crate::manifest::requests_from_limits;
use crate::{Translator, wire};

impl Workload {
    pub fn daemon_set(&self) -> Option<DaemonSet> {
        (self.controller == Controller::DaemonSet).then(|| self.overhead())
    }

    fn overhead(&self) -> DaemonSet {
        let pod = self.stamp(Slot::default(), Time::default(), &Translator::default()).pod;
        DaemonSet { key: self.metadata.key(), shape: pod.shape }
    }
}

/// Of a stored DaemonSet, whose template has not had the defaults that its pods get.
pub(crate) fn daemon_set(set: &wire::PodSource) -> DaemonSet {
    let (metadata, mut template) = (set.metadata.clone(), set.spec.template.clone());
    requests_from_limits(&mut template.spec, None);
    let (controller, selector) = (Controller::DaemonSet, Selector::nothing());
    Workload { metadata, template, controller, selector }.overhead()
}
