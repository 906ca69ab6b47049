//! The provider behind the world's node groups, and builders for them.

use std::collections::BTreeMap;
use std::time::Duration;

use windlass_core::object::*;
use windlass_core::{Action, Event, NodeAction, Outcome, ProviderCall, Time};

use crate::world::*;

pub const BOOT: u64 = 300;
/// Long enough for a node to boot, idle and go.
pub const SETTLE: u64 = 1800;

#[derive(Default)]
pub struct Cloud {
    pub pools: BTreeMap<String, Pool>,
    serial: u32,
}

#[derive(Default)]
pub struct Pool {
    pub size: u32,
    pub instances: Vec<Instance>,
    /// Orders that go past it are refused.
    pub stock: Option<u32>,
    /// Orders that go past it are accepted, and fail later.
    pub hidden_stock: Option<u32>,
    /// Seconds from a Node being ready to its GPUs registering.
    pub plugin_delay: u64,
    /// What its nodes are really like, if not as the template says.
    pub real: Option<NodeTemplate>,
    price: f64,
    fault: Option<(Time, Fault)>,
    told: Option<Stock>,
}

fn stock_out() -> Fault {
    Fault { kind: FaultKind::StockOut, words: "no stock".into() }
}

impl World {
    pub fn with_groups(groups: impl IntoIterator<Item = NodeGroup>) -> Self {
        let mut world = Self::new([]);
        groups.into_iter().for_each(|group| world.add_group(group));
        world
    }

    pub fn add_group(&mut self, group: NodeGroup) {
        self.cloud.pools.entry(group.name.to_string()).or_default().price =
            group.terms.hourly_price;
        self.apply(Object::NodeGroup(group.into()));
        self.publish_stock();
    }

    pub fn pool(&mut self, group: &str) -> &mut Pool {
        self.cloud.pools.get_mut(group).unwrap()
    }

    pub fn node_group(&self, name: &str) -> NodeGroup {
        match &self.objects[&(Kind::NodeGroup, Key::global(name))] {
            Object::NodeGroup(group) => (**group).clone(),
            other => panic!("{other:?} is no node group"),
        }
    }

    pub fn find_node(&self, name: &str) -> Option<Node> {
        match self.objects.get(&(Kind::Node, Key::global(name)))? {
            Object::Node(node) => Some(node.clone()),
            _ => None,
        }
    }

