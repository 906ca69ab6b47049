//! Requests to Azure Resource Manager, within one subscription.

use http::{Method, Request, StatusCode};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::entra::Identity;
use crate::diagnosis::Coded;
use crate::identity::{Link, request};
use crate::web::{MAX_PAGES, below, garbled, json, refusal, too_large};
use crate::{Access, Error};

pub(super) struct Api {
    pub link: Link,
    pub subscription: Url,
    identity: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

#[derive(Deserialize)]
struct Failure {
    error: Coded,
}

impl Api {
    pub fn new(subscription: &str, access: &Access) -> Result<Self, Error> {
        let link = Link::new(access)?;
        let endpoint =
            access.endpoint("WINDLASS_AZURE_ENDPOINT", "https://management.azure.com")?;
        let identity = Identity::new(&endpoint, access)?;
        Ok(Self { link, subscription: below(&endpoint, ["subscriptions", subscription]), identity })
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, Error> {
        json(&self.send(request(Method::GET, url, None)?).await?)
    }

    pub async fn list<T: DeserializeOwned>(&self, mut url: Url) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let page: Page<T> = self.get(&url).await?;
            all.extend(page.value);
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else { return Ok(all) };
            url = link.parse().map_err(garbled)?;
            if url.origin() != self.subscription.origin() {
                return Err(garbled("its next page is on another host"));
            }
        }
        Err(too_large())
    }

    /// A write returns once it is accepted. How it ends shows on the set and its machines.
    pub async fn send(&self, request: Request<Option<Value>>) -> Result<String, Error> {
        let token = self.identity.token(&self.link).await?;
        let response = self.link.send_json(request, &token).await?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        if response.status() == StatusCode::PRECONDITION_FAILED {
            return Err(Error::throttled(None, "the scale set changed since it was read"));
        }
        let failure = json::<Failure>(response.body()).ok();
        Err(refusal(&response, failure.and_then(|it| Coded::words([&it.error]))))
    }
}
