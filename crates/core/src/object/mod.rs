//! What the engine is told about a cluster: plain values, already validated and defaulted.

mod claim;
mod device;
mod group;
mod health;
mod labels;
mod machine;
mod node;
mod node_group;
mod pod;
mod queue;
mod resources;
mod selector_index;
mod storage;

use std::fmt;
use std::sync::Arc;

pub use claim::*;
pub use device::*;
pub use group::*;
pub use health::*;
pub use labels::*;
pub use machine::*;
pub use node::*;
pub use node_group::*;
pub use pod::*;
pub use queue::*;
pub use resources::*;
pub use selector_index::*;
pub use storage::*;

pub type Name = Arc<str>;

/// Identifies an object within its kind. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn global(name: impl Into<Name>) -> Self {
        Self { namespace: Name::default(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.name)
    }
}

/// One per watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Node,
    Pod,
    Namespace,
    Group(GroupKind),
    Queue,
    DisruptionBudget,
    VolumeClaim,
    Volume,
    StorageClass,
    StorageCapacity,
    CsiDriver,
    CsiNode,
    VolumeAttachment,
    DeviceSlice,
    DeviceClass,
    DeviceTaintRule,
    DeviceClaim,
    NodeGroup,
    NodePolicy,
    DaemonSet,
}

impl Kind {
    pub fn is_about_node_groups(self) -> bool {
        matches!(self, Self::NodeGroup | Self::NodePolicy | Self::DaemonSet)
    }

    pub fn is_about_devices(self) -> bool {
        matches!(
            self,
            Self::DeviceSlice | Self::DeviceClass | Self::DeviceTaintRule | Self::DeviceClaim
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Node(Node),
    Pod(Box<Pod>),
    Namespace(Namespace),
    Group(Group),
    Queue(Queue),
    DisruptionBudget(DisruptionBudget),
    VolumeClaim(VolumeClaim),
    Volume(Volume),
    StorageClass(StorageClass),
    StorageCapacity(StorageCapacity),
    CsiDriver(CsiDriver),
    CsiNode(CsiNode),
    VolumeAttachment(VolumeAttachment),
    DeviceSlice(DeviceSlice),
    DeviceClass(DeviceClass),
    DeviceTaintRule(DeviceTaintRule),
    DeviceClaim(Box<DeviceClaim>),
    NodeGroup(Box<NodeGroup>),
    NodePolicy(NodePolicy),
    DaemonSet(Box<DaemonSet>),
}

impl Object {
    pub fn identity(&self) -> (Kind, Key) {
        let global = |name: &Name| Key::global(name.clone());
        match self {
            Self::Node(node) => (Kind::Node, global(&node.name)),
            Self::Pod(pod) => (Kind::Pod, pod.key.clone()),
            Self::Namespace(namespace) => (Kind::Namespace, global(&namespace.name)),
            Self::Group(group) => (Kind::Group(group.kind), group.key.clone()),
            Self::Queue(queue) => (Kind::Queue, global(&queue.name)),
            Self::DisruptionBudget(budget) => (Kind::DisruptionBudget, budget.key.clone()),
            Self::VolumeClaim(claim) => (Kind::VolumeClaim, claim.key.clone()),
            Self::Volume(volume) => (Kind::Volume, global(&volume.name)),
            Self::StorageClass(class) => (Kind::StorageClass, global(&class.name)),
            Self::StorageCapacity(capacity) => (Kind::StorageCapacity, capacity.key.clone()),
            Self::CsiDriver(driver) => (Kind::CsiDriver, global(&driver.name)),
            Self::CsiNode(node) => (Kind::CsiNode, global(&node.name)),
            Self::VolumeAttachment(link) => (Kind::VolumeAttachment, global(&link.name)),
            Self::DeviceSlice(slice) => (Kind::DeviceSlice, global(&slice.name)),
            Self::DeviceClass(class) => (Kind::DeviceClass, global(&class.name)),
            Self::DeviceTaintRule(rule) => (Kind::DeviceTaintRule, global(&rule.name)),
            Self::DeviceClaim(claim) => (Kind::DeviceClaim, claim.key.clone()),
            Self::NodeGroup(group) => (Kind::NodeGroup, global(&group.name)),
            Self::NodePolicy(policy) => (Kind::NodePolicy, global(&policy.name)),
            Self::DaemonSet(set) => (Kind::DaemonSet, set.key.clone()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub name: Name,
    pub labels: Labels,
}
