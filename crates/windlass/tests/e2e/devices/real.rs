//! On the real API server, with the real controller manager making and releasing claims.

use super::*;

async fn plane() -> Result<ControlPlane> {
    // On 1.34, a claim for extended resources is released only once it is collected.
    let controllers = &["resourceclaim-controller", "garbage-collector-controller"];
    ControlPlane::start_with(Options { controllers, dra_gates: true, ..Default::default() }).await
}

#[tokio::test]
async fn a_gang_that_failed_holds_nothing_and_runs_once_the_controller_manager_frees_devices()
-> Result<()> {
    let plane = plane().await?;
    let aligned = json!({"constraints": [{"matchAttribute": format!("{GPU_DRIVER}/numa")}]});
    plane.create(fleet(4, 8)).await?;
    plane.create([claim_template("pair", merged(exactly(some_gpus(2)), aligned))]).await?;
    let early = pod("early", 0).claims_like("pair");
    plane.create([early.clone()]).await?;
    let _windlass = run(&plane)?;
    plane.wait_bound("early", 1).await?;

    plane.create(gang("train", 16, 0).into_iter().map(|pod| pod.claims_like("pair"))).await?;
    let short =
        "Insufficient devices of class gpu.example.com: the gang needs 32, 30 free, 2 short";
    wait_message(&plane, "train", short).await?;
    assert_eq!(allocated_claims(&plane).await?.len(), 1);

    plane.delete_now(&early).await?;
    plane.wait_bound("train", 16).await?;
    checker::check(&plane).await?;
    for member in gang("train", 16, 0) {
        plane.patch_status(&member, json!({"phase": "Succeeded"})).await?;
    }
    wait_allocated(&plane, 0).await.map(drop)
}

#[tokio::test]
async fn the_server_stores_shares_partitions_tolerations_and_configurations() -> Result<()> {
    let plane = plane().await?;
    let opaque = json!({"opaque": {"driver": GPU_DRIVER, "parameters": {"mode": "fast"}}});
    let shared = gpus(1).map(|gpu| {
        let policy = json!({"default": "10Gi", "validRange": {"min": "10Gi", "step": "10Gi"}});
        let taints = json!([{"key": "trial", "effect": "NoSchedule"}]);
        let capacity = json!({"memory": {"requestPolicy": policy}});
        merged(
            gpu,
            json!({"allowMultipleAllocations": true, "capacity": capacity, "taints": taints}),
        )
    });
    let slices = |count: u32| json!({"slices": {"value": count.to_string()}});
    let partitions = [("whole", 2), ("left", 1), ("right", 1)].map(|(name, size)| {
        let draws = json!([{"counterSet": "gpu", "counters": slices(size)}]);
        json!({"name": name, "attributes": {"size": {"int": size}}, "consumesCounters": draws})
    });
    let counters = json!({"sharedCounters": [{"name": "gpu", "counters": slices(2)}]});
    plane.create(nodes(2, 0)).await?;
    let class = gpu_class().spec(json!({"config": [opaque]}));
    plane.create([class, slice("n0", shared), slice("n1", partitions).spec(counters)]).await?;

    let tolerations = json!([{"key": "trial", "operator": "Exists"}]);
    let share = json!({"capacity": {"requests": {"memory": "25Gi"}}, "tolerations": tolerations});
    let share = exactly(merged(some_gpus(1), share));
    plane
        .create(pods("share", 3, 0).into_iter().flat_map(|pod| claiming(pod, share.clone())))
        .await?;
    let sized = |size| {
        merged(
            some_gpus(1),
            json!({"selectors": [cel(&format!("GPU.?size.orValue(0) == {size}"))]}),
        )
    };
    plane.create(claiming(pod("half", 0), exactly(sized(1)))).await?;
    let _windlass = run(&plane)?;
    plane.wait_bound("half", 1).await?;
    let list =
        [("big", 2), ("small", 1)].map(|(name, size)| merged(sized(size), json!({"name": name})));
    let devices = json!({"requests": [{"name": "gpu", "firstAvailable": list}]});
    plane.create(claiming(pod("either", 0), devices)).await?;

    plane.wait_bound("either", 1).await?;
    assert_eq!(plane.wait_bound("share", 2).await?, ["n0", "n0"]);
    plane.wait_refused("share-2", 1).await?;
    let either = stored_claim(&plane, "either").await?;
    assert_eq!(
        (&results(&either)[0]["request"], &results(&either)[0]["device"]),
        (&json!("gpu/small"), &json!("right"))
    );
    let claim = stored_claim(&plane, "share-0").await?;
    assert_eq!(results(&claim)[0]["consumedCapacity"], json!({"memory": "30Gi"}));
    assert_eq!(results(&claim)[0]["tolerations"], tolerations);
    let config = &claim["status"]["allocation"]["devices"]["config"];
    assert_eq!(*config, json!([merged(opaque, json!({"source": "FromClass"}))]));
    checker::check(&plane).await
}

