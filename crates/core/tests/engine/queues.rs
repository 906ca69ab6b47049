use std::time::Duration;

use proptest::prelude::*;
use windlass_core::object::*;
use windlass_core::{Action, Eviction};

use crate::world::*;

fn cluster(gpus: i64, queues: impl IntoIterator<Item = Queue>) -> World {
    let mut world = World::of_gpu_nodes(1, gpus);
    world.replaces_victims = true;
    queues.into_iter().for_each(|queue| world.apply(Object::Queue(queue)));
    world
}

pub fn edited(mut queue: Queue, change: impl FnOnce(&mut QueueTerms)) -> Queue {
    change(&mut queue.terms);
    queue
}

pub fn limited(name: &str, quota: i64, limit: i64) -> Queue {
    edited(queue(name, quota), |terms| terms.allowances[0].limit = Some(limit * 1000))
}

/// One-GPU pods named after their queue.
fn work(queue: &str, count: u32) -> Vec<Pod> {
    in_queue(queue, lone(queue, count, 1))
}

#[test]
fn idle_quota_is_lent_and_taken_back() {
    let mut world = cluster(8, [queue("a", 2), queue("b", 6)]);
    world.submit(work("a", 8));
    assert_eq!(world.running("a"), 8);
    world.submit(in_queue("b", gang("b", 6, 1)));
    world.run_for(600);
    assert_eq!((world.running("a"), world.running("b"), world.evicted().len()), (2, 6, 6));
    assert!(
        world
            .log
            .iter()
            .any(|action| matches!(action, Action::Evict { cause: Eviction::Reclaim, .. }))
    );
}

#[test]
fn limits_hold_up_the_tree_and_reserves_are_never_lent() {
    let child = |name| edited(queue(name, 0), |terms| terms.parent = Some("team".into()));
    let keeper = edited(queue("keeper", 3), |terms| terms.allowances[0].reserved = 3000);
    let mut world =
        cluster(10, [limited("team", 0, 4), child("a"), child("b"), queue("c", 0), keeper]);
    world.submit([work("a", 3), work("b", 3)].concat());
    assert_eq!((world.running("a"), world.running("b")), (2, 2));
    assert_eq!(
        world.message("a-2"),
        "Over the limit on nvidia.com/gpu of queue team: needs 1, 0 left, 1 short"
    );
    world.submit(work("c", 4));
    assert!(
        world.message("c-3").starts_with("The free nvidia.com/gpu is reserved for other queues")
    );
    world.submit(work("keeper", 3));
    assert_eq!((world.running("c"), world.running("keeper"), world.evicted().len()), (3, 3, 0));
}

#[test]
fn what_is_left_goes_by_priority_and_then_by_weight() {
    let heavy = edited(queue("heavy", 0), |terms| terms.weight = 3.0);
    let first = edited(queue("first", 0), |terms| terms.priority = 1);
    let mut world = cluster(12, [heavy, queue("light", 0), first]);
    world.submit([work("heavy", 12), work("light", 12), work("first", 4)].concat());
    assert_eq!(["first", "heavy", "light"].map(|name| world.running(name)), [4, 6, 2]);
    assert_eq!(world.evicted().len(), 0);
}

#[test]
fn eleven_cpus_between_two_queues_settle() {
    let entitled =
        |name| edited(queue(name, 5), |terms| terms.allowances[0].measure.resource = CPU.into());
    let mut world = cluster(0, [entitled("a"), entitled("b")]);
    world.apply(Object::Node(Node {
        allocatable: [(CPU, 11_000), (PODS, 110)].into_iter().collect(),
        ..node("n0", 0)
    }));
    for name in ["a", "b"] {
        world.submit(with(work(name, 5), |pod| {
            pod.shape.requests = [(CPU, 2000)].into_iter().collect()
        }));
    }
    world.run_for(86_400);
    assert_eq!((world.running("a"), world.running("b"), world.evicted().len()), (3, 2, 2));
}

