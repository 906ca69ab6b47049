use windlass_core::object::*;
use windlass_core::{Action, NodeAction, Outcome};

use crate::cloud::*;
use crate::world::*;

/// Two nodes with one of these pods each, and nothing else.
pub fn half_empty(pods: Vec<Pod>) -> World {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10)]);
    world.replaces_victims = true;
    for (index, pod) in pods.into_iter().enumerate() {
        let pin = Some(format!("big-0{}", index + 1).into());
        world.submit(lone(&format!("filler{index}"), 1, 6));
        world.live_for(BOOT + 10);
        world.add([Pod { node: pin, phase: Phase::Running, ..pod }]);
    }
    ["filler0-0", "filler1-0"].into_iter().for_each(|pod| world.delete(pod));
    world
}

#[test]
fn replicas_are_gathered_so_that_a_node_can_go() {
    let mut world = half_empty(service("web", 2, 2));
    world.live_for(SETTLE);
    assert_eq!((world.sizes(), world.running("web"), world.evicted().len()), (vec![1], 2, 1));
}

#[test]
fn at_a_cap_an_emptied_node_goes_to_waiting_work_and_is_not_bought_again() {
    for (gpus, size) in [(8, 2), (16, 1)] {
        let mut world = half_empty(service("web", 2, 2));
        world.apply(Object::NodePolicy(NodePolicy { max_nodes: Some(2), ..Default::default() }));
        world.submit([pod("waiting", gpus)]);
        world.live_for(SETTLE);
        assert_eq!((world.sizes(), world.running("waiting")), (vec![size], usize::from(gpus == 8)));
        assert_eq!((world.orders().len(), world.evicted().len()), (2, 1));
    }
}

#[test]
fn nothing_is_moved_that_would_lose_work_or_has_asked_not_to_be() {
    let changes: [fn(&mut Pod); 4] = [
        |pod| pod.protected = true,
        |pod| pod.mooring.local_data = true,
        |pod| pod.standing.service = false,
        |pod| (pod.owner, pod.standing.service) = (None, false),
    ];
    let movable_gang = with(gang("a", 2, 2), |pod| pod.standing.movable = true);
    let cases = changes.map(|change| with(service("web", 2, 2), change));
    for pods in cases.into_iter().chain([movable_gang]) {
        let mut world = half_empty(pods);
        world.live_for(SETTLE);
        assert_eq!((world.sizes(), world.evicted().len()), (vec![2], 0));
    }
}

#[test]
fn a_successor_keeps_a_node_that_work_kept_asking_for() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10)]);
    for _ in 0..17 {
        world.submit(lone("job", 1, 8));
        world.live_for(BOOT + 10);
        world.delete("job-0");
        world.live_for(30);
    }
    world.restart_with_cloud();
    world.live_for(3 * BOOT);
    assert_eq!(world.sizes(), [1], "it would have gone after one start-up time");
    world.live_for(SETTLE);
    assert_eq!(world.sizes(), [0]);
}

#[test]
fn a_job_that_says_it_is_safe_to_evict_is_moved() {
    let mut world = half_empty(with(lone("job", 2, 2), |pod| pod.mooring.safe_to_evict = true));
    world.live_for(SETTLE);
    assert_eq!(world.sizes(), [1]);
}

#[test]
fn a_spent_disruption_budget_keeps_the_node_until_it_allows_one() {
    let mut world = half_empty(service("web", 2, 2));
    world.apply(budget_for("web", 0));
    world.live_for(SETTLE);
    assert_eq!(world.sizes(), [2]);
    world.apply(budget_for("web", 1));
    world.live_for(30);
    assert_eq!(world.sizes(), [1]);
}

#[test]
fn a_protected_pod_that_lands_on_a_chosen_node_calls_its_removal_off() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10)]);
    world.pool("big").size = 1;
    while world.find_node("big-01").is_none_or(|node| node.leaving_taint().is_none()) {
        match world.find_node("big-01") {
            Some(_) => world.run_for(1),
            None => world.live_for(5),
        }
    }
    let late = Pod { node: Some("big-01".into()), ours: false, protected: true, ..pod("late", 1) };
    world.add([late]);
    world.live_for(SETTLE);
    assert_eq!((world.sizes(), world.evicted().len()), (vec![1], 0));
    assert_eq!(world.find_node("big-01").unwrap().taints, []);
}

#[test]
fn a_node_is_replaced_by_a_cheaper_one_which_is_ready_first() {
    let mut world =
        World::with_groups([offering("big", 8, 24.0, 10), offering("small", 1, 4.0, 10)]);
    world.replaces_victims = true;
    world.submit(service("web", 8, 1));
    world.live_for(BOOT + 10);
    (1..8).for_each(|index| world.delete(&format!("web-{index}")));
    for _ in 0..SETTLE / 5 {
        world.live_for(5);
        assert_eq!(world.running("web"), 1);
    }
    assert_eq!(world.sizes(), [0, 1]);
}

#[test]
fn the_minimum_and_the_warm_spare_are_kept() {
    let mut group = offering("big", 8, 24.0, 10);
    (group.terms.min_nodes, group.terms.spare_nodes) = (2, 1);
    let mut world = World::with_groups([group]);
    world.live_for(SETTLE);
    assert_eq!(world.sizes(), [2]);
    world.submit(gang("a", 2, 8));
    world.live_for(SETTLE);
    assert_eq!((world.running("a"), world.sizes()), (2, vec![3]));
    ["a-0", "a-1"].into_iter().for_each(|pod| world.succeed(pod));
    world.live_for(SETTLE);
    assert_eq!((world.sizes(), world.orders().len()), (vec![2], 2));
}

#[test]
fn nothing_goes_while_many_nodes_are_silent() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10)]);
    world.pool("big").size = 5;
    world.live_for(BOOT + 10);
    (1..=4).for_each(|index| world.edit_node(&format!("big-0{index}"), |node| node.unready = true));
    world.live_for(2 * SETTLE);
    assert_eq!(world.sizes(), [5]);
}

#[test]
fn a_machine_that_was_there_before_us_and_has_no_node_is_never_removed() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10)]);
    let (id, created) = ("elsewhere".into(), Some(world.now));
    world.pool("big").instances.push(Instance { id, created, ..Instance::default() });
    world.pool("big").size = 1;
    world.restart_with_cloud();
    world.live_for(2 * SETTLE);
    assert_eq!(world.sizes(), [1]);
}

#[test]
fn gpus_that_are_paid_for_anyway_fill_first() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10)]);
    world.submit(lone("first", 1, 1));
    world.live_for(BOOT + 10);
    world.apply(Object::Node(node("own", 8)));
    world.submit(lone("next", 1, 1));
    assert_eq!(world.node_of("next-0"), Some("own"));
}

#[test]
fn a_machine_that_its_provider_keeps_after_all_is_removed_again() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10)]);
    world.pool("big").size = 1;
    let mut lies = 1..2;
    world.interference = Box::new(move |action| {
        matches!(action, Action::Nodes(NodeAction::Call { .. })).then(|| lies.next())??;
        Some(Outcome::Done)
    });
    world.live_for(2 * SETTLE);
    assert_eq!(world.sizes(), [0]);
}
