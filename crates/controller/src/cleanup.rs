//! Takes off other people's objects what `run` has put on them, and nothing else.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::select;
use tokio::time::timeout;
use windlass_api::keys::{
    CHARGED_TO, DELETED_SUCCESSES, HEARD_REPORTS, QUARANTINE_PREFIX, RECLAIM_AT, RECLAIM_RISK,
    STARTED_WITH,
};
use windlass_api::{KindInfo, Translator};
use windlass_core::object::{Key, Kind, LEAVING_TAINT, Object};

use crate::discovery::Discovery;
use crate::election::Elector;
use crate::fence::Fence;
use crate::list::every_page;
use crate::nodes::cluster_api::{self, DELETE_MACHINE, is_our_mark};
use crate::resource::{LEASES, NODE_GROUPS, NODES, PODS, Resource};
use crate::server::{Failure, Server, Verb};
use crate::{Connection, Election, Error, Monitor};

const WRITES_AT_ONCE: usize = 16;
/// Kubelets rewrite their Node all the time.
const ATTEMPTS: usize = 5;

#[derive(Debug, Serialize)]
pub struct Removal {
    pub resource: &'static str,
    pub name: String,
    /// Each as `key=value`.
    pub marks: Vec<String>,
    #[serde(skip)]
    path: String,
    #[serde(skip)]
    patch: Value,
}

pub struct Cleaned {
    pub removals: Vec<Removal>,
    /// The Nodes and NodeGroups, all of which stay.
    pub objects: Vec<Object>,
}

/// Holds the Lease meanwhile, so that no leader is using the marks. Without an election, nothing is
/// written.
pub async fn clean_up(
    connection: &Connection,
    election: Option<&Election>,
) -> Result<Cleaned, Error> {
    let mut server = connection.open().await?;
    let fence = Fence::default();
    let Some(election) = election else {
        server.is_read_only = true;
        return sweep(&server, &fence).await;
    };
    let failed = |cause: &str| Error::Failed {
        url: server.url.to_string(),
        task: format!("hold Lease {}", election.lease),
        cause: cause.into(),
    };
    // The elector would retry for ever what is better said at once.
    let lease = server.find::<Value>(&LEASES.path(&election.lease)).await;
    lease.map_err(|failure| server.fatal(format!("read Lease {}", election.lease), failure))?;
    let mut elector = Elector::new(server.clone(), election);
    let patience = Duration::from_secs(u64::from(election.lease_seconds) * 3);
    let deadline = timeout(patience, elector.acquire(&Monitor::default())).await;
    let deadline =
        deadline.map_err(|_| failed("`windlass run` seems to be running; stop it first"))??;
    fence.close_at(deadline);
    let cleaned = select! {
        () = elector.keep(&fence, deadline) => return Err(failed("it was lost")),
        cleaned = sweep(&server, &fence) => cleaned,
    };
    elector.release(&fence).await;
    cleaned
}

async fn sweep(server: &Server, fence: &Fence) -> Result<Cleaned, Error> {
    let fatal = |task: &str, resource: Resource| {
        let task = format!("{task} {resource}");
        move |failure| server.fatal(task, failure)
    };
    let discovery = Discovery::new(server);
    let (mut marked, mut read) = (vec![NODES, PODS], vec![(Kind::Node, NODES)]);
    let machines = discovery.first_served(cluster_api::GROUP, &cluster_api::VERSIONS, "machines");
    marked.extend(machines.await.map_err(|it| server.fatal("find Cluster API's Machines", it))?);
    if discovery.serves(NODE_GROUPS).await.map_err(fatal("find", NODE_GROUPS))? {
        read.push((Kind::NodeGroup, NODE_GROUPS));
    }
    let mut cleaned = Cleaned { removals: Vec::new(), objects: Vec::new() };
    for resource in marked {
        let plan =
            move |item: &RawValue| Removal::plan(resource, &serde_json::from_str(item.get()).ok()?);
        let planned =
            every_page(server, resource, "", plan).await.map_err(fatal("list", resource))?;
        let done = stream::iter(planned).map(|removal| removal.carry_out(server, fence, resource));
        let done: Result<Vec<_>, _> = done.buffered(WRITES_AT_ONCE).try_collect().await;
        cleaned.removals.extend(done.map_err(fatal("clean", resource))?.into_iter().flatten());
    }
    for (kind, resource) in read {
        let translator = Translator::default();
        let decode = move |item: &RawValue| {
            Some(KindInfo::of(kind).decode(item.get(), &translator).ok()?.object)
        };
        cleaned.objects.extend(
            every_page(server, resource, "", decode).await.map_err(fatal("list", resource))?,
        );
    }
    Ok(cleaned)
}

/// Users write other keys under our prefix, and those stay.
fn is_ours(resource: Resource, key: &str, value: &str) -> bool {
    match resource {
        NODES => {
            [HEARD_REPORTS, RECLAIM_AT, RECLAIM_RISK].contains(&key)
                || key.starts_with(QUARANTINE_PREFIX)
        }
        PODS => [CHARGED_TO, DELETED_SUCCESSES, RECLAIM_AT, STARTED_WITH].contains(&key),
        _ => key == DELETE_MACHINE && is_our_mark(value),
    }
}

impl Removal {
    /// `None` if the object has no mark of ours.
    fn plan(resource: Resource, object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (mut marks, mut annotations) = (Vec::new(), Map::new());
        for (key, value) in metadata["annotations"].as_object().into_iter().flatten() {
            if is_ours(resource, key, &text(value)) {
                marks.push(format!("{key}={}", text(value)));
                annotations.insert(key.clone(), Value::Null);
            }
        }
        let mut patch = json!({"metadata": {"uid": metadata["uid"], "annotations": annotations}});
        let taints = object["spec"]["taints"].as_array().into_iter().flatten();
        let (ours, others): (Vec<_>, Vec<_>) =
            taints.partition(|taint| taint["key"] == LEAVING_TAINT);
        if let Some(taint) = ours.first() {
            marks.push(format!("{LEAVING_TAINT}={}", text(&taint["value"])));
            // Taints are one list, which must not have changed.
            patch["metadata"]["resourceVersion"] = metadata["resourceVersion"].clone();
            patch["spec"] = json!({"taints": others});
        }
        let key = Key::new(text(&metadata["namespace"]), text(&metadata["name"]));
        let (name, path) = (key.to_string(), resource.path(&key));
        (!marks.is_empty()).then_some(Self { resource: resource.plural, name, marks, path, patch })
    }

    /// `None` if the object, or its marks, have gone meanwhile.
    async fn carry_out(
        mut self,
        server: &Server,
        fence: &Fence,
        resource: Resource,
    ) -> Result<Option<Self>, Failure> {
        // As when they were written, so that no right to change a pod's spec is needed.
        let path = format!("{}{}", self.path, if resource == PODS { "/status" } else { "" });
        let mut attempts = 1..ATTEMPTS;
        loop {
            match fence
                .pass(|timeout| server.write(Verb::MergePatch, &path, &self.patch, timeout))
                .await
            {
                Ok(_) => return Ok(Some(self)),
                Err(failure) if failure.is_conflict() && attempts.next().is_some() => {}
                Err(failure) => return Err(failure),
            }
            match server.find(&self.path).await?.and_then(|object| Self::plan(resource, &object)) {
                Some(anew) => self = anew,
                None => return Ok(None),
            }
        }
    }
}
