//! WorkloadScalers.

mod nodes;
mod oracle;
mod reach;
mod sources;
mod targets;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use windlass_testbed::metrics::*;

use super::{condition, least_privilege, wait_events, wait_object};
use crate::support::*;

/// With `deploy/rbac.yaml` only, and a sync each second.
async fn start(plane: &ControlPlane, args: &[&str]) -> Result<Windlass> {
    let args = [&["--leader-elect=false", "--scale-sync-seconds=1"], args].concat();
    Windlass::run_with(BINARY, plane, &least_privilege(plane).await?, &args)
}

/// Ten of `load` for each replica, from this query.
fn querying(name: &str, query: &str) -> Object {
    scaler(name, json!([average("External", "load", 10)])).spec(json!({
        "sources": [{"metric": "load", "prometheus": {"query": query}}],
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
    }))
}

fn as_hpa(scaler: Object) -> Object {
    let kind = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"});
    scaler.with(kind).spec(json!({"mode": null}))
}

fn vector(values: &[&str]) -> Reply {
    let now = jiff::Timestamp::now().as_second();
    let series = values.iter().map(|value| json!({"metric": {}, "value": [now, value]}));
    let data = json!({"resultType": "vector", "result": Vec::from_iter(series)});
    Reply::Json(json!({"status": "success", "data": data}))
}

fn workload(name: &str, replicas: u32) -> Object {
    deployment(name, replicas, pod("", 0))
}

async fn wait_replicas(cluster: &Cluster, target: &Object, count: u32) -> Result<()> {
    let what = format!("{} has {count} replicas", target.name());
    wait_object(cluster, target, &what, |it| it["spec"]["replicas"] == count).await.map(drop)
}

/// Until the scaler of this name has the condition with that reason. Returns its message.
async fn wait_reason(cluster: &Cluster, name: &str, kind: &str, reason: &str) -> Result<String> {
    let (object, what) = (scaler(name, json!([])), format!("{name} has {kind} for {reason}"));
    let found =
        wait_object(cluster, &object, &what, |it| condition(it, kind)["reason"] == reason).await?;
    Ok(condition(&found, kind)["message"].as_str().unwrap_or_default().into())
}

/// Until the mock has had this many more requests that `counts`.
async fn wait_requests(mock: &Mock, count: usize, counts: impl Fn(&Asked) -> bool) -> Result<()> {
    mock.take_requests();
    let mut seen = 0;
    until("the metrics are read again", async || {
        seen += mock.take_requests().iter().filter(|asked| counts(asked)).count();
        Ok((seen >= count).then_some(()))
    })
    .await
}

#[tokio::test]
async fn what_a_scaler_has_learned_is_stored_when_it_is_told_to_stop() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let prometheus = Mock::start(|_| vector(&["10"])).await?;
    let web = querying("web", "load").spec(json!({"mode": "Predictive"}));
    plane.create([workload("web", 1), web.clone()]).await?;
    let mut windlass =
        start(&plane, &["--controllers=replicas", "--prometheus-url", &prometheus.url()]).await?;
    wait_reason(&plane, "web", "ScalingActive", "ValidMetricFound").await?;
    // Its start-up time is learned, which alone is no reason to write the status.
    plane.create([ready_pod("web", 0)]).await?;
    wait_requests(&prometheus, 3, |_| true).await?;
    let before = plane.get(&web).await?["status"]["learned"].take();
    windlass.terminate().await?;
    assert_ne!(plane.get(&web).await?["status"]["learned"], before);
    Ok(())
}
