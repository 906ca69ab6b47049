//! The administrator's view of an API server, real or scripted: writes, reads and waits.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::objects::Object;
use crate::process::Scratch;
use crate::{PodExt, Process};

/// Generous, because it only decides how soon a broken test fails.
const PATIENCE: Duration = Duration::from_secs(120);
const WRITES_AT_ONCE: usize = 16;

/// Polls until `probe` returns a value. Fails when it does, or after two minutes.
pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await? {
            return Ok(value);
        }
        ensure!(start.elapsed() < PATIENCE, "gave up after {PATIENCE:?} waiting until {what}");
        sleep((start.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(500)))
            .await;
    }
}

pub struct Cluster {
    client: Client,
    kubeconfig: PathBuf,
    pub(crate) windlass_kubeconfig: PathBuf,
    scratch: Scratch,
}

impl Cluster {
    pub(crate) fn new(client: Client, kubeconfig: PathBuf, scratch: Scratch) -> Self {
        Self { client, windlass_kubeconfig: kubeconfig.clone(), kubeconfig, scratch }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// On a real server, that of an account with the chart's roles.
    pub fn windlass_kubeconfig(&self) -> &Path {
        &self.windlass_kubeconfig
    }

    /// A temporary folder that lasts as long as the cluster.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Starts a program, logging into [`Self::folder`].
    pub fn spawn(&self, command: &mut Command) -> Result<Process> {
        Process::spawn(command, self.folder())
    }

    /// Creates the objects one after another, each with its `status` if it has one.
    pub async fn create(&self, objects: impl IntoIterator<Item = Object>) -> Result<()> {
        for object in objects {
            self.create_one(object).await?;
        }
        Ok(())
    }

    /// As [`Self::create`], but faster and in no particular order.
    pub async fn create_unordered(&self, objects: impl IntoIterator<Item = Object>) -> Result<()> {
        stream::iter(objects)
            .map(Ok)
            .try_for_each_concurrent(WRITES_AT_ONCE, |object| self.create_one(object))
            .await
    }

    async fn create_one(&self, object: Object) -> Result<()> {
        let path = object.collection_path();
        until("admission knows the PriorityClass", async || {
            match self.send(Method::POST, &path, "application/json", &object).await {
                // Admission reads classes from a cache.
                Err(error) if format!("{error:#}").contains("no PriorityClass") => Ok(None),
                created => created.map(Some),
            }
        })
        .await
        .with_context(|| format!("creating {object}"))?;
        match object.get("status") {
            // Only a Node's status survives creation.
            Some(status) if object["kind"] != "Node" => {
                self.patch_status(&object, status.clone()).await
            }
            _ => Ok(()),
        }
    }

    /// Creates or updates by server-side apply.
    pub async fn apply(&self, object: &Object) -> Result<()> {
        let path = format!("{}?fieldManager=testbed&force=true", object.path());
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", object).await.map(drop)
    }

    /// Sends a JSON merge patch. Here and below, `object` only supplies the kind, namespace and
    /// name.
    pub async fn patch(&self, object: &Object, patch: Value) -> Result<()> {
        self.send(Method::PATCH, &object.path(), "application/merge-patch+json", &patch)
            .await
            .map(drop)
    }

    pub async fn patch_status(&self, object: &Object, status: Value) -> Result<()> {
        let path = format!("{}/status", object.path());
        self.send(Method::PATCH, &path, "application/merge-patch+json", &json!({"status": status}))
            .await
            .map(drop)
    }

    /// Deletes gracefully: a bound pod stays, terminating, until [`crate::Kubelets`] remove it.
    pub async fn delete(&self, object: &Object) -> Result<()> {
        self.send(Method::DELETE, &object.path(), "application/json", &json!({})).await.map(drop)
    }

    pub async fn delete_now(&self, object: &Object) -> Result<()> {
        self.send(
            Method::DELETE,
            &object.path(),
            "application/json",
            &json!({"gracePeriodSeconds": 0}),
        )
        .await
        .map(drop)
    }

    pub async fn get(&self, object: &Object) -> Result<Value> {
        self.get_path(&object.path()).await
    }

    pub async fn get_path(&self, path: &str) -> Result<Value> {
        self.client
            .request(Request::get(path).body(Vec::new())?)
            .await
            .with_context(|| format!("GET {path}"))
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<String> {
        let request =
            Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type);
        let request = request.body(serde_json::to_vec(body)?)?;
        self.client.request_text(request).await.with_context(|| format!("{method} {path}"))
    }

    /// Installs a namespaced custom resource that accepts any fields, and waits until it is served.
    pub async fn install_crd(&self, api_version: &str, kind: &str) -> Result<()> {
        self.install_crd_with(api_version, kind, json!({})).await
    }

    pub(crate) async fn install_crd_with(
        &self,
        api_version: &str,
        kind: &str,
        subresources: Value,
    ) -> Result<()> {
        let mut crd = (*crate::objects::crd(api_version, kind)).clone();
        json_patch::merge(&mut crd["spec"]["versions"][0]["subresources"], &subresources);
        self.create([crd.into()]).await?;
        until(&format!("{kind} is served"), async || {
            let listed = self.get_path(&format!("/apis/{api_version}")).await.unwrap_or_default();
            let mut served = listed["resources"].as_array().into_iter().flatten();
            Ok(served.any(|it| it["kind"] == kind).then_some(()))
        })
        .await
    }

    /// The pods, of any namespace, whose names start with `prefix`.
    pub async fn pods(&self, prefix: &str) -> Result<Vec<Pod>> {
        let pods = Api::<Pod>::all(self.client()).list(&Default::default()).await?;
        Ok(pods.into_iter().filter(|pod| pod.name_any().starts_with(prefix)).collect())
    }

    /// The node of each such pod that is bound, in order of namespace and pod name.
    pub async fn bound(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(nodes_of(&self.pods(prefix).await?))
    }

    /// The Events about objects whose names start with `prefix`.
    pub async fn events(&self, prefix: &str) -> Result<Vec<Event>> {
        let events = Api::<Event>::all(self.client()).list(&Default::default()).await?;
        let about = |event: &Event| {
            event.involved_object.name.as_ref().is_some_and(|name| name.starts_with(prefix))
        };
        Ok(events.into_iter().filter(about).collect())
    }

    /// Waits until [`Self::pods`] satisfy `done`, and returns them. A failure shows where they
    /// stood.
    pub async fn wait_pods(
        &self,
        prefix: &str,
        what: &str,
        done: impl Fn(&[Pod]) -> bool,
    ) -> Result<Vec<Pod>> {
        let mut pods = Vec::new();
        let outcome = until(what, async || {
            pods = self.pods(prefix).await?;
            Ok(done(&pods).then_some(()))
        })
        .await;
        outcome.with_context(|| {
            let lines: Vec<_> = pods.iter().take(40).map(PodExt::summary).collect();
            format!("{} pods named {prefix}*:\n{}", pods.len(), lines.join("\n"))
        })?;
        Ok(pods)
    }

    /// Waits until at least `count` such pods are bound, and returns [`Self::bound`].
    pub async fn wait_bound(&self, prefix: &str, count: usize) -> Result<Vec<String>> {
        let what = format!("{count} are bound");
        Ok(nodes_of(&self.wait_pods(prefix, &what, |pods| nodes_of(pods).len() >= count).await?))
    }

    /// Waits until at least `count` such pods have `PodScheduled=False`, and returns their
    /// messages.
    pub async fn wait_refused(&self, prefix: &str, count: usize) -> Result<Vec<String>> {
        let messages = |pods: &[Pod]| -> Vec<_> {
            pods.iter()
                .filter_map(PodExt::refusal)
                .map(|refusal| refusal.message.clone().unwrap_or_default())
                .collect()
        };
        let what = format!("{count} have PodScheduled=False");
        Ok(messages(&self.wait_pods(prefix, &what, |pods| messages(pods).len() >= count).await?))
    }
}

fn nodes_of(pods: &[Pod]) -> Vec<String> {
    pods.iter().filter_map(PodExt::node).map(str::to_owned).collect()
}
