use super::Filter;
use super::case::{Case, DOMAINS, Dice, SUBJECT};
use crate::support::*;

pub const FILTERS: &[Filter] = &[
    ("volume node affinity", volume_affinity),
    ("volume zones", volume_zones),
    ("unusable claims", unusable_claims),
    ("ephemeral claims", ephemeral_claims),
    ("late binding to existing volumes", existing_volumes),
    ("late binding with allowedTopologies", allowed_topologies),
    ("late binding with storage capacity", storage_capacity),
    ("ReadWriteOncePod", read_write_once_pod),
    ("inline disks", inline_disks),
    ("attach limits", attach_limits),
];

/// Adds a volume and a claim that are bound to each other, and returns their name.
fn bound_pair(
    case: &mut Case,
    access_mode: &str,
    change: impl FnOnce(&mut Dice, Object) -> Object,
) -> String {
    let name = case.fresh_name();
    let modes = json!({"accessModes": [access_mode]});
    let volume = change(&mut case.dice, bound_volume(&name, &case.name).spec(modes.clone()));
    case.add(volume);
    case.add(bound_claim(&name).spec(modes));
    name
}

fn bound_volume(name: &str, namespace: &str) -> Object {
    volume(name).with(json!({
        "spec": {"claimRef": {"namespace": namespace, "name": name}},
        "status": {"phase": "Bound"},
    }))
}

fn pin(dice: &mut Dice, volume: Object) -> Object {
    volume.spec(json!({"nodeAffinity": {"required": nodes_labelled(ZONE, &dice.domains())}}))
}

fn gibibytes(dice: &mut Dice) -> String {
    format!("{}Gi", dice.roll(1..=3))
}

/// Has the subject mount a new unbound claim of the case's own class.
fn mount_unbound(case: &mut Case, spec: Value) {
    let (name, size) = (case.fresh_name(), gibibytes(&mut case.dice));
    let class =
        json!({"storageClassName": case.name, "resources": {"requests": {"storage": size}}});
    case.add(claim(&name).spec(class).spec(spec));
    case.subject(|_, pod| pod.mounts(&name));
}

fn volume_affinity(case: &mut Case) {
    case.label_nodes(ZONE);
    for _ in 0..case.dice.pick(&[1, 1, 2]) {
        let name = bound_pair(case, "ReadWriteOnce", pin);
        case.subject(|_, pod| pod.mounts(&name));
    }
}

fn volume_zones(case: &mut Case) {
    case.label_nodes(ZONE);
    let key = case.dice.pick(&[ZONE, ZONE, "failure-domain.beta.kubernetes.io/zone"]);
    let name = bound_pair(case, "ReadWriteOnce", |dice, volume| {
        volume.label(key, dice.domains().join("__"))
    });
    case.subject(|_, pod| pod.mounts(&name));
}

fn unusable_claims(case: &mut Case) {
    let name = case.own("data");
    let immediate =
        late_binding_class(&case.name, CSI_DRIVER).with(json!({"volumeBindingMode": "Immediate"}));
    case.add(immediate);
    case.add(bound_volume(&name, &case.name));
    match case.dice.roll(0..=7) {
        0 => {}
        1 => case.add(claim(&name).spec(json!({"storageClassName": case.name}))),
        2 => case.add(claim(&name).spec(json!({"storageClassName": "absent"}))),
        3 => case.add(bound_claim(&name).spec(json!({"volumeName": "absent"}))),
        4 => case.add_terminating(bound_claim(&name)),
        _ => case.add(bound_claim(&name)),
    }
    case.subject(|_, pod| pod.mounts(&name));
}

fn ephemeral_claims(case: &mut Case) {
    let (volume, name) = (case.own("scratch"), format!("{SUBJECT}-{}", case.own("scratch")));
    let template = json!({"volumeClaimTemplate": {"spec": claim("")["spec"]}});
    case.subject(|_, pod| pod.push("volumes", json!({"name": volume, "ephemeral": template})));
    case.add(bound_volume(&name, &case.name));
    match case.dice.roll(0..=3) {
        0 => {}
        1 => case.add(bound_claim(&name)),
        _ => case.add_owned(bound_claim(&name)),
    }
}

