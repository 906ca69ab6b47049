use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use windlass_core::object::Name;

use super::{Claim, Meta, PodGroupSpec, PodTemplate};

wire! {
    /// A Deployment, ReplicaSet, StatefulSet, DaemonSet or Job, as a source of pods.
    pub struct PodSource {
        pub metadata: Meta,
        pub spec: PodSourceSpec,
    }

    pub struct PodSourceSpec {
        pub replicas: Option<u32>,
        pub selector: Option<LabelSelector>,
        pub template: PodTemplate,
        pub volume_claim_templates: Vec<Claim>,
        pub pod_management_policy: String,
        pub ordinals: Ordinals,
    }

    pub struct Ordinals {
        pub start: u32,
    }

    /// The native Workload, from whose templates controllers make PodGroups.
    pub struct NativeWorkload {
        pub metadata: Meta,
        pub spec: NativeWorkloadSpec,
    }

    pub struct NativeWorkloadSpec {
        pub controller_ref: ControllerReference,
        pub pod_group_templates: Vec<PodGroupSpec>,
    }

    pub struct ControllerReference {
        pub api_group: Name,
        pub kind: Name,
        pub name: Name,
    }
}
