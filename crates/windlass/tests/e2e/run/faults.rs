//! Writes that fail, on the scripted server.

use std::time::Duration;

use super::*;

async fn one_gpu_for(pods: impl IntoIterator<Item = Object>) -> Result<Scripted> {
    let server = Scripted::start().await?;
    server.create([node("n0", 1)].into_iter().chain(pods)).await?;
    Ok(server)
}

#[tokio::test]
async fn a_binding_whose_reply_is_lost_is_looked_up_and_its_room_stays_taken() -> Result<()> {
    let server = one_gpu_for(pods("p", 2, 1)).await?;
    server.inject(Fault::LoseReply, 1, is_binding);
    // So that only the look at the pod can tell.
    let _echo = server.hold(|it| it.is("watch", "pods"));
    let _windlass = run(&server)?;
    wait_events(&server, "p-", "Scheduled", 1).await?;
    server.wait_refused("p-", 1).await?;
    assert_eq!(server.requests(is_binding).len(), 1);
    assert_eq!(server.requests(|it| it.is("get", "pods")).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_gang_is_bound_whole_through_errors_that_are_logged_once() -> Result<()> {
    let server = Scripted::start().await?;
    server.create(nodes(5, 8).into_iter().chain(gang("train", 40, 1))).await?;
    server.create([pod("z-rival", 1)]).await?;
    for fault in [Fault::Refuse(500), Fault::LoseRequest, Fault::Refuse(503), Fault::LoseReply] {
        server.inject(fault, 10, is_binding);
    }
    server.inject(Fault::Refuse(500), 5, |it| it.is("get", "pods"));
    let windlass = run(&server)?;
    server.wait_bound("train-", 40).await?;
    server.wait_refused("z-rival", 1).await?;
    assert!(windlass.log().matches("WARN").count() <= 4);
    checker::check(&server).await
}

#[tokio::test]
async fn a_throttled_binding_is_not_resent_before_retry_after() -> Result<()> {
    let server = one_gpu_for([pod("p", 1)]).await?;
    server.inject(Fault::Throttle { seconds: 2 }, 1, is_binding);
    let _windlass = run(&server)?;
    server.wait_bound("p", 1).await?;
    let [first, second] = server.requests(is_binding).try_into().unwrap();
    assert!(second.arrived - first.arrived >= Duration::from_secs(2));
    Ok(())
}

#[tokio::test]
async fn a_refused_binding_is_explained_on_the_pod() -> Result<()> {
    let server = one_gpu_for([pod("p", 1)]).await?;
    server.inject(Fault::Refuse(403), usize::MAX, is_binding);
    let _windlass = run(&server)?;
    let messages = server.wait_refused("p", 1).await?;
    assert!(messages[0].contains("refused by the script"), "{messages:?}");
    Ok(())
}

#[tokio::test]
async fn a_binding_never_reaches_a_namesake() -> Result<()> {
    let server = one_gpu_for([pod("p", 1)]).await?;
    let in_flight = server.hold(is_binding);
    let _windlass = run(&server)?;
    server.wait_requests(1, is_binding).await?;
    server.delete_now(&pod("p", 1)).await?;
    server.create([pod("p", 2), pod("next", 1)]).await?;
    drop(in_flight);
    server.wait_bound("next", 1).await?;
    server.wait_refused("p", 1).await?;
    assert!(server.bound("p").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_late_report_does_not_mark_a_bound_pod_unschedulable() -> Result<()> {
    let server = one_gpu_for([pod("p", 2)]).await?;
    let is_report = |request: &Request| request.is("patch", "pods/status");
    let in_flight = server.hold(is_report);
    let mut windlass = run(&server)?;
    server.wait_requests(1, is_report).await?;
    server.patch(&pod("p", 2), json!({"spec": {"nodeName": "elsewhere"}})).await?;
    drop(in_flight);
    windlass.terminate().await?;
    assert_eq!(server.pods("p").await?[0].refusal(), None);
    assert!(server.events("p").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_report_whose_reply_is_lost_still_gets_its_one_event() -> Result<()> {
    let server = one_gpu_for([pod("p", 2)]).await?;
    server.inject(Fault::LoseReply, 1, |it| it.is("patch", "pods/status"));
    let mut windlass = run(&server)?;
    wait_events(&server, "p", "FailedScheduling", 1).await?;
    windlass.terminate().await?;
    assert_eq!(server.requests(Request::is_write).len(), 2);
    Ok(())
}

#[tokio::test]
async fn no_write_outlasts_a_lease_that_cannot_be_renewed() -> Result<()> {
    let server = one_gpu_for([pod("p", 1)]).await?;
    let renewals = server.hold(|it| it.is("update", "leases"));
    server.inject(Fault::Refuse(500), usize::MAX, is_binding);
    let windlass =
        Windlass::run_with(BINARY, &server, server.kubeconfig(), &["--lease-seconds=6"])?;
    windlass.wait_for_log("lost Lease").await?;
    let timeouts = server.requests(is_binding).into_iter().map(|it| it.query["timeout"].clone());
    let left: Vec<u32> = timeouts.map(|it| it.trim_end_matches("ms").parse().unwrap()).collect();
    assert!(left[0] <= 4000 && left.is_sorted_by(|a, b| a > b), "{left:?}");

    drop(renewals);
    server.wait_requests(2, |it| it.is("list", "pods")).await?;
    Ok(())
}

#[tokio::test]
async fn the_lease_is_not_released_while_a_write_may_still_land() -> Result<()> {
    let server = one_gpu_for([pod("p", 1)]).await?;
    let _stuck = server.hold(is_binding);
    let mut windlass = Windlass::run_with(BINARY, &server, server.kubeconfig(), &[])?;
    server.wait_requests(1, is_binding).await?;
    assert_eq!(windlass.terminate().await?.code(), Some(0));
    assert!(lease_holder(&server).await?.is_string());
    Ok(())
}
