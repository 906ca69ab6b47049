//! The chart on a real API server. No kubelet runs its pods, so the tests run their arguments.

use std::collections::BTreeSet;

use super::*;

const CHART: &str = "deploy/helm/windlass";
const NAMESPACE: &str = "gpu-ops";
/// Of the release `team`.
const NAME: &str = "team-windlass";

fn helm(args: &[&str]) -> Result<Command> {
    let mut command = Command::new(install::program("helm")?);
    command.current_dir(ROOT).args(args).args(["--namespace", NAMESPACE]);
    Ok(command)
}

fn render(values: &str) -> Result<Vec<Object>> {
    let text = stdout(&mut helm(&["template", "team", CHART, "--set", values])?)?;
    Ok(serde_saphyr::from_multiple::<Value>(&text)?.into_iter().map(Object::from).collect())
}

async fn install(plane: &ControlPlane, values: &str) -> Result<()> {
    let mut command =
        helm(&["upgrade", "--install", "--create-namespace", "team", CHART, "--set", values])?;
    stdout(
        command.arg("--kubeconfig").arg(plane.kubeconfig()).env("HELM_CACHE_HOME", plane.folder()),
    )?;
    plane.wait_allowed(&user(NAME), json!({"verb": "list", "resource": "pods"})).await
}

fn user(account: &str) -> String {
    format!("system:serviceaccount:{NAMESPACE}:{account}")
}

fn installed(api_version: &str, kind: &str, name: &str) -> Object {
    object(api_version, kind, name).namespace(NAMESPACE)
}

/// A kubeconfig with a token such as the kubelet would mount.
fn sign_in(plane: &ControlPlane, account: &str, options: &[&str]) -> Result<PathBuf> {
    let token =
        stdout(plane.kubectl().args(["create", "token", account, "-n", NAMESPACE]).args(options))?;
    edited_kubeconfig(plane, account, |config| {
        config["users"][0]["user"]["token"] = token.trim().into()
    })
}

/// The command of a workload's container, as its account and on free ports of loopback.
fn command_of(plane: &ControlPlane, workload: &Value) -> Result<Command> {
    let pod = &workload["spec"]["template"]["spec"];
    let args: Vec<String> = serde_json::from_value(pod["containers"][0]["args"].clone())?;
    let mut command = Command::new(BINARY);
    command.args(args.iter().map(|arg| match arg.split_once("-address=") {
        Some((flag, _)) => format!("{flag}-address=127.0.0.1:0"),
        None => arg.clone(),
    }));
    command.arg("--kubeconfig").arg(sign_in(
        plane,
        pod["serviceAccountName"].as_str().unwrap(),
        &[],
    )?);
    Ok(command)
}

/// Runs the installed Deployment's container, once the authorizer has heard of all its roles.
async fn start(plane: &ControlPlane) -> Result<Process> {
    let deployment = plane.get(&installed("apps/v1", "Deployment", NAME)).await?;
    until("it starts", async || {
        let mut process = plane.spawn(&mut command_of(plane, &deployment)?)?;
        until("it has checked its permissions", async || {
            Ok((process.log().contains("connected to") || process.exit_status()?.is_some())
                .then_some(()))
        })
        .await?;
        anyhow::ensure!(
            process.exit_status()?.is_none() || process.log().contains("forbids"),
            "{}",
            process.log()
        );
        Ok(process.exit_status()?.is_none().then_some(process))
    })
    .await
}

/// Each grant as `run` names a missing permission.
fn grants<'a>(roles: impl IntoIterator<Item = &'a Object>) -> BTreeSet<String> {
    let each = |list: &Value| -> Vec<String> { serde_json::from_value(list.clone()).unwrap() };
    let mut grants = BTreeSet::new();
    for rule in roles.into_iter().flat_map(|role| role["rules"].as_array().into_iter().flatten()) {
        for (group, resource) in each(&rule["apiGroups"])
            .iter()
            .flat_map(|group| each(&rule["resources"]).into_iter().map(move |it| (group, it)))
        {
            let (plural, subresource) =
                resource.split_at(resource.find('/').unwrap_or(resource.len()));
            let qualified = format!("{plural}.{group}");
            let qualified = qualified.trim_end_matches('.');
            grants.extend(
                each(&rule["verbs"]).iter().map(|verb| format!("{verb} {qualified}{subresource}")),
            );
        }
    }
    grants
}

