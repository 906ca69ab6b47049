//! What a pod may take from others, and what may be done to it.

use windlass_core::object::Standing;

use super::Problems;
use super::terms::{Terms, says};
use crate::formats::{Peers, kai, kueue};
use crate::wire::{self, Condition, Meta};
use crate::{keys, time_of};

pub(super) fn standing(
    pod: &wire::Pod,
    terms: Terms,
    peers: &Peers,
    problems: &mut Problems,
) -> Standing {
    let wire::Pod { metadata, spec, status } = pod;
    let is_bound = !spec.node_name.is_empty();
    let scheduled = Condition::find(&status.conditions, "PodScheduled").filter(|it| it.holds());
    let started = scheduled.and_then(|it| it.last_transition_time).or(status.start_time);
    let part_of_node = is_part_of_node(metadata);
    Standing {
        queue: terms.queue,
        charged_to: metadata.annotation(keys::CHARGED_TO).filter(|_| is_bound).cloned(),
        admitted_elsewhere: kueue::has_admitted(metadata, peers),
        never_preempts: &*spec.preemption_policy == "Never",
        not_preemptible: terms.not_preemptible
            || kai::is_shielded_by_priority(metadata, spec.priority.unwrap_or(0)),
        part_of_node,
        movable: says(metadata, keys::MOVABLE, ["true", "false"], problems),
        service: part_of_node
            || (metadata.controller())
                .is_some_and(|owner| matches!(&*owner.kind, "ReplicaSet" | "StatefulSet")),
        max_duration: spec.max_duration(metadata),
        started: started.filter(|_| is_bound).map(time_of),
    }
}

pub(super) fn is_part_of_node(pod: &Meta) -> bool {
    pod.annotations.get(keys::MIRROR).is_some()
        || pod.controller().is_some_and(|owner| &*owner.kind == "DaemonSet")
}
