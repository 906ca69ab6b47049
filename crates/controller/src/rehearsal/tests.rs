use serde_json::{Value, json};
use windlass_api::{KINDS, Translator};
use windlass_core::object::Instance;
use windlass_core::{Overview, Settings};

use super::*;
use crate::Deed;

const HOUR: Duration = Duration::from_secs(3600);

struct DryRun {
    engine: Engine,
    rehearsal: Rehearsal,
    now: Time,
}

impl DryRun {
    fn new() -> Self {
        let rehearsal = Rehearsal::new(Arc::new(Monitor::new(true)));
        Self { engine: Engine::new(Settings::default()), rehearsal, now: Time(0) }
    }

    fn tell(&mut self, event: Event) {
        self.rehearsal.handle(&mut self.engine, self.now, event);
    }

    fn apply(&mut self, kind: &str, object: Value) {
        let info = KINDS.iter().find(|info| info.name == kind).unwrap();
        let decoded = info.decode(&object.to_string(), &Translator::default()).unwrap();
        self.tell(Event::Applied(decoded.object));
    }

    fn delete_pod(&mut self, name: &str) {
        self.tell(Event::Deleted(Kind::Pod, Key::new("default", name)));
    }

    fn pass(&mut self, span: Duration) -> Overview {
        let end = self.now + span;
        loop {
            assert_eq!(self.rehearsal.poll(&mut self.engine, self.now), []);
            let wakeups = [self.engine.next_wakeup(), self.rehearsal.next_wakeup()];
            match wakeups.into_iter().flatten().min().filter(|next| *next <= end) {
                Some(next) => self.now = self.now.max(next),
                None => break self.now = end,
            }
        }
        self.engine.overview().unwrap()
    }

    fn would(&self, deed: Deed) -> Vec<String> {
        let (_, latest) =
            self.rehearsal.monitor.activity().decisions.remove(&deed).unwrap_or_default();
        latest.into_iter().rev().map(|decision| decision.text).collect()
    }
}

fn metadata(name: &str) -> Value {
    json!({"name": name, "namespace": "default", "uid": name, "resourceVersion": "1"})
}

fn node(name: &str, gpus: u32) -> Value {
    json!({"metadata": {"name": name}, "status": {"allocatable": {"pods": 99, "nvidia.com/gpu": gpus}}})
}

fn pod(name: &str, gpus: u32, node: &str, priority: i32) -> Value {
    let containers = json!([{"resources": {"requests": {"nvidia.com/gpu": gpus}}}]);
    json!({"metadata": metadata(name), "spec": {"containers": containers, "nodeName": node, "priority": priority}})
}

fn used(overview: &Overview) -> Vec<f64> {
    overview.nodes.iter().map(|node| node.used).collect()
}

#[test]
fn a_pod_that_another_scheduler_binds_elsewhere_counts_only_there() {
    let mut run = DryRun::new();
    run.apply("Node", node("n0", 4));
    run.apply("Node", node("n1", 8));
    run.apply("Pod", pod("a", 4, "", 0));
    assert_eq!(used(&run.pass(Duration::ZERO)), [4.0, 0.0]);
    run.apply("Pod", pod("a", 4, "n1", 0));
    assert_eq!(used(&run.pass(HOUR)), [0.0, 4.0]);
    assert_eq!(run.would(Deed::Bind), ["bind default/a to n0"]);
    assert_eq!(run.rehearsal.next_wakeup(), None);
}

#[test]
fn room_that_the_other_scheduler_gives_away_is_no_longer_counted_on() {
    let mut run = DryRun::new();
    run.apply("Node", node("n0", 8));
    run.apply("Pod", pod("ignored", 8, "", 0));
    run.pass(HOUR);
    run.apply("Pod", pod("theirs", 8, "n0", 0));
    let overview = run.pass(PRETENCE_LASTS * 2);
    assert_eq!((overview.bound_pods, &*overview.waits[0].oldest.name), (1, "ignored"));
    assert_eq!((run.would(Deed::Bind).len(), run.would(Deed::Wait).len()), (1, 1));
}

#[test]
fn a_victim_that_never_left_comes_back_and_is_reported_once() {
    let mut run = DryRun::new();
    run.apply("Node", node("n0", 8));
    run.apply("Pod", pod("victim", 6, "n0", 0));
    run.apply("Pod", pod("urgent", 8, "", 10));
    assert_eq!(used(&run.pass(HOUR * 5)), [8.0]);
    assert_eq!(run.would(Deed::Bind), ["bind default/urgent to n0"]);
    assert_eq!(run.would(Deed::Evict).len(), 1);
    run.delete_pod("urgent");
    assert_eq!(used(&run.pass(PRETENCE_LASTS)), [6.0]);
}

