use super::{Key, Labels, Name, NodeSelector, Selector};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodVolume {
    /// `ephemeral` claims are named `<pod>-<volume>` and must belong to the pod.
    Claim { name: Name, ephemeral: bool },
    /// An inline GCE, EBS, Azure, Cinder, iSCSI or RBD disk.
    Disk { disk: Attachable, sharing: DiskSharing },
}

/// Whether pods on one node may use the same inline disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DiskSharing {
    Shared,
    Exclusive,
}

/// A volume as attach limits count it. In-tree kinds carry the CSI driver that replaced them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attachable {
    pub driver: Name,
    pub handle: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessModes {
    pub read_write_once: bool,
    pub read_only_many: bool,
    pub read_write_many: bool,
    pub read_write_once_pod: bool,
}

impl AccessModes {
    pub fn covers(self, wanted: Self) -> bool {
        self.read_write_once >= wanted.read_write_once
            && self.read_only_many >= wanted.read_only_many
            && self.read_write_many >= wanted.read_write_many
            && self.read_write_once_pod >= wanted.read_write_once_pod
    }
}

/// What a claim asks for and a volume offers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeTraits {
    /// Empty for none.
    pub class: Name,
    pub attributes_class: Name,
    pub bytes: i64,
    pub modes: AccessModes,
    pub block: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeClaim {
    pub key: Key,
    pub uid: Name,
    pub version: Name,
    pub traits: VolumeTraits,
    pub selector: Selector,
    /// `spec.volumeName`.
    pub volume: Option<Name>,
    /// The volume controller has set `pv.kubernetes.io/bind-completed`.
    pub bind_completed: bool,
    pub lost: bool,
    pub deleting: bool,
    pub selected_node: Option<Name>,
    /// Its controller's UID.
    pub owner: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub name: Name,
    pub version: Name,
    pub labels: Labels,
    pub traits: VolumeTraits,
    /// Phase `Available`, and not being deleted.
    pub available: bool,
    /// `claimRef`, with its UID if it has one.
    pub claim: Option<(Key, Option<Name>)>,
    pub affinity: NodeSelector,
    /// Its zone and region labels, as the nodes that they allow.
    pub zones: NodeSelector,
    /// A `local` or `hostPath` volume, whose data goes with its node.
    pub is_local: bool,
    pub attachable: Option<Attachable>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageClass {
    pub name: Name,
    pub waits_for_consumer: bool,
    /// The CSI driver, or `None` for `kubernetes.io/no-provisioner`.
    pub provisioner: Option<Name>,
    pub allowed_topologies: NodeSelector,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageCapacity {
    pub key: Key,
    pub class: Name,
    pub nodes: Selector,
    /// `maximumVolumeSize`, else `capacity`.
    pub largest_volume: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsiDriver {
    pub name: Name,
    pub publishes_capacity: bool,
    /// `preventPodSchedulingIfMissing`.
    pub required_on_node: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsiNode {
    pub name: Name,
    /// Each installed driver, with its attach limit.
    pub drivers: Vec<(Name, Option<u32>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeAttachment {
    pub name: Name,
    pub node: Name,
    pub volume: Option<Name>,
}
