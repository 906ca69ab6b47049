//! Node groups: tells the engine of them, and gives each a keeper that deals with its provider.

mod clouds;
pub(crate) mod cluster_api;
mod fenced;
#[cfg(feature = "aws")]
mod interruptions;
mod keeper;
mod kube_api;
mod provisioning;
mod rights;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::panic::resume_unwind;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::select;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::{info, warn};
use windlass_api::KindInfo;
use windlass_api::crd::node_group::{NodeGroup, Provider};
use windlass_cloud::Error;
use windlass_core::Event;
use windlass_core::object::{Key, Kind, Name, Object};

use self::cluster_api::ClusterApi;
pub(crate) use self::keeper::Keepers;
use self::kube_api::KubeApi;
use self::provisioning::Provisioning;
use crate::Permission;
use crate::context::Context;
use crate::engine_thread::Input;
use crate::list::every_page;
use crate::mirror::Change;
use crate::resource::{NODE_GROUPS, NODE_POLICIES};
use crate::server::{Failure, Server};
use crate::watch::Watcher;

const RBAC: &str = "deploy/rbac.yaml grants what is needed";

/// The engine must have been told that the lists of these have started.
pub(crate) const KINDS: [Kind; 2] = [Kind::NodeGroup, Kind::NodePolicy];

/// The back end of a valid group.
fn connect(
    api: &KubeApi,
    group: &NodeGroup,
    provider: &Provider,
) -> Result<Box<dyn windlass_cloud::Provider>, Error> {
    Ok(match provider {
        Provider::ClusterApi(target) => Box::new(ClusterApi::new(api.clone(), target.clone())),
        Provider::ProvisioningRequest(terms) => {
            Box::new(Provisioning::new(api.clone(), group, terms.clone())?)
        }
        Provider::Gce(it) => clouds::gce(it, group)?,
        Provider::Aws(it) => clouds::aws(it)?,
        Provider::Azure(it) => clouds::azure(it)?,
        Provider::ExternalGrpc(it) => clouds::external_grpc(it)?,
    })
}

fn parse(object: &Value) -> NodeGroup {
    NodeGroup::deserialize(object).unwrap_or_else(|_| NodeGroup::salvage(object))
}

/// For a command that reads them once. They are judged together, since two may name one back end.
pub(crate) async fn read_groups(server: &Server) -> Result<Vec<Object>, Failure> {
    let parse = |item: &RawValue| Some(parse(&serde_json::from_str(item.get()).ok()?));
    let groups = every_page(server, NODE_GROUPS, "", parse).await?;
    let judged = groups.iter().map(|group| {
        let mut model = group.translate();
        model.problem = model.problem.or_else(|| group.rivalry(&groups).map(Into::into));
        Object::NodeGroup(model.into())
    });
    Ok(judged.collect())
}

/// Never returns.
pub(crate) async fn serve(context: Context, watcher: Watcher) {
    let (sender, mut changes) = mpsc::unbounded_channel();
    let mut tasks = JoinSet::new();
    for (kind, resource) in KINDS.into_iter().zip([NODE_GROUPS, NODE_POLICIES]) {
        let (context, sender) = (context.clone(), sender.clone());
        tasks.spawn(
            async move { context.mirror(resource, |it| drop(sender.send((kind, it)))).await },
        );
    }
    #[cfg(feature = "aws")]
    tasks.spawn(interruptions::serve(context.clone()));
    let api = KubeApi { executor: context.executor.clone(), discovery: context.discovery.clone() };
    let mut fleet = Fleet {
        context,
        api,
        tasks,
        groups: BTreeMap::new(),
        policies: BTreeSet::new(),
        loading: KINDS.into(),
        forbidden: BTreeSet::new(),
        daemon_sets: Some(watcher),
        watches_machines: false,
        reviewed: HashSet::new(),
    };
    loop {
        select! {
            Some((kind, change)) = changes.recv() => fleet.take(kind, change).await,
            Some(ended) = fleet.tasks.join_next() => {
                ended.unwrap_or_else(|error| resume_unwind(error.into_panic()));
            }
        }
    }
}

struct Fleet {
    context: Context,
    api: KubeApi,
    tasks: JoinSet<()>,
    groups: BTreeMap<Name, NodeGroup>,
    policies: BTreeSet<Name>,
    loading: BTreeSet<Kind>,
    forbidden: BTreeSet<Kind>,
    /// Until there is a group, which is what they matter to.
    daemon_sets: Option<Watcher>,
    watches_machines: bool,
    reviewed: HashSet<Permission>,
}

