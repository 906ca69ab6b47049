//! Keeps the engine's copy of one kind current: discover, list, watch, and again.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use http_body_util::BodyExt;
use kube::api::WatchParams;
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::{info, warn};
use windlass_api::wire::Header;
use windlass_api::{KindInfo, Translator};
use windlass_core::Event;
use windlass_core::object::{Kind, Object};

use crate::discovery::{Discovery, Served};
use crate::engine_thread::Input;
use crate::list::Source;
use crate::permissions::doing_without;
use crate::pod_index::PodIndex;
use crate::server::{Failure, REQUEST_TIMEOUT, Server, within};

/// A connection that dies silently blinds us for this long, and a little more.
pub(crate) const WATCH_SECONDS: u32 = 60;
/// A server that ends every watch at once is not asked again any faster.
const SHORTEST_WATCH: Duration = Duration::from_millis(250);
/// Failures in a row after which our copy is too old to decide on.
const RESUME_ATTEMPTS: usize = 4;

#[derive(Clone)]
pub(crate) struct Watcher {
    pub server: Server,
    pub translator: Translator,
    pub discovery: Arc<Discovery>,
    pub served: Arc<Served>,
    pub pods: Arc<PodIndex>,
    pub engine: Sender<Input>,
}

/// What the engine has of a kind.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    /// It has been told `ListStarted`, and decides nothing.
    Loading,
    Complete,
    Absent,
}

#[derive(Deserialize)]
struct Change<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watcher {
    /// Never returns. The engine has already been told that the first list has started.
    pub async fn follow(self, info: &'static KindInfo) {
        let (mut held, mut delays) = (Held::Loading, backoff());
        let mut rounds = self.discovery.rounds();
        let mut was_forbidden = false;
        loop {
            let started = Instant::now();
            let failure = match self.list_and_watch(info, &mut held).await {
                Some(failure) if failure.code() == Some(403) && info.is_dispensable() => {
                    if !std::mem::replace(&mut was_forbidden, true) {
                        warn!("{}", doing_without(info));
                    }
                    // What we had of it stays, or running gangs would fall apart.
                    self.stop_loading(info, &mut held).await;
                    self.served.set(info.kind, None);
                    rounds.tick().await;
                    continue;
                }
                Some(failure) if !(failure.code() == Some(404) && info.optional) => failure,
                _ => {
                    self.forget(info, &mut held).await;
                    rounds.tick().await;
                    continue;
                }
            };
            // Old groups are safe to decide on, so one broken CRD need not stop everything.
            if held == Held::Complete && !matches!(info.kind, Kind::Group(_)) {
                self.send(vec![Event::ListStarted(info.kind)]).await;
                held = Held::Loading;
            }
            if info.is_dispensable() && info.optional {
                self.stop_loading(info, &mut held).await;
            }
            match failure.code() {
                Some(410) => info!("listing {} again: {failure}", info.plural),
                _ => self.server.trouble.failed(format!("read {}", info.plural), &failure),
            }
            if started.elapsed().as_secs() > WATCH_SECONDS.into() {
                delays = backoff();
            }
            pause(&mut delays, &failure).await;
        }
    }

    /// `None` if the server does not have the kind.
    async fn list_and_watch(&self, info: &'static KindInfo, held: &mut Held) -> Option<Failure> {
        // A restarting server's discovery can lack kinds, so only a 404 takes a known one away.
        let resource = match self.served.get(info.kind) {
            Some(known) => known,
            None => match self.discovery.find(info).await {
                Ok(found) => found?,
                Err(failure) => return Some(failure),
            },
        };
        let (server, translator) = (self.server.clone(), self.translator.clone());
        let source = Source { server, translator, info, resource };
        Some(match self.list(&source, held).await {
            Ok(version) => {
                let index = (info.kind == Kind::Pod).then_some(&self.pods);
                index.inspect(|pods| pods.set_watched(true));
                let failure = self.watch(&source, version).await;
                index.inspect(|pods| pods.set_watched(false));
                failure
            }
            Err(failure) => {
                // Its objects exist, so their pods must not be taken for independent ones.
                if !matches!(failure.code(), Some(403 | 404)) {
                    self.served.set(info.kind, Some(resource));
                }
                failure
            }
        })
    }

    /// Lets the engine go on with as much of a kind as has been read.
    async fn stop_loading(&self, info: &KindInfo, held: &mut Held) {
        if *held == Held::Loading {
            *held = Held::Complete;
            self.send(vec![Event::ListFinished(info.kind)]).await;
        }
    }

