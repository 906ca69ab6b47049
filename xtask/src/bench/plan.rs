//! `windlass plan` on what `kubectl get nodes,pods -A` prints for a large cluster.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Value, json};

use super::{Args, print_heading, usage};

/// One pod in this many is not bound yet.
const PENDING_EVERY: usize = 31;
const PODS_PER_APP: usize = 50;

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Yaml,
}

pub fn run(format: Format, args: &Args) -> Result<()> {
    let (nodes, pods) = (args.nodes.unwrap_or(5_000), args.pods.unwrap_or(150_000));
    ensure!(nodes > 0, "a dump needs a node");
    let scratch = tempfile::tempdir()?;
    let folder = args.data.as_deref().unwrap_or(scratch.path());
    let name = match format {
        Format::Json => "json",
        Format::Yaml => "yaml",
    };
    let dump = folder.join(format!("dump-{nodes}-{pods}.{name}"));
    if !dump.exists() {
        eprintln!("writing {}", dump.display());
        fs::create_dir_all(folder)?;
        write_dump(&dump, format, nodes, pods)?;
    }

    let usage::Measured { printed: plan, seconds, cpu, peak_mib: peak } =
        usage::measure([Path::new("plan"), &dump])?;
    let placed = plan["placements"].as_array().context("no placements in the plan")?.len();
    let unbound = pods.div_ceil(PENDING_EVERY);
    print_heading(
        &format!("plan: {nodes} nodes, {pods} pods"),
        &["Format", "Dump MiB", "Placed", "Seconds", "CPU seconds", "Peak MiB"],
    );
    let (size, cpu) = (fs::metadata(&dump)?.len() >> 20, cpu.as_secs_f64());
    println!("| {name} | {size} | {placed} of {unbound} | {seconds:.1} | {cpu:.1} | {peak} |");
    Ok(())
}

fn write_dump(path: &Path, format: Format, nodes: usize, pods: usize) -> Result<()> {
    let (head, separator, tail) = match format {
        Format::Json => (
            "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n",
            ",\n",
            "\n    ],\n    \"kind\": \"List\"\n}\n",
        ),
        Format::Yaml => ("apiVersion: v1\nitems:\n", "\n", "\nkind: List\n"),
    };
    let node = render(&node(), format)?;
    let (bound, pending) = (render(&pod(true), format)?, render(&pod(false), format)?);
    let of_nodes = (0..nodes).map(|index| {
        node.replace("NODE", &index.to_string()).replace("ZONE", &(index % 4).to_string())
    });
    let of_pods = (0..pods).map(|index| {
        let app = index / PODS_PER_APP;
        let template = if index % PENDING_EVERY == 0 { &pending } else { &bound };
        let values = [
            ("SERIAL", index),
            ("NODE", index % nodes),
            ("APP", app),
            ("TEAM", app % 100),
            ("MILLI", 250 * (1 + app % 8)),
        ];
        values.iter().fold(template.clone(), |text, (slot, n)| text.replace(slot, &n.to_string()))
    });
    let mut out = BufWriter::new(File::create(path)?);
    for (position, item) in of_nodes.chain(of_pods).enumerate() {
        write!(out, "{}{item}", if position == 0 { head } else { separator })?;
    }
    out.write_all(tail.as_bytes())?;
    Ok(out.flush()?)
}

/// As an item of a list, indented as kubectl does it.
fn render(object: &Value, format: Format) -> Result<String> {
    Ok(match format {
        Format::Json => {
            let indented = PrettyFormatter::with_indent(b"    ");
            let mut writer = serde_json::Serializer::with_formatter(Vec::new(), indented);
            object.serialize(&mut writer)?;
            let text = String::from_utf8(writer.into_inner())?;
            format!("        {}", text.replace('\n', "\n        "))
        }
        Format::Yaml => serde_saphyr::to_string(&[object])?.trim_end().to_owned(),
    })
}

const THEN: &str = "2026-11-03T08:15:42Z";
const DIGEST: &str = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";

