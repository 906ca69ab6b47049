//! Cases for dynamic resource allocation.

mod draft;

use windlass_testbed::devices::*;

use super::Suite;
use super::case::{DOMAINS, Dice};
use crate::support::*;
use draft::{Claim, DEVICES_PER_NODE, Draft};

pub const SUITE: Suite<Draft> = Suite {
    groups: &[
        &[
            ("counts", counts),
            ("all", all),
            ("prioritized lists", prioritized_lists),
            ("admin access", admin_access),
            ("distinctAttribute", distinct_attribute),
            ("extended resources", extended_resources),
        ],
        &[("attributes", attributes), ("quantities", quantities), ("versions", versions)],
        &[("busy devices", busy), ("partitions", partitions), ("consumable capacity", shares)],
        &[("matchAttribute", match_attribute)],
        &[("taints", taints), ("tolerations", tolerations), ("taint rules", taint_rules)],
        &[
            ("per-device nodes", per_device_nodes),
            ("stale generations", stale_generations),
            ("shared claims", shared_claims),
        ],
    ],
    // docs/testing.md says what kube-scheduler gets wrong in these.
    apart: &[
        ["partitions", "matchAttribute"],
        ["partitions", "distinctAttribute"],
        ["partitions", "taints"],
        ["partitions", "tolerations"],
        ["partitions", "taint rules"],
        ["partitions", "admin access"],
        ["consumable capacity", "all"],
        ["consumable capacity", "admin access"],
        ["consumable capacity", "extended resources"],
    ],
    cases_per_filter: 10,
    combined_cases: 80,
    start: Draft::new,
    finish: Draft::finish,
    dra_gates: true,
};

/// Slices are taken in order, so a scheduler that has used a new one knows all the others. It has
/// to be past its first list by then, which is what the first pod shows.
pub async fn wait_until_known(cluster: &Cluster) -> Result<()> {
    cluster.create([node("last", 0)]).await?;
    settle(cluster).await?;
    let claim = device_claim("last", exactly(some_gpus(1)));
    cluster.create([gpu_class(), slice("last", gpus(1)), claim]).await?;
    // kube-scheduler can miss the event that should retry a pod, so each try is a new pod.
    let mut tries = 0;
    until("the last slice is used", async || {
        tries += 1;
        let probe = pod(&format!("last-{tries}"), 0).claims("last");
        cluster.create([probe.clone()]).await?;
        let judged = async || {
            let stored = cluster.get(&probe).await?;
            Ok(stored["status"].get("conditions").map(|_| stored["spec"].get("nodeName").is_some()))
        };
        Ok(until("the pod is judged", judged).await?.then_some(()))
    })
    .await
}

/// Up to three requests, in one claim or two, compete for the same devices.
fn counts(draft: &mut Draft) {
    let asked = draft.claims[0].requests.remove(0).remove(0);
    for index in 0..draft.case.dice.roll(1..=3) {
        if index == 1 && draft.case.dice.one_in(2) {
            draft.claims.push(Claim::default());
        }
        let request =
            merged(asked.clone(), json!({"count": draft.case.dice.pick(&[1, 1, 2, 3, 4])}));
        let last = draft.claims.len() - 1;
        draft.claims[last].requests.push(vec![request]);
    }
}

/// It needs at least one device, and every device that matches.
fn all(draft: &mut Draft) {
    draft.each_request(|_| json!({"allocationMode": "All", "count": null}));
    draft.each_device(|dice| json!({"attributes": {"wanted": {"bool": dice.one_in(3)}}}));
    draft.select(&["$A.wanted"]);
    if draft.case.dice.one_in(2) {
        let other = json!({"count": draft.case.dice.roll(2..=4)});
        let place = draft.case.dice.roll(0..=1);
        draft.claims[0].requests.insert(place, vec![other]);
    }
}

/// An alternative that fits alone may leave too little for the next request.
fn prioritized_lists(draft: &mut Draft) {
    let (dice, requests) = (&mut draft.case.dice, &mut draft.claims[0].requests);
    let asked = requests[0].remove(0);
    requests[0] = [4..=5, 2..=5, 1..=4]
        .map(|count| merged(asked.clone(), json!({"count": dice.roll(count)})))
        .into();
    if !dice.one_in(4) {
        requests.push(vec![json!({"count": dice.roll(2..=3)})]);
    }
}

/// Most devices are busy, which does not matter to it.
fn admin_access(draft: &mut Draft) {
    draft.each_request(|dice| json!({"adminAccess": true, "count": dice.pick(&[2, 3, 4, 5, 5])}));
    busy(draft);
}

/// kube-scheduler 1.34 takes no two devices' values for equal, so here they differ or are missing.
fn distinct_attribute(draft: &mut Draft) {
    let requests = &mut draft.claims[0].requests;
    let one = merged(requests[0].remove(0), json!({"count": 1}));
    *requests = vec![vec![one]; draft.case.dice.roll(2..=3)];
    let mut switches = 0..;
    draft.each_device(|dice| {
        json!({"attributes": {"switch": dice.one_in(2).then(|| json!({"int": switches.next()}))}})
    });
    draft.constrain("distinctAttribute", "switch", &[]);
}

