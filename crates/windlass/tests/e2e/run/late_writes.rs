//! Writes that a paused leader had sent, and that a proxy holds until its successor has acted.

use windlass_testbed::devices::*;
use windlass_testbed::machines::*;

use super::chaos::{is_order, plane_with_gpus};
use super::*;

/// Pauses a leader once it has sent this many such writes. They land when the hold is dropped.
async fn depose(
    proxy: &Scripted,
    count: usize,
    is_late: fn(&Request) -> bool,
) -> Result<(Windlass, Hold)> {
    let in_flight = proxy.hold(is_late);
    let mut leader = run(proxy)?;
    proxy.wait_requests(count, is_late).await?;
    leader.pause()?;
    Ok((leader, in_flight))
}

fn claiming(name: &str, gpus: usize) -> [Object; 2] {
    [device_claim(name, exactly(some_gpus(gpus))), pod(name, 0).claims(name)]
}

fn owned(pod: Object) -> Object {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": true});
    pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn is_unallocated(claim: &Value) -> bool {
    claim["status"]["allocation"].is_null()
}

#[tokio::test]
async fn late_pods_without_room_or_devices_are_evicted_and_the_successors_stay() -> Result<()> {
    let plane = plane_with_gpus(1).await?;
    let proxy = Scripted::in_front_of(&plane).await?;
    let [claim, stranded] = claiming("late-claim", 8);
    let late = [owned(pod("late-plugin", 8)), owned(stranded)];
    plane
        .create([priority_class("urgent", 1000), claim.clone()].into_iter().chain(late.clone()))
        .await?;
    let (_deposed, in_flight) = depose(&proxy, 2, is_binding).await?;

    // The cordon keeps the successor from adopting the allocation.
    plane.patch(&node("dra-0", 0), json!({"spec": {"unschedulable": true}})).await?;
    let urgent = owned(pod("urgent", 8).in_class("urgent"));
    plane.create([urgent.clone()]).await?;
    let _successor = run(&plane)?;
    plane.wait_bound("urgent", 1).await?;
    wait_object(&plane, &claim, "the claim is given back", is_unallocated).await?;
    drop(in_flight);

    // No kubelet starts or refuses them. In so small a cluster they go one at a time.
    let is_stopping = |it: &Value| it["metadata"]["deletionTimestamp"].is_string();
    for _ in late {
        let evicted = until("a late pod is evicted", async || {
            Ok(plane.pods("late-").await?.iter().map(|it| json!(it)).find(is_stopping))
        })
        .await?;
        assert_eq!(condition(&evicted, "DisruptionTarget")["status"], "True");
        plane.delete_now(&evicted.into()).await?;
    }
    wait_events(&plane, "late-", "LateWrite", 2).await?;
    wait_events(&plane, "late-plugin", "NodeOvercommitted", 1).await?;
    assert!(!is_stopping(&plane.get(&urgent).await?));
    checker::check(&plane).await
}

#[tokio::test]
async fn late_allocations_are_given_back_whether_or_not_their_pods_still_exist() -> Result<()> {
    let plane = plane_with_gpus(1).await?;
    let proxy = Scripted::in_front_of(&plane).await?;
    let late = [claiming("late-waiting", 4), claiming("late-deleted", 4)];
    plane.create(late.concat()).await?;
    let (_deposed, in_flight) =
        depose(&proxy, 2, |it| it.is("patch", "resourceclaims/status")).await?;

    plane.delete_now(&late[1][1]).await?;
    let [claim, urgent] = claiming("urgent", 8);
    plane.create([priority_class("urgent", 1000), claim, urgent.in_class("urgent")]).await?;
    let _successor = run(&plane)?;
    plane.wait_bound("urgent", 1).await?;
    plane.wait_refused("late-", 1).await?;
    let before = [plane.get(&late[0][0]).await?, plane.get(&late[1][0]).await?];
    drop(in_flight);

    wait_events(&plane, "urgent", "DeviceAllocatedTwice", 1).await?;
    for ([claim, _], before) in late.iter().zip(before) {
        let is_given_back = |it: &Value| *it != before && is_unallocated(it);
        wait_object(&plane, claim, "the claim is given back", is_given_back).await?;
    }
    assert_eq!(plane.bound("").await?, ["dra-0"]);
    checker::check(&plane).await
}

#[tokio::test]
async fn a_late_release_misses_a_claim_that_the_successor_has_adopted() -> Result<()> {
    let plane = plane_with_gpus(1).await?;
    let proxy = Scripted::in_front_of(&plane).await?;
    let [claim, adopted] = claiming("adopted", 8);
    plane.create([claim.clone(), adopted]).await?;
    // This leader leaves an allocation, which the next one cannot use and so gives back.
    let (_first, _binding) = depose(&proxy, 1, is_binding).await?;
    let cordon =
        async |on| plane.patch(&node("dra-0", 0), json!({"spec": {"unschedulable": on}})).await;
    cordon(true).await?;
    let is_release = |it: &Request| it.is("patch", "resourceclaims/status");
    let proxy = Scripted::in_front_of(&plane).await?;
    let (_second, release) = depose(&proxy, 1, is_release).await?;

    cordon(false).await?;
    let _successor = run(&plane)?;
    plane.wait_bound("adopted", 1).await?;
    drop(release);
    assert_eq!(proxy.wait_relayed(is_release).await?, [409]);
    assert!(!is_unallocated(&plane.get(&claim).await?));
    checker::check(&plane).await
}

#[tokio::test]
async fn a_late_order_neither_adds_machines_nor_takes_the_successors_away() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let (machines, proxy) = (Machines::start(&plane).await?, Scripted::in_front_of(&plane).await?);
    let deployment = machine_deployment("gpu", &node("", 8));
    plane
        .create([deployment.clone(), node_group("gpu", 16)].into_iter().chain(gang("train", 2, 8)))
        .await?;
    let (_deposed, in_flight) = depose(&proxy, 1, is_order).await?;

    plane.create(gang("tune", 1, 8)).await?;
    let _successor = run(&plane)?;
    plane.wait_bound("t", 3).await?;
    drop(in_flight);
    let answers = proxy.wait_relayed(is_order).await?;
    assert!(answers.iter().all(|code| *code == 409), "{answers:?}");
    assert_eq!(plane.get(&deployment).await?["spec"]["replicas"], 3);
    assert_eq!(machines.created(), 3);
    checker::check(&plane).await
}
