//! The API server as a provider sees it.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_cloud::Error;
use windlass_core::object::FaultKind;

use crate::actions::Executor;
use crate::discovery::Discovery;
use crate::resource::Resource;
use crate::server::{Failure, Verb};

#[derive(Clone)]
pub(super) struct KubeApi {
    pub executor: Arc<Executor>,
    pub discovery: Arc<Discovery>,
}

impl KubeApi {
    /// The kind in the first of these versions that the server has.
    pub async fn discover(
        &self,
        group: &'static str,
        versions: &[&'static str],
        plural: &'static str,
    ) -> Result<Resource, Error> {
        self.discovery.first_served(group, versions, plural).await?.ok_or_else(|| {
            let versions = versions.join(" or ");
            Error::misconfigured(format!("the cluster has no {plural}.{group} in {versions}"))
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.executor.server.get(path).await
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        selector: &str,
    ) -> Result<Vec<T>, Failure> {
        self.executor.server.list(path, selector, usize::MAX).await
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Result<(), Failure> {
        self.executor.send(Verb::MergePatch, path, &patch).await
    }

    /// One of that name that exists already will do.
    pub async fn create(&self, collection: &str, object: Value) -> Result<(), Failure> {
        unless(409, self.executor.send(Verb::Create, collection, &object).await)
    }

    pub async fn delete(&self, path: &str) -> Result<(), Failure> {
        unless(404, self.executor.send(Verb::Delete, path, &json!({})).await)
    }
}

fn unless(harmless: u16, result: Result<(), Failure>) -> Result<(), Failure> {
    result.or_else(|failure| if failure.code() == Some(harmless) { Ok(()) } else { Err(failure) })
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let words = failure.to_string();
        match failure.code() {
            _ if failure.is_ambiguous() => Self::uncertain(words),
            // After a conflict the call starts again from a fresh read.
            Some(409 | 429) => Self::throttled(Some(failure.retry_after()), words),
            None | Some(401) => Self::failed(FaultKind::Unreachable, words),
            Some(_) => Self::misconfigured(words),
        }
    }
}
