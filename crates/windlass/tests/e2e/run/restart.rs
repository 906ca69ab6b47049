use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};

use super::*;

const MEMBERS: usize = 500;

/// 504 GPUs and a gang that needs 500 of them, at the moment when its first member is bound.
async fn start_binding_a_large_gang(plane: &ControlPlane, args: &[&str]) -> Result<Windlass> {
    plane.create_unordered(nodes(63, 8).into_iter().chain(gang("train", MEMBERS, 1))).await?;
    let params = WatchParams::default().fields("spec.nodeName!=");
    let api = Api::<Pod>::all(plane.client());
    let now = api.list(&ListParams::default().limit(1)).await?.metadata.resource_version.unwrap();
    let mut bindings = api.watch(&params, &now).await?.boxed();
    let windlass = Windlass::run_with(BINARY, plane, plane.kubeconfig(), args)?;
    while !matches!(bindings.next().await.expect("the watch lasts")?, WatchEvent::Added(_)) {}
    Ok(windlass)
}

#[tokio::test]
async fn a_gang_whose_binding_was_cut_short_is_completed_ahead_of_more_urgent_rivals() -> Result<()>
{
    let plane = ControlPlane::start().await?;
    start_binding_a_large_gang(&plane, &["--leader-elect=false"]).await?.kill();

    let patient = json!({"preemptionPolicy": "Never"});
    plane.create([priority_class("urgent", 1000).with(patient)]).await?;
    let rivals = gang("rival-gang", 8, 1).into_iter().chain(pods("rival-lone", 20, 1));
    plane
        .create_unordered(rivals.map(|it| it.spec(json!({"priorityClassName": "urgent"}))))
        .await?;
    let bound = plane.bound("train-").await?.len();
    assert!((1..MEMBERS - 8).contains(&bound), "{bound} were bound when it was killed");

    let _windlass = run(&plane)?;
    plane.wait_bound("train-", MEMBERS).await?;
    plane.wait_refused("rival-", 8 + 20 - 4).await?;
    assert_eq!(plane.wait_bound("rival-lone", 4).await?.len(), 4);
    checker::check(&plane).await
}

#[tokio::test]
async fn sigterm_lets_the_gang_that_is_being_bound_finish() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let mut windlass = start_binding_a_large_gang(&plane, &[]).await?;
    assert_eq!(windlass.terminate().await?.code(), Some(0));
    assert_eq!(plane.bound("train-").await?.len(), MEMBERS);
    assert_eq!(lease_holder(&plane).await?, Value::Null);
    Ok(())
}
