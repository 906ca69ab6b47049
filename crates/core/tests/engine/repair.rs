use windlass_core::object::*;
use windlass_core::{Action, Notice, Outcome};

use crate::cloud::*;
use crate::world::*;

/// Gang `a` ran on three one-GPU nodes, of which the last has gone, and its successor cannot fit.
pub fn broken(change: impl Fn(&mut Pod)) -> World {
    let mut world = World::of_gpu_nodes(3, 1);
    world.submit(with(gang("a", 3, 1), &change));
    world.remove(Kind::Node, Key::global("n2"));
    world.delete("a-2");
    world.submit(with(vec![member("a", "next", 3, 1)], &change));
    world
}

#[test]
fn a_drained_members_room_is_kept_from_strangers_until_its_successor_exists() {
    let mut world = World::of_gpu_nodes(2, 1);
    world.submit(gang("a", 2, 1));
    world.submit([pod("stranger", 1)]);
    world.apply(Object::Node(Node { cordoned: true, ..node("n1", 1) }));
    world.delete("a-1");
    world.run_for(30);
    world.apply(Object::Node(node("n1", 1)));
    world.run_for(30);
    assert_eq!(world.node_of("stranger"), None);
    world.submit([member("a", "next", 2, 1)]);
    assert_eq!(world.node_of("a-next"), Some("n1"));
}

#[test]
fn room_for_a_repair_is_gathered_piece_by_piece() {
    let mut world = World::of_gpu_nodes(1, 3);
    let mut crashed = gang("a", 3, 1);
    crashed[0].node = Some("n0".into());
    world.submit(crashed.into_iter().chain([Pod { node: Some("n0".into()), ..pod("busy", 1) }]));
    world.submit([pod("stranger", 1)]);
    assert!(world.message("stranger").contains("(1 more held for other pods)"));
    world.delete("busy");
    world.run_for(0);
    assert_eq!((world.running("a"), world.running("stranger")), (3, 0));
}

#[test]
fn a_hold_expires() {
    let mut world = World::of_gpu_nodes(2, 1);
    world.submit(gang("a", 2, 1));
    world.delete("a-1");
    world.submit([pod("stranger", 1)]);
    world.run_for(290);
    assert_eq!(world.node_of("stranger"), None);
    world.run_for(10);
    assert_eq!((world.node_of("stranger"), world.evicted().len()), (Some("n1"), 0));
}

#[test]
fn after_a_crash_a_partly_bound_gang_goes_before_more_urgent_work() {
    let mut world = World::of_gpu_nodes(1, 4);
    let mut crashed = gang("a", 4, 1);
    crashed[0].node = Some("n0".into());
    let mut rival = Pod { priority: 100, ..pod("rival", 1) };
    rival.standing.never_preempts = true;
    world.add(crashed.into_iter().chain([rival]));
    world.run_for(0);
    assert_eq!(world.running("a"), 4);
}

#[test]
fn a_gang_is_released_whole_after_five_minutes_and_only_for_work_that_then_fits() {
    let mut world = broken(|_| {});
    world.submit([pod("too-large", 2)]);
    world.run_for(3600);
    assert_eq!(world.evicted().len(), 0);

    let mut world = broken(|_| {});
    world.slow_exits = true;
    world.submit(gang("b", 2, 1));
    world.run_for(290);
    assert_eq!(world.evicted().len(), 0);
    world.run_for(10);
    assert_eq!(world.evicted(), ["a-0", "a-1"]);
    world.delete("a-0");
    world.submit([pod("stranger", 1)]);
    world.delete("a-1");
    world.run_for(0);
    assert_eq!((world.running("b"), world.running("stranger")), (2, 0));
}

