//! Which pod goes first, where it goes, and what a pod that waits is told.

use std::collections::BTreeSet;

use crate::support::*;

#[tokio::test]
async fn the_higher_priority_goes_first_though_it_came_later() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create([priority_class("urgent", 1000), node("n0", 8)]).await?;
    plane.create(gang("early", 2, 4)).await?;
    // Admission learns of the class through a watch.
    let urgent = pod("late", 8).spec(json!({"priorityClassName": "urgent"}));
    until("the class is known", async || Ok(plane.create([urgent.clone()]).await.ok())).await?;
    let _windlass = run(&plane)?;

    plane.wait_bound("late", 1).await?;
    plane.wait_refused("early-", 2).await?;
    checker::check(&plane).await
}

#[tokio::test]
async fn gpus_are_packed_and_other_work_stays_off_gpu_nodes() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create(nodes(4, 8).into_iter().chain([node("plain", 0)])).await?;
    let _windlass = run(&plane)?;
    for (index, small) in pods("small", 8, 1).into_iter().enumerate() {
        plane
            .create([small.request("cpu", 4), pod(&format!("web-{index}"), 0).request("cpu", 8)])
            .await?;
        plane.wait_bound("small-", index + 1).await?;
    }
    assert_eq!(BTreeSet::from_iter(plane.bound("small-").await?).len(), 1);
    assert_eq!(plane.wait_bound("web-", 8).await?, ["plain"; 8]);

    plane.create(gang("large", 3, 8)).await?;
    plane.wait_bound("large-", 3).await?;
    checker::check(&plane).await
}

#[tokio::test]
async fn preferences_are_followed_when_they_can_be_and_never_block() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create(["a", "b", "c"].map(|zone| node(zone, 0).label(ZONE, zone))).await?;
    let reluctant = node("reluctant", 0)
        .label(ZONE, "a")
        .push("taints", json!({"key": "k", "effect": "PreferNoSchedule"}));
    plane.create([reluctant, pod("db", 0).label("app", "db").on("c")]).await?;
    let _windlass = run(&plane)?;

    let in_zone = |zone| {
        json!([{
            "weight": 50,
            "preference": nodes_labelled(ZONE, &[zone])["nodeSelectorTerms"][0],
        }])
    };
    let about = |app| json!([{"weight": 50, "podAffinityTerm": app_term(app, ZONE)}]);
    let mut soft_spread = app_spread("even", ZONE);
    soft_spread["whenUnsatisfiable"] = "ScheduleAnyway".into();
    let small =
        |name: &str, count| pods(name, count, 0).into_iter().map(|pod| pod.request("cpu", 1));

    plane.create(small("zoned", 2).map(|pod| pod.prefers("nodeAffinity", in_zone("b")))).await?;
    plane
        .create(small("hopeless", 1).map(|pod| pod.prefers("nodeAffinity", in_zone("absent"))))
        .await?;
    plane.create(small("near", 2).map(|pod| pod.prefers("podAffinity", about("db")))).await?;
    plane
        .create(
            small("apart", 4)
                .map(|pod| pod.label("app", "apart").prefers("podAntiAffinity", about("apart"))),
        )
        .await?;
    plane
        .create(small("even", 6).map(|pod| pod.label("app", "even").spread(soft_spread.clone())))
        .await?;

    assert_eq!(plane.wait_bound("zoned-", 2).await?, ["b", "b"]);
    assert_ne!(plane.wait_bound("hopeless-", 1).await?, ["reluctant"]);
    assert_eq!(plane.wait_bound("near-", 2).await?, ["c", "c"]);
    assert_eq!(
        Vec::from_iter(BTreeSet::from_iter(plane.wait_bound("apart-", 4).await?)),
        ["a", "b", "c"]
    );
    let mut even = plane.wait_bound("even-", 6).await?;
    even.sort();
    assert_eq!(even, ["a", "a", "b", "b", "c", "c"]);
    Ok(())
}

#[tokio::test]
async fn a_waiting_pod_gets_one_message_and_one_event_however_the_cluster_churns() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let waiting = pod("waiting", 6);
    plane.create([node("n0", 8), pod("blocker", 5).on("n0"), waiting.clone()]).await?;
    let mut windlass = run(&plane)?;

    let message = plane.wait_refused("waiting", 1).await?.remove(0);
    let numbers: Vec<_> = message.split(|it: char| !it.is_ascii_digit()).collect();
    assert!(message.contains(GPU) && numbers.contains(&"6") && numbers.contains(&"3"), "{message}");
    until("it has an Event", async || Ok(plane.events("waiting").await?.pop())).await?;
    let as_first_told = plane.get(&waiting).await?;

    for passing in pods("passing", 10, 1) {
        plane.create([passing.clone()]).await?;
        plane.wait_bound(passing.name(), 1).await?;
        plane.delete_now(&passing).await?;
    }
    plane.create([node("small", 2)]).await?;
    windlass.terminate().await?;
    let _successor = run(&plane)?;
    // Reports are written in order, so by this one any for the older pod would have been.
    plane.create([pod("later", 8)]).await?;
    until("a later pod has its Event", async || Ok(plane.events("later").await?.pop())).await?;

    assert_eq!(plane.get(&waiting).await?, as_first_told);
    let events = plane.events("waiting").await?;
    assert_eq!(events.len(), 1, "{events:#?}");
    assert_eq!((events[0].reason.as_deref(), &events[0].series), (Some("FailedScheduling"), &None));
    assert_eq!(events[0].message, Some(message));
    Ok(())
}
