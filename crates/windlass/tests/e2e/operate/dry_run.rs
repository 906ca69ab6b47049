use windlass_testbed::devices::*;

use super::*;

#[tokio::test]
async fn a_dry_run_needs_only_to_read_and_follows_the_scheduler_beside_it() -> Result<()> {
    let (plane, reader) = with_reader().await?;
    plane.create(nodes(2, 8).into_iter().chain(gang("train", 2, 8))).await?;
    let args = [&["--dry-run", "--log-format=json"], &SERVING[..]].concat();
    let mut windlass = Windlass::run_with(BINARY, &plane, &reader, &args)?;
    windlass.wait_for_log("would bind default/train-1 to n").await?;
    plane.create([pod("late", 8)]).await?;
    windlass.wait_for_log("would leave default/late waiting").await?;
    assert!(plane.bound("").await?.is_empty());

    let _other = plane.start_kube_scheduler("windlass")?;
    plane.wait_bound("", 2).await?;
    for name in ["train-0", "train-1", "late"] {
        plane.delete_now(&pod(name, 8)).await?;
    }
    let expected = ["gpus{state=\"free\"} 16", "dry_run 1", "decision=\"wait\"} 1"];
    windlass.site(METRICS).await?.wait_for("/metrics", &expected).await?;
    let page = windlass.site("the page").await?;
    page.wait_for("/", &["What it would have done", "bind default/train-0 to n"]).await?;

    assert!(windlass.terminate().await?.success());
    let lines: Vec<Value> =
        windlass.log().lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert!(lines.iter().all(|line| line["level"] == "INFO"));
    assert!(lines.iter().any(|line| line["decision"] == "bind"));
    Ok(())
}

#[tokio::test]
async fn a_dry_run_gets_past_evictions_claims_and_volumes_without_a_write() -> Result<()> {
    let server = Scripted::start().await?;
    let with_priority = |pod: Object, priority: i32| pod.spec(json!({"priority": priority}));
    let unbound = claim("data").spec(json!({"storageClassName": "late"}));
    server.create([node("n0", 8), gpu_class(), slice("n0", gpus(1))]).await?;
    server.create([late_binding_class("late", CSI_DRIVER), unbound]).await?;
    server.create([device_claim("gpu", exactly(some_gpus(1)))]).await?;
    server
        .create([with_priority(pod("victim", 8).on("n0"), 0), with_priority(pod("urgent", 8), 9)])
        .await?;
    server.create([pod("claimant", 0).claims("gpu"), pod("mounter", 0).mounts("data")]).await?;
    let writes = || server.requests(Request::is_write).len();
    let before = writes();
    let mut windlass = Windlass::run_with(BINARY, &server, server.kubeconfig(), &["--dry-run"])?;
    windlass.wait_for_log("would evict default/victim for default/urgent").await?;
    for name in ["urgent", "claimant", "mounter"] {
        windlass.wait_for_log(&format!("would bind default/{name} to n0")).await?;
    }
    assert!(windlass.terminate().await?.success());
    assert_eq!(writes(), before);
    Ok(())
}
