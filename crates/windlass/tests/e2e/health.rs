//! Unhealthy devices, with the real controller manager replacing pods and releasing claims.

use windlass_testbed::devices::*;

use crate::inspect::inspect;
use crate::support::*;

const HEARD: &str = "windlass.dev/heard-health-reports";

async fn plane_with_gpus(count: usize) -> Result<ControlPlane> {
    let controllers = &["resourceclaim-controller", "job-controller"];
    let options = Options { controllers, dra_gates: true, ..Default::default() };
    let plane = ControlPlane::start_with(options).await?;
    let template = claim_template("one", exactly(some_gpus(1)));
    plane.create([node("n0", 0), slice("n0", gpus(count)), gpu_class(), template]).await?;
    Ok(plane)
}

fn device_of(plane: &ControlPlane, pod: &str) -> Result<String> {
    let held = inspect(plane, &["status", pod])?;
    Ok(held["claims"][0]["requests"][0]["devices"][0]["name"].as_str().unwrap().into())
}

async fn report(plane: &ControlPlane, name: &str, device: &str, health: &str) -> Result<()> {
    let resource = json!({"resourceID": format!("{GPU_DRIVER}/n0/{device}"), "health": health});
    let container = json!({
        "name": "main", "image": "pause", "imageID": "", "ready": true, "restartCount": 0,
        "allocatedResourcesStatus": [{"name": "claim:one", "resources": [resource]}],
    });
    plane
        .patch_status(&pod(name, 0), json!({"phase": "Running", "containerStatuses": [container]}))
        .await
}

async fn wait_annotation(plane: &ControlPlane, key: &str, present: bool) -> Result<()> {
    until(&format!("the presence of {key} is {present}"), async || {
        let node = plane.get(&node("n0", 0)).await?;
        Ok((node["metadata"]["annotations"][key].is_string() == present).then_some(()))
    })
    .await
}

fn key(device: &str) -> String {
    format!("quarantine.windlass.dev/{device}")
}

fn clear(plane: &ControlPlane, device: &str) -> Result<()> {
    let output = plane.kubectl().args(["annotate", "node", "n0", &(key(device) + "-")]).output()?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[tokio::test]
async fn a_gang_is_repaired_elsewhere_and_the_quarantine_outlasts_its_pod_and_a_restart()
-> Result<()> {
    let plane = plane_with_gpus(3).await?;
    let _kubelets = Kubelets::start(&plane);
    let mut windlass = run(&plane)?;
    let member = pod("", 0).claims_like("one");
    plane.create([job("train", 2, member).annotation("windlass.dev/min-count", "all")]).await?;
    let running_members = async |except: &str| {
        until("two members run", async || {
            let pods = plane.pods("train-").await?;
            let running = pods.into_iter().filter(|pod| pod.phase() == "Running");
            let names: Vec<_> = running.filter_map(|pod| pod.metadata.name).collect();
            Ok((names.len() == 2 && !names.iter().any(|name| name == except)).then_some(names))
        })
        .await
    };
    let before = running_members("").await?;
    let sick = device_of(&plane, &before[0])?;
    report(&plane, &before[0], &sick, "Unhealthy").await?;

    let after = running_members(&before[0]).await?;
    assert!(after.contains(&before[1]));
    for member in &after {
        assert_ne!(device_of(&plane, member)?, sick);
    }
    wait_annotation(&plane, HEARD, false).await?;

    windlass.kill();
    let _windlass = run(&plane)?;
    plane.create([pod("late", 0).claims_like("one")]).await?;
    until("the late pod is told of the quarantine", async || {
        Ok(plane.wait_refused("late", 1).await?[0].contains("unhealthy").then_some(()))
    })
    .await?;
    assert_eq!(inspect(&plane, &["status", "pools"])?["pools"][0]["unhealthy"], 1);

    clear(&plane, &sick)?;
    plane.wait_bound("late", 1).await?;
    assert_eq!(device_of(&plane, "late")?, sick);
    Ok(())
}

#[tokio::test]
async fn a_stale_report_does_not_undo_a_clearing_and_a_new_one_does() -> Result<()> {
    let plane = plane_with_gpus(1).await?;
    let mut windlass = run(&plane)?;
    plane.create([pod("ownerless", 0).claims_like("one")]).await?;
    plane.wait_bound("ownerless", 1).await?;
    report(&plane, "ownerless", "gpu-0", "Unhealthy").await?;
    until("the pod is told", async || {
        let mut events = plane.events("ownerless").await?.into_iter();
        Ok(events.find(|event| event.reason.as_deref() == Some("DeviceUnhealthy")))
    })
    .await?;

    clear(&plane, "gpu-0")?;
    settle(&plane).await?;
    windlass.kill();
    let _windlass = run(&plane)?;
    settle(&plane).await?;
    let node = plane.get(&node("n0", 0)).await?;
    assert_eq!(node["metadata"]["annotations"][key("gpu-0")], Value::Null);

    report(&plane, "ownerless", "gpu-0", "Healthy").await?;
    wait_annotation(&plane, HEARD, false).await?;
    for (health, quarantined) in [("Unhealthy", true), ("Healthy", false)] {
        report(&plane, "ownerless", "gpu-0", health).await?;
        wait_annotation(&plane, &key("gpu-0"), quarantined).await?;
    }
    assert_eq!(plane.pods("ownerless").await?[0].metadata.deletion_timestamp, None);
    Ok(())
}
