//! Requests to Compute Engine v1, within one project and zone.

use http::{Method, StatusCode};
use reqsign_core::Signer;
use reqsign_google::{
    Credential, EnvCredentialProvider, RequestSigner, VmMetadataCredentialProvider,
};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Duration, sleep};

use crate::diagnosis::{Coded, creation_fault};
use crate::identity::{Link, no_credentials, request};
use crate::web::{MAX_PAGES, below, json, refusal, too_large};
use crate::{Access, Error};

/// A `wait` may return at once when the server is overloaded.
const BETWEEN_WAITS: Duration = Duration::from_millis(250);

pub(super) struct Api {
    pub link: Link,
    pub root: Url,
    pub zone: Url,
    signer: Signer<Credential>,
}

#[derive(Default, Deserialize)]
pub(super) struct Errors {
    #[serde(default)]
    errors: Vec<Coded>,
}

impl Errors {
    pub fn words(&self) -> Option<String> {
        Coded::words(&self.errors)
    }
}

#[derive(Deserialize)]
struct Failure {
    #[serde(default)]
    error: Errors,
}

#[derive(Deserialize)]
struct Operation {
    name: String,
    status: String,
    #[serde(default)]
    error: Errors,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(default = "Vec::new", alias = "managedInstances")]
    items: Vec<T>,
    next_page_token: Option<String>,
}

impl Api {
    pub fn new(project: &str, zone: &str, access: &Access) -> Result<Self, Error> {
        let link = Link::new(access)?;
        let (context, bearer) = (link.context.clone(), RequestSigner::new("compute"));
        let signer = if access.var("GOOGLE_APPLICATION_CREDENTIALS").is_some() {
            Signer::new(context, EnvCredentialProvider::new(), bearer)
        } else if let Some(host) = access.var("GCE_METADATA_HOST") {
            Signer::new(context, VmMetadataCredentialProvider::new().with_endpoint(host), bearer)
        } else {
            return Err(Error::misconfigured(
                "windlass has no Google credentials: set GCE_METADATA_HOST (on GKE, to \
                 metadata.google.internal) or GOOGLE_APPLICATION_CREDENTIALS in its environment",
            ));
        };
        let endpoint =
            access.endpoint("WINDLASS_GCE_ENDPOINT", "https://compute.googleapis.com")?;
        let root = below(&endpoint, ["compute", "v1"]);
        let zone = below(&root, ["projects", project, "zones", zone]);
        Ok(Self { link, root, zone, signer })
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, Error> {
        self.read(Method::GET, url).await
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        method: Method,
        first: &Url,
    ) -> Result<Vec<T>, Error> {
        let (mut all, mut url) = (Vec::new(), first.clone());
        for _ in 0..MAX_PAGES {
            let page: Page<T> = self.read(method.clone(), &url).await?;
            all.extend(page.items);
            let Some(token) = page.next_page_token.filter(|token| !token.is_empty()) else {
                return Ok(all);
            };
            url.query_pairs_mut().clear().append_pair("pageToken", &token);
        }
        Err(too_large())
    }

    /// Returns once the change is scheduled, so that the next read shows it.
    pub async fn change(&self, url: &Url, body: Option<Value>) -> Result<(), Error> {
        let response = self.send(Method::POST, url, body).await?;
        if response.status() == StatusCode::CONFLICT && response.body().contains("alreadyExists") {
            return Ok(());
        }
        let mut operation: Operation = parse(&response)?;
        while operation.status != "DONE" {
            sleep(BETWEEN_WAITS).await;
            let wait = below(&self.zone, ["operations", &operation.name, "wait"]);
            // The change is under way, whatever keeps us from watching it.
            let waited = self.read(Method::POST, &wait).await;
            operation = waited.map_err(|error| Error::uncertain(error.to_string()))?;
        }
        operation.error.words().map_or(Ok(()), |words| Err(Error::Failed(creation_fault(words))))
    }

    async fn read<T: DeserializeOwned>(&self, method: Method, url: &Url) -> Result<T, Error> {
        parse(&self.send(method, url, None).await?)
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        body: Option<Value>,
    ) -> Result<http::Response<String>, Error> {
        let credential = self.signer.credential_for(None).await.map_err(no_credentials)?;
        let token = credential.token().ok_or_else(|| {
            Error::misconfigured("service account keys are not supported: use workload identity")
        })?;
        self.link.send_json(request(method, url, body)?, token.access_token()).await
    }
}

fn parse<T: DeserializeOwned>(response: &http::Response<String>) -> Result<T, Error> {
    if response.status().is_success() {
        return json(response.body());
    }
    Err(refusal(response, json::<Failure>(response.body()).ok().and_then(|it| it.error.words())))
}
