use super::*;

#[tokio::test]
async fn a_bad_gang_annotation_is_reported_on_its_pods_and_stops_nothing_else() -> Result<()> {
    let plane = ControlPlane::start().await?;
    // Longer than an Event may be.
    let nonsense = "müll".repeat(400);
    plane.create([node("n0", 8)]).await?;
    plane.create(pods("bad", 2, 1).into_iter().map(|it| it.in_gang("bad", "two"))).await?;
    plane.create([pod("long", 1).in_gang("long", nonsense)]).await?;
    plane.create(gang("good", 2, 1)).await?;
    let _windlass = run(&plane)?;

    plane.wait_bound("good-", 2).await?;
    for message in wait_events(&plane, "bad-", "FailedScheduling", 2).await? {
        assert!(message.contains(MIN_COUNT) && message.contains("two"), "{message}");
    }
    wait_events(&plane, "long", "FailedScheduling", 1).await?;
    for pod in plane.pods("bad-").await? {
        assert_eq!(pod.refusal().unwrap().reason.as_deref(), Some("SchedulerError"));
    }

    for pod in pods("bad", 2, 1) {
        plane.patch(&pod, json!({"metadata": {"annotations": {MIN_COUNT: "2"}}})).await?;
    }
    plane.wait_bound("bad-", 2).await?;
    Ok(())
}

#[tokio::test]
async fn the_coscheduling_crd_may_come_and_go_while_windlass_runs() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let members = |name: &'static str| {
        pods(name, 2, 1).into_iter().map(move |it| it.label(COSCHEDULING_GROUP, name))
    };
    plane.create([node("n0", 8)]).await?;
    plane.create(members("first")).await?;
    let windlass = run_unprivileged(&plane, &[]).await?;
    assert!(plane.wait_refused("first-", 2).await?[0].contains("coscheduling PodGroup first"));

    plane.install_crd(COSCHEDULING, "PodGroup").await?;
    let garbled = coscheduling_group("garbled", 2).spec(json!({"minMember": {"a": []}}));
    plane.create([garbled, coscheduling_group("first", 2), coscheduling_group("last", 2)]).await?;
    plane.wait_bound("first-", 2).await?;

    let name = "podgroups.scheduling.x-k8s.io";
    plane
        .delete(&cluster_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name))
        .await?;
    windlass.wait_for_log("no longer served").await?;
    plane.create(members("last").chain([pod("plain", 1)])).await?;
    plane.wait_bound("plain", 1).await?;
    assert!(plane.wait_refused("last-", 2).await?[0].contains("does not exist"));
    Ok(())
}

#[tokio::test]
async fn a_member_that_succeeded_and_was_deleted_is_remembered_across_a_restart() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let members = gang("train", 3, 1);
    plane.create([node("n0", 3)].into_iter().chain(members.clone())).await?;
    let mut first = run_unprivileged(&plane, &[]).await?;
    plane.wait_bound("train-", 3).await?;
    let before = plane.get(&members[1]).await?["metadata"]["annotations"].take();

    plane.patch_status(&members[0], json!({"phase": "Succeeded"})).await?;
    plane.delete_now(&members[0]).await?;
    let marked = async || {
        let pods = plane.pods("train-").await?;
        Ok(pods.iter().any(|pod| json!(pod.metadata.annotations) != before).then_some(()))
    };
    until("a survivor carries the count", marked).await?;
    first.terminate().await?;

    // Were the member thought missing, its GPU would be held for a repair.
    plane.create([pod("other", 1)]).await?;
    let _second = run(&plane)?;
    plane.wait_bound("other", 1).await?;
    Ok(())
}
