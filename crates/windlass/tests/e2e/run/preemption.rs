//! Preemption and holds on a real API server. Without kubelets, a victim stays until the test
//! removes it.

use super::*;

fn classes() -> [Object; 2] {
    [priority_class("some", 10), priority_class("high", 100)]
}

async fn wait_terminating(cluster: &Cluster, pod: &Object) -> Result<Value> {
    wait_object(cluster, pod, "it is terminating", |it| {
        it["metadata"]["deletionTimestamp"].is_string()
    })
    .await
}

#[tokio::test]
async fn a_gang_preempts_as_upstream_does_and_binds_once_its_victims_are_gone() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let victims = [pod("low-0", 2).on("n0"), pod("low-1", 2).on("n1")];
    plane
        .create(
            [&nodes(3, 2), &classes()[..], &victims, &[pod("kept", 2).in_class("some").on("n2")]]
                .concat(),
        )
        .await?;
    let _windlass = run_unprivileged(&plane, &[]).await?;

    let urgent = |name: &str, size| gang(name, size, 2).into_iter().map(|pod| pod.in_class("high"));
    plane.create(urgent("hopeless", 4)).await?;
    plane.wait_refused("hopeless-", 4).await?;
    assert!(plane.pods("").await?.iter().all(|pod| pod.metadata.deletion_timestamp.is_none()));

    plane.create(urgent("urgent", 2)).await?;
    for victim in &victims {
        let victim = wait_terminating(&plane, victim).await?;
        let target = condition(&victim, "DisruptionTarget");
        assert_eq!(
            (&target["status"], &target["reason"]),
            (&json!("True"), &json!("PreemptionByScheduler"))
        );
    }
    wait_events(&plane, "low-", "Preempted", 2).await?;
    let mut nominated = Vec::new();
    for pod in urgent("urgent", 2) {
        let pod = wait_object(&plane, &pod, "it is nominated", |it| {
            it["status"]["nominatedNodeName"].is_string()
        })
        .await?;
        assert_eq!(pod["spec"]["nodeName"], Value::Null);
        nominated.push(pod["status"]["nominatedNodeName"].as_str().unwrap().to_owned());
    }
    plane.create([pod("intruder", 1)]).await?;
    for victim in &victims {
        plane.delete_now(victim).await?;
    }
    assert_eq!(plane.wait_bound("urgent-", 2).await?, nominated);
    plane.wait_refused("intruder", 1).await?;
    assert!(plane.pods("kept").await?[0].metadata.deletion_timestamp.is_none());
    Ok(())
}

#[tokio::test]
async fn a_budget_is_spared_until_there_is_no_other_victim() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let _kubelets = Kubelets::start(&plane);
    let budget = object("policy/v1", "PodDisruptionBudget", "db")
        .spec(json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}));
    let running =
        [pod("guarded", 1).label("app", "db").on("n0"), pod("plain", 1).in_class("some").on("n1")];
    plane.create([&nodes(2, 1), &classes()[..], &running, &[budget]].concat()).await?;
    let _windlass = run_unprivileged(&plane, &[]).await?;

    plane.create([pod("first", 1).in_class("high")]).await?;
    assert_eq!(plane.wait_bound("first", 1).await?, ["n1"]);
    plane.create([pod("second", 1).in_class("high")]).await?;
    assert_eq!(plane.wait_bound("second", 1).await?, ["n0"]);
    Ok(())
}

#[tokio::test]
async fn room_is_held_for_a_large_gang_and_only_short_work_backfills() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let lasting = |name: &str, gpus, time: &str| {
        pod(name, gpus).annotation("windlass.dev/max-duration", time)
    };
    let running = lasting("running", 2, "1h");
    plane.create([node("n0", 4), running.clone()]).await?;
    let _windlass = run_unprivileged(&plane, &[]).await?;
    plane.wait_bound("running", 1).await?;
    plane.create(gang("large", 2, 2)).await?;
    plane.wait_refused("large-", 2).await?;

    let short = lasting("short", 1, "5m");
    plane.create([lasting("waits-long", 1, "3h"), pod("waits-endless", 1), short.clone()]).await?;
    plane.wait_bound("short", 1).await?;
    plane.wait_refused("waits-", 2).await?;
    plane.delete_now(&short).await?;
    plane.delete_now(&running).await?;
    plane.wait_bound("large-", 2).await?;
    assert!(plane.bound("waits-").await?.is_empty());
    Ok(())
}
