//! Quarantines the devices that pods report unhealthy, records them on the pod's Node, and then
//! evicts the pod so that its gang is repaired elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Engine;
use super::outbox::Task;
use super::timers::Timer;
use super::witness::Witness;
use crate::object::{DeviceId, Health, Key, Name, Pod, Quarantine};
use crate::{Action, Eviction, Notice, Outcome};

/// Between tries of a refused record, or of an eviction that has to wait.
const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Wards {
    by_node: BTreeMap<Name, Ward>,
    node_of: BTreeMap<Key, Name>,
    /// Nodes whose reports or record have changed since the last review.
    changed: BTreeSet<Name>,
}

/// One node's reports and record.
#[derive(Default)]
struct Ward {
    witnesses: BTreeMap<Key, Witness>,
    /// Pods that were deleted before their last report was reviewed.
    departed: Vec<Witness>,
    /// The record as the watch last showed it, with our finished writes, and as it should be.
    watched: Quarantine,
    stored: Quarantine,
    wanted: Quarantine,
    /// What the inventory has been told.
    enforced: BTreeSet<DeviceId>,
    is_writing: bool,
    sent: (Quarantine, Quarantine),
}

impl Ward {
    /// A running pod's word counts for more than a finished one's, and among running pods one
    /// `Unhealthy` is enough.
    fn hear_witnesses(&mut self) {
        let departed = std::mem::take(&mut self.departed);
        let all = || self.witnesses.values().chain(&departed);
        let said_now = |health| -> BTreeSet<&DeviceId> {
            all().filter(|one| one.is_present).flat_map(|one| one.saying(health)).collect()
        };
        let recovered = &said_now(Health::Healthy) - &said_now(Health::Unhealthy);
        let Quarantine { devices, heard } = &mut self.wanted;
        for witness in all() {
            for device in witness.saying(Health::Unhealthy) {
                let report = (witness.uid.clone(), device.clone());
                if !heard.contains(&report) && devices.len() < Quarantine::MOST_DEVICES {
                    devices.insert(device.clone());
                    heard.extend((heard.len() < Quarantine::MOST_HEARD).then_some(report));
                }
            }
        }
        devices.retain(|device| !recovered.contains(device));
        heard.retain(|(uid, device)| {
            let witness = self.witnesses.values().find(|witness| witness.uid == *uid);
            witness.is_some_and(|witness| witness.verdict(device) != Health::Healthy)
        });
    }

    fn is_empty(&self) -> bool {
        let records = [&self.watched, &self.stored, &self.wanted];
        self.witnesses.is_empty()
            && !self.is_writing
            && records.into_iter().all(|record| *record == Quarantine::default())
    }
}

impl Wards {
    pub fn has_news(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn note_node(&mut self, node: &Name) {
        self.changed.insert(node.clone());
    }

    pub fn pods(&self) -> impl Iterator<Item = &Key> {
        self.node_of.keys()
    }

    pub fn quarantined(&self) -> impl Iterator<Item = (&Name, &DeviceId)> {
        self.by_node.iter().flat_map(|(node, ward)| ward.enforced.iter().map(move |it| (node, it)))
    }

    pub fn witness(&self, pod: &Key) -> Option<&Witness> {
        self.by_node.get(self.node_of.get(pod)?)?.witnesses.get(pod)
    }

    /// Something has changed that the pod's reports may depend on.
    pub fn note_pod(&mut self, pod: &Key) {
        self.changed.extend(self.node_of.get(pod).cloned());
    }

    pub fn forget_pod(&mut self, pod: &Key) {
        let Some(node) = self.node_of.remove(pod) else { return };
        let ward = self.ward(&node);
        if let Some(mut witness) = ward.witnesses.remove(pod) {
            witness.is_present = false;
            ward.departed.push(witness);
        }
    }

    /// Our changes that are not stored yet stay on top of whatever the watch shows.
    pub fn watch_record(&mut self, node: &Name, record: Option<&Quarantine>) {
        let record = record.cloned().unwrap_or_default();
        let none = Quarantine::default();
        if record == *self.by_node.get(node).map_or(&none, |ward| &ward.watched) {
            return;
        }
        let ward = self.ward(node);
        let mut wanted = record.clone();
        wanted.follow(&ward.stored, &ward.wanted);
        (ward.watched, ward.stored, ward.wanted) = (record.clone(), record, wanted);
    }

    fn ward(&mut self, node: &Name) -> &mut Ward {
        self.note_node(node);
        self.by_node.entry(node.clone()).or_default()
    }
}

impl Engine {
    /// Also for a pod that has finished: a broken device often ends its pod.
    pub(super) fn take_health_reports(&mut self, pod: &Pod) {
        let node = pod.node.as_ref().filter(|_| !pod.health.is_empty());
        if self.wards.witness(&pod.key).is_some_and(|it| it.uid != pod.uid || node.is_none()) {
            self.wards.forget_pod(&pod.key);
        }
        let Some(node) = node else { return };
        self.wards.node_of.insert(pod.key.clone(), node.clone());
        let witness = self.wards.ward(node).witnesses.entry(pod.key.clone()).or_default();
        witness.update(pod);
        witness.identify_devices(&self.cluster, node);
    }

