use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use axum::routing::get;
use jiff::{SignedDuration, Timestamp};

use super::{RECLAIM_AT, command, reclaim_at, serve};
use crate::support::*;

#[tokio::test]
async fn the_agent_clears_an_old_notice_and_writes_a_new_one_once() -> Result<()> {
    let plane =
        ControlPlane::start_with(Options { users: &["agent"], ..Options::default() }).await?;
    let rule = json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "patch"]});
    plane.grant("agent", json!([rule])).await?;
    let own = node("n0", 8).annotation(RECLAIM_AT, "2020-01-01T00:00:00Z");
    plane.create([own.clone()]).await?;
    let (is_preempted, polls) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let state = (is_preempted.clone(), polls.clone());
    let preempted = get(async move || {
        state.1.fetch_add(1, Relaxed);
        if state.0.load(Relaxed) { "TRUE" } else { "FALSE" }
    });
    let url = serve(axum::Router::new().route("/computeMetadata/v1/instance/preempted", preempted))
        .await?;
    let mut agent = command("node-agent", &plane.kubeconfig_of("agent"));
    agent.args(["--cloud=gce", "--node=n0"]);
    let refusal = agent.output()?;
    assert_eq!(refusal.status.code(), Some(2));
    assert!(String::from_utf8(refusal.stderr)?.contains("--metadata-url"));

    let mut first = plane.spawn(agent.args(["--metadata-url", &url]))?;
    until("the old notice goes", async || {
        first.ensure_running()?;
        Ok(reclaim_at(&plane, &own).await?.is_none().then_some(()))
    })
    .await?;
    let before = Timestamp::now();
    is_preempted.store(true, Relaxed);
    let deadline = until("the notice is written", async || reclaim_at(&plane, &own).await).await?;
    let start = deadline - SignedDuration::from_secs(30);
    assert!(before.as_second() <= start.as_second() && start <= Timestamp::now(), "{deadline}");
    assert!(first.terminate().await?.success());

    let version = plane.get(&own).await?["metadata"]["resourceVersion"].take();
    let (_second, earlier) = (plane.spawn(&mut agent)?, polls.load(Relaxed));
    until("it has polled twice", async || Ok((polls.load(Relaxed) > earlier + 1).then_some(())))
        .await?;
    assert_eq!(plane.get(&own).await?["metadata"]["resourceVersion"], version);
    Ok(())
}
