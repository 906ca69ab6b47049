use std::time::Duration;

use windlass_core::object::*;
use windlass_core::{Action, Event, NodeAction, Outcome, ProviderCall};

use crate::cloud::*;
use crate::world::*;

fn one_group() -> World {
    World::with_groups([offering("big", 8, 24.0, 10)])
}

fn is_order(action: &Action) -> bool {
    matches!(action, Action::Nodes(NodeAction::Call { call: ProviderCall::Grow(_), .. }))
}

#[test]
fn a_gang_grows_a_group_from_zero_and_the_group_returns_to_zero() {
    let mut world = one_group();
    world.add(gang("a", 3, 8));
    world.run_for(0);
    assert_eq!(world.orders(), [("big", 3)], "at once");
    world.live_for(10);
    assert_eq!(world.message("a-0"), "Waiting for new nodes to start");
    world.live_for(BOOT);
    assert_eq!(world.running("a"), 3);
    assert_eq!(world.node_group("big").status.startup.map(|it| it.as_secs() / 10), Some(30));
    ["a-0", "a-1", "a-2"].into_iter().for_each(|pod| world.succeed(pod));
    world.live_for(SETTLE);
    assert_eq!((world.sizes(), world.orders().len()), (vec![0], 1));
    assert_eq!(world.engine.next_wakeup(), None);
}

#[test]
fn nothing_is_bought_for_a_gang_that_the_maximum_could_not_start() {
    let mut world = one_group();
    world.submit(gang("a", 11, 8));
    world.submit(gang("b", 3, 8).into_iter().take(2));
    world.live_for(60);
    assert_eq!(world.orders(), []);
    let tried = world.engine.explain(&Key::new("default", "a")).unwrap().tried;
    assert!(tried[0].to_string().contains("10 nodes that it can add"), "{tried:?}");
}

#[test]
fn the_cheapest_set_can_mix_groups() {
    let mut world =
        World::with_groups([offering("big", 8, 24.0, 10), offering("small", 1, 4.0, 20)]);
    world.submit(gang("a", 17, 1));
    assert_eq!(world.sizes(), [2, 1]);
}

#[test]
fn a_burst_of_lone_pods_is_bought_for_as_one() {
    let mut world =
        World::with_groups([offering("big", 8, 24.0, 10), offering("small", 1, 4.0, 20)]);
    world.submit(lone("a", 18, 1));
    assert_eq!(world.orders(), [("big", 2), ("small", 2)]);
    world.live_for(BOOT + 10);
    assert_eq!((world.running("a"), world.sizes()), (18, vec![2, 2]));
}

#[test]
fn replicas_that_keep_apart_each_get_a_node_in_one_go() {
    let mut world = one_group();
    let apart = |pod: &mut Pod| pod.shape.neighbours.anti_affinity = vec![term("web", HOST)];
    world.submit(with(service("web", 2, 1), apart));
    world.submit(with(service("web", 3, 1), apart).split_off(2));
    assert_eq!(world.sizes(), [3]);
}

#[test]
fn reserved_capacity_is_used_first_and_the_rest_comes_from_elsewhere() {
    let reserved = bought_as(offering("reserved", 8, 30.0, 2), CapacityType::Reserved);
    let mut world = World::with_groups([offering("big", 8, 24.0, 10), reserved]);
    world.submit(gang("a", 3, 8));
    assert_eq!(world.sizes(), [1, 2]);
}

#[test]
fn a_gang_is_bought_for_inside_one_rack_or_not_at_all() {
    let rack = |name, price, most| labelled(offering(name, 8, price, most), "rack", name);
    let mut world = World::with_groups([
        offering("nowhere", 8, 1.0, 9),
        rack("r1", 10.0, 2),
        rack("r2", 20.0, 3),
    ]);
    world.submit(confined_to("rack", gang("a", 4, 8)));
    assert_eq!(world.sizes(), [0, 0, 0]);
    world.submit(confined_to("rack", gang("b", 3, 8)));
    assert_eq!(world.sizes(), [0, 0, 3]);
}

#[test]
fn daemons_leave_less_of_a_new_node() {
    let mut world = one_group();
    let shape = Shape { requests: [(CPU, 2000)].into_iter().collect(), ..Shape::default() };
    world.apply(Object::DaemonSet(DaemonSet { key: Key::new("system", "logs"), shape }.into()));
    world.submit(with(gang("a", 2, 0), |pod| {
        pod.shape.requests = [(CPU, 48_000)].into_iter().collect()
    }));
    assert_eq!(world.sizes(), [2]);
}

