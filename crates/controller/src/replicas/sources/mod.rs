//! Reads a scaler's metrics, each from its source.

mod exposition;
mod metrics_api;
mod presets;
mod prometheus;
mod scrape;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use reqwest::{ClientBuilder, Response, redirect};
use tokio::sync::Semaphore;
use windlass_api::crd::scaler::{ModelServer, Origin, Scaler, Via, replica, request};
use windlass_api::wire::Pod;
use windlass_core::object::Name;
use windlass_core::replicas::{Metric, PodReading, Reading, Replica, Sample};

use self::exposition::Wanted;
use self::prometheus::Prometheus;
pub use self::prometheus::PrometheusOptions;
use self::scrape::{Pool, Scraper};
use super::{ReplicaOptions, Shared};
use crate::error::root_cause;
use crate::server::Server;

/// Of each source, so that one that hangs neither uses up our sockets nor delays the others.
const READS_AT_ONCE: usize = 128;
const LARGEST_ANSWER: usize = 4 << 20;

pub(super) struct Sources {
    prometheus: Option<Prometheus>,
    scrapes: Arc<Pool>,
    resource_api: Semaphore,
    custom_api: Semaphore,
    external_api: Semaphore,
}

impl Sources {
    pub fn new(server: &Server, options: &ReplicaOptions) -> Self {
        let [resource_api, custom_api, external_api] = [READS_AT_ONCE; 3].map(Semaphore::new);
        let prometheus = options.prometheus.clone().map(Prometheus::new);
        Self {
            prometheus,
            scrapes: Arc::new(Pool::new(server)),
            resource_api,
            custom_api,
            external_api,
        }
    }
}

enum Values {
    Total(Sample),
    ByPod(HashMap<Name, Sample>),
}

enum Source {
    MetricsApi,
    /// As it is sent, and the label that names the pod.
    Prometheus(String, String),
    Scrape {
        scraper: Scraper,
        is_rate: bool,
    },
}

struct Reader {
    source: Source,
    /// Kept for the steps between two syncs, unless it is scraped.
    latest: Option<Result<Values, String>>,
}

/// Of one scaler.
pub(super) struct Readers {
    metrics: Vec<Reader>,
    inference: Option<(ModelServer, Scraper)>,
}

impl Readers {
    pub fn new(scaler: &Scaler, shared: &Shared) -> Result<Self, String> {
        let Sources { prometheus, scrapes, .. } = &shared.sources;
        let source = |metric: &Metric, origin: &Origin| match &origin.via {
            Via::MetricsApi => Ok(Source::MetricsApi),
            Via::Prometheus(it) => {
                let server = prometheus.as_ref().ok_or("Windlass runs without --prometheus-url")?;
                let query = server.confine(&it.query, &origin.selector, &scaler.key.namespace)?;
                Ok(Source::Prometheus(query, it.pod_label.clone().unwrap_or("pod".into())))
            }
            Via::Scrape(it) => {
                let sums = vec![it.series(&metric.name, &origin.selector)?];
                let scraper =
                    Scraper::new(scrapes, it.port, &it.path, Wanted { sums, buckets: None });
                Ok(Source::Scrape { scraper, is_rate: it.rate == Some(true) })
            }
        };
        let metrics = scaler.spec.metrics.iter().zip(&scaler.origins).map(|(metric, origin)| {
            let located = |cause: String| format!("the source of {}: {cause}", metric.name);
            Ok(Reader { source: source(metric, origin).map_err(located)?, latest: None })
        });
        let inference = scaler.inference.as_ref().map(|it| {
            let (port, wanted) = presets::of(it.server);
            (it.server, Scraper::new(scrapes, it.port.unwrap_or(port), &it.path, wanted))
        });
        Ok(Self { metrics: metrics.collect::<Result<_, String>>()?, inference })
    }

    /// How often to read, if anything is scraped.
    pub fn period(&self) -> Option<Duration> {
        let mut scrapers = self.metrics.iter().filter_map(|reader| match &reader.source {
            Source::Scrape { scraper, .. } => Some(scraper),
            _ => None,
        });
        scrapers.next().or(self.inference.as_ref().map(|it| &it.1)).map(Scraper::period)
    }