#[tokio::test]
async fn a_bad_selector_and_a_taint_rule_stop_only_the_pods_that_they_concern() -> Result<()> {
    let plane = plane().await?;
    let rule =
        cluster_object("resource.k8s.io/v1alpha3", "DeviceTaintRule", "repair").spec(json!({
            "deviceSelector": {"pool": "n0", "device": "gpu-0"},
            "taint": {"key": "repair", "effect": "NoSchedule"},
        }));
    plane.create(fleet(1, 2).into_iter().chain([rule.clone()])).await?;
    let bad = merged(some_gpus(1), json!({"selectors": [cel("GPU.colour == 'red'")]}));
    plane.create(claiming(pod("bad", 0), exactly(bad))).await?;
    plane.create(each_claiming(pods("good", 2, 0), 1)).await?;
    let _windlass = run(&plane)?;

    plane.wait_bound("good-0", 1).await?;
    assert_eq!(results(&stored_claim(&plane, "good-0").await?)[0]["device"], "gpu-1");
    wait_message(&plane, "bad", "No such key: colour").await?;
    wait_message(&plane, "good-1", "Tainted or unhealthy devices").await?;
    plane.delete(&rule).await?;
    plane.wait_bound("good", 2).await?;
    checker::check(&plane).await
}

#[tokio::test]
async fn an_extended_resource_is_served_by_a_claim_where_there_is_no_device_plugin() -> Result<()> {
    let plane = plane().await?;
    let class = gpu_class().spec(json!({"extendedResourceName": GPU}));
    plane.create([class, node("drivers", 0), slice("drivers", gpus(3)), node("plugin", 2)]).await?;
    let container = |name: &str, count: u32| json!({"name": name, "image": "none", "resources": {"limits": {GPU: count.to_string()}}});
    let large = pod("large", 1)
        .push("containers", container("second", 2))
        .push("initContainers", container("init", 2));
    plane.create([large.clone()]).await?;
    let _windlass = run(&plane)?;
    assert_eq!(plane.wait_bound("large", 1).await?, ["drivers"]);
    plane.create([pod("small", 2), pod("waiting", 3)]).await?;
    assert_eq!(plane.wait_bound("small", 1).await?, ["plugin"]);
    wait_message(&plane, "waiting", "Insufficient nvidia.com/gpu").await?;

    let claim = wait_allocated(&plane, 1).await?.remove(0);
    let requests: Vec<_> = results(&claim).iter().map(|result| &result["request"]).collect();
    assert_eq!(
        requests,
        [1, 2, 2].map(|index| json!(format!("container-{index}-request-0"))).each_ref()
    );
    let status = &plane.get(&large).await?["status"]["extendedResourceClaimStatus"];
    assert_eq!(status["resourceClaimName"], claim["metadata"]["name"]);
    assert_eq!(status["requestMappings"].as_array().map(Vec::len), Some(3));
    checker::check(&plane).await?;
    plane.delete_now(&large).await?;
    assert_eq!(plane.wait_bound("waiting", 1).await?, ["drivers"]);
    Ok(())
}

