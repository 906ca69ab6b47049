//! What the three clouds' clients share: one HTTP client, also for fetching credentials.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, Response};
use reqsign_core::{Context, ErrorKind, FileRead, HttpSend, StaticEnv};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqwest::{Client, NoProxy, Proxy, Url};
use serde_json::Value;

use crate::web::{self, REQUEST_LIMIT, root_cause};
use crate::{Access, Error};

pub(crate) struct Link {
    pub access: Access,
    pub context: Context,
    client: Client,
}

#[derive(Clone, Debug)]
struct Io(Client);

impl Link {
    pub fn new(access: &Access) -> Result<Self, Error> {
        let either_case = |name: &str| access.var(name).or(access.var(&name.to_lowercase()));
        let mut builder = web::client();
        if let Some(proxy) = either_case("HTTPS_PROXY") {
            let proxy = Proxy::https(proxy);
            let proxy = proxy.map_err(|_| Error::misconfigured("HTTPS_PROXY is not a URL"))?;
            let exceptions = either_case("NO_PROXY").and_then(NoProxy::from_string);
            builder = builder.proxy(proxy.no_proxy(exceptions));
        }
        let client =
            builder.build().map_err(|it| Error::misconfigured(root_cause(&it).to_string()))?;
        let context = Context::new()
            .with_env(StaticEnv { home_dir: None, envs: (*access.environment).clone() })
            .with_crypto(RustCryptoProvider::new())
            .with_file_read(Io(client.clone()))
            .with_http_send(Io(client.clone()));
        Ok(Self { access: access.clone(), context, client })
    }

    /// A refusal comes back without the secrets, which some quote from the request.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        secrets: &[&str],
    ) -> Result<Response<String>, Error> {
        let mut response = web::exchange(&self.client, request, REQUEST_LIMIT).await?;
        if !response.status().is_success() {
            for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
                *response.body_mut() = response.body().replace(secret, "[hidden]");
            }
        }
        Ok(response)
    }

    pub async fn send_json(
        &self,
        request: Request<Option<Value>>,
        token: &str,
    ) -> Result<Response<String>, Error> {
        let mut request = request.map(|body| body.map_or(Bytes::new(), |it| it.to_string().into()));
        let bearer = http::HeaderValue::try_from(format!("Bearer {token}"));
        let mut bearer = bearer.map_err(|_| Error::misconfigured("the token is malformed"))?;
        bearer.set_sensitive(true);
        let length = request.body().len();
        let has_body = request.method() != Method::GET;
        let headers = request.headers_mut();
        headers.insert(AUTHORIZATION, bearer);
        if has_body {
            headers.insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
            // Google's front end answers 411 to a POST without it, even an empty one.
            headers.insert(http::header::CONTENT_LENGTH, length.into());
        }
        self.send(request, &[token]).await
    }

    pub fn sha256(&self, data: &[u8]) -> [u8; 32] {
        let digest = self.context.crypto_provider().and_then(|crypto| crypto.sha256(data));
        digest.expect("the context has SHA-256")
    }
}

pub(crate) fn request<B>(method: Method, url: &Url, body: B) -> Result<Request<B>, Error> {
    let request = Request::builder().method(method).uri(url.as_str()).body(body);
    request.map_err(|error| Error::misconfigured(error.to_string()))
}

/// Of the causes, only those from files and sockets are told: a parser may quote a token.
pub(crate) fn no_credentials(error: reqsign_core::Error) -> Error {
    let mut words = vec![format!("cannot get credentials: {error}")];
    words.extend(error.context().iter().cloned());
    let cause = root_cause(&error);
    if cause.is::<std::io::Error>() || cause.is::<Error>() {
        words.push(cause.to_string());
    }
    let words = words.join("; ");
    match error.kind() {
        ErrorKind::RateLimited => Error::throttled(None, words),
        _ if error.is_retryable() => Error::uncertain(words),
        _ => Error::misconfigured(words),
    }
}

impl HttpSend for Io {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        let response = web::exchange(&self.0, request, REQUEST_LIMIT).await.map_err(|error| {
            reqsign_core::Error::unexpected("no answer").with_source(error).set_retryable(true)
        })?;
        Ok(response.map(Bytes::from))
    }
}

impl FileRead for Io {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(tokio::fs::read(path).await?)
    }
}
