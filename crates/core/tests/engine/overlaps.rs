//! Writes that a deposed leader had sent, and that land after its successor has used the room.

use windlass_core::object::*;
use windlass_core::{Action, ClaimWrite, Eviction, NodeAction, Outcome};

use crate::cloud::*;
use crate::devices::{claiming, cluster, whole};
use crate::world::*;

/// Longer than the engine waits for a kubelet.
const A_WHILE: u64 = 30;

/// Runs until the leader sends writes of the wanted kind, and returns them as another takes over.
fn depose(world: &mut World, is_late: impl Fn(&Action) -> bool) -> Vec<Action> {
    for _ in 0..10 {
        let sent = world.engine.poll(world.now).into_iter();
        let (late, prompt): (Vec<_>, Vec<_>) = sent.partition(|(_, action)| is_late(action));
        prompt.into_iter().for_each(|(id, action)| world.carry_out(id, action));
        if !late.is_empty() {
            world.now = world.now + std::time::Duration::from_secs(15);
            world.restart_with_cloud();
            return late.into_iter().map(|(_, action)| action).collect();
        }
    }
    panic!("no such write was sent");
}

fn is_binding(action: &Action) -> bool {
    matches!(action, Action::Bind { .. })
}

/// No kubelet has started a pod that was bound just now.
fn land(world: &mut World, writes: &[Action]) {
    for write in writes {
        world.perform(write);
        if let Action::Bind { pod, .. } = write {
            world.edit(&pod.key.name, |pod| pod.phase = Phase::Pending);
        }
    }
}

fn urgent(pods: Vec<Pod>) -> Vec<Pod> {
    with(pods, |pod| (pod.priority, pod.standing.never_preempts) = (1, true))
}

fn warnings(world: &World) -> Vec<(&str, &str)> {
    let notices = world.log.iter().filter_map(|action| match action {
        Action::Notify { pod, notice } if notice.is_warning() => {
            Some((&*pod.key.name, notice.reason()))
        }
        _ => None,
    });
    notices.collect()
}

/// On a node of eight GPUs, half of which the successor has given to `urgent`.
fn overlap(late: Vec<Pod>, meanwhile: impl FnOnce(&mut World)) -> World {
    let mut world = World::of_gpu_nodes(1, 8);
    world.add(late);
    let bindings = depose(&mut world, is_binding);
    world.submit(urgent(vec![pod("urgent", 4)]));
    assert_eq!((world.running("urgent"), world.running("late")), (1, 0));
    land(&mut world, &bindings);
    world.run_for(1);
    assert!(world.evicted().is_empty(), "the kubelet has the first word");
    meanwhile(&mut world);
    world.run_for(A_WHILE);
    world
}

#[test]
fn a_late_pod_that_overcommits_its_node_is_evicted_and_the_running_one_stays() {
    let world = overlap(vec![pod("late", 8)], |_| {});
    assert_eq!(world.evicted(), ["late"]);
    assert!(
        world.log.iter().any(|it| matches!(it, Action::Evict { cause: Eviction::Overlap, .. }))
    );
    assert_eq!(warnings(&world), [("late", "NodeOvercommitted")]);
    assert_eq!(world.engine.next_wakeup(), None);
}

#[test]
fn only_the_late_members_that_do_not_fit_go_and_their_gang_is_made_whole_first() {
    let mut world = overlap(gang("late", 4, 2), |world| world.replaces_victims = true);
    assert_eq!(world.evicted(), ["late-2", "late-3"]);
    world.submit([pod("stranger", 4)]);
    world.succeed("urgent");
    world.run_for(2);
    assert_eq!((world.running("late"), world.running("stranger")), (4, 0));
}