/// GPUs that must be attached first.
fn attachable(node: &str, count: usize) -> Object {
    let conditions =
        json!({"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]});
    slice(node, gpus(count).map(|gpu| merged(gpu, conditions.clone())))
}

async fn report(plane: &ControlPlane, name: &str, condition: &str) -> Result<()> {
    let result = results(&stored_claim(plane, name).await?)[0].clone();
    let condition = json!({"type": condition, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let device = json!({"driver": GPU_DRIVER, "pool": result["pool"], "device": result["device"], "conditions": [condition]});
    plane.patch_status(&device_claim(name, json!({})), json!({"devices": [device]})).await
}

#[tokio::test]
async fn a_gang_waits_for_all_its_devices_across_a_restart_and_gives_back_one_that_fails()
-> Result<()> {
    let plane = plane().await?;
    plane.create([gpu_class(), node("n0", 0), attachable("n0", 2)]).await?;
    plane.create(each_claiming(gang("train", 2, 0), 1)).await?;
    let mut first = run(&plane)?;
    let before = wait_allocated(&plane, 2).await?;
    report(&plane, "train-0", "Attached").await?;
    first.kill();
    let _second = run(&plane)?;
    settle(&plane).await?;
    assert!(plane.bound("train").await?.is_empty());

    report(&plane, "train-1", "Broken").await?;
    until("the failed device is given back and tried again", async || {
        let status = &stored_claim(&plane, "train-1").await?["status"];
        Ok((status["devices"].is_null() && status["allocation"].is_object()).then_some(()))
    })
    .await?;
    report(&plane, "train-1", "Attached").await?;
    plane.wait_bound("train", 2).await?;
    let adopted = stored_claim(&plane, "train-0").await?;
    assert_eq!(adopted["status"]["allocation"], before[0]["status"]["allocation"]);
    checker::check(&plane).await
}

#[tokio::test]
async fn a_successor_gives_back_what_was_written_for_pods_that_can_no_longer_start() -> Result<()> {
    let plane = plane().await?;
    let class = gpu_class().spec(json!({"extendedResourceName": GPU}));
    plane.create([class, node("n0", 0), attachable("n0", 2)]).await?;
    plane.create(each_claiming(vec![pod("named", 0)], 1).chain([pod("extended", 1)])).await?;
    let mut first = run(&plane)?;
    wait_allocated(&plane, 2).await?;
    first.kill();
    plane.patch(&node("n0", 0), json!({"spec": {"unschedulable": true}})).await?;

    let _second = run(&plane)?;
    wait_allocated(&plane, 0).await?;
    until("the claim for extended resources is gone", async || {
        let list = plane.get_path("/apis/resource.k8s.io/v1/resourceclaims").await?;
        Ok((list["items"].as_array().map(Vec::len) == Some(1)).then_some(()))
    })
    .await?;
    assert!(stored_claim(&plane, "named").await?["status"]["reservedFor"].is_null());
    plane.patch(&node("n0", 0), json!({"spec": {"unschedulable": false}})).await?;
    wait_allocated(&plane, 2).await.map(drop)
}

#[tokio::test]
async fn a_shared_claim_is_reserved_for_each_pod_and_a_rivals_overlap_is_reported() -> Result<()> {
    let plane = plane().await?;
    plane
        .create(fleet(2, 1).into_iter().chain([device_claim("common", exactly(some_gpus(1)))]))
        .await?;
    plane.create(pods("user", 3, 0).into_iter().map(|pod| pod.claims("common"))).await?;
    let _windlass = run(&plane)?;
    assert_eq!(plane.wait_bound("user", 3).await?, ["n0"; 3]);
    checker::check(&plane).await?;

    let allocation = &stored_claim(&plane, "common").await?["status"]["allocation"];
    let status = json!({"status": {"allocation": allocation}});
    plane.create([device_claim("rival", exactly(some_gpus(1))).with(status)]).await?;
    until("the overlap is reported", async || {
        let events = plane.events("user-0").await?;
        Ok(events
            .iter()
            .any(|it| it.reason.as_deref() == Some("DeviceAllocatedTwice"))
            .then_some(()))
    })
    .await?;
    assert!(
        checker::check(&plane)
            .await
            .is_err_and(|error| error.to_string().contains("DeviceOverdrawn"))
    );
    plane.create([pod("late", 0).claims("common")]).await?;
    wait_message(&plane, "late", "has a device that another claim has too").await
}