    pub fn edit_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let mut node = self.find_node(name).expect("the node exists");
        change(&mut node);
        self.apply(Object::Node(node));
    }

    /// Of each group, by name.
    pub fn sizes(&self) -> Vec<u32> {
        self.cloud.pools.values().map(|pool| pool.size).collect()
    }

    pub fn orders(&self) -> Vec<(&str, u32)> {
        let orders = self.log.iter().filter_map(|action| match action {
            Action::Nodes(NodeAction::Call { group, call: ProviderCall::Grow(order) }) => {
                Some((&**group, order.count))
            }
            _ => None,
        });
        orders.collect()
    }

    /// As `run_for`, with machines booting.
    pub fn live_for(&mut self, seconds: u64) {
        for _ in 0..seconds.div_ceil(5) {
            self.tend_cloud();
            self.run_for(5);
        }
    }

    pub fn tend_cloud(&mut self) {
        self.boot_machines();
        self.publish_stock();
    }

    pub fn publish_stock_anew(&mut self) {
        self.cloud.pools.values_mut().for_each(|pool| pool.told = None);
        self.publish_stock();
    }

    pub fn price_of(&self, group: &str) -> f64 {
        self.cloud.pools[group].price
    }

    pub fn restart_with_cloud(&mut self) {
        self.restart();
        self.cloud.pools.values_mut().for_each(|pool| pool.told = None);
    }

    /// The machine is gone at once, with its Node and its pods.
    pub fn destroy(&mut self, name: &str) {
        for pool in self.cloud.pools.values_mut() {
            pool.size -= pool.instances.extract_if(.., |it| &*it.id == name).count() as u32;
        }
        self.remove(Kind::Node, Key::global(name));
        self.remove(Kind::DeviceSlice, Key::global(name));
        let lost = self
            .pods
            .iter()
            .filter(|(_, pod)| pod.node.as_deref() == Some(name) && !pod.phase.is_terminal());
        for pod in lost.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.replace(&pod);
        }
    }

    fn publish_stock(&mut self) {
        for (name, pool) in &mut self.cloud.pools {
            let (instances, fault) = (pool.instances.clone(), pool.fault.clone());
            let stock = Stock { size: pool.size, instances, fault, template: None };
            if pool.told.replace(stock.clone()).as_ref() != Some(&stock) {
                self.engine.handle(self.now, Event::Stocked(name.as_str().into(), Ok(stock)));
            }
        }
    }

    fn boot_machines(&mut self) {
        let now = self.now;
        for name in self.cloud.pools.keys().cloned().collect::<Vec<_>>() {
            let template = self.node_group(&name).terms.template;
            let pool = self.cloud.pools.get_mut(&name).unwrap();
            while pool.instances.len()
                < pool.size.min(pool.hidden_stock.unwrap_or(u32::MAX)) as usize
            {
                self.cloud.serial += 1;
                let id = Name::from(format!("{name}-{:02}", self.cloud.serial));
                let (provider_id, created) = (Some(id.clone()), Some(now));
                let state = InstanceState::Creating;
                pool.instances.push(Instance { id, provider_id, node: None, state, created });
            }
            if pool.instances.len() < pool.size as usize {
                pool.fault = Some((now, stock_out()));
            }
            let (template, delay) = (pool.real.clone().unwrap_or(template), pool.plugin_delay);
            let mut booted = Vec::new();
            for instance in &mut pool.instances {
                let age = now.since(instance.created.unwrap()).as_secs();
                if age >= BOOT {
                    let is_new = std::mem::take(&mut instance.state) == InstanceState::Creating;
                    booted.push((instance.id.clone(), is_new, age >= BOOT + delay));
                }
            }
            for (id, is_new, has_gpus) in booted {
                let offered = template.allocatable.iter().filter(|(of, _)| has_gpus || !is_gpu(of));
                let allocatable = offered.map(|(of, amount)| (of.clone(), amount)).collect();
                let mut node = match self.find_node(&id) {
                    None if is_new => new_node(&id, &template, now),
                    Some(node) if node.allocatable != allocatable => node,
                    _ => continue,
                };
                node.allocatable = allocatable;
                self.apply(Object::Node(node));
                for mut slice in template.slices.iter().cloned() {
                    (slice.name, slice.pool.name) = (id.clone(), id.clone());
                    slice
                        .devices
                        .iter_mut()
                        .for_each(|device| device.reach = Reach::Node(id.clone()));
                    self.apply(Object::DeviceSlice(slice));
                }
            }
        }
    }

    pub fn perform_for_nodes(&mut self, action: &NodeAction) -> Outcome {
        match action {
            NodeAction::Record { group, version, status } => {
                let stored = self.node_group(&group.key.name);
                if stored.version != *version {
                    return Outcome::Stale;
                }
                let version = Name::from(format!("{}", version.parse::<u64>().unwrap() + 1));
                let group =
                    NodeGroup { version: version.clone(), status: (**status).clone(), ..stored };
                self.apply(Object::NodeGroup(group.into()));
                return Outcome::Stored(version);
            }
            NodeAction::Call { group, call } => return self.call_provider(group, call),
            NodeAction::Taint { node, leaving } if self.find_node(&node.key.name).is_some() => {
                self.edit_node(&node.key.name, |node| {
                    node.taints.retain(|taint| &*taint.key != LEAVING_TAINT);
                    node.taints.extend(leaving.map(|why| Taint {
                        key: LEAVING_TAINT.into(),
                        value: why.name().into(),
                        effect: Effect::NoSchedule,
                    }));
                });
            }
            NodeAction::Taint { .. } => return Outcome::Gone,
            NodeAction::Warn { pod, .. } if !self.pods.contains_key(&*pod.key.name) => {
                return Outcome::Gone;
            }
            NodeAction::Warn { pod, reclaim_at } => {
                self.edit(&pod.key.name, |pod| pod.mooring.reclaim_at = Some(*reclaim_at));
            }
            NodeAction::Sweep { pod } => self.delete(&pod.key.name),
        }
        Outcome::Done
    }

    fn call_provider(&mut self, group: &str, call: &ProviderCall) -> Outcome {
        let stored = self.node_group(group);
        let pool = self.pool(group);
        match call {
            ProviderCall::Grow(order) => {
                assert!(stored.status.orders.contains(order), "an order is stored first");
                assert!(order.size <= stored.terms.max_nodes, "{order:?} passes the maximum");
                if pool.stock.is_some_and(|stock| order.size > stock) {
                    return Outcome::Failed(stock_out());
                }
                pool.size = pool.size.max(order.size);
            }
            ProviderCall::Cancel { size } => {
                pool.size = pool.size.min(*size).max(pool.instances.len() as u32);
            }
            ProviderCall::Remove(ids) => {
                let is_on = |pod: &&Pod| pod.node.as_ref().is_some_and(|node| ids.contains(node));
                let is_ending = |pod: &Pod| {
                    self.find_node(pod.node.as_ref().unwrap())
                        .is_none_or(|it| it.machine.warning.is_some())
                };
                let busy =
                    self.pods.values().filter(is_on).find(|pod| is_running(pod) && !is_ending(pod));
                assert!(
                    busy.is_none(),
                    "{ids:?} go while {:?} runs",
                    busy.map(|pod| (&pod.key, &pod.node))
                );
                ids.iter().for_each(|id| self.destroy(id));
            }
        }
        self.publish_stock();
        Outcome::Done
    }
}