/// The resource and the pod's own claim compete for the same devices.
fn extended_resources(draft: &mut Draft) {
    let resource = draft.resource();
    let case = &mut draft.case;
    case.subject(|dice, pod| {
        let pod = pod.request(&resource, dice.roll(1..=3));
        let resources = json!({"limits": {&resource: dice.roll(1..=3).to_string()}});
        let second = json!({"name": "second", "image": "second", "resources": resources});
        if dice.one_in(2) { pod.push("containers", second) } else { pod }
    });
}

fn attributes(draft: &mut Draft) {
    draft.each_device(|dice| {
        json!({"attributes": {
            "model": {"string": dice.pick(&["a100", "h100", "h100-nvl", "l4"])},
            "cores": {"int": dice.pick(&[8, 16, 32])},
            "vendor.example.com/linked": dice.one_in(2).then_some(json!({"bool": true})),
        }})
    });
    draft.select(&[
        "$A.model == 'h100'",
        "$A.model in ['a100', 'l4'] && $A.cores > 8",
        "$A.model.startsWith('h100') && $A.cores <= 16",
        "$A.model.upperAscii().matches('^[AH]100$')",
        "$A.model.split('-').size() == 2",
        "cel.bind(a, $A, a.cores * 2 > 32)",
        "has(device.attributes['vendor.example.com'].linked)",
        "device.attributes['vendor.example.com'].?linked.orValue(false) && $A.cores != 8",
        "'linked' in device.attributes['vendor.example.com']",
    ]);
}

fn quantities(draft: &mut Draft) {
    let sizes = ["24Gi", "40G", "40Gi", "40960Mi", "43e9", "80Gi"];
    draft.each_device(|dice| json!({"capacity": {"memory": {"value": dice.pick(&sizes)}}}));
    draft.select(&[
        "$C.memory == quantity('40Gi')",
        "$C.memory.compareTo(quantity('43G')) >= 0",
        "$C.memory.isGreaterThan(quantity('40Gi'))",
        "$C.memory.isLessThan(quantity('40Gi'))",
        "sign($C.memory.sub(quantity('40G'))) == 0",
        "$C.memory.add(1).isGreaterThan(quantity('80Gi'))",
    ]);
}

fn versions(draft: &mut Draft) {
    let versions = ["1.2.3", "1.9.0", "1.10.0", "2.0.0-rc.2", "2.0.0-rc.10", "2.0.0+build"];
    draft
        .each_device(|dice| json!({"attributes": {"firmware": {"version": dice.pick(&versions)}}}));
    draft.select(&[
        "$A.firmware == semver('2.0.0')",
        "$A.firmware.isGreaterThan(semver('2.0.0-rc.2'))",
        "$A.firmware.isLessThan(semver('1.10.0'))",
        "$A.firmware.compareTo(semver('2.0.0-rc.10')) >= 0",
        "$A.firmware.major() == 1 && $A.firmware.minor() > 2",
        "$A.firmware.patch() == 3",
    ]);
}

/// A device that is held with admin access stays free.
fn busy(draft: &mut Draft) {
    for device in &mut draft.devices {
        device.uses = match draft.case.dice.roll(0..=5) {
            0 => vec![],
            1 => vec![json!({"adminAccess": true})],
            _ => vec![json!({})],
        };
    }
}

/// Each node's devices are overlapping parts of one GPU, and one of them may be in use.
fn partitions(draft: &mut Draft) {
    let one = json!({"value": "1"});
    draft.counters = Some(json!({"s0": one, "s1": one, "s2": one, "memory": {"value": "40Gi"}}));
    for (index, device) in draft.devices.iter_mut().enumerate() {
        let dice = &mut draft.case.dice;
        let mut counters =
            json!({"memory": {"value": dice.pick(&["10Gi", "20Gi", "20480Mi", "30Gi"])}});
        for part in dice.pick::<&[&str]>(&[&["s0"], &["s1"], &["s2"], &["s0", "s1"]]) {
            counters[part] = one.clone();
        }
        device.spec["consumesCounters"] =
            json!([{"counterSet": device.node, "counters": counters}]);
        if index % DEVICES_PER_NODE == 0 && dice.one_in(3) {
            device.uses = vec![json!({})];
        }
    }
}

