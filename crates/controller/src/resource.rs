use std::fmt;

use windlass_core::object::Key;

/// A collection on the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

pub(crate) const NODES: Resource = Resource::v1("", "nodes");
pub(crate) const PODS: Resource = Resource::v1("", "pods");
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

/// Whether an object could have this name. Other text must never become part of a path.
pub fn is_object_name(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_edge)
            && label.ends_with(is_edge)
            && label.chars().all(|c| is_edge(c) || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_would_change_a_path_is_no_name() {
        for text in ["", ".", "..", "a/b", "a?watch=1", "a%2Fb", "a b", "-a", "A", &"a".repeat(254)]
        {
            assert!(!is_object_name(text), "{text:?}");
        }
        assert!(is_object_name("train-7.team.example"));
    }
}
