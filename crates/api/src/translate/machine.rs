//! What a Node says of the machine behind it.

use windlass_core::Time;
use windlass_core::object::{Machine, Warning, is_gpu};

use crate::wire::{self, Amounts, Condition};
use crate::{keys, time_of};

const KARPENTER_POOL: &str = "karpenter.sh/nodepool";

/// As GKE, EKS, AKS, Cluster API and NVIDIA's operator mark a node with GPUs.
const GPU_LABELS: [&str; 5] = [
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "kubernetes.azure.com/accelerator",
    "cluster-api/accelerator",
    "nvidia.com/gpu.present",
];
/// Such a node's GPUs come as slices, and never as an allocatable resource.
const GKE_DRA_LABEL: &str = "cloud.google.com/gke-gpu-dra-driver";

const SHUT_DOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";
const RECLAIM_TAINTS: [&str; 3] = [
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/asg-lifecycle-termination",
];
const RISK_TAINT: &str = "aws-node-termination-handler/rebalance-recommendation";

pub(super) fn machine(node: &wire::Node) -> Machine {
    let wire::Node { metadata, spec, status } = node;
    let ready = Condition::find(&status.conditions, "Ready").filter(|ready| ready.holds());
    let ready_since = ready.and_then(|ready| ready.last_transition_time).map(time_of);
    let says = |key| metadata.annotations.text(key) == Some("true");
    Machine {
        uid: metadata.uid.clone(),
        provider_id: spec.provider_id.clone(),
        boot_id: status.node_info.boot_id.clone(),
        created: metadata.created().unwrap_or_default(),
        ready_since,
        starting: spec.taints.iter().any(|taint| is_startup_taint(&taint.key)),
        lacks_gpus: lacks_gpus(node),
        protected: says(keys::SCALE_DOWN_DISABLED)
            || says(keys::DO_NOT_DISRUPT)
            || metadata.label(KARPENTER_POOL).is_some(),
        warning: warning(node, ready_since),
    }
}

/// Whether whoever set a taint with this key removes it once the node is set up.
pub fn is_startup_taint(key: &str) -> bool {
    key.starts_with("startup-taint.cluster-autoscaler.kubernetes.io/")
        || key.starts_with("ignore-taint.cluster-autoscaler.kubernetes.io/")
        // Cilium's, and those of AWS's storage drivers.
        || key.ends_with("/agent-not-ready")
        || key == "node.cloudprovider.kubernetes.io/uninitialized"
        || key == "node.cluster.x-k8s.io/uninitialized"
}

fn lacks_gpus(node: &wire::Node) -> bool {
    let is_set = |key: &str| node.metadata.label(key).is_some_and(|value| &**value != "false");
    let has_gpus = |amounts: &Amounts| amounts.iter().any(|(it, n)| is_gpu(it) && n.units() > 0);
    GPU_LABELS.into_iter().any(is_set)
        && !is_set(GKE_DRA_LABEL)
        && !has_gpus(&node.status.allocatable)
        && !has_gpus(&node.status.capacity)
}

fn warning(node: &wire::Node, ready_since: Option<Time>) -> Option<Warning> {
    let has_taint = |key: &str| node.spec.taints.iter().any(|taint| *taint.key == *key);
    let mut conditions = node.status.conditions.iter();
    let shuts_down = |it: &Condition| match &*it.r#type {
        "Ready" => it.status == "False" && it.message.contains("shutting down"),
        "GracefulNodeShutdownInProgress" => it.holds(),
        _ => false,
    };
    if conditions.clone().any(shuts_down) || has_taint(SHUT_DOWN_TAINT) {
        return Some(Warning::ShuttingDown);
    }
    if let Some(text) = node.metadata.annotation(keys::RECLAIM_AT) {
        let at = text.trim_ascii().parse().ok().map(time_of);
        // A Node that became ready after the reclaim has a new machine behind it.
        if at.is_none() || ready_since <= at {
            return Some(Warning::Reclaim(at));
        }
    }
    // AKS reports reboots and freezes through the same condition.
    let is_preempted = |it: &Condition| {
        it.r#type == "VMEventScheduled" && it.holds() && it.message.contains("Preempt")
    };
    if RECLAIM_TAINTS.into_iter().any(has_taint) || conditions.any(is_preempted) {
        return Some(Warning::Reclaim(None));
    }
    let at_risk = node.metadata.annotations.text(keys::RECLAIM_RISK) == Some("true");
    (at_risk || has_taint(RISK_TAINT)).then_some(Warning::Risk)
}
