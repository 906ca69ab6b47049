//! The fields that we use of `clusterautoscaler.cloudprovider.v1.externalgrpc` and of `v1.Node`.

use std::collections::BTreeMap;

use prost::Message;

pub const CREATING: i32 = 2;
pub const DELETING: i32 = 3;
pub const OUT_OF_RESOURCES: i32 = 1;

/// The request of each call that only reads.
#[derive(Message)]
pub struct Group {
    #[prost(string, tag = "1")]
    pub id: String,
}

#[derive(Message)]
pub struct TargetSize {
    #[prost(int32, tag = "1")]
    pub target_size: i32,
}

/// Negative for `NodeGroupDecreaseTargetSize`.
#[derive(Message)]
pub struct Resize {
    #[prost(int32, tag = "1")]
    pub delta: i32,
    #[prost(string, tag = "2")]
    pub id: String,
}

#[derive(Message)]
pub struct DeleteNodes {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<NodeName>,
    #[prost(string, tag = "2")]
    pub id: String,
}

#[derive(Message)]
pub struct NodeName {
    #[prost(string, tag = "1")]
    pub provider_id: String,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Message)]
pub struct Instances {
    #[prost(message, repeated, tag = "1")]
    pub instances: Vec<Instance>,
}

#[derive(Message)]
pub struct Instance {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, required, tag = "2")]
    pub status: Status,
}

#[derive(Message)]
pub struct Status {
    #[prost(int32, tag = "1")]
    pub state: i32,
    #[prost(message, required, tag = "2")]
    pub error: ErrorInfo,
}

#[derive(Message)]
pub struct ErrorInfo {
    /// Empty if there is no error.
    #[prost(string, tag = "1")]
    pub code: String,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(int32, tag = "3")]
    pub class: i32,
}

#[derive(Message)]
pub struct Template {
    /// `nodeInfo`, from older servers.
    #[prost(message, optional, tag = "1")]
    pub former: Option<Node>,
    /// `nodeBytes`. On the wire, an encoded message in a `bytes` field is an embedded one.
    #[prost(message, optional, tag = "2")]
    pub node: Option<Node>,
}

#[derive(Message)]
pub struct Node {
    #[prost(message, required, tag = "1")]
    pub metadata: Metadata,
    #[prost(message, required, tag = "2")]
    pub spec: NodeSpec,
    #[prost(message, required, tag = "3")]
    pub status: NodeStatus,
}

#[derive(Message)]
pub struct Metadata {
    #[prost(btree_map = "string, string", tag = "11")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Message)]
pub struct NodeSpec {
    #[prost(message, repeated, tag = "5")]
    pub taints: Vec<Taint>,
}

#[derive(Message)]
pub struct Taint {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
    #[prost(string, tag = "3")]
    pub effect: String,
}

#[derive(Message)]
pub struct NodeStatus {
    #[prost(btree_map = "string, message", tag = "1")]
    pub capacity: BTreeMap<String, Quantity>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub allocatable: BTreeMap<String, Quantity>,
}

#[derive(PartialEq, Message)]
pub struct Quantity {
    #[prost(string, tag = "1")]
    pub text: String,
}
