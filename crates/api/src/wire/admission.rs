//! The objects from which the API server fills in a pod.

use k8s_openapi::api::core::v1::Toleration;

use super::{Amounts, Meta, Strings};

wire! {
    pub struct PriorityClass {
        pub metadata: Meta,
        pub value: i32,
        pub global_default: bool,
        pub preemption_policy: windlass_core::object::Name,
    }

    pub struct RuntimeClass {
        pub metadata: Meta,
        pub overhead: Overhead,
        pub scheduling: RuntimeScheduling,
    }

    pub struct Overhead {
        pub pod_fixed: Amounts,
    }

    pub struct RuntimeScheduling {
        pub node_selector: Strings,
        pub tolerations: Vec<Toleration>,
    }

    pub struct LimitRange {
        pub metadata: Meta,
        pub spec: LimitRangeSpec,
    }

    pub struct LimitRangeSpec {
        pub limits: Vec<LimitRangeItem>,
    }

    pub struct LimitRangeItem {
        pub r#type: String,
        pub default: Amounts,
        pub default_request: Amounts,
        pub max: Amounts,
        pub min: Amounts,
        pub max_limit_request_ratio: Amounts,
    }
}