    async fn forget(&self, info: &KindInfo, held: &mut Held) {
        if let Some(resource) = self.served.set(info.kind, None) {
            info!("{resource} are no longer served");
        }
        if std::mem::replace(held, Held::Absent) != Held::Absent {
            self.send(vec![Event::ListStarted(info.kind), Event::ListFinished(info.kind)]).await;
        }
    }

    /// Returns the version to watch from. A kind that has just appeared holds the engine up only
    /// from its first page, so not at all if we may not read it.
    async fn list(&self, source: &Source, held: &mut Held) -> Result<String, Failure> {
        let (kind, resource) = (source.info.kind, source.resource);
        let mut listing = source.list().await?;
        self.server.trouble.reached_server();
        if self.served.set(kind, Some(resource)) != Some(resource) && source.info.optional {
            info!("watching {resource} {}", resource.version);
        }
        *held = Held::Loading;
        self.send(vec![Event::ListStarted(kind)]).await;
        while let Some(objects) = listing.next_page().await? {
            self.send(objects.into_iter().map(Event::Applied).collect()).await;
        }
        self.send(vec![Event::ListFinished(kind)]).await;
        *held = Held::Complete;
        Ok(listing.version)
    }

    /// Resumes for as long as it can, and returns why it takes a new list.
    async fn watch(&self, source: &Source, mut version: String) -> Failure {
        let (mut failures, mut delays) = (0, backoff());
        loop {
            let (started, from) = (Instant::now(), version.clone());
            let result = self.watch_once(source, &mut version).await;
            if result.is_ok() || version != from {
                (failures, delays) = (0, backoff());
            }
            let Err(failure) = result else {
                sleep_until(started + SHORTEST_WATCH).await;
                continue;
            };
            failures += 1;
            if failures > RESUME_ATTEMPTS || matches!(failure.code(), Some(404 | 410)) {
                return failure;
            }
            self.server.trouble.failed(format!("watch {}", source.resource), &failure);
            pause(&mut delays, &failure).await;
        }
    }

    async fn watch_once(&self, source: &Source, version: &mut String) -> Result<(), Failure> {
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let request = source.request().watch(&params, version);
        let mut body = within(REQUEST_TIMEOUT, self.server.stream(request)).await?;
        self.server.trouble.reached_server();
        let deadline = Instant::now() + Duration::from_secs(WATCH_SECONDS.into()) + REQUEST_TIMEOUT;
        let silent = |_| Failure::NoAnswer("a watch fell silent".into());
        let mut unread = Vec::new();
        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(silent)? {
            let Ok(bytes) = frame?.into_data() else { continue };
            unread.extend_from_slice(&bytes);
            let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') else { continue };
            let whole = unread.len() - bytes.len() + last + 1;
            let mut events = Vec::new();
            let result = read_changes(source, &self.pods, &unread[..whole], version, &mut events);
            unread.drain(..whole);
            self.send(events).await;
            result?;
        }
        Ok(())
    }

    async fn send(&self, events: Vec<Event>) {
        if !events.is_empty() {
            // The term ends when its engine does.
            let _ = self.engine.send(Input::Events(events)).await;
        }
    }
}

fn read_changes(
    source: &Source,
    pods: &PodIndex,
    lines: &[u8],
    version: &mut String,
    events: &mut Vec<Event>,
) -> Result<(), Failure> {
    for change in serde_json::Deserializer::from_slice(lines).into_iter() {
        let Change { r#type, object } = change?;
        let reached = match r#type {
            "ADDED" | "MODIFIED" => {
                let (decoded, reached) = source.decode(object);
                if let Some(Object::Pod(pod)) = &decoded {
                    pods.update(&pod.key, Some(object.get()));
                }
                events.extend(decoded.map(Event::Applied));
                reached
            }
            "ERROR" => {
                let status: Box<Status> = serde_json::from_str(object.get())?;
                return Err(Failure::Status { status, retry_after: Duration::ZERO });
            }
            deleted_or_bookmark => {
                let Header { metadata } = serde_json::from_str(object.get())?;
                if deleted_or_bookmark == "DELETED" {
                    if source.info.kind == Kind::Pod {
                        pods.update(&metadata.key(), None);
                    }
                    events.push(Event::Deleted(source.info.kind, metadata.key()));
                }
                metadata.resource_version
            }
        };
        if !reached.is_empty() {
            version.replace_range(.., &reached);
        }
    }
    Ok(())
}

fn backoff() -> ExponentialBackoff {
    let (shortest, longest) = (Duration::from_millis(100), Duration::from_secs(5));
    let delays = ExponentialBuilder::new().with_min_delay(shortest).with_max_delay(longest);
    delays.with_jitter().without_max_times().build()
}

async fn pause(delays: &mut ExponentialBackoff, failure: &Failure) {
    sleep(delays.next().unwrap_or_default().max(failure.retry_after())).await;
}
