use std::time::Duration;

use proptest::prelude::*;
use windlass_core::object::*;
use windlass_core::{Action, Eviction, Outcome};

use crate::world::*;

pub fn urgent(pods: Vec<Pod>) -> Vec<Pod> {
    with(pods, |pod| pod.priority = 100)
}

fn whole(pod: &mut Pod) {
    let layout = Layout { evicted_whole: true, ..Layout::default() };
    pod.membership.as_mut().unwrap().layout = Some(layout.into());
}

#[test]
fn nobody_is_evicted_unless_the_whole_gang_then_fits() {
    let mut world = World::of_gpu_nodes(2, 4);
    world.submit(lone("low", 4, 1).into_iter().chain(urgent(vec![pod("peer", 4)])));
    world.submit(urgent(gang("large", 5, 1)));
    world.submit(with(urgent(gang("polite", 2, 1)), |pod| pod.standing.never_preempts = true));
    assert_eq!(world.evicted().len(), 0);
    world.submit(urgent(gang("a", 3, 1)));
    assert_eq!((world.evicted().len(), world.running("a")), (3, 3));
}

#[test]
fn victims_are_the_lowest_priority_and_then_the_least_work_lost() {
    let mut world = World::of_gpu_nodes(3, 2);
    world.submit([pod("old", 2)]);
    world.run_for(7200);
    world.submit([pod("young-0", 1), pod("young-1", 1)]);
    world.run_for(600);
    world.submit([Pod { priority: 50, ..pod("youngest", 2) }]);
    world.submit(urgent(vec![pod("a", 2)]));
    assert_eq!(world.evicted(), ["young-0", "young-1"]);
}

#[test]
fn surplus_members_go_first_and_a_whole_gang_goes_together() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit((0..4).map(|index| member("elastic", index, 2, 1)));
    world.run_for(3600);
    world.submit(with(gang("all", 4, 1), whole));
    world.submit(urgent(gang("a", 2, 1)));
    assert_eq!((world.running("elastic"), world.running("all")), (2, 4));
    world.submit(urgent(vec![pod("b", 1)]));
    assert_eq!((world.running("elastic"), world.running("all")), (2, 0));
}

#[test]
fn one_gang_is_broken_rather_than_several() {
    let mut world = World::of_gpu_nodes(8, 1);
    world.submit(["w", "x", "y", "z"].into_iter().flat_map(|name| gang(name, 2, 1)));
    world.submit(urgent(gang("a", 2, 1)));
    assert_eq!(world.evicted(), ["w-0", "w-1"]);
}

#[test]
fn a_disruption_budget_is_spared_where_it_can_be() {
    let mut world = World::of_gpu_nodes(1, 3);
    world.submit([pod("old", 1)]);
    world.run_for(3600);
    world
        .submit(with(lone("web", 2, 1), |pod| pod.labels = [("app", "web")].into_iter().collect()));
    let selector = Selector(vec![Requirement::equals("app", "web")]);
    world.apply(Object::DisruptionBudget(DisruptionBudget {
        key: Key::new("default", "web"),
        selector,
        allowed: 1,
    }));
    world.submit(urgent(gang("a", 2, 1)));
    assert_eq!((world.running("old"), world.running("web")), (0, 1));
    world.submit(urgent(vec![pod("b", 1)]));
    assert_eq!(world.running("b"), 1);
}

#[test]
fn the_preemptor_is_nominated_and_keeps_its_room_across_a_restart() {
    let mut world = World::of_gpu_nodes(2, 2);
    world.slow_exits = true;
    world.submit(lone("low", 4, 1));
    world.submit(urgent(vec![pod("a", 2)]));
    assert_eq!(world.pods["a"].nominated_node.as_deref(), Some("n0"));
    world.restart();
    world.run_for(2);
    world.delete("low-0");
    world.submit([pod("low-again", 1)]);
    world.delete("low-1");
    world.run_for(0);
    assert_eq!((world.evicted().len(), world.node_of("a")), (2, Some("n0")));
}

#[test]
fn a_pod_whose_binding_is_in_flight_is_preempted_once_it_is_bound() {
    let mut world = World::of_gpu_nodes(1, 1);
    world.add([pod("low", 1)]);
    let mut sent = world.engine.poll(world.now);
    world.add(urgent(vec![pod("a", 1)]));
    sent.extend(world.engine.poll(world.now));
    sent.into_iter().for_each(|(id, action)| world.carry_out(id, action));
    world.run_for(1);
    assert_eq!(world.running("a"), 1);
}

