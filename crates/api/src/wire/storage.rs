use k8s_openapi::api::core::v1::{TopologySelectorTerm, VolumeNodeAffinity};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use windlass_core::object::Name;

use super::{Amounts, Meta, Requirements};
use crate::Quantity;

/// Declares a type with the sources that pods and PersistentVolumes have in common.
/// `serde(flatten)` would copy every skipped field and lose the line of an error.
macro_rules! with_disks {
    ($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        wire! {
            $(#[$attribute])*
            pub struct $name {
                $($fields)*
                pub aws_elastic_block_store: Option<Box<Disk>>,
                pub azure_disk: Option<Box<Disk>>,
                pub cinder: Option<Box<Disk>>,
                pub gce_persistent_disk: Option<Box<Disk>>,
                pub portworx_volume: Option<Box<Disk>>,
                pub vsphere_volume: Option<Box<Disk>>,
            }
        }

        impl $name {
            /// An in-tree source that a CSI driver has replaced, with that driver's name.
            pub fn migrated_disk(&self) -> Option<(&'static str, &Disk)> {
                let sources = [
                    &self.aws_elastic_block_store,
                    &self.azure_disk,
                    &self.cinder,
                    &self.gce_persistent_disk,
                    &self.portworx_volume,
                    &self.vsphere_volume,
                ];
                let mut sources = MIGRATED.into_iter().zip(sources);
                sources.find_map(|((_, driver), disk)| Some((driver, disk.as_deref()?)))
            }
        }
    };
}

pub(crate) const EBS_DRIVER: &str = "ebs.csi.aws.com";
pub(crate) const GCE_DRIVER: &str = "pd.csi.storage.gke.io";

/// In-tree provisioners and their CSI drivers, in the order of `migrated_disk`.
pub(crate) const MIGRATED: [(&str, &str); 7] = [
    ("kubernetes.io/aws-ebs", EBS_DRIVER),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/gce-pd", GCE_DRIVER),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    ("kubernetes.io/azure-file", "file.csi.azure.com"),
];

with_disks! {
    /// An entry of a pod's `volumes`.
    pub struct VolumeSource {
        pub name: String,
        pub persistent_volume_claim: Option<ClaimSource>,
        pub ephemeral: Option<Box<EphemeralSource>>,
        pub iscsi: Option<Box<Disk>>,
        pub rbd: Option<Box<Disk>>,
        pub host_path: Option<super::Present>,
        pub empty_dir: Option<Box<EmptyDir>>,
    }
}

wire! {
    pub struct EmptyDir {
        pub medium: String,
    }
}

with_disks! {
    pub struct VolumeSpec {
        pub storage_class_name: Name,
        pub volume_attributes_class_name: Name,
        pub capacity: Amounts,
        pub access_modes: Vec<AccessMode>,
        pub volume_mode: VolumeMode,
        pub claim_ref: Option<ClaimReference>,
        pub node_affinity: VolumeNodeAffinity,
        pub local: Option<super::Present>,
        pub host_path: Option<super::Present>,
        pub csi: Option<CsiSource>,
    }
}

wire! {
    pub struct ClaimSource {
        pub claim_name: Name,
    }

    pub struct EphemeralSource {
        pub volume_claim_template: Claim,
    }

    /// Any in-tree disk. Each kind has its own word for what identifies it.
    pub struct Disk {
        #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI", alias = "volumePath")]
        #[serde(alias = "iqn", alias = "image")]
        pub id: String,
        pub pool: Option<String>,
        pub read_only: bool,
    }

    pub struct CsiSource {
        pub driver: Name,
        pub volume_handle: Name,
    }

    pub struct Claim {
        pub metadata: Meta,
        pub spec: ClaimSpec,
        pub status: PhaseStatus,
    }

    pub struct ClaimSpec {
        /// Absent asks for the default class, and empty for none.
        pub storage_class_name: Option<Name>,
        pub volume_attributes_class_name: Name,
        pub resources: Requirements,
        pub access_modes: Vec<AccessMode>,
        pub volume_mode: VolumeMode,
        pub selector: Option<LabelSelector>,
        pub volume_name: Name,
    }

    pub struct PhaseStatus {
        pub phase: String,
    }

    pub struct Volume {
        pub metadata: Meta,
        pub spec: VolumeSpec,
        pub status: PhaseStatus,
    }

    pub struct ClaimReference {
        pub namespace: Name,
        pub name: Name,
        pub uid: Name,
    }

    pub struct StorageClass {
        pub metadata: Meta,
        pub provisioner: Name,
        pub volume_binding_mode: BindingMode,
        pub allowed_topologies: Vec<TopologySelectorTerm>,
    }

    pub struct StorageCapacity {
        pub metadata: Meta,
        pub storage_class_name: Name,
        pub node_topology: Option<LabelSelector>,
        pub capacity: Quantity,
        pub maximum_volume_size: Option<Quantity>,
    }

    pub struct CsiDriver {
        pub metadata: Meta,
        pub spec: CsiDriverSpec,
    }

    pub struct CsiDriverSpec {
        pub storage_capacity: bool,
        pub prevent_pod_scheduling_if_missing: bool,
    }

    pub struct CsiNode {
        pub metadata: Meta,
        pub spec: CsiNodeSpec,
    }

    pub struct CsiNodeSpec {
        pub drivers: Vec<InstalledDriver>,
    }

    pub struct InstalledDriver {
        pub name: Name,
        pub allocatable: AttachLimit,
    }

    pub struct AttachLimit {
        pub count: Option<u32>,
    }

    pub struct VolumeAttachment {
        pub metadata: Meta,
        pub spec: AttachmentSpec,
    }

    pub struct AttachmentSpec {
        pub node_name: Name,
        pub source: AttachmentSource,
    }

    pub struct AttachmentSource {
        pub persistent_volume_name: Option<Name>,
    }
}

impl Claim {
    /// A claim for `pod`, made from this template.
    pub fn instance(&self, name: impl Into<Name>, pod: &Meta) -> Self {
        let mut claim = self.clone();
        claim.metadata.name = name.into();
        claim.metadata.namespace = pod.namespace.clone();
        claim.metadata.default_uid("PersistentVolumeClaim");
        claim
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum AccessMode {
    ReadWriteOnce,
    ReadOnlyMany,
    ReadWriteMany,
    ReadWriteOncePod,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum VolumeMode {
    #[default]
    Filesystem,
    Block,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum BindingMode {
    #[default]
    Immediate,
    WaitForFirstConsumer,
}
