//! Nodes and Deployments' pods, with all that a running cluster stores on them.

use serde_json::{Value, json};

/// One pod in this many is not bound yet.
pub const PENDING_EVERY: usize = 31;
pub const TEAMS: usize = 100;
const PODS_PER_NODE: usize = 30;
const PODS_PER_APP: usize = 50;

/// Rendered once and then filled in, which is far quicker than rendering each object.
pub struct Stencils {
    node: String,
    bound: String,
    pending: String,
}

impl Stencils {
    pub fn new<E>(render: impl Fn(&Value) -> Result<String, E>) -> Result<Self, E> {
        let [node, bound, pending] = [node(), pod(true), pod(false)].map(|it| render(&it));
        Ok(Self { node: node?, bound: bound?, pending: pending? })
    }

    pub fn node(&self, index: usize) -> String {
        fill(&self.node, &[("NODE", index), ("ZONE", index % 4)])
    }

    pub fn pod(&self, index: usize) -> String {
        let app = index / PODS_PER_APP;
        let values = [
            ("SERIAL", index),
            ("NODE", index / PODS_PER_NODE),
            ("APP", app),
            ("TEAM", app % TEAMS),
            ("MILLI", 250 * (1 + app % 8)),
        ];
        fill(if index.is_multiple_of(PENDING_EVERY) { &self.pending } else { &self.bound }, &values)
    }
}

fn fill(stencil: &str, values: &[(&str, usize)]) -> String {
    values.iter().fold(stencil.to_owned(), |text, (slot, n)| text.replace(slot, &n.to_string()))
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
            "schedulerName": "windlass", "securityContext": {"runAsNonRoot": true},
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
