//! The PodGroup of Kubernetes 1.37, on the scripted server.

use super::*;

const SCHEDULED: &str = "PodGroupInitiallyScheduled";

fn members(group: &str, count: usize) -> Vec<Object> {
    pods(group, count, 1).into_iter().map(|pod| pod.in_native_group(group)).collect()
}

async fn wait_status(server: &Scripted, group: &Object, status: &str) -> Result<Value> {
    let what = format!("{SCHEDULED} is {status}");
    wait_object(server, group, &what, |it| condition(it, SCHEDULED)["status"] == status).await
}

#[tokio::test]
async fn a_basic_group_runs_as_many_pods_as_fit() -> Result<()> {
    let server = Scripted::start().await?;
    let group = native_group("basic", None);
    server.create([node("n0", 2), group.clone()].into_iter().chain(members("basic", 3))).await?;
    let _windlass = run(&server)?;
    server.wait_refused("basic-", 1).await?;
    assert_eq!(server.wait_bound("basic-", 2).await?.len(), 2);
    assert_eq!(
        condition(&wait_status(&server, &group, "True").await?, SCHEDULED)["reason"],
        "Scheduled"
    );
    Ok(())
}

#[tokio::test]
async fn a_gang_starts_when_its_minimum_is_lowered_and_its_status_never_reverts() -> Result<()> {
    let server = Scripted::start().await?;
    let theirs = json!({
        "type": "example.com/Checked",
        "status": "True",
        "reason": "Checked",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let group = native_group("train", Some(4)).with(json!({"status": {"conditions": [theirs]}}));
    let minimum = |count: u32| json!({"spec": {"schedulingPolicy": {"gang": {"minCount": count}}}});
    server.create([node("n0", 3), group.clone()].into_iter().chain(members("train", 4))).await?;
    let mut windlass = run(&server)?;

    let waiting = wait_status(&server, &group, "False").await?;
    assert_eq!(condition(&waiting, SCHEDULED)["reason"], "Unschedulable");
    assert!(condition(&waiting, SCHEDULED)["message"].as_str().unwrap().contains(GPU));
    assert!(server.requests(is_binding).is_empty());

    server.patch(&group, minimum(3)).await?;
    server.wait_bound("train-", 3).await?;
    wait_status(&server, &group, "True").await?;

    server.patch(&group, minimum(5)).await?;
    server.create([pod("train-4", 1).in_native_group("train")]).await?;
    server.wait_refused("train-4", 1).await?;
    windlass.terminate().await?;
    let last = server.get(&group).await?;
    assert_eq!(condition(&last, SCHEDULED)["status"], "True");
    assert_eq!(condition(&last, SCHEDULED)["observedGeneration"], 2);
    assert_eq!(condition(&last, "example.com/Checked"), &theirs);
    assert_eq!(server.bound("train-").await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn an_incomplete_gang_uses_an_upstream_reason_on_the_group_but_not_on_its_pods() -> Result<()>
{
    let server = Scripted::start().await?;
    let group = native_group("train", Some(3));
    server.create([node("n0", 8), group.clone()].into_iter().chain(members("train", 2))).await?;
    let _windlass = run(&server)?;
    let waiting = wait_status(&server, &group, "False").await?;
    assert_eq!(condition(&waiting, SCHEDULED)["reason"], "Unschedulable");
    server.wait_refused("train-", 2).await?;
    assert_eq!(
        condition(&server.get(&pod("train-0", 1)).await?, "PodScheduled")["reason"],
        "WaitingForGang"
    );
    Ok(())
}

#[tokio::test]
async fn the_alpha_version_is_used_where_the_beta_is_not_served() -> Result<()> {
    let server = Scripted::start().await?;
    server.stop_serving(NATIVE);
    let group =
        native_group("train", Some(2)).with(json!({"apiVersion": "scheduling.k8s.io/v1alpha3"}));
    server.create([node("n0", 2), group.clone()].into_iter().chain(members("train", 2))).await?;
    let _windlass = run(&server)?;
    server.wait_bound("train-", 2).await?;
    wait_status(&server, &group, "True").await?;
    Ok(())
}