impl Fleet {
    async fn take(&mut self, kind: Kind, change: Change) {
        let was_forbidden = self.forbidden.contains(&kind);
        let (applied, deleted) = self.differences(kind, change);
        let mut events = Vec::new();
        events.extend(deleted.iter().map(|name| Event::Deleted(kind, Key::global(name.clone()))));
        let mut stale = BTreeSet::new();
        // One group's provider, or the right to read policies, decides whether others are valid.
        let mut concerns_all = was_forbidden != self.forbidden.contains(&kind);
        if kind == Kind::NodePolicy {
            self.policies.retain(|name| !deleted.contains(name));
            for (key, object) in applied {
                self.policies.insert(key.name);
                let decoded = KindInfo::of(kind).decode(&object.to_string(), &Default::default());
                events.extend(decoded.map(|it| Event::Applied(it.object)));
            }
        } else {
            concerns_all |= !deleted.is_empty();
            for name in &deleted {
                self.groups.remove(name);
                self.context.executor.keepers.dismiss(name);
            }
            for (key, object) in applied {
                let group = parse(&object);
                let known = self.groups.remove(&key.name);
                concerns_all |= known.is_none_or(|it| it.spec.provider != group.spec.provider);
                self.groups.insert(key.name.clone(), group);
                stale.insert(key.name);
            }
        }
        if concerns_all {
            stale.extend(self.groups.keys().cloned());
        }
        let told: Vec<_> = stale.iter().map(|name| self.judge(&self.groups[name])).collect();
        events.extend(told.iter().map(|it| Event::Applied(Object::NodeGroup(it.clone().into()))));
        let daemon_sets = self.daemon_sets.take_if(|_| !self.groups.is_empty());
        events.extend(daemon_sets.as_ref().map(|_| Event::ListStarted(Kind::DaemonSet)));
        events.extend(self.loading.take(&kind).map(Event::ListFinished));
        if !events.is_empty() {
            let _ = self.context.engine.send(Input::Events(events)).await;
        }
        // Only now, so that the engine knows of a group before it hears of its stock.
        if let Some(watcher) = daemon_sets {
            self.tasks.spawn(watcher.follow(KindInfo::of(Kind::DaemonSet)));
        }
        told.iter().for_each(|group| self.staff(&group.name, group.problem.is_none()));
    }

    /// What was applied and what was deleted. What we may no longer read counts as deleted.
    fn differences(&mut self, kind: Kind, change: Change) -> (Vec<(Key, Value)>, Vec<Name>) {
        let listed = match change {
            Change::Applied(key, object) => return (vec![(key, object)], Vec::new()),
            Change::Deleted(key) => return (Vec::new(), vec![key.name]),
            Change::Listed(objects) => {
                self.forbidden.remove(&kind);
                objects
            }
            Change::Forbidden => {
                if self.forbidden.insert(kind) && kind == Kind::NodeGroup {
                    let text =
                        format!("not allowed to read {NODE_GROUPS}, so none is served; {RBAC}");
                    if self.groups.is_empty() { info!("{text}") } else { warn!("{text}") }
                }
                Vec::new()
            }
        };
        let mut gone = match kind {
            Kind::NodePolicy => self.policies.clone(),
            _ => self.groups.keys().cloned().collect(),
        };
        for (key, _) in &listed {
            gone.remove(&key.name);
        }
        (listed, gone.into_iter().collect())
    }

    /// With the problems that the group alone does not show.
    fn judge(&self, group: &NodeGroup) -> windlass_core::object::NodeGroup {
        let mut model = group.translate();
        let circumstance = || match group.spec.provider {
            None => Some("spec.provider is missing; only plan and simulate do without".into()),
            Some(_) if self.forbidden.contains(&Kind::NodePolicy) => Some(format!(
                "not allowed to read {NODE_POLICIES}, so the caps are unknown; {RBAC}"
            )),
            Some(_) => group.rivalry(self.groups.values()),
        };
        model.problem = model.problem.or_else(|| circumstance().map(Into::into));
        model
    }

    /// Gives a valid group a keeper for its present spec, and an invalid one none.
    fn staff(&mut self, name: &Name, is_valid: bool) {
        let (group, keepers) = (&self.groups[name], &self.context.executor.keepers);
        let Some(provider) = group.spec.provider.as_ref().filter(|_| is_valid) else {
            return keepers.dismiss(name);
        };
        if let Some(keeper) =
            keepers.hire(&self.context, group, &|| connect(&self.api, group, provider))
        {
            self.tasks.spawn(keeper);
            let mut needed = rights::needed(provider);
            needed.retain(|permission| self.reviewed.insert(permission.clone()));
            self.tasks.spawn(rights::review(self.context.server.clone(), name.clone(), needed));
        }
        if matches!(provider, Provider::ClusterApi(_))
            && !std::mem::replace(&mut self.watches_machines, true)
        {
            self.tasks.spawn(cluster_api::watch_machines(self.context.clone()));
        }
    }
}