#[test]
fn a_queues_limit_counts_what_is_on_order() {
    let mut world = one_group();
    let mut limited = queue("team", 8);
    limited.terms.allowances[0].limit = Some(16_000);
    world.apply(Object::Queue(limited));
    ["a", "b", "c"].into_iter().for_each(|name| world.submit(in_queue("team", gang(name, 2, 4))));
    world.live_for(BOOT + 60);
    assert_eq!((world.sizes(), world.running("c")), (vec![2], 0));
}

#[test]
fn work_that_only_a_reserve_keeps_out_gets_nodes_of_its_own() {
    let mut world = one_group();
    world.apply(Object::Node(node("own", 8)));
    let mut prod = queue("prod", 8);
    prod.terms.allowances[0].reserved = 8000;
    [prod, queue("dev", 0)].into_iter().for_each(|queue| world.apply(Object::Queue(queue)));
    world.submit(in_queue("dev", lone("a", 1, 8)));
    world.live_for(BOOT + 10);
    assert_eq!(world.node_of("a-0"), Some("big-01"));
}

#[test]
fn the_caps_and_the_pause_switch_hold() {
    for (policy, size) in [
        (NodePolicy { max_nodes: Some(3), ..NodePolicy::default() }, 2),
        (NodePolicy { max_hourly_spend: Some(72.0), ..NodePolicy::default() }, 3),
        (NodePolicy { paused: true, ..NodePolicy::default() }, 0),
    ] {
        let mut world = one_group();
        world.apply(Object::Node(node("cpu", 0)));
        world.apply(Object::NodePolicy(policy));
        world.submit(lone("a", 5, 8));
        world.live_for(BOOT + 60);
        assert_eq!(world.sizes(), [size]);
        world.remove(Kind::NodePolicy, Key::global(""));
        world.live_for(10);
        assert_eq!(world.sizes(), [5]);
    }
}

#[test]
fn a_stored_order_that_would_pass_a_cap_is_not_placed() {
    let by_nodes = NodePolicy { max_nodes: Some(2), ..NodePolicy::default() };
    let by_spend = NodePolicy { max_hourly_spend: Some(48.0), ..NodePolicy::default() };
    for policy in [by_nodes, by_spend] {
        let mut world = one_group();
        world.interference = Box::new(|it| is_order(it).then(|| Outcome::Uncertain("".into())));
        world.submit(gang("a", 3, 8));
        assert_eq!(world.node_group("big").status.orders.len(), 1);
        world.interference = Box::new(|_| None);
        world.apply(Object::NodePolicy(policy));
        world.restart_with_cloud();
        world.live_for(60);
        assert_eq!(world.sizes(), [0]);
        world.remove(Kind::NodePolicy, Key::global(""));
        world.live_for(10);
        assert_eq!(world.sizes(), [3]);
    }
}

#[test]
fn a_burst_too_large_for_one_round_is_bought_for_in_a_large_cluster() {
    let mut world = World::of_gpu_nodes(2000, 0);
    world.add_group(offering("big", 8, 24.0, 100));
    world.submit(lone("a", 600, 1));
    assert_eq!(world.sizes(), [75]);
    world.live_for(BOOT + 10);
    assert_eq!((world.running("a"), world.sizes()), (600, vec![75]));
}

#[test]
fn pods_that_wait_on_a_volume_buy_nothing() {
    let mut world = one_group();
    let volume = PodVolume::Claim { name: "data".into(), ephemeral: false };
    world.submit(with(lone("a", 2, 8), |pod| pod.shape.volumes = vec![volume.clone()]));
    world.live_for(60);
    assert_eq!(world.orders(), []);
}

#[test]
fn a_declared_group_without_pods_is_bought_for() {
    let mut world = one_group();
    let mut declared = group(GroupKind::Foreign("Volcano PodGroup"), "a", 2);
    declared.context.awaits_admission = Some([(GPU, 16)].into_iter().collect());
    world.apply(Object::Group(declared.clone()));
    world.live_for(20);
    assert_eq!(world.sizes(), [2]);
    world.submit(members_of(&declared, 0..2, 8));
    world.live_for(BOOT);
    assert_eq!((world.running("a"), world.sizes()), (2, vec![2]));
}

