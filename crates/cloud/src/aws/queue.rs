//! EC2's notices about spot instances, as EventBridge delivers them to SQS.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::api::Api;
use crate::metadata::Notice;
use crate::web::json;
use crate::{Access, Error};

const VARIABLE: &str = "WINDLASS_AWS_INTERRUPTION_QUEUE";
/// The event carries only the time at which it was sent.
const SPOT_NOTICE: SignedDuration = SignedDuration::from_mins(2);
/// The longest that SQS allows.
const WAIT_SECONDS: u32 = 20;
/// A message that was not dealt with comes back while most of the notice is still left.
const HIDDEN_SECONDS: u32 = 15;

pub struct Queue {
    api: Api,
    url: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Message {
    receipt_handle: String,
    #[serde(default)]
    body: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Interruption {
    /// The last part of its Node's `spec.providerID`.
    pub instance: String,
    pub notice: Notice,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    #[serde(default)]
    messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Event {
    source: String,
    detail_type: String,
    time: Timestamp,
    detail: Detail,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Detail {
    instance_id: String,
}

impl Message {
    /// `None` if it is about anything else.
    pub fn interruption(&self) -> Option<Interruption> {
        let event = json::<Event>(&self.body).ok().filter(|event| event.source == "aws.ec2")?;
        let notice = match &*event.detail_type {
            "EC2 Spot Instance Interruption Warning" => {
                Notice::Reclaim(event.time.checked_add(SPOT_NOTICE).ok()?)
            }
            "EC2 Instance Rebalance Recommendation" => Notice::Risk,
            _ => return None,
        };
        Some(Interruption { instance: event.detail.instance_id, notice })
    }
}

impl Queue {
    /// `None` if the environment names no queue.
    pub fn new(access: &Access) -> Result<Option<Self>, Error> {
        let Some(url) = access.url(VARIABLE)? else { return Ok(None) };
        let region = url.host_str().and_then(|host| host.strip_prefix("sqs.")?.split('.').next());
        Ok(Some(Self { api: Api::new(region, access)?, url: url.into() }))
    }

    /// Waits a while for the first. Each comes again until it is acknowledged.
    pub async fn receive(&self) -> Result<Vec<Message>, Error> {
        let request = json!({
            "QueueUrl": self.url,
            "MaxNumberOfMessages": 10,
            "WaitTimeSeconds": WAIT_SECONDS,
            "VisibilityTimeout": HIDDEN_SECONDS,
        });
        Ok(json::<Received>(&self.api.sqs("ReceiveMessage", request).await?)?.messages)
    }

    pub async fn acknowledge(&self, message: &Message) -> Result<(), Error> {
        let request = json!({"QueueUrl": self.url, "ReceiptHandle": message.receipt_handle});
        self.api.sqs("DeleteMessage", request).await.map(drop)
    }
}
