//! What `run` serves when it is asked to: probes and metrics on one port, the page on another.

mod map;
mod metrics;
mod page;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tracing::info;
use windlass_controller::replicas::{Summaries, Summary};
use windlass_controller::{Activity, Monitor, Options, Role};
use windlass_core::{GangOverview, Overview};

/// However many ask, the engine is looked at no more often.
const LOOK_LASTS: Duration = Duration::from_secs(2);
/// The engine's steps are bounded, and take milliseconds.
const LONGEST_STEP: Duration = Duration::from_secs(120);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    /// Serve /healthz, /readyz and /metrics on this PORT of 127.0.0.1, or on IP:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    metrics_address: Option<SocketAddr>,
    /// Serve the read-only page likewise; it has no login, and shows every namespace
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    web_address: Option<SocketAddr>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or_else(|_| text.parse()).map_err(|_| {
        "expected a port such as 8080, which is on 127.0.0.1, or an address such as 0.0.0.0:8080"
    })
}

/// All that is shown, at one moment.
struct View {
    is_dry_run: bool,
    activity: Activity,
    /// Only the leader has one.
    overview: Option<Overview>,
    scalers: Vec<Summary>,
}

struct Shared {
    monitor: Arc<Monitor>,
    scalers: Arc<Summaries>,
    view: Mutex<Option<(Instant, Arc<View>)>>,
}

impl Shared {
    /// One at a time, and off the thread that sends the bindings.
    async fn render(&self, text: impl FnOnce(&View) -> String + Send + 'static) -> String {
        let mut latest = self.view.lock().await;
        let (_, view) = match &mut *latest {
            Some(fresh) if fresh.0.elapsed() < LOOK_LASTS => fresh,
            stale => {
                let (overview, activity) = (self.monitor.overview().await, self.monitor.activity());
                let view = View {
                    is_dry_run: self.monitor.dry_run,
                    activity,
                    overview,
                    scalers: self.scalers.snapshot(),
                };
                stale.insert((Instant::now(), Arc::new(view)))
            }
        };
        let view = view.clone();
        tokio::task::spawn_blocking(move || text(&view)).await.expect("rendering does not panic")
    }
}

impl Args {
    /// Serves for as long as the runtime lasts.
    pub async fn start(self, options: &Options) -> anyhow::Result<()> {
        let (monitor, scalers) = (options.monitor.clone(), options.replicas.summaries.clone());
        let shared = Arc::new(Shared { monitor, scalers, view: Mutex::default() });
        let probes = Router::new().route("/healthz", get(health)).route("/readyz", get(readiness));
        let sites = [
            ("probes and metrics", self.metrics_address, probes.route("/metrics", get(metrics))),
            ("the page", self.web_address, Router::new().route("/", get(page))),
        ];
        for (what, address, mut router) in sites {
            let Some(address) = address else { continue };
            let listener = TcpListener::bind(address).await;
            let listener = listener.with_context(|| format!("cannot serve {what} on {address}"))?;
            info!("serving {what} on http://{}", listener.local_addr()?);
            if address.ip().to_canonical().is_loopback() {
                router = router.layer(from_fn(refuse_foreign_hosts));
            }
            tokio::spawn(axum::serve(listener, router.with_state(shared.clone())).into_future());
        }
        Ok(())
    }
}

/// Else any site could read the page through its visitor's browser, by a name that it points here.
async fn refuse_foreign_hosts(request: Request, next: Next) -> Response {
    let is_local = |host: &str| {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
    };
    match request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes())) {
        Some(Ok(authority)) if is_local(authority.host()) => next.run(request).await,
        _ => (StatusCode::FORBIDDEN, "This port answers only as localhost.\n").into_response(),
    }
}

/// An outage of the API server is no reason for a restart.
async fn health(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let step = shared.monitor.activity().step_started;
    probe(step.is_none_or(|started| started.elapsed() < LONGEST_STEP), "the engine is stuck\n")
}

/// A standby is ready too, or no rollout could finish.
async fn readiness(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    probe(shared.monitor.activity().role != Role::Starting, "starting\n")
}

fn probe(passes: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if passes { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, OPEN_METRICS)], shared.render(metrics::text).await)
}

#[derive(serde::Deserialize)]
struct Choices {
    /// The node label that the map is grouped by.
    by: Option<String>,
}

async fn page(State(shared): State<Arc<Shared>>, choices: Query<Choices>) -> impl IntoResponse {
    let headers = [
        (header::REFRESH, "30"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Html(shared.render(move |view| page::html(view, choices.by.as_deref())).await))
}

/// From worst to best.
const GANG_STATES: [&str; 4] = ["Stranded", "BelowMinimum", "Waiting", "Running"];

fn gang_state(gang: &GangOverview) -> &'static str {
    match gang.summary.running {
        0 => "Waiting",
        _ if gang.summary.missing == 0 => "Running",
        _ if gang.is_stranded => "Stranded",
        _ => "BelowMinimum",
    }
}