fn node() -> Value {
    let amounts = json!({"cpu": "96", "ephemeral-storage": "1843269236Ki", "hugepages-2Mi": "0",
        "memory": "805306368Ki", "nvidia.com/gpu": "8", "pods": "110"});
    let image = |index| {
        let name = format!("registry.example.com/platform/image-{index}");
        json!({"names": [format!("{name}@sha256:{DIGEST}"), format!("{name}:v1")], "sizeBytes": 1 << 29})
    };
    let condition = |kind| {
        json!({"type": kind, "status": if kind == "Ready" { "True" } else { "False" },
            "lastHeartbeatTime": THEN, "lastTransitionTime": THEN, "reason": "KubeletReady",
            "message": "kubelet is posting ready status"})
    };
    json!({"apiVersion": "v1", "kind": "Node",
        "metadata": {"name": "node-NODE", "uid": "5b1c6a0e-7d1f-4c52-9a37-nNODE",
            "resourceVersion": "48151623", "creationTimestamp": THEN,
            "annotations": {"node.alpha.kubernetes.io/ttl": "300"},
            "labels": {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
                "kubernetes.io/hostname": "node-NODE", "node.kubernetes.io/instance-type": "gpu-8x",
                "topology.kubernetes.io/region": "east", "topology.kubernetes.io/zone": "east-ZONE"}},
        "spec": {"podCIDR": "10.64.0.0/24", "providerID": "example:///east-ZONE/i-NODE"},
        "status": {"allocatable": amounts, "capacity": amounts,
            "addresses": [{"type": "Hostname", "address": "node-NODE"}],
            "conditions": (["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition)),
            "images": (0..30).map(image).collect::<Value>(),
            "nodeInfo": {"architecture": "amd64", "kubeletVersion": "v1.34.3", "machineID": DIGEST}}})
}

/// A Deployment's pod, with the defaults and the status that a cluster gives it.
fn pod(bound: bool) -> Value {
    let image = "registry.example.com/team-TEAM/app-APP:v1.42.0";
    let resources =
        json!({"limits": {"memory": "4Gi"}, "requests": {"cpu": "MILLIm", "memory": "4Gi"}});
    let mounts = json!([{"name": "config", "mountPath": "/etc/app"}, {"name": "kube-api-access-x7k2p",
        "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true}]);
    let variable =
        |index| json!({"name": format!("SETTING_{index}"), "value": "https://example.com/v1"});
    let toleration = |key| {
        json!({"effect": "NoExecute", "key": format!("node.kubernetes.io/{key}"),
            "operator": "Exists", "tolerationSeconds": 300})
    };
    let container = json!({"name": "app", "image": image, "imagePullPolicy": "IfNotPresent",
        "args": ["--config=/etc/app/config.yaml"], "env": (0..8).map(variable).collect::<Value>(),
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"},
            "failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1},
        "resources": resources, "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File", "volumeMounts": mounts});
    let volumes = json!([{"name": "config", "configMap": {"defaultMode": 420, "name": "app-APP"}},
        {"name": "kube-api-access-x7k2p", "projected": {"defaultMode": 420, "sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace",
                "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}}]}}]);
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "app-APP-7c9d8b6f54-SERIAL", "generateName": "app-APP-7c9d8b6f54-",
            "namespace": "team-TEAM", "uid": "0f8fad5b-d9cb-469f-a165-pSERIAL",
            "resourceVersion": "48151623", "creationTimestamp": THEN, "generation": 1,
            "annotations": {"checksum/config": DIGEST, "prometheus.io/scrape": "true"},
            "labels": {"app.kubernetes.io/name": "app-APP", "app.kubernetes.io/managed-by": "Helm",
                "pod-template-hash": "7c9d8b6f54", "team": "team-TEAM"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": true,
                "name": "app-APP-7c9d8b6f54", "uid": "7c9e6679-7425-40de-944b-rAPP",
                "blockOwnerDeletion": true}]},
        "spec": {"containers": [container], "dnsPolicy": "ClusterFirst", "enableServiceLinks": true,
            "nodeSelector": {"kubernetes.io/os": "linux"}, "priority": 0,
            "preemptionPolicy": "PreemptLowerPriority", "restartPolicy": "Always",
            "schedulerName": "default-scheduler", "securityContext": {"runAsNonRoot": true},
            "serviceAccount": "default", "serviceAccountName": "default",
            "terminationGracePeriodSeconds": 30, "volumes": volumes,
            "tolerations": (["not-ready", "unreachable"].map(toleration))},
        "status": {"phase": "Pending", "qosClass": "Burstable"}});
    if bound {
        let kinds = [
            "PodReadyToStartContainers",
            "Initialized",
            "Ready",
            "ContainersReady",
            "PodScheduled",
        ];
        let condition = |kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": THEN});
        pod["spec"]["nodeName"] = json!("node-NODE");
        pod["status"] = json!({"phase": "Running", "qosClass": "Burstable", "startTime": THEN,
            "conditions": kinds.map(condition), "hostIP": "10.0.3.17", "podIP": "10.64.9.201",
            "hostIPs": [{"ip": "10.0.3.17"}], "podIPs": [{"ip": "10.64.9.201"}],
            "containerStatuses": [{"name": "app", "image": image, "ready": true, "started": true,
                "imageID": format!("{image}@sha256:{DIGEST}"), "restartCount": 0, "lastState": {},
                "containerID": format!("containerd://{DIGEST}"), "resources": resources,
                "allocatedResources": resources["requests"], "volumeMounts": mounts,
                "state": {"running": {"startedAt": THEN}}}]});
    }
    pod
}
