use std::collections::BTreeSet;
use std::time::Duration;

use windlass_core::object::*;
use windlass_core::{Action, Eviction, NodeAction, Outcome, Time};

use crate::cloud::*;
use crate::world::*;

fn spot(name: &str) -> NodeGroup {
    labelled(bought_as(offering(name, 8, 8.0, 10), CapacityType::Spot), ZONE_LABEL, name)
}

fn give_notice(world: &mut World, node: &str, seconds: u64) -> Time {
    let deadline = world.now + Duration::from_secs(seconds);
    world.edit_node(node, |node| node.machine.warning = Some(Warning::Reclaim(Some(deadline))));
    world.run_for(0);
    deadline
}

fn causes(world: &World) -> Vec<Eviction> {
    let causes = world.log.iter().filter_map(|action| match action {
        Action::Evict { cause, .. } => Some(*cause),
        _ => None,
    });
    causes.collect()
}

fn with_policy(pods: Vec<Pod>, on_demand_minimum: u32, spare: u32) -> Vec<Pod> {
    with(pods, |pod| pod.mooring.spot = Some(SpotPolicy { on_demand_minimum, spare }))
}

#[test]
fn a_notice_orders_the_replacement_in_the_gangs_rack_and_the_window_is_used() {
    let rack = |name, price| {
        labelled(bought_as(offering(name, 8, price, 5), CapacityType::Spot), "rack", name)
    };
    let mut world = World::with_groups([rack("r1", 8.0)]);
    world.replaces_victims = true;
    let pods = with(gang("a", 2, 8), |pod| pod.mooring.grace = Duration::from_secs(30));
    world.submit(confined_to("rack", pods));
    world.live_for(BOOT + 10);
    world.add_group(rack("r2", 1.0));
    let deadline = give_notice(&mut world, "r1-01", 120);
    assert_eq!(world.orders(), [("r1", 2), ("r1", 1)]);
    assert!(world.pods.values().all(|pod| pod.mooring.reclaim_at == Some(deadline)));
    world.live_for(85);
    assert_eq!(world.running("a"), 2, "it has the time to checkpoint");
    world.live_for(5);
    assert_eq!(causes(&world), [Eviction::Interruption]);
    world.live_for(BOOT);
    assert_eq!((world.running("a"), world.sizes(), world.orders().len()), (2, vec![2, 0], 2));
    assert_eq!(world.node_group("r1").status.reclaims, 1);
}

#[test]
fn a_budget_delays_an_evacuation_only_until_the_deadline_less_the_grace() {
    for (allowed, cause, after) in [(1, Eviction::Evacuation, 0), (0, Eviction::Interruption, 88)] {
        let mut world = World::of_gpu_nodes(2, 8);
        world.apply(budget_for("web", allowed));
        world.submit(service("web", 1, 8));
        give_notice(&mut world, "n0", 120);
        if after > 0 {
            world.run_for(after - 1);
            assert_eq!(causes(&world), []);
            world.run_for(1);
        }
        assert_eq!(causes(&world), [cause]);
        assert_eq!(world.find_node("n0").unwrap().taints, [], "it is in no group");
    }
}

#[test]
fn a_pod_is_stopped_only_after_its_warning_has_been_tried() {
    let is_warning = |action: &Action| matches!(action, Action::Nodes(NodeAction::Warn { .. }));
    for refusal in [None, Some(Outcome::Refused("denied".into()))] {
        let mut world = World::of_gpu_nodes(1, 8);
        world.submit(service("web", 1, 8));
        world.interference = Box::new(move |action| refusal.clone().filter(|_| is_warning(action)));
        world.edit_node("n0", |node| node.machine.warning = Some(Warning::ShuttingDown));
        let [(id, first)] = world.engine.poll(world.now).try_into().expect("one write at a time");
        assert!(is_warning(&first), "{first:?}");
        assert_eq!(world.engine.poll(world.now), []);
        world.carry_out(id, first);
        world.run_for(0);
        assert_eq!(causes(&world), [Eviction::Interruption]);
    }
}

#[test]
fn a_moved_replica_gets_its_room_though_a_gang_has_begun_to_wait_for_that_node() {
    let mut world = World::of_gpu_nodes(2, 8);
    let on = |node: &'static str, pods| with(pods, |pod: &mut Pod| pod.node = Some(node.into()));
    world.submit([on("n0", service("web", 1, 4)), on("n1", lone("job", 1, 4))].concat());
    world.slow_exits = true;
    give_notice(&mut world, "n0", 3000);
    assert_eq!(causes(&world), [Eviction::Evacuation]);
    world.submit(gang("head", 1, 4));
    world.run_for(400);
    world.delete("web-0");
    world.submit(service("web", 1, 4));
    assert_eq!(world.node_of("web-0"), Some("n1"));
}

#[test]
fn outside_groups_only_our_own_pods_are_touched_and_nothing_new_lands() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.add([Pod { ours: false, node: Some("n0".into()), ..pod("theirs", 1) }]);
    world.edit_node("n0", |node| node.machine.warning = Some(Warning::ShuttingDown));
    let anything = Toleration { key: None, operator: Operator::Exists, effect: None };
    world.submit(with(lone("new", 1, 1), |pod| {
        pod.shape.nodes.tolerations = vec![anything.clone()]
    }));
    assert_eq!((world.running("new"), causes(&world)), (0, vec![]));
    world.edit_node("n0", |node| node.machine.warning = None);
    world.run_for(1);
    assert_eq!(world.running("new"), 1);
}

