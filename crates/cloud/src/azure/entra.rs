//! Workload identity: Microsoft Entra exchanges our service account's token for one of its own.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use reqwest::Url;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::identity::{Link, request};
use crate::web::{below, garbled, json, refusal};
use crate::{Access, Error};

pub(super) struct Identity {
    url: Url,
    client: String,
    scope: String,
    /// The kubelet replaces it before it expires.
    assertion_file: String,
    /// With the time to renew it.
    token: Mutex<Option<(String, Instant)>>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: u32,
}

#[derive(Deserialize)]
struct Denial {
    error_description: String,
}

impl Identity {
    /// From the variables that the workload identity webhook puts into a pod.
    pub fn new(resource: &Url, access: &Access) -> Result<Self, Error> {
        let var = |name| {
            access.var(name).ok_or(Error::misconfigured(format!(
                "windlass has no Azure credentials, as {name} is not set: label its pod \
                 azure.workload.identity/use=true, and annotate its service account"
            )))
        };
        let host = access.endpoint("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com")?;
        Ok(Self {
            client: var("AZURE_CLIENT_ID")?.into(),
            url: below(&host, [var("AZURE_TENANT_ID")?, "oauth2", "v2.0", "token"]),
            scope: below(resource, [".default"]).into(),
            assertion_file: var("AZURE_FEDERATED_TOKEN_FILE")?.into(),
            token: Mutex::default(),
        })
    }

    pub async fn token(&self, link: &Link) -> Result<String, Error> {
        let mut known = self.token.lock().await;
        if let Some((token, _)) = known.as_ref().filter(|(_, renew_at)| *renew_at > Instant::now())
        {
            return Ok(token.clone());
        }
        let Grant { access_token, expires_in } = self.exchange(link).await?;
        let renew_at = Instant::now() + Duration::from_secs(expires_in.into()) / 2;
        *known = Some((access_token.clone(), renew_at));
        Ok(access_token)
    }

    async fn exchange(&self, link: &Link) -> Result<Grant, Error> {
        let file = &self.assertion_file;
        let assertion = tokio::fs::read_to_string(file).await;
        let assertion = assertion.map_err(|it| Error::misconfigured(format!("{file}: {it}")))?;
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("grant_type", "client_credentials"),
                ("client_id", &self.client),
                ("scope", &self.scope),
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", assertion.trim()),
            ])
            .finish();
        let mut request = request(Method::POST, &self.url, form.into())?;
        let kind = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().insert(CONTENT_TYPE, kind);
        let response = link.send(request, &[assertion.trim()]).await?;
        if response.status().is_success() {
            // The parser's error may quote the token.
            return json(response.body()).map_err(|_| garbled("Entra sent no token"));
        }
        let denial = json::<Denial>(response.body()).ok();
        Err(refusal(&response, denial.map(|it| it.error_description)))
    }
}
