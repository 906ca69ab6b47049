use super::*;

/// Long enough that a busy test machine does not lose the Lease by accident.
const SHORT_LEASE: &str = "--lease-seconds=6";

#[tokio::test]
async fn a_standby_writes_nothing_until_the_leader_is_killed() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.create([node("n0", 2)]).await?;
    let mut leader = run_unprivileged(&plane, &[SHORT_LEASE]).await?;
    leader.wait_for_log("leading").await?;
    let holder = lease_holder(&plane).await?;
    // It would bind this pod if it scheduled at all.
    let its_own = pod("standby", 1).spec(json!({"schedulerName": "standby"}));
    let args = [SHORT_LEASE, "--scheduler-name=standby", "--scheduler-name=windlass"];
    let standby = run_unprivileged(&plane, &args).await?;
    standby.wait_for_log("standing by").await?;

    plane.create([its_own, pod("early", 1)]).await?;
    wait_events(&plane, "early", "Scheduled", 1).await?;
    assert!(plane.bound("standby").await?.is_empty());

    leader.kill();
    plane.wait_bound("standby", 1).await?;
    assert_ne!(lease_holder(&plane).await?, holder);
    plane.create([pod("late", 1)]).await?;
    plane.wait_refused("late", 1).await?;
    Ok(())
}

#[tokio::test]
async fn a_terminated_leader_hands_over_without_waiting_for_the_lease() -> Result<()> {
    let plane = ControlPlane::start().await?;
    // Longer than any wait in a test.
    let replica =
        || Windlass::run_with(BINARY, &plane, plane.kubeconfig(), &["--lease-seconds=150"]);
    let mut leader = replica()?;
    leader.wait_for_log("leading").await?;
    let mut standby = replica()?;
    standby.wait_for_log("standing by").await?;
    let holder = lease_holder(&plane).await?;
    assert_eq!(standby.terminate().await?.code(), Some(0));
    assert_eq!(lease_holder(&plane).await?, holder);

    assert_eq!(leader.terminate().await?.code(), Some(0));
    assert_eq!(lease_holder(&plane).await?, Value::Null);
    let _successor = replica()?;
    plane.create([node("n0", 1), pod("p", 1)]).await?;
    plane.wait_bound("p", 1).await?;
    Ok(())
}

#[tokio::test]
async fn a_frozen_leader_writes_nothing_when_it_wakes_up_deposed() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let replica = |name: &str| {
        let args = [SHORT_LEASE, "--scheduler-name", name];
        Windlass::run_with(BINARY, &plane, plane.kubeconfig(), &args)
    };
    let mut frozen = replica("windlass")?;
    plane.create([node("n0", 2), pod("before", 1)]).await?;
    wait_events(&plane, "before", "Scheduled", 1).await?;
    frozen.pause()?;
    // This waits in the frozen leader's watch, and is of no interest to its successor.
    plane.create([pod("during", 1)]).await?;
    let mut successor = replica("another")?;
    successor.wait_for_log("leading").await?;

    frozen.resume()?;
    frozen.wait_for_log("lost Lease").await?;
    frozen.wait_for_log("standing by").await?;
    assert!(plane.bound("during").await?.is_empty());

    successor.terminate().await?;
    plane.wait_bound("during", 1).await?;
    Ok(())
}

#[tokio::test]
async fn scheduling_stops_in_an_outage_and_resumes_after_it() -> Result<()> {
    let mut plane = ControlPlane::start().await?;
    let mut windlass = Windlass::run_with(BINARY, &plane, plane.kubeconfig(), &[SHORT_LEASE])?;
    plane.create([node("n0", 2), pod("before", 1)]).await?;
    wait_events(&plane, "before", "Scheduled", 1).await?;

    plane.api_server().pause()?;
    windlass.wait_for_log("lost Lease").await?;
    windlass.wait_for_log("cannot reach the API server").await?;
    plane.api_server().resume()?;

    plane.create([pod("after", 1)]).await?;
    plane.wait_bound("after", 1).await?;
    windlass.ensure_running()?;
    assert!(windlass.log().contains("the API server answers again"));
    Ok(())
}