#[test]
fn a_late_pod_stays_if_it_has_started_or_the_overlap_has_ended_or_is_not_ours() {
    let cases: [fn(&mut World); 5] = [
        |world| world.edit("late", |pod| pod.phase = Phase::Running),
        |world| world.edit("late", |pod| pod.phase = Phase::Failed),
        |world| world.edit("urgent", |pod| pod.phase = Phase::Failed),
        |world| world.apply(Object::Node(node("n0", 6))),
        |world| {
            world.delete("urgent");
            world.add([Pod { ours: false, node: Some("n0".into()), ..pod("foreign", 4) }]);
        },
    ];
    for (index, meanwhile) in cases.into_iter().enumerate() {
        assert!(overlap(vec![pod("late", 8)], meanwhile).evicted().is_empty(), "case {index}");
    }
}

#[test]
fn a_late_pod_without_an_owner_or_that_forbids_disruption_is_only_reported() {
    for late in [Pod { owner: None, ..pod("late", 8) }, Pod { protected: true, ..pod("late", 8) }] {
        let world = overlap(vec![late], |_| {});
        assert_eq!(
            (world.evicted(), warnings(&world)),
            (vec![], vec![("late", "NodeOvercommitted")])
        );
    }
}

#[test]
fn a_late_pod_that_fitted_is_not_blamed_for_a_neighbours_resize() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.add([pod("late", 8)]);
    let binding = depose(&mut world, is_binding);
    world.edit("late", |pod| pod.gated = true);
    world.submit([pod("neighbour", 0)]);
    land(&mut world, &binding);
    world.edit("neighbour", |pod| pod.shape.requests = [(CPU, 96_000)].into_iter().collect());
    world.run_for(A_WHILE);
    assert!(world.evicted().is_empty());
}

#[test]
fn a_pod_that_no_predecessor_knew_of_is_only_reported_when_a_stranger_binds_it() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit([pod("first", 8)]);
    world.submit([pod("second", 8)]);
    world.edit("second", |pod| pod.node = Some("n0".into()));
    world.run_for(A_WHILE);
    assert_eq!(
        (world.evicted(), warnings(&world)),
        (vec![], vec![("second", "NodeOvercommitted")])
    );
}

#[test]
fn a_refused_repair_is_tried_again() {
    let mut world = overlap(vec![pod("late", 8)], |world| {
        let refusal = |it: &Action| matches!(it, Action::Evict { .. }).then(|| "denied".into());
        world.interference = Box::new(move |it| refusal(it).map(Outcome::Refused));
    });
    world.interference = Box::new(|_| None);
    world.run_for(600);
    assert_eq!((world.evicted(), world.running("late")), (vec!["late"; 2], 0));
}

#[test]
fn a_gang_that_late_bindings_leave_in_part_is_released_when_its_room_is_needed() {
    let mut world = World::of_gpu_nodes(2, 8);
    world.add(gang("late", 2, 8));
    let bindings = depose(&mut world, is_binding);
    world.submit(urgent(vec![pod("urgent", 8)]));
    land(&mut world, &bindings[1..]);
    assert_ne!(world.node_of("late-1"), world.node_of("urgent"));
    world.submit([pod("next", 8)]);
    world.run_for(A_WHILE);
    assert!(world.evicted().is_empty());
    world.run_for(300);
    assert_eq!((world.evicted(), world.running("next")), (vec!["late-1"], 1));
}

#[test]
fn a_member_that_lands_apart_from_its_gang_is_replaced_beside_it_unless_it_has_started() {
    for has_started in [false, true] {
        let mut world = World::new([in_zone(node("n0", 8), "a")]);
        world.replaces_victims = true;
        world.add(confined_to("zone", gang("late", 2, 4)));
        let bindings = depose(&mut world, is_binding);
        world.apply(Object::Node(in_zone(node("n1", 8), "b")));
        world.add([Pod { ours: false, node: Some("n0".into()), ..pod("foreign", 4) }]);
        // The successor's own binding of the second member loses the race.
        let mut sent = world.engine.poll(world.now).into_iter();
        sent.by_ref().take(1).for_each(|(id, action)| world.carry_out(id, action));
        sent.for_each(|(id, _)| {
            world.engine.handle(world.now, windlass_core::Event::Finished(id, Outcome::Done));
        });
        land(&mut world, &bindings[1..]);
        world
            .edit("late-1", |pod| pod.phase = if has_started { Phase::Running } else { pod.phase });
        world.run_for(2);
        let nodes = (world.node_of("late-0"), world.node_of("late-1"));
        assert_eq!(nodes, (Some("n1"), Some(if has_started { "n0" } else { "n1" })));
        assert_eq!(warnings(&world) == [("late-1", "OutsideTopology")], has_started);
    }
}

