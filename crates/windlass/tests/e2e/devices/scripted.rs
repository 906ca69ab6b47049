//! On the scripted server: faults on the wire, and the fields that 1.37 added.

use super::*;

fn is_reservation(request: &Request) -> bool {
    request.is("patch", "resourceclaims/status")
}

#[tokio::test]
async fn no_device_is_given_twice_while_the_watch_of_claims_lags() -> Result<()> {
    let server = Scripted::start().await?;
    server.create(fleet(2, 4)).await?;
    let (claims, pods): (Vec<_>, Vec<_>) = each_claiming(pods("quick", 10, 0), 1)
        .partition(|object| object["kind"] == "ResourceClaim");
    server.create(claims).await?;
    let _windlass = run(&server)?;
    settle(&server).await?;

    let lag = server.hold(|request| request.is("watch", "resourceclaims"));
    for (index, pod) in pods.into_iter().enumerate() {
        server.create([pod]).await?;
        server.wait_bound("quick", (index + 1).min(8)).await?;
    }
    drop(lag);
    server.wait_refused("quick", 2).await?;
    settle(&server).await?;
    assert_eq!(allocated_claims(&server).await?.len(), 8);
    checker::check(&server).await
}

#[tokio::test]
async fn all_of_a_gangs_claims_are_written_before_any_binding_whatever_is_lost() -> Result<()> {
    let server = Scripted::start().await?;
    server.create(fleet(2, 4).into_iter().chain(each_claiming(gang("train", 4, 0), 2))).await?;
    for fault in [Fault::LoseReply, Fault::LoseRequest, Fault::Refuse(500), Fault::Refuse(403)] {
        server.inject(fault, 1, is_reservation);
    }
    let _windlass = run(&server)?;
    server.wait_bound("train", 4).await?;
    let writes =
        server.requests(|request| is_reservation(request) || request.is("create", "pods/binding"));
    assert!(
        writes.iter().skip_while(|write| is_reservation(write)).all(|write| !is_reservation(write))
    );
    checker::check(&server).await
}

#[tokio::test]
async fn a_gang_whose_last_claim_is_refused_gives_the_others_back() -> Result<()> {
    let server = Scripted::start().await?;
    server.create(fleet(1, 4).into_iter().chain(each_claiming(gang("train", 3, 0), 1))).await?;
    let is_last = |request: &Request| is_reservation(request) && request.path.contains("train-2");
    server.inject(Fault::Refuse(403), usize::MAX, is_last);
    let _windlass = run(&server)?;
    wait_allocated(&server, 2).await?;
    wait_allocated(&server, 0).await?;
    assert!(server.bound("train").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_groups_claim_is_reserved_once_for_the_group() -> Result<()> {
    let server = Scripted::start().await?;
    let entries = json!({"resourceClaims": [{"name": "fabric", "resourceClaimName": "fabric"}]});
    let everywhere = slice("fabric", gpus(1)).spec(json!({"nodeName": null, "allNodes": true}));
    let group = native_group("wide", Some(6)).spec(entries);
    server
        .create([gpu_class(), everywhere, group, device_claim("fabric", exactly(some_gpus(1)))])
        .await?;
    server.create(nodes(3, 2)).await?;
    server
        .create(
            pods("wide", 6, 1).into_iter().map(|it| it.in_native_group("wide").claims("fabric")),
        )
        .await?;
    let _windlass = run(&server)?;
    server.wait_bound("wide", 6).await?;

    let status = &stored_claim(&server, "fabric").await?["status"];
    let [consumer] = &status["reservedFor"].as_array().unwrap()[..] else { panic!("{status}") };
    assert_eq!(
        (&consumer["apiGroup"], &consumer["name"]),
        (&json!("scheduling.k8s.io"), &json!("wide"))
    );
    assert!(status["allocation"]["nodeSelector"].is_null());
    assert_eq!(server.requests(is_reservation).len(), 1);
    checker::check(&server).await
}

#[tokio::test]
async fn what_devices_take_from_the_node_is_recorded_on_the_pod_and_counted() -> Result<()> {
    let server = Scripted::start().await?;
    let charges = json!({"nodeAllocatableResources": {
        "cpu": {"mapping": {"deviceMultiplier": "40"}},
        "memory": {"overhead": {"perPod": "1Gi", "perContainer": "512Mi"}},
    }});
    let devices = gpus(3).map(|gpu| merged(gpu, charges.clone()));
    server.create([gpu_class(), node("n0", 0), slice("n0", devices)]).await?;
    server.create(each_claiming(pods("pinned", 2, 0), 1)).await?;
    let _windlass = run(&server)?;
    server.wait_bound("pinned", 2).await?;

    let pod_0 = server.get(&pod("pinned-0", 0)).await?;
    let expected = json!([{
        "resourceClaimName": "pinned-0",
        "containers": [pod_0["spec"]["containers"][0]["name"]],
        "mapping": [{"name": "cpu", "quantity": "40"}],
        "overhead": [{"name": "memory", "perPod": "1Gi", "perContainer": "512Mi"}],
    }]);
    assert_eq!(pod_0["status"]["nodeAllocatableResourceClaimStatuses"], expected);
    server.create([pod("plain", 0).request("cpu", 20)]).await?;
    wait_message(&server, "plain", "needs 20, 16 free").await
}