fn existing_volumes(case: &mut Case) {
    case.label_nodes(ZONE);
    case.add(late_binding_class(&case.name, "kubernetes.io/no-provisioner"));
    let mode = |dice: &mut Dice| if dice.one_in(10) { "Block" } else { "Filesystem" };
    for _ in 0..case.dice.roll(2..=5) {
        let volume = volume(&case.fresh_name());
        let dice = &mut case.dice;
        let volume = if dice.one_in(3) { volume } else { pin(dice, volume) };
        let volume = volume.label("tier", dice.pick(&["fast", "slow"])).with(json!({
            "spec": {
                "storageClassName": case.name,
                "capacity": {"storage": gibibytes(dice)},
                "volumeMode": mode(dice),
                "accessModes": &["ReadWriteOnce", "ReadWriteMany"][..dice.roll(1..=2)],
                "claimRef": dice.one_in(10).then(|| json!({
                    "namespace": "default",
                    "name": "another",
                })),
            },
            "status": {"phase": if dice.one_in(10) { "Released" } else { "Available" }},
        }));
        case.add(volume);
    }
    for _ in 0..case.dice.pick(&[1, 1, 2]) {
        let dice = &mut case.dice;
        let spec = json!({
            "volumeMode": mode(dice),
            "accessModes": [if dice.one_in(5) { "ReadWriteMany" } else { "ReadWriteOnce" }],
            "selector": dice.one_in(5).then(|| json!({"matchLabels": {"tier": "fast"}})),
        });
        mount_unbound(case, spec);
    }
}

fn allowed_topologies(case: &mut Case) {
    case.label_nodes(ZONE);
    let term = |zones: &[&str]| json!({"matchLabelExpressions": [{"key": ZONE, "values": zones}]});
    let zones = case.dice.domains();
    let terms: Vec<_> = zones.chunks(case.dice.roll(1..=2)).map(term).collect();
    case.add(late_binding_class(&case.name, CSI_DRIVER).with(json!({"allowedTopologies": terms})));
    mount_unbound(case, json!({}));
}

fn storage_capacity(case: &mut Case) {
    case.label_nodes(ZONE);
    let (driver, tracked) = (case.own("driver"), !case.dice.one_in(8));
    case.add(
        cluster_object("storage.k8s.io/v1", "CSIDriver", &driver)
            .spec(json!({"storageCapacity": tracked})),
    );
    case.add(late_binding_class(&case.name, &driver));
    for zone in &DOMAINS[..case.dice.roll(2..=3)] {
        let capacity = object("storage.k8s.io/v1", "CSIStorageCapacity", zone);
        let dice = &mut case.dice;
        let capacity = capacity.with(json!({
            "storageClassName": case.name,
            "nodeTopology": (!dice.one_in(8)).then(|| json!({"matchLabels": {ZONE: zone}})),
            "capacity": gibibytes(dice),
            "maximumVolumeSize": dice.one_in(3).then(|| gibibytes(dice)),
        }));
        case.add(capacity);
    }
    mount_unbound(case, json!({}));
}

fn read_write_once_pod(case: &mut Case) {
    let mode = case.dice.pick(&[
        "ReadWriteOncePod",
        "ReadWriteOncePod",
        "ReadWriteOncePod",
        "ReadWriteOnce",
    ]);
    let name = bound_pair(case, mode, |_, volume| volume);
    case.subject(|_, pod| pod.mounts(&name));
    if !case.dice.one_in(4) {
        let node = case.dice.pick(&case.node_names());
        case.resident(&node, |_, pod| pod.mounts(&name));
    }
}

fn inline_disks(case: &mut Case) {
    let mount = |dice: &mut Dice, pod: Object| {
        let target = dice.pick(&[
            "iqn.2001-04.com.example:a",
            "iqn.2001-04.com.example:a",
            "iqn.2001-04.com.example:b",
        ]);
        let disk = json!({
            "targetPortal": "127.0.0.1:3260",
            "iqn": target,
            "lun": 0,
            "readOnly": dice.one_in(2),
        });
        pod.push("volumes", json!({"name": "disk", "iscsi": disk}))
    };
    case.residents(1..=2, mount);
    case.subject(mount);
}

fn attach_limits(case: &mut Case) {
    let shared = bound_pair(case, "ReadWriteMany", |_, volume| volume);
    for node in case.node_names() {
        let limit = attach_limit(&node, case.dice.roll(1..=3));
        case.add(limit);
        for _ in 0..case.dice.roll(1..=2) {
            let name = if case.dice.one_in(3) {
                shared.clone()
            } else {
                bound_pair(case, "ReadWriteOnce", |_, it| it)
            };
            if name != shared && case.dice.one_in(3) {
                // Still attached, though its pod has gone. If the subject wanted it too,
                // kube-scheduler 1.34 would count it twice.
                let spec = json!({
                    "attacher": CSI_DRIVER,
                    "nodeName": node,
                    "source": {"persistentVolumeName": name},
                });
                case.add(
                    cluster_object("storage.k8s.io/v1", "VolumeAttachment", &case.fresh_name())
                        .spec(spec),
                );
            } else {
                case.resident(&node, |_, pod| pod.mounts(&name));
            }
        }
    }
    if case.dice.one_in(2) {
        case.subject(|_, pod| pod.mounts(&shared));
    }
    if case.dice.one_in(3) {
        case.add(late_binding_class(&case.name, CSI_DRIVER));
        mount_unbound(case, json!({}));
    } else {
        let name = bound_pair(case, "ReadWriteOnce", |_, volume| volume);
        case.subject(|_, pod| pod.mounts(&name));
    }
}
