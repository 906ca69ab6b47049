use super::*;

/// A Prometheus whose every query gives `load`.
async fn gauge(load: &Arc<AtomicUsize>) -> Result<Mock> {
    let load = load.clone();
    Mock::start(move |_| vector(&[&load.load(Relaxed).to_string()])).await
}

async fn install_scalable(plane: &ControlPlane, api_version: &str, kind: &str) -> Result<()> {
    plane.install_crd(api_version, kind).await?;
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let definition = cluster_object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
    );
    let mut versions = plane.get(&definition).await?["spec"]["versions"].take();
    assert_eq!(versions[0]["name"], version);
    versions[0]["subresources"]["scale"] = json!({
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.hpaPodSelector",
    });
    plane.patch(&definition, json!({"spec": {"versions": versions}})).await
}

#[tokio::test]
async fn only_allowed_targets_that_no_one_else_scales_are_written() -> Result<()> {
    const SETS: &str = "leaderworkerset.x-k8s.io/v1";
    let plane = ControlPlane::start().await?;
    let prometheus = gauge(&Arc::new(40.into())).await?;
    let _windlass = start(&plane, &["--prometheus-url", &prometheus.url()]).await?;
    install_crds(&plane).await?;
    install_scalable(&plane, SETS, "LeaderWorkerSet").await?;
    for spec in [
        json!({"minReplicas": 51}),
        json!({"maxReplicas": null}),
        json!({"mode": "Psychic"}),
        json!({"metrics": [average("Pods", "load", "lots")]}),
        json!({"schedules": [{"minReplicas": 2, "start": "8am", "end": "9:00"}]}),
    ] {
        assert!(plane.create([querying("bad", "x").spec(spec.clone())]).await.is_err(), "{spec}");
    }

    let aimed = |name: &str, api_version: &str, kind: &str, target: &str| {
        let target = json!({"apiVersion": api_version, "kind": kind, "name": target});
        querying(name, "x").spec(json!({"scaleTargetRef": target}))
    };
    let hpa = as_hpa(scaler("a", json!(null))).with(json!({"metadata": {"name": "old"}}));
    let set = object(SETS, "LeaderWorkerSet", "gang").with(
        json!({"spec": {"replicas": 1}, "status": {"replicas": 1, "hpaPodSelector": "app=gang"}}),
    );
    plane.create([hpa.clone(), set.clone()]).await?;
    plane.create(["a", "c", "peak"].map(|name| workload(name, 1))).await?;
    let always =
        json!([{"minReplicas": 7, "start": "00:00", "end": "24:00", "timeZone": "Asia/Tokyo"}]);
    let fraction = json!({"behavior": {"scaleUp": {"tolerance": 0.05}}});
    plane
        .create([
            querying("a", "x").spec(fraction),
            querying("c", "x"),
            querying("peak", "x").spec(json!({"schedules": always})),
            aimed("c2", "apps/v1", "Deployment", "c"),
            aimed("gang", SETS, "LeaderWorkerSet", "gang"),
            aimed("machines", "cluster.x-k8s.io/v1beta2", "MachineDeployment", "h100"),
            aimed("legacy", "v1", "ReplicationController", "rc"),
            querying("absent", "x"),
        ])
        .await?;

    for (name, reason, cause) in [
        ("a", "Conflict", "HorizontalPodAutoscaler old"),
        ("c2", "Conflict", "WorkloadScaler c "),
        ("machines", "TargetNotAllowed", "NodeGroups"),
        ("legacy", "TargetNotAllowed", "does not list replicationcontrollers"),
        ("absent", "FailedGetScale", "not found"),
    ] {
        let message = wait_reason(&plane, name, "AbleToScale", reason).await?;
        assert!(message.contains(cause), "{name}: {message}");
    }
    wait_replicas(&plane, &set, 4).await?;
    wait_replicas(&plane, &workload("c", 0), 4).await?;
    wait_replicas(&plane, &workload("peak", 0), 7).await?;
    assert_eq!(plane.get(&querying("a", "x")).await?["status"]["desiredReplicas"], 4);
    assert_eq!(plane.get(&workload("a", 0)).await?["spec"]["replicas"], 1);
    plane.delete(&hpa).await?;
    wait_replicas(&plane, &workload("a", 0), 4).await?;
    let events = wait_events(&plane, "gang", "SuccessfulRescale", 1).await?;
    assert_eq!(events, ["Scaled LeaderWorkerSet gang from 1 to 4"]);
    Ok(())
}

