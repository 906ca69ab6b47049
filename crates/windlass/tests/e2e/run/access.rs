use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use super::*;

/// Runs until it fails as bad input does, and returns what it said.
fn refusal(kubeconfig: &Path, args: &[&str]) -> Result<String> {
    let mut command = Command::new(BINARY);
    let output = command.arg("run").arg("--kubeconfig").arg(kubeconfig).args(args).output()?;
    let message = String::from_utf8(output.stderr)?;
    assert_eq!(output.status.code(), Some(2), "{message}");
    Ok(message)
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{words:?} is not in:\n{message}");
}

#[tokio::test]
async fn a_failed_start_says_whether_server_credentials_or_permissions_are_at_fault() -> Result<()>
{
    let plane =
        ControlPlane::start_with(Options { users: &["guest"], ..Default::default() }).await?;

    let missing = plane.folder().join("missing.kubeconfig");
    assert_says(&refusal(&missing, &[])?, "missing.kubeconfig");
    let broken = plane.folder().join("broken.kubeconfig");
    std::fs::write(&broken, "users:\n- user: {token: hunter2\n")?;
    let message = refusal(&broken, &[])?;
    assert_says(&message, "broken.kubeconfig");
    assert_says(&message, "line 2");
    assert!(!message.contains("hunter2"), "{message}");
    assert_says(&refusal(plane.kubeconfig(), &["--context=elsewhere"])?, "elsewhere");
    assert_says(&refusal(plane.kubeconfig(), &["--lease-name=a/b"])?, "--lease-name");
    let message = refusal(plane.kubeconfig(), &["--lease-namespace=nowhere"])?;
    assert_says(&message, "namespaces \"nowhere\" not found");

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("https://{}", listener.local_addr()?);
    let away = edited_kubeconfig(&plane, "away", |it| {
        it["clusters"][0]["cluster"]["server"] = json!(url);
    })?;
    assert_says(&refusal(&away, &[])?, &format!("cannot reach the API server at {url}"));
    drop(listener);
    assert_says(&refusal(&away, &[])?, &format!("API server at {url}: Connection refused"));

    let stranger = edited_kubeconfig(&plane, "stranger", |it| {
        it["users"][0]["user"]["token"] = json!("expired");
    })?;
    assert_says(&refusal(&stranger, &[])?, "rejected the credentials");

    let anonymous = edited_kubeconfig(&plane, "nobody", |it| it["users"][0]["user"] = json!({}))?;
    let message = refusal(&anonymous, &[])?;
    assert_says(&message, "system:anonymous");
    assert_says(&message, "\n  list pods\n");

    let reader =
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    plane.grant("guest", reader).await?;
    let message = until("the role is in force", async || {
        Ok(Some(refusal(&plane.kubeconfig_of("guest"), &[])?).filter(|it| !it.contains("  list ")))
    })
    .await?;
    let listed: Vec<_> = message.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert_says(&message, "forbids");
    for permission in [
        "create pods/binding",
        "create pods/eviction",
        "patch pods/status",
        "patch persistentvolumes",
        "create events.events.k8s.io",
        "update leases.coordination.k8s.io named windlass in namespace kube-system",
    ] {
        assert!(listed.contains(&permission), "{permission} is not in:\n{message}");
    }
    Ok(())
}

#[tokio::test]
async fn only_pods_that_name_one_of_our_schedulers_are_touched() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let naming = |name: &str| pod(name, 1).spec(json!({"schedulerName": name}));
    let (longest, waiting) = (pod(&"l".repeat(253), 1), pod("waiting", 9));
    let for_us = [longest, waiting.clone()].map(|it| it.spec(json!({"schedulerName": "first"})));
    plane.create([node("n0", 8), naming("windlass"), naming("first"), naming("second")]).await?;
    plane.create(for_us).await?;
    let theirs = json!({"type": "example.com/Checked", "status": "True"});
    plane
        .patch_status(&waiting, json!({"conditions": [theirs], "nominatedNodeName": "n0"}))
        .await?;

    let names = ["--scheduler-name=first", "--scheduler-name=second"];
    let mut windlass = run_unprivileged(&plane, &names).await?;
    wait_events(&plane, "", "Scheduled", 3).await?;
    let notes = wait_events(&plane, "waiting", "FailedScheduling", 1).await?;
    assert!(windlass.terminate().await?.success());

    let waiting = plane.get(&waiting).await?;
    let refusal = condition(&waiting, "PodScheduled");
    assert_eq!(refusal["reason"], "Unschedulable");
    assert_eq!(notes, [refusal["message"].as_str().unwrap()]);
    assert_eq!(condition(&waiting, "example.com/Checked")["status"], "True");
    assert_eq!(waiting["status"]["nominatedNodeName"], Value::Null);
    let other = plane.pods("windlass").await?.remove(0);
    assert_eq!((other.node(), other.refusal()), (None, None));
    assert_eq!(windlass.warnings(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_cluster_on_this_machine_is_reached_without_the_proxy() -> Result<()> {
    let server = Scripted::start().await?;
    server.create([node("n0", 1), pod("p", 1)]).await?;
    let silent_proxy = TcpListener::bind("127.0.0.1:0")?;
    let mut command = Command::new(BINARY);
    command.env("HTTPS_PROXY", format!("http://{}", silent_proxy.local_addr()?));
    let _windlass =
        server.spawn(command.arg("run").arg("--kubeconfig").arg(server.kubeconfig()))?;
    server.wait_bound("p", 1).await.map(drop)
}
