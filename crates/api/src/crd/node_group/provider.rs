//! What creates and deletes a group's machines.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Aws, Azure, ExternalGrpc, Gce};
use crate::translate::terms::quoted;
use crate::wire::is_object_name;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Provider {
    #[serde(rename = "clusterAPI")]
    ClusterApi(ClusterApi),
    ProvisioningRequest(ProvisioningRequest),
    Gce(Gce),
    Aws(Aws),
    Azure(Azure),
    ExternalGrpc(ExternalGrpc),
}

/// A MachineDeployment or a MachinePool in this cluster.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterApi {
    pub namespace: String,
    pub machine_deployment: Option<String>,
    /// Its infrastructure provider must keep a Machine for each instance.
    pub machine_pool: Option<String>,
}

/// Asks the cluster's own autoscaler for whole gangs' nodes. That autoscaler also removes them.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ProvisioningRequest {
    /// Where the requests and their PodTemplates are created.
    pub namespace: String,
    /// The default is best-effort-atomic-scale-up.autoscaling.x-k8s.io.
    pub class_name: Option<String>,
    /// Passed on in each request.
    pub parameters: Option<BTreeMap<String, String>>,
}

impl Provider {
    /// The error starts with the field's path below `provider`.
    pub fn validate(&self) -> Result<(), String> {
        match self {
            Self::ClusterApi(it) => {
                name("clusterAPI.namespace", &it.namespace)?;
                match (&it.machine_deployment, &it.machine_pool) {
                    (Some(text), None) => name("clusterAPI.machineDeployment", text),
                    (None, Some(text)) => name("clusterAPI.machinePool", text),
                    _ => Err("clusterAPI needs one of machineDeployment and machinePool".into()),
                }
            }
            Self::ProvisioningRequest(it) => name("provisioningRequest.namespace", &it.namespace),
            Self::Gce(it) => it.validate(),
            Self::Aws(it) => it.validate(),
            Self::Azure(it) => it.validate(),
            Self::ExternalGrpc(it) => it.validate(),
        }
    }

    /// Names the back end for people, if only one group may use it.
    pub fn identity(&self) -> Option<String> {
        match self {
            Self::ClusterApi(it) => {
                let (kind, name) = it.target();
                Some(format!("the {kind} {}/{name}", it.namespace))
            }
            Self::ProvisioningRequest(_) => None,
            Self::Gce(Gce { project, zone, instance_group, .. }) => {
                Some(format!("the instance group {project}/{zone}/{instance_group}"))
            }
            // A cluster is in one region, which one group may name and another leave out.
            Self::Aws(it) => Some(format!("the Auto Scaling group {}", it.auto_scaling_group)),
            Self::Azure(Azure { subscription, resource_group, scale_set }) => Some(
                format!("the scale set {subscription}/{resource_group}/{scale_set}").to_lowercase(),
            ),
            Self::ExternalGrpc(it) => Some(format!("the gRPC group {}", it.node_group)),
        }
    }
}

impl ClusterApi {
    /// The kind and name of what is scaled.
    pub fn target(&self) -> (&'static str, &str) {
        match &self.machine_pool {
            Some(pool) => ("MachinePool", pool),
            None => ("MachineDeployment", self.machine_deployment.as_deref().unwrap_or_default()),
        }
    }
}

fn name(field: &str, text: &str) -> Result<(), String> {
    match is_object_name(text) {
        true => Ok(()),
        false => Err(format!("{field} is {}, which is no Kubernetes name", quoted(text))),
    }
}

/// A structural schema cannot give types inside `oneOf`, so each variant becomes a property.
pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
    let derived = Provider::json_schema(generator).to_value();
    let variants = derived["oneOf"].as_array().into_iter().flatten();
    let properties: Map<String, Value> =
        variants.filter_map(|it| it["properties"].as_object().cloned()).flatten().collect();
    schemars::json_schema!({
        "type": "object",
        "minProperties": 1,
        "maxProperties": 1,
        "properties": properties,
    })
}
