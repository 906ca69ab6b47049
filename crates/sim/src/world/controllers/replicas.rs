//! Deployments, ReplicaSets and StatefulSets. There are no rollouts.

use std::collections::BTreeMap;

use windlass_api::workload::{Controller, Slot};
use windlass_core::object::Phase;

use super::{Effort, Managed, World};
use crate::script::WorkloadId;

impl World<'_> {
    pub(in crate::world) fn scale(&mut self, id: WorkloadId, count: u32) {
        if let Some(managed) = self.controllers.managed.get_mut(&id)
            && let Controller::Deployment { replicas }
            | Controller::ReplicaSet { replicas }
            | Controller::StatefulSet { replicas, .. } = &mut managed.workload.controller
        {
            *replicas = count;
            self.controllers.wake(id);
            if let Some(flow) = self.traffic.at(id, self.now) {
                flow.account.set_replicas(self.now, count);
            }
        }
    }

    pub(super) fn sync_replica_set(&mut self, managed: &mut Managed) {
        let wanted = managed.workload.wanted() as usize;
        for _ in managed.pods.len()..wanted {
            self.create_pod(
                managed,
                Slot { index: managed.pods_seen, ..Slot::default() },
                Effort::SERVICE,
            );
        }
        if managed.pods.len() > wanted {
            // Upstream's order of deletion: unbound, then not yet running, then the newest.
            let mut pods: Vec<_> = managed.pods.keys().copied().collect();
            pods.sort_by_key(|id| {
                let pod = &self.pods[*id].pod;
                (pod.node.is_none(), pod.phase != Phase::Running, pod.created)
            });
            pods.drain(wanted..).for_each(|pod| self.delete_controlled_pod(managed, pod));
        }
    }

    pub(super) fn sync_stateful_set(&mut self, managed: &mut Managed) {
        let Controller::StatefulSet { first_ordinal, ordered, .. } = managed.workload.controller
        else {
            return;
        };
        let ordinals = first_ordinal..first_ordinal.saturating_add(managed.workload.wanted());
        let pods: BTreeMap<_, _> = managed.pods.iter().map(|(pod, index)| (*index, *pod)).collect();
        for (_, pod) in pods.iter().filter(|(index, _)| !ordinals.contains(index)) {
            self.delete_controlled_pod(managed, *pod);
        }
        for index in ordinals {
            let pod = pods.get(&index);
            if pod.is_none() {
                self.create_pod(
                    managed,
                    Slot { index, attempt: managed.losses, node: None },
                    Effort::SERVICE,
                );
            }
            if ordered && pod.is_none_or(|pod| self.pods[*pod].pod.phase != Phase::Running) {
                break;
            }
        }
    }
}
