use serde::Deserialize;
use windlass_core::object::Name;

use super::{Amounts, Condition, Meta};

/// The kubelet's default.
pub(crate) const KUBELET_MAX_PODS: u32 = 110;

wire! {
    pub struct Node {
        pub metadata: Meta,
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }

    pub struct NodeSpec {
        pub taints: Vec<Taint>,
        pub unschedulable: bool,
        #[serde(rename = "providerID")]
        pub provider_id: Name,
    }

    pub struct Taint {
        pub key: Name,
        pub value: Name,
        pub effect: TaintEffect,
    }

    pub struct NodeStatus {
        pub capacity: Amounts,
        pub allocatable: Amounts,
        pub conditions: Vec<Condition>,
        pub declared_features: Option<Vec<Name>>,
        pub node_info: NodeInfo,
    }

    pub struct NodeInfo {
        #[serde(rename = "bootID")]
        pub boot_id: Name,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum TaintEffect {
    #[default]
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}
