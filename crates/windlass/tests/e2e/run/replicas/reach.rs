use super::*;

/// Scrapes the total of its pods' `load`, and wants a replica for each ten.
fn summing(name: &str, server: &Mock) -> Object {
    let sources = json!([{"metric": "load", "scrape": {"port": server.port}}]);
    querying(name, "").spec(json!({"sources": sources}))
}

async fn each_pod_carrying_thirty() -> Result<(ControlPlane, Mock)> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    Ok((plane, Mock::start(|_| Reply::Text("load 30\n".into())).await?))
}

#[tokio::test]
async fn a_scaler_reads_and_writes_only_its_own_target_in_its_own_namespace() -> Result<()> {
    let (plane, server) = each_pod_carrying_thirty().await?;
    let web = [workload("web", 1), ready_pod("web", 0)];
    plane.create([namespace("team"), ready_pod("web", 1)].into_iter().chain(web.clone())).await?;
    let own = web.into_iter().chain([ready_pod("db", 0), summing("web", &server)]);
    plane.create(own.map(|it| it.namespace("team"))).await?;
    let _windlass = start(&plane, &["--controllers=replicas"]).await?;
    let target = workload("web", 0).namespace("team");
    let scaled = wait_object(&plane, &target, "it grows", |it| it["spec"]["replicas"] != 1).await?;
    assert_eq!(scaled["spec"]["replicas"], 3);
    assert_eq!(plane.get(&workload("web", 0)).await?["spec"]["replicas"], 1);
    Ok(())
}

#[tokio::test]
async fn a_total_that_lacks_a_ready_pod_holds_the_count() -> Result<()> {
    let (plane, server) = each_pod_carrying_thirty().await?;
    let unread = ready_pod("web", 1).with(json!({"status": {"podIP": null}}));
    plane
        .create([workload("web", 6), ready_pod("web", 0), unread, summing("web", &server)])
        .await?;
    let _windlass = start(&plane, &["--controllers=replicas"]).await?;
    wait_requests(&server, 3, |_| true).await?;
    assert_eq!(plane.get(&workload("web", 0)).await?["spec"]["replicas"], 6);
    wait_reason(&plane, "web", "ScalingActive", "FailedGetExternalMetric").await.map(drop)
}
