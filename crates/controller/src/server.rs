//! Single requests, each with a deadline, none retried.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request};
use http_body_util::{BodyExt, Limited};
use kube::Client;
use kube::api::ListParams;
use kube::client::Body;
use kube::core::Status;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::root_cause;
use crate::trouble::TroubleLog;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
/// An aggregated API's refusals are passed on as they come.
const LARGEST_REFUSAL: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{} ({})", .status.message, .status.code)]
    Status { status: Box<Status>, retry_after: Duration },
    /// The request may or may not have arrived.
    #[error("{0}")]
    NoAnswer(String),
    #[error("the answer is not what a Kubernetes API server sends: {0}")]
    Garbled(String),
    #[error("the answer is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("no credentials: {0}")]
    NoCredentials(String),
    #[error("not sent: {0}")]
    NotSent(String),
}

impl Failure {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { status, .. } => Some(status.code),
            _ => None,
        }
    }

    /// How long the server asked us to stay away.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => Duration::ZERO,
        }
    }

    /// A write that failed like this may have taken effect, or still may.
    pub fn is_ambiguous(&self) -> bool {
        match self {
            Self::Status { status, .. } => status.code >= 500 || status.code == 408,
            Self::NoAnswer(_) | Self::Garbled(_) | Self::TooLarge(_) => true,
            Self::NoCredentials(_) | Self::NotSent(_) => false,
        }
    }

    /// The object is gone, or a precondition failed. A patch that names the wrong UID gets 422.
    pub fn is_conflict(&self) -> bool {
        matches!(self.code(), Some(404 | 409 | 422))
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Auth(cause) => Self::NoCredentials(cause.to_string()),
            other => Self::NoAnswer(root_cause(&other)),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Garbled(error.to_string())
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Verb {
    Create,
    Update,
    Delete,
    /// Replaces lists.
    MergePatch,
    /// Merges the lists of built-in kinds by their keys, such as conditions by type.
    StrategicPatch,
}

#[derive(Deserialize)]
pub(crate) struct Items<T> {
    pub items: Option<Vec<T>>,
}

#[derive(Clone)]
pub(crate) struct Server {
    client: Client,
    pub url: Arc<str>,
    pub trouble: Arc<TroubleLog>,
    /// In a dry run. Each write then succeeds unsent, with itself for an answer.
    pub is_read_only: bool,
}

impl Server {
    pub fn new(client: Client, url: String) -> Self {
        Self { client, url: url.into(), trouble: Arc::default(), is_read_only: false }
    }

    /// For watching only.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let body = self.fetch(Request::get(path).body(Vec::new()), REQUEST_TIMEOUT).await?;
        Ok(serde_json::from_slice(&body)?)
    }

    /// `None` if there is no such thing.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Failure> {
        match self.get(path).await {
            Err(failure) if failure.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// In one request. `selector` is in the syntax of `kubectl -l`.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        selector: &str,
        most_bytes: usize,
    ) -> Result<Vec<T>, Failure> {
        let request = kube::core::Request::new(path).list(&ListParams::default().labels(selector));
        self.items(request, most_bytes).await
    }

    /// Stops reading as soon as the answer is too large.
    pub async fn items<T: DeserializeOwned>(
        &self,
        request: Result<Request<Vec<u8>>, impl ToString>,
        most_bytes: usize,
    ) -> Result<Vec<T>, Failure> {
        let body = async { collect(self.stream(request).await?, most_bytes).await };
        let list: Items<T> = serde_json::from_slice(&within(REQUEST_TIMEOUT, body).await?)?;
        Ok(list.items.unwrap_or_default())
    }

    /// The server is told the timeout too, so that it gives up when we do.
    pub async fn write(
        &self,
        verb: Verb,
        path: &str,
        body: &impl Serialize,
        timeout: Duration,
    ) -> Result<Bytes, Failure> {
        if self.is_read_only {
            return Ok(serde_json::to_vec(body)?.into());
        }
        let (method, content_type) = match verb {
            Verb::Create => (Method::POST, "application/json"),
            Verb::Update => (Method::PUT, "application/json"),
            Verb::Delete => (Method::DELETE, "application/json"),
            Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Verb::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
        };
        let separator = if path.contains('?') { '&' } else { '?' };
        // Zero would mean the server's default of a minute.
        let uri = format!("{path}{separator}timeout={}ms", timeout.as_millis().max(1));
        let request = Request::builder().method(method).uri(uri).header(CONTENT_TYPE, content_type);
        self.fetch(request.body(serde_json::to_vec(body)?), timeout).await
    }

    pub async fn fetch(
        &self,
        request: Result<Request<Vec<u8>>, impl ToString>,
        timeout: Duration,
    ) -> Result<Bytes, Failure> {
        within(timeout, async { Ok(self.stream(request).await?.collect_bytes().await?) }).await
    }

    /// The body of a successful answer, unread. The caller sets the deadline.
    pub async fn stream(
        &self,
        request: Result<Request<Vec<u8>>, impl ToString>,
    ) -> Result<Body, Failure> {
        let request = request.map_err(|error| Failure::NotSent(error.to_string()))?;
        let (head, body) = self.client.send(request.map(Body::from)).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        // Proxies, and the server's own throttling, answer in plain text or HTML.
        let words = collect(body, LARGEST_REFUSAL).await.unwrap_or_default();
        let mut status: Status = serde_json::from_slice(&words).unwrap_or_default();
        status.code = head.status.as_u16();
        if status.message.is_empty() {
            status.message = head.status.canonical_reason().unwrap_or("Error").into();
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
        Err(Failure::Status { status: status.boxed(), retry_after })
    }

    /// For failures that end the command. `task` follows "cannot".
    pub fn fatal(&self, task: impl ToString, failure: Failure) -> Error {
        let url = self.url.to_string();
        match failure {
            Failure::NoAnswer(cause) => Error::Unreachable { url, cause },
            Failure::NoCredentials(cause) => Error::NoCredentials { url, cause },
            _ if failure.code() == Some(401) => Error::Unauthorized { url },
            _ => Error::Failed { url, task: task.to_string(), cause: failure.to_string() },
        }
    }
}

async fn collect(body: Body, most_bytes: usize) -> Result<Bytes, Failure> {
    match Limited::new(body, most_bytes).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) => Err(error
            .downcast::<kube::Error>()
            .map_or(Failure::TooLarge(most_bytes), |it| (*it).into())),
    }
}

pub(crate) async fn within<T>(
    timeout: Duration,
    request: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let expired = |_| Failure::NoAnswer(format!("no answer within {timeout:.0?}"));
    tokio::time::timeout(timeout, request).await.map_err(expired)?
}
