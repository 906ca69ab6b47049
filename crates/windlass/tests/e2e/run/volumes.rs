use super::*;

const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

async fn start(provisioner: &str) -> Result<(ControlPlane, Windlass)> {
    let controllers = &["persistentvolume-binder-controller"];
    let plane = ControlPlane::start_with(Options { controllers, ..Default::default() }).await?;
    let class = cluster_object("storage.k8s.io/v1", "StorageClass", "late")
        .with(json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}));
    plane.create(nodes(3, 8).into_iter().chain([class])).await?;
    let windlass = run_unprivileged(&plane, &[]).await?;
    Ok((plane, windlass))
}

fn claim(name: &str) -> Object {
    object("v1", "PersistentVolumeClaim", name).spec(json!({
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }))
}

fn local_volume(name: &str, node: &str) -> Object {
    let on_node = json!({"key": HOSTNAME, "operator": "In", "values": [node]});
    cluster_object("v1", "PersistentVolume", name).spec(json!({
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/mnt/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }))
}

fn mounting(pod: Object, claim: &str) -> Object {
    pod.push("volumes", json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}}))
}

#[tokio::test]
async fn a_local_volume_is_claimed_and_its_pod_follows_it() -> Result<()> {
    let (plane, _windlass) = start("kubernetes.io/no-provisioner").await?;
    let volume = local_volume("disk", "n2");
    plane.create([volume.clone(), claim("data"), mounting(pod("p", 1), "data")]).await?;
    assert_eq!(plane.wait_bound("p", 1).await?, ["n2"]);
    let (volume, claim) = (plane.get(&volume).await?, plane.get(&claim("data")).await?);
    assert_eq!(volume["spec"]["claimRef"]["uid"], claim["metadata"]["uid"]);
    assert_eq!(volume["metadata"]["annotations"][BOUND_BY_CONTROLLER], "yes");
    Ok(())
}

#[tokio::test]
async fn a_gang_is_bound_only_when_every_volume_has_been_provisioned() -> Result<()> {
    let (plane, _windlass) = start("disks.example.com").await?;
    for member in gang("train", 2, 8) {
        plane.create([claim(member.name()), mounting(member.clone(), member.name())]).await?;
    }
    let mut selected = Vec::new();
    for name in ["train-0", "train-1"] {
        let node_of = |claim: &Value| claim["metadata"]["annotations"][SELECTED_NODE].clone();
        let is_asking = |claim: &Value| node_of(claim).is_string();
        let asking = wait_object(&plane, &claim(name), "a node is selected", is_asking).await?;
        assert!(plane.bound("train-").await?.is_empty());
        // What a provisioner does.
        let node = node_of(&asking).as_str().unwrap().to_owned();
        let reference =
            json!({"namespace": "default", "name": name, "uid": asking["metadata"]["uid"]});
        plane.create([local_volume(name, &node).spec(json!({"claimRef": reference}))]).await?;
        wait_object(&plane, &claim(name), "it is bound", |it| it["status"]["phase"] == "Bound")
            .await?;
        selected.push(node);
    }
    assert_eq!(plane.wait_bound("train-", 2).await?, selected);
    Ok(())
}
