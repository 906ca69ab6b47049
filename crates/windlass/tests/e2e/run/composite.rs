//! The CompositePodGroup of Kubernetes 1.37 and the PodGroup of 1.36, on the scripted server.

use super::*;

const ALPHA: &str = "scheduling.k8s.io/v1alpha3";
const SCHEDULED: &str = "CompositePodGroupInitiallyScheduled";

fn composite(name: &str, min_groups: u32) -> Object {
    object(ALPHA, "CompositePodGroup", name).spec(json!({
        "schedulingPolicy": {"gang": {"minGroupCount": min_groups}},
        "workloadRef": {"workloadName": "serve", "templateName": name},
    }))
}

fn under(parent: &str, group: Object) -> Object {
    group.spec(json!({"parentCompositePodGroupName": parent}))
}

fn child(parent: &str, name: &str) -> Vec<Object> {
    let members = pods(name, 2, 1).into_iter().map(|pod| pod.in_native_group(name));
    [under(parent, native_group(name, Some(2)))].into_iter().chain(members).collect()
}

async fn wait_condition(
    server: &Scripted,
    group: &Object,
    name: &str,
    status: &str,
) -> Result<Value> {
    let what = format!("{name} is {status}");
    let group =
        wait_object(server, group, &what, |it| condition(it, name)["status"] == status).await?;
    Ok(condition(&group, name)["reason"].clone())
}

#[tokio::test]
async fn a_tree_starts_whole_and_is_preempted_whole() -> Result<()> {
    let server = Scripted::start().await?;
    let root = composite("root", 2).spec(json!({"disruptionMode": {"all": {}}}));
    server
        .create(
            [
                vec![node("n0", 3), root.clone()],
                child("root", "g-prefill"),
                child("root", "g-decode"),
            ]
            .concat(),
        )
        .await?;
    let _windlass = run(&server)?;
    assert_eq!(wait_condition(&server, &root, SCHEDULED, "False").await?, "Unschedulable");
    assert!(server.requests(is_binding).is_empty());

    server.create([node("n1", 1)]).await?;
    server.wait_bound("g-", 4).await?;
    wait_condition(&server, &root, SCHEDULED, "True").await?;
    wait_condition(&server, &native_group("g-decode", None), "PodGroupInitiallyScheduled", "True")
        .await?;

    server.create([pod("urgent", 1).spec(json!({"priority": 100}))]).await?;
    assert_eq!(
        wait_condition(&server, &root, "DisruptionTarget", "True").await?,
        "PreemptionByScheduler"
    );
    wait_events(&server, "g-", "Preempted", 4).await?;
    Ok(())
}

#[tokio::test]
async fn a_cycle_of_parents_is_reported_and_stops_nothing_else() -> Result<()> {
    let server = Scripted::start().await?;
    let (a, b) = (under("b", composite("a", 1)), under("a", composite("b", 1)));
    server.create([vec![node("n0", 8), a.clone(), b], child("a", "stuck")].concat()).await?;
    let _windlass = run(&server)?;
    assert!(server.wait_refused("stuck-", 2).await?[0].contains("cycle"));
    assert_eq!(wait_condition(&server, &a, SCHEDULED, "False").await?, "Invalid");
    settle(&server).await
}

#[tokio::test]
async fn a_group_of_kubernetes_1_36_gets_the_condition_of_that_version() -> Result<()> {
    const OLD: &str = "scheduling.k8s.io/v1alpha2";
    let server = Scripted::start().await?;
    server.stop_serving(NATIVE);
    server.stop_serving(ALPHA);
    server.install_crd(OLD, "PodGroup").await?;
    let group = native_group("train", Some(2))
        .with(json!({"apiVersion": OLD, "spec": {"disruptionMode": "PodGroup"}}));
    let members = pods("train", 2, 1).into_iter().map(|pod| pod.in_native_group("train"));
    server.create([node("n0", 2), group.clone()].into_iter().chain(members)).await?;
    let _windlass = run(&server)?;
    assert_eq!(wait_condition(&server, &group, "PodGroupScheduled", "True").await?, "Scheduled");
    server.wait_bound("train-", 2).await.map(drop)
}