#[test]
fn a_pod_that_only_a_rule_keeps_out_is_preempted_too() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit(gang("x", 1, 1).into_iter().chain([pod("bystander", 1)]));
    world.submit(with(urgent(vec![pod("a", 1)]), |pod| {
        pod.shape.neighbours.anti_affinity = vec![term("x", HOST)]
    }));
    assert_eq!((world.evicted(), world.running("a")), (vec!["x-0"], 1));
}

pub fn fragmented() -> World {
    let mut world = World::of_gpu_nodes(3, 4);
    let placed = [("n0", 3), ("n1", 2), ("n2", 3)].into_iter().flat_map(|(node, count)| {
        with(lone(node, count, 1), move |pod| {
            (pod.node, pod.standing.movable) = (Some(node.into()), true)
        })
    });
    world.submit(placed);
    world
}

#[test]
fn the_cheapest_movable_pods_move_and_their_successors_have_room() {
    let mut world = fragmented();
    world.submit([pod("a", 4)]);
    assert_eq!((world.evicted(), world.node_of("a")), (vec!["n1-0", "n1-1"], Some("n1")));
    assert!(
        world
            .log
            .iter()
            .any(|action| matches!(action, Action::Evict { cause: Eviction::Move, .. }))
    );
    world.submit([pod("stranger", 1)]);
    world.submit(lone("n1", 2, 1));
    assert_eq!((world.running("stranger"), world.running("n1")), (0, 2));
}

#[test]
fn nothing_moves_without_consent_or_somewhere_to_go() {
    let mut world = fragmented();
    ["n0-0", "n1-0", "n2-0"]
        .into_iter()
        .for_each(|name| world.edit(name, |pod| pod.standing.movable = false));
    world.submit([pod("a", 4)]);
    assert_eq!(world.evicted().len(), 0);

    let mut world = fragmented();
    world.submit([pod("filler", 1)]);
    world.submit([pod("a", 4)]);
    assert_eq!(world.evicted().len(), 0);
}

fn lasting(minutes: u64, pods: Vec<Pod>) -> Vec<Pod> {
    with(pods, |pod| pod.standing.max_duration = Some(Duration::from_secs(minutes * 60)))
}

#[test]
fn room_is_held_for_the_head_and_only_work_that_ends_in_time_backfills() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit(lasting(60, vec![pod("busy", 4)]));
    world.submit(gang("head", 8, 1));
    world.submit(lasting(90, lone("long", 2, 1)).into_iter().chain([pod("endless", 1)]));
    world.submit(lasting(30, lone("short", 6, 1)));
    assert_eq!(["long", "endless", "short"].map(|name| world.running(name)), [0, 0, 4]);
    (0..4).for_each(|index| world.succeed(&format!("short-{index}")));
    world.run_for(2);
    assert_eq!((world.running("long"), world.running("short")), (0, 2));
    ["busy", "short-4", "short-5"].into_iter().for_each(|name| world.succeed(name));
    world.run_for(0);
    assert_eq!(world.running("head"), 8);
}

#[test]
fn small_jobs_without_durations_cannot_starve_a_large_one() {
    let mut world = World::of_gpu_nodes(2, 4);
    world.submit(lone("small", 8, 1));
    world.submit(gang("head", 2, 4));
    for round in 0..40 {
        let oldest =
            world.pods.values().filter(|pod| is_running(pod)).min_by_key(|pod| pod.created);
        let Some(oldest) = oldest.filter(|_| world.running("head") == 0).cloned() else { break };
        world.succeed(&oldest.key.name);
        world.submit([pod(&format!("small-more{round}"), 1)]);
        world.run_for(100);
    }
    assert_eq!(world.running("head"), 2);
}

#[test]
fn a_heads_hold_lapses_although_nodes_keep_coming_and_going() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit([pod("endless", 4)]);
    world.submit(gang("head", 8, 1));
    world.submit([Pod { priority: -1, ..pod("small", 1) }]);
    for _ in 0..6 {
        assert_eq!(world.running("small"), 0);
        world.apply(Object::Node(node("passing", 0)));
        world.remove(Kind::Node, Key::global("passing"));
        world.run_for(3600);
    }
    assert_eq!(world.running("small"), 1);
}

