//! The clusters that benchmarks start from. Each is created once, and every scheduler gets a copy.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;
use windlass_testbed::devices::*;
use windlass_testbed::objects::*;
use windlass_testbed::{ControlPlane, Options, until};

use super::everyday::{Stencils, TEAMS};
use super::{Args, usage};

pub struct Workload {
    name: &'static str,
    nodes: usize,
    pods: usize,
    /// The fewest writes that place a pod.
    pub writes_per_pod: usize,
    /// What belongs to no node or pod.
    common: fn() -> Vec<Object>,
    /// What the node with this index brings to the cluster.
    node: fn(usize) -> Vec<Object>,
    /// What the waiting pod with this index brings.
    pod: fn(usize) -> Vec<Object>,
}

pub const MIXED: Workload = Workload {
    name: "mixed",
    nodes: 5_000,
    pods: 10_000,
    writes_per_pod: 1,
    common: Vec::new,
    node: |index| vec![zoned_node(index)],
    pod: |index| vec![sized_pod(index, [0, 1, 2, 4])],
};

pub const SPREAD: Workload = Workload {
    name: "spread",
    pod: |index| {
        let app = format!("app-{}", index % 20);
        let pod = pod(&format!("pod-{index}"), 1)
            .request("cpu", 4)
            .request("memory", "16Gi")
            .label("app", &app);
        vec![
            pod.requires("podAntiAffinity", json!([app_term(&app, HOSTNAME)]))
                .spread(app_spread(&app, ZONE)),
        ]
    },
    ..MIXED
};

/// Each node has one GPU free, and each waiting pod needs more.
pub const BACKLOG: Workload = Workload {
    name: "backlog",
    node: |index| {
        let node = zoned_node(index);
        vec![
            pod(&format!("running-{index}"), 7)
                .request("cpu", 56)
                .request("memory", "448Gi")
                .on(node.name()),
            node,
        ]
    },
    pod: |index| vec![sized_pod(index, [2, 3, 4, 8])],
    ..MIXED
};

/// Each pod has a claim of its own for two large GPUs on one NUMA node.
pub const DEVICES: Workload = Workload {
    name: "devices",
    nodes: 1_000,
    pods: 3_000,
    // The claim's finalizer, its status, and the binding.
    writes_per_pod: 3,
    common: || vec![gpu_class()],
    node: |index| {
        let amounts = json!({GPU: null});
        let node = zoned_node(index)
            .with(json!({"status": {"capacity": amounts, "allocatable": amounts}}));
        vec![slice(node.name(), gpus(8)), node]
    },
    pod: |index| {
        let large =
            format!("device.capacity['{GPU_DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0");
        let wanted = merged(
            exactly(merged(some_gpus(2), json!({"selectors": [cel(&large)]}))),
            json!({"constraints": [{"matchAttribute": format!("{GPU_DRIVER}/numa")}]}),
        );
        let name = format!("pod-{index}");
        let pod = pod(&name, 0).request("cpu", 4).request("memory", "16Gi");
        vec![device_claim(&name, wanted), pod.claims(&name)]
    },
};

/// A cluster at Kubernetes' limits, in which a few pods wait.
pub const RESTART: Workload = Workload {
    name: "restart",
    nodes: 5_000,
    pods: 150_000,
    writes_per_pod: 1,
    common: || (0..TEAMS).map(|team| namespace(&format!("team-{team}"))).collect(),
    node: |index| vec![to_create(&EVERYDAY.node(index))],
    pod: |index| vec![to_create(&EVERYDAY.pod(index))],
};

static EVERYDAY: LazyLock<Stencils> =
    LazyLock::new(|| Stencils::new(serde_json::to_string).expect("values can be written"));

fn to_create(json: &str) -> Object {
    let object = Object::from(serde_json::from_str::<Value>(json).expect("a stencil is JSON"));
    object.with(json!({"metadata": {"uid": null, "resourceVersion": null}}))
}

fn zoned_node(index: usize) -> Object {
    node(&format!("node-{index}"), 8).label(ZONE, format!("zone-{}", index % 4))
}

/// One of 36 sizes. Neighbours differ, as they do when many users submit at once.
fn sized_pod(index: usize, gpus: [u32; 4]) -> Object {
    pod(&format!("pod-{index}"), gpus[index % 4])
        .request("cpu", [2, 8, 16][index % 3])
        .request("memory", ["8Gi", "32Gi", "128Gi"][index / 3 % 3])
}

/// A workload, stored as etcd's data.
pub struct Saved {
    name: &'static str,
    pub nodes: usize,
    pub pods: usize,
    folder: PathBuf,
    _temporary: TempDir,
}

impl Workload {
    pub async fn save(&self, args: &Args) -> Result<Saved> {
        let (nodes, pods) = (args.nodes.unwrap_or(self.nodes), args.pods.unwrap_or(self.pods));
        let temporary = tempfile::tempdir()?;
        let folder = args
            .data
            .as_deref()
            .unwrap_or(temporary.path())
            .join(format!("{}-{nodes}-{pods}", self.name));
        let saved = Saved { name: self.name, nodes, pods, folder, _temporary: temporary };
        if !saved.folder.exists() {
            eprintln!("Creating {saved}");
            let plane = ControlPlane::start().await?;
            plane.create((self.common)()).await?;
            plane
                .create_unordered(
                    (0..nodes).flat_map(self.node).chain((0..pods).flat_map(self.pod)),
                )
                .await?;
            let partial = saved.folder.with_extension(std::process::id().to_string());
            fs::create_dir_all(&partial)?;
            plane.save(&partial).await?;
            fs::rename(partial, &saved.folder)?;
        }
        Ok(saved)
    }
}

impl Saved {
    /// A fresh control plane with these objects, whose caches are full and which has gone quiet.
    pub async fn restore(&self) -> Result<ControlPlane> {
        let mut plane = ControlPlane::start_with(Options {
            restore: Some(self.folder.clone()),
            ..Options::default()
        })
        .await?;
        let is_quiet = async || {
            let load = usage::load(plane.api_server(), Duration::from_millis(500)).await?;
            Ok((load < 0.1).then_some(()))
        };
        until("kube-apiserver is idle", is_quiet).await?;
        Ok(plane)
    }
}

impl fmt::Display for Saved {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {} nodes, {} pods", self.name, self.nodes, self.pods)
    }
}
