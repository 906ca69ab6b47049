use super::*;

#[tokio::test]
async fn the_leader_shows_the_cluster_and_a_standby_is_ready_but_does_not() -> Result<()> {
    let server = Scripted::start().await?;
    let cordoned = node("n2", 8).spec(json!({"unschedulable": true}));
    server.create(nodes(2, 8).into_iter().chain([cordoned])).await?;
    let broken =
        [pod("broken-0", 8).on("n0"), pod("broken-1", 9)].map(|it| it.in_gang("broken", 2));
    server.create(broken.into_iter().chain(gang("train", 2, 3))).await?;

    let listing = server.hold(|request| request.is("list", "pods"));
    let args = [&SERVING[..], &["--release-after=0", "--lease-seconds=150"]].concat();
    let leader = Windlass::run_with(BINARY, &server, server.kubeconfig(), &args)?;
    let metrics = leader.site(METRICS).await?;
    let text = metrics.wait_for("/metrics", &["windlass_leader 1", "windlass_synced 0"]).await?;
    assert!(!text.contains("windlass_gpus"), "{text}");
    drop(listing);
    let expected = [
        "windlass_synced 1",
        "windlass_gpus{state=\"used\"} 14",
        "windlass_gpus{state=\"closed\"} 8",
        "windlass_gangs{state=\"Running\"} 1",
        "windlass_gang_gpus{state=\"Stranded\"} 8",
        "windlass_waiting_pods{reason=\"Unschedulable\"} 1",
        "windlass_decisions_total{decision=\"bind\"} 2",
    ];
    metrics.wait_for("/metrics", &expected).await?;

    let standby = Windlass::run_with(BINARY, &server, server.kubeconfig(), &args)?;
    standby.site("the page").await?.wait_for("/", &["stands by. The leader"]).await?;
    let probes = standby.site(METRICS).await?;
    assert_eq!((probes.get("/healthz").await?.0, probes.get("/readyz").await?.0), (200, 200));
    assert!(probes.get("/metrics").await?.1.contains("windlass_leader 0"));
    assert_eq!(probes.get("/").await?.0, 404);
    Ok(())
}

#[tokio::test]
async fn on_loopback_the_page_answers_only_to_local_names_and_only_reads() -> Result<()> {
    let server = Scripted::start().await?;
    let checking = server.hold(|request| request.is("create", "selfsubjectaccessreviews"));
    let windlass = Windlass::run(BINARY, &server, &SERVING)?;
    assert_eq!(windlass.site(METRICS).await?.get("/readyz").await?.0, 503);
    drop(checking);
    let page = windlass.site("the page").await?;
    assert!(page.0.ip().is_loopback());
    for host in ["localhost", "LOCALHOST:8080", "127.0.0.1:1", "[::1]:8080"] {
        assert_eq!(page.ask("GET /", host).await?.0, 200, "{host}");
    }
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com:80", ""] {
        assert_eq!(page.ask("GET /", host).await?.0, 403, "{host}");
    }
    assert_eq!(page.ask("POST /", "localhost").await?.0, 405);

    let taken = format!("--web-address={}", page.0);
    let refusal = super::windlass(server.kubeconfig(), &["run", &taken]).unwrap_err();
    assert!(refusal.to_string().contains("cannot serve the page on 127.0.0.1"), "{refusal}");
    Ok(())
}
