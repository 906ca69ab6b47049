use std::path::Path;

use k8s_openapi::ByteString;

use super::*;

/// Writes a new certificate and its key, and returns what trusts them.
fn issue(folder: &Path) -> Result<ByteString> {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    std::fs::write(folder.join("tls.crt"), issued.cert.pem())?;
    std::fs::write(folder.join("tls.key"), issued.signing_key.serialize_pem())?;
    Ok(ByteString(issued.cert.pem().into()))
}

/// Returns it with its address.
async fn serve(plane: &ControlPlane) -> Result<(Windlass, String)> {
    const LISTENS: &str = "webhook listens on ";
    let folder = format!("--webhook-tls-dir={}", plane.folder().display());
    let windlass =
        run_unprivileged(plane, &[QUICKLY, "--webhook-address=127.0.0.1:0", &folder]).await?;
    windlass.wait_for_log(LISTENS).await?;
    let log = windlass.log();
    let address = log.split(LISTENS).nth(1).and_then(|it| it.split_whitespace().next()).unwrap();
    Ok((windlass, address.into()))
}

fn configuration(address: &str, trusted: &ByteString) -> Object {
    let rule = |group, resource| json!({"operations": ["CREATE"], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]});
    cluster_object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "windlass")
        .with(json!({"webhooks": [{
            "name": "sizing.windlass.dev",
            "clientConfig": {"url": format!("https://{address}/size"), "caBundle": trusted},
            "rules": [rule("", "pods"), rule("autoscaling.k8s.io", "verticalpodautoscalercheckpoints")],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
        }]}))
}

/// Creates the pod again and again, until it comes out with these requests.
async fn admitted(plane: &ControlPlane, pod: &Object, requests: Value) -> Result<Value> {
    until(&format!("a new pod requests {requests}"), async || {
        plane.create([pod.clone()]).await?;
        let resources = resources(plane, pod).await?;
        plane.delete_now(pod).await?;
        Ok(Some(resources).filter(|it| it["requests"] == requests))
    })
    .await
}

#[tokio::test]
async fn a_replica_that_does_not_lead_sizes_new_pods_within_the_namespaces_limits() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_vpa(&plane).await?;
    plane.apply(&history("web")).await?;
    plane.create([vpa("web", "Initial")]).await?;
    let leader = run_unprivileged(&plane, &[QUICKLY]).await?;
    leader.wait_for_log("every list is complete").await?;
    let trusted = issue(plane.folder())?;
    let (mut standby, address) = serve(&plane).await?;
    plane.create([configuration(&address, &trusted)]).await?;

    let pod = replica("web", 0, "100m").request(GPU, 1);
    let pod = pod.container(json!({"resources": {"limits": {"cpu": "200m"}}}));
    let requests = |cpu, memory: &Value| json!({"cpu": cpu, "memory": memory, GPU: "1"});
    let (sized, unsized_) = (&recommended()["memory"], &json!("256Mi"));
    let resources = admitted(&plane, &pod, requests("2408m", sized)).await?;
    assert_eq!(resources["limits"], json!({"cpu": "4816m", GPU: "1"}));
    let stranger = replica("other", 0, "100m");
    admitted(&plane, &stranger, json!({"cpu": "100m", "memory": unsized_})).await?;

    let most = json!({"limits": [{"type": "Container", "max": {"cpu": "3"}}]});
    let range = object("v1", "LimitRange", "most").spec(most);
    plane.create([range.clone()]).await?;
    // Until the watch shows the range, the API server may refuse what the webhook makes.
    until("the range is heeded", async || {
        Ok(admitted(&plane, &pod, requests("1500m", sized)).await.ok())
    })
    .await?;

    standby.kill();
    admitted(&plane, &pod, requests("100m", unsized_)).await.map(drop)
}

#[tokio::test]
async fn no_pod_is_evicted_until_the_webhook_answers_with_a_renewed_certificate() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_vpa(&plane).await?;
    let (web, pods) =
        (vpa("web", "Recreate"), [0, 1, 2].map(|index| replica("web", index, "100m")));
    plane.apply(&history("web")).await?;
    plane
        .create(
            [node("n0", 0), deployment("web", 3, pod("web", 0))]
                .into_iter()
                .chain(pods)
                .chain([web.clone()]),
        )
        .await?;
    let renewal = tempfile::tempdir()?;
    let (_, trusted) = (issue(plane.folder())?, issue(renewal.path())?);
    let (_windlass, address) = serve(&plane).await?;
    plane.create([configuration(&address, &trusted)]).await?;
    let leaving = async || {
        let pods = plane.pods("web").await?.into_iter();
        anyhow::Ok(pods.filter(|pod| pod.metadata.deletion_timestamp.is_some()).count())
    };
    wait_reason(&plane, &web, "UpdatesLimited", "WebhookNotCalled").await?;
    assert_eq!(leaving().await?, 0);

    for file in ["tls.crt", "tls.key"] {
        std::fs::copy(renewal.path().join(file), plane.folder().join(file))?;
    }
    let told = wait_events(&plane, "web", "Preempted", 1).await?;
    assert_eq!(told, ["Evicted so that its successor gets the recommended size"]);
    admitted(&plane, &replica("web", 3, "100m"), recommended()).await?;
    assert_eq!(leaving().await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_missing_certificate_stops_the_start_with_its_path() -> Result<()> {
    let server = Scripted::start().await?;
    let folder = format!("--webhook-tls-dir={}", server.folder().display());
    let mut windlass = Windlass::run(BINARY, &server, &["--webhook-address=127.0.0.1:0", &folder])?;
    assert_eq!(windlass.wait_for_exit().await?.code(), Some(2));
    windlass.wait_for_log("tls.crt").await
}
