//! Node groups on a real API server, with a stand-in for Cluster API's controllers.

use kube::ResourceExt;
use windlass_testbed::devices::*;
use windlass_testbed::machines::*;

use super::*;

const RECLAIM_AT: &str = "windlass.dev/reclaim-at";

async fn start(controllers: &'static [&'static str]) -> Result<(ControlPlane, Machines, Kubelets)> {
    let plane = ControlPlane::start_with(Options { controllers, ..Options::default() }).await?;
    install_crds(&plane).await?;
    let (machines, kubelets) = (Machines::start(&plane).await?, Kubelets::start(&plane));
    Ok((plane, machines, kubelets))
}

async fn wait_size(plane: &Cluster, deployment: &Object, size: u32) -> Result<Value> {
    let what = format!("its size is {size}");
    wait_object(plane, deployment, &what, |it| it["spec"]["replicas"] == size).await
}

/// The condition's message.
async fn wait_false(plane: &Cluster, group: &Object, kind: &str) -> Result<String> {
    let what = format!("{} is not {kind}", group.name());
    let group =
        wait_object(plane, group, &what, |it| condition(it, kind)["status"] == "False").await?;
    Ok(condition(&group, kind)["message"].as_str().unwrap_or_default().into())
}

fn running(pods: &[k8s_openapi::api::core::v1::Pod]) -> usize {
    pods.iter().filter(|pod| pod.phase() == "Running").count()
}

#[tokio::test]
async fn a_gang_grows_a_group_survives_a_reclaim_and_leaves_nothing_behind() -> Result<()> {
    let (plane, machines, _kubelets) = start(&["job-controller"]).await?;
    let deployment = machine_deployment("spot", &node("", 8));
    let terms = json!({"capacityType": "Spot", "hourlyPrice": 18.5, "idleDelay": "1s"});
    let group = node_group("spot", 4).spec(terms);
    let train = job("train", 2, pod("", 8)).annotation(MIN_COUNT, "all");
    let _windlass = run_unprivileged(&plane, &[]).await?;
    plane.create([deployment.clone(), group.clone(), train]).await?;
    plane.wait_pods("train-", "both run", |pods| running(pods) == 2).await?;
    assert_eq!(machines.created(), 2);
    wait_object(&plane, &group, "its cost is reported", |it| {
        it["status"]["ready"] == 2 && it["status"]["hourlyCost"] == "37"
    })
    .await?;

    // A command that asks no provider sees the same group.
    let mut status = std::process::Command::new(BINARY);
    status.args(["status", "-ojson", "--kubeconfig"]).arg(plane.kubeconfig());
    let status: Value = serde_json::from_slice(&status.output()?.stdout)?;
    assert_eq!(status["nodeGroups"][0]["nodes"], json!(["spot-000", "spot-001"]), "{status}");

    // The replacement comes, and the whole gang is told, while the machine still runs.
    let deadline = jiff::Timestamp::now() + std::time::Duration::from_secs(600);
    let notice = json!({"metadata": {"annotations": {RECLAIM_AT: deadline}}});
    plane.patch(&node("spot-000", 8), notice).await?;
    wait_size(&plane, &deployment, 3).await?;
    plane
        .wait_pods("train-", "both are warned", |pods| {
            pods.iter().filter(|pod| pod.annotations().contains_key(RECLAIM_AT)).count() == 2
        })
        .await?;
    machines.reclaim("spot-000").await?;
    let pods = plane
        .wait_pods("train-", "both run again", |pods| {
            running(pods) == 2 && pods.iter().all(|pod| pod.node() != Some("spot-000"))
        })
        .await?;
    assert_eq!(machines.created(), 3);
    checker::check(&plane).await?;

    for member in pods {
        plane.patch_status(&pod(&member.name_any(), 0), json!({"phase": "Succeeded"})).await?;
    }
    wait_size(&plane, &deployment, 0).await?;
    wait_object(&plane, &group, "it costs nothing", |it| {
        it["status"]["hourlyCost"] == "0" && it["status"]["reclaims"] == 1
    })
    .await?;
    until("no machine is left", async || Ok(machines.of("spot").await?.is_empty().then_some(())))
        .await
}

