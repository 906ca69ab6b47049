//! Nodes join, fail, come back and are deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use windlass_core::Time;
use windlass_core::object::{
    Effect, Key, Kind, Name, Node, Object, Pod, Resources, Taint, Warning,
};

use super::pods::{PodId, gpus_requested};
use super::{Timer, World};
use crate::ledger::{MilliGpus, plugin_gpus};

/// The node lifecycle controller's taint for a node that has gone silent.
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

struct Machine {
    /// As it is when healthy.
    node: Node,
    free_gpus: MilliGpus,
    pods: BTreeSet<PodId>,
    /// Pods that were on it when it shut down. Some may be gone.
    remnants: Vec<PodId>,
    down_until: Option<Time>,
}

#[derive(Default)]
pub struct Nodes(BTreeMap<Name, Machine>);

impl Nodes {
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.0.get(name).map(|machine| &machine.node)
    }

    pub fn all(&self) -> impl Iterator<Item = &Node> {
        self.0.values().map(|machine| &machine.node)
    }

    pub fn that_are_up(&self) -> impl Iterator<Item = &Node> {
        self.0.values().filter(|machine| machine.down_until.is_none()).map(|machine| &machine.node)
    }

    /// Whether the pod's node has failed.
    pub fn is_down(&self, pod: &Pod) -> bool {
        let machine = pod.node.as_ref().and_then(|name| self.0.get(name));
        machine.is_some_and(|machine| machine.down_until.is_some())
    }

    /// Whether it has been deleted or has shut down.
    pub fn has_no_machine(&self, name: &str) -> bool {
        self.0.get(name).is_none_or(|machine| {
            machine.down_until.is_some()
                && machine.node.machine.warning == Some(Warning::ShuttingDown)
        })
    }

    pub fn pods_on(&self, name: &str) -> impl Iterator<Item = PodId> {
        self.0.get(name).into_iter().flat_map(|machine| machine.pods.iter().copied())
    }

    fn under(&mut self, pod: &Pod) -> Option<&mut Machine> {
        self.0.get_mut(pod.node.as_ref()?)
    }
}

impl World<'_> {
    /// It may take the place of a node that has shut down, whose GPUs are no longer paid for.
    pub(super) fn add_node(&mut self, node: Node) {
        let free_gpus = plugin_gpus(&node.allocatable);
        self.work.ledger.pay_for_gpus(self.now, free_gpus);
        let remnants = self.nodes.0.remove(&node.name).map_or_default(|it| it.remnants);
        let machine = Machine {
            node: node.clone(),
            free_gpus,
            pods: BTreeSet::new(),
            remnants,
            down_until: None,
        };
        self.nodes.0.insert(node.name.clone(), machine);
        self.publish(Object::Node(node));
        self.controllers.wake_daemon_sets();
    }

    /// GPUs are taken away only from a node without pods.
    pub(super) fn resize_node(&mut self, name: &Name, allocatable: Resources) {
        let Some(machine) = self.nodes.0.get_mut(name) else { return };
        let more = plugin_gpus(&allocatable) - plugin_gpus(&machine.node.allocatable);
        machine.free_gpus += more;
        self.work.ledger.pay_for_gpus(self.now, more);
        self.change_node(name, |node| node.allocatable = allocatable);
    }

    /// The Node stays, until it is deleted or another machine starts behind it.
    pub(super) fn shut_down_node(&mut self, name: &Name) {
        let Some(machine) = self.nodes.0.get_mut(name) else { return };
        machine.down_until = Some(self.now + Duration::MAX);
        let pods = machine.pods.clone();
        machine.remnants.extend(&pods);
        self.change_node(name, |node| node.machine.warning = Some(Warning::ShuttingDown));
        pods.into_iter().for_each(|pod| self.shut_down_pod(pod));
    }

    /// The pod garbage collector removes what was on it.
    pub(super) fn delete_node(&mut self, name: &Name) {
        let pods: Vec<_> = self.nodes.pods_on(name).collect();
        pods.into_iter().for_each(|pod| self.kill_pod(pod));
        let Some(machine) = self.nodes.0.remove(name) else { return };
        machine.remnants.into_iter().for_each(|pod| self.remove_pod(pod));
        self.work.ledger.pay_for_gpus(self.now, -plugin_gpus(&machine.node.allocatable));
        self.publish_deletion(Kind::Node, Key::global(name.clone()));
        self.controllers.wake_daemon_sets();
    }

    /// Manifests can overcommit a node, or name one that they lack. No GPU is counted twice.
    pub(super) fn enter_node(&mut self, id: PodId) {
        let pod = &mut self.pods[id];
        if let Some(machine) = self.nodes.under(&pod.pod) {
            pod.gpus = gpus_requested(&pod.pod).min(machine.free_gpus);
            machine.free_gpus -= pod.gpus;
            machine.pods.insert(id);
            let name = machine.node.name.clone();
            self.review_vacancy(&name);
        }
    }

    pub(super) fn leave_node(&mut self, id: PodId) {
        let pod = &mut self.pods[id];
        if let Some(machine) = self.nodes.under(&pod.pod) {
            machine.free_gpus += std::mem::take(&mut pod.gpus);
            machine.pods.remove(&id);
            let name = machine.node.name.clone();
            self.review_vacancy(&name);
        }
    }

    /// Publishes the node as it is after the change, with the marks of any outage.
    pub(super) fn change_node(&mut self, name: &Name, change: impl FnOnce(&mut Node)) {
        let Some(machine) = self.nodes.0.get_mut(name) else { return };
        change(&mut machine.node);
        let mut node = machine.node.clone();
        if machine.down_until.is_some() {
            let taint = |effect| Taint { key: UNREACHABLE.into(), value: Name::default(), effect };
            node.taints.extend([Effect::NoSchedule, Effect::NoExecute].map(taint));
            (node.unready, node.machine.ready_since) = (true, None);
        }
        self.publish(Object::Node(node));
    }

    pub(super) fn fail_node(&mut self, name: &Name, length: Option<Duration>) {
        let Some(machine) = self.nodes.0.get_mut(name) else { return };
        let was_up = machine.down_until.is_none();
        machine.down_until =
            machine.down_until.max(Some(self.now + length.unwrap_or(Duration::MAX)));
        let pods = machine.pods.clone();
        if let Some(length) = length {
            self.set_timer(length, Timer::NodeRepaired(name.clone()));
        }
        if was_up {
            self.work.history.node_failures += 1;
            self.change_node(name, |_| {});
            pods.into_iter().for_each(|pod| self.kill_pod(pod));
        }
    }

    pub(super) fn repair_node(&mut self, name: &Name) {
        let Some(machine) = self.nodes.0.get_mut(name) else { return };
        // Outages can overlap.
        if machine.down_until.take_if(|until| *until <= self.now).is_some() {
            let (node, bound_meanwhile) = (machine.node.clone(), machine.pods.clone());
            self.publish(Object::Node(node));
            bound_meanwhile.into_iter().for_each(|pod| self.await_start(pod));
            self.controllers.wake_daemon_sets();
        }
    }
}
