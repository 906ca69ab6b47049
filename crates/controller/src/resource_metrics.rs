//! CPU and memory usage, from the resource metrics API that metrics-server provides.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ListParams;
use kube::core::Request;
use serde::{Deserialize, Deserializer};
use windlass_api::parse_duration;
use windlass_api::wire::{Amounts, Meta};

use crate::resource::Resource;
use crate::server::{Failure, REQUEST_TIMEOUT, Server};

const POD_METRICS: Resource =
    Resource { group: "metrics.k8s.io", version: "v1beta1", plural: "pods" };

#[derive(Deserialize)]
pub(crate) struct PodUsage {
    pub metadata: Meta,
    /// The end of the window.
    pub timestamp: Timestamp,
    #[serde(default, deserialize_with = "duration")]
    pub window: Duration,
    #[serde(default)]
    pub containers: Vec<ContainerUsage>,
}

#[derive(Deserialize)]
pub(crate) struct ContainerUsage {
    pub name: String,
    pub usage: Amounts,
}

#[derive(Deserialize)]
pub(crate) struct Items<T> {
    pub items: Option<Vec<T>>,
}

/// `selector` is in the syntax of `kubectl -l`; the empty one takes the whole namespace.
pub(crate) async fn pod_usage(
    server: &Server,
    namespace: &str,
    selector: &str,
) -> Result<Vec<PodUsage>, Failure> {
    let request = Request::new(POD_METRICS.collection_path(namespace));
    let body = server.fetch(request.list(&ListParams::default().labels(selector)), REQUEST_TIMEOUT);
    Ok(serde_json::from_slice::<Items<_>>(&body.await?)?.items.unwrap_or_default())
}

fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(source)?).map_err(serde::de::Error::custom)
}