#[test]
fn a_claim_follows_the_other_schedulers_allocation() {
    let mut run = DryRun::new();
    run.apply("DeviceClass", json!({"metadata": {"name": "gpu"}}));
    for name in ["n0", "n1"] {
        run.apply("Node", node(name, 0));
        let pool = json!({"name": name, "resourceSliceCount": 1});
        let spec = json!({"driver": "gpu.nvidia.com", "nodeName": name, "pool": pool, "devices": [{"name": "g"}]});
        run.apply("ResourceSlice", json!({"metadata": {"name": name}, "spec": spec}));
    }
    let requests = json!([{"name": "r", "exactly": {"deviceClassName": "gpu"}}]);
    let mut claim = json!({"metadata": metadata("c"), "spec": {"devices": {"requests": requests}}});
    let mut user = pod("user", 0, "", 0);
    user["spec"]["resourceClaims"] = json!([{"name": "c", "resourceClaimName": "c"}]);
    run.apply("ResourceClaim", claim.clone());
    run.apply("Pod", user.clone());
    assert_eq!(used(&run.pass(HOUR)), [1.0, 0.0]);
    assert_eq!(run.would(Deed::Bind), ["bind default/user to n0"]);

    let results =
        json!([{"request": "r", "driver": "gpu.nvidia.com", "pool": "n1", "device": "g"}]);
    let consumers = json!([{"resource": "pods", "name": "user", "uid": "user"}]);
    claim["metadata"]["resourceVersion"] = json!("2");
    claim["status"] =
        json!({"allocation": {"devices": {"results": results}}, "reservedFor": consumers});
    user["spec"]["nodeName"] = json!("n1");
    run.apply("ResourceClaim", claim);
    run.apply("Pod", user);
    assert_eq!(used(&run.pass(Duration::ZERO)), [0.0, 1.0]);
    assert_eq!(used(&run.pass(HOUR)), [0.0, 1.0]);
}

#[test]
fn after_a_day_beside_another_scheduler_the_picture_is_the_clusters() {
    const NODES: usize = 4;
    for seed in 0..2 {
        let (mut run, mut random) = (DryRun::new(), fastrand::Rng::with_seed(seed));
        (0..NODES).for_each(|index| run.apply("Node", node(&format!("n{index}"), 8)));
        // Each pod with its size, and the node that the other scheduler has given it.
        let mut pods: Vec<(Value, u32, Option<usize>)> = Vec::new();
        let on = |pods: &[(Value, u32, Option<usize>)], node| {
            pods.iter().filter(|pod| pod.2 == Some(node)).map(|pod| pod.1).sum::<u32>()
        };
        let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
        for step in 0..600 {
            let (gpus, priority, node) =
                (random.u32(1..=8), random.i32(0..3), random.usize(..NODES));
            let some = random.usize(..pods.len().max(1));
            match random.u8(..5) {
                0 if pods.len() < 20 => {
                    for member in 0..random.u8(1..=2) {
                        let mut new = pod(&format!("p{step}-{member}"), gpus, "", priority);
                        new["metadata"]["labels"] =
                            json!({"windlass.dev/gang": format!("g{step}")});
                        new["metadata"]["annotations"] =
                            json!({"windlass.dev/min-count": format!("{}", 1 + step % 2)});
                        run.apply("Pod", new.clone());
                        pods.push((new, gpus, None));
                    }
                }
                1 if !pods.is_empty() => run.delete_pod(&name(&pods.swap_remove(some).0)),
                _ if pods
                    .get(some)
                    .is_some_and(|pod| pod.2.is_none() && on(&pods, node) + pod.1 <= 8) =>
                {
                    pods[some].0["spec"]["nodeName"] = json!(format!("n{node}"));
                    pods[some].2 = Some(node);
                    run.apply("Pod", pods[some].0.clone());
                }
                _ => {}
            }
            run.pass(Duration::from_secs(random.u64(..290)));
        }
        pods.iter().filter(|pod| pod.2.is_none()).for_each(|pod| run.delete_pod(&name(&pod.0)));
        let overview = run.pass(HOUR);
        let real: Vec<f64> = (0..NODES).map(|node| on(&pods, node).into()).collect();
        assert_eq!(used(&overview), real, "seed {seed}");
        assert!(overview.nodes.iter().all(|node| node.held == 0.0), "seed {seed}");
        assert!(overview.waits.is_empty() && run.rehearsal.truth.is_empty(), "seed {seed}");
        assert!(!run.would(Deed::Evict).is_empty(), "seed {seed}");
    }
}

/// A group whose provider has `nodes`, each with eight GPUs.
fn with_group(nodes: &[&str]) -> DryRun {
    let mut run = DryRun::new();
    let spec = json!({"maxNodes": 4, "template": node("", 8)["status"]});
    run.apply("NodeGroup", json!({"metadata": {"name": "h100", "uid": "h100"}, "spec": spec}));
    nodes.iter().for_each(|name| run.apply("Node", node(name, 8)));
    let instance = |name: &&str| Instance {
        id: (*name).into(),
        node: Some((*name).into()),
        ..Default::default()
    };
    let instances = nodes.iter().map(instance).collect();
    run.tell(Event::Stocked(
        "h100".into(),
        Ok(Stock { size: nodes.len() as u32, instances, ..Default::default() }),
    ));
    run
}

#[test]
fn nodes_that_never_come_are_reported_once_and_set_no_group_back() {
    let mut run = with_group(&[]);
    run.apply("Pod", pod("a", 8, "", 0));
    assert_eq!(run.pass(HOUR * 2).node_groups[0].status.setback, None);
    assert_eq!(run.would(Deed::Buy), ["grow node group h100 by 1 to 1"]);
    run.delete_pod("a");
    assert_eq!(run.pass(PRETENCE_LASTS * 2).node_groups[0].status.booting, 0);
}

#[test]
fn a_node_that_never_goes_is_reported_once_and_can_be_used_again() {
    let mut run = with_group(&["n0"]);
    run.pass(HOUR * 2);
    assert_eq!(run.would(Deed::Release), ["remove from node group h100: n0"]);
    run.apply("Pod", pod("theirs", 4, "n0", 0));
    let overview = run.pass(PRETENCE_LASTS * 2);
    assert!(overview.nodes[0].is_open && overview.node_groups[0].status.ready == 1);
}