    pub(super) fn review_health(&mut self) {
        while let Some(node) = self.wards.changed.pop_first() {
            let Some(mut ward) = self.wards.by_node.remove(&node) else { continue };
            for witness in ward.witnesses.values_mut() {
                witness.identify_devices(&self.cluster, &node);
            }
            ward.hear_witnesses();
            self.enforce_quarantine(&mut ward);
            if ward.wanted != ward.stored && !std::mem::replace(&mut ward.is_writing, true) {
                self.outbox.push_urgent(Task::RecordHealth(node.clone()));
            }
            self.evacuate(&node, &mut ward);
            if !ward.is_empty() {
                self.wards.by_node.insert(node, ward);
            }
        }
    }

    /// `ward` is out of the map. A device that spans nodes may be on another's record too.
    fn enforce_quarantine(&mut self, ward: &mut Ward) {
        let before = std::mem::replace(&mut ward.enforced, ward.wanted.devices.clone());
        for device in before.symmetric_difference(&ward.enforced) {
            let has_it = |ward: &Ward| ward.enforced.contains(device);
            let quarantined = has_it(ward) || self.wards.by_node.values().any(has_it);
            self.change_inventory(|inventory| inventory.set_quarantined(device, quarantined));
        }
    }

    /// Only once the record is stored: the pod's status is the only other trace of the fault.
    fn evacuate(&mut self, node: &Name, ward: &mut Ward) {
        let is_recorded = |device: &DeviceId| {
            ward.stored.devices.contains(device) && ward.enforced.contains(device)
        };
        for (key, witness) in &mut ward.witnesses {
            let sick = witness.sick_devices_in_use().find(|device| is_recorded(device)).cloned();
            let Some((device, id)) = sick.zip(self.pods.find(key)) else { continue };
            if !self.pods[id].is_running() {
                continue;
            }
            if !self.may_be_evicted(id) {
                if witness.told_of.replace(device.clone()).as_ref() != Some(&device) {
                    self.notify(id, Notice::DeviceUnhealthy { device });
                }
            } else if !self.evict_to_replace(id, Eviction::Unhealthy) {
                self.timers.set(Timer::Health(node.clone()), self.now + RETRY);
            }
        }
    }

    pub(super) fn health_record(&mut self, node: &Name) -> Option<Action> {
        let ward = self.wards.by_node.get_mut(node)?;
        ward.sent = (ward.stored.clone(), ward.wanted.clone());
        let (from, to) = ward.sent.clone();
        ward.is_writing = from != to;
        ward.is_writing.then(|| Action::RecordHealth {
            node: node.clone(),
            from: from.into(),
            to: to.into(),
        })
    }

    pub(super) fn finish_health_record(&mut self, node: Name, outcome: &Outcome) {
        if !matches!(outcome, Outcome::Done | Outcome::Gone) {
            return self.timers.set(Timer::Resend(Task::RecordHealth(node)), self.now + RETRY);
        }
        let ward = self.wards.ward(&node);
        let (from, to) = std::mem::take(&mut ward.sent);
        ward.stored.follow(&from, &to);
        ward.is_writing = false;
        if *outcome == Outcome::Gone {
            // So that a namesake's empty record is news.
            ward.watched = ward.stored.clone();
        }
    }
}
