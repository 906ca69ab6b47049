//! What a machine's own metadata server says about its end.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use jiff::{SignedDuration, Timestamp};
use reqwest::{Client, Url};
use serde::Deserialize;

use crate::Error;
use crate::web::{self, garbled, json, root_cause};

/// The server is on the same machine, and a notice may last only 30 s.
const TIME_LIMIT: Duration = Duration::from_secs(3);
const AWS_TOKEN_SECONDS: &str = "21600";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The machine is likely to go soon.
    Risk,
    Reclaim(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    /// It does not say when, only that the notice has begun.
    Gce {
        notice: SignedDuration,
    },
    Aws,
    Azure,
}

pub struct Metadata {
    cloud: Cloud,
    client: Client,
    url: Url,
    /// AWS's session token, or the name by which Azure's events mean this machine.
    key: Option<String>,
    /// When a notice that names no time was first seen.
    first_seen: Option<Timestamp>,
}

#[derive(Deserialize)]
struct InstanceAction {
    time: Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Schedule {
    events: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    event_type: String,
    resources: Vec<String>,
    /// Empty once it has started.
    #[serde(default)]
    not_before: String,
}

impl Metadata {
    pub fn new(cloud: Cloud, url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "http");
        let url =
            url.ok_or(Error::misconfigured("the metadata server's URL must start with http://"))?;
        // The image then needs no certificates.
        let client = web::client().tls_certs_only([]).build();
        let client = client.map_err(|it| Error::misconfigured(root_cause(&it).to_string()))?;
        Ok(Self { cloud, client, url, key: None, first_seen: None })
    }

    /// Asks once.
    pub async fn notice(&mut self, now: Timestamp) -> Result<Option<Notice>, Error> {
        let notice = match self.cloud {
            Cloud::Gce { notice } => self.gce(now, notice).await,
            Cloud::Aws => self.aws().await,
            Cloud::Azure => self.azure(now).await,
        };
        match notice {
            Ok(Some(Notice::Reclaim(_))) => {}
            Ok(_) => self.first_seen = None,
            // The token may have expired.
            Err(_) => self.key = None,
        }
        notice
    }

    async fn gce(&mut self, now: Timestamp, span: SignedDuration) -> Result<Option<Notice>, Error> {
        let flavor = ("Metadata-Flavor", "Google");
        let preempted = self.require(Method::GET, "/computeMetadata/v1/instance/preempted", flavor);
        match &*preempted.await? {
            "TRUE" => return Ok(Some(Notice::Reclaim(*self.first_seen.get_or_insert(now) + span))),
            "FALSE" => {}
            _ => return Err(garbled("preempted is neither TRUE nor FALSE")),
        }
        // Machines with GPUs cannot migrate, and are stopped for maintenance an hour after this.
        let event = self.ask(Method::GET, "/computeMetadata/v1/instance/maintenance-event", flavor);
        Ok(event.await?.filter(|it| it == "TERMINATE_ON_HOST_MAINTENANCE").map(|_| Notice::Risk))
    }

    async fn aws(&mut self) -> Result<Option<Notice>, Error> {
        let lifetime = ("X-aws-ec2-metadata-token-ttl-seconds", AWS_TOKEN_SECONDS);
        let token = self.key(Method::PUT, "/latest/api/token", lifetime).await?;
        let ask = |path| self.ask(Method::GET, path, ("X-aws-ec2-metadata-token", &token));
        if let Some(action) = ask("/latest/meta-data/spot/instance-action").await? {
            return Ok(Some(Notice::Reclaim(json::<InstanceAction>(&action)?.time)));
        }
        Ok(ask("/latest/meta-data/events/recommendations/rebalance").await?.map(|_| Notice::Risk))
    }

    /// Every machine of a placement group is told of the others' events.
    async fn azure(&mut self, now: Timestamp) -> Result<Option<Notice>, Error> {
        let header = ("Metadata", "true");
        let path = "/metadata/instance/compute/name?api-version=2021-02-01&format=text";
        let name = self.key(Method::GET, path, header).await?;
        let path = "/metadata/scheduledevents?api-version=2020-07-01";
        let Schedule { events } = json(&self.require(Method::GET, path, header).await?)?;
        let is_ours = |it: &&Event| it.resources.iter().any(|it| it.eq_ignore_ascii_case(&name));
        let event = events.iter().filter(is_ours).find(|event| event.event_type == "Preempt");
        Ok(event.map(|event| {
            let named = jiff::fmt::rfc2822::parse(&event.not_before).map(|it| it.timestamp());
            Notice::Reclaim(named.unwrap_or_else(|_| *self.first_seen.get_or_insert(now)))
        }))
    }

    async fn key(
        &mut self,
        method: Method,
        path: &str,
        header: (&str, &str),
    ) -> Result<String, Error> {
        if self.key.is_none() {
            self.key = Some(self.require(method, path, header).await?);
        }
        Ok(self.key.clone().unwrap_or_default())
    }

    async fn require(
        &self,
        method: Method,
        path: &str,
        header: (&str, &str),
    ) -> Result<String, Error> {
        let answer = self.ask(method, path, header).await?;
        answer.ok_or_else(|| Error::misconfigured(format!("it has no {path}; is it this cloud's?")))
    }

    /// `None` if there is no such entry.
    async fn ask(
        &self,
        method: Method,
        path: &str,
        (header, value): (&str, &str),
    ) -> Result<Option<String>, Error> {
        let url = self.url.join(path).map_err(garbled)?;
        let request = Request::builder().method(method).uri(url.as_str()).header(header, value);
        let request = request.body(Bytes::new()).map_err(garbled)?;
        let response = web::exchange(&self.client, request, TIME_LIMIT).await?;
        match response.status() {
            StatusCode::OK => Ok(Some(response.body().trim().into())),
            StatusCode::NOT_FOUND => Ok(None),
            status => Err(Error::uncertain(format!("{path}: {status}"))),
        }
    }
}
