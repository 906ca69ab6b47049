//! Label and annotation keys: ours, and the ones of other projects that we read or write.

use std::collections::BTreeMap;

use windlass_core::object::Marks;

use crate::formats::{DECLARED, INFERRED};

/// Our API group, and the prefix of our keys.
pub const GROUP: &str = "windlass.dev";
pub const GANG: &str = "windlass.dev/gang";
pub const MIN_COUNT: &str = "windlass.dev/min-count";
pub const TOPOLOGY_KEY: &str = "windlass.dev/topology-key";
pub const MAX_DURATION: &str = "windlass.dev/max-duration";
pub const PREFERRED_TOPOLOGY_KEY: &str = "windlass.dev/preferred-topology-key";
pub const DISRUPTION_MODE: &str = "windlass.dev/disruption-mode";
pub const QUEUE: &str = "windlass.dev/queue";
pub const MOVABLE: &str = "windlass.dev/movable";
pub const PREEMPTIBLE: &str = "windlass.dev/preemptible";
/// On a Job that we have resumed in Kueue's place.
pub const ADMITTED: &str = "windlass.dev/admitted";
pub const STARTED_WITH: &str = "windlass.dev/started-with";
pub const DELETED_SUCCESSES: &str = "windlass.dev/deleted-successes";
/// The queue that a pod was charged to when it was bound.
pub const CHARGED_TO: &str = "windlass.dev/charged-to";
/// On a device claim: the version at which a new leader took it over.
pub const ADOPTED_AT: &str = "windlass.dev/adopted-at-version";
/// On a Node, when its cloud takes it back. On a pod, by when it should have checkpointed.
pub const RECLAIM_AT: &str = "windlass.dev/reclaim-at";
/// On a Node whose cloud thinks a reclaim likely.
pub const RECLAIM_RISK: &str = "windlass.dev/reclaim-risk";
pub const SPOT: &str = "windlass.dev/spot";
pub const ON_DEMAND_MINIMUM: &str = "windlass.dev/on-demand-minimum";
pub const SPOT_SPARE: &str = "windlass.dev/spot-spare";
/// On a Node, followed by the name of a quarantined device.
pub const QUARANTINE_PREFIX: &str = "quarantine.windlass.dev/";
/// On a Node: the reports of unhealthy devices that have been acted on.
pub const HEARD_REPORTS: &str = "windlass.dev/heard-health-reports";

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
pub const HOSTNAME: &str = windlass_core::object::HOSTNAME_LABEL;
/// The type of a native group's condition.
pub const GROUP_SCHEDULED: &str = "PodGroupInitiallyScheduled";
pub const COMPOSITE_SCHEDULED: &str = "CompositePodGroupInitiallyScheduled";
/// As Kubernetes 1.36 calls it.
pub const ALPHA_SCHEDULED: &str = "PodGroupScheduled";

pub(crate) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub(crate) const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub(crate) const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];
pub(crate) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";
pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub(crate) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub(crate) const SAFE_VOLUMES: &str =
    "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
pub(crate) const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const COSCHEDULING_GROUP: &str = "scheduling.x-k8s.io/pod-group";
pub(crate) const TEMPLATE_HASH: &str = "pod-template-hash";
pub(crate) const REVISION_HASH: &str = "controller-revision-hash";

/// Other annotations are dropped on arrival, because some hold a copy of the whole object.
pub(crate) fn is_read_annotation(key: &str) -> bool {
    const OTHERS: [&str; 6] =
        [SELECTED_NODE, BIND_COMPLETED, BETA_STORAGE_CLASS, MIRROR, DO_NOT_DISRUPT, SAFE_TO_EVICT];
    key.starts_with(GROUP)
        || key.starts_with(QUARANTINE_PREFIX)
        || key == crate::devices::EXTENDED_CLAIM
        || OTHERS.contains(&key)
        || [SAFE_VOLUMES, SCALE_DOWN_DISABLED].contains(&key)
        || DEFAULT_CLASS.contains(&key)
        || DECLARED.iter().chain(&INFERRED).any(|format| format.annotations.contains(&key))
}

/// The annotations that store `marks` on a pod.
pub fn annotations(marks: Marks) -> BTreeMap<&'static str, String> {
    [(STARTED_WITH, marks.started_with), (DELETED_SUCCESSES, marks.deleted_successes)]
        .into_iter()
        .filter_map(|(key, count)| Some((key, count?.to_string())))
        .collect()
}