#[test]
fn a_node_without_its_gpus_is_booting_and_held_for_the_gang() {
    let mut world = one_group();
    world.pool("big").plugin_delay = 200;
    world.submit(gang("a", 2, 8));
    world.live_for(BOOT + 100);
    assert_eq!((world.sizes(), world.node_group("big").status.booting), (vec![2], 2));
    world.live_for(110);
    assert_eq!((world.running("a"), world.sizes()), (2, vec![2]));
}

#[test]
fn the_first_node_of_a_gang_is_kept_from_strangers_also_after_a_restart() {
    for restarts in [false, true] {
        let mut world = World::with_groups([offering("big", 8, 24.0, 2)]);
        world.submit(gang("a", 2, 8));
        world.live_for(10);
        let now = world.now;
        world.pool("big").instances[1].created = Some(now + Duration::from_secs(200));
        world.live_for(BOOT);
        world.add(lone("stranger", 1, 1));
        if restarts {
            world.restart_with_cloud();
            world.run_for(2);
        }
        world.live_for(60);
        assert_eq!(world.running(""), 0);
        world.live_for(200);
        assert_eq!((world.running("a"), world.orders().len()), (2, 1));
    }
}

#[test]
fn a_node_whose_gpus_never_come_is_given_back() {
    let mut world = World::with_groups([offering("bad", 8, 10.0, 5), offering("good", 8, 20.0, 5)]);
    world.pool("bad").plugin_delay = 100_000;
    world.submit(gang("a", 1, 8));
    world.live_for(SETTLE);
    assert_eq!((world.running("a"), world.sizes()), (1, vec![0, 1]));
}

#[test]
fn a_stock_out_falls_back_at_once_and_spot_is_tried_again_later() {
    let spot = bought_as(offering("spot", 8, 8.0, 10), CapacityType::Spot);
    let mut world = World::with_groups([offering("big", 8, 24.0, 10), spot]);
    world.pool("spot").stock = Some(0);
    world.submit(gang("a", 2, 8));
    assert_eq!(world.orders(), [("spot", 2), ("big", 2)]);
    world.live_for(10);
    assert_eq!(&*world.node_group("spot").status.hindrance.unwrap().message, "no stock");
    world.pool("spot").stock = None;
    world.live_for(BOOT);
    world.submit(gang("b", 1, 8));
    assert_eq!(world.sizes(), [2, 1]);
}

#[test]
fn a_partial_delivery_is_completed_elsewhere_or_given_back() {
    for (elsewhere, running) in [(5, 3), (1, 0)] {
        let mut world = World::with_groups([
            offering("cheap", 8, 10.0, 5),
            offering("dear", 8, 20.0, elsewhere),
        ]);
        world.pool("cheap").hidden_stock = Some(1);
        world.submit(gang("a", 3, 8));
        world.live_for(BOOT + 60);
        assert_eq!(world.running("a"), running);
        let went_back = (0..120).any(|_| {
            world.live_for(30);
            world.sizes() == [0, 0]
        });
        assert_eq!(went_back, running == 0);
    }
}

#[test]
fn a_provider_that_never_answers_holds_up_no_other_group() {
    let mut world =
        World::with_groups([offering("cheap", 8, 10.0, 5), offering("dear", 8, 20.0, 5)]);
    world.interference = Box::new(|action| match action {
        Action::Nodes(NodeAction::Call { group, .. }) if &**group == "cheap" => {
            Some(Outcome::Uncertain("timed out".into()))
        }
        _ => None,
    });
    world.submit(gang("a", 2, 8));
    world.live_for(BOOT + 60);
    assert_eq!((world.running("a"), world.sizes()), (2, vec![0, 2]));
    ["a-0", "a-1"].into_iter().for_each(|pod| world.succeed(pod));
    world.live_for(SETTLE);
    assert_eq!(world.sizes(), [0, 0]);
}

#[test]
fn a_crash_at_any_step_of_a_purchase_buys_once() {
    for steps in 0..6 {
        let mut world = World::with_groups([offering("a", 8, 10.0, 9), offering("b", 8, 20.0, 9)]);
        world.add(gang("a", 3, 8));
        for _ in 0..steps {
            for (id, action) in world.engine.poll(world.now) {
                world.carry_out(id, action);
            }
        }
        world.restart_with_cloud();
        world.run_for(3);
        world.live_for(BOOT + 30);
        assert_eq!((world.running("a"), world.sizes()), (3, vec![3, 0]), "after {steps} steps");
    }
}

