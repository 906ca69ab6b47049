//! The time from a gang's last pod to the provider call that buys its nodes.

use std::collections::HashMap;
use std::env;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{sleep, timeout};
use windlass_testbed::machines::*;
use windlass_testbed::objects::*;
use windlass_testbed::{ControlPlane, until};

use super::contender::Contender;
use super::{Args, print_heading, usage};

const GROUPS: usize = 50;
const GANGS: usize = 40;
/// In nodes, all in one rack.
const GANG_SIZE: usize = 4;
const BETWEEN_GANGS: Duration = Duration::from_millis(250);
const IDLE_PERIOD: Duration = Duration::from_secs(10);
const STALLED: Duration = Duration::from_secs(60);

pub async fn run(args: &Args) -> Result<()> {
    let per_group = args.nodes.unwrap_or(1000) / GROUPS;
    let plane = ControlPlane::start().await?;
    plane.install_own_crds(env::current_exe()?.with_file_name("windlass"))?;
    Machines::install(&plane, CLUSTER_API).await?;
    plane.create_unordered((0..GROUPS).flat_map(|index| full_group(index, per_group))).await?;
    let process = Contender::Windlass.start(&plane, args)?;
    until("every group has counted its nodes", async || {
        let groups = plane.get_path("/apis/windlass.dev/v1alpha1/nodegroups").await?;
        let mut groups = groups["items"].as_array().into_iter().flatten();
        Ok(groups.all(|group| group["status"]["ready"] == per_group).then_some(()))
    })
    .await?;
    let idle = usage::load(&process, IDLE_PERIOD).await? * 100.0;
    let waits = time_gangs(&plane, per_group).await.with_context(|| process.log_tail(10))?;
    print_heading(
        &format!(
            "{GANGS} gangs of {GANG_SIZE} nodes, on {} full nodes in {GROUPS} groups",
            per_group * GROUPS
        ),
        &["Median ms", "Slowest ms", "Idle CPU %", "Peak MiB"],
    );
    let [median, slowest] = [GANGS / 2, GANGS - 1].map(|rank| waits[rank].as_millis());
    println!("| {median} | {slowest} | {idle:.1} | {} |", usage::peak_mib(process.id())?);
    Ok(())
}

/// A group in a rack and at a price of its own, with a pod on every GPU.
fn full_group(index: usize, size: usize) -> Vec<Object> {
    let name = format!("group-{index}");
    let racked = |node_name: &str| node(node_name, 8).label("rack", &name);
    let mut objects = vec![
        machine_deployment(&name, &racked("")).spec(json!({"replicas": size})),
        node_group(&name, (size + 2 * GANG_SIZE) as u32).spec(json!({"hourlyPrice": 30 + index})),
    ];
    for node_name in (0..size).map(|serial| format!("{name}-{serial}")) {
        let machine = object(CLUSTER_API, "Machine", &node_name).label(DEPLOYMENT, &name);
        objects.push(machine.with(json!({"status": {"nodeRef": {"name": node_name}}})));
        objects.extend([racked(&node_name), pod(&node_name, 8).on(&node_name)]);
    }
    objects
}

/// No machine ever boots, so earlier gangs keep waiting. Each time runs from before the last pod is
/// created until a watch shows the larger size. Sorted.
async fn time_gangs(plane: &ControlPlane, per_group: usize) -> Result<Vec<Duration>> {
    let kind = GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", "MachineDeployment");
    let api = Api::<DynamicObject>::all_with(plane.client(), &ApiResource::from_gvk(&kind));
    let mut changes = pin!(watcher(api, watcher::Config::default()).applied_objects());
    let mut sizes = HashMap::new();
    let mut until_total = async |total: usize| -> Result<()> {
        while sizes.values().sum::<u64>() != total as u64 {
            let next =
                timeout(STALLED, changes.try_next()).await.context("nothing was bought")??;
            let deployment = next.context("the watch has ended")?;
            let size = deployment.data["spec"]["replicas"].as_u64().unwrap_or(0);
            sizes.insert(deployment.name_any(), size);
        }
        Ok(())
    };
    until_total(per_group * GROUPS).await?;
    let mut waits = Vec::new();
    for index in 1..=GANGS {
        let members = gang(&format!("gang-{index}"), GANG_SIZE, 8).into_iter();
        let mut members = members.map(|pod| pod.annotation("windlass.dev/topology-key", "rack"));
        plane.create(members.by_ref().take(GANG_SIZE - 1)).await?;
        sleep(BETWEEN_GANGS).await;
        let start = Instant::now();
        plane.create(members).await?;
        until_total(per_group * GROUPS + index * GANG_SIZE).await?;
        waits.push(start.elapsed());
    }
    waits.sort();
    Ok(waits)
}
