//! What a node group needs of the API server. Scheduling goes on without it, and some of it is
//! first used when a node is to go, so what is missing is said as soon as the group is seen.

use tracing::warn;
use windlass_api::crd::node_group::Provider;
use windlass_core::object::{Key, Name};

use super::{RBAC, cluster_api, provisioning};
use crate::permissions::{Permission, missing};
use crate::resource::{NODE_GROUPS, POD_TEMPLATES, Resource};
use crate::server::Server;

pub(super) fn needed(provider: &Provider) -> Vec<Permission> {
    let mut needed = vec![
        Permission::new("get", NODE_GROUPS),
        Permission::new("update", NODE_GROUPS).on("status"),
    ];
    let mut add = |verbs: &[&'static str], resource, subresource, object: Key| {
        let each = |verb| Permission::new(verb, resource).on(subresource).at(object.clone());
        needed.extend(verbs.iter().copied().map(each));
    };
    match provider {
        Provider::ClusterApi(target) => {
            let within = |name: &str| Key::new(target.namespace.clone(), name);
            let scaled = Resource::v1(cluster_api::GROUP, cluster_api::scaled_plural(target));
            add(&["get"], scaled, "", within(target.target().1));
            add(&["patch"], scaled, "scale", within(target.target().1));
            add(
                &["list", "patch", "delete"],
                Resource { plural: "machines", ..scaled },
                "",
                within(""),
            );
        }
        Provider::ProvisioningRequest(terms) => {
            let any = || Key::new(terms.namespace.clone(), "");
            let requests = Resource::v1(provisioning::GROUP, "provisioningrequests");
            add(&["list", "create", "delete"], requests, "", any());
            add(&["create", "delete"], POD_TEMPLATES, "", any());
        }
        _ => {}
    }
    needed
}

pub(super) async fn review(server: Server, group: Name, needed: Vec<Permission>) {
    if server.is_read_only {
        return;
    }
    match missing(&server, &needed).await {
        Ok(missing) if missing.is_empty() => {}
        Ok(missing) => {
            let missing = Vec::from_iter(missing.iter().map(Permission::to_string)).join(", ");
            warn!("NodeGroup {group}: not allowed to {missing}; {RBAC}");
        }
        Err(failure) => server.trouble.failed("review our permissions", &failure),
    }
}
