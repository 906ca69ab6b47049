//! One pod on each node that a DaemonSet belongs on.

use rustc_hash::FxHashSet;
use windlass_api::workload::{Slot, target_node};

use super::{Effort, Managed, World};

impl World<'_> {
    pub(super) fn sync_daemon_set(&mut self, managed: &mut Managed) {
        let mut orphans: Vec<_> = managed.pods.keys().copied().collect();
        orphans.retain(|id| {
            let pod = &self.pods[*id].pod;
            pod.node.is_none() && target_node(pod).is_some_and(|it| self.nodes.get(it).is_none())
        });
        orphans.into_iter().for_each(|pod| self.delete_controlled_pod(managed, pod));
        let covered = managed.pods.keys().filter_map(|pod| target_node(&self.pods[*pod].pod));
        let covered: FxHashSet<_> = covered.collect();
        let bare = self.nodes.that_are_up().filter(|node| !covered.contains(&node.name));
        let nodes: Vec<_> = bare
            .filter(|node| managed.workload.runs_on(node))
            .map(|node| node.name.clone())
            .collect();
        for node in nodes {
            let slot = Slot { index: 0, attempt: managed.losses, node: Some(&node) };
            self.create_pod(managed, slot, Effort::SERVICE);
        }
    }
}
