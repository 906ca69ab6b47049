use super::Filter;
use super::case::{Case, DOMAINS, Dice};
use crate::support::*;

pub const LABEL_FILTERS: &[Filter] =
    &[("node selector", node_selector), ("node affinity", node_affinity)];
pub const TAINT_FILTERS: &[Filter] = &[("taints", taints), ("cordons", cordons)];
pub const OTHER_FILTERS: &[Filter] = &[("host ports", host_ports), ("scheduling gates", gates)];

fn node_selector(case: &mut Case) {
    case.label_nodes("model");
    case.subject(|dice, pod| pod.spec(json!({"nodeSelector": {"model": dice.pick(&DOMAINS)}})));
}

fn node_affinity(case: &mut Case) {
    case.label_nodes("model");
    case.each_node(|dice, node| node.label("generation", dice.pick(&["1", "2", "3", "new"])));
    let names = case.node_names();
    let expression =
        |dice: &mut Dice| match dice.pick(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": "model", "operator": operator, "values": dice.domains()})
            }
            operator @ ("Gt" | "Lt") => {
                json!({"key": "generation", "operator": operator, "values": ["2"]})
            }
            operator => json!({"key": "model", "operator": operator}),
        };
    let terms = case.dice.several(1..=2, |dice| {
        let mut term = json!({"matchExpressions": dice.several(0..=2, expression)});
        if dice.one_in(4) {
            let operator = dice.pick(&["In", "NotIn"]);
            term["matchFields"] = json!([{
                "key": "metadata.name",
                "operator": operator,
                "values": [dice.pick(&names)],
            }]);
        }
        term
    });
    case.subject(|_, pod| pod.requires("nodeAffinity", json!({"nodeSelectorTerms": terms})));
}

fn taints(case: &mut Case) {
    let (keys, values) = (["team", "spot"], ["", "x"]);
    case.each_node(|dice, node| {
        keys[..dice.roll(1..=2)].iter().fold(node, |node, key| {
            let effect = dice.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
            node.push("taints", json!({"key": key, "value": dice.pick(&values), "effect": effect}))
        })
    });
    let tolerations = case.dice.several(0..=3, |dice| {
        let effect = dice.pick(&["", "NoSchedule", "NoExecute"]);
        match dice.roll(0..=5) {
            0 => json!({"operator": "Exists", "effect": effect}),
            1 | 2 => json!({"key": dice.pick(&keys), "operator": "Exists", "effect": effect}),
            _ => json!({"key": dice.pick(&keys), "value": dice.pick(&values), "effect": effect}),
        }
    });
    case.subject(|_, pod| pod.spec(json!({"tolerations": tolerations})));
}

fn cordons(case: &mut Case) {
    case.each_node(|dice, node| node.spec(json!({"unschedulable": !dice.one_in(6)})));
    let key = case.dice.pick(&["node.kubernetes.io/unschedulable", "", "other"]);
    let effect = case.dice.pick(&["", "NoSchedule", "NoExecute"]);
    case.subject(|_, pod| {
        pod.push("tolerations", json!({"key": key, "operator": "Exists", "effect": effect}))
    });
}

fn host_ports(case: &mut Case) {
    let listen = |dice: &mut Dice, pod: Object| {
        let ports = json!([{
            "containerPort": 80,
            "hostPort": dice.pick(&[80, 80, 80, 80, 80, 80, 81, 0]),
            "protocol": dice.pick(&["TCP", "TCP", "TCP", "TCP", "TCP", "UDP"]),
            "hostIP": dice.pick(&["", "0.0.0.0", "127.0.0.1", "127.0.0.2"]),
        }]);
        let init = |policy: Option<&str>| {
            json!({
                "name": "port",
                "image": "port",
                "restartPolicy": policy,
                "ports": ports,
            })
        };
        match dice.roll(0..=7) {
            0 => pod.push("initContainers", init(None)),
            1 | 2 => pod.push("initContainers", init(Some("Always"))),
            _ => pod.container(json!({"ports": ports})),
        }
    };
    case.residents(1..=3, listen);
    case.subject(listen);
}

fn gates(case: &mut Case) {
    if case.dice.one_in(2) {
        case.subject(|_, pod| pod.push("schedulingGates", json!({"name": "example.com/gate"})));
    }
}
