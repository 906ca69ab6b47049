//! Applies watch events to the model, and notes whom each could help.

use super::Engine;
use super::holds::Holder;
use crate::object::{DisruptionBudget, Key, Kind, Node, Object};
use crate::{Preparation, Wait};

impl Engine {
    pub(super) fn apply(&mut self, object: Object) {
        let (kind, key) = object.identity();
        if let Some(unconfirmed) = self.lists.get_mut(&kind) {
            unconfirmed.remove(&key);
        }
        match object {
            Object::Pod(pod) => {
                self.take_health_reports(&pod);
                self.note_remnant(&key, Some(&pod));
                self.apply_pod(*pod);
            }
            Object::Node(node) => self.change_node(&key, Some(node)),
            Object::Group(group) => self.change_group(group.kind, &key, Some(group)),
            Object::Queue(queue) => self.queues.apply(queue),
            Object::DisruptionBudget(budget) => self.change_budget(&key, Some(budget)),
            Object::Namespace(namespace) => {
                if self.cluster.neighbours.set_namespace(namespace.name, Some(namespace.labels)) {
                    self.backlog.wake_all();
                }
            }
            other if kind.is_about_node_groups() => self.change_fleet(kind, &key, Some(other)),
            device if kind.is_about_devices() => self.change_devices(kind, &key, Some(device)),
            storage => self.change_storage(kind, &key, Some(storage)),
        }
    }

    pub(super) fn delete(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::Pod => {
                self.wards.forget_pod(key);
                self.note_remnant(key, None);
                self.pods.find(key).into_iter().for_each(|id| self.remove_pod(id));
            }
            Kind::Node => self.change_node(key, None),
            Kind::Group(kind) => self.change_group(kind, key, None),
            Kind::Queue => self.queues.remove(&key.name),
            Kind::DisruptionBudget => self.change_budget(key, None),
            Kind::Namespace => drop(self.cluster.neighbours.set_namespace(key.name.clone(), None)),
            _ if kind.is_about_node_groups() => self.change_fleet(kind, key, None),
            _ if kind.is_about_devices() => self.change_devices(kind, key, None),
            storage => self.change_storage(storage, key, None),
        }
    }

    pub(super) fn start_list(&mut self, kind: Kind) {
        let known = match kind {
            Kind::Pod => {
                let keys = self.pods.iter().map(|pod| &pod.reference.key);
                keys.chain(self.wards.pods()).cloned().collect()
            }
            Kind::Node => self.cluster.nodes.names().cloned().map(Key::global).collect(),
            Kind::Namespace => {
                self.cluster.neighbours.namespaces().cloned().map(Key::global).collect()
            }
            Kind::Queue => self.queues.names().cloned().map(Key::global).collect(),
            Kind::DisruptionBudget => self.budgets.keys().cloned().collect(),
            Kind::Group(kind) => {
                let groups = self.gangs.groups.values().filter(|group| group.kind == kind);
                groups.map(|group| group.key.clone()).collect()
            }
            _ if kind.is_about_node_groups() => self.fleet.keys(kind),
            _ if kind.is_about_devices() => self.start_device_list(kind),
            storage => self.cluster.storage.keys(storage).into_iter().collect(),
        };
        self.lists.insert(kind, known);
    }

    pub(super) fn finish_list(&mut self, kind: Kind) {
        for key in self.lists.remove(&kind).unwrap_or_default() {
            self.delete(kind, &key);
        }
        if self.lists.is_empty() {
            self.reconcile_all_claims();
        }
    }

    fn change_budget(&mut self, key: &Key, budget: Option<DisruptionBudget>) {
        self.budgets.set(key, budget);
        self.fleet.note_budgets(self.now);
        self.note_contest_changed();
    }

    fn change_node(&mut self, key: &Key, mut node: Option<Node>) {
        self.wards.watch_record(&key.name, node.as_ref().and_then(|it| it.quarantine.as_deref()));
        self.note_node(&key.name, node.as_mut());
        self.store_node(&key.name, node);
    }

    pub(super) fn store_node(&mut self, name: &str, node: Option<Node>) {
        let was_in_outage = self.is_in_outage();
        match node {
            Some(node) => {
                if let Some(changed) = self.cluster.apply_node(node) {
                    self.backlog.note_topology(Some(changed));
                    self.queues.nodes_changed = true;
                }
            }
            None if self.cluster.nodes.remove(name) => {
                self.break_promises_on(name);
                self.backlog.note_topology(None);
                // Room that was reserved or held there must be found elsewhere.
                self.queues.nodes_changed = true;
                self.holds.outdate_heads();
                let holders = self.holds.holders().filter_map(|holder| match holder {
                    Holder::Unit(unit) => Some(unit),
                    Holder::Heirs(_) | Holder::Growth(_) => None,
                });
                self.touched.extend(self.operations.keys().chain(holders));
            }
            None => {}
        }
        if was_in_outage && !self.is_in_outage() {
            self.backlog.contest_anew();
        }
    }

    fn change_storage(&mut self, kind: Kind, key: &Key, object: Option<Object>) {
        let storage = &mut self.cluster.storage;
        let claim = match (kind, &object) {
            (Kind::VolumeClaim, _) => Some(key.clone()),
            (_, Some(Object::Volume(volume))) => {
                volume.claim.as_ref().map(|(claim, _)| claim.clone())
            }
            _ => None,
        };
        let had_node = kind == Kind::VolumeClaim && storage.is_settled(key);
        match object {
            Some(object) => storage.apply(object),
            None => storage.remove(kind, key),
        }
        // A provisioner removes the selected node to ask for another.
        let was_turned_down = had_node && !storage.is_settled(key);
        self.backlog.note_storage();
        if kind == Kind::Volume {
            self.touched.extend(self.operations.keys());
        }
        let pods = match (kind, claim) {
            (Kind::StorageClass, _) => self.pods.wanting_claims(),
            (_, Some(claim)) => self.pods.wanting(&claim),
            _ => Vec::new(),
        };
        for pod in pods {
            if was_turned_down {
                self.abandon_volume(self.unit_of(pod), key, Wait::Preparing(Preparation::Volumes));
            }
            self.touch_pod(pod);
        }
    }
}
