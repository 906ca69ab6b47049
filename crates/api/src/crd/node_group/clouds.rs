//! The providers outside the cluster. They only name a group of machines: where an API is and who
//! we are to it comes from the controller's environment.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::translate::terms::quoted;

/// A zonal managed instance group of Compute Engine, such as one of a GKE node pool.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Gce {
    /// Its ID, not its number.
    pub project: String,
    pub zone: String,
    pub instance_group: String,
    /// Queue for all of an order's machines at once. They are deleted after spec.lifetime.
    pub resize_requests: Option<bool>,
}

/// An EC2 Auto Scaling group, such as that of an EKS node group.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Aws {
    pub auto_scaling_group: String,
    /// The default is the controller's AWS_REGION.
    pub region: Option<String>,
}

/// A uniform virtual machine scale set, such as that of an AKS node pool.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Azure {
    pub subscription: String,
    pub resource_group: String,
    pub scale_set: String,
}

/// A group of the server that speaks Cluster Autoscaler's externalgrpc protocol.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ExternalGrpc {
    /// Its id at that server.
    pub node_group: String,
}

impl Gce {
    pub(super) fn validate(&self) -> Result<(), String> {
        // Older projects start with a domain, as in example.com:lab.
        name("gce.project", &self.project, |c| is_plain(c) || ".:".contains(c))?;
        if self.project.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("gce.project must be the project's ID, not its number".into());
        }
        name("gce.zone", &self.zone, is_plain)?;
        name("gce.instanceGroup", &self.instance_group, is_plain)
    }
}

impl Aws {
    pub(super) fn validate(&self) -> Result<(), String> {
        name("aws.autoScalingGroup", &self.auto_scaling_group, |c| !c.is_control() && c != ':')?;
        self.region.iter().try_for_each(|region| name("aws.region", region, is_plain))
    }
}

impl Azure {
    pub(super) fn validate(&self) -> Result<(), String> {
        let is_allowed = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
        name("azure.subscription", &self.subscription, |c| c.is_ascii_hexdigit() || c == '-')?;
        name("azure.resourceGroup", &self.resource_group, is_allowed)?;
        name("azure.scaleSet", &self.scale_set, is_allowed)
    }
}

impl ExternalGrpc {
    pub(super) fn validate(&self) -> Result<(), String> {
        name("externalGrpc.nodeGroup", &self.node_group, |c| !c.is_control())
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'
}

fn name(field: &str, text: &str, is_allowed: impl Fn(char) -> bool) -> Result<(), String> {
    match text.chars().find(|c| !is_allowed(*c)) {
        Some(c) => Err(format!("{field} is {}, and cannot hold {c:?}", quoted(text))),
        None if text.len() > 255 || !text.contains(char::is_alphanumeric) => {
            Err(format!("{field} must have a letter or digit, and at most 255 characters"))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::crd::node_group::Provider;

    fn provider(settings: Value) -> Provider {
        serde_json::from_value(settings).unwrap()
    }

    #[test]
    fn a_name_that_would_change_a_request_is_refused_with_its_field() {
        let gce = |project, group| json!({"gce": {"project": project, "zone": "z-a", "instanceGroup": group}});
        let aws = |region| json!({"aws": {"autoScalingGroup": "gpu nodes", "region": region}});
        let azure = |group| json!({"azure": {"subscription": "0a-1", "resourceGroup": group, "scaleSet": "s"}});
        for (good, bad, field) in [
            (gce("example.com:lab", "g"), gce("lab", "zones/z-a/g"), "gce.instanceGroup"),
            (gce("lab-1", "g"), gce("123456", "g"), "gce.project"),
            (aws("us-east-1"), aws("example.invalid/"), "aws.region"),
            (azure("MC_lab.(1)"), azure(".."), "azure.resourceGroup"),
        ] {
            assert_eq!(provider(good).validate(), Ok(()));
            assert!(provider(bad).validate().unwrap_err().starts_with(field));
        }
    }

    #[test]
    fn a_scale_set_is_the_same_in_any_case() {
        let set = |group| {
            provider(
                json!({"azure": {"subscription": "0a", "resourceGroup": group, "scaleSet": "s"}}),
            )
        };
        assert_eq!(set("MC_Lab").identity(), set("mc_lab").identity());
    }
}