#[tokio::test]
async fn kedas_target_is_left_alone_though_its_list_comes_last() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    plane.install_crd("keda.sh/v1alpha1", "ScaledObject").await?;
    let keda = object("keda.sh/v1alpha1", "ScaledObject", "events")
        .spec(json!({"scaleTargetRef": {"name": "web"}}));
    plane.create([node("n0", 8), keda, workload("web", 1), querying("web", "x")]).await?;
    let prometheus = gauge(&Arc::new(40.into())).await?;
    let proxy = Scripted::in_front_of(&plane).await?;
    let late = proxy.hold(|it| it.is("list", "scaledobjects"));
    let _windlass = Windlass::run(BINARY, &proxy, &["--prometheus-url", &prometheus.url()])?;
    proxy.wait_requests(1, |it| it.is("watch", "horizontalpodautoscalers")).await?;
    settle(&plane).await?;
    drop(late);
    let message = wait_reason(&plane, "web", "AbleToScale", "Conflict").await?;
    assert!(message.contains("ScaledObject events"), "{message}");
    assert_eq!(plane.get(&workload("web", 0)).await?["spec"]["replicas"], 1);
    Ok(())
}

#[tokio::test]
async fn a_successor_wakes_what_was_scaled_to_zero_but_not_what_a_user_paused() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let load = Arc::default();
    let prometheus = gauge(&load).await?;
    let (idle, paused) = (workload("idle", 2), workload("paused", 0));
    plane.create([idle.clone(), paused.clone()]).await?;
    plane
        .create(["idle", "paused"].map(|name| querying(name, "x").spec(json!({"minReplicas": 0}))))
        .await?;
    let args = ["--prometheus-url", &prometheus.url()];
    let mut first = start(&plane, &args).await?;
    wait_replicas(&plane, &idle, 0).await?;
    first.kill();

    load.store(25, Relaxed);
    let _second = start(&plane, &args).await?;
    wait_replicas(&plane, &idle, 3).await?;
    wait_reason(&plane, "paused", "ScalingActive", "ScalingDisabled").await?;
    assert_eq!(plane.get(&paused).await?["spec"]["replicas"], 0);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_only_tells_and_a_write_whose_reply_is_lost_still_counts() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let load = Arc::default();
    let (prometheus, proxy) = (gauge(&load).await?, Scripted::in_front_of(&plane).await?);
    let idle = workload("idle", 2);
    plane.create([idle.clone(), querying("idle", "x").spec(json!({"minReplicas": 0}))]).await?;
    let args = ["--scale-sync-seconds=1", "--prometheus-url", &prometheus.url()];
    let dry = Windlass::run(BINARY, &proxy, &[&args[..], &["--dry-run"]].concat())?;
    dry.wait_for_log("would scale Deployment default/idle from 2 to 0").await?;
    assert_eq!(proxy.requests(Request::is_write).len(), 0);
    drop(dry);

    let is_scale = |it: &Request| it.is("update", "deployments/scale");
    proxy.inject(Fault::Refuse(409), 1, is_scale);
    proxy.inject(Fault::LoseReply, 1, is_scale);
    let _windlass = Windlass::run(BINARY, &proxy, &args)?;
    wait_events(&plane, "idle", "SuccessfulRescale", 1).await?;
    assert_eq!(proxy.requests(is_scale).len(), 2);
    load.store(25, Relaxed);
    wait_replicas(&plane, &idle, 3).await
}