fn new_node(name: &Name, template: &NodeTemplate, now: Time) -> Node {
    let machine = Machine {
        provider_id: name.clone(),
        boot_id: "first".into(),
        created: now,
        ready_since: Some(now),
        ..Machine::default()
    };
    Node {
        name: name.clone(),
        labels: template.labels.iter().cloned().chain([(HOST.into(), name.clone())]).collect(),
        taints: template.taints.clone(),
        machine: machine.into(),
        ..Node::default()
    }
}

pub fn offering(name: &str, gpus: i64, hourly_price: f64, max_nodes: u32) -> NodeGroup {
    let template = NodeTemplate { allocatable: node(name, gpus).allocatable, ..Default::default() };
    let terms = NodeGroupTerms { max_nodes, hourly_price, template, ..NodeGroupTerms::default() };
    NodeGroup {
        name: name.into(),
        uid: name.into(),
        version: "1".into(),
        terms,
        ..Default::default()
    }
}

pub fn labelled(mut group: NodeGroup, key: &str, value: &str) -> NodeGroup {
    let labels = &mut group.terms.template.labels;
    *labels = labels.iter().cloned().chain([(key.into(), value.into())]).collect();
    group
}

pub fn bought_as(mut group: NodeGroup, capacity: CapacityType) -> NodeGroup {
    group.terms.capacity = Some(capacity);
    group
}

pub fn service(name: &str, count: u32, gpus: i64) -> Vec<Pod> {
    with(lone(name, count, gpus), |pod| {
        pod.labels = [("app", name)].into_iter().collect();
        pod.owner = Some(Owner { workload: format!("Deployment/{name}").into(), ..owner(name) });
        (pod.standing.service, pod.mooring.grace) = (true, Duration::from_secs(30));
    })
}

pub fn confined_to(level: &str, pods: Vec<Pod>) -> Vec<Pod> {
    with(pods, |pod| pod.membership.as_mut().unwrap().topology_key = Some(level.into()))
}

pub fn budget_for(app: &str, allowed: u32) -> Object {
    let selector = Selector(vec![Requirement::equals("app", app)]);
    Object::DisruptionBudget(DisruptionBudget { key: Key::new("default", app), selector, allowed })
}