#[test]
fn freed_room_goes_to_the_preemptor_even_if_its_victims_come_back_more_urgent() {
    let mut world = cluster(4, [queue("a", 0), queue("b", 4)]);
    (world.slow_exits, world.replaces_victims) = (true, false);
    world.submit(with(work("a", 4), |pod| pod.priority = 100));
    world.submit(in_queue("b", gang("b", 4, 1)));
    for index in 0..4 {
        world.delete(&format!("a-{index}"));
        world.submit(with(in_queue("a", vec![pod(&format!("a-next{index}"), 1)]), |pod| {
            pod.priority = 100
        }));
    }
    assert_eq!((world.running("a"), world.running("b")), (0, 4));
}

#[test]
fn a_queue_over_its_share_moves_nobody() {
    let mut world = cluster(4, [queue("a", 0), queue("b", 8)]);
    world.apply(Object::Node(node("n1", 4)));
    let placed = |name, node: &str| Pod { node: Some(node.into()), ..pod(name, 2) };
    world.submit(with(in_queue("b", vec![placed("b-0", "n0"), placed("b-1", "n1")]), |pod| {
        pod.standing.movable = true
    }));
    let fixed =
        |pod: &mut Pod| pod.shape.nodes.selector.0.push(Requirement::equals(HOST, "elsewhere"));
    world.submit(with(in_queue("b", vec![pod("b-waiting", 4)]), fixed));
    world.submit(in_queue("a", vec![pod("a", 4)]));
    assert_eq!(world.evicted().len(), 0);
    world.delete("b-waiting");
    world.run_for(60);
    assert_eq!((world.evicted().len(), world.running("a"), world.running("b")), (1, 1, 2));
}

#[test]
fn a_minimum_runtime_delays_reclaim() {
    let patient = edited(queue("a", 0), |terms| terms.min_runtime = Some(Duration::from_secs(600)));
    let mut world = cluster(1, [patient, queue("b", 1)]);
    world.submit(work("a", 1));
    world.submit(work("b", 1));
    world.run_for(590);
    assert_eq!(world.running("b"), 0);
    world.run_for(10);
    assert_eq!(world.running("b"), 1);
}

#[test]
fn at_its_limit_a_queue_preempts_its_own_though_nodes_are_free() {
    let mut world = cluster(8, [limited("a", 0, 2)]);
    world.submit(work("a", 2));
    world.submit(with(in_queue("a", vec![pod("urgent", 1)]), |pod| pod.priority = 1));
    assert_eq!((world.running("a"), world.running("urgent")), (1, 1));
}

#[test]
fn past_usage_decides_who_is_served_and_survives_a_restart() {
    let mut world = cluster(2, [queue("a", 0), queue("b", 0)]);
    world.submit(work("a", 2));
    world.run_for(86_400);
    ["a-0", "a-1"].into_iter().for_each(|name| world.delete(name));
    world.run_for(10);
    world.restart();
    world.add(in_queue("a", vec![pod("a-first-by-name", 2)]));
    world.submit(in_queue("b", vec![pod("b", 2)]));
    assert_eq!((world.running("a"), world.running("b")), (0, 1));
}

#[test]
fn hold_starts_nothing_and_drain_evicts() {
    let state = |state| Object::Queue(edited(queue("a", 8), |terms| terms.state = state));
    let mut world = cluster(8, [queue("a", 8)]);
    world.submit(in_queue(
        "a",
        gang("a", 2, 1).into_iter().chain([Pod { owner: None, ..pod("bare", 1) }]).collect(),
    ));
    world.apply(state(QueueState::Hold));
    world.submit(in_queue("a", vec![pod("new", 1)]));
    assert_eq!((world.message("new"), world.running("a")), ("Queue a is on hold", 2));
    world.apply(state(QueueState::Drain));
    world.run_for(60);
    assert_eq!((world.running("a"), world.running("bare")), (0, 1));
}

#[test]
fn bad_queues_are_reported_and_stop_nothing_else() {
    let under =
        |name, parent: &str| edited(queue(name, 0), |terms| terms.parent = Some(parent.into()));
    let private =
        edited(queue("private", 0), |terms| terms.allowed_namespaces = Some(vec!["other".into()]));
    let mut world = cluster(8, [under("x", "y"), under("y", "x"), private, queue("default", 0)]);
    world.submit(
        [work("x", 1), work("nowhere", 1), work("private", 1), vec![pod("plain", 1)]].concat(),
    );
    assert_eq!(world.message("x-0"), "Queue x is unusable: its parents form a cycle through x");
    assert_eq!(world.message("nowhere-0"), "Queue nowhere does not exist");
    assert_eq!(world.message("private-0"), "Queue private is not open to this namespace");
    assert_eq!(world.pods["plain"].standing.charged_to.as_deref(), Some("default"));
    std::assert_matches!(&world.objects[&(Kind::Queue, Key::global("y"))], Object::Queue(y) if y.status.problem.is_some());
}

