//! An API server in this process, for the types of Kubernetes 1.37 and for faults that a real one
//! will not produce on demand. It keeps objects and revisions; it has no defaults, admission or
//! authorization. In front of a real server, it passes requests on instead of answering them.

mod discovery;
mod relay;
mod request;
mod store;
mod writes;

use std::net::Ipv4Addr;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::stream;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

pub use request::Request;
use store::{Refusal, Store};

use crate::kubeconfig::{connect, write_kubeconfig};
use crate::process::Scratch;
use crate::{Cluster, until};

pub(crate) type Response = http::Response<UnsyncBoxBody<Bytes, !>>;
type Matcher = Box<dyn Fn(&Request) -> bool + Send>;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers with this status code and does nothing.
    Refuse(u16),
    /// Answers 429 with `Retry-After` and does nothing.
    Throttle { seconds: u32 },
    /// Carries the request out, then closes the connection without answering.
    LoseReply,
    /// Closes the connection and does nothing.
    LoseRequest,
    /// Carries the request out, and answers this much later.
    SlowReply(Duration),
}

/// Dereferences to a [`Cluster`] whose own requests are neither recorded nor disturbed. Those made
/// with its kubeconfig are.
pub struct Scripted {
    shared: Arc<Shared>,
    cluster: Cluster,
    _listeners: JoinSet<()>,
}

/// Lets the held requests through when dropped.
#[must_use = "the requests are released when this is dropped"]
pub struct Hold {
    _release: watch::Sender<()>,
}

#[derive(Default)]
struct Shared {
    upstream: Option<kube::Client>,
    store: Mutex<Store>,
    script: Mutex<Script>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct Script {
    requests: Vec<Request>,
    /// Writes that a real server has answered, each with its status code.
    relayed: Vec<(Request, u16)>,
    faults: Vec<(Matcher, usize, Fault)>,
    holds: Vec<(Matcher, watch::Receiver<()>)>,
}

impl Scripted {
    pub async fn start() -> Result<Self> {
        let server = Self::serve(Shared::default()).await?;
        server.create([crate::objects::namespace("default")]).await?;
        Ok(server)
    }

    /// A proxy, whose clients act as the administrator of `cluster`. A request that has reached it
    /// takes effect even if its sender is gone.
    pub async fn in_front_of(cluster: &Cluster) -> Result<Self> {
        Self::serve(Shared { upstream: Some(cluster.client()), ..Shared::default() }).await
    }

    async fn serve(shared: Shared) -> Result<Self> {
        let shared = Arc::new(shared);
        let scratch = Scratch::new()?;
        let mut listeners = JoinSet::new();
        let [own, public] =
            ["own", "admin"].map(|name| scratch.path().join(format!("{name}.kubeconfig")));
        for (kubeconfig, scripted) in [(&own, false), (&public, true)] {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            write_kubeconfig(
                kubeconfig,
                json!({"server": format!("http://{}", listener.local_addr()?)}),
                json!({}),
            )?;
            listeners.spawn(listen(listener, shared.clone(), scripted));
        }
        let cluster = Cluster::new(connect(&own).await?, public, scratch);
        Ok(Self { shared, cluster, _listeners: listeners })
    }

    /// Removes a version such as `scheduling.k8s.io/v1beta1` from the server.
    pub fn stop_serving(&self, api_version: &str) {
        self.shared.store().catalogue.remove(api_version);
    }

    /// Applies `fault` to the next `times` requests that match.
    pub fn inject(
        &self,
        fault: Fault,
        times: usize,
        matches: impl Fn(&Request) -> bool + Send + 'static,
    ) {
        self.shared.script().faults.push((Box::new(matches), times, fault));
    }

    /// Stalls matching requests before they take effect. Matching watches, open ones included, fall
    /// behind.
    pub fn hold(&self, matches: impl Fn(&Request) -> bool + Send + 'static) -> Hold {
        let (release, released) = watch::channel(());
        self.shared.script().holds.push((Box::new(matches), released));
        Hold { _release: release }
    }

    /// Forgets past changes, so that every watch ends with 410 Gone and its client has to list
    /// again.
    pub fn expire_watches(&self) {
        self.shared.store().compact();
        self.shared.changed.send_replace(());
    }

    /// Drops past requests, changes and Events, so that a long run fits in memory.
    pub fn forget_past(&self) {
        self.shared.script().requests.clear();
        self.shared.store().forget_past();
    }

    /// The matching requests so far, in order of arrival, whatever became of them.
    pub fn requests(&self, matches: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.shared.script().requests.iter().filter(|request| matches(request)).cloned().collect()
    }

    /// Waits until at least `count` matching requests have arrived.
    pub async fn wait_requests(
        &self,
        count: usize,
        matches: impl Fn(&Request) -> bool,
    ) -> Result<Vec<Request>> {
        let arrived =
            async || Ok(Some(self.requests(&matches)).filter(|requests| requests.len() >= count));
        until(&format!("{count} matching requests arrive"), arrived).await
    }

