//! Other projects' objects on a real API server. Their operators do not run, so the tests create
//! the pods that those would.

use std::process::Command;

use super::*;

const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
const JOBSET: &str = "jobset.x-k8s.io/v1alpha2";

/// A definition as Volcano's are: any fields, and here no status subresource.
async fn install_volcano(plane: &ControlPlane, kind: &str) -> Result<()> {
    plane.install_crd(VOLCANO, kind).await?;
    let name = format!("{}s.scheduling.volcano.sh", kind.to_lowercase());
    let crd = cluster_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name);
    let mut versions = plane.get(&crd).await?["spec"]["versions"].take();
    versions[0]["subresources"] = json!({});
    plane.patch(&crd, json!({"spec": {"versions": versions}})).await
}

async fn run_admitting(plane: &ControlPlane, system: &str) -> Result<Windlass> {
    let roles = RBAC.replace("rbac.yaml", "rbac-admit.yaml");
    assert!(plane.kubectl().args(["apply", "-f", &roles]).output()?.status.success());
    run_unprivileged(plane, &["--admit", system]).await
}

#[tokio::test]
async fn a_volcano_group_is_moved_to_inqueue_on_request_and_within_its_queues_limit() -> Result<()>
{
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    install_volcano(&plane, "PodGroup").await?;
    let group = |name: &str, gpus: u32| {
        object(VOLCANO, "PodGroup", name)
            .spec(json!({"minMember": 2, "queue": "default", "minResources": {GPU: gpus}}))
    };
    let (large, small) = (group("large", 6), group("small", 2));
    plane
        .create([node("n0", 8), queue("default", 2, Some(4)), large.clone(), small.clone()])
        .await?;
    let mut passive = run(&plane)?;
    settle(&plane).await?;
    passive.terminate().await?;
    assert_eq!(plane.get(&small).await?["status"], Value::Null);

    let _windlass = run_admitting(&plane, "volcano").await?;
    wait_object(&plane, &small, "it is admitted", |it| it["status"]["phase"] == "Inqueue").await?;
    plane
        .create(
            pods("small", 2, 1)
                .into_iter()
                .map(|it| it.annotation("scheduling.k8s.io/group-name", "small")),
        )
        .await?;
    plane.wait_bound("small-", 2).await?;
    assert_eq!(plane.get(&large).await?["status"], Value::Null);
    Ok(())
}

#[tokio::test]
async fn a_suspended_kueue_job_is_resumed_once_if_its_queue_could_run_it() -> Result<()> {
    let plane = ControlPlane::start_with(Options {
        controllers: &["job-controller"],
        ..Default::default()
    })
    .await?;
    install_crds(&plane).await?;
    let _kubelets = Kubelets::start(&plane);
    let suspended = |name: &str| job(name, 2, pod("", 1)).spec(json!({"suspend": true}));
    let [first, second] =
        ["first", "second"].map(|name| suspended(name).label("kueue.x-k8s.io/queue-name", "main"));
    let second = second.spec(json!({"parallelism": 3, "completions": 3}));
    let team = queue("team", 2, Some(2)).spec(json!({"aliases": ["default/main"]}));
    plane
        .create([node("n0", 8), team.clone(), second.clone(), suspended("paused"), first.clone()])
        .await?;
    let _windlass = run_admitting(&plane, "kueue").await?;
    plane.wait_bound("first-", 2).await?;
    assert_eq!(plane.get(&second).await?["spec"]["suspend"], true);

    plane.patch(&first, json!({"spec": {"suspend": true}})).await?;
    plane.patch(&team, json!({"spec": {"resources": {GPU: {"limit": 3}}}})).await?;
    plane.wait_bound("second-", 3).await?;
    for job in [first, suspended("paused")] {
        assert_eq!(plane.get(&job).await?["spec"]["suspend"], true);
    }
    Ok(())
}

#[tokio::test]
async fn sparks_executors_come_and_go_once_its_task_groups_have_been_whole() -> Result<()> {
    let server = Scripted::start().await?;
    let member = |pod: Object, role: &str| {
        pod.label("applicationId", "app").annotation("yunikorn.apache.org/task-group-name", role)
    };
    let group =
        |name: &str, size: u32| json!({"name": name, "minMember": size, "minResource": {GPU: 1}});
    let groups = json!([group("driver", 1), group("executor", 2)]);
    let driver =
        member(pod("driver", 1), "driver").annotation("yunikorn.apache.org/task-groups", groups);
    server.create([node("n0", 3), driver]).await?;
    let _windlass = run(&server)?;
    server.wait_bound("driver", 1).await?;
    let executors: Vec<_> =
        pods("executor", 2, 1).into_iter().map(|it| member(it, "executor")).collect();
    for executor in &executors {
        server.create([executor.clone()]).await?;
        server.wait_bound(executor.name(), 1).await?;
    }
    settle(&server).await?;
    for executor in &executors {
        server.delete_now(executor).await?;
    }
    server.create([pod("new-other", 1), member(pod("new-executor", 1), "executor")]).await?;
    server.wait_bound("new-", 2).await.map(drop)
}

