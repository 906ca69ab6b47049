//! A cluster that carries out the engine's actions at once, and builders for its objects.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use windlass_core::object::*;
use windlass_core::{Action, ActionId, ClaimWrite, Engine, Event, Outcome, Settings, Time};

pub const GPU: &str = "nvidia.com/gpu";
pub const HOST: &str = "kubernetes.io/hostname";

type Interference = Box<dyn FnMut(&Action) -> Option<Outcome>>;

pub struct World {
    pub engine: Engine,
    pub now: Time,
    pub pods: BTreeMap<String, Pod>,
    /// What a restarted engine lists, beside the pods.
    pub objects: BTreeMap<(Kind, Key), Object>,
    pub log: Vec<Action>,
    /// Answers an action in place of carrying it out.
    pub interference: Interference,
    /// Evicted pods stay terminating until a test deletes them.
    pub slow_exits: bool,
    /// Their controllers create evicted pods again.
    pub replaces_victims: bool,
    pub cloud: crate::cloud::Cloud,
    /// If set, events wait here for a test to deliver them.
    pub watches: Option<BTreeMap<Kind, VecDeque<Event>>>,
}

impl World {
    pub fn new(nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut world = Self {
            engine: Engine::new(Settings::default()),
            now: Time(1_000_000),
            pods: BTreeMap::new(),
            objects: BTreeMap::new(),
            log: Vec::new(),
            interference: Box::new(|_| None),
            slow_exits: false,
            replaces_victims: false,
            cloud: Default::default(),
            watches: None,
        };
        nodes.into_iter().for_each(|node| world.apply(Object::Node(node)));
        world
    }

    pub fn of_gpu_nodes(count: usize, gpus: i64) -> Self {
        Self::new((0..count).map(|index| node(&format!("n{index}"), gpus)))
    }

    pub fn apply(&mut self, object: Object) {
        self.objects.insert(object.identity(), object.clone());
        self.tell(object.identity().0, Event::Applied(object));
    }

    fn tell(&mut self, kind: Kind, event: Event) {
        match &mut self.watches {
            Some(watches) => watches.entry(kind).or_default().push_back(event),
            None => self.engine.handle(self.now, event),
        }
    }

    pub fn remove(&mut self, kind: Kind, key: Key) {
        self.objects.remove(&(kind, key.clone()));
        self.tell(kind, Event::Deleted(kind, key));
    }

    pub fn add(&mut self, pods: impl IntoIterator<Item = Pod>) {
        for mut pod in pods {
            pod.created = self.now;
            self.store(pod);
        }
    }

