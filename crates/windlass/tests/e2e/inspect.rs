//! `windlass explain` and `windlass status` on a live cluster.

use std::process::Command;

use crate::support::*;

pub fn inspect(cluster: &Cluster, args: &[&str]) -> Result<Value> {
    let mut command = Command::new(BINARY);
    command.args(args).args(["-o", "json", "--kubeconfig"]).arg(cluster.kubeconfig());
    let output = command.output()?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

#[tokio::test]
async fn explain_and_status_foretell_and_then_describe_what_run_does() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let queue = cluster_object("windlass.dev/v1alpha1", "Queue", "default");
    let allowing = |limit: &str| json!({"resources": {GPU: {"quota": "4", "limit": limit}}});
    let foreign = pod("foreign", 0).spec(json!({"schedulerName": "default-scheduler"}));
    let others = vec![queue.clone().spec(allowing("6")), foreign];
    plane.create([others, nodes(2, 4), gang("a", 4, 1), gang("b", 4, 1)].concat()).await?;
    let foretold = inspect(&plane, &["explain", "a"])?;
    assert_eq!(foretold["state"], "WouldBePlaced");
    assert_eq!(inspect(&plane, &["status"])?["queues"][0]["resources"][0]["used"], "0");
    assert_eq!(inspect(&plane, &["explain", "foreign"])?["state"], "OtherScheduler");

    let _windlass = run(&plane)?;
    plane.wait_bound("a-", 4).await?;
    let told = plane.wait_refused("b-", 4).await?;
    assert_eq!(inspect(&plane, &["explain", "a"])?["running"], foretold["placements"]);
    let waiting = inspect(&plane, &["explain", "pod/b-2"])?;
    assert!(told[0].contains(waiting["message"].as_str().unwrap()), "{told:?} {waiting}");
    assert_eq!(
        waiting["remedies"][0]["message"],
        "needs 2 more GPUs in the limit of queue default"
    );
    let status = inspect(&plane, &["status"])?;
    assert_eq!(status["queues"][0]["resources"][0]["used"], "4");
    assert_eq!(status["gangs"][1]["message"], waiting["message"]);
    assert_eq!(inspect(&plane, &["status", "gangs", "-n", "other"])?, json!({"gangs": []}));

    plane.patch(&queue, json!({"spec": allowing("8")})).await?;
    plane.wait_bound("b-", 4).await.map(drop)
}

#[tokio::test]
async fn check_reads_a_live_cluster_and_says_what_it_cannot_see() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create([nodes(2, 4), gang("fits", 8, 1)].concat()).await?;
    let clean = inspect(&plane, &["check"])?;
    assert!(clean["notChecked"][0]["what"].as_str().unwrap().contains("kube-apiserver"), "{clean}");

    let gates = "{kind: KubeletConfiguration, featureGates: {GangScheduling: true}}";
    let kubelets = object("v1", "ConfigMap", "kubelet-config").namespace("kube-system");
    plane
        .create(
            [vec![kubelets.with(json!({"data": {"kubelet": gates}}))], gang("huge", 9, 1)].concat(),
        )
        .await?;
    let mut command = Command::new(BINARY);
    let output =
        command.args(["check", "-o", "json", "--kubeconfig"]).arg(plane.kubeconfig()).output()?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let found: Vec<_> =
        report["findings"].as_array().unwrap().iter().map(|it| it["id"].clone()).collect();
    assert_eq!(
        (output.status.code(), found),
        (Some(1), vec![json!("removed-gate"), json!("gang-never-fits")])
    );
    assert!(report["findings"][0]["file"].is_null());
    Ok(())
}