#[test]
fn small_jobs_pass_a_head_that_larger_jobs_will_make_room_for() {
    let mut world = World::of_gpu_nodes(4, 4);
    world.submit(lone("large", 3, 4));
    world.submit(gang("head", 2, 4));
    world.run_for(600);
    world.submit([pod("medium", 3), pod("small", 1)]);
    assert_eq!((world.running("medium"), world.running("small")), (0, 1));
}

#[test]
fn nothing_is_held_for_a_gang_that_waiting_cannot_start() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit(with(vec![pod("server", 1)], |pod| pod.standing.service = true));
    let polite = |pods| with(urgent(pods), |pod| pod.standing.never_preempts = true);
    world.submit(polite(gang("blocked", 8, 1)).into_iter().chain(polite(gang("huge", 9, 1))));
    world.run_for(600);
    world.submit(lone("small", 7, 1));
    assert_eq!(world.running("small"), 7);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_eviction_without_a_start_and_no_victim_to_spare(
        residents in prop::collection::vec((1..4u32, 1..4i64, 0..3i32, any::<bool>()), 1..10),
        sizes in prop::collection::vec(1..5i64, 1..4),
        priority in 1..4i32,
    ) {
        let mut world = World::of_gpu_nodes(3, 4);
        for (index, (size, gpus, priority, together)) in residents.iter().enumerate() {
            world.submit(with(gang(&format!("r{index}"), *size, *gpus), |pod| {
                (pod.priority, pod.standing.never_preempts, pod.standing.service) = (*priority, true, true);
                together.then(|| whole(pod));
            }));
        }
        let waiting: Vec<_> = world.pods.iter().filter(|(_, pod)| pod.node.is_none()).map(|(n, _)| n.clone()).collect();
        waiting.iter().for_each(|name| world.delete(name));
        let before = world.pods.clone();
        let members = sizes.iter().enumerate().map(|(index, gpus)| member("a", index, sizes.len() as u32, *gpus));
        let preemptor = with(members.collect(), |pod| pod.priority = priority);
        world.submit(preemptor.clone());

        let fits_beside = |keep: &dyn Fn(&Pod) -> bool| {
            let mut world = World::of_gpu_nodes(3, 4);
            let kept = before.values().filter(|pod| keep(pod)).map(|pod| Pod { ours: false, membership: None, ..pod.clone() });
            world.submit(kept.chain(preemptor.clone()));
            world.running("a") > 0
        };
        prop_assert_eq!(world.running("a") > 0, fits_beside(&|pod| pod.priority >= priority));
        prop_assert!(world.running("a") > 0 || world.evicted().is_empty());
        for victim in world.evicted().into_iter().map(|name| &before[name]) {
            prop_assert!(victim.priority < priority);
            let together = victim.membership.as_ref().unwrap().layout.is_some();
            let is_spared = |pod: &Pod| pod.key == victim.key || (together && pod.owner == victim.owner);
            prop_assert!(before.values().filter(|pod| is_spared(pod)).all(|pod| !world.pods.contains_key(&*pod.key.name)));
            prop_assert!(!fits_beside(&|pod| is_spared(pod) || world.pods.contains_key(&*pod.key.name)));
        }
    }
}

#[test]
fn a_victims_quota_is_not_used_again_until_its_eviction_is_accepted() {
    for is_refused in [true, false] {
        let mut world = World::new([node("large", 4), node("small", 1)]);
        let mut limited = queue("limited", 1);
        limited.terms.allowances[0].limit = Some(4000);
        [limited, queue("owed", 4)].into_iter().for_each(|it| world.apply(Object::Queue(it)));
        world.submit(in_queue("limited", vec![pod("victim", 4)]));
        world.submit(in_queue("limited", vec![pod("next", 1)]));
        world.run_for(3600);
        if is_refused {
            world.interference = Box::new(|action| {
                matches!(action, Action::Evict { .. }).then(|| Outcome::Refused("a budget".into()))
            });
        }
        world.submit(in_queue("owed", vec![pod("owner", 4)]));
        world.run_for(60);
        assert_eq!(world.evicted(), ["victim"]);
        assert_eq!(world.running("next"), usize::from(!is_refused));
    }
}