/// Two pods claim the only device. The second comes once the first one's `late` writes are sent.
fn contest(late: impl Fn(&Action) -> bool) -> (World, Vec<Action>) {
    let mut world = cluster(1, 1, |_| {});
    let first = claiming(&mut world, vec![pod("late", 0)], &whole(1));
    world.add(first);
    let writes = depose(&mut world, late);
    world.edit("late", |pod| pod.gated = true);
    let second = claiming(&mut world, urgent(vec![pod("urgent", 0)]), &whole(1));
    world.add(second);
    world.run_for(A_WHILE);
    assert_eq!(world.running("urgent"), 1);
    (world, writes)
}

#[test]
fn a_late_allocation_of_a_device_in_use_is_given_back_and_no_pod_is_removed() {
    let (mut world, writes) =
        contest(|action| matches!(action, Action::WriteClaim(ClaimWrite::Reserve { .. })));
    land(&mut world, &writes);
    let is_allocated =
        |world: &World| world.device_claim(&Key::new("default", "late")).allocation.is_some();
    assert!(is_allocated(&world));
    world.run_for(0);
    assert!(!is_allocated(&world));
    world.run_for(A_WHILE);
    assert_eq!(warnings(&world), [("urgent", "DeviceAllocatedTwice")]);
    assert!(world.evicted().is_empty());
}

#[test]
fn a_late_pod_whose_claim_was_given_back_is_evicted() {
    let (mut world, writes) = contest(is_binding);
    land(&mut world, &writes);
    world.run_for(A_WHILE);
    assert_eq!(world.evicted(), ["late"]);
}

#[test]
fn a_late_release_misses_a_claim_that_the_successor_has_adopted() {
    let mut world = cluster(1, 1, |_| {});
    let pods = claiming(&mut world, vec![pod("adopted", 0)], &whole(1));
    world.add(pods);
    depose(&mut world, is_binding);
    world.edit_node("n0", |node| node.cordoned = true);
    world.run_for(4);
    world.now = world.now + std::time::Duration::from_secs(1);
    let release = depose(&mut world, |it| matches!(it, Action::WriteClaim(_)));
    std::assert_matches!(release[..], [Action::WriteClaim(ClaimWrite::Release { .. })]);
    world.edit_node("n0", |node| node.cordoned = false);
    world.run_for(1);
    assert_eq!(world.running("adopted"), 1);
    land(&mut world, &release);
    assert!(world.device_claim(&Key::new("default", "adopted")).allocation.is_some());
}

#[test]
fn a_late_order_adds_nothing_and_what_one_adds_all_the_same_is_released() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 3)]);
    world.add(gang("a", 2, 8));
    let order = depose(&mut world, |it| matches!(it, Action::Nodes(NodeAction::Call { .. })));
    world.tend_cloud();
    world.run_for(0);
    assert_eq!(world.sizes(), [2]);
    let Action::Nodes(NodeAction::Call { call: windlass_core::ProviderCall::Grow(late), .. }) =
        &order[0]
    else {
        panic!("{order:?} is no order");
    };
    assert_eq!(late.size, 2);
    // A back end that is told a difference rather than a size.
    world.pool("big").size += late.count;
    world.live_for(SETTLE);
    assert_eq!((world.sizes(), world.running("a"), world.evicted().len()), (vec![2], 2, 0));
}
