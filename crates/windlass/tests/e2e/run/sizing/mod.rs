//! VerticalPodAutoscalers on the real API server, with only the shipped permissions.

mod webhook;

use jiff::Timestamp;
use windlass_testbed::metrics::{Mock, Reply, deployment, ready_pod};

use super::*;

const API: &str = "autoscaling.k8s.io/v1";
const QUICKLY: &str = "--sizing-interval=200";

/// The VPA's two kinds, with any fields. A checkpoint's status is no subresource.
async fn install_vpa(plane: &ControlPlane) -> Result<()> {
    for kind in ["VerticalPodAutoscaler", "VerticalPodAutoscalerCheckpoint"] {
        plane.install_crd(API, kind).await?;
    }
    let name = "verticalpodautoscalercheckpoints.autoscaling.k8s.io";
    let crd = cluster_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name);
    let probe = object(API, "VerticalPodAutoscalerCheckpoint", "probe");
    let mut versions = plane.get(&crd).await?["spec"]["versions"].take();
    versions[0]["subresources"].take();
    plane.patch(&crd, json!({"spec": {"versions": versions}})).await?;
    until("a checkpoint keeps its status", async || {
        let applied = plane.apply(&probe.clone().with(json!({"status": {"version": "v0"}}))).await;
        Ok(applied.ok().and(plane.get(&probe).await.ok()).filter(|it| it["status"].is_object()))
    })
    .await
    .map(drop)
}

/// Each of the pods uses two cores and 1 GiB.
async fn metrics(plane: &ControlPlane, pods: &'static [&str]) -> Result<Mock> {
    Mock::metrics_apis(plane, move |_| {
        let containers = json!([{"name": "main", "usage": {"cpu": "2000000000n", "memory": "1048576Ki"}}]);
        let usage = |name| json!({"metadata": {"name": name}, "timestamp": Timestamp::now(), "window": "15s", "containers": containers});
        Reply::Json(json!({"items": pods.iter().map(usage).collect::<Value>()}))
    })
    .await
}

fn vpa(name: &str, mode: &str) -> Object {
    object(API, "VerticalPodAutoscaler", name).spec(json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "recommenders": [{"name": "windlass"}],
        "updatePolicy": {"updateMode": mode},
    }))
}

/// Two days of the same use as `metrics` gives, as the stock recommender would have stored them.
fn history(name: &str) -> Object {
    let now = Timestamp::now();
    let histogram = |bucket: &str| json!({"referenceTimestamp": now, "bucketWeights": {bucket: 10000}, "totalWeight": 200});
    object(API, "VerticalPodAutoscalerCheckpoint", &format!("{name}-main"))
        .spec(json!({"vpaObjectName": name, "containerName": "main"}))
        .with(json!({"status": {
            "version": "v3",
            "cpuHistogram": histogram("49"),
            "memoryHistogram": histogram("37"),
            "firstSampleStart": now - jiff::SignedDuration::from_hours(48),
            "lastSampleStart": now,
            "totalSamplesCount": 2880,
        }}))
}

/// What is recommended for that use.
fn recommended() -> Value {
    json!({"cpu": "2408m", "memory": "1182Mi"})
}

/// A running pod of the Deployment.
fn replica(app: &str, index: usize, cpu: &str) -> Object {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-5d9"), "uid": app, "controller": true});
    let pod = ready_pod(app, index).label("pod-template-hash", "5d9");
    let pod = pod.with(json!({"metadata": {"ownerReferences": [owner]}}));
    pod.request("cpu", cpu).request("memory", "256Mi")
}

async fn resources(plane: &ControlPlane, pod: &Object) -> Result<Value> {
    Ok(plane.get(pod).await?["spec"]["containers"][0]["resources"].take())
}

async fn wait_requests(plane: &ControlPlane, pod: &Object, wanted: Value) -> Result<()> {
    let what = format!("{} requests {wanted}", pod.name());
    until(&what, async || Ok((resources(plane, pod).await?["requests"] == wanted).then_some(())))
        .await
}

async fn wait_reason(
    plane: &ControlPlane,
    vpa: &Object,
    kind: &str,
    reason: &str,
) -> Result<Value> {
    let what = format!("{} has {kind} because {reason:?}", vpa.name());
    wait_object(plane, vpa, &what, |it| condition(it, kind)["reason"] == reason).await
}

fn target(vpa: &Value) -> &Value {
    &vpa["status"]["recommendation"]["containerRecommendations"][0]["target"]
}

