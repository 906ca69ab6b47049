use std::fmt;

use windlass_core::object::Key;

/// A collection on the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

pub(crate) const NODES: Resource = Resource::v1("", "nodes");
pub(crate) const PODS: Resource = Resource::v1("", "pods");
pub(crate) const POD_TEMPLATES: Resource = Resource::v1("", "podtemplates");
pub(crate) const NODE_GROUPS: Resource =
    Resource { group: "windlass.dev", version: "v1alpha1", plural: "nodegroups" };
pub(crate) const NODE_POLICIES: Resource = Resource { plural: "nodepolicies", ..NODE_GROUPS };
pub(crate) const VOLUMES: Resource = Resource::v1("", "persistentvolumes");
pub(crate) const VOLUME_CLAIMS: Resource = Resource::v1("", "persistentvolumeclaims");
pub(crate) const DEVICE_CLAIMS: Resource = Resource::v1("resource.k8s.io", "resourceclaims");
pub(crate) const EVENTS: Resource = Resource::v1("events.k8s.io", "events");
pub(crate) const LEASES: Resource = Resource::v1("coordination.k8s.io", "leases");

impl Resource {
    pub const fn v1(group: &'static str, plural: &'static str) -> Self {
        Self { group, version: "v1", plural }
    }

    pub fn api_path(&self) -> String {
        match self.group {
            "" => format!("/api/{}", self.version),
            group => format!("/apis/{group}/{}", self.version),
        }
    }

    /// The empty namespace is the whole cluster.
    pub fn collection_path(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", self.api_path(), self.plural),
            _ => format!("{}/namespaces/{namespace}/{}", self.api_path(), self.plural),
        }
    }

    pub fn path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection_path(&key.namespace), key.name)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}
