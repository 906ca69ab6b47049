use super::Filter;
use super::case::{Case, Dice};
use crate::support::*;

pub const FILTERS: &[Filter] = &[
    ("requests", requests),
    ("pod count", pod_count),
    ("extended resources", extended_resources),
    ("init containers", |case| either_side(case, init_containers)),
    ("sidecars", |case| either_side(case, sidecars)),
    ("pod-level resources", |case| either_side(case, pod_level)),
    ("overhead", overhead),
    ("resizing", resizing),
];

fn cpu(amount: usize) -> Value {
    json!({"requests": {"cpu": amount.to_string()}})
}

/// Gives one CPU and `feature` to either the subject or a pod on each node, and most of the eight
/// CPUs to the other.
fn either_side(case: &mut Case, feature: impl Fn(&mut Dice, Object) -> Object) {
    let featured = |dice: &mut Dice, pod: Object| feature(dice, pod.request("cpu", 1));
    let plain = |dice: &mut Dice, pod: Object| pod.request("cpu", dice.roll(4..=6));
    if case.dice.one_in(2) {
        case.subject(featured);
        case.residents(1..=1, plain);
    } else {
        case.subject(plain);
        case.residents(1..=1, featured);
    }
}

fn requests(case: &mut Case) {
    let (resource, unit) = case.dice.pick(&[
        ("cpu", "00m"),
        ("memory", "Gi"),
        ("ephemeral-storage", "G"),
        ("hugepages-2Mi", "0Mi"),
    ]);
    case.each_node(|_, node| node.allocatable(resource, format!("8{unit}")));
    // Huge pages are refused without CPU or memory.
    let ask = |dice: &mut Dice, pod: Object| {
        pod.request("cpu", "1m").request(resource, format!("{}{unit}", dice.roll(2..=5)))
    };
    case.residents(1..=2, ask);
    case.subject(ask);
}

fn pod_count(case: &mut Case) {
    case.each_node(|dice, node| node.allocatable("pods", dice.roll(1..=2)));
    case.residents(1..=2, |_, pod| pod);
}

fn extended_resources(case: &mut Case) {
    let resource = case.dice.pick(&[GPU, "example.com/fpga"]);
    case.each_node(|dice, node| {
        if dice.one_in(4) { node } else { node.allocatable(resource, dice.pick(&[4, 8])) }
    });
    // A limit alone is also the request.
    let ask = |dice: &mut Dice, pod: Object| {
        let limits =
            dice.several(2..=2, |dice| json!({"limits": {resource: dice.roll(0..=3).to_string()}}));
        pod.container(json!({"resources": limits[0]})).push(
            "containers",
            json!({"name": "second", "image": "second", "resources": limits[1]}),
        )
    };
    case.residents(0..=2, ask);
    case.subject(ask);
}

fn init_containers(dice: &mut Dice, pod: Object) -> Object {
    (0..dice.roll(1..=2)).fold(pod, |pod, index| {
        pod.push(
            "initContainers",
            json!({"name": format!("i{index}"), "image": "i", "resources": cpu(dice.roll(1..=5))}),
        )
    })
}

/// Order matters: an init container runs beside the sidecars that were declared before it.
fn sidecars(dice: &mut Dice, pod: Object) -> Object {
    let sure_sidecar = dice.roll(0..=2);
    (0..3).fold(pod, |pod, index| {
        let (policy, amount) = if index == sure_sidecar || dice.one_in(4) {
            (Some("Always"), 1..=2)
        } else {
            (None, 0..=3)
        };
        let resources = cpu(dice.roll(amount));
        let container = json!({
            "name": format!("i{index}"),
            "image": "i",
            "restartPolicy": policy,
            "resources": resources,
        });
        pod.push("initContainers", container)
    })
}

fn pod_level(dice: &mut Dice, pod: Object) -> Object {
    let amount = dice.roll(1..=6);
    let resources =
        if dice.one_in(6) { json!({"requests": {"memory": "1Gi"}}) } else { cpu(amount) };
    pod.spec(json!({"resources": resources}))
}

/// The API server copies it from the pod's RuntimeClass.
fn overhead(case: &mut Case) {
    let class = case.own("runtime");
    let overhead = json!({
        "handler": "sandbox",
        "overhead": {"podFixed": {"cpu": case.dice.roll(1..=4).to_string()}},
    });
    case.add(cluster_object("node.k8s.io/v1", "RuntimeClass", &class).with(overhead));
    either_side(case, |dice, pod| {
        let pod = if dice.one_in(3) { pod.spec(json!({"resources": cpu(2)})) } else { pod };
        pod.spec(json!({"runtimeClassName": class}))
    });
}

fn resizing(case: &mut Case) {
    case.subject(|_, pod| pod.request("cpu", 4));
    case.residents(1..=1, |dice, pod| {
        let [desired, allocated, actual] = [(); 3].map(|()| dice.pick(&[2, 4, 4, 5]));
        let pending = dice.pick(&[None, Some("Deferred"), Some("Infeasible"), Some("Infeasible")]);
        let condition = pending
            .map(|reason| json!({"type": "PodResizePending", "status": "True", "reason": reason}));
        pod.request("cpu", desired).with(json!({"status": {
            "phase": "Running",
            "conditions": Vec::from_iter(condition),
            "containerStatuses": [{
                "name": "main", "image": "main", "imageID": "", "ready": true, "restartCount": 0,
                "allocatedResources": {"cpu": allocated.to_string()},
                "resources": cpu(actual),
            }],
        }}))
    });
}