#[tokio::test]
async fn pods_grow_in_place_as_far_as_their_node_has_room_once_the_stock_updater_is_gone()
-> Result<()> {
    let plane = ControlPlane::start().await?;
    let _metrics = metrics(&plane, &["web-0", "web-1"]).await?;
    let windlass = run_unprivileged(&plane, &[QUICKLY]).await?;
    windlass.wait_for_log("every list is complete").await?;

    install_vpa(&plane).await?;
    let renewed = json!({"renewTime": format!("{:.6}", Timestamp::now())});
    let lease = object("coordination.k8s.io/v1", "Lease", "vpa-admission-controller").spec(renewed);
    let (web, pods) =
        (vpa("web", "InPlace"), [replica("web", 0, "100m"), replica("web", 1, "500m")]);
    let theirs = vpa("theirs", "InPlace").spec(json!({"recommenders": null}));
    plane.create([node("n0", 0).allocatable("cpu", 4), lease.clone()]).await?;
    plane.apply(&history("web")).await?;
    plane.create(pods.clone().into_iter().chain([theirs.clone(), web.clone()])).await?;
    let status = wait_reason(&plane, &web, "Applying", "StockUpdaterRuns").await?;
    assert_eq!(*target(&status), recommended());
    assert_eq!(resources(&plane, &pods[0]).await?["requests"]["cpu"], "100m");

    plane.delete(&lease).await?;
    wait_requests(&plane, &pods[0], recommended()).await?;
    let told = wait_events(&plane, "web-1", "NotResized", 1).await?;
    assert_eq!(told, ["Not resized: its node has no room for the new size"]);
    assert_eq!(resources(&plane, &pods[1]).await?["requests"]["cpu"], "500m");
    assert_eq!(plane.get(&theirs).await?["status"], Value::Null);
    assert_eq!(windlass.warnings(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_kill_raises_memory_without_metrics_and_a_successor_does_not_count_it_again() -> Result<()>
{
    let plane = ControlPlane::start().await?;
    install_vpa(&plane).await?;
    let run = json!({"reason": "OOMKilled", "exitCode": 137, "finishedAt": format!("{:.0}", Timestamp::now())});
    let status = json!({"name": "main", "image": "", "imageID": "", "ready": false, "restartCount": 1, "lastState": {"terminated": run}});
    let pod =
        replica("web", 0, "1").container(json!({"resources": {"limits": {"memory": "512Mi"}}}));
    let (pod, web) =
        (pod.with(json!({"status": {"containerStatuses": [status]}})), vpa("web", "InPlace"));
    plane.create([node("n0", 0), pod.clone(), web.clone()]).await?;
    let mut windlass = run_unprivileged(&plane, &[QUICKLY]).await?;
    wait_requests(&plane, &pod, json!({"cpu": "1", "memory": "410Mi"})).await?;
    assert_eq!(resources(&plane, &pod).await?["limits"], json!({"memory": "820Mi"}));
    wait_reason(&plane, &web, "MetricsUnavailable", "ReadFailed").await?;
    windlass.terminate().await?;

    let cap = json!({"containerName": "*", "maxAllowed": {"memory": "300Mi"}});
    plane.patch(&web, json!({"spec": {"resourcePolicy": {"containerPolicies": [cap]}}})).await?;
    let _successor = run_unprivileged(&plane, &[QUICKLY]).await?;
    let status = wait_reason(&plane, &web, "MemoryAtMaximum", "OOMKilled").await?;
    let sizes = &status["status"]["recommendation"]["containerRecommendations"][0];
    assert_eq!(
        [&sizes["target"]["memory"], &sizes["uncappedTarget"]["memory"]],
        ["300Mi", "410Mi"]
    );
    Ok(())
}

#[tokio::test]
async fn samples_since_the_last_checkpoint_are_stored_on_the_way_out() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let metrics = metrics(&plane, &["web-0"]).await?;
    install_vpa(&plane).await?;
    plane.apply(&history("web")).await?;
    plane.create([node("n0", 0), replica("web", 0, "1"), vpa("web", "Off")]).await?;
    let mut windlass = run_unprivileged(&plane, &[QUICKLY]).await?;
    let samples = |checkpoint: &Value| checkpoint["status"]["totalSamplesCount"].as_u64();
    let first =
        wait_object(&plane, &history("web"), "a checkpoint", |it| samples(it) > Some(2880)).await?;
    metrics.take_requests();
    until("another sample is read", async || {
        Ok(metrics.take_requests().iter().any(|it| it.path().ends_with("/pods")).then_some(()))
    })
    .await?;
    windlass.terminate().await?;
    assert!(samples(&plane.get(&history("web")).await?) > samples(&first));
    Ok(())
}

#[tokio::test]
async fn what_an_hpa_scales_on_is_left_alone_and_a_dry_run_writes_nothing() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let _metrics = metrics(&plane, &["web-0"]).await?;
    install_vpa(&plane).await?;
    let (web, pod) = (vpa("web", "InPlace"), replica("web", 0, "100m"));
    let hpa = object("autoscaling/v2", "HorizontalPodAutoscaler", "web")
        .spec(json!({"scaleTargetRef": web["spec"]["targetRef"], "maxReplicas": 9}));
    plane.apply(&history("web")).await?;
    plane.create([node("n0", 0), pod.clone(), hpa, web.clone()]).await?;
    let dry = Windlass::run(BINARY, &plane, &[QUICKLY, "--dry-run"])?;
    dry.wait_for_log("resize default/web-0").await?;
    assert_eq!(plane.get(&web).await?["status"], Value::Null);
    assert_eq!(resources(&plane, &pod).await?["requests"]["memory"], "256Mi");

    let _windlass = run_unprivileged(&plane, &[QUICKLY]).await?;
    wait_requests(&plane, &pod, json!({"cpu": "100m", "memory": recommended()["memory"]})).await?;
    wait_reason(&plane, &web, "ScaledOnUtilization", "ResourceLeftAlone").await.map(drop)
}