#[test]
fn ownerless_protected_and_rolling_gangs_are_only_reported() {
    let changes: [fn(&mut Pod); 3] = [
        |pod| pod.owner = None,
        |pod| pod.protected = &*pod.key.name == "a-1",
        |pod| pod.owner.as_mut().unwrap().revision = Some(pod.key.name.clone()),
    ];
    for change in changes {
        let mut world = broken(change);
        world.submit([pod("b", 1)]);
        world.run_for(3600);
        assert_eq!(world.evicted().len(), 0);
        let warns = |action: &&Action| {
            matches!(action, Action::Notify { notice: Notice::BelowMinimum { present: 2, .. }, .. })
        };
        assert_eq!(world.log.iter().filter(warns).count(), 1);
    }
}

#[test]
fn members_that_succeeded_are_not_missing_even_deleted_and_after_a_restart() {
    let mut world = World::of_gpu_nodes(3, 1);
    world.submit(gang("a", 3, 1));
    world.succeed("a-0");
    world.run_for(2);
    world.delete("a-0");
    world.submit([pod("b", 1), pod("c", 1)]);
    assert_eq!(world.running("b"), 1);
    world.run_for(3600);
    world.restart();
    world.run_for(3600);
    assert_eq!(world.evicted().len(), 0);
    world.delete("a-2");
    world.submit([member("a", "next", 3, 1)]);
    assert_eq!(world.running("a"), 2);
}

#[test]
fn raising_the_minimum_never_releases_even_after_a_restart() {
    let (mut world, small) = (World::of_gpu_nodes(2, 1), group(GroupKind::Coscheduling, "a", 2));
    world.apply(Object::Group(small.clone()));
    world.submit(members_of(&small, 0..2, 1));
    world.apply(Object::Group(group(GroupKind::Coscheduling, "a", 4)));
    world.submit(members_of(&small, 2..4, 1).into_iter().chain([pod("b", 1)]));
    world.run_for(3600);
    world.restart();
    world.run_for(3600);
    assert_eq!(world.evicted().len(), 0);
}

#[test]
fn releases_freeze_while_many_nodes_are_unready() {
    let mut world = broken(|_| {});
    let spare =
        |index: u32, unready| Object::Node(Node { unready, ..node(&format!("x{index}"), 0) });
    (0..4).for_each(|index| world.apply(spare(index, true)));
    world.submit([pod("b", 1)]);
    world.run_for(3600);
    assert_eq!(world.evicted().len(), 0);
    world.apply(spare(0, false));
    world.run_for(0);
    assert_eq!((world.evicted().len(), world.running("b")), (2, 1));
}

#[test]
fn a_refused_release_is_not_pressed() {
    let mut world = broken(|_| {});
    world.interference = Box::new(|action| {
        matches!(action, Action::Evict { .. }).then(|| Outcome::Refused("budget".into()))
    });
    world.submit([pod("b", 1)]);
    world.run_for(590);
    assert_eq!((world.evicted().len(), world.running("a")), (2, 2));
}

#[test]
fn a_gang_is_not_released_while_room_is_being_cleared_for_its_repair() {
    let mut world = broken(|pod| pod.priority = 10);
    world.slow_exits = true;
    world.run_for(600);
    world.add([Pod { node: Some("n3".into()), ..pod("low", 1) }]);
    world.apply(Object::Node(node("n3", 1)));
    world.run_for(60);
    world.submit([pod("b", 1)]);
    world.run_for(60);
    assert_eq!(world.evicted(), ["low"]);
    world.delete("low");
    world.run_for(0);
    assert_eq!(world.running("a"), 3);
}

#[test]
fn a_gang_is_not_released_while_a_node_boots_for_its_repair() {
    let mut world = broken(|_| {});
    world.add_group(offering("slow", 1, 1.0, 1));
    world.pool("slow").plugin_delay = 200;
    world.submit(with(vec![pod("b", 1)], |pod| {
        pod.shape.nodes.affinity = NodeSelector::only("n0".into())
    }));
    world.live_for(BOOT + 220);
    assert_eq!((world.evicted().len(), world.running("a")), (0, 3));
}

#[test]
fn a_gang_whose_missing_member_is_gated_is_not_released() {
    let mut world = broken(|pod| pod.gated = &*pod.key.name == "a-next");
    world.submit([pod("b", 1)]);
    world.run_for(3600);
    assert_eq!(world.evicted().len(), 0);
}
