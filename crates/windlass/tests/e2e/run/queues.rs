//! Queues on a real API server.

use super::*;

fn of(queue: &str, count: usize) -> Vec<Object> {
    pods(queue, count, 1).into_iter().map(|pod| pod.in_queue(queue)).collect()
}

fn gpu_usage(queue: &Value) -> &Value {
    let mut usage = queue["status"]["usage"].as_array().into_iter().flatten();
    usage.find(|it| it["resource"] == GPU).unwrap_or(&Value::Null)
}

#[tokio::test]
async fn queues_that_are_installed_later_limit_work_and_report_their_usage() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create([node("n0", 8)]).await?;
    let windlass = run_unprivileged(&plane, &[]).await?;
    settle(&plane).await?;
    install_crds(&plane).await?;
    for spec in [
        json!({"state": "Paused"}),
        json!({"weight": -1}),
        json!({"minRuntime": "soon"}),
        json!({"resources": {"cpu": {"quota": "lots"}}}),
        json!({"resources": {"cpu": {"limit": -1}}}),
    ] {
        assert!(plane.create([queue("bad", 1, None).spec(spec.clone())]).await.is_err(), "{spec}");
    }
    let team = queue("team", 2, Some(3));
    plane.create([team.clone()]).await?;
    wait_object(&plane, &team, "it is ready", |it| condition(it, "Ready")["status"] == "True")
        .await?;

    plane.create(of("team", 5)).await?;
    plane.wait_bound("team-", 3).await?;
    plane.wait_refused("team-", 2).await?;
    wait_object(&plane, &team, "its usage is reported", |it| {
        gpu_usage(it)["used"] == "3" && gpu_usage(it)["waiting"] == "2"
    })
    .await?;
    for pod in plane.pods("team-").await? {
        let annotations = pod.metadata.annotations.clone().unwrap_or_default();
        let charged = annotations.get("windlass.dev/charged-to").map(String::as_str);
        assert_eq!(charged, pod.node().map(|_| "team"));
        // That reason would have an autoscaler buy nodes that the limit forbids.
        assert_ne!(pod.refusal().and_then(|it| it.reason.as_deref()), Some("Unschedulable"));
    }
    // kubectl's cache of kinds is older than the definition.
    let fresh = format!("--cache-dir={}", plane.folder().join("fresh").display());
    let table =
        String::from_utf8(plane.kubectl().args(["get", "windlass", &fresh]).output()?.stdout)?;
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row[..6], ["queue.windlass.dev/team", "True", "2", "3", "3", "2"], "{table}");

    plane.patch(&team, json!({"spec": {"resources": {GPU: {"limit": "5"}}}})).await?;
    plane.wait_bound("team-", 5).await?;
    assert_eq!(windlass.warnings(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_queue_takes_back_its_quota_from_a_borrower_and_no_more() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let _kubelets = Kubelets::start(&plane);
    plane.create([node("n0", 4), queue("a", 2, None), queue("b", 2, None)]).await?;
    plane.create(of("a", 4)).await?;
    let _windlass = run_unprivileged(&plane, &[]).await?;
    plane.wait_bound("a-", 4).await?;

    plane.create(of("b", 3)).await?;
    plane.wait_bound("b-", 2).await?;
    plane.wait_refused("b-", 1).await?;
    let notes = wait_events(&plane, "a-", "Preempted", 2).await?;
    assert!(notes.iter().all(|note| note.contains("borrowed")), "{notes:?}");
    assert_eq!(plane.bound("a-").await?.len(), 2);
    checker::check(&plane).await
}

#[tokio::test]
async fn mistakes_are_reported_on_their_objects_while_other_work_runs() -> Result<()> {
    const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    plane.install_crd(VOLCANO, "PodGroup").await?;
    let under = |name: &str, parent: &str| queue(name, 1, None).spec(json!({"parent": parent}));
    let broken = [
        (under("x", "y"), "cycle"),
        (under("orphan", "gone"), "gone"),
        (queue("odd", 4, Some(2)), "above its limit"),
    ];
    plane.create(broken.iter().map(|it| it.0.clone())).await?;
    plane.create([node("n0", 8), under("y", "x"), queue("good", 1, None)]).await?;
    let member = pod("member", 1).in_queue("good").annotation("scheduling.k8s.io/group-name", "g");
    plane
        .create([object(VOLCANO, "PodGroup", "g").spec(json!({"minMember": "two"})), member])
        .await?;
    plane.create([of("orphan", 1), of("unknown", 1), of("good", 2)].concat()).await?;
    let _windlass = run_unprivileged(&plane, &[]).await?;

    plane.wait_bound("good-", 2).await?;
    for (queue, words) in &broken {
        let reported = wait_object(&plane, queue, "it is not ready", |it| {
            condition(it, "Ready")["status"] == "False"
        })
        .await?;
        assert!(
            condition(&reported, "Ready")["message"].as_str().unwrap().contains(words),
            "{reported}"
        );
    }
    for (pod, words) in [("orphan-", "gone"), ("unknown-", "unknown"), ("member", "cannot read")] {
        let message = plane.wait_refused(pod, 1).await?.remove(0);
        assert!(message.contains(words), "{message}");
    }
    plane.create([queue("gone", 1, None)]).await?;
    plane.wait_bound("orphan-", 1).await?;
    wait_object(&plane, &broken[1].0, "it is ready", |it| {
        condition(it, "Ready")["status"] == "True"
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn a_deployments_label_names_the_queue_of_its_pods() -> Result<()> {
    let controllers = &["deployment-controller", "replicaset-controller"];
    let plane = ControlPlane::start_with(Options { controllers, ..Default::default() }).await?;
    install_crds(&plane).await?;
    let template = pod("", 1).label("app", "web").spec(json!({"restartPolicy": null})).template();
    let deployment = object("apps/v1", "Deployment", "web").in_queue("team").spec(
        json!({"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template}),
    );
    let _windlass = run_unprivileged(&plane, &[]).await?;
    plane.create([node("n0", 8), queue("default", 8, None)]).await?;
    let team = queue("team", 1, Some(2));
    plane.create([team.clone()]).await?;
    wait_object(&plane, &team, "it is ready", |it| condition(it, "Ready")["status"] == "True")
        .await?;
    plane.create([deployment]).await?;
    plane.wait_bound("web-", 2).await?;
    assert!(plane.wait_refused("web-", 1).await?[0].contains("team"));
    Ok(())
}