    /// Waits until the real server has answered every matching write, and returns its status codes.
    pub async fn wait_relayed(&self, matches: impl Fn(&Request) -> bool) -> Result<Vec<u16>> {
        until("the matching writes are answered", async || {
            let (sent, script) = (self.requests(&matches).len(), self.shared.script());
            let answered = script.relayed.iter().filter(|(request, _)| matches(request));
            Ok(Some(answered.map(|(_, code)| *code).collect::<Vec<_>>())
                .filter(|it| it.len() == sent))
        })
        .await
    }
}

impl Deref for Scripted {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

async fn listen(listener: TcpListener, shared: Arc<Shared>, scripted: bool) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let mut builder = http1::Builder::new();
        builder.half_close(shared.upstream.is_some());
        let shared = shared.clone();
        let service = service_fn(move |request| shared.clone().handle(request, scripted));
        connections.spawn(builder.serve_connection(TokioIo::new(socket), service));
    }
}

impl Shared {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().expect("a request panicked")
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().expect("a matcher panicked")
    }

    /// An error closes the connection.
    async fn handle(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        scripted: bool,
    ) -> Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let request = Request::parse(&head, &body)?;
        let fault = if scripted { self.script().record(&request) } else { None };
        if scripted && request.verb != "watch" {
            self.wait_for_release(&request).await;
        }
        match fault {
            Some(Fault::LoseRequest) => bail!("the script loses this request"),
            Some(Fault::Refuse(code)) => {
                return Ok(refuse(Refusal::new(code, "refused by the script")));
            }
            Some(Fault::Throttle { seconds }) => {
                let mut response = refuse(Refusal::new(429, "throttled by the script"));
                response.headers_mut().insert(RETRY_AFTER, seconds.into());
                return Ok(response);
            }
            Some(Fault::LoseReply | Fault::SlowReply(_)) | None => {}
        }
        let outcome = if let Some(upstream) = &self.upstream {
            Ok(self.relay(upstream, http::Request::from_parts(head, body), request).await?)
        } else if request.verb == "watch" {
            self.clone().watch(request, scripted)
        } else {
            let code = if request.verb == "create" { 201 } else { 200 };
            let outcome = self.store().answer(&request);
            self.changed.send_replace(());
            outcome.map(|body| reply(code, &body))
        };
        match fault {
            Some(Fault::SlowReply(delay)) => sleep(delay).await,
            Some(_) => bail!("the script loses this reply"),
            None => {}
        }
        Ok(outcome.unwrap_or_else(refuse))
    }

    async fn wait_for_release(&self, request: &Request) {
        let holds: Vec<_> = self
            .script()
            .holds
            .iter()
            .filter(|(matches, _)| matches(request))
            .map(|(_, it)| it.clone())
            .collect();
        for mut released in holds {
            let _ = released.changed().await;
        }
    }

    fn watch(self: Arc<Self>, request: Request, scripted: bool) -> Result<Response, Refusal> {
        let cursor = self.store().open_watch(&request)?;
        let seconds = request.query.get("timeoutSeconds").and_then(|seconds| seconds.parse().ok());
        let deadline = Instant::now() + Duration::from_secs(seconds.unwrap_or(1800));
        let state = (self.changed.subscribe(), self, request, cursor);
        let frames =
            stream::unfold(state, move |(mut changed, shared, request, mut cursor)| async move {
                loop {
                    if scripted {
                        shared.wait_for_release(&request).await;
                    }
                    let events = shared.store().advance(&request, &mut cursor)?;
                    if !events.is_empty() {
                        let lines: String =
                            events.iter().map(|event| format!("{event}\n")).collect();
                        return Some((
                            Ok(Frame::data(Bytes::from(lines))),
                            (changed, shared, request, cursor),
                        ));
                    }
                    timeout_at(deadline, changed.changed()).await.ok()?.ok()?;
                }
            });
        Ok(json_response(200, StreamBody::new(frames).boxed_unsync()))
    }
}

impl Script {
    /// Returns the fault that is due for this request.
    fn record(&mut self, request: &Request) -> Option<Fault> {
        self.requests.push(request.clone());
        let (_, left, fault) =
            self.faults.iter_mut().find(|(matches, left, _)| *left > 0 && matches(request))?;
        *left -= 1;
        Some(*fault)
    }
}

fn refuse(refusal: Refusal) -> Response {
    reply(refusal.code, &refusal.status())
}

fn reply(code: u16, body: &Value) -> Response {
    json_response(code, Full::from(body.to_string()).boxed_unsync())
}

fn json_response(code: u16, body: UnsyncBoxBody<Bytes, !>) -> Response {
    let response = http::Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    response.body(body).expect("the script gave a valid status code")
}
