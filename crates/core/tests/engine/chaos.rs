//! Seeded runs in which everything that can go wrong between the engine and the cluster does. Set
//! `WINDLASS_CHAOS_SEEDS` to a range such as `0..10000` for more of them, or to one that failed.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use windlass_core::object::*;
use windlass_core::sizing::{InPlace, Pair, Resizing, Wish};
use windlass_core::{
    Action, ActionId, Engine, Event, NodeAction, Outcome, Reference, Settings, Time,
};

use crate::cloud::*;
use crate::devices::{claiming, slice_of, whole};
use crate::invariants;
use crate::world::*;

const STEPS: usize = 700;
const RESIZED: i64 = 60;
const MOST_WORKLOADS: usize = 10;
const KINDS: [Kind; 9] = [
    Kind::Node,
    Kind::Pod,
    Kind::Queue,
    Kind::DisruptionBudget,
    Kind::DeviceSlice,
    Kind::DeviceClass,
    Kind::DeviceClaim,
    Kind::NodeGroup,
    Kind::NodePolicy,
];

struct Chaos {
    world: World,
    rng: Rng,
    in_flight: Vec<(ActionId, Action)>,
    /// Machines that their cloud takes back, and when.
    reclaims: Vec<(Time, Name)>,
    /// Of each action in the world's log.
    times: Vec<Time>,
    workloads: usize,
    /// Its spend is capped, so not all work may start.
    is_capped: bool,
}

