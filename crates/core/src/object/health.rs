//! What kubelets say of devices, and what we keep of it.

use std::collections::BTreeSet;

use super::{DeviceId, Name};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Unhealthy,
    #[default]
    Unknown,
}

/// One device in a container's `allocatedResourcesStatus`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthReport {
    /// An entry of the pod's `resourceClaims`, or the claim for its extended resources.
    pub claim: Name,
    pub request: Option<Name>,
    /// `driver/pool/device`, or the device's first CDI name if it has any.
    pub resource: Name,
    pub health: Health,
}

/// The record on a Node of the devices that its pods have reported unhealthy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quarantine {
    pub devices: BTreeSet<DeviceId>,
    /// The reports that have been acted on, each with its pod's UID. They outlast an operator's
    /// clearing of the device, which an unchanged status therefore cannot undo.
    pub heard: BTreeSet<(Name, DeviceId)>,
}

impl Quarantine {
    /// These keep the record well within the 256 KiB that a Node has for annotations.
    pub const MOST_DEVICES: usize = 128;
    pub const MOST_HEARD: usize = 256;

    /// Makes the changes that lead from one record to the other.
    pub(crate) fn follow(&mut self, from: &Self, to: &Self) {
        fn follow<T: Ord + Clone>(set: &mut BTreeSet<T>, from: &BTreeSet<T>, to: &BTreeSet<T>) {
            set.retain(|item| !from.contains(item) || to.contains(item));
            set.extend(to.difference(from).cloned());
        }
        follow(&mut self.devices, &from.devices, &to.devices);
        follow(&mut self.heard, &from.heard, &to.heard);
    }
}
