//! A seeded cluster that a case adds its objects to.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::json;
use windlass_testbed::objects::*;

pub const ZONES: usize = 4;
pub const POOLS: usize = 6;
const NODES_PER_RACK: usize = 16;
const SERVICES_PER_NODE: usize = 12;

pub struct Sketch {
    pub nodes: usize,
    pub random: Rng,
    /// What is added to every node.
    pub node: fn(Object) -> Object,
    /// Whether services without GPUs run everywhere.
    pub has_services: bool,
    text: String,
    apps: usize,
}

/// Pods that are alike.
pub struct App {
    pub name: String,
    pub pods: Vec<Object>,
}

impl Sketch {
    pub fn drawn(nodes: usize, seed: u64, draw: fn(&mut Self)) -> String {
        let (random, text) = (Rng::with_seed(seed), String::new());
        let mut sketch = Self { nodes, random, node: |it| it, has_services: true, text, apps: 0 };
        draw(&mut sketch);
        for index in 0..nodes {
            let node = node(&node_name(index), 8)
                .label(ZONE, index / NODES_PER_RACK % ZONES)
                .label("rack", index / NODES_PER_RACK)
                .label("pool", index % POOLS);
            sketch.add([(sketch.node)(node)]);
        }
        let mut running = 0;
        while sketch.has_services && running < nodes * SERVICES_PER_NODE {
            for pod in sketch.app(1..=40, &[0]).pods {
                sketch.add([pod.on(&node_name(running % nodes))]);
                running += 1;
            }
        }
        sketch.text
    }

    pub fn add(&mut self, objects: impl IntoIterator<Item = Object>) {
        for object in objects {
            writeln!(self.text, "{object}").expect("a string grows");
        }
    }

    /// Of a random size, with one of these numbers of GPUs, and a controller.
    pub fn app(&mut self, pods: std::ops::RangeInclusive<usize>, gpus: &[u32]) -> App {
        self.apps += 1;
        let (name, gpus) = (format!("app{}", self.apps), gpus[self.random.usize(..gpus.len())]);
        let [cpu, memory] = [(); 2].map(|()| self.random.u32(1..=12) * (1 + 2 * gpus));
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name,
            "uid": name, "controller": true});
        let pods = (0..self.random.usize(pods)).map(|index| {
            pod(&format!("{name}-{index}"), gpus)
                .request("cpu", format!("{}m", 250 * cpu))
                .request("memory", format!("{}Gi", 2 * memory))
                .label("app", &name)
                .with(json!({"metadata": {"ownerReferences": [owner]}}))
        });
        App { pods: pods.collect(), name }
    }

    /// Apps of up to 16 small pods, until there are two pods for each node.
    pub fn waiting(&mut self, mut change: impl FnMut(&mut Self, &str, Object) -> Object) {
        let mut count = 0;
        while count < 2 * self.nodes {
            let App { name, pods } = self.app(1..=16, &[0, 1, 1, 2, 4]);
            count += pods.len();
            for pod in pods {
                let pod = change(self, &name, pod);
                self.add([pod]);
            }
        }
    }

    /// Gives every node running pods on this many of its GPUs.
    pub fn occupy(&mut self, gpus: u32, mut change: impl FnMut(&mut Self, Object) -> Object) {
        for index in 0..self.nodes {
            let mut left = gpus;
            while left > 0 {
                let size = [1, 1, 2, 4][self.random.usize(..4)].min(left);
                let started = jiff::Timestamp::from_second(self.random.i64(..).rem_euclid(86_400));
                let pod = self.app(1..=1, &[size]).pods.remove(0).on(&node_name(index));
                let pod = pod.with(json!({"status": {"startTime": started.ok()}}));
                let pod = change(self, pod);
                self.add([pod]);
                left -= size;
            }
        }
    }

    pub fn any_node(&mut self) -> String {
        node_name(self.random.usize(..self.nodes))
    }
}

pub fn node_name(index: usize) -> String {
    format!("node-{index}")
}

/// The same for an app's pods, and spread evenly over apps.
pub fn choice_of(app: &str, among: usize) -> usize {
    app.bytes().fold(0, |sum, byte| sum * 31 + usize::from(byte)) % among
}