#[tokio::test]
async fn it_goes_from_a_dry_run_to_scheduling_and_leaves_no_mark_behind() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let theirs = json!({"key": "example.com/theirs", "effect": "PreferNoSchedule"});
    let n0 = node("n0", 8).label("pool", "h100").annotation("example.com/note", "kept");
    plane
        .create(gang("train", 2, 4).into_iter().chain([n0.clone().push("taints", theirs.clone())]))
        .await?;

    install(&plane, "dryRun=true").await?;
    start(&plane).await?.wait_for_log("would bind default/train-1 to n0").await?;
    install(&plane, "dryRun=false").await?;
    let mut running = start(&plane).await?;
    plane.wait_bound("train-", 2).await?;
    let lease = [format!("--lease-name={NAME}"), "--lease-seconds=3".into()];
    let refusal = windlass(plane.kubeconfig(), &["cleanup", &lease[0], &lease[1]]).unwrap_err();
    assert!(refusal.to_string().contains("stop it first"), "{refusal}");
    assert!(running.terminate().await?.success());

    let marks =
        json!({"windlass.dev/reclaim-risk": "true", "quarantine.windlass.dev/gpu-0": "a/b/gpu-0"});
    let leaving =
        json!({"key": "windlass.dev/leaving", "value": "unneeded", "effect": "NoSchedule"});
    plane
        .patch(
            &n0,
            json!({"metadata": {"annotations": marks}, "spec": {"taints": [leaving, theirs]}}),
        )
        .await?;
    let group = json!({"maxNodes": 4, "hourlyPrice": "55.04", "selector": {"matchLabels": {"pool": "h100"}}});
    plane
        .create([cluster_object("windlass.dev/v1alpha1", "NodeGroup", "h100").spec(group)])
        .await?;
    let foreseen = windlass(plane.kubeconfig(), &["cleanup", "--dry-run"])?;
    assert!(foreseen.contains("Would remove our annotations from 2 pods"), "{foreseen}");

    let mut uninstall =
        plane.spawn(helm(&["uninstall", "team"])?.arg("--kubeconfig").arg(plane.kubeconfig()))?;
    let hook = installed("batch/v1", "Job", &format!("{NAME}-cleanup"));
    let job = until("the hook is there", async || Ok(plane.get(&hook).await.ok())).await?;
    let lease = json!({"verb": "create", "group": "coordination.k8s.io", "resource": "leases", "namespace": "kube-system"});
    for needed in [lease, json!({"verb": "patch", "resource": "nodes"})] {
        plane.wait_allowed(&user(hook.name()), needed).await?;
    }
    let report: Value = serde_json::from_str(&stdout(command_of(&plane, &job)?.arg("-ojson"))?)?;
    assert_eq!(
        report["billed"],
        json!([{"nodeGroup": "h100", "machines": 1, "hourlyCost": 55.04, "nodes": ["n0"]}])
    );
    let (n0, member) = (plane.get(&n0).await?, plane.get(&pod("train-0", 0)).await?);
    assert_eq!(n0["metadata"]["annotations"], json!({"example.com/note": "kept"}));
    assert_eq!(n0["spec"]["taints"], json!([theirs]));
    assert_eq!(member["metadata"]["annotations"], json!({MIN_COUNT: "2"}));

    let now = &job["metadata"]["creationTimestamp"];
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|it| json!({"type": it, "status": "True"}));
    plane.patch_status(&hook, json!({"conditions": conditions, "succeeded": 1, "startTime": now, "completionTime": now})).await?;
    assert!(uninstall.wait_for_exit().await?.success(), "{}", uninstall.log());
    let left = stdout(plane.kubectl().args([
        "get",
        "clusterroles,roles,serviceaccounts,nodegroups",
        "-A",
        "-oname",
    ]))?;
    assert!(!left.contains(NAME) && left.contains("/h100"), "{left}");
    Ok(())
}