#[tokio::test]
async fn a_deployment_on_kube_scheduler_grows_a_group_with_room_for_daemons() -> Result<()> {
    let (plane, machines, _kubelets) =
        start(&["deployment-controller", "replicaset-controller", "daemonset-controller"]).await?;
    let _scheduler = plane.start_kube_scheduler("default-scheduler")?;
    let workload = |kind: &str, name: &str, cpus: u32| {
        let replica = pod("", 0).label("app", name).request("cpu", cpus);
        let replica = replica.spec(json!({"schedulerName": null, "restartPolicy": null}));
        object("apps/v1", kind, name).spec(
            json!({"selector": {"matchLabels": {"app": name}}, "template": replica.template()}),
        )
    };
    // Two replicas would share a node but for the daemon.
    let web = workload("Deployment", "web", 48).spec(json!({"replicas": 2}));
    let deployment = machine_deployment("cpu", &node("", 0));
    let group = node_group("cpu", 8).spec(json!({"idleDelay": "1s"}));
    plane
        .create([workload("DaemonSet", "agent", 1), deployment.clone(), group, web.clone()])
        .await?;
    plane.wait_refused("web-", 2).await?;
    let _windlass = run_unprivileged(&plane, &[]).await?;
    assert_eq!(plane.wait_bound("web-", 2).await?.len(), 2);
    assert_eq!(machines.created(), 2);

    plane.patch(&web, json!({"spec": {"replicas": 1}})).await?;
    wait_size(&plane, &deployment, 1).await?;
    until("a machine has gone", async || Ok((machines.of("cpu").await?.len() == 1).then_some(())))
        .await?;
    let pods = plane.pods("web-").await?;
    assert_eq!((pods.len(), running(&pods), machines.created()), (1, 1, 2));
    Ok(())
}

#[tokio::test]
async fn a_successor_grows_a_dra_group_from_zero_by_what_was_learned() -> Result<()> {
    let (plane, machines, _kubelets) = start(&[]).await?;
    let deployment = machine_deployment("dra", &node("", 0)).spec(json!({"replicas": 1}));
    let (group, published) = (node_group("dra", 4), slice("dra-000", gpus(8)));
    plane.create([gpu_class(), published.clone(), deployment.clone(), group.clone()]).await?;
    let mut first = run(&plane)?;
    let has_slices = |it: &Value| it["status"]["template"]["resourceSlices"].is_array();
    wait_object(&plane, &group, "its slices are learned", has_slices).await?;
    first.kill();
    plane.patch(&deployment, json!({"spec": {"replicas": 0}})).await?;
    until("no machine is left", async || Ok(machines.of("dra").await?.is_empty().then_some(())))
        .await?;
    plane.delete(&published).await?;

    plane.create([device_claim("a", exactly(some_gpus(8))), pod("a", 0).claims("a")]).await?;
    let _successor = run(&plane)?;
    wait_size(&plane, &deployment, 1).await.map(drop)
}

#[tokio::test]
async fn a_restart_in_mid_purchase_buys_once() -> Result<()> {
    let (plane, machines, _kubelets) = start(&[]).await?;
    let deployment = machine_deployment("gpu", &node("", 8)).annotation(STALLED, "");
    let group = node_group("gpu", 16);
    plane
        .create([deployment.clone(), group.clone()].into_iter().chain(gang("train", 3, 8)))
        .await?;
    let mut first = run(&plane)?;
    wait_size(&plane, &deployment, 3).await?;
    first.kill();
    let orders = plane.get(&group).await?["status"]["orders"].take();
    assert_eq!((&orders[0]["size"], &orders[0]["gangs"]), (&json!(3), &json!(["default/train"])));

    // A second gang shows that the successor is buying, and what it counts as bought.
    plane.create(gang("tune", 2, 8)).await?;
    let _successor = run(&plane)?;
    wait_size(&plane, &deployment, 5).await?;
    plane.patch(&deployment, json!({"metadata": {"annotations": {STALLED: null}}})).await?;
    plane.wait_bound("t", 5).await?;
    assert_eq!(machines.created(), 5);
    checker::check(&plane).await
}

#[tokio::test]
async fn an_invalid_group_says_why_and_none_of_its_nodes_is_touched() -> Result<()> {
    let (plane, machines, _kubelets) = start(&[]).await?;
    for spec in [
        json!({"maxNodes": null}),
        json!({"hourlyPrice": "$5"}),
        json!({"capacityType": "Cheap"}),
        json!({"provider": {"provisioningRequest": {"namespace": "default"}}}),
    ] {
        assert!(plane.create([node_group("bad", 1).spec(spec.clone())]).await.is_err(), "{spec}");
    }
    let with_a_node = |name| machine_deployment(name, &node("", 8)).spec(json!({"replicas": 1}));
    let hasty = |name| node_group(name, 4).spec(json!({"idleDelay": "0s"}));
    let (invalid, twin) = (hasty("invalid").spec(json!({"minNodes": 5})), hasty("valid"));
    let (twin, lost) = (twin.with(json!({"metadata": {"name": "younger"}})), hasty("lost"));
    plane.create([with_a_node("invalid"), with_a_node("valid")]).await?;
    plane.create([invalid.clone(), hasty("valid"), twin.clone(), lost.clone()]).await?;
    let _windlass = run_unprivileged(&plane, &[]).await?;
    let said = wait_false(&plane, &invalid, "Valid").await?;
    assert_eq!(said, "spec.minNodes is 5, above spec.maxNodes of 4");
    assert!(wait_false(&plane, &twin, "Valid").await?.ends_with("belongs to the NodeGroup valid"));
    let mut status = std::process::Command::new(BINARY);
    let status =
        status.args(["status", "-ojson", "--kubeconfig"]).arg(plane.kubeconfig()).output()?;
    assert!(String::from_utf8(status.stdout)?.contains("belongs to the NodeGroup valid"));
    assert!(wait_false(&plane, &lost, "CanGrow").await?.contains("\"lost\" not found"));

    // By the time that the valid group has released its idle node, the other would have too.
    wait_size(&plane, &with_a_node("valid"), 0).await?;
    let [machine] = &machines.of("invalid").await?[..] else { panic!("it has one machine") };
    assert!(plane.get(&node(&machine.name_any(), 8)).await?["spec"]["taints"].is_null());
    plane.patch(&invalid, json!({"spec": {"minNodes": 0}})).await?;
    wait_size(&plane, &with_a_node("invalid"), 0).await.map(drop)
}