#[test]
fn a_machine_that_its_provider_recreates_is_not_bought_again() {
    let mut world = one_group();
    world.submit(gang("a", 2, 8));
    world.live_for(BOOT + 10);
    world.destroy("big-01");
    world.pool("big").size += 1;
    world.live_for(BOOT + 10);
    assert_eq!((world.running("a"), world.orders().len()), (2, 1));
}

#[test]
fn a_template_that_lies_is_not_bought_from_again_and_again() {
    let mut world = one_group();
    world.pool("big").real = Some(offering("real", 4, 0.0, 0).terms.template);
    world.submit(lone("a", 1, 8));
    world.live_for(6 * 3600);
    assert!((2..=6).contains(&world.orders().len()), "{:?}", world.orders());
}

#[test]
fn a_template_is_learned_from_a_live_node_and_outlives_it() {
    let mut bare = offering("big", 8, 24.0, 10);
    let real = std::mem::take(&mut labelled(bare.clone(), "rack", "r1").terms.template);
    bare.terms.template = NodeTemplate::default();
    let mut world = World::with_groups([bare]);
    (world.pool("big").real, world.pool("big").size) = (Some(real), 1);
    world.live_for(SETTLE);
    assert_eq!(world.sizes(), [0]);
    world.restart_with_cloud();
    world.submit(confined_to("rack", gang("racked", 2, 8)));
    world.submit(gang("a", 2, 8));
    world.live_for(10);
    assert_eq!(world.node_group("big").status.orders[0].gangs, [Key::new("default", "a")]);
    assert_eq!(world.sizes(), [2]);
}

#[test]
fn the_default_schedulers_pods_grow_a_group_too() {
    let mut world = one_group();
    world.submit(with(service("web", 3, 4), |pod| {
        (pod.ours, pod.mooring.unschedulable) = (false, true)
    }));
    assert_eq!(world.sizes(), [2]);
    world.live_for(BOOT + 30);
    assert_eq!((world.sizes(), world.running("")), (vec![2], 0));
    // Their scheduler turns the nodes down, so they go, and the next are bought only much later.
    let went_back = (0..60).any(|_| {
        world.live_for(15);
        world.sizes() == [0]
    });
    assert!(went_back);
}

#[test]
fn work_that_is_about_to_end_is_waited_for() {
    let mut world = one_group();
    world.apply(Object::Node(node("own", 8)));
    world.submit(with(lone("short", 1, 8), |pod| {
        pod.standing.max_duration = Some(Duration::from_secs(100))
    }));
    world.submit(gang("a", 1, 8));
    assert_eq!(world.sizes(), [0]);
    world.submit(gang("b", 1, 8));
    assert_eq!(world.sizes(), [1], "only one can have that room");
    world.live_for(300);
    assert_eq!(world.sizes(), [2], "it has overstayed");
}

#[test]
fn young_work_is_preempted_and_old_work_is_spared_by_buying() {
    for (age, victims) in [(10, 1), (7200, 0)] {
        let mut world = one_group();
        world.apply(Object::Node(node("own", 8)));
        world.submit(lone("low", 1, 8));
        world.run_for(age);
        world.submit(with(lone("high", 1, 8), |pod| pod.priority = 10));
        assert_eq!((world.evicted().len(), world.sizes()), (victims, vec![1 - victims as u32]));
    }
}

#[test]
fn expected_replicas_get_nodes_before_they_exist() {
    let mut world = one_group();
    world.submit(service("llm", 1, 8));
    let selector = Selector(vec![Requirement::equals("app", "llm")]);
    let expectation =
        Expectation { key: Key::new("default", "llm"), selector, pods: 3, template: None };
    world.engine.handle(world.now, Event::Expect(expectation));
    world.live_for(BOOT + 20);
    world.submit(service("llm", 3, 8).split_off(1));
    assert_eq!((world.running("llm"), world.sizes()), (3, vec![3]));
}

#[test]
fn an_invalid_group_is_reported_and_left_alone() {
    let problem = Some("spec.maxNodes is missing".into());
    let mut world = World::with_groups([NodeGroup { problem, ..offering("big", 8, 24.0, 10) }]);
    world.pool("big").size = 1;
    world.submit(gang("a", 2, 8));
    world.live_for(SETTLE);
    assert!(world.node_group("big").status.problem.is_some());
    assert!(!world.log.iter().any(is_order));
    assert_eq!(world.sizes(), [1]);
}
