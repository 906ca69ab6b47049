//! Whom each kind of removal must leave alone.

use windlass_core::object::*;
use windlass_core::sizing::{Pair, Resizing, Wish};
use windlass_core::{Event, Reference};

use crate::cloud::*;
use crate::health::ailing;
use crate::preemption::{fragmented, urgent};
use crate::queues::edited;
use crate::releasing::half_empty;
use crate::repair::broken;
use crate::world::*;

/// Changes every pod there is, gives cause to remove some, and returns the world afterwards.
type Removal = fn(&dyn Fn(&mut Pod)) -> World;

const PREEMPTION: Removal = |change| {
    let mut world = one_replica(change);
    // Without a pod of ours to preempt, the engine would not look for victims at all.
    world.submit([pod("bystander", 0)]);
    world.submit(urgent(vec![pod("a", 1)]));
    world
};

const MOVE: Removal = |change| {
    let mut world = changed(fragmented(), change);
    world.submit([pod("a", 4)]);
    world
};

const RELEASE: Removal = |change| {
    let mut world = broken(change);
    world.submit([pod("b", 1)]);
    world.run_for(600);
    world
};

const QUEUE_DRAIN: Removal = |change| {
    let mut world = one_replica(change);
    drain_queue(&mut world);
    world
};

const NODE_DRAIN: Removal = |change| {
    let mut world = half_empty(with(service("web", 2, 2), change));
    world.live_for(SETTLE);
    world
};

const RESIZE: Removal = |change| {
    let mut world = one_replica(change);
    let Pod { key, uid, version, .. } = world.pods["web-0"].clone();
    let replacement = Some(Pair { cpu: 1000, memory: 0 });
    let wish = Wish { pod: Reference { key, uid }, version, in_place: None, replacement };
    world.engine.handle(world.now, Event::Resize(Resizing { wishes: vec![wish], evictions: 1 }));
    world.run_for(2);
    world
};

const SICK_DEVICE: Removal = |change| {
    let mut world = changed(ailing(), change);
    world.run_for(60);
    world
};

const RECLAIM: Removal = |change| {
    let mut world = one_replica(change);
    world.edit_node("n0", |node| node.machine.warning = Some(Warning::Reclaim(None)));
    world.run_for(60);
    world
};

fn one_replica(change: &dyn Fn(&mut Pod)) -> World {
    let mut world = World::of_gpu_nodes(1, 1);
    world.submit(service("web", 1, 1));
    changed(world, change)
}

fn changed(mut world: World, change: &dyn Fn(&mut Pod)) -> World {
    world.pods.clone().keys().for_each(|name| world.edit(name, change));
    world
}

fn drain_queue(world: &mut World) {
    world.apply(Object::Queue(edited(queue("default", 0), |it| it.state = QueueState::Drain)));
    world.run_for(60);
}

/// Each of the removals takes a pod, but not after this change.
fn assert_spared(removals: &[Removal], change: fn(&mut Pod)) {
    let takes = |change| Vec::from_iter(removals.iter().map(|it| !it(change).evicted().is_empty()));
    assert_eq!(takes(&|_| {}), vec![true; removals.len()]);
    assert_eq!(takes(&change), vec![false; removals.len()]);
}

#[test]
fn mirror_and_daemon_set_pods_are_never_victims() {
    let all = [PREEMPTION, MOVE, RELEASE, QUEUE_DRAIN, RESIZE, SICK_DEVICE, RECLAIM];
    assert_spared(&all, |pod| (pod.standing.part_of_node, pod.protected) = (true, true));
}

#[test]
fn outside_node_groups_another_schedulers_pods_are_never_victims() {
    assert_spared(&[PREEMPTION, MOVE, QUEUE_DRAIN, SICK_DEVICE, RECLAIM], |pod| pod.ours = false);
}

#[test]
fn outside_node_groups_another_schedulers_failed_pods_are_left() {
    let mut world = one_replica(&|pod| {
        (pod.ours, pod.phase, pod.mooring.is_remnant) = (false, Phase::Failed, true)
    });
    world.run_for(600);
    assert_eq!(world.pods.len(), 1);
}

