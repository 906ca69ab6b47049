//! Gangs through `windlass run`: all or nothing, however they are declared.

use std::collections::BTreeSet;

use crate::support::*;

/// Waits until one of two gangs of this size is bound and the other is told why not. Returns them
/// in that order.
async fn one_runs<'a>(cluster: &Cluster, gangs: [&'a str; 2], size: usize) -> Result<[&'a str; 2]> {
    cluster.wait_bound("", size).await?;
    let [first, second] = gangs;
    let [winner, loser] =
        if cluster.bound(first).await?.is_empty() { [second, first] } else { gangs };
    cluster.wait_refused(loser, size).await?;
    assert_eq!((cluster.bound(winner).await?.len(), cluster.bound(loser).await?.len()), (size, 0));
    checker::check(cluster).await?;
    Ok([winner, loser])
}

#[tokio::test]
async fn of_two_jobs_that_each_need_every_gpu_one_runs_and_then_the_other() -> Result<()> {
    let plane = ControlPlane::start_with(Options {
        controllers: &["job-controller"],
        ..Options::default()
    })
    .await?;
    let _kubelets = Kubelets::start(&plane);
    let _windlass = run(&plane)?;
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/two-jobs.yaml");
    let applied = plane.kubectl().args(["apply", "-f", example]).output()?;
    assert!(applied.status.success(), "{applied:?}");

    let [winner, loser] = one_runs(&plane, ["train-a", "train-b"], 8).await?;
    let running = plane
        .wait_pods(winner, "all run", |pods| pods.iter().all(|pod| pod.phase() == "Running"))
        .await?;
    let (last, others) = running.split_last().unwrap();
    let finish = async |name: &Option<String>| {
        plane.patch_status(&pod(name.as_deref().unwrap(), 0), json!({"phase": "Succeeded"})).await
    };
    for member in others {
        finish(&member.metadata.name).await?;
    }
    settle(&plane).await?;
    assert_eq!(plane.bound(loser).await?.len(), 0, "seven GPUs are not enough");

    finish(&last.metadata.name).await?;
    plane.wait_bound(loser, 8).await?;
    checker::check(&plane).await
}

#[tokio::test]
async fn of_two_interleaved_100_node_gangs_one_runs_and_one_holds_nothing() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create_unordered(nodes(100, 8)).await?;
    let _windlass = run(&plane)?;
    settle(&plane).await?;

    plane
        .create(gang("a", 100, 8).into_iter().zip(gang("b", 100, 8)).flat_map(<[_; 2]>::from))
        .await?;
    let [winner, loser] = one_runs(&plane, ["a-", "b-"], 100).await?;
    assert_eq!(BTreeSet::from_iter(plane.bound(winner).await?).len(), 100);
    for pod in plane.pods(loser).await? {
        assert_eq!(pod.status.unwrap().nominated_node_name, None);
    }
    Ok(())
}

fn coscheduled(group: &str, count: usize) -> Vec<Object> {
    pods(group, count, 1).into_iter().map(|pod| pod.label(COSCHEDULING_GROUP, group)).collect()
}

#[tokio::test]
async fn a_coscheduling_group_starts_at_its_minimum_and_takes_extras_as_room_allows() -> Result<()>
{
    let plane = ControlPlane::start().await?;
    plane.install_crd(COSCHEDULING, "PodGroup").await?;
    plane.create(nodes(1, 4).into_iter().chain(coscheduled("train", 6))).await?;
    let _windlass = run(&plane)?;

    let messages = plane.wait_refused("train-", 6).await?;
    assert!(messages[0].contains("PodGroup"), "{messages:?}");
    plane.create([coscheduling_group("train", 6)]).await?;
    plane
        .wait_pods("train-", "they are short of GPUs", |pods| {
            pods.iter().all(|pod| pod.summary().contains(GPU))
        })
        .await?;
    assert_eq!(plane.bound("train-").await?.len(), 0);

    plane.patch(&coscheduling_group("train", 0), json!({"spec": {"minMember": 3}})).await?;
    plane.wait_bound("train-", 4).await?;
    plane.create([node("more", 4)]).await?;
    plane.wait_bound("train-", 6).await?;
    checker::check(&plane).await
}

#[tokio::test]
async fn pods_that_arrive_before_their_enlarged_group_do_not_start_in_part() -> Result<()> {
    // Here the group's watch can be made to lag for as long as the test likes.
    let server = Scripted::start().await?;
    server.install_crd(COSCHEDULING, "PodGroup").await?;
    server.create([node("n0", 4), coscheduling_group("train", 2)]).await?;
    let _windlass = run(&server)?;
    settle(&server).await?;

    let lagging_group = server.hold(|request| request.is("watch", "podgroups"));
    let pods_together = server.hold(|request| request.is("watch", "pods"));
    server.patch(&coscheduling_group("train", 0), json!({"spec": {"minMember": 6}})).await?;
    server.create(coscheduled("train", 6)).await?;
    drop(pods_together);

    // A second read shows that the answer to the first has been acted on.
    server.wait_requests(2, |request| request.is("get", "podgroups")).await?;
    assert_eq!(server.bound("train-").await?.len(), 0);
    drop(lagging_group);
    let messages = server.wait_refused("train-", 6).await?;
    assert!(messages.iter().all(|message| message.contains(GPU)), "{messages:?}");

    server.create([node("n1", 4)]).await?;
    server.wait_bound("train-", 6).await?;
    checker::check(&server).await
}

#[tokio::test]
async fn a_gang_whose_node_is_drained_and_comes_back_is_repaired_before_strangers_take_the_room()
-> Result<()> {
    let plane = ControlPlane::start().await?;
    let _kubelets = Kubelets::start(&plane);
    plane.create(nodes(2, 8).into_iter().chain(gang("train", 2, 8))).await?;
    let _windlass = run(&plane)?;
    let drained = plane.wait_bound("train-", 2).await?.remove(0);
    // Older than the replacement will be, so first in line but for the repair.
    plane.create([pod("stranger", 8)]).await?;
    plane.wait_refused("stranger", 1).await?;

    let cordon = async |on: bool| {
        plane.patch(&node(&drained, 0), json!({"spec": {"unschedulable": on}})).await
    };
    cordon(true).await?;
    settle(&plane).await?;
    plane.delete(&pod("train-0", 0)).await?;
    plane.wait_pods("train-0", "it is gone", <[_]>::is_empty).await?;
    plane.create([pod("train-2", 8).in_gang("train", 2)]).await?;
    plane.wait_refused("train-2", 1).await?;
    cordon(false).await?;

    assert_eq!(plane.wait_bound("train-2", 1).await?, [drained]);
    assert_eq!(plane.bound("stranger").await?.len(), 0);
    checker::check(&plane).await
}
