//! Sources of metrics on loopback: any HTTP server's answers, the metrics APIs, and Prometheus.

use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use futures::stream;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{Response, Uri};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::control_plane::free_ports;
use crate::objects::{Object, cluster_object, object};
use crate::{Cluster, ControlPlane, Process, install, until};

const APIS: [&str; 3] =
    ["metrics.k8s.io/v1beta1", "custom.metrics.k8s.io/v1beta2", "external.metrics.k8s.io/v1beta1"];

/// A Deployment whose pods have the label `app` with its name.
pub fn deployment(name: &str, replicas: u32, template: Object) -> Object {
    let template = template.label("app", name).spec(json!({"restartPolicy": null})).template();
    let selector = json!({"matchLabels": {"app": name}});
    object("apps/v1", "Deployment", name)
        .spec(json!({"replicas": replicas, "selector": selector, "template": template}))
}

/// A reactive WorkloadScaler for the Deployment of its name, with up to 50 replicas.
pub fn scaler(name: &str, metrics: Value) -> Object {
    object("windlass.dev/v1alpha1", "WorkloadScaler", name).spec(json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "maxReplicas": 50,
        "mode": "Reactive",
        "metrics": metrics,
    }))
}

/// A Pods or External metric that aims at `target` for each replica.
pub fn average(kind: &str, name: &str, target: impl ToString) -> Value {
    let target = json!({"type": "AverageValue", "averageValue": target.to_string()});
    json!({"type": kind, kind.to_lowercase(): {"metric": {"name": name}, "target": target}})
}

/// A pod of that Deployment that has long been ready, at a loopback address.
pub fn ready_pod(app: &str, index: usize) -> Object {
    let long_ago = "2020-01-01T00:00:00Z";
    crate::objects::pod(&format!("{app}-{index}"), 0).label("app", app).on("n0").with(
        json!({"status": {
            "phase": "Running",
            "podIP": "127.0.0.1",
            "startTime": long_ago,
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": long_ago}],
        }}),
    )
}

pub enum Reply {
    Text(String),
    Json(Value),
    Status(u16),
    /// To this path of the same server.
    Redirect(&'static str),
    /// With this status, and a body that goes on for as long as it is read.
    Endless(u16),
    Never,
}

/// A request, as a mock sees it.
#[derive(Clone, Debug)]
pub struct Asked(Uri);

impl Asked {
    pub fn path(&self) -> &str {
        self.0.path()
    }

    /// Empty if it is absent.
    pub fn parameter(&self, name: &str) -> String {
        let mut pairs = form_urlencoded::parse(self.0.query().unwrap_or_default().as_bytes());
        pairs.find(|(key, _)| key == name).map_or_default(|(_, value)| value.into())
    }
}

/// Answers until it is dropped.
pub struct Mock {
    pub port: u16,
    asked: Arc<Mutex<Vec<Asked>>>,
    _task: JoinSet<()>,
}

impl Mock {
    pub async fn start(answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Result<Self> {
        Self::serve(None, Arc::new(answer)).await
    }

    /// Provides the resource, custom and external metrics APIs through the API server.
    pub async fn metrics_apis(
        plane: &ControlPlane,
        answer: impl Fn(&Asked) -> Reply + Send + Sync + 'static,
    ) -> Result<Self> {
        let certificates = CertificateDer::pem_file_iter(plane.folder().join("apiserver.crt"))?;
        let key = PrivateKeyDer::from_pem_file(plane.folder().join("apiserver.key"))?;
        let provider = CryptoProvider::get_default().context("kube has installed one")?;
        let tls = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(certificates.collect::<Result<_, _>>()?, key)?;
        let answer = move |asked: &Asked| match asked.path().strip_prefix("/apis/") {
            Some(api) if APIS.contains(&api) => {
                let pods = json!({"name": "pods", "singularName": "", "namespaced": true, "kind": "Metrics", "verbs": ["get"]});
                Reply::Json(
                    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api, "resources": [pods]}),
                )
            }
            Some(path) if path.contains("/namespaces/") => answer(asked),
            _ => Reply::Status(404),
        };
        let mock = Self::serve(Some(Arc::new(tls).into()), Arc::new(answer)).await?;
        // The API server dials an ExternalName itself, which keeps this on loopback.
        let service = json!({"type": "ExternalName", "externalName": "localhost"});
        plane.create([object("v1", "Service", "metrics").spec(service)]).await?;
        for api in APIS {
            let (group, version) = api.split_once('/').unwrap_or_default();
            let name = format!("{version}.{group}");
            let service =
                cluster_object("apiregistration.k8s.io/v1", "APIService", &name).spec(json!({
                    "group": group,
                    "version": version,
                    "service": {"namespace": "default", "name": "metrics", "port": mock.port},
                    "insecureSkipTLSVerify": true,
                    "groupPriorityMinimum": 100,
                    "versionPriority": 100,
                }));
            plane.create([service]).await?;
            let path = format!("/apis/{api}");
            until(&format!("{api} is served"), async || Ok(plane.get_path(&path).await.ok()))
                .await?;
        }
        Ok(mock)
    }

