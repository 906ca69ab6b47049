//! Follows a kind that the engine is not told about.

use std::pin::pin;

use futures::StreamExt;
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use windlass_core::object::Key;

use crate::context::Context;
use crate::discovery::Discovery;
use crate::resource::Resource;
use crate::server::{Failure, Server};

pub(crate) enum Change {
    /// All that there is now: nothing, if the server does not have the kind.
    Listed(Vec<(Key, Value)>),
    Applied(Key, Value),
    Deleted(Key),
    /// The kind exists, and we may not read it. A later `Listed` ends this.
    Forbidden,
}

/// Also for what runs outside a term.
#[derive(Clone, Copy)]
pub(crate) struct Mirror<'a> {
    pub server: &'a Server,
    pub discovery: &'a Discovery,
}

impl Context {
    pub async fn mirror(&self, resource: Resource, changed: impl FnMut(Change)) {
        Mirror { server: &self.server, discovery: &self.discovery }.run(resource, changed).await;
    }
}

impl Mirror<'_> {
    /// Never returns. The kind's definition may come and go.
    pub async fn run(&self, resource: Resource, mut changed: impl FnMut(Change)) {
        let mut rounds = self.discovery.rounds();
        // A restarting server's discovery can lack kinds, so only a 404 takes a known one away.
        // The core group is always there, and discovery does not list it.
        let mut is_known = resource.group.is_empty();
        loop {
            match if is_known { Ok(true) } else { self.discovery.serves(resource).await } {
                Ok(true) => {
                    is_known = self.follow(resource, &mut changed).await != 404;
                    changed(if is_known { Change::Forbidden } else { Change::Listed(Vec::new()) });
                }
                Ok(false) => changed(Change::Listed(Vec::new())),
                Err(failure) => self.server.trouble.failed("discover the API", &failure),
            }
            rounds.tick().await;
        }
    }

    /// Until the server answers 403 or 404, which is returned.
    async fn follow(&self, resource: Resource, changed: &mut impl FnMut(Change)) -> u16 {
        let kind = ApiResource {
            group: resource.group.into(),
            version: resource.version.into(),
            plural: resource.plural.into(),
            api_version: format!("{}/{}", resource.group, resource.version)
                .trim_start_matches('/')
                .into(),
            kind: String::new(),
        };
        let api = Api::<DynamicObject>::all_with(self.server.client(), &kind);
        let config = watcher::Config::default().timeout(crate::watch::WATCH_SECONDS);
        let mut events = pin!(watcher(api, config).default_backoff());
        let mut listed = Vec::new();
        loop {
            match events.next().await.expect("a watcher never ends") {
                Ok(watcher::Event::Init) => listed.clear(),
                Ok(watcher::Event::InitApply(object)) => listed.push(entry(object)),
                Ok(watcher::Event::InitDone) => {
                    changed(Change::Listed(std::mem::take(&mut listed)))
                }
                Ok(watcher::Event::Apply(object)) => {
                    let (key, object) = entry(object);
                    changed(Change::Applied(key, object));
                }
                Ok(watcher::Event::Delete(object)) => changed(Change::Deleted(entry(object).0)),
                Err(error) => {
                    let failure = failure(error);
                    match failure.code() {
                        Some(code @ (403 | 404)) => return code,
                        Some(410) => {}
                        _ => self.server.trouble.failed(format!("read {resource}"), &failure),
                    }
                }
            }
        }
    }
}

fn entry(object: DynamicObject) -> (Key, Value) {
    let DynamicObject { mut metadata, mut data, .. } = object;
    metadata.managed_fields = None;
    let [namespace, name] =
        [&metadata.namespace, &metadata.name].map(|it| it.as_deref().unwrap_or_default());
    data["metadata"] = json!(metadata);
    (Key::new(namespace, name), data)
}

fn failure(error: watcher::Error) -> Failure {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        WatchError(status)
        | InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status)) => {
            Failure::Status { status, retry_after: Default::default() }
        }
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        other => Failure::Garbled(other.to_string()),
    }
}
