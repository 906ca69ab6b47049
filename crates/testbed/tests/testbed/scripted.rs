use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, WatchEvent};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use windlass_testbed::objects::*;
use windlass_testbed::{Cluster, ControlPlane, Fault, Scripted, connect};

async fn pods_api(cluster: &Cluster) -> Result<Api<Pod>> {
    Ok(Api::namespaced(connect(cluster.kubeconfig()).await?, "default"))
}

/// The status code, or 0 if the connection broke.
async fn bind(api: &Api<Pod>, pod: &str, uid: Option<&str>) -> u16 {
    let binding =
        json!({"metadata": {"name": pod, "uid": uid}, "target": {"kind": "Node", "name": "n0"}});
    match api.create_subresource::<_, Value>("binding", pod, &Default::default(), &binding).await {
        Ok(_) => 201,
        Err(kube::Error::Api(status)) => status.code,
        Err(_) => 0,
    }
}

/// What a client sees of paging, binding, deleting and watching.
async fn transcript(cluster: &Cluster) -> Result<Vec<String>> {
    let gated = pod("gated", 0).push("schedulingGates", json!({"name": "example.com/gate"}));
    cluster.create([pod("a", 1), pod("b", 1), gated]).await?;
    let api = pods_api(cluster).await?;
    let first = api.list(&ListParams::default().limit(2)).await?;
    let rest = api
        .list(
            &ListParams::default()
                .limit(2)
                .continue_token(first.metadata.continue_.as_ref().unwrap()),
        )
        .await?;
    let mut lines = vec![format!("pages of {} and {}", first.items.len(), rest.items.len())];

    for (pod, uid) in
        [("a", None), ("a", None), ("b", Some("another")), ("gated", None), ("absent", None)]
    {
        lines.push(format!("binding {pod}: {}", bind(&api, pod, uid).await));
    }
    cluster.delete(&pod("a", 1)).await?;
    cluster.delete_now(&pod("a", 1)).await?;
    let mut events =
        api.watch(&Default::default(), &first.metadata.resource_version.unwrap()).await?.boxed();
    let mut states = Vec::new();
    while let Some(WatchEvent::Modified(pod)) = events.try_next().await? {
        states.push(format!(
            "{} terminating: {}",
            pod.name_any(),
            pod.metadata.deletion_timestamp.is_some()
        ));
    }
    states.dedup();
    Ok([lines, states].concat())
}

#[tokio::test]
async fn it_answers_as_the_real_server_does() -> Result<()> {
    let (real, scripted) = (ControlPlane::start().await?, Scripted::start().await?);
    assert_eq!(transcript(&scripted).await?, transcript(&real).await?);
    Ok(())
}

#[tokio::test]
async fn native_groups_are_served_in_both_versions_and_unknown_fields_are_refused() -> Result<()> {
    let server = Scripted::start().await?;
    server.create([native_group("g", Some(2)), pod("a", 1).in_native_group("g")]).await?;
    let alpha = server.get(&object("scheduling.k8s.io/v1alpha3", "PodGroup", "g")).await?;
    assert_eq!(alpha["spec"]["schedulingPolicy"]["gang"]["minCount"], 2);

    let error = server
        .patch_status(&native_group("g", None), json!({"phase": "Running"}))
        .await
        .unwrap_err();
    assert!(format!("{error:#}").contains("unknown field .status.phase"), "{error:#}");

    assert!(server.get_path(&format!("/apis/{NATIVE}")).await.is_ok());
    server.stop_serving(NATIVE);
    assert!(server.get_path(&format!("/apis/{NATIVE}")).await.is_err());
    Ok(())
}

#[tokio::test]
async fn only_a_lost_reply_takes_effect() -> Result<()> {
    let server = Scripted::start().await?;
    server.create([pod("a", 1)]).await?;
    let api = pods_api(&server).await?;
    for (fault, code, bound) in
        [(Fault::Refuse(500), 500, 0), (Fault::LoseRequest, 0, 0), (Fault::LoseReply, 0, 1)]
    {
        server.inject(fault, 1, |request| request.is("create", "pods/binding"));
        assert_eq!(
            (bind(&api, "a", None).await, server.bound("a").await?.len()),
            (code, bound),
            "{fault:?}"
        );
    }
    assert_eq!(server.requests(|request| request.is_write()).len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_held_list_is_answered_on_release_and_an_expired_watch_ends() -> Result<()> {
    let server = Scripted::start().await?;
    let api = pods_api(&server).await?;
    let hold = server.hold(|request| request.is("list", "pods"));
    let create_meanwhile = async {
        server.wait_requests(1, |request| request.is("list", "pods")).await?;
        server.create([pod("a", 1)]).await?;
        drop(hold);
        anyhow::Ok(())
    };
    let (list, ()) =
        tokio::try_join!(async { Ok(api.list(&Default::default()).await?) }, create_meanwhile)?;
    assert_eq!(list.items.len(), 1);

    let events = api.watch(&Default::default(), &list.metadata.resource_version.unwrap()).await?;
    server.expire_watches();
    let events: Vec<_> = events.try_collect().await?;
    std::assert_matches!(&events[..], [WatchEvent::Error(status)] if status.code == 410);
    Ok(())
}
