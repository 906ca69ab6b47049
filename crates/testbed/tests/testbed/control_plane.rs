use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::json;
use windlass_testbed::objects::*;
use windlass_testbed::{ControlPlane, Kubelets, Options, PodExt, connect, until};

#[tokio::test]
async fn the_stock_components_and_fake_kubelets_take_pods_through_their_life() -> Result<()> {
    let options =
        Options { controllers: &["job-controller"], dra_gates: true, ..Options::default() };
    let plane = ControlPlane::start_with(options).await?;
    let _scheduler = plane.start_kube_scheduler("windlass")?;
    let _kubelets = Kubelets::start(&plane);

    let short = job("short", 2, pod("", 4).runs_for(0.1));
    plane.create([node("n0", 8), short.clone(), pod("endless", 0)]).await?;
    until("the Job succeeds", async || {
        Ok((plane.get(&short).await?["status"]["succeeded"] == 2).then_some(()))
    })
    .await?;

    plane.wait_pods("endless", "it runs", |pods| pods[0].phase() == "Running").await?;
    plane.delete(&pod("endless", 0)).await?;
    plane.wait_pods("endless", "it is gone", <[_]>::is_empty).await?;
    Ok(())
}

#[tokio::test]
async fn a_restored_control_plane_has_the_saved_objects_and_users_see_only_what_is_granted()
-> Result<()> {
    let saved = tempfile::tempdir()?;
    let plane = ControlPlane::start().await?;
    plane.create_unordered(nodes(20, 8)).await?;
    plane.install_crd(COSCHEDULING, "PodGroup").await?;
    plane.create([coscheduling_group("train", 2)]).await?;
    plane.save(saved.path()).await?;

    let options =
        Options { restore: Some(saved.path().into()), users: &["guest"], ..Options::default() };
    let plane = ControlPlane::start_with(options).await?;
    let as_guest = Api::<Node>::all(connect(&plane.kubeconfig_of("guest")).await?);
    let list = async || as_guest.list(&Default::default()).await;
    std::assert_matches!(list().await, Err(kube::Error::Api(status)) if status.code == 403);

    plane
        .grant("guest", json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]))
        .await?;
    assert_eq!(until("the grant applies", async || Ok(list().await.ok())).await?.items.len(), 20);
    Ok(())
}