#[test]
fn a_notice_for_an_earlier_machine_behind_the_same_node_is_void() {
    let mut world = World::of_gpu_nodes(1, 8);
    give_notice(&mut world, "n0", 30);
    world.run_for(100);
    let now = world.now;
    world.edit_node("n0", |node| node.machine.ready_since = Some(now));
    world.submit(lone("a", 1, 1));
    assert_eq!(world.running("a"), 1);
}

#[test]
fn an_on_demand_node_that_restarts_is_not_deleted() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 1)]);
    world.replaces_victims = true;
    world.submit(service("web", 1, 8));
    world.live_for(BOOT + 10);
    world.edit_node("big-01", |node| node.machine.warning = Some(Warning::ShuttingDown));
    world.live_for(60);
    world.edit_node("big-01", |node| node.machine.warning = None);
    world.live_for(20);
    assert_eq!(world.node_of("web-0"), Some("big-01"));
}

#[test]
fn a_policy_spreads_keeps_its_minimum_and_its_spare_falls_back_and_returns() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10), spot("z1"), spot("z2")]);
    world.replaces_victims = true;
    world.submit(with_policy(service("web", 4, 8), 1, 1));
    world.live_for(SETTLE);
    assert_eq!((world.running("web"), world.sizes()), (4, vec![1, 2, 2]));

    ["z1", "z2"].into_iter().for_each(|zone| world.pool(zone).stock = Some(0));
    let node = world.node_of("web-1").unwrap().to_owned();
    give_notice(&mut world, &node, 120);
    world.live_for(10);
    assert_eq!(world.running("web"), 4, "on the spare");
    for instance in
        [world.pool("z1").instances.clone(), world.pool("z2").instances.clone()].concat()
    {
        world.destroy(&instance.id);
    }
    world.live_for(SETTLE);
    assert_eq!((world.running("web"), world.sizes()), (4, vec![4, 0, 0]));

    ["z1", "z2"].into_iter().for_each(|zone| world.pool(zone).stock = None);
    for _ in 0..4 * SETTLE / 5 {
        world.live_for(5);
        assert_eq!(world.running("web"), 4);
    }
    assert_eq!(world.sizes(), [1, 2, 2]);
}

#[test]
fn a_selector_for_spot_is_never_overridden_and_explain_says_what_would_allow_it() {
    let key = "cloud.google.com/gke-spot";
    let mut world = World::with_groups([
        offering("big", 8, 24.0, 10),
        labelled(offering("spot", 8, 8.0, 10), key, "true"),
    ]);
    world.pool("spot").stock = Some(0);
    let selector = Selector(vec![Requirement::equals(key, "true")]);
    world.submit(with(with_policy(service("web", 1, 8), 0, 0), |pod| {
        pod.shape.nodes.selector = selector.clone()
    }));
    world.live_for(20);
    assert_eq!(world.sizes(), [0, 0]);
    let tried = world.engine.explain(&Key::new("default", "web-0")).unwrap().tried;
    let advice = tried.iter().find(|it| it.fits).unwrap().to_string();
    assert!(advice.contains("preferredDuringScheduling") && advice.contains(key), "{advice}");
}

#[test]
fn preemptible_nodes_are_replaced_in_turn_before_their_day_ends() {
    let mut world =
        World::with_groups([bought_as(offering("day", 8, 8.0, 10), CapacityType::Preemptible)]);
    world.replaces_victims = true;
    world.submit(service("web", 3, 8));
    world.live_for(BOOT + 10);
    let first: BTreeSet<_> = world.pods.values().map(|pod| pod.node.clone()).collect();
    world.run_for(22 * 3600);
    world.restart_with_cloud();
    for _ in 0..(2 * 3600 - BOOT) / 5 {
        world.live_for(5);
        assert_eq!(world.running("web"), 3);
        assert!(world.sizes()[0] <= 4);
    }
    assert!(world.pods.values().all(|pod| !first.contains(&pod.node)));
}

#[test]
fn work_of_known_duration_keeps_off_a_node_that_will_not_last() {
    let mut old = node("old", 8);
    old.labels = [("cloud.google.com/gke-preemptible", "true")].into_iter().collect();
    let mut world = World::new([]);
    (old.machine.created, old.machine.boot_id) = (world.now, "first".into());
    world.apply(Object::Node(old));
    world.run_for(20 * 3600);
    let lasting = |hours: u64| {
        move |pod: &mut Pod| pod.standing.max_duration = Some(Duration::from_secs(hours * 3600))
    };
    world.submit(with(lone("long", 1, 1), lasting(6)));
    world.submit(with(lone("short", 1, 1), lasting(2)));
    assert_eq!((world.running("long"), world.running("short")), (0, 1));
    world.edit_node("old", |node| node.machine.boot_id = "second".into());
    world.run_for(1);
    assert_eq!(world.running("long"), 1);
}

#[test]
fn pods_that_a_shutdown_left_are_removed_once_counted() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit(lone("a", 2, 1));
    world.edit("a-0", |pod| (pod.phase, pod.mooring.is_remnant) = (Phase::Failed, true));
    world.edit("a-1", |pod| pod.phase = Phase::Failed);
    world.run_for(120);
    assert_eq!(world.pods.keys().collect::<Vec<_>>(), ["a-1"]);
}
