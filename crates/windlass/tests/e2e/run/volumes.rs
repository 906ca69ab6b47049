use super::*;

const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

async fn start(provisioner: &str) -> Result<(ControlPlane, Windlass)> {
    let controllers = &["persistentvolume-binder-controller"];
    let plane = ControlPlane::start_with(Options { controllers, ..Default::default() }).await?;
    plane.create(nodes(3, 8).into_iter().chain([late_binding_class("late", provisioner)])).await?;
    let windlass = run_unprivileged(&plane, &[]).await?;
    Ok((plane, windlass))
}

fn claim(name: &str) -> Object {
    objects::claim(name).spec(json!({"storageClassName": "late"}))
}

fn local_volume(name: &str, node: &str) -> Object {
    volume_on(name, HOSTNAME, node).spec(json!({"storageClassName": "late"}))
}

fn with_own_claim(pod: Object) -> [Object; 2] {
    [claim(pod.name()), pod.clone().mounts(pod.name())]
}

#[tokio::test]
async fn a_local_volume_is_claimed_and_its_pod_follows_it() -> Result<()> {
    let (plane, _windlass) = start("kubernetes.io/no-provisioner").await?;
    let volume = local_volume("disk", "n2");
    plane.create([volume.clone(), claim("data"), pod("p", 1).mounts("data")]).await?;
    assert_eq!(plane.wait_bound("p", 1).await?, ["n2"]);
    let (volume, claim) = (plane.get(&volume).await?, plane.get(&claim("data")).await?);
    assert_eq!(volume["spec"]["claimRef"]["uid"], claim["metadata"]["uid"]);
    assert_eq!(volume["metadata"]["annotations"][BOUND_BY_CONTROLLER], "yes");
    Ok(())
}

#[tokio::test]
async fn a_gang_is_bound_only_when_every_volume_has_been_provisioned() -> Result<()> {
    let (plane, _windlass) = start("disks.example.com").await?;
    plane.create(gang("train", 2, 8).into_iter().flat_map(with_own_claim)).await?;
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

#[tokio::test]
async fn a_gang_takes_local_volumes_only_when_there_is_one_for_each_member() -> Result<()> {
    let (plane, _windlass) = start("kubernetes.io/no-provisioner").await?;
    let first = local_volume("first", "n1");
    plane.create([first.clone()]).await?;
    wait_object(&plane, &first, "it is available", |it| it["status"]["phase"] == "Available")
        .await?;
    plane.create(gang("train", 2, 1).into_iter().flat_map(with_own_claim)).await?;
    plane.wait_refused("train-", 2).await?;
    settle(&plane).await?;
    assert_eq!(plane.get(&first).await?["spec"]["claimRef"], Value::Null);

    plane.create([local_volume("second", "n2")]).await?;
    let mut nodes = plane.wait_bound("train-", 2).await?;
    nodes.sort();
    assert_eq!(nodes, ["n1", "n2"]);
    checker::check(&plane).await
}
