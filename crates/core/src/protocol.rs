//! What passes between the engine and a driver.

use std::fmt;
use std::sync::Arc;

use crate::object::{
    Allocation, Consumer, Departure, DeviceClaim, DeviceId, Expectation, Fault, Group, GroupKind,
    Key, Kind, Marks, Name, NodeCharges, NodeGroupStatus, Object, Order, Quarantine, QueueStatus,
    Stock,
};
use crate::{Time, Wait};

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every event is the large one")]
pub enum Event {
    /// The object was added or changed. Events of one kind come in the order of its watch.
    Applied(Object),
    Deleted(Kind, Key),
    /// Nothing is decided or written until every started list has finished.
    ListStarted(Kind),
    /// Objects of this kind that were not applied since the list started are dropped.
    ListFinished(Kind),
    /// Judged at the next poll, and then forgotten.
    Resize(crate::sizing::Resizing),
    /// Every action gets exactly one.
    Finished(ActionId, Outcome),
    /// What a group's provider has, or why it cannot be read. Sent when the group appears and
    /// whenever that changes. A look that began before a call ended comes before its outcome.
    Stocked(Name, Result<Stock, Fault>),
    Expect(Expectation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ActionId(pub u64);

/// With the UID that writes must name, so that they never reach a namesake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub key: Key,
    pub uid: Name,
}

/// The engine limits how many are in flight and puts bindings first, so a driver starts each at
/// once. The engine also does the retrying.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// `marks` and `queue` go on the Binding as annotations. A pod that turns out to be bound is
    /// `Done`.
    Bind {
        pod: Reference,
        node: Name,
        marks: Marks,
        queue: Option<Name>,
    },
    /// Set the `claimRef` of a volume that is still at `version`.
    ClaimVolume {
        volume: Name,
        version: Name,
        claim: Reference,
    },
    /// Set the selected-node annotation of a claim that is still at `version`.
    ProvisionVolume {
        claim: Reference,
        version: Name,
        node: Name,
    },
    /// Set `DisruptionTarget`, remove the pod as `cause` says, and write an Event. `beneficiary`
    /// names a gang, pod or queue that the victim's owner may not know of, so it is never written.
    Evict {
        pod: Reference,
        beneficiary: Key,
        cause: Eviction,
    },
    /// Set these containers' resources through `resize`, on a pod that is still at `version`.
    Resize {
        pod: Reference,
        version: Name,
        containers: Vec<(Name, crate::sizing::Size)>,
    },
    /// Annotate a bound member.
    Mark {
        pod: Reference,
        marks: Marks,
    },
    /// Read a group from the API server itself, because its watch may lag behind the pods'.
    ReadGroup {
        kind: GroupKind,
        key: Key,
    },
    /// Set `PodScheduled=False` on a pod that is still at `version`, set or clear its nomination
    /// and, if that worked, write one `FailedScheduling` Event. `first` is false if the condition
    /// is being rewritten.
    ReportWait {
        pod: Reference,
        version: Name,
        wait: Arc<Wait>,
        first: bool,
        nominated: Option<Name>,
    },
    /// Set a native or composite group's `…InitiallyScheduled`: true if there is no `wait`.
    ReportGroup {
        kind: GroupKind,
        group: Reference,
        wait: Option<Arc<Wait>>,
    },
    /// Set `DisruptionTarget` on a native or composite group that is preempted whole.
    ReportDisruption {
        kind: GroupKind,
        group: Reference,
    },
    /// Let the group's controller create its pods.
    Admit {
        kind: GroupKind,
        group: Reference,
    },
    ReportQueue {
        queue: Reference,
        status: QueueStatus,
    },
    WriteClaim(ClaimWrite),
    Nodes(NodeAction),
    /// Set the pod's `nodeAllocatableResourceClaimStatuses`, from each claim's name and charges.
    DescribeDevices {
        pod: Reference,
        claims: Vec<(Name, NodeCharges)>,
    },
    /// Make the changes to a Node's record that lead `from` one state `to` the other.
    RecordHealth {
        node: Name,
        from: Box<Quarantine>,
        to: Box<Quarantine>,
    },
    /// Write an Event on a pod.
    Notify {
        pod: Reference,
        notice: Notice,
    },
}

