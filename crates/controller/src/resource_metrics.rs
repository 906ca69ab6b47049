//! CPU and memory usage, from the resource metrics API that metrics-server provides.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};
use windlass_api::parse_duration;
use windlass_api::wire::{Amounts, Meta};

use crate::resource::Resource;
use crate::server::{Failure, Server};

const POD_METRICS: Resource =
    Resource { group: "metrics.k8s.io", version: "v1beta1", plural: "pods" };
/// It may be about every pod of a namespace.
const LARGEST_ANSWER: usize = 64 << 20;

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

/// `selector` is in the syntax of `kubectl -l`; the empty one takes the whole namespace.
pub(crate) async fn pod_usage(
    server: &Server,
    namespace: &str,
    selector: &str,
) -> Result<Vec<PodUsage>, Failure> {
    server.list(&POD_METRICS.collection_path(namespace), selector, LARGEST_ANSWER).await
}

fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(source)?).map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use windlass_testbed::metrics::{Mock, Reply};

    use super::*;

    #[tokio::test]
    async fn an_endless_answer_or_refusal_is_cut_off() -> Result<(), Box<dyn std::error::Error>> {
        for (code, words) in [(200, "larger than 64 MiB"), (500, "Internal Server Error (500)")] {
            let mock = Mock::start(move |_| Reply::Endless(code)).await?;
            let client = kube::Config::new(mock.url().parse()?).try_into()?;
            let usage = pod_usage(&Server::new(client, mock.url()), "default", "").await;
            let failure = usage.err().ok_or("it was read")?.to_string();
            assert!(failure.contains(words), "{failure}");
        }
        Ok(())
    }
}
