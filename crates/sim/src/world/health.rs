//! Kubelets report the health of their pods' devices, and an operator clears repaired ones.

use windlass_core::object::{DeviceId, Health, HealthReport, Name, Phase, Quarantine};

use super::World;
use super::claims::grants;
use super::pods::PodId;
use crate::scenario::DeviceState;

impl World<'_> {
    /// A pod does no work while one of its devices is unhealthy.
    pub(super) fn report_health(&mut self, id: PodId) {
        let pod = &self.pods[id];
        if !pod.is_live() || pod.pod.phase != Phase::Running {
            return;
        }
        let reports = self.claims.of(&pod.pod).flat_map(grants).filter_map(|grant| {
            let is_sick = self.drivers.is(DeviceState::Unhealthy, &grant.device);
            let health = if is_sick { Health::Unhealthy } else { Health::Healthy };
            let resource =
                (is_sick || !pod.pod.health.is_empty()).then(|| grant.device.to_string())?;
            Some(HealthReport { resource: resource.into(), health, ..HealthReport::default() })
        });
        let reports: Vec<_> = reports.collect();
        if reports != pod.pod.health {
            let is_stalled = reports.iter().any(|report| report.health == Health::Unhealthy);
            self.work.set_stalled(self.now, id, is_stalled);
            self.pods[id].pod.health = reports;
            self.publish_pod(id);
        }
    }

    /// `None` if there is no such node.
    pub(super) fn record_health(&mut self, node: &Name, record: Box<Quarantine>) -> Option<()> {
        let known = self.nodes.get(node)?.quarantine.clone().unwrap_or_default();
        // It may have recovered while the write was on its way.
        let added = record.devices.difference(&known.devices);
        let recovered = added.filter(|device| !self.drivers.is(DeviceState::Unhealthy, device));
        let recovered: Vec<_> = recovered.cloned().collect();
        self.change_node(node, |node| node.quarantine = Some(record));
        recovered.iter().for_each(|device| self.clear_quarantine(device));
        Some(())
    }

    pub(super) fn clear_quarantine(&mut self, device: &DeviceId) {
        let lists_it = |record: &Quarantine| record.devices.contains(device);
        let nodes = self.nodes.all().filter(|it| it.quarantine.as_deref().is_some_and(lists_it));
        for name in nodes.map(|node| node.name.clone()).collect::<Vec<_>>() {
            self.change_node(&name, |node| {
                node.quarantine.iter_mut().for_each(|record| _ = record.devices.remove(device));
            });
        }
    }
}
