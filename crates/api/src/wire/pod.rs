use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Affinity, Toleration, TopologySpreadConstraint};
use windlass_core::object::Name;

use super::{Amounts, ChargedClaim, ClaimEntry, Condition, Meta, Named, Strings, VolumeSource};

wire! {
    pub struct Pod {
        pub metadata: Meta,
        pub spec: PodSpec,
        pub status: PodStatus,
    }

    pub struct PodTemplate {
        pub metadata: Meta,
        pub spec: PodSpec,
    }

    pub struct PodSpec {
        pub scheduler_name: Name,
        pub node_name: Name,
        pub priority: Option<i32>,
        pub priority_class_name: Name,
        pub preemption_policy: Name,
        pub runtime_class_name: Name,
        pub restart_policy: Name,
        pub active_deadline_seconds: Option<u64>,
        pub termination_grace_period_seconds: Option<i64>,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub resources: Requirements,
        pub overhead: Amounts,
        pub resource_claims: Vec<ClaimEntry>,
        pub host_network: bool,
        pub host_users: Option<bool>,
        pub node_selector: Strings,
        pub affinity: Option<Box<Affinity>>,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<TopologySpreadConstraint>,
        pub scheduling_gates: Vec<Named>,
        pub scheduling_group: SchedulingGroup,
        pub volumes: Vec<VolumeSource>,
    }

    pub struct SchedulingGroup {
        pub pod_group_name: Name,
    }

    pub struct Container {
        pub name: String,
        pub resources: Requirements,
        pub ports: Vec<ContainerPort>,
        pub restart_policy: String,
        pub restart_policy_rules: Vec<RestartRule>,
        pub resize_policy: Vec<ResizePolicy>,
    }

    pub struct ResizePolicy {
        pub resource_name: Name,
        pub restart_policy: Name,
    }

    pub struct Requirements {
        pub requests: Amounts,
        pub limits: Amounts,
        pub claims: Vec<Named>,
    }

    pub struct ContainerPort {
        pub container_port: u16,
        pub host_port: u16,
        #[serde(rename = "hostIP")]
        pub host_ip: String,
        pub protocol: String,
    }

    pub struct RestartRule {
        pub action: String,
    }

    pub struct PodStatus {
        pub phase: String,
        #[serde(rename = "podIP")]
        pub pod_ip: String,
        pub reason: String,
        pub nominated_node_name: Name,
        pub resource_claim_statuses: Vec<ClaimEntry>,
        pub extended_resource_claim_status: ClaimEntry,
        pub node_allocatable_resource_claim_statuses: Vec<ChargedClaim>,
        pub start_time: Option<Timestamp>,
        pub conditions: Vec<Condition>,
        pub container_statuses: Vec<ContainerStatus>,
        pub init_container_statuses: Vec<ContainerStatus>,
        pub allocated_resources: Amounts,
        pub resources: Applied,
    }

    pub struct ContainerStatus {
        pub name: String,
        pub allocated_resources: Amounts,
        pub resources: Applied,
        pub state: ContainerState,
        pub last_state: ContainerState,
        pub allocated_resources_status: Vec<ResourceStatus>,
    }

    pub struct ResourceStatus {
        pub name: String,
        pub resources: Vec<ResourceHealth>,
    }

    pub struct ResourceHealth {
        #[serde(rename = "resourceID")]
        pub resource_id: Name,
        pub health: String,
    }

    /// What the kubelet has put into effect.
    pub struct Applied {
        pub requests: Amounts,
    }

    pub struct ContainerState {
        pub terminated: Terminated,
    }

    pub struct Terminated {
        pub reason: Name,
        pub started_at: Option<Timestamp>,
        pub finished_at: Option<Timestamp>,
    }
}

impl PodSpec {
    /// How long the pod may run: its max-duration annotation, else `activeDeadlineSeconds`.
    pub fn max_duration(&self, metadata: &Meta) -> Option<Duration> {
        metadata.max_duration().or(self.active_deadline_seconds.map(Duration::from_secs))
    }
}

impl Container {
    /// Whether an init container keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}