    /// Adds pods a moment after the last ones, and lets the engine place them.
    pub fn submit(&mut self, pods: impl IntoIterator<Item = Pod>) {
        self.add(pods);
        self.run_for(2);
    }

    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods[name].clone();
        change(&mut pod);
        self.store(pod);
    }

    pub fn delete(&mut self, name: &str) {
        let pod = self.pods.remove(name).expect("the pod exists");
        self.tell(Kind::Pod, Event::Deleted(Kind::Pod, pod.key));
    }

    /// Deletes a pod, and creates it again as its controller would.
    pub fn replace(&mut self, name: &str) {
        let mut pod = self.pods[name].clone();
        self.delete(name);
        pod.uid = format!("{}+", pod.uid).into();
        (pod.node, pod.nominated_node, pod.reported, pod.phase) = Default::default();
        (pod.standing.started, pod.standing.charged_to, pod.mooring.reclaim_at) =
            (None, None, None);
        pod.membership.iter_mut().for_each(|membership| membership.marks = Marks::default());
        self.add([pod]);
    }

    pub fn succeed(&mut self, name: &str) {
        let finished = Some(self.now);
        self.edit(name, |pod| pod.phase = Phase::Succeeded { finished });
    }

    fn store(&mut self, mut pod: Pod) {
        if self.watches.is_some() {
            pod.version = (pod.version.parse().unwrap_or(0u64) + 1).to_string().into();
        }
        self.pods.insert(pod.key.name.to_string(), pod.clone());
        self.tell(Kind::Pod, Event::Applied(Object::Pod(Box::new(pod))));
    }

    pub fn restart(&mut self) {
        self.engine = Engine::new(Settings::default());
        let pods = self.pods.values().map(|pod| Object::Pod(Box::new(pod.clone())));
        for object in pods.chain(self.objects.values().cloned()) {
            self.engine.handle(self.now, Event::Applied(object));
        }
    }

    pub fn run_for(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        for _ in 0..20_000 {
            let actions = self.engine.poll(self.now);
            let was_idle = actions.is_empty();
            actions.into_iter().for_each(|(id, action)| self.carry_out(id, action));
            match self.engine.next_wakeup().filter(|time| *time <= end) {
                _ if !was_idle => {}
                Some(time) => self.now = self.now.max(time),
                None => return self.now = end,
            }
        }
        panic!("the engine never came to rest");
    }

    pub fn carry_out(&mut self, id: ActionId, action: Action) {
        let outcome = (self.interference)(&action).unwrap_or_else(|| self.perform(&action));
        self.log.push(action);
        self.engine.handle(self.now, Event::Finished(id, outcome));
    }

    pub fn perform(&mut self, action: &Action) -> Outcome {
        let now = self.now;
        match action {
            Action::Bind { pod, node, marks, queue } => self.edit(&pod.key.name, |pod| {
                assert!(pod.node.is_none(), "{} is bound twice", pod.key);
                (pod.node, pod.phase) = (Some(node.clone()), Phase::Running);
                (pod.standing.started, pod.standing.charged_to) = (Some(now), queue.clone());
                pod.membership.iter_mut().for_each(|membership| membership.marks = *marks);
            }),
            Action::Mark { pod, marks } => self.edit(&pod.key.name, |pod| {
                pod.membership.iter_mut().for_each(|membership| membership.marks = *marks);
            }),
            Action::Evict { pod, .. } if self.slow_exits => {
                self.edit(&pod.key.name, |pod| pod.terminating = true);
            }
            Action::Evict { pod, .. } if self.replaces_victims => self.replace(&pod.key.name),
            Action::Evict { pod, .. } => self.delete(&pod.key.name),
            Action::ReportWait { pod, wait, nominated, .. } => self.edit(&pod.key.name, |pod| {
                (pod.reported, pod.nominated_node) =
                    (Some(wait.to_string().into()), nominated.clone());
            }),
            Action::ReportQueue { queue, status } => {
                if let Object::Queue(queue) =
                    self.objects[&(Kind::Queue, queue.key.clone())].clone()
                {
                    self.apply(Object::Queue(Queue { status: status.clone(), ..queue }));
                }
            }
            Action::Nodes(action) => return self.perform_for_nodes(action),
            Action::WriteClaim(write) => return self.write_claim(write),
            Action::ReadGroup { kind, key } => {
                return match self.objects.get(&(Kind::Group(*kind), key.clone())) {
                    Some(Object::Group(group)) => Outcome::Read(Box::new(group.clone())),
                    _ => Outcome::Gone,
                };
            }
            _ => {}
        }
        Outcome::Done
    }

    pub fn device_claim(&self, key: &Key) -> DeviceClaim {
        match &self.objects[&(Kind::DeviceClaim, key.clone())] {
            Object::DeviceClaim(claim) => (**claim).clone(),
            other => panic!("{other:?} is no claim"),
        }
    }

    pub fn store_claim(&mut self, mut claim: DeviceClaim) {
        claim.version = (claim.version.parse::<u64>().unwrap() + 1).to_string().into();
        self.apply(Object::DeviceClaim(Box::new(claim)));
    }

    fn write_claim(&mut self, write: &ClaimWrite) -> Outcome {
        let (target, version) = write.target().expect("no class serves an extended resource");
        let mut claim = self.device_claim(&target.key);
        if claim.version == *version {
            match write {
                ClaimWrite::Reserve { allocation, consumers, .. } => {
                    assert!(claim.protected && allocation.is_some() != claim.allocation.is_some());
                    if allocation.as_ref().is_some_and(|new| new.has_binding_conditions()) {
                        claim.readiness = Readiness::Waiting;
                    }
                    claim.allocation = allocation.clone().or(claim.allocation);
                    claim.consumers.extend_from_slice(consumers);
                }
                ClaimWrite::Release { consumers, deallocate, .. } => {
                    claim.consumers.retain(|consumer| !consumers.contains(consumer));
                    claim.allocation = claim.allocation.filter(|_| !deallocate);
                }
                ClaimWrite::Adopt { .. } => {}
                _ => claim.protected = true,
            }
            self.store_claim(claim);
        }
        Outcome::Claim(Box::new(self.device_claim(&target.key)))
    }

    pub fn node_of(&self, pod: &str) -> Option<&str> {
        self.pods[pod].node.as_deref()
    }

    /// How many pods whose names start so are bound and not on their way out.
    pub fn running(&self, prefix: &str) -> usize {
        let named = self.pods.iter().filter(|(name, _)| name.starts_with(prefix));
        named.filter(|(_, pod)| is_running(pod)).count()
    }

    pub fn message(&self, pod: &str) -> &str {
        self.pods[pod].reported.as_deref().unwrap_or_default()
    }

    pub fn evicted(&self) -> Vec<&str> {
        let victims = self.log.iter().filter_map(|action| match action {
            Action::Evict { pod, .. } => Some(&*pod.key.name),
            _ => None,
        });
        victims.collect()
    }

    pub fn reports(&self) -> usize {
        self.log.iter().filter(|action| matches!(action, Action::ReportWait { .. })).count()
    }
}