/// These take no place in the window, so a slow provider delays nothing else.
#[derive(Clone, Debug, PartialEq)]
pub enum NodeAction {
    /// Replace the status of a group that is still at `version`. The answer is
    /// [`Outcome::Stored`]. Every order is stored this way before it is placed.
    Record { group: Reference, version: Name, status: Box<NodeGroupStatus> },
    /// At most one per group is in flight. The answer is `Done`, `Uncertain` or `Failed`.
    Call { group: Name, call: ProviderCall },
    /// Set or remove the [`crate::object::LEAVING_TAINT`], with effect `NoSchedule`.
    Taint { node: Reference, leaving: Option<Departure> },
    /// Set the pod's `reclaim-at` annotation.
    Warn { pod: Reference, reclaim_at: Time },
    /// Delete a pod that a node shutdown left Failed.
    Sweep { pod: Reference },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProviderCall {
    Grow(Order),
    /// By their ids. The size falls by as many, and no other machine may go.
    Remove(Vec<Name>),
    /// Lower the size to this, as far as that gives up only what has no machine.
    Cancel {
        size: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// For a pod of higher priority in its queue.
    Preemption,
    /// For a queue that is below its quota or fair share.
    Reclaim,
    Move,
    Release,
    Drain,
    Resize,
    /// One of its devices is.
    Unhealthy,
    /// A deposed leader's late write has left it where it cannot start, or should not.
    Overlap,
    /// Its node is being released or replaced.
    Consolidation,
    /// Its node is being taken back, and there is still time to respect disruption budgets.
    Evacuation,
    /// Its node is being taken back now.
    Interruption,
}

impl Eviction {
    /// Such a pod is deleted. All others go through the Eviction API, which enforces budgets.
    pub fn overrides_budgets(self) -> bool {
        self.is_preemption() || self == Self::Interruption
    }

    /// Such a pod was chosen to spare disruption budgets where possible.
    pub fn is_preemption(self) -> bool {
        matches!(self, Self::Preemption | Self::Reclaim)
    }
}

impl fmt::Display for Eviction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Preemption => "Preempted for work of a higher priority",
            Self::Reclaim => "Preempted to return borrowed resources to another queue",
            Self::Move => "Moved so that waiting work fits; room is held for its successor",
            Self::Release => {
                "Released: its gang has stayed below its minimum, and other work needs the room"
            }
            Self::Resize => "Evicted so that its successor gets the recommended size",
            Self::Unhealthy => "Evicted because one of its devices is unhealthy",
            Self::Overlap => {
                "Evicted before it started: a former leader's late write left it out of place"
            }
            Self::Drain => "Evicted because its queue is being drained",
            Self::Consolidation => "Evicted because its node is being released or replaced",
            Self::Evacuation | Self::Interruption => "Evicted because its node is being reclaimed",
        })
    }
}

/// A write to a device claim that is still at `version`. Whether it took effect or the claim had
/// moved on, the answer is [`Outcome::Claim`].
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimWrite {
    /// Add the finalizer.
    Protect { claim: Reference, version: Name },
    /// Change nothing that matters, so that a predecessor's write for this version fails.
    Adopt { claim: Reference, version: Name },
    /// Add consumers and, in the same write, any allocation.
    Reserve {
        claim: Reference,
        version: Name,
        allocation: Option<Arc<Allocation>>,
        consumers: Vec<Consumer>,
    },
    /// Remove consumers and, if so told, the allocation.
    Release { claim: Reference, version: Name, consumers: Vec<Consumer>, deallocate: bool },
    /// Make the claim for a pod's extended resources, each given with its class, and name it in
    /// the pod's status.
    Create { claim: Key, pod: Reference, classes: Vec<(Name, Name)> },
    /// Remove such a claim. If that works, the answer is [`Outcome::Gone`].
    Delete { claim: Reference, version: Name },
}