#[tokio::test]
async fn without_the_rights_or_the_controller_pods_are_scheduled_and_nothing_is_bought()
-> Result<()> {
    let (plane, machines, _kubelets) = start(&[]).await?;
    let group = node_group("gpu", 4).spec(json!({"minNodes": 1}));
    plane.create([node("n0", 8), machine_deployment("gpu", &node("", 8)), group.clone()]).await?;
    let without_controller = Windlass::run(BINARY, &plane, &["--controllers=scheduler"])?;
    settle(&plane).await?;
    drop(without_controller);

    let kubeconfig = least_privilege(&plane).await?;
    let binding =
        cluster_object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "windlass-nodes");
    plane.delete(&binding).await?;
    let windlass = Windlass::run_with(BINARY, &plane, &kubeconfig, &[])?;
    windlass.wait_for_log("not allowed to read nodegroups").await?;
    settle(&plane).await?;
    assert_eq!(windlass.warnings(), [""; 0]);
    assert!(plane.get(&group).await?["status"].is_null() && machines.created() == 0);

    // A policy's cap holds once the rights come.
    let policy = cluster_object("windlass.dev/v1alpha1", "NodePolicy", "caps");
    plane.create([policy.clone().spec(json!({"maxNodes": 1}))]).await?;
    least_privilege(&plane).await?;
    wait_false(&plane, &group, "CanGrow").await?;
    assert_eq!(machines.created(), 0);
    plane.delete(&policy).await?;
    wait_object(&plane, &group, "it has its minimum", |it| it["status"]["ready"] == 1)
        .await
        .map(drop)
}

#[tokio::test]
async fn rights_that_a_group_will_need_are_named_before_it_needs_them() -> Result<()> {
    let (plane, _machines, _kubelets) = start(&[]).await?;
    let role = cluster_object("rbac.authorization.k8s.io/v1", "ClusterRole", "windlass-nodes");
    let mut rules = plane.get(&role).await?["rules"].take();
    let machines =
        rules.as_array_mut().into_iter().flatten().find(|it| it["resources"][0] == "machines");
    machines.expect("a rule is about them")["verbs"] = json!(["list", "watch"]);
    plane.patch(&role, json!({"rules": rules})).await?;
    plane
        .create([node("n0", 8), machine_deployment("gpu", &node("", 8)), node_group("gpu", 4)])
        .await?;
    let windlass = run(&plane)?;
    let machines = "machines.cluster.x-k8s.io in namespace default";
    windlass.wait_for_log(&format!("not allowed to patch {machines}, delete {machines};")).await?;
    settle(&plane).await
}

#[tokio::test]
async fn a_spot_node_outside_any_group_has_our_pods_warned_and_stopped() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "a", "controller": true});
    let replica =
        |name| pod(name, 1).on("n0").with(json!({"metadata": {"ownerReferences": [owner]}}));
    let theirs = replica("theirs").spec(json!({"schedulerName": "other"}));
    let doomed = node("n0", 8).annotation(RECLAIM_AT, jiff::Timestamp::now());
    plane.create([doomed.clone(), replica("ours"), theirs.clone()]).await?;
    let _windlass = run_unprivileged(&plane, &[]).await?;
    let is_stopping = |it: &Value| it["metadata"]["deletionTimestamp"].is_string();
    let ours = wait_object(&plane, &replica("ours"), "it is stopping", is_stopping).await?;
    assert_eq!(condition(&ours, "DisruptionTarget")["reason"], "NodeReclaim");
    assert!(ours["metadata"]["annotations"][RECLAIM_AT].is_string());
    assert!(!is_stopping(&plane.get(&theirs).await?));
    assert!(plane.get(&doomed).await?["spec"]["taints"].is_null());
    Ok(())
}
