use std::time::Duration;

use crate::{Access, Error, Provider};

#[derive(Clone, Debug)]
pub enum Target {
    Gce(InstanceGroup),
    Aws(AutoScalingGroup),
    Azure(ScaleSet),
    /// By the id that the server gives it.
    ExternalGrpc(String),
}

/// A zonal managed instance group.
#[derive(Clone, Debug, Default)]
pub struct InstanceGroup {
    pub project: String,
    pub zone: String,
    pub name: String,
    /// Grow by resize requests, which deliver all or nothing.
    pub resize_requests: bool,
    /// Of the machines that a resize request creates.
    pub run_duration: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub struct AutoScalingGroup {
    /// Else that of the environment.
    pub region: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, Default)]
pub struct ScaleSet {
    pub subscription: String,
    pub resource_group: String,
    pub name: String,
}

impl Target {
    /// Sends nothing yet.
    pub fn connect(self, access: &Access) -> Result<Box<dyn Provider>, Error> {
        #[allow(unreachable_patterns, reason = "it is reached when a feature is off")]
        match self {
            #[cfg(feature = "gce")]
            Self::Gce(group) => Ok(Box::new(crate::gce::Gce::new(group, access)?)),
            #[cfg(feature = "aws")]
            Self::Aws(group) => Ok(Box::new(crate::aws::Aws::new(group, access)?)),
            #[cfg(feature = "azure")]
            Self::Azure(set) => Ok(Box::new(crate::azure::Azure::new(set, access)?)),
            #[cfg(feature = "external-grpc")]
            Self::ExternalGrpc(id) => Ok(Box::new(crate::grpc::ExternalGrpc::new(id, access)?)),
            _ => Err(Error::misconfigured("this build of windlass lacks that provider's feature")),
        }
    }
}
