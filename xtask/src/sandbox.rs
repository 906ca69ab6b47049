//! A cluster to try Windlass on, with no GPUs and no containers.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use windlass_testbed::{ControlPlane, Kubelets, Options, PodExt, Process};

use crate::cargo;

const EXAMPLE: &str = "examples/two-jobs.yaml";
const CONTROLLERS: &[&str] = &[
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "replicaset-controller",
    "resourceclaim-controller",
    "statefulset-controller",
];

pub async fn run() -> Result<()> {
    let binary = cargo::build("dev")?.join("windlass");
    eprintln!("Starting etcd, kube-apiserver, kube-controller-manager and Windlass on 127.0.0.1");
    let plane =
        ControlPlane::start_with(Options { controllers: CONTROLLERS, ..Options::default() })
            .await?;
    let _kubelets = Kubelets::start(&plane);
    let mut windlass =
        plane.spawn(Command::new(binary).arg("run").arg("--kubeconfig").arg(plane.kubeconfig()))?;
    let log = windlass.log_path().to_owned();

    let session = async {
        show_example(&plane).await?;
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
        println!("  export KUBECONFIG='{}'", plane.kubeconfig().display());
        println!("  export PATH=\"$PATH\":'{}'", plane.programs().display());
        println!("  kubectl get pods -o wide");
        println!("  tail -f '{}'", log.display());
        println!("\nDelete the job that runs (kubectl delete job NAME), and the other starts.");
        std::future::pending().await
    };
    tokio::select! {
        failure = session => failure,
        failure = watch_over(&mut windlass) => failure,
        interrupt = tokio::signal::ctrl_c() => Ok(interrupt?),
    }
}

async fn show_example(plane: &ControlPlane) -> Result<()> {
    cargo::run(plane.kubectl().args(["apply", "-f", EXAMPLE]).current_dir(cargo::workspace()))
        .with_context(|| format!("applying {EXAMPLE}"))?;
    let pods = plane
        .wait_pods("train-", "one job runs and the other is told why it waits", |pods| {
            let running = pods.iter().filter(|pod| pod.phase() == "Running").count();
            (running, pods.iter().filter_map(PodExt::refusal).count()) == (8, 8)
        })
        .await?;
    println!();
    pods.iter().for_each(|pod| println!("{}", pod.summary()));
    Ok(())
}

/// Returns only if the process ends.
async fn watch_over(process: &mut Process) -> Result<()> {
    loop {
        process.ensure_running()?;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
