//! Cases in which there is room, and the work is to find it.

use serde_json::json;
use windlass_testbed::devices::*;
use windlass_testbed::objects::*;

use super::sketch::{App, POOLS, Sketch, ZONES, choice_of, node_name};
use crate::bench::mig;

pub fn apps(sketch: &mut Sketch) {
    sketch.waiting(|_, _, pod| pod);
}

pub fn own_sizes(sketch: &mut Sketch) {
    sketch.waiting(|sketch, _, pod| pod.request("memory", sketch.random.u64(1 << 30..64 << 30)));
}

pub fn selectors(sketch: &mut Sketch) {
    sketch.waiting(|_, app, pod| {
        let pools = [POOLS, 2].map(|among| choice_of(app, among).to_string());
        let required = nodes_labelled("pool", &[&pools[0], &pools[1]]);
        let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": required});
        pod.spec(json!({"affinity": {"nodeAffinity": affinity},
            "tolerations": [{"key": app, "operator": "Exists"}]}))
    });
}

pub fn ports(sketch: &mut Sketch) {
    sketch.waiting(|_, app, pod| {
        pod.container(json!({"ports": [{"containerPort": 80, "hostPort": 1 + choice_of(app, 50)}]}))
    });
}

pub fn anti_affinity(sketch: &mut Sketch) {
    sketch.waiting(|_, app, pod| pod.requires("podAntiAffinity", json!([app_term(app, HOSTNAME)])));
}

pub fn affinity(sketch: &mut Sketch) {
    sketch.waiting(|_, app, pod| match choice_of(app, 2) {
        0 => pod.requires("podAffinity", json!([app_term(app, ZONE)])),
        _ => pod.prefers(
            "podAffinity",
            json!([{"weight": 50, "podAffinityTerm": app_term(app, "rack")}]),
        ),
    });
}

pub fn spread(sketch: &mut Sketch) {
    sketch.waiting(|_, app, pod| {
        let soft =
            merged(app_spread(app, HOSTNAME), json!({"whenUnsatisfiable": "ScheduleAnyway"}));
        pod.spread(app_spread(app, ZONE)).spread(soft)
    });
}

fn mounting(sketch: &mut Sketch, mut storage: impl FnMut(&mut Sketch, &str) -> Vec<Object>) {
    sketch.add((0..sketch.nodes).map(|index| attach_limit(&node_name(index), 24)));
    sketch.waiting(|sketch, _, pod| {
        let name = pod.name().to_owned();
        let objects = storage(sketch, &name);
        sketch.add(objects);
        pod.mounts(&name)
    });
}

pub fn zonal_volumes(sketch: &mut Sketch) {
    mounting(sketch, |sketch, name| {
        vec![volume_on(name, ZONE, &sketch.random.usize(..ZONES).to_string()), bound_claim(name)]
    });
}

/// Half of the claims have their disks, and half are to find one.
pub fn local_volumes(sketch: &mut Sketch) {
    let local = json!({"storageClassName": "local"});
    sketch.add([late_binding_class("local", "kubernetes.io/no-provisioner")]);
    mounting(sketch, |sketch, name| {
        let claim = if sketch.random.bool() { bound_claim(name) } else { claim(name) };
        let disk = volume_on(name, HOSTNAME, &sketch.any_node());
        vec![disk.spec(local.clone()), claim.spec(local.clone())]
    });
}

/// A provisioner publishes what is left on each node.
pub fn storage_capacity(sketch: &mut Sketch) {
    let driver = cluster_object("storage.k8s.io/v1", "CSIDriver", CSI_DRIVER);
    sketch.add([driver.spec(json!({"storageCapacity": true}))]);
    sketch.add([late_binding_class("lvm", CSI_DRIVER)]);
    for node in (0..sketch.nodes).map(node_name) {
        let left = format!("{}Gi", sketch.random.u32(..4));
        sketch.add([object("storage.k8s.io/v1", "CSIStorageCapacity", &node).with(json!({
            "storageClassName": "lvm", "capacity": left,
            "nodeTopology": {"matchLabels": {HOSTNAME: node}},
        }))]);
    }
    mounting(sketch, |_, name| vec![claim(name).spec(json!({"storageClassName": "lvm"}))]);
}

/// Gangs of up to 16 pods, until they ask for this many GPUs for each node.
pub fn add_gangs(sketch: &mut Sketch, per_node: f64, change: impl Fn(&str, Object) -> Object) {
    let mut asked = 0;
    while (asked as f64) < per_node * sketch.nodes as f64 {
        let gpus = [1, 2, 4, 8][sketch.random.usize(..4)];
        let App { name, pods } = sketch.app(1..=16, &[gpus]);
        let size = pods.len();
        asked += size * gpus as usize;
        sketch.add(pods.into_iter().map(|pod| change(&name, pod.in_gang(&name, size))));
    }
}

pub fn gangs(sketch: &mut Sketch) {
    add_gangs(sketch, 6.0, |_, pod| pod);
}

pub fn topology(sketch: &mut Sketch) {
    add_gangs(sketch, 6.0, |gang, pod| match choice_of(gang, 3) {
        0 => pod.annotation("windlass.dev/topology-key", "rack"),
        1 => pod.annotation("windlass.dev/preferred-topology-key", "rack"),
        _ => pod,
    });
}

fn claiming(sketch: &mut Sketch, templates: usize) {
    sketch.node = |node| node.with(json!({"status": {"allocatable": {GPU: null}}}));
    sketch.add([gpu_class()]);
    sketch.waiting(|_, app, pod| {
        let none = json!({"resources": {"requests": {GPU: null}, "limits": {GPU: null}}});
        pod.container(none).claims_like(&format!("t{}", choice_of(app, templates)))
    });
}

pub fn devices(sketch: &mut Sketch) {
    sketch.add((0..sketch.nodes).map(|index| slice(&node_name(index), gpus(8))));
    sketch.add([1, 2, 4].into_iter().enumerate().map(|(index, count)| {
        let selectors = json!({"selectors": [cel("GPU.index < 8")]});
        let together = json!({"constraints": [{"matchAttribute": format!("{GPU_DRIVER}/numa")}]});
        let wanted = merged(exactly(merged(some_gpus(count), selectors)), together);
        claim_template(&format!("t{index}"), wanted)
    }));
    claiming(sketch, 3);
}

pub fn mig(sketch: &mut Sketch) {
    for node in (0..sketch.nodes).map(node_name) {
        sketch.add(mig::slices(&node, mig::MODELS[0].1));
    }
    let sizes = [1, 2, 3, 4, 7].into_iter().enumerate();
    sketch.add(sizes.map(|(index, slices)| mig::template(&format!("t{index}"), slices)));
    claiming(sketch, 5);
}