impl ClaimWrite {
    pub fn key(&self) -> &Key {
        match self {
            Self::Protect { claim, .. }
            | Self::Adopt { claim, .. }
            | Self::Reserve { claim, .. }
            | Self::Release { claim, .. }
            | Self::Delete { claim, .. } => &claim.key,
            Self::Create { claim, .. } => claim,
        }
    }

    /// `None` if the claim does not exist yet.
    pub fn target(&self) -> Option<(&Reference, &Name)> {
        match self {
            Self::Protect { claim, version }
            | Self::Adopt { claim, version }
            | Self::Reserve { claim, version, .. }
            | Self::Release { claim, version, .. }
            | Self::Delete { claim, version } => Some((claim, version)),
            Self::Create { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The object no longer exists, or has another UID.
    Gone,
    /// The object is no longer at the version that the action names.
    Stale,
    /// The write certainly did not happen, and would be refused again for now.
    Refused(Name),
    /// Throttled, or failed in a way that may have taken effect or still may.
    Uncertain(Name),
    /// The answer to [`Action::ReadGroup`], unless the group is `Gone`.
    Read(Box<Group>),
    /// The claim as it is after an [`Action::WriteClaim`].
    Claim(Box<DeviceClaim>),
    /// The object's new version, after a [`NodeAction::Record`].
    Stored(Name),
    /// A provider has turned a call down.
    Failed(Fault),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Notice {
    NotResized(crate::sizing::Obstacle),
    Scheduled {
        node: Name,
    },
    /// The gang has been short for the whole grace period.
    BelowMinimum {
        gang: Key,
        present: u32,
        min_count: u32,
    },
    /// Someone else bound this pod of ours to a node that had no room for it.
    Overcommitted {
        node: Name,
        resource: Name,
    },
    /// A late binding has put it apart from its gang, and it may not be removed.
    OutsideTopology {
        level: Name,
    },
    /// A late write has left it bound without this device claim, and it may not be removed.
    ClaimLost {
        claim: Name,
    },
    /// One of its devices is quarantined, and the pod is not ours to evict or would be lost.
    DeviceUnhealthy {
        device: DeviceId,
    },
    /// Another scheduler has given one of this bound pod's devices to a second claim.
    DeviceOverlap {
        device: DeviceId,
    },
}

impl Notice {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Scheduled { .. } => "Scheduled",
            Self::NotResized(_) => "NotResized",
            Self::BelowMinimum { .. } => "GangBelowMinimum",
            Self::Overcommitted { .. } => "NodeOvercommitted",
            Self::OutsideTopology { .. } => "OutsideTopology",
            Self::ClaimLost { .. } => "DeviceClaimLost",
            Self::DeviceUnhealthy { .. } => "DeviceUnhealthy",
            Self::DeviceOverlap { .. } => "DeviceAllocatedTwice",
        }
    }

    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::Scheduled { .. })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotResized(obstacle) => write!(f, "Not resized: {obstacle}"),
            Self::Scheduled { node } => write!(f, "Assigned to {node}"),
            Self::BelowMinimum { gang, present, min_count } => {
                write!(f, "Gang {gang} holds resources with {present} of its {min_count} members")
            }
            Self::DeviceUnhealthy { device } => write!(
                f,
                "Device {device} is unhealthy and quarantined; Windlass may not evict this pod"
            ),
            Self::OutsideTopology { level } => {
                write!(f, "Bound in another {level} than the rest of its gang; replace this pod")
            }
            Self::ClaimLost { claim } => {
                write!(f, "Claim {claim} holds no devices for it on its node; replace this pod")
            }
            Self::DeviceOverlap { device } => {
                write!(f, "More of device {device} is allocated than exists")
            }
            Self::Overcommitted { node, resource } => {
                write!(f, "Bound to {node}, which has too little {resource} for all its pods")
            }
        }
    }
}
