//! Everything that the controllers would create, at once.

use rustc_hash::FxHashSet;
use windlass_core::Time;
use windlass_core::object::{Key, Kind, Name, Node, NodeSelector, Object, Operator, Phase, Pod};

use super::{Controller, Slot, Stamped, Workload, adopt};
use crate::Translator;
use crate::wire::intervals;

pub const MOST_PODS: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
#[error("{kind} {key} would bring the pods to create above the limit of {MOST_PODS}")]
pub struct TooManyPods {
    kind: &'static str,
    key: Key,
}

/// The groups, pods and claims that `workloads` want and that are not among `existing`. Pods of
/// undated workloads are created from `now` on, in order.
pub fn expand(
    workloads: &[Workload],
    existing: &[Object],
    now: Time,
    translator: &Translator,
) -> Result<Vec<Object>, TooManyPods> {
    if workloads.is_empty() {
        return Ok(Vec::new());
    }
    let (mut pods, mut nodes) = (Vec::new(), Vec::new());
    for object in existing {
        match object {
            Object::Pod(pod) => pods.push(&**pod),
            Object::Node(node) => nodes.push(node),
            _ => {}
        }
    }
    let mut owned = vec![Vec::new(); workloads.len()];
    for (pod, position) in pods.iter().zip(adopt(workloads, pods.iter().copied())) {
        if let Some(position) = position {
            owned[position].push(*pod);
        }
    }

    let mut allowance = MOST_PODS;
    let mut slots = Vec::new();
    for (workload, pods) in workloads.iter().zip(&owned) {
        let too_many = || TooManyPods { kind: workload.kind(), key: workload.metadata.key() };
        let missing: Vec<_> = workload.missing(pods, &nodes).take(allowance + 1).collect();
        allowance = allowance.checked_sub(missing.len()).ok_or_else(too_many)?;
        slots.push(missing);
    }

    let mut taken: FxHashSet<(Kind, Key)> = existing.iter().map(Object::identity).collect();
    let mut made = Vec::new();
    for (position, (workload, slots)) in workloads.iter().zip(slots).enumerate() {
        let created = match workload.controller {
            // On a real node, daemons are there before other pods can take their room.
            Controller::DaemonSet => Time::default(),
            _ => workload.metadata.created().unwrap_or(Time(now.0 + position as i64)),
        };
        let mut objects: Vec<_> = workload.groups().into_iter().map(Object::Group).collect();
        let keeps_names = matches!(workload.controller, Controller::StatefulSet { .. });
        for mut slot in slots {
            let Stamped { pod, claims } = loop {
                let stamped = workload.stamp(slot, created, translator);
                if keeps_names || !taken.contains(&(Kind::Pod, stamped.pod.key.clone())) {
                    break stamped;
                }
                slot.attempt += 1;
            };
            objects.extend(claims.into_iter().map(Object::VolumeClaim));
            objects.push(Object::Pod(Box::new(pod)));
        }
        made.extend(objects.into_iter().filter(|object| taken.insert(object.identity())));
    }
    Ok(made)
}

impl Workload {
    fn missing<'a>(
        &'a self,
        pods: &[&'a Pod],
        nodes: &'a [&'a Node],
    ) -> Box<dyn Iterator<Item = Slot<'a>> + 'a> {
        let live = || pods.iter().copied().filter(|p| !p.phase.is_terminal() && !p.terminating);
        let lacking = |wanted: u32| (wanted as usize).saturating_sub(live().count());
        let numbered = |index| Slot { index, ..Slot::default() };
        match &self.controller {
            Controller::DaemonSet => {
                let served: FxHashSet<&Name> = live().filter_map(target_node).collect();
                let bare =
                    nodes.iter().filter(move |n| !served.contains(&n.name) && self.runs_on(n));
                Box::new(bare.map(|node| Slot { node: Some(&node.name), ..Slot::default() }))
            }
            Controller::StatefulSet { first_ordinal, .. } => {
                let used: FxHashSet<u32> = pods.iter().filter_map(|p| self.index_of(p)).collect();
                let ordinals = *first_ordinal..first_ordinal.saturating_add(self.wanted());
                Box::new(ordinals.filter(move |ordinal| !used.contains(ordinal)).map(numbered))
            }
            Controller::Job(job) => {
                let succeeded =
                    || pods.iter().copied().filter(|p| matches!(p.phase, Phase::Succeeded { .. }));
                // A manifest may have finished pods that the Job's status does not mention.
                let mut job = job.clone();
                if job.status.finished() == 0 {
                    job.status.succeeded = succeeded().count() as u32;
                }
                let indexes = live().chain(succeeded()).filter_map(|pod| self.index_of(pod));
                let used = (indexes.map(|index| (index, index)))
                    .chain(intervals(&job.status.completed_indexes))
                    .chain(intervals(&job.status.failed_indexes));
                let count = lacking(job.wanted().min(self.wanted()));
                Box::new(gaps(used.collect()).take(count).map(numbered))
            }
            Controller::Deployment { .. } | Controller::ReplicaSet { .. } => {
                Box::new((pods.len() as u32..).take(lacking(self.wanted())).map(numbered))
            }
        }
    }
}

/// The numbers outside some inclusive intervals, in order.
fn gaps(mut used: Vec<(u32, u32)>) -> impl Iterator<Item = u32> {
    used.push((u32::MAX, u32::MAX));
    used.sort_unstable();
    let mut next = 0;
    used.into_iter().flat_map(move |(first, last)| {
        let gap = next..first;
        next = next.max(last.saturating_add(1));
        gap
    })
}

/// Where a DaemonSet's pod is, or is pinned to.
pub fn target_node(pod: &Pod) -> Option<&Name> {
    pod.node.as_ref().or_else(|| match &pod.shape.nodes.affinity {
        NodeSelector::AnyOf(terms) => match terms.first()?.name.first()? {
            Operator::In(names) => names.first(),
            _ => None,
        },
        NodeSelector::Everywhere => None,
    })
}
