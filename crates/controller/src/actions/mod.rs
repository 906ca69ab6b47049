//! Carries out the engine's actions. Each is tried once: the engine does the retrying.
//!
//! A new action needs an arm in [`Executor::perform`] and what it uses in `permissions.rs`.

mod devices;
mod events;
mod evictions;
mod groups;
mod health;
mod nodes;
mod pods;
mod queues;
mod resizes;
mod volumes;

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;
use windlass_api::Translator;
use windlass_core::{Action, Outcome, Reference};

pub(crate) use self::events::{Note, Reporter};
use crate::discovery::Served;
use crate::fence::Fence;
use crate::nodes::Keepers;
use crate::resource::Resource;
use crate::server::{Failure, Server, Verb};

pub(crate) struct Executor {
    pub server: Server,
    pub fence: Arc<Fence>,
    pub served: Arc<Served>,
    pub translator: Translator,
    pub reporter: Reporter,
    pub keepers: Keepers,
}

/// An action that stops early, with `?`, stops with its outcome.
type Step<T = ()> = Result<T, Outcome>;

/// The object that a write is about, and what must still be true of it.
struct Target<'a> {
    /// Follows "cannot" in the log.
    task: &'static str,
    path: String,
    uid: Option<&'a str>,
    version: Option<&'a str>,
}

impl<'a> Target<'a> {
    fn new(task: &'static str, resource: Resource, object: &'a Reference) -> Self {
        Self { task, path: resource.path(&object.key), uid: Some(&object.uid), version: None }
    }

    fn at(self, version: &'a str) -> Self {
        Self { version: Some(version), ..self }
    }

    fn has_changed(&self, object: &Value) -> bool {
        self.version.is_some_and(|version| object["metadata"]["resourceVersion"] != version)
    }
}

impl Executor {
    pub async fn perform(&self, action: &Action) -> Outcome {
        let step = match action {
            Action::Bind { pod, node, marks, queue } => {
                self.bind(pod, node, *marks, queue.as_deref()).await
            }
            Action::ClaimVolume { volume, version, claim } => {
                self.claim_volume(volume, version, claim).await
            }
            Action::ProvisionVolume { claim, version, node } => {
                self.provision_volume(claim, version, node).await
            }
            // Boxed, or each binding's task would be as large as this rare one.
            Action::Evict { pod, beneficiary, cause } => {
                Box::pin(self.evict(pod, beneficiary, *cause)).await
            }
            Action::Resize { pod, version, containers } => {
                Box::pin(self.resize(pod, version, containers)).await
            }
            Action::Mark { pod, marks } => self.mark(pod, *marks).await,
            Action::ReadGroup { kind, key } => {
                return self.read_group(*kind, key).await.unwrap_or_else(|outcome| outcome);
            }
            Action::ReportWait { pod, version, wait, first, nominated } => {
                self.report_wait(pod, version, wait, *first, nominated.as_deref()).await
            }
            Action::ReportGroup { kind, group, wait } => {
                self.report_group(*kind, group, wait.as_deref()).await
            }
            Action::ReportDisruption { kind, group } => self.report_disruption(*kind, group).await,
            Action::Admit { kind, group } => Box::pin(self.admit(*kind, group)).await,
            Action::ReportQueue { queue, status } => {
                Box::pin(self.report_queue(queue, status)).await
            }
            Action::WriteClaim(write) => {
                return Box::pin(self.write_claim(write)).await.unwrap_or_else(|outcome| outcome);
            }
            Action::DescribeDevices { pod, claims } => {
                Box::pin(self.describe_devices(pod, claims)).await
            }
            Action::RecordHealth { node, from, to } => {
                Box::pin(self.record_health(node, from, to)).await
            }
            Action::Nodes(action) => return Box::pin(self.act_on_nodes(action)).await,
            Action::Notify { pod, notice } => self.notify(pod, notice).await,
        };
        step.err().unwrap_or(Outcome::Done)
    }

    /// The only way that an action reaches the server with a write.
    async fn pass(&self, verb: Verb, path: &str, body: &impl Serialize) -> Result<Bytes, Failure> {
        self.fence.pass(|timeout| self.server.write(verb, path, body, timeout)).await
    }

    pub async fn send(&self, verb: Verb, path: &str, body: &impl Serialize) -> Result<(), Failure> {
        self.pass(verb, path, body).await.map(drop)
    }

    /// Returns the object as it was stored.
    pub async fn exchange<T: DeserializeOwned>(
        &self,
        verb: Verb,
        path: &str,
        body: &Value,
    ) -> Result<T, Failure> {
        let reply = self.pass(verb, path, body).await?;
        Ok(serde_json::from_slice(&reply)?)
    }

    /// Writes to the target's path plus `suffix`, with a body that carries its preconditions.
    async fn write(
        &self,
        target: &Target<'_>,
        verb: Verb,
        suffix: &str,
        body: &impl Serialize,
        took_effect: impl FnOnce(&Value) -> bool,
    ) -> Step {
        match self.send(verb, &format!("{}{suffix}", target.path), body).await {
            Ok(()) => Ok(()),
            Err(failure) => self.investigate(target, failure, took_effect).await,
        }
    }

    /// Looks at the object when a failure does not say what became of it: the answer was lost, or
    /// one of several preconditions failed.
    async fn investigate(
        &self,
        target: &Target<'_>,
        failure: Failure,
        took_effect: impl FnOnce(&Value) -> bool,
    ) -> Step {
        if failure.is_ambiguous() || failure.is_conflict() {
            let object = self.read(target).await?;
            if took_effect(&object) {
                return Ok(());
            }
            if target.has_changed(&object) {
                return Err(Outcome::Stale);
            }
        }
        Err(self.give_up(target.task, failure).await)
    }

    async fn read(&self, target: &Target<'_>) -> Step<Value> {
        match self.server.find::<Value>(&target.path).await {
            Ok(Some(object)) if target.uid.is_none_or(|uid| object["metadata"]["uid"] == uid) => {
                Ok(object)
            }
            Ok(_) => Err(Outcome::Gone),
            // Never `Refused`: this may be the look at a write that did happen.
            Err(failure) => {
                let words = failure.to_string().into();
                self.give_up(target.task, failure).await;
                Err(Outcome::Uncertain(words))
            }
        }
    }

    /// Waiting out `Retry-After` here keeps the action's place in the engine's window, which slows
    /// the others down too.
    async fn give_up(&self, task: &str, failure: Failure) -> Outcome {
        self.server.trouble.failed(task, &failure);
        sleep(failure.retry_after()).await;
        match failure {
            Failure::Status { status, .. }
                if !failure.is_ambiguous() && !matches!(status.code, 401 | 429) =>
            {
                Outcome::Refused(status.message.into())
            }
            _ => Outcome::Uncertain(failure.to_string().into()),
        }
    }
}

pub(crate) fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == kind)
}

/// As `metav1.Time`, in whole seconds.
pub(crate) fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

fn clip(text: &str, most_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(most_bytes)]
}
