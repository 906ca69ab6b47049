use windlass_core::object::*;
use windlass_core::sizing::{InPlace, Obstacle, Pair, Resizing, Wish};
use windlass_core::{Action, Event, Notice, Outcome, Reference};

use crate::world::*;

fn cores(count: i64) -> Resources {
    [(CPU, count * 1000)].into_iter().collect()
}

fn replica(name: &str, count: i64) -> Pod {
    let mut pod = Pod { labels: [("app", "web")].into_iter().collect(), ..pod(name, 0) };
    (pod.shape.requests, pod.standing.service) = (cores(count), true);
    pod
}

/// Nodes of 96 cores, the first of them with these pods.
fn cluster(nodes: usize, pods: Vec<Pod>) -> World {
    let mut world = World::of_gpu_nodes(nodes, 0);
    world.submit(with(pods, |pod| (pod.node, pod.phase) = (Some("n0".into()), Phase::Running)));
    world
}

/// Asks for more cores, and allows one eviction if `may_evict`.
fn grow(world: &mut World, names: &[&str], count: i64, may_evict: bool) {
    let growth = Pair { cpu: count * 1000, memory: 0 };
    let wish = |name: &&str| {
        let Pod { key, uid, version, .. } = world.pods[*name].clone();
        Wish {
            pod: Reference { key, uid },
            version,
            in_place: Some(InPlace { containers: Vec::new(), growth }),
            replacement: may_evict.then_some(growth),
        }
    };
    let resizing = Resizing { wishes: names.iter().map(wish).collect(), evictions: 1 };
    world.engine.handle(world.now, Event::Resize(resizing));
    world.run_for(2);
}

fn resizes(world: &World) -> usize {
    world.log.iter().filter(|action| matches!(action, Action::Resize { .. })).count()
}

fn obstacles(world: &World) -> Vec<Obstacle> {
    let told = world.log.iter().filter_map(|action| match action {
        Action::Notify { notice: Notice::NotResized(obstacle), .. } => Some(*obstacle),
        _ => None,
    });
    told.collect()
}

#[test]
fn growth_counts_before_the_watch_shows_it_and_only_once_after() {
    let mut world = cluster(1, vec![replica("a", 30), replica("b", 30)]);
    grow(&mut world, &["a", "b"], 20, false);
    assert_eq!((resizes(&world), obstacles(&world)), (1, vec![Obstacle::NodeFull]));
    world.submit([replica("late", 17)]);
    world.run_for(3600);
    assert_eq!(world.running("late"), 0);
    world.edit("a", |pod| (pod.shape.requests, pod.version) = (cores(50), "2".into()));
    world.submit([replica("fits", 16)]);
    assert_eq!((world.running("late"), world.running("fits")), (0, 1));
}

#[test]
fn a_resize_of_unknown_outcome_keeps_its_room_and_a_refused_one_frees_it() {
    let mut world = cluster(1, vec![replica("a", 30)]);
    let answer = |outcome: Outcome| {
        Box::new(move |action: &Action| {
            matches!(action, Action::Resize { .. }).then(|| outcome.clone())
        })
    };
    world.interference = answer(Outcome::Uncertain("timeout".into()));
    grow(&mut world, &["a"], 60, false);
    world.submit([replica("late", 10)]);
    assert!(resizes(&world) > 1 && world.running("late") == 0);
    world.interference = answer(Outcome::Refused("no".into()));
    world.run_for(60);
    assert_eq!(world.running("late"), 1);
}

#[test]
fn a_wish_for_an_older_version_of_the_pod_is_dropped() {
    let mut world = cluster(1, vec![replica("a", 30)]);
    world.pods.get_mut("a").unwrap().version = "older".into();
    grow(&mut world, &["a"], 1, true);
    assert_eq!((resizes(&world), world.evicted().len()), (0, 0));
}

#[test]
fn a_pod_that_outgrows_its_node_is_evicted_and_its_successors_room_is_held() {
    let mut world = cluster(2, vec![replica("a", 45), replica("b", 45)]);
    grow(&mut world, &["a", "b"], 20, true);
    assert_eq!(world.evicted(), ["a"]);
    world.submit([replica("stranger", 60)]);
    world.submit([replica("a", 65)]);
    assert_eq!((world.node_of("stranger"), world.node_of("a")), (None, Some("n1")));
}

#[test]
fn nobody_is_evicted_who_is_protected_or_whose_successor_would_wait() {
    let check = |nodes, change: &dyn Fn(&mut Pod), allowed, expected| {
        let mut world = cluster(nodes, with(vec![replica("a", 45), replica("b", 45)], change));
        let selector = Selector(vec![Requirement::equals("app", "web")]);
        let key = Key::new("default", "web");
        world.apply(Object::DisruptionBudget(DisruptionBudget { key, selector, allowed }));
        grow(&mut world, &["a"], 20, true);
        grow(&mut world, &["a"], 20, true);
        assert_eq!((world.evicted().len(), obstacles(&world)), (0, vec![expected]));
    };
    check(1, &|_| {}, 1, Obstacle::NoRoomElsewhere);
    check(2, &|_| {}, 0, Obstacle::Budget);
    check(2, &|pod| pod.protected = true, 1, Obstacle::NotEvictable);
    check(2, &|pod| pod.standing.service = false, 1, Obstacle::NotEvictable);
    check(2, &|pod| pod.membership = member("g", 0, 2, 0).membership, 1, Obstacle::GangMember);
}

/// Two nodes, and a queue that may have 40 cores.
fn limited() -> World {
    let mut team = queue("team", 0);
    let measure = Measure { resource: CPU.into(), model: None };
    team.terms.allowances = vec![Allowance { measure, reserved: 0, quota: 0, limit: Some(40_000) }];
    let mut world = World::of_gpu_nodes(2, 0);
    world.apply(Object::Queue(team));
    world
}

#[test]
fn growth_does_not_count_on_an_eviction_that_may_yet_be_refused() {
    let mut world = limited();
    world.submit(in_queue("team", vec![replica("victim", 25), replica("a", 10)]));
    world.edit("a", |pod| pod.priority = 1);
    world.interference = Box::new(|action| {
        matches!(action, Action::Evict { .. }).then(|| Outcome::Uncertain("timeout".into()))
    });
    world.submit(in_queue("team", vec![Pod { priority: 1, ..replica("urgent", 10) }]));
    assert_eq!(world.evicted()[0], "victim");
    grow(&mut world, &["a"], 10, false);
    assert_eq!((resizes(&world), obstacles(&world)), (0, vec![Obstacle::QueueLimit]));
}

#[test]
fn a_queues_limit_bounds_growth_by_either_means() {
    let mut world = limited();
    world.submit(in_queue("team", vec![replica("a", 15), replica("b", 15)]));
    grow(&mut world, &["a", "b"], 6, true);
    assert_eq!((resizes(&world), world.evicted().len()), (1, 0));
    assert_eq!(obstacles(&world), [Obstacle::QueueLimit]);
}