impl Chaos {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut dra = offering("dra", 0, 20.0, 40);
        dra.terms.template.slices = vec![slice_of(&"template".into(), 4, |_| {})];
        let spot = bought_as(offering("spot", 4, 5.0, 4), CapacityType::Spot);
        let racked = |name| labelled(offering(name, 8, 24.0, 40), "rack", name);
        let mut world = World::with_groups([racked("big1"), racked("big2"), dra, spot]);
        world.replaces_victims = true;
        world.apply(Object::Node(node("own", 8)));
        world.apply(Object::DeviceClass(DeviceClass { name: "gpu".into(), ..Default::default() }));
        let mut limited = queue("limited", 8);
        limited.terms.allowances[0].limit = Some(invariants::LIMIT * 1000);
        [limited, queue("default", 8)].into_iter().for_each(|it| world.apply(Object::Queue(it)));
        let is_capped = rng.u8(..4) == 0;
        let max_hourly_spend = is_capped.then_some(invariants::SPEND_CAP);
        world.apply(Object::NodePolicy(NodePolicy { max_hourly_spend, ..NodePolicy::default() }));
        world.watches = Some(BTreeMap::new());
        Self {
            world,
            rng,
            in_flight: Vec::new(),
            reclaims: Vec::new(),
            times: Vec::new(),
            workloads: 0,
            is_capped,
        }
    }

    fn step(&mut self) {
        match self.rng.u32(..1000) {
            0..250 => self.in_flight.extend(self.world.engine.poll(self.world.now)),
            250..480 => self.deliver_some(),
            480..760 => (0..self.rng.u8(1..6)).for_each(|_| self.answer(true)),
            760..880 => self.pass_time(20),
            880..895 => self.resize(),
            895..900 => self.add_replica(),
            900..903 => self.pass_time(4000),
            903..925 => self.submit(),
            925..935 => self.finish(),
            935..945 => self.crash(),
            945..960 => self.relist_one(),
            960..975 => self.lose_a_node(),
            975..990 => self.change_stock(),
            _ => self.expect_replicas(),
        }
    }

    fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(items.into_iter().collect::<Vec<_>>())
    }

    fn watch(&mut self, kind: Kind) -> &mut VecDeque<Event> {
        self.world.watches.get_or_insert_default().entry(kind).or_default()
    }

    /// Each watch keeps its order, and none keeps pace with another.
    fn deliver_some(&mut self) {
        for kind in KINDS {
            for _ in 0..self.rng.u8(..12) {
                let Some(event) = self.watch(kind).pop_front() else { break };
                if matches!(event, Event::Applied(_) | Event::Deleted(..)) && self.rng.u8(..20) == 0
                {
                    self.world.engine.handle(self.world.now, event.clone());
                }
                self.world.engine.handle(self.world.now, event);
                if kind == Kind::NodeGroup {
                    self.world.publish_stock_anew();
                }
            }
        }
    }

    fn answer(&mut self, may_fail: bool) {
        let Some(index) = self.pick(0..self.in_flight.len()) else { return };
        let (id, action) = self.in_flight.remove(index);
        let lost = Outcome::Uncertain("timed out".into());
        let outcome = match self.rng.u8(..20) {
            0 if may_fail => lost,
            1 if may_fail => Outcome::Refused("denied".into()),
            2 if may_fail => {
                self.perform(&action);
                lost
            }
            _ => self.perform(&action),
        };
        self.world.engine.handle(self.world.now, Event::Finished(id, outcome));
    }

    /// With the API server's preconditions, since the engine's view may be old.
    fn perform(&mut self, action: &Action) -> Outcome {
        let stored =
            |pod: &Reference| self.world.pods.get(&*pod.key.name).filter(|it| it.uid == pod.uid);
        let refusal = match action {
            Action::Bind { pod, .. } | Action::ReportWait { pod, .. } => match stored(pod) {
                Some(pod) => pod.node.is_some().then_some(Outcome::Done),
                None => Some(Outcome::Gone),
            },
            Action::Resize { pod, version, .. } => match stored(pod) {
                Some(pod) => (pod.version != *version).then_some(Outcome::Stale),
                None => Some(Outcome::Gone),
            },
            Action::Evict { pod, .. }
            | Action::Mark { pod, .. }
            | Action::Nodes(NodeAction::Warn { pod, .. }) => {
                stored(pod).is_none().then_some(Outcome::Gone)
            }
            _ => None,
        };
        let outcome = refusal.unwrap_or_else(|| {
            invariants::before(&self.world, action);
            if let Action::Resize { pod, .. } = action {
                self.world.edit(&pod.key.name, |pod| {
                    let gpus = pod.shape.requests.get(GPU);
                    pod.shape.requests = [(CPU, RESIZED * 1000), (GPU, gpus)].into_iter().collect();
                });
            }
            self.world.perform(action)
        });
        self.world.log.push(action.clone());
        self.times.push(self.world.now);
        invariants::at_all_times(&self.world, self.is_capped);
        outcome
    }

    /// Also plays the cloud, the garbage collector and the claim controller.
    fn pass_time(&mut self, most_seconds: u64) {
        let world = &mut self.world;
        world.now = world.now + Duration::from_secs(self.rng.u64(..=most_seconds));
        for (_, node) in
            self.reclaims.extract_if(.., |(time, _)| *time <= world.now).collect::<Vec<_>>()
        {
            world.destroy(&node);
        }
        let is_lost =
            |pod: &&Pod| pod.node.as_ref().is_some_and(|it| world.find_node(it).is_none());
        for pod in world.pods.values().filter(is_lost).cloned().collect::<Vec<_>>() {
            world.replace(&pod.key.name);
        }
        for mut claim in invariants::claims(world).cloned().collect::<Vec<_>>() {
            let had = claim.consumers.len();
            claim
                .consumers
                .retain(|it| world.pods.get(&*it.name).is_some_and(|pod| pod.uid == it.uid));
            if claim.consumers.len() < had {
                claim.allocation.take_if(|_| claim.consumers.is_empty());
                world.store_claim(claim);
            }
        }
        world.tend_cloud();
    }

    fn submit(&mut self) {
        if self.workloads == MOST_WORKLOADS {
            return;
        }
        self.workloads += 1;
        let (size, gpus) = (self.rng.u32(1..4), 1 << self.rng.u8(..4));
        let name = |kind| format!("{kind}{}x", self.workloads);
        let policy = Some(SpotPolicy { on_demand_minimum: 1, spare: 1 });
        let pods = match self.rng.u8(..7) {
            0 => confined_to("rack", gang(&name("racked"), size, gpus)),
            1 => claiming(
                &mut self.world,
                gang(&name("claiming"), size, 0),
                &whole(gpus.min(4) as u32),
            ),
            2 => in_queue("limited", gang(&name("limited"), size, gpus.min(4))),
            3 => with(service(&name("web"), size, gpus), |pod| pod.mooring.spot = policy),
            4 => service(&name("web"), size, gpus),
            _ => gang(&name("gang"), size, gpus),
        };
        let priority = self.rng.i32(0..2);
        self.world.add(with(pods, |pod| pod.priority = priority));
    }

    fn finish(&mut self) {
        let owners: Vec<_> = self.world.pods.values().map(|pod| pod.owner.clone()).collect();
        let owner = self.pick(owners);
        let own = self.world.pods.values().filter(|pod| Some(&pod.owner) == owner.as_ref());
        own.cloned().collect::<Vec<_>>().iter().for_each(|pod| self.world.delete(&pod.key.name));
    }

    /// Any of the writes that were on their way may still land.
    fn crash(&mut self) {
        for (_, action) in std::mem::take(&mut self.in_flight) {
            if self.rng.bool() {
                self.perform(&action);
            }
        }
        self.world.engine = Engine::new(Settings::default());
        for kind in KINDS {
            self.world.engine.handle(self.world.now, Event::ListStarted(kind));
            self.relist(kind);
        }
    }

    fn relist_one(&mut self) {
        self.pick(KINDS).into_iter().for_each(|kind| self.relist(kind));
    }

    fn relist(&mut self, kind: Kind) {
        let pods = self.world.pods.values().map(|pod| Object::Pod(pod.clone().into()));
        let objects = pods.chain(self.world.objects.values().cloned());
        let listed = objects.filter(|object| object.identity().0 == kind).map(Event::Applied);
        let events = [Event::ListStarted(kind)].into_iter().chain(listed);
        *self.watch(kind) = events.chain([Event::ListFinished(kind)]).collect();
    }

    fn lose_a_node(&mut self) {
        let pools = self.world.cloud.pools.values();
        let machines: Vec<_> =
            pools.flat_map(|pool| &pool.instances).map(|it| it.id.clone()).collect();
        let Some(name) = self.pick(machines) else { return };
        let time = self.world.now + Duration::from_secs(120 * self.rng.u64(..2));
        if time > self.world.now
            && self.world.find_node(&name).is_some_and(|it| it.machine.warning.is_none())
        {
            self.world
                .edit_node(&name, |node| node.machine.warning = Some(Warning::Reclaim(Some(time))));
        }
        self.reclaims.push((time, name));
    }

    fn change_stock(&mut self) {
        let stock = self.rng.bool().then(|| self.rng.u32(..3));
        let Some(pool) = self.rng.choice(self.world.cloud.pools.values_mut()) else { return };
        *(if self.rng.bool() { &mut pool.stock } else { &mut pool.hidden_stock }) = stock;
    }

    fn pick_replica(&mut self) -> Option<Pod> {
        let replicas = self.world.pods.values().filter(|pod| pod.standing.service).cloned();
        self.pick(replicas.collect::<Vec<_>>())
    }

    fn add_replica(&mut self) {
        let Some(model) = self.pick_replica().filter(|_| self.world.pods.len() < 30) else {
            return;
        };
        let Pod { key, uid, .. } = pod(&format!("web-{}", self.rng.u32(..)), 0);
        let standing = Standing { service: true, ..Standing::default() };
        let (node, nominated_node, reported, phase) = Default::default();
        self.world.add([Pod {
            key,
            uid,
            standing,
            node,
            nominated_node,
            reported,
            phase,
            ..model
        }]);
    }

    /// As a sizer that wants every replica to have `RESIZED` cores.
    fn resize(&mut self) {
        let Some(Pod { key, uid, version, shape, .. }) = self.pick_replica() else { return };
        let growth = Pair { cpu: RESIZED * 1000 - shape.requests.get(CPU), memory: 0 };
        let in_place = Some(InPlace { containers: Vec::new(), growth });
        let wish =
            Wish { pod: Reference { key, uid }, version, in_place, replacement: Some(growth) };
        let resizing = Resizing { wishes: vec![wish], evictions: 1 };
        self.world.engine.handle(self.world.now, Event::Resize(resizing));
    }

    fn expect_replicas(&mut self) {
        let Some(app) = self.pick_replica().and_then(|pod| pod.labels.get("app").cloned()) else {
            return;
        };
        let (key, pods) = (Key::new("default", app.clone()), self.rng.u32(..6));
        let selector = Selector(vec![Requirement::equals("app", app)]);
        let expectation = Expectation { key, selector, pods, template: None };
        self.world.engine.handle(self.world.now, Event::Expect(expectation));
    }

    /// Runs without faults or lag.
    fn calm_for(&mut self, seconds: u64) {
        let end = self.world.now + Duration::from_secs(seconds);
        for _ in 0..100_000 {
            let is_told = self.world.watches.iter().flatten().all(|(_, events)| events.is_empty());
            let is_due = self.world.engine.next_wakeup().is_some_and(|time| time <= self.world.now);
            match () {
                _ if !is_told => self.deliver_some(),
                _ if !self.in_flight.is_empty() => self.answer(false),
                _ => {
                    self.in_flight = self.world.engine.poll(self.world.now);
                    if !is_due && self.in_flight.is_empty() {
                        if self.world.now >= end {
                            return;
                        }
                        self.pass_time(30);
                    }
                }
            }
        }
        panic!("the engine never came to rest: {:?}", self.world.log.last());
    }

    fn run(&mut self) {
        (0..STEPS).for_each(|_| self.step());
        self.world
            .cloud
            .pools
            .values_mut()
            .for_each(|it| (it.stock, it.hidden_stock) = (None, None));
        // Well-used nodes are packed one at a time, each after two hours.
        self.calm_for(16 * SETTLE);
        invariants::at_rest(&self.world, self.is_capped);
        let actions = self.world.log.len();
        self.calm_for(SETTLE);
        let is_status = |it: &&Action| matches!(it, Action::Nodes(NodeAction::Record { .. }));
        let late: Vec<_> = self.world.log[actions..].iter().filter(|it| !is_status(it)).collect();
        assert!(late.is_empty(), "it is still acting: {late:?}");
        self.world.pods.clone().keys().for_each(|pod| self.world.delete(pod));
        self.calm_for(SETTLE);
        assert_eq!(self.world.sizes(), [0; 4], "machines are left over");
        let leaked = invariants::claims(&self.world).find(|claim| claim.allocation.is_some());
        assert_eq!(leaked, None);
    }
}

#[test]
fn no_fault_breaks_a_rule_and_once_they_stop_all_work_starts_and_all_comes_to_rest() {
    let seeds = std::env::var("WINDLASS_CHAOS_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").expect("WINDLASS_CHAOS_SEEDS is a range");
    let fails = |seed: &u64| {
        let mut chaos = Chaos::new(*seed);
        let has_failed = catch_unwind(AssertUnwindSafe(|| chaos.run())).is_err();
        for (time, action) in chaos.times.iter().zip(&chaos.world.log).filter(|_| has_failed) {
            println!("seed {seed} at {}: {action:?}", time.0 / 1000);
        }
        has_failed
    };
    let failed: Vec<u64> =
        (first.parse().unwrap()..end.parse().unwrap()).filter(fails).take(8).collect();
    assert_eq!(failed, [0; 0], "these seeds failed");
}
