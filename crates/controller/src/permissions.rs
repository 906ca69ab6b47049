//! What `run` must be allowed, asked of the server before anything is done. `deploy/rbac.yaml`
//! grants exactly this, and the reading of the kinds that we can do without.

use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use windlass_api::KindInfo;
use windlass_api::formats::{Peers, volcano};
use windlass_core::object::{GroupKind, Key, Kind};

use crate::discovery::discover_all;
use crate::resource::{EVENTS, LEASES, Resource};
use crate::server::{Failure, REQUEST_TIMEOUT, Server, Verb};
use crate::{Controller, Election, Error, Options};

const REVIEWS: Resource = Resource::v1("authorization.k8s.io", "selfsubjectaccessreviews");
const REVIEWS_AT_ONCE: usize = 8;

/// What the actions need on a kind that is served, as verb and subresource. Each `get` is the look
/// after a write whose fate is unknown, or a read past the watch.
fn needed_by_actions(kind: Kind, peers: &Peers) -> &'static [(&'static str, &'static str)] {
    match kind {
        Kind::Pod => &[
            ("get", ""),
            ("create", "binding"),
            ("create", "eviction"),
            ("delete", ""),
            ("patch", "status"),
        ],
        Kind::Node | Kind::Volume | Kind::VolumeClaim => &[("get", ""), ("patch", "")],
        // `binding` is no endpoint: since 1.36 it is the right to change an allocation.
        Kind::DeviceClaim => &[
            ("get", ""),
            ("create", ""),
            ("delete", ""),
            ("patch", ""),
            ("patch", "status"),
            ("patch", "binding"),
        ],
        Kind::Group(GroupKind::Native | GroupKind::Composite) => {
            &[("get", ""), ("patch", "status")]
        }
        Kind::Queue => &[("get", ""), ("patch", "status")],
        Kind::Group(GroupKind::Job) if peers.admit_kueue => &[("get", ""), ("patch", "")],
        Kind::Group(volcano::KIND) if peers.admit_volcano => &[("get", ""), ("patch", "")],
        Kind::Group(_) => &[("get", "")],
        _ => &[],
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Permission {
    verb: &'static str,
    resource: Resource,
    subresource: &'static str,
    /// Its parts are empty for any namespace and any name.
    object: Key,
}

impl Permission {
    pub(crate) fn new(verb: &'static str, resource: Resource) -> Self {
        Self { verb, resource, subresource: "", object: Key::default() }
    }

    pub(crate) fn on(self, subresource: &'static str) -> Self {
        Self { subresource, ..self }
    }

    pub(crate) fn at(self, object: Key) -> Self {
        Self { object, ..self }
    }

    async fn is_granted(&self, server: &Server) -> Result<bool, Failure> {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": self.verb,
                "group": self.resource.group,
                "resource": self.resource.plural,
                "subresource": self.subresource,
                "namespace": self.object.namespace,
                "name": self.object.name,
            }},
        });
        let path = REVIEWS.collection_path("");
        let answer = server.write(Verb::Create, &path, &review, REQUEST_TIMEOUT).await?;
        Ok(serde_json::from_slice::<Value>(&answer)?["status"]["allowed"] == true)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        let Key { namespace, name } = &self.object;
        let parts = [("/", self.subresource), (" named ", name), (" in namespace ", namespace)];
        let mut present = parts.into_iter().filter(|(_, part)| !part.is_empty());
        present.try_for_each(|(lead, part)| write!(f, "{lead}{part}"))
    }
}

pub(crate) async fn check(server: &Server, options: &Options) -> Result<(), Error> {
    let mut needed = needed(server, options).await?;
    needed.retain(|it| !options.monitor.dry_run || matches!(it.verb, "get" | "list" | "watch"));
    let url = server.url.to_string();
    match missing(server, &needed).await {
        Ok(missing) if missing.is_empty() => Ok(()),
        Ok(missing) => Err(Error::Forbidden { url, missing }),
        Err(failure) if failure.code() == Some(403) => {
            Err(Error::ReviewForbidden { url, cause: failure.to_string(), needed })
        }
        Err(failure) => Err(server.fatal("review our permissions", failure)),
    }
}

pub(crate) async fn missing(
    server: &Server,
    needed: &[Permission],
) -> Result<Vec<Permission>, Failure> {
    let reviews: Vec<_> = needed.iter().map(|permission| permission.is_granted(server)).collect();
    let granted: Vec<bool> = stream::iter(reviews).buffered(REVIEWS_AT_ONCE).try_collect().await?;
    Ok(needed.iter().zip(granted).filter(|(_, granted)| !granted).map(|it| it.0.clone()).collect())
}

async fn needed(server: &Server, options: &Options) -> Result<Vec<Permission>, Error> {
    let mut needed = Vec::new();
    for (info, resource) in discover_all(server).await? {
        let of_actions = match options.runs(Controller::Scheduler) {
            _ if info.kind.is_about_node_groups() => continue,
            true => needed_by_actions(info.kind, &options.peers),
            false if options.watches(info.kind) => &[],
            false => continue,
        };
        // We do without a kind that we would only read, and its watch says so.
        if info.is_dispensable() && of_actions == [("get", "")] {
            continue;
        }
        let uses = [("list", ""), ("watch", "")].iter().chain(of_actions);
        needed.extend(
            uses.map(|&(verb, subresource)| Permission::new(verb, resource).on(subresource)),
        );
    }
    needed.push(Permission::new("create", EVENTS));
    if let Some(Election { lease, .. }) = &options.election {
        // RBAC cannot confine `create` to a name.
        let any = Key::new(lease.namespace.clone(), "");
        for (verb, object) in [("get", lease), ("update", lease), ("create", &any)] {
            needed.push(Permission::new(verb, LEASES).at(object.clone()));
        }
    }
    Ok(needed)
}

pub(crate) fn doing_without(info: &KindInfo) -> String {
    let loss = match info.kind {
        Kind::DaemonSet => "new nodes are taken to have no overhead",
        Kind::NodeGroup | Kind::NodePolicy => "they are left out",
        _ => {
            "pods that name such a group wait, and those of such a workload are scheduled one by one"
        }
    };
    let KindInfo { plural, group, .. } = info;
    format!("not allowed to read {plural}.{group}: {loss}; deploy/rbac.yaml grants what is needed")
}