pub fn is_running(pod: &Pod) -> bool {
    pod.node.is_some() && !pod.terminating && !pod.phase.is_terminal()
}

pub fn node(name: &str, gpus: i64) -> Node {
    Node {
        name: name.into(),
        labels: [(HOST, name)].into_iter().collect(),
        allocatable: [(CPU, 96_000), (MEMORY, 768 << 30), (PODS, 110), (GPU, gpus)]
            .into_iter()
            .collect(),
        ..Node::default()
    }
}

pub fn in_zone(mut node: Node, zone: &str) -> Node {
    node.labels = node.labels.iter().cloned().chain([("zone".into(), zone.into())]).collect();
    node
}

pub fn pod(name: &str, gpus: i64) -> Pod {
    let mut pod = Pod { key: Key::new("default", name), ours: true, ..Pod::default() };
    pod.uid = format!("uid-{name}").into();
    pod.shape.requests = [(CPU, 1000), (GPU, gpus)].into_iter().collect();
    pod.owner = Some(owner(name));
    pod
}

pub fn owner(name: &str) -> Owner {
    Owner {
        uid: format!("uid-{name}").into(),
        workload: format!("Job/{name}").into(),
        revision: None,
    }
}

pub fn member(gang: &str, suffix: impl std::fmt::Display, min_count: u32, gpus: i64) -> Pod {
    let membership = Membership {
        gang: GangName { declared_by: None, name: gang.into(), run: "".into() },
        min_count: Some(min_count),
        ..Membership::default()
    };
    Pod {
        labels: [("app", gang)].into_iter().collect(),
        membership: Some(membership),
        owner: Some(owner(gang)),
        ..pod(&format!("{gang}-{suffix}"), gpus)
    }
}

/// A gang of exactly its minimum.
pub fn gang(name: &str, size: u32, gpus: i64) -> Vec<Pod> {
    (0..size).map(|index| member(name, index, size, gpus)).collect()
}

pub fn lone(prefix: &str, count: u32, gpus: i64) -> Vec<Pod> {
    (0..count).map(|index| pod(&format!("{prefix}-{index}"), gpus)).collect()
}

pub fn queue(name: &str, gpus: i64) -> Queue {
    let measure = Measure { resource: GPU.into(), model: None };
    let allowances = vec![Allowance { measure, reserved: 0, quota: gpus * 1000, limit: None }];
    Queue {
        name: name.into(),
        terms: QueueTerms { allowances, ..QueueTerms::default() },
        ..Queue::default()
    }
}

pub fn in_queue(queue: &str, pods: Vec<Pod>) -> Vec<Pod> {
    with(pods, |pod| pod.standing.queue = Some(queue.into()))
}

pub fn with(mut pods: Vec<Pod>, change: impl Fn(&mut Pod)) -> Vec<Pod> {
    pods.iter_mut().for_each(change);
    pods
}

pub fn group(kind: GroupKind, name: &str, min_count: u32) -> Group {
    Group {
        kind,
        key: Key::new("default", name),
        uid: format!("uid-{name}").into(),
        policy: Policy::Gang(GangPolicy { min_count, size: min_count, ..GangPolicy::default() }),
        priority: None,
        condition: None,
        context: GroupContext::default(),
    }
}

pub fn members_of(group: &Group, indexes: std::ops::Range<u32>, gpus: i64) -> Vec<Pod> {
    with(indexes.map(|index| member(&group.key.name, index, 0, gpus)).collect(), |pod| {
        let membership = pod.membership.as_mut().unwrap();
        membership.gang.declared_by = Some(group.kind);
        if group.kind == GroupKind::Job {
            membership.gang.run = group.uid.clone();
        }
    })
}

pub fn term(app: &str, topology_key: &str) -> PodTerm {
    let labels = Selector(vec![Requirement::equals("app", app)]);
    let pods = PodSelector { labels, namespaces: vec!["default".into()], namespace_selector: None };
    PodTerm { pods, topology_key: topology_key.into() }
}

pub fn spread(app: &str, topology_key: &str, required: bool) -> Spread {
    Spread {
        term: term(app, topology_key),
        required,
        max_skew: 1,
        min_domains: 0,
        honour_affinity: true,
        honour_taints: false,
    }
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap()),
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