    async fn serve(
        tls: Option<TlsAcceptor>,
        answer: Arc<dyn Fn(&Asked) -> Reply + Send + Sync>,
    ) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, asked) = (listener.local_addr()?.port(), Arc::<Mutex<Vec<_>>>::default());
        let log = asked.clone();
        let service = service_fn(move |request: http::Request<_>| {
            let asked = Asked(request.uri().clone());
            let reply = answer(&asked);
            log.lock().expect("nothing panics under this lock").push(asked);
            respond(reply)
        });
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (tls, service, http) = (tls.clone(), service.clone(), http1::Builder::new());
                connections.spawn(async move {
                    match tls {
                        Some(tls) => http
                            .serve_connection(TokioIo::new(tls.accept(socket).await.ok()?), service)
                            .await
                            .ok(),
                        None => http.serve_connection(TokioIo::new(socket), service).await.ok(),
                    }
                });
            }
        });
        Ok(Self { port, asked, _task: task })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Asked> {
        std::mem::take(&mut self.asked.lock().expect("nothing panics under this lock"))
    }
}

async fn respond(reply: Reply) -> Result<crate::scripted::Response, !> {
    let response = Response::builder();
    let response = match reply {
        Reply::Text(text) => response.header(CONTENT_TYPE, "text/plain; version=0.0.4").body(text),
        Reply::Json(json) => {
            response.header(CONTENT_TYPE, "application/json").body(json.to_string())
        }
        Reply::Status(code) => response.status(code).body(String::new()),
        Reply::Redirect(path) => response.status(307).header(LOCATION, path).body(String::new()),
        Reply::Endless(code) => {
            let chunk = Bytes::from(vec![b' '; 1 << 16]);
            let body = StreamBody::new(stream::repeat_with(move || Ok(Frame::data(chunk.clone()))));
            return Ok(response.status(code).body(body.boxed_unsync()).expect("it is valid"));
        }
        Reply::Never => std::future::pending().await,
    };
    Ok(response.expect("it is valid").map(BodyExt::boxed_unsync))
}

/// The real one.
pub struct Prometheus {
    pub url: String,
    _process: Process,
}

impl Prometheus {
    /// Scrapes each mock every second, and labels its series with that namespace.
    pub async fn start(cluster: &Cluster, targets: &[(&Mock, &str)]) -> Result<Self> {
        let program = tokio::task::spawn_blocking(|| install::program("prometheus")).await??;
        let targets = targets.iter().map(|(mock, namespace)| {
            json!({"targets": [format!("127.0.0.1:{}", mock.port)], "labels": {"namespace": namespace}})
        });
        let job = json!({"job_name": "pods", "scrape_interval": "1s", "static_configs": Vec::from_iter(targets)});
        std::fs::write(
            cluster.folder().join("prometheus.yml"),
            json!({"scrape_configs": [job]}).to_string(),
        )?;
        let mut command = Command::new(program);
        let [port, ..] = free_ports()?;
        command.current_dir(cluster.folder()).arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let process = cluster.spawn(&mut command)?;
        process.wait_for_log("ready to receive web requests").await?;
        Ok(Self { url: format!("http://127.0.0.1:{port}"), _process: process })
    }
}
