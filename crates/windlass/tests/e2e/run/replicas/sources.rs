use super::*;

#[tokio::test]
async fn bad_metrics_hold_the_count_and_say_why_while_others_scale() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let prometheus = Mock::start(|asked| match asked.parameter("query").split('{').next() {
        Some("good") => vector(&["25", "15"]),
        Some("empty") => vector(&[]),
        Some("undefined") => vector(&["1", "NaN"]),
        Some("stale") => Reply::Json(json!({"data": {"resultType": "scalar", "result": [1e9, "1"]}})),
        Some("partial") => Reply::Json(json!({"data": {"resultType": "scalar", "result": [4e9, "1"]}, "warnings": ["a store is down"]})),
        Some("page") => Reply::Text("<html>".into()),
        Some("endless") => Reply::Endless(200),
        Some("down") => Reply::Status(503),
        _ => Reply::Never,
    })
    .await?;
    let server = Mock::start(|asked| match asked.path() {
        "/moved" => Reply::Redirect("/elsewhere"),
        "/metrics" => {
            Reply::Text("vllm:num_requests_running 32\nvllm:num_requests_waiting 96\n".into())
        }
        "/huge" => Reply::Endless(200),
        _ => Reply::Text("load{kind=\"a\"} 12\nload{kind=\"b\"} 99\n".into()),
    })
    .await?;
    let _adapter = Mock::metrics_apis(&plane, |asked| match asked.path().ends_with("/flood") {
        true => Reply::Endless(200),
        false => Reply::Status(404),
    })
    .await?;
    let scraping = |name: &str| {
        let scrape = json!({"port": server.port, "path": format!("/{name}"), "series": ["load{kind=\"a\"}"]});
        scaler(name, json!([average("Pods", "load", 3)]))
            .spec(json!({"sources": [{"metric": "load", "scrape": scrape}]}))
    };
    let serving = |name: &str| {
        let path = (name != "llm").then_some("/moved");
        let inference =
            json!({"server": "vllm", "latencyTarget": "1s", "port": server.port, "path": path});
        scaler(name, json!(null)).spec(json!({"mode": null, "inference": inference}))
    };
    plane.create([ready_pod("llm", 0), ready_pod("mute", 0)]).await?;
    let queried = |name| querying(name, name);
    let on_host = ready_pod("host", 0).spec(json!({"hostNetwork": true}));
    plane
        .create([on_host, ready_pod("moved", 0), ready_pod("huge", 0), ready_pod("own", 0)])
        .await?;
    let bad = [
        (queried("empty"), "FailedGetExternalMetric", "result is empty"),
        (queried("undefined"), "FailedGetExternalMetric", "NaN"),
        (queried("stale"), "FailedGetExternalMetric", "five minutes old"),
        (queried("partial"), "FailedGetExternalMetric", "may be partial"),
        (queried("page"), "FailedGetExternalMetric", "not Prometheus'"),
        (queried("endless"), "FailedGetExternalMetric", "larger than 4 MiB"),
        (
            scaler("flood", json!([average("External", "flood", 1)])),
            "FailedGetExternalMetric",
            "larger than 4 MiB",
        ),
        (queried("down"), "FailedGetExternalMetric", "503"),
        (querying("nosy", r#"x{namespace="other"}"#), "InvalidSpec", "only this namespace"),
        (querying("typo", "sum("), "InvalidSpec", "not valid PromQL"),
        (
            scaler("unserved", json!([average("External", "a|b", 1)])),
            "FailedGetExternalMetric",
            "404",
        ),
        (serving("mute"), "FailedGetInferenceMetric", "307"),
        (scraping("host"), "FailedGetPodsMetric", "host's network"),
        (scraping("moved"), "FailedGetPodsMetric", "307"),
        (scraping("huge"), "FailedGetPodsMetric", "larger than 4 MiB"),
    ];
    for object in bad.iter().map(|it| it.0.clone()).chain([
        queried("hanging"),
        queried("good"),
        scraping("own"),
        serving("llm"),
    ]) {
        plane.create([workload(object.name(), 3), object]).await?;
    }
    let _windlass =
        start(&plane, &["--controllers=replicas", "--prometheus-url", &prometheus.url()]).await?;

    wait_replicas(&plane, &workload("good", 0), 4).await?;
    wait_replicas(&plane, &workload("own", 0), 4).await?;
    wait_object(&plane, &workload("llm", 0), "it grows", |it| {
        it["spec"]["replicas"].as_u64() > Some(3)
    })
    .await?;
    for (object, reason, cause) in &bad {
        let message = wait_reason(&plane, object.name(), "ScalingActive", reason).await?;
        assert!(message.contains(cause), "{}: {message}", object.name());
        wait_events(&plane, object.name(), reason, 1).await?;
        assert_eq!(plane.get(&workload(object.name(), 0)).await?["spec"]["replicas"], 3);
    }
    let scraped = server.take_requests();
    assert!(scraped.iter().all(|it| !["/host", "/elsewhere"].contains(&it.path())), "{scraped:?}");
    let queries = prometheus.take_requests();
    assert!(queries.iter().all(|it| it.parameter("query").ends_with(r#"{namespace="default"}"#)));

    let version = async || {
        anyhow::Ok(plane.get(&queried("undefined")).await?["metadata"]["resourceVersion"].take())
    };
    let before = version().await?;
    wait_requests(&prometheus, 3, |it| it.parameter("query").starts_with("undefined")).await?;
    assert_eq!(version().await?, before, "a status that says the same was written again");
    Ok(())
}

#[tokio::test]
async fn import_finds_a_live_adapters_rules_and_prints_what_the_server_takes() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let _adapter = Mock::metrics_apis(&plane, |_| Reply::Status(404)).await?;
    let rules =
        "externalRules:\n- seriesQuery: load\n  metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>})";
    let map = object("v1", "ConfigMap", "adapter").with(json!({"data": {"config.yaml": rules}}));
    plane.create([map, as_hpa(scaler("llm", json!([average("External", "load", 0.5)])))]).await?;
    let mut import = std::process::Command::new(BINARY);
    let printed =
        import.args(["import", "-o", "json", "--kubeconfig"]).arg(plane.kubeconfig()).output()?;
    let imported = serde_json::from_slice::<Value>(&printed.stdout)?["items"][0].take();
    assert_eq!(
        imported["spec"]["sources"],
        json!([{"metric": "load", "prometheus": {"query": "sum(load)"}}])
    );
    plane.create([imported.into()]).await
}
