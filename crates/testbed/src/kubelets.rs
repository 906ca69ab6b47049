//! Stands in for every node's kubelet: starts bound pods, finishes them, and completes their
//! deletion.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::{Cluster, PodExt};

/// Pod annotation: it succeeds after this many seconds. Without it a pod runs for ever.
pub(crate) const RUN_SECONDS: &str = "testbed.windlass.dev/run-seconds";

/// They work until dropped. They admit every pod: finding overcommitted nodes is the checker's job.
pub struct Kubelets {
    _task: JoinSet<()>,
}

impl Kubelets {
    #[must_use = "the kubelets stop when dropped"]
    pub fn start(cluster: &Cluster) -> Self {
        let mut task = JoinSet::new();
        task.spawn(serve(cluster.client()));
        Self { _task: task }
    }
}

async fn serve(client: Client) {
    let changes = watcher(Api::<Pod>::all(client.clone()), watcher::Config::default());
    let mut changes = pin!(changes.default_backoff().applied_objects());
    let mut handled = HashSet::new();
    let mut work = JoinSet::new();
    while let Some(change) = changes.next().await {
        while work.try_join_next().is_some() {}
        let Ok(pod) = change else { continue };
        let deleted = pod.metadata.deletion_timestamp.is_some();
        if pod.node().is_none() || !handled.insert((pod.uid(), deleted)) {
            continue;
        }
        let api = Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        // A write fails when the pod has gone meanwhile, which leaves nothing to do.
        work.spawn(
            async move { if deleted { stop(&api, &pod).await } else { run(&api, &pod).await } },
        );
    }
}

async fn run(api: &Api<Pod>, pod: &Pod) -> kube::Result<()> {
    if pod.phase() == "Pending" {
        set_phase(api, pod, "Running").await?;
    }
    if let Some(duration) = run_time(pod) {
        sleep(duration).await;
        finish(api, pod, "Succeeded").await?;
    }
    Ok(())
}

async fn stop(api: &Api<Pod>, pod: &Pod) -> kube::Result<()> {
    finish(api, pod, "Failed").await?;
    let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
    api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0).preconditions(same_pod))
        .await
        .map(drop)
}

async fn finish(api: &Api<Pod>, pod: &Pod, phase: &str) -> kube::Result<()> {
    match api.get(&pod.name_any()).await?.phase() {
        "Succeeded" | "Failed" => Ok(()),
        _ => set_phase(api, pod, phase).await,
    }
}

async fn set_phase(api: &Api<Pod>, pod: &Pod, phase: &str) -> kube::Result<()> {
    let (running, now) = (phase == "Running", jiff::Timestamp::now());
    let state = match phase {
        "Running" => json!({"running": {"startedAt": now}}),
        _ => json!({"terminated": {"finishedAt": now, "exitCode": i32::from(phase == "Failed")}}),
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({"name": container.name, "image": container.image, "ready": running, "state": state})
    });
    let mut status = json!({
        "phase": phase,
        "conditions": [{"type": "Ready", "status": if running { "True" } else { "False" }}],
        "containerStatuses": Vec::from_iter(containers),
    });
    if running {
        status["startTime"] = json!(now);
        status["podIP"] = json!("127.0.0.1");
    }
    let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
    api.patch_status(&pod.name_any(), &Default::default(), &Patch::Strategic(patch)).await.map(drop)
}

fn run_time(pod: &Pod) -> Option<Duration> {
    Duration::try_from_secs_f64(pod.annotations().get(RUN_SECONDS)?.parse().ok()?).ok()
}