#[test]
fn a_label_changes_no_charge_and_shields_nothing_beyond_quota() {
    let mut world = cluster(2, [queue("a", 0), queue("b", 2)]);
    world.submit(work("a", 2));
    for name in ["a-0", "a-1"] {
        world.edit(name, |pod| {
            (pod.standing.queue, pod.standing.not_preemptible) = (Some("b".into()), true)
        });
    }
    world.submit(work("b", 2));
    assert_eq!(world.running("b"), 2);
}

#[test]
fn a_limit_on_one_model_steers_to_another_and_partitions_count_as_fractions() {
    let model = |name, product| Node {
        labels: [("nvidia.com/gpu.product", product)].into_iter().collect(),
        ..node(name, 4)
    };
    let mut terms = limited("a", 0, 4);
    let measure = Measure { resource: GPU.into(), model: Some("H100".into()) };
    terms.terms.allowances.push(Allowance { measure, reserved: 0, quota: 0, limit: Some(1000) });
    let mut world = World::new([model("n0", "H100"), model("n1", "A100")]);
    world.apply(Object::Queue(terms));
    world.submit(work("a", 3));
    assert_eq!(["a-0", "a-1", "a-2"].map(|pod| world.node_of(pod).unwrap()), ["n0", "n1", "n1"]);
    let slices = || [("nvidia.com/mig-3g.40gb", 4), (PODS, 9)].into_iter().collect();
    world.apply(Object::Node(Node { allocatable: slices(), ..node("mig", 0) }));
    world.submit(with(in_queue("a", lone("part", 4, 0)), |pod| {
        pod.shape.requests = [("nvidia.com/mig-3g.40gb", 1)].into_iter().collect()
    }));
    assert_eq!(world.running("part"), 2);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn constant_demand_settles_within_every_limit(
        queues in prop::collection::vec((0..6i64, 4..17i64, 1..4u8, 0..2i32, any::<bool>()), 2..5),
        jobs in prop::collection::vec((0..4usize, 1..4u32, 1..4i64, 0..2i32, any::<bool>()), 1..16),
    ) {
        let mut world = World::of_gpu_nodes(3, 4);
        world.replaces_victims = true;
        world.apply(Object::Queue(queue("team", 0)));
        for (index, (quota, limit, weight, priority, nested)) in queues.iter().enumerate() {
            world.apply(Object::Queue(edited(limited(&index.to_string(), *quota.min(limit), *limit), |terms| {
                (terms.weight, terms.priority) = (f64::from(*weight), *priority);
                terms.parent = nested.then(|| "team".into());
            })));
        }
        let within_limits = |world: &World| queues.iter().enumerate().all(|(index, (_, limit, ..))| {
            let own = world.pods.values().filter(|pod| is_running(pod) && pod.standing.queue.as_deref() == Some(&index.to_string()));
            own.map(|pod| pod.shape.requests.get(GPU)).sum::<i64>() <= *limit
        });
        for (index, (queue, size, gpus, priority, together)) in jobs.iter().enumerate() {
            let pods = in_queue(&(queue % queues.len()).to_string(), gang(&format!("j{index}"), *size, *gpus));
            world.submit(with(pods, |pod| {
                pod.priority = *priority;
                pod.membership.as_mut().unwrap().layout = Some(Layout { evicted_whole: *together, ..Layout::default() }.into());
            }));
            prop_assert!(within_limits(&world));
        }
        // A restart looks at everything afresh, so nothing can be merely asleep.
        for _ in 0..6 {
            world.run_for(7 * 86_400);
            world.restart();
        }
        let evictions = world.evicted().len();
        prop_assert!(evictions <= 4 * world.pods.len(), "{evictions}");
        world.run_for(7 * 86_400);
        prop_assert_eq!(world.evicted().len(), evictions);
        prop_assert!(within_limits(&world));
    }
}
