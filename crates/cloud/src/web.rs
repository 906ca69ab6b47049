//! Single HTTP requests, bounded in time and size, and never retried or redirected.

use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Request, Response, StatusCode};
use reqwest::{Client, ClientBuilder, Url, redirect};
use serde::de::DeserializeOwned;
use windlass_core::object::FaultKind;

use crate::{Error, diagnose};

pub(crate) const REQUEST_LIMIT: Duration = Duration::from_secs(30);
pub(crate) const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// Azure's list of a region's machine sizes is the largest answer.
pub(crate) const MAX_ANSWER_BYTES: usize = 64 << 20;
/// Ends a list whose pages never do.
pub(crate) const MAX_PAGES: usize = 200;

#[allow(deprecated, reason = "the Kubernetes client already builds ring")]
pub(crate) fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Without a proxy, which must never see a request to a metadata server.
pub(crate) fn client() -> ClientBuilder {
    // It fails only if there is one already.
    let _ = cryptography().install_default();
    Client::builder()
        .user_agent(concat!("windlass/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_LIMIT)
        .redirect(redirect::Policy::none())
        .no_proxy()
}

pub(crate) async fn exchange(
    client: &Client,
    request: Request<Bytes>,
    limit: Duration,
) -> Result<Response<String>, Error> {
    let host = request.uri().host().unwrap_or_default().to_owned();
    let silent =
        |error: reqwest::Error| Error::uncertain(format!("{host}: {}", root_cause(&error)));
    let mut request = reqwest::Request::try_from(request).map_err(silent)?;
    *request.timeout_mut() = Some(limit);
    let mut response = client.execute(request).await.map_err(silent)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(silent)? {
        body.extend(chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(too_large());
        }
    }
    Ok(Response::from(response).map(|_| String::from_utf8_lossy(&body).into_owned()))
}

/// What a status other than success means, given the provider's words for it.
pub(crate) fn refusal(response: &Response<String>, words: Option<String>) -> Error {
    let status = response.status();
    // Anything else is a proxy's page.
    let words = words.unwrap_or_else(|| format!("the answer was {status}"));
    let delay = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    match diagnose(&words) {
        kind if status == StatusCode::TOO_MANY_REQUESTS || kind == Some(FaultKind::Unreachable) => {
            Error::throttled(delay.map(Duration::from_secs), words)
        }
        // GCE reports a stock-out as 503.
        Some(kind @ FaultKind::StockOut) => Error::failed(kind, words),
        _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
            Error::uncertain(words)
        }
        kind => Error::failed(kind.unwrap_or(FaultKind::Misconfigured), words),
    }
}

/// Each segment stays one, whatever it holds.
pub(crate) fn below<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(segments);
    url
}

pub(crate) fn json<T: DeserializeOwned>(body: &str) -> Result<T, Error> {
    serde_json::from_str(body).map_err(garbled)
}

pub(crate) fn garbled(cause: impl std::fmt::Display) -> Error {
    Error::uncertain(format!("the answer is not what the provider's API describes: {cause}"))
}

pub(crate) fn too_large() -> Error {
    garbled(format!("it has more than {} MiB or {MAX_PAGES} pages", MAX_ANSWER_BYTES >> 20))
}

pub(crate) fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}
