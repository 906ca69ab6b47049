//! Matches what one pod's status says about health with the devices that its claims hold.

use std::collections::BTreeMap;

use crate::model::Cluster;
use crate::object::{
    Attribute, Consumer, ConsumerKind, DeviceId, Grant, Health, HealthReport, Key, Name, Pod,
    Scalar,
};

#[derive(Default)]
pub struct Witness {
    pub uid: Name,
    /// The pod has not finished, so its kubelet keeps its status current.
    pub is_present: bool,
    pub told_of: Option<DeviceId>,
    reports: Vec<HealthReport>,
    group: Option<Name>,
    claims: Vec<Held>,
    verdicts: BTreeMap<DeviceId, Health>,
}

struct Held {
    entry: Name,
    key: Key,
    /// Kept once known: a failed pod's last status can arrive after its claim is released.
    grants: Vec<Grant>,
}

impl Witness {
    pub fn update(&mut self, pod: &Pod) {
        (self.uid, self.reports) = (pod.uid.clone(), pod.health.clone());
        self.is_present = !pod.phase.is_terminal();
        self.group = pod.membership.as_ref().map(|membership| membership.gang.name.clone());
        let Some(claims) = &pod.shape.claims else { return };
        let entries = claims.entries.iter().filter_map(|it| Some((&it.entry, it.claim.as_ref()?)));
        for (entry, name) in entries.chain(claims.extended.iter().map(|name| (name, name))) {
            if !self.claims.iter().any(|held| held.entry == *entry) {
                let key = Key::new(pod.key.namespace.clone(), name.clone());
                self.claims.push(Held { entry: entry.clone(), key, grants: Vec::new() });
            }
        }
    }

    pub fn identify_devices(&mut self, cluster: &Cluster, node: &str) {
        let is_it = |consumer: &Consumer| match consumer.kind {
            ConsumerKind::Pod => consumer.uid == self.uid,
            ConsumerKind::Group => self.is_present && self.group.as_ref() == Some(&consumer.name),
            ConsumerKind::Other => false,
        };
        for held in self.claims.iter_mut().filter(|held| held.grants.is_empty()) {
            let claim = cluster.devices.claim(&held.key);
            let claim = claim.filter(|claim| claim.consumers.iter().any(is_it));
            let allocation = claim.and_then(|claim| claim.allocation.as_ref());
            held.grants = allocation.map_or_default(|it| it.grants.clone());
        }
        // A kubelet knows nothing of another node's devices.
        let host = cluster.nodes.find(node).and_then(|node| cluster.nodes[node].spec.as_ref());
        let is_here = |id: &DeviceId| {
            let published = cluster.devices.inventory.device(id).zip(host);
            published.is_none_or(|(device, host)| device.reach.includes(host))
        };
        self.verdicts.clear();
        for report in self.reports.iter().filter(|report| report.health != Health::Unknown) {
            if let Some(device) = subject(report, &self.claims, cluster).filter(|id| is_here(id))
                && self.verdict(device) != Health::Unhealthy
            {
                self.verdicts.insert(device.clone(), report.health);
            }
        }
    }

    pub fn verdict(&self, device: &DeviceId) -> Health {
        self.verdicts.get(device).copied().unwrap_or_default()
    }

    pub fn saying(&self, health: Health) -> impl Iterator<Item = &DeviceId> {
        self.verdicts.iter().filter(move |(_, said)| **said == health).map(|(device, _)| device)
    }

    /// A pod with admin access is there to look at the device, and is left to.
    pub fn sick_devices_in_use(&self) -> impl Iterator<Item = &DeviceId> {
        let grants = self.claims.iter().flat_map(|held| &held.grants);
        let used = grants.filter(|grant| !grant.admin).map(|grant| &grant.device);
        used.filter(|device| self.verdict(device) == Health::Unhealthy)
    }
}

/// The held device that a report is about. A CDI name, `vendor/class=name`, is the driver's to
/// choose. It counts if its request has one device, or if it ends in one device's name or UUID.
fn subject<'a>(
    report: &HealthReport,
    claims: &'a [Held],
    cluster: &Cluster,
) -> Option<&'a DeviceId> {
    let Some((_, name)) = report.resource.split_once('=') else {
        let mut devices = claims.iter().flat_map(|held| &held.grants).map(|grant| &grant.device);
        return devices.find(|device| device.to_string() == *report.resource);
    };
    let held = claims.iter().find(|held| held.entry == report.claim)?;
    let asked = |grant: &&Grant| {
        let request = grant.request.split('/').next();
        report.request.as_ref().is_none_or(|named| named.split('/').next() == request)
    };
    let devices = || held.grants.iter().filter(asked).map(|grant| &grant.device);
    let ends_in = |word: &str| {
        name.strip_suffix(word).is_some_and(|rest| rest.is_empty() || rest.ends_with(['-', '_']))
    };
    let is_named = |id: &&DeviceId| {
        let uuid =
            cluster.devices.inventory.device(id).and_then(|it| it.description.attribute("uuid"));
        ends_in(&id.name)
            || matches!(uuid, Some(Attribute::One(Scalar::String(uuid))) if ends_in(uuid))
    };
    only(devices()).or_else(|| only(devices().filter(is_named)))
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
