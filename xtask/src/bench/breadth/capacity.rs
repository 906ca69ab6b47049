//! Cases in which room is short, or is to be resized.

use serde_json::{Value, json};
use windlass_testbed::objects::*;

use super::placing::add_gangs;
use super::sketch::{Sketch, ZONES, choice_of};
use crate::bench::nodes::{node_group, own};

const NODES_PER_QUEUE: usize = 10;
const NODES_PER_SERVICE: usize = 25;

pub fn backlog(sketch: &mut Sketch) {
    sketch.occupy(8, |_, pod| pod);
    sketch.waiting(|_, _, pod| pod);
    add_gangs(sketch, 4.0, |_, pod| pod);
}

/// A fifth of the GPUs are wanted by urgent work. Some of the victims have budgets.
pub fn preemption(sketch: &mut Sketch) {
    let teams = sketch.nodes / NODES_PER_QUEUE;
    sketch.add((0..teams).step_by(2).map(|team| {
        object("policy/v1", "PodDisruptionBudget", &format!("team{team}")).spec(
            json!({"selector": {"matchLabels": {"team": team.to_string()}}, "maxUnavailable": 3}),
        )
    }));
    sketch.occupy(8, |sketch, pod| pod.label("team", sketch.random.usize(..teams)));
    sketch.add([priority_class("urgent", 100)]);
    add_gangs(sketch, 1.0, |_, pod| pod.in_class("urgent"));
    for _ in 0..sketch.nodes / 4 {
        let lone = sketch.app(1..=1, &[1, 2, 4]).pods.remove(0);
        sketch.add([lone.in_class("urgent")]);
    }
}

/// Half of the queues have borrowed everything, and the others want their share back.
pub fn reclaim(sketch: &mut Sketch) {
    let half = (sketch.nodes / NODES_PER_QUEUE).div_ceil(2);
    sketch.add((0..2 * half).map(|team| queue(&format!("q{team}"), 80, None)));
    sketch.add([queue("default", 0, None)]);
    sketch.occupy(8, |sketch, pod| pod.in_queue(&format!("q{}", sketch.random.usize(..half))));
    add_gangs(sketch, 2.0, |gang, pod| pod.in_queue(&format!("q{}", half + choice_of(gang, half))));
}

/// Whole nodes are wanted, and can be had only by moving pods.
pub fn moves(sketch: &mut Sketch) {
    sketch.occupy(3, |_, pod| pod.annotation("windlass.dev/movable", "true"));
    for _ in 0..sketch.nodes / 20 {
        let whole = sketch.app(1..=2, &[8]);
        let size = whole.pods.len();
        sketch.add(whole.pods.into_iter().map(|pod| pod.in_gang(&whole.name, size)));
    }
}

pub fn buying(sketch: &mut Sketch) {
    sketch.occupy(8, |_, pod| pod);
    for (zone, gpus) in (0..ZONES).flat_map(|zone| [1, 4, 8].map(|gpus| (zone, gpus))) {
        let group = node_group(&format!("z{zone}-g{gpus}"), gpus, 1.0 + 3.0 * f64::from(gpus));
        sketch.add([group.spec(json!({"template": {"labels": {ZONE: zone.to_string()}}}))]);
    }
    sketch.waiting(|_, _, pod| pod);
    add_gangs(sketch, 1.0, |_, pod| pod);
}

fn scenario(spec: Value) -> Object {
    own("Scenario", "case").spec(spec)
}

fn deployment(name: &str, replicas: usize, template: Object) -> Object {
    object("apps/v1", "Deployment", name).spec(json!({
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template.label("app", name).spec(json!({"restartPolicy": null})).template(),
    }))
}

fn target(name: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name})
}

/// Six hours in which nodes that are a quarter used are emptied and released.
pub fn consolidation(sketch: &mut Sketch) {
    sketch.has_services = false;
    sketch.node = |node| node.label("windlass.dev/node-group", "gpu");
    sketch.occupy(2, |sketch, pod| {
        let name = pod["metadata"]["labels"]["app"].as_str().unwrap_or_default().to_owned();
        let unbound = pod.clone().spec(json!({"nodeName": null}));
        let set = deployment(&name, 1, unbound).with(json!({"kind": "ReplicaSet"}));
        sketch.add([set.with(json!({"metadata": {"uid": name}}))]);
        pod
    });
    let group = node_group("gpu", 8, 25.0).spec(json!({"maxNodes": sketch.nodes}));
    sketch.add([group, scenario(json!({"duration": "6h"}))]);
}

/// Three days of services that follow the clock, under predictive scalers.
pub fn forecasting(sketch: &mut Sketch) {
    let rules = services(sketch, 1, |sketch, name| {
        let metric = json!({"metric": {"name": "load"},
            "target": {"type": "AverageValue", "averageValue": "8"}});
        sketch.add([object("windlass.dev/v1alpha1", "WorkloadScaler", name).spec(json!({
            "scaleTargetRef": target(name), "maxReplicas": 50,
            "metrics": [{"type": "External", "external": metric}],
        }))]);
        let demand = [(); 8].map(|()| sketch.random.u32(20..200));
        json!({"name": name,
            "traffic": {"demand": demand, "step": "3h", "smooth": true, "perReplica": 10,
                "metrics": {"load": "demand"}}})
    });
    sketch.add([scenario(json!({"duration": "3d", "workloads": rules}))]);
}

/// A day of services whose pods are resized in place.
pub fn sizing(sketch: &mut Sketch) {
    let rules = services(sketch, 0, |sketch, name| {
        sketch.add([object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", name).spec(
            json!({"targetRef": target(name), "updatePolicy": {"updateMode": "InPlaceOrRecreate"}}),
        )]);
        let load = [(); 8].map(|()| sketch.random.f64());
        json!({"name": name, "usage": {"full": {"cpu": 2, "memory": "3Gi"}, "load": load, "step": "3h"}})
    });
    sketch.add([scenario(json!({"duration": "1d", "workloads": rules}))]);
}

fn services(sketch: &mut Sketch, gpus: u32, add: fn(&mut Sketch, &str) -> Value) -> Vec<Value> {
    sketch.has_services = false;
    let count = sketch.nodes / NODES_PER_SERVICE;
    let service = |_| {
        let mut app = sketch.app(1..=1, &[gpus]);
        let template = app.pods.remove(0).with(json!({"metadata": {"ownerReferences": null}}));
        sketch.add([deployment(&app.name, 10, template)]);
        add(sketch, &app.name)
    };
    (0..count).map(service).collect()
}

pub fn one_to_explain(sketch: &mut Sketch) {
    sketch.occupy(7, |_, pod| pod);
    let asked = gang("asked", 16, 8).into_iter();
    sketch.add(asked.map(|pod| pod.annotation("windlass.dev/topology-key", "rack")));
}

pub fn kueue(sketch: &mut Sketch) {
    const API: &str = "kueue.x-k8s.io/v1beta1";
    sketch.add([cluster_object(API, "ResourceFlavor", "any")]);
    for team in 0..sketch.nodes / NODES_PER_QUEUE {
        let name = format!("team{team}");
        let flavors = json!([{"name": "any", "resources": [{"name": GPU, "nominalQuota": 80}]}]);
        let quota = json!({"cohort": format!("cohort{}", team / 10), "namespaceSelector": {},
            "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]});
        let local = object(API, "LocalQueue", &name).spec(json!({"clusterQueue": name}));
        sketch
            .add([cluster_object(API, "ClusterQueue", &name).spec(quota), local.namespace(&name)]);
    }
}
