//! `resource.k8s.io`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeSelector;
use serde::de::IgnoredAny;
use windlass_core::object::Name;

use super::{Amounts, Condition, Meta};
use crate::Quantity;

/// Fields that a newer API added. Ignoring one in a request could grant the wrong device.
pub type Unknown = BTreeMap<String, Option<IgnoredAny>>;

wire! {
    pub struct ResourceSlice {
        pub metadata: Meta,
        pub spec: SliceSpec,
    }

    pub struct SliceSpec {
        pub driver: Name,
        pub pool: ResourcePool,
        pub node_name: String,
        pub node_selector: Option<NodeSelector>,
        pub all_nodes: bool,
        pub per_device_node_selection: bool,
        pub devices: Vec<Device>,
        pub shared_counters: Vec<CounterSet>,
        pub skip_node_operations: Vec<Name>,
    }

    pub struct ResourcePool {
        pub name: Name,
        pub generation: i64,
        pub resource_slice_count: i64,
    }

    pub struct Device {
        pub name: String,
        pub attributes: BTreeMap<String, DeviceAttribute>,
        pub capacity: BTreeMap<String, DeviceCapacity>,
        pub allow_multiple_allocations: bool,
        pub consumes_counters: Vec<CounterConsumption>,
        pub node_name: String,
        pub node_selector: Option<NodeSelector>,
        pub all_nodes: bool,
        pub taints: Vec<DeviceTaint>,
        pub binds_to_node: bool,
        pub binding_conditions: Vec<Name>,
        pub binding_failure_conditions: Vec<Name>,
        pub node_allocatable_resources: BTreeMap<String, NodeAllocatable>,
        /// 1.36's spelling.
        pub node_allocatable_resource_mappings: BTreeMap<String, AllocatableMapping>,
    }

    pub struct DeviceAttribute {
        pub bool: Option<bool>,
        pub int: Option<i64>,
        pub string: Option<String>,
        pub version: Option<String>,
        pub bools: Vec<bool>,
        pub ints: Vec<i64>,
        pub strings: Vec<String>,
        pub versions: Vec<String>,
    }

    pub struct DeviceCapacity {
        pub value: Quantity,
        pub request_policy: Option<RequestPolicy>,
    }

    pub struct RequestPolicy {
        pub default: Option<Quantity>,
        pub valid_values: Vec<Quantity>,
        pub valid_range: Option<ValidRange>,
    }

    pub struct ValidRange {
        pub min: Quantity,
        pub max: Option<Quantity>,
        pub step: Quantity,
    }

    pub struct CounterSet {
        pub name: String,
        pub counters: BTreeMap<String, Counter>,
    }

    pub struct CounterConsumption {
        pub counter_set: String,
        pub counters: BTreeMap<String, Counter>,
        pub compatibility_groups: Vec<Name>,
    }

    pub struct Counter {
        pub value: Quantity,
    }

    pub struct DeviceTaint {
        pub key: Name,
        pub value: Name,
        pub effect: String,
    }

    pub struct NodeAllocatable {
        pub mapping: Option<AllocatableMapping>,
        pub overhead: AllocatableOverhead,
    }

    pub struct AllocatableMapping {
        pub capacity_key: Option<Name>,
        pub capacity_multiplier: Option<Quantity>,
        pub device_multiplier: Option<Quantity>,
        /// 1.36's spelling of both.
        pub allocation_multiplier: Option<Quantity>,
    }

    pub struct AllocatableOverhead {
        pub per_pod: Quantity,
        pub per_container: Quantity,
    }

    pub struct DeviceTaintRule {
        pub metadata: Meta,
        pub spec: TaintRuleSpec,
    }

    pub struct TaintRuleSpec {
        pub device_selector: Option<TaintSelector>,
        pub taint: DeviceTaint,
    }

    pub struct TaintSelector {
        pub driver: Option<Name>,
        pub pool: Option<Name>,
        pub device: Option<Name>,
        pub device_class_name: Option<Name>,
        pub selectors: Vec<DeviceSelector>,
    }

    pub struct DeviceClass {
        pub metadata: Meta,
        pub spec: ClassSpec,
    }

    pub struct ClassSpec {
        pub selectors: Vec<DeviceSelector>,
        pub config: Vec<DeviceConfig>,
        pub extended_resource_name: Option<Name>,
    }

    pub struct DeviceSelector {
        pub cel: Option<CelSelector>,
        #[serde(flatten)]
        pub unknown: Unknown,
    }

    pub struct CelSelector {
        pub expression: String,
    }

    pub struct DeviceConfig {
        pub requests: Vec<Name>,
        pub opaque: Option<serde_json::Value>,
    }

    pub struct ResourceClaimTemplate {
        pub metadata: Meta,
        pub spec: ClaimTemplateSpec,
    }

    pub struct ClaimTemplateSpec {
        pub spec: ResourceClaimSpec,
    }

    pub struct ResourceClaim {
        pub metadata: Meta,
        pub spec: ResourceClaimSpec,
        pub status: ResourceClaimStatus,
    }

    pub struct ResourceClaimSpec {
        pub devices: DeviceClaim,
        #[serde(flatten)]
        pub unknown: Unknown,
    }

    pub struct DeviceClaim {
        pub requests: Vec<DeviceRequest>,
        pub constraints: Vec<DeviceConstraint>,
        pub config: Vec<DeviceConfig>,
        #[serde(flatten)]
        pub unknown: Unknown,
    }

    pub struct DeviceRequest {
        pub name: String,
        pub exactly: Option<DeviceSubRequest>,
        pub first_available: Vec<DeviceSubRequest>,
        #[serde(flatten)]
        pub unknown: Unknown,
    }

    /// Also an `exactly` request, which has no name of its own.
    pub struct DeviceSubRequest {
        pub name: String,
        pub device_class_name: String,
        pub selectors: Vec<DeviceSelector>,
        pub allocation_mode: String,
        pub count: i64,
        pub admin_access: bool,
        pub tolerations: Vec<DeviceToleration>,
        pub capacity: CapacityRequirements,
        pub derived_attributes: Vec<DerivedAttribute>,
        #[serde(flatten)]
        pub unknown: Unknown,
    }

    pub struct CapacityRequirements {
        pub requests: Amounts,
        #[serde(flatten)]
        pub unknown: Unknown,
    }

    pub struct DerivedAttribute {
        pub name: Name,
        pub expression: String,
    }

    pub struct DeviceToleration {
        pub key: Name,
        pub operator: String,
        pub value: Name,
        pub effect: String,
        pub toleration_seconds: Option<i64>,
    }

    pub struct DeviceConstraint {
        pub requests: Vec<Name>,
        pub match_attribute: Option<String>,
        pub distinct_attribute: Option<String>,
        #[serde(flatten)]
        pub unknown: Unknown,
    }

    pub struct ResourceClaimStatus {
        pub allocation: Option<AllocationResult>,
        pub reserved_for: Vec<ConsumerReference>,
        pub devices: Vec<DeviceStatus>,
    }

    pub struct AllocationResult {
        pub devices: DeviceResults,
        pub node_selector: Option<NodeSelector>,
        pub allocation_timestamp: Option<Timestamp>,
    }

    pub struct DeviceResults {
        pub results: Vec<DeviceResult>,
    }

    pub struct DeviceResult {
        pub request: String,
        pub driver: String,
        pub pool: String,
        pub device: String,
        pub admin_access: bool,
        pub tolerations: Vec<DeviceToleration>,
        pub binding_conditions: Vec<Name>,
        pub binding_failure_conditions: Vec<Name>,
        #[serde(rename = "shareID")]
        pub share_id: Option<String>,
        pub consumed_capacity: Amounts,
    }

    pub struct DeviceStatus {
        pub driver: String,
        pub pool: String,
        pub device: String,
        #[serde(rename = "shareID")]
        pub share_id: Option<String>,
        pub conditions: Vec<Condition>,
    }

    pub struct ConsumerReference {
        pub api_group: String,
        pub resource: String,
        pub name: Name,
        pub uid: Name,
    }

    pub struct ChargedClaim {
        pub containers: Vec<String>,
        pub mapping: Vec<ChargedResource>,
        pub overhead: Vec<ChargedResource>,
        /// 1.36's spelling of `mapping`.
        pub resources: Amounts,
    }

    pub struct ChargedResource {
        pub name: String,
        pub quantity: Quantity,
        pub per_pod: Quantity,
        pub per_container: Quantity,
    }

    /// An entry of a pod's or PodGroup's `resourceClaims` or `resourceClaimStatuses`.
    pub struct ClaimEntry {
        pub name: Name,
        pub resource_claim_name: Option<Name>,
        pub resource_claim_template_name: Option<Name>,
    }
}
