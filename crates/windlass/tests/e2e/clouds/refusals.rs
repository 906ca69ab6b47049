use anyhow::Context;
use axum::http::{HeaderMap, StatusCode, Uri};

use super::{command, serve};
use crate::support::*;

const SECRET: &str = "s3cr3t-t0ken";

/// Hands out tokens, never answers about one group, and refuses the rest, quoting the request.
async fn cloud(uri: Uri, headers: HeaderMap) -> (StatusCode, String) {
    let path = uri.path();
    if path.ends_with("/token") {
        return (StatusCode::OK, json!({"access_token": SECRET, "expires_in": 3599}).to_string());
    }
    if path.ends_with("/hangs") {
        return std::future::pending().await;
    }
    let token = headers.get("x-amz-security-token").unwrap_or(&headers["authorization"]);
    let message = format!("{} may not read {path}", token.to_str().unwrap());
    let error = json!({"code": "Denied", "message": message});
    let body = match path.split('/').nth(1) {
        Some("compute") => json!({"error": {"errors": [error]}}).to_string(),
        Some("subscriptions") => json!({"error": error}).to_string(),
        _ => format!("<R><Error><Code>Denied</Code><Message>{message}</Message></Error></R>"),
    };
    (StatusCode::FORBIDDEN, body)
}

#[tokio::test]
async fn each_providers_words_reach_its_group_and_no_credential_reaches_the_log() -> Result<()> {
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let gce = |name| json!({"gce": {"project": "lab", "zone": "z-a", "instanceGroup": name}});
    let azure = json!({"azure": {"subscription": "0a", "resourceGroup": "lab", "scaleSet": "s"}});
    let groups = [
        ("a-hanging-one", gce("hangs"), ""),
        ("gce", gce("g"), "[hidden] may not read /compute/v1/projects/lab/zones/z-a/"),
        (
            "aws",
            json!({"aws": {"autoScalingGroup": "g", "region": "us-east-1"}}),
            "Denied: [hidden]",
        ),
        ("azure", azure, "[hidden] may not read /subscriptions/0a/resourceGroups/lab/"),
        ("grpc", json!({"externalGrpc": {"nodeGroup": "g"}}), "the gRPC provider"),
    ];
    let group = |name| cluster_object("windlass.dev/v1alpha1", "NodeGroup", name);
    let declared =
        groups.iter().map(|it| group(it.0).spec(json!({"maxNodes": 1, "provider": it.1})));
    plane.create(declared.chain([node("n0", 8)])).await?;

    let url = serve(axum::Router::new().fallback(cloud)).await?;
    let assertion = plane.folder().join("assertion");
    std::fs::write(&assertion, SECRET)?;
    let endpoints = ["WINDLASS_GCE_ENDPOINT", "AWS_ENDPOINT_URL", "WINDLASS_AZURE_ENDPOINT"];
    let mut run = command("run", plane.kubeconfig());
    run.arg("--leader-elect=false").env("RUST_LOG", "trace");
    run.envs(endpoints.map(|name| (name, &url)));
    run.envs(["AZURE_AUTHORITY_HOST", "WINDLASS_GRPC_ENDPOINT"].map(|name| (name, &url)));
    run.envs(["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(|name| (name, SECRET)));
    run.envs(
        ["AWS_ACCESS_KEY_ID", "AZURE_CLIENT_ID", "AZURE_TENANT_ID"].map(|name| (name, "id-1")),
    );
    run.env("GCE_METADATA_HOST", url.trim_start_matches("http://"));
    let windlass = plane.spawn(run.env("AZURE_FEDERATED_TOKEN_FILE", assertion))?;

    settle(&plane).await?;
    for (name, _, words) in &groups[1..] {
        let mut conditions = String::new();
        let what = format!("{name} says {words:?}");
        let told = until(&what, async || {
            conditions = plane.get(&group(name)).await?["status"]["conditions"].to_string();
            Ok(conditions.contains(words).then_some(()))
        });
        told.await.with_context(|| conditions.clone())?;
    }
    let log = windlass.log();
    assert!(log.contains("TRACE"));
    assert_eq!(log.lines().find(|line| line.contains(SECRET)), None);
    Ok(())
}