#[tokio::test]
async fn each_switch_grants_what_run_asks_for_and_all_of_it_is_valid() -> Result<()> {
    let options = Options { users: &["guest"], dra_gates: true, ..Default::default() };
    let plane = ControlPlane::start_with(options).await?;
    install_crds(&plane).await?;
    for on in [&["scheduler"][..], &["scheduler", "nodes"], &["replicas"], &["sizing"]] {
        let switches = ["scheduler", "nodes", "replicas", "sizing"]
            .map(|it| format!("controllers.{it}={}", on.contains(&it)));
        let objects = render(&format!("cleanup=false,{}", switches.join(",")))?;
        let roles = || objects.iter().filter(|it| it["kind"] == "ClusterRole");
        let optional =
            on.iter().map(|it| format!("{NAME}-{}", it.replace("scheduler", "declarations")));
        let names: BTreeSet<_> = roles().map(|role| role.name().to_owned()).collect();
        assert_eq!(names, optional.chain([NAME.into()]).collect());

        let args = ["run", "--leader-elect=false", "--controllers", &on.join(",")];
        let refusal = windlass(&plane.kubeconfig_of("guest"), &args).unwrap_err().to_string();
        let asked: BTreeSet<_> =
            refusal.lines().filter_map(|line| line.strip_prefix("  ")).map(String::from).collect();
        let mut granted = grants(roles().filter(|role| role.name() == NAME));
        // This server lacks the native groups, so nothing is asked about them.
        granted.retain(|grant| !grant.contains(".scheduling.k8s.io"));
        assert_eq!(granted, asked, "{on:?}");
    }

    let everything = "cloud=gce,nodeAgent.enabled=true,webhook.enabled=true,admit={kueue},\
                      monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboard=true";
    let reads = grants(&render(&format!("{everything},dryRun=true"))?);
    assert!(
        reads.iter().all(|it| ["get ", "list ", "watch "].iter().any(|verb| it.starts_with(verb))),
        "{reads:?}"
    );
    let objects = render(everything)?;
    assert!(
        !grants(&objects).iter().any(|grant| grant.contains(" secrets") || grant.ends_with('*'))
    );
    for (group, kind) in [
        ("monitoring.coreos.com", "PodMonitor"),
        ("monitoring.coreos.com", "PrometheusRule"),
        ("cert-manager.io", "Issuer"),
        ("cert-manager.io", "Certificate"),
    ] {
        plane.install_crd(&format!("{group}/v1"), kind).await?;
    }
    let restricted = namespace(NAMESPACE).label("pod-security.kubernetes.io/enforce", "restricted");
    plane.create([restricted]).await?;
    let pods = objects.iter().filter(|it| it["kind"] == "Deployment" || it["kind"] == "Job");
    let pods: Vec<_> = pods
        .map(|it| installed("v1", "Pod", it.name()).spec(it["spec"]["template"]["spec"].clone()))
        .collect();
    validate(&plane, &[objects, pods].concat())?;
    validate(&plane, &render("webhook.enabled=true,webhook.certManager=true")?)?;
    for mistake in ["controllers.scheduler=false", "nodeAgent.enabled=true", "dryrun=true"] {
        assert!(render(mistake).is_err(), "{mistake}");
    }
    Ok(())
}

#[tokio::test]
async fn the_node_agent_may_only_announce_a_reclaim_of_its_own_node() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let account = format!("{NAME}-node-agent");
    let own =
        pod("agent", 0).namespace(NAMESPACE).on("n0").spec(json!({"serviceAccountName": account}));
    let noted = node("n0", 8).annotation("example.com/note", "kept");
    plane.create([namespace(NAMESPACE), noted, node("n1", 8), own]).await?;
    install(&plane, "cloud=aws,nodeAgent.enabled=true").await?;
    let annotating = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let notice = annotating("windlass.dev/reclaim-at", json!("2030-01-01T00:00:00Z"));
    let patch = |kubeconfig: &Path, node: &str, patch: &Value| {
        let mut kubectl = plane.kubectl();
        kubectl.arg("--kubeconfig").arg(kubeconfig).args(["patch", "node", node, "--type=merge"]);
        stdout(kubectl.arg(format!("--patch={patch}"))).map_err(|refusal| refusal.to_string())
    };

    let unbound = sign_in(&plane, &account, &[])?;
    until("the policy is in force", async || {
        Ok(patch(&unbound, "n1", &notice).err().filter(|it| it.contains("only the node that")))
    })
    .await?;
    let agent =
        sign_in(&plane, &account, &["--bound-object-kind=Pod", "--bound-object-name=agent"])?;
    assert!(patch(&agent, "n1", &notice).unwrap_err().contains("only the node that"));
    for allowed in [
        notice,
        annotating("windlass.dev/reclaim-risk", json!("true")),
        annotating("windlass.dev/reclaim-at", Value::Null),
    ] {
        patch(&agent, "n0", &allowed).unwrap();
    }
    for forbidden in [
        json!({"spec": {"unschedulable": true}}),
        json!({"metadata": {"labels": {"pool": "other"}}}),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        annotating("example.com/new", json!("1")),
        annotating("example.com/note", json!("changed")),
        annotating("example.com/note", Value::Null),
    ] {
        assert!(
            patch(&agent, "n0", &forbidden).unwrap_err().contains("only the annotations"),
            "{forbidden}"
        );
    }
    patch(plane.kubeconfig(), "n1", &json!({"spec": {"unschedulable": true}})).unwrap();
    Ok(())
}

#[test]
fn every_webhook_in_the_chart_fails_open() -> Result<()> {
    let objects = render("webhook.enabled=true,cloud=gce,nodeAgent.enabled=true")?;
    let webhooks = objects.iter().filter_map(|it| it["webhooks"].as_array()).flatten();
    assert_eq!(Vec::from_iter(webhooks.map(|it| &it["failurePolicy"])), ["Ignore"]);
    Ok(())
}