#[test]
fn every_voluntary_eviction_honours_do_not_disrupt() {
    let voluntary = [MOVE, RELEASE, QUEUE_DRAIN, NODE_DRAIN, RESIZE, SICK_DEVICE];
    assert_spared(&voluntary, |pod| pod.protected = true);
}

#[test]
fn nothing_moves_that_a_disruption_budget_covers_and_does_not_allow() {
    for allowed in [0, 2] {
        let mut world =
            changed(fragmented(), &|pod| pod.labels = [("app", "web")].into_iter().collect());
        world.apply(budget_for("web", allowed));
        world.submit([pod("a", 4)]);
        assert_eq!(world.evicted().len(), allowed as usize);
    }
}

#[test]
fn at_most_a_tenth_of_all_pods_are_being_evicted_at_once() {
    let mut world = World::of_gpu_nodes(1, 40);
    world.slow_exits = true;
    world.submit(service("web", 40, 1));
    drain_queue(&mut world);
    assert_eq!(world.evicted().len(), 4);
}

#[test]
fn at_most_a_tenth_of_a_groups_nodes_are_being_emptied_at_once() {
    let mut world = World::with_groups([offering("big", 8, 24.0, 10)]);
    world.slow_exits = true;
    world.submit(lone("filler", 10, 7));
    world.live_for(BOOT + 10);
    // So many pods that the limit on those is not the one that binds.
    world.apply(Object::Node(node("own", 0)));
    world.add(with(lone("crowd", 90, 0), |pod| pod.node = Some("own".into())));
    world.submit(service("web", 10, 1));
    (0..10).for_each(|index| world.delete(&format!("filler-{index}")));
    world.live_for(BOOT + 200);
    assert_eq!(world.evicted().len(), 1);
}

#[test]
fn a_node_is_not_drained_of_a_pod_whose_claim_is_on_a_local_volume() {
    for (is_local, safe_to_evict, nodes) in [(false, false, 1), (true, false, 2), (true, true, 1)] {
        let mut world = half_empty(with(service("db", 2, 2), |pod| {
            pod.shape.volumes =
                vec![PodVolume::Claim { name: pod.key.name.clone(), ephemeral: false }];
            pod.mooring.safe_to_evict = safe_to_evict;
        }));
        for name in ["db-0", "db-1"] {
            world.apply(Object::Volume(Volume {
                name: name.into(),
                is_local,
                ..Volume::default()
            }));
            let (key, volume) = (Key::new("default", name), Some(name.into()));
            let claim = VolumeClaim { key, volume, bind_completed: true, ..VolumeClaim::default() };
            world.apply(Object::VolumeClaim(claim));
        }
        world.live_for(SETTLE);
        assert_eq!(world.sizes(), [nodes]);
    }
}

#[test]
fn a_cordoned_or_silent_spot_node_keeps_its_pods() {
    for (cordoned, unready) in [(true, false), (false, true)] {
        let mut world =
            World::with_groups([bought_as(offering("spot", 8, 8.0, 2), CapacityType::Spot)]);
        world.submit(service("web", 1, 8));
        world.live_for(BOOT + 10);
        world.edit_node("spot-01", |node| (node.cordoned, node.unready) = (cordoned, unready));
        world.live_for(2 * SETTLE);
        assert_eq!((world.evicted().len(), world.orders().len()), (0, 1));
    }
}

#[test]
fn nothing_is_bought_or_evicted_by_choice_while_many_nodes_are_unready() {
    let mut world = fragmented();
    let silent =
        |index: u32, unready| Object::Node(Node { unready, ..node(&format!("x{index}"), 0) });
    (0..4).for_each(|index| world.apply(silent(index, true)));
    world.add_group(offering("big", 8, 24.0, 10));
    world.submit([pod("a", 4), pod("b", 8)]);
    world.live_for(600);
    assert_eq!((world.evicted().len(), world.orders().len()), (0, 0));
    world.apply(silent(0, false));
    world.live_for(60);
    assert_eq!((world.evicted().len(), world.orders().len()), (2, 1));
}