/// Amounts are rounded up by the device's policy, and other claims have shares already.
fn shares(draft: &mut Draft) {
    draft.has_shares = true;
    draft.claims[0].requests.push(vec![json!({})]);
    let policy = draft.case.dice.pick(&[
        json!(null),
        json!({"default": "4", "validValues": ["2", "4", "6"]}),
        json!({"default": "2", "validRange": {"min": "2", "step": "3"}}),
        json!({"default": "3", "validRange": {"min": "3", "max": "5"}}),
    ]);
    draft.each_device(|_| {
        let lanes = json!({"value": "8", "requestPolicy": policy});
        json!({"allowMultipleAllocations": true, "capacity": {"lanes": lanes}})
    });
    for (index, device) in draft.devices.iter_mut().enumerate() {
        let lanes = draft.case.dice.pick(&[0, 3, 4, 5, 6, 6]);
        device.uses = Vec::from_iter((lanes > 0).then(|| {
            json!({
                "shareID": format!("00000000-0000-4000-8000-{index:012}"),
                "consumedCapacity": {"lanes": lanes.to_string()},
            })
        }));
    }
    draft.each_request(
        |dice| json!({"capacity": {"requests": {"lanes": dice.roll(1..=7).to_string()}}}),
    );
}

/// Values match only if their types do too, and a device without one is of no use.
fn match_attribute(draft: &mut Draft) {
    let values =
        [json!({"int": 0}), json!({"int": 1}), json!({"string": "0"}), json!(null), json!(null)];
    draft.each_device(|dice| json!({"attributes": {"numa": dice.pick(&values)}}));
    let is_named = draft.case.dice.one_in(3) && !draft.case.filters.contains(&"extended resources");
    draft.constrain("matchAttribute", "numa", if is_named { &["r0"] } else { &[] });
}

fn taint(dice: &mut Dice) -> Value {
    json!({
        "key": dice.pick(&["hot", "worn"]),
        "value": dice.pick(&["a", "b"]),
        "effect": dice.pick(&["NoSchedule", "NoExecute"]),
    })
}

fn taints(draft: &mut Draft) {
    draft.each_device(|dice| json!({"taints": dice.several(0..=2, taint)}));
}

fn tolerations(draft: &mut Draft) {
    draft.each_device(|dice| json!({"taints": dice.several(1..=2, taint)}));
    let toleration = |dice: &mut Dice| {
        let looser = dice.pick(&[
            json!({}),
            json!({"effect": null}),
            json!({"operator": "Exists", "value": null}),
            json!({"operator": "Exists", "value": null, "effect": null}),
            json!({"operator": "Exists", "value": null, "key": null}),
        ]);
        merged(taint(dice), looser)
    };
    draft.each_request(|dice| json!({"tolerations": dice.several(1..=3, toleration)}));
}

fn taint_rules(draft: &mut Draft) {
    for _ in 0..draft.case.dice.roll(2..=4) {
        let name = draft.case.fresh_name();
        let dice = &mut draft.case.dice;
        let device = &draft.devices[dice.roll(0..=draft.devices.len() - 1)];
        let class = dice.pick(&[&*draft.driver, "absent"]);
        let selector = dice.pick(&[
            json!({"driver": draft.driver}),
            json!({"pool": device.node}),
            // Without the driver, kube-scheduler compiles the class's selector for every slice, and
            // does all that again for each class that it hears of.
            json!({"driver": draft.driver, "deviceClassName": class}),
            json!({"driver": "other.example.com", "pool": device.node}),
            json!({"device": device.spec["name"]}),
            json!({"driver": draft.driver, "pool": device.node, "device": device.spec["name"]}),
        ]);
        let spec = json!({"deviceSelector": selector, "taint": taint(dice)});
        draft
            .case
            .add(cluster_object("resource.k8s.io/v1alpha3", "DeviceTaintRule", &name).spec(spec));
    }
}

fn per_device_nodes(draft: &mut Draft) {
    let rack = draft.case.own("rack");
    draft.case.label_nodes(&rack);
    draft.is_one_pool = true;
    for device in &mut draft.devices {
        let dice = &mut draft.case.dice;
        let (field, value) = match dice.roll(0..=15) {
            0 => ("allNodes", json!(true)),
            1..=2 => ("nodeName", json!(device.node)),
            3..=8 => ("nodeName", json!("elsewhere")),
            _ => ("nodeSelector", nodes_labelled(&rack, &[dice.pick(&DOMAINS)])),
        };
        device.spec[field] = value;
    }
}

fn stale_generations(draft: &mut Draft) {
    for device in &mut draft.devices {
        device.is_retired = !draft.case.dice.one_in(3);
    }
}

/// The pod also joins a claim that others use, whose device only some nodes reach.
fn shared_claims(draft: &mut Draft) {
    let (rack, name) = (draft.case.own("rack"), draft.case.own("link"));
    draft.case.label_nodes(&rack);
    let nodes = nodes_labelled(&rack, &draft.case.dice.domains());
    let driver = format!("link.{}", draft.driver);
    draft.case.add(cluster_object(RESOURCE_API, "ResourceSlice", &name).spec(json!({
        "driver": driver,
        "nodeSelector": nodes,
        "pool": {"name": name, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": "link"}],
    })));
    let consumers = draft.case.dice.pick(&[1, 1, 1, 2, 3, 255, 256]);
    let result = json!({"driver": driver, "pool": name, "device": "link"});
    let claim = draft.allocated(result, Some(nodes), consumers);
    draft.case.subject(|_, pod| pod.claims(&claim));
}