    pub fn expire(&mut self) {
        self.metrics.iter_mut().for_each(|reader| reader.latest = None);
    }

    /// `selector` is the one that gave `pods`.
    pub async fn read(
        &mut self,
        shared: &Shared,
        scaler: &Scaler,
        selector: &str,
        pods: &[Arc<Pod>],
    ) -> (Vec<Replica>, Vec<Result<Reading, Name>>) {
        let metrics = self.metrics.iter_mut().zip(scaler.spec.metrics.iter().zip(&scaler.origins));
        let readings = join_all(metrics.map(|(reader, (metric, origin))| {
            let namespace = &scaler.key.namespace;
            reader.read(Question { shared, namespace, selector, metric, origin }, pods)
        }));
        let scrape = OptionFuture::from(self.inference.as_mut().map(|it| it.1.scrape(pods)));
        let (readings, _) = tokio::join!(readings, scrape);
        let serving = |pod: &Pod| {
            let (server, scraper) = self.inference.as_ref()?;
            presets::serving(*server, scraper.window(pod)?)
        };
        (
            pods.iter().map(|pod| Replica { serving: serving(pod), ..replica(pod) }).collect(),
            readings,
        )
    }

    /// Why a model server could not be scraped.
    pub fn inference_problem(&self) -> Option<String> {
        self.inference.as_ref()?.1.problem()
    }
}

struct Question<'a> {
    shared: &'a Shared,
    namespace: &'a str,
    /// Of the target's pods.
    selector: &'a str,
    metric: &'a Metric,
    origin: &'a Origin,
}

impl Reader {
    async fn read(&mut self, question: Question<'_>, pods: &[Arc<Pod>]) -> Result<Reading, Name> {
        let Question { shared, metric, origin, .. } = question;
        let is_per_pod = metric.kind.is_per_pod();
        let values = match (&mut self.source, self.latest.take()) {
            (Source::Scrape { scraper, is_rate }, _) => {
                scraper.scrape(pods).await;
                scraper.values(pods, *is_rate, is_per_pod)
            }
            (_, Some(latest)) => latest,
            (Source::MetricsApi, None) => Box::pin(question.ask_metrics_api()).await,
            (Source::Prometheus(query, pod_label), None) => {
                let server = shared.sources.prometheus.as_ref().expect("it confined the query");
                Box::pin(server.ask(query, is_per_pod.then_some(pod_label))).await
            }
        };
        match self.latest.insert(values) {
            Ok(Values::Total(sample)) => Ok(Reading::Total(*sample)),
            Ok(Values::ByPod(samples)) => {
                let reading = |pod: &Arc<Pod>| PodReading {
                    sample: samples.get(&pod.metadata.name).copied(),
                    request: request(pod, &metric.name, origin.container.as_deref()),
                };
                Ok(Reading::PerPod(pods.iter().map(reading).collect()))
            }
            Err(problem) => Err(problem.as_str().into()),
        }
    }
}

/// As old as its oldest part. `None` without any.
fn sum(samples: impl IntoIterator<Item = Sample>) -> Option<Sample> {
    samples.into_iter().reduce(|a, b| Sample {
        value: a.value.saturating_add(b.value),
        at: a.at.min(b.at),
        ..a
    })
}

/// kube has installed the process's cryptography by now, which reqwest needs.
fn http_client(has_tls: bool) -> ClientBuilder {
    let builder = reqwest::Client::builder().redirect(redirect::Policy::none()).no_proxy();
    // An image may have no certificates to load.
    if has_tls { builder } else { builder.tls_certs_only([]) }
}

/// Without the address, which a tenant need not know.
fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() { "no answer in time".into() } else { root_cause(&error.without_url()) }
}

async fn bounded_body(mut response: Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > LARGEST_ANSWER {
            return Err(format!("the answer is larger than {} MiB", LARGEST_ANSWER >> 20));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