fn of_jobset(role: &str, count: usize) -> impl Iterator<Item = Object> {
    pods(role, count, 1).into_iter().map(move |pod| {
        pod.label("jobset.sigs.k8s.io/jobset-name", "set")
            .label("jobset.sigs.k8s.io/replicatedjob-name", role)
    })
}

fn jobset() -> Object {
    let role = |name: &str, pods| json!({"name": name, "template": {"spec": job("", pods, pod("", 1))["spec"]}});
    object(JOBSET, "JobSet", "set").spec(json!({
        "startupPolicy": {"startupPolicyOrder": "InOrder"},
        "replicatedJobs": [role("driver", 1), role("worker", 2)],
    }))
}

#[tokio::test]
async fn a_jobsets_later_pods_find_their_room_held_even_after_a_restart() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.install_crd(JOBSET, "JobSet").await?;
    plane.create([node("n0", 4), jobset()].into_iter().chain(of_jobset("driver", 1))).await?;
    let mut first = run(&plane)?;
    plane.wait_bound("driver-", 1).await?;
    first.terminate().await?;
    plane.create(pods("other", 2, 1)).await?;
    let _second = run_unprivileged(&plane, &[]).await?;
    plane.wait_bound("other-", 1).await?;
    plane.wait_refused("other-", 1).await?;
    plane.create(of_jobset("worker", 2)).await?;
    plane.wait_bound("worker-", 2).await?;
    Ok(())
}

#[tokio::test]
async fn kinds_that_may_not_be_read_stop_neither_run_nor_plan() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.install_crd(JOBSET, "JobSet").await?;
    plane.install_crd(VOLCANO, "PodGroup").await?;
    let member = pod("member", 1).annotation("scheduling.k8s.io/group-name", "g");
    plane.create([node("n0", 1), jobset(), object(VOLCANO, "PodGroup", "g"), member]).await?;
    plane.create(of_jobset("driver", 1)).await?;
    let kubeconfig = least_privilege(&plane).await?;
    let binding = cluster_object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "windlass-declarations",
    );
    plane.delete(&binding).await?;
    until("plan warns", async || {
        let output =
            Command::new(BINARY).arg("plan").arg("--kubeconfig").arg(&kubeconfig).output()?;
        assert!(output.status.success());
        Ok(String::from_utf8(output.stderr)?.contains("not allowed to read jobsets").then_some(()))
    })
    .await?;

    let windlass = Windlass::run_with(BINARY, &plane, &kubeconfig, &[])?;
    plane.wait_bound("driver-", 1).await?;
    assert!(plane.wait_refused("member", 1).await?[0].contains("not readable by Windlass"));
    assert_eq!(windlass.log().matches("not allowed to read jobsets").count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_kind_whose_list_fails_holds_up_only_its_own_pods() -> Result<()> {
    let server = Scripted::start().await?;
    server.install_crd(JOBSET, "JobSet").await?;
    server.create([node("n0", 2), jobset()].into_iter().chain(of_jobset("driver", 1))).await?;
    server.inject(Fault::Refuse(500), usize::MAX, |it| {
        it.api_version == JOBSET && it.is("list", "jobsets")
    });
    let _windlass = run(&server)?;
    settle(&server).await?;
    server.wait_requests(1, |it| it.is("get", "jobsets")).await?;
    settle(&server).await?;
    assert!(server.bound("driver-").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn what_import_reads_from_a_cluster_is_accepted_by_it() -> Result<()> {
    const KUEUE: &str = "kueue.x-k8s.io/v1beta1";
    let plane = ControlPlane::start().await?;
    install_crds(&plane).await?;
    let import = |paths: &[&str]| {
        Command::new(BINARY)
            .arg("import")
            .arg("--kubeconfig")
            .arg(plane.kubeconfig())
            .args(paths)
            .output()
    };
    assert_eq!(import(&[])?.status.code(), Some(2));

    plane.install_crd(KUEUE, "ClusterQueue").await?;
    let selector = json!({"matchLabels": {"team": "live"}});
    plane
        .create([
            namespace("ours").label("team", "live"),
            object(KUEUE, "ClusterQueue", "live").spec(json!({"namespaceSelector": selector})),
        ])
        .await?;
    let files = ["kueue", "volcano", "kai"].map(|name| format!("tests/cli/import/{name}.yaml"));
    for paths in [&[][..], &files.each_ref().map(String::as_str)] {
        let printed = plane.folder().join("queues.yaml");
        std::fs::write(&printed, import(paths)?.stdout)?;
        let applied =
            plane.kubectl().args(["apply", "--validate=strict", "-f"]).arg(printed).output()?;
        assert!(applied.status.success(), "{}", String::from_utf8_lossy(&applied.stderr));
    }
    assert_eq!(
        plane.get(&queue("live", 0, None)).await?["spec"]["allowedNamespaces"],
        json!(["ours"])
    );
    assert_eq!(plane.get(&queue("team", 0, None)).await?["spec"]["resources"][GPU]["quota"], "1.5");
    Ok(())
}
