use std::collections::BTreeMap;

use proptest::prelude::*;
use windlass_core::object::*;
use windlass_core::{Action, Event, Notice, Outcome};

use crate::world::*;

fn bindings(world: &World) -> impl Iterator<Item = (&str, &str)> {
    world.log.iter().filter_map(|action| match action {
        Action::Bind { pod, node, .. } => Some((&*pod.key.name, &**node)),
        _ => None,
    })
}

fn fail_bindings(world: &mut World, name: &'static str, mut times: u32, outcome: Outcome) {
    world.interference = Box::new(move |action| {
        let is_hit = matches!(action, Action::Bind { pod, .. } if &*pod.key.name == name);
        (is_hit && times > 0).then(|| {
            times -= 1;
            outcome.clone()
        })
    });
}

#[test]
fn an_uncertain_binding_keeps_its_room_and_goes_to_the_same_node_again() {
    let mut world = World::of_gpu_nodes(1, 1);
    fail_bindings(&mut world, "a", 3, Outcome::Uncertain("timeout".into()));
    world.submit([pod("a", 1), pod("b", 1)]);
    assert_eq!(bindings(&world).collect::<Vec<_>>(), [("a", "n0"); 4]);
}

#[test]
fn a_refused_member_is_reported_and_its_room_held() {
    let mut world = World::of_gpu_nodes(1, 2);
    fail_bindings(&mut world, "a-1", 7, Outcome::Refused("denied by policy".into()));
    world.submit(gang("a", 2, 1).into_iter().chain([pod("stranger", 1)]));
    assert!(world.message("a-1").ends_with("denied by policy"));
    world.run_for(60);
    assert_eq!((world.running("a"), world.running("stranger")), (2, 0));
}

#[test]
fn a_binding_counts_before_the_watch_echoes_it() {
    let mut world = World::of_gpu_nodes(1, 1);
    fail_bindings(&mut world, "a", 1, Outcome::Done);
    world.submit([pod("a", 1)]);
    world.edit("a", |pod| pod.version = "stale".into());
    world.submit([pod("b", 1)]);
    assert_eq!(bindings(&world).count(), 1);
}

#[test]
fn a_binding_from_elsewhere_that_overfills_a_node_is_reported() {
    let mut world = World::of_gpu_nodes(1, 1);
    world.submit([pod("a", 1), pod("late", 1)]);
    world.edit("late", |pod| pod.node = Some("n0".into()));
    world.run_for(2);
    let notice = Notice::Overcommitted { node: "n0".into(), resource: GPU.into() };
    assert!(
        world
            .log
            .iter()
            .any(|it| matches!(it, Action::Notify { notice: told, .. } if *told == notice))
    );
}

#[test]
fn unsent_bindings_are_rechecked_and_winding_down_finishes_the_gang() {
    let mut world = World::of_gpu_nodes(50, 1);
    world.add(gang("a", 40, 1));
    let sent = world.engine.poll(world.now);
    assert_eq!(sent.len(), 32);
    world.add([Pod { ours: false, node: Some("n44".into()), ..pod("rival", 1) }]);
    world.engine.wind_down();
    world.add([pod("late", 1)]);
    sent.into_iter().for_each(|(id, action)| world.carry_out(id, action));
    world.run_for(10);
    assert_eq!((world.running("a"), world.running("late")), (39, 0));
    assert!(bindings(&world).all(|(_, node)| node != "n44"));
}

fn claim(name: &str) -> VolumeClaim {
    let traits = VolumeTraits { class: "fast".into(), ..VolumeTraits::default() };
    VolumeClaim { key: Key::new("default", name), traits, ..VolumeClaim::default() }
}

#[test]
fn no_member_is_bound_until_every_volume_is_and_a_failed_one_is_tried_again() {
    let mut world = World::of_gpu_nodes(2, 1);
    world.apply(Object::StorageClass(StorageClass {
        name: "fast".into(),
        waits_for_consumer: true,
        provisioner: Some("csi".into()),
        ..StorageClass::default()
    }));
    ["a-0", "a-1"].into_iter().for_each(|name| world.apply(Object::VolumeClaim(claim(name))));
    world.submit(with(gang("a", 2, 1), |pod| {
        pod.shape.volumes = vec![PodVolume::Claim { name: pod.key.name.clone(), ephemeral: false }];
    }));
    let provision = |world: &mut World, name: &str| {
        world.apply(Object::Volume(Volume { name: name.into(), ..Volume::default() }));
        let bound = VolumeClaim { volume: Some(name.into()), bind_completed: true, ..claim(name) };
        world.apply(Object::VolumeClaim(bound));
        world.run_for(2);
    };
    provision(&mut world, "a-0");
    world.submit([pod("stranger", 1)]);
    assert_eq!((world.running("a"), world.running("stranger")), (0, 0));
    world.delete("stranger");
    world.apply(Object::VolumeClaim(VolumeClaim {
        selected_node: Some("n1".into()),
        ..claim("a-1")
    }));
    world.apply(Object::VolumeClaim(claim("a-1")));
    world.run_for(2);
    let writes = world.log.iter().filter(|action| matches!(action, Action::ProvisionVolume { .. }));
    assert_eq!(writes.count(), 3);
    provision(&mut world, "a-1");
    assert_eq!(world.running("a"), 2);
}

#[derive(Clone, Debug)]
enum Step {
    Submit { size: u32, gpus: i64, apart: bool, priority: i32 },
    Finish(usize),
    Lose(usize),
    ToggleNode(usize),
    Wait(u64),
    Crash,
    Relist,
    Flaky(u64),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        4 => (1..5u32, 0..4i64, any::<bool>(), 0..2).prop_map(|(size, gpus, apart, priority)| {
            Step::Submit { size, gpus, apart, priority }
        }),
        2 => any::<usize>().prop_map(Step::Finish),
        2 => any::<usize>().prop_map(Step::Lose),
        1 => (0..4usize).prop_map(Step::ToggleNode),
        3 => prop_oneof![Just(0), Just(2), Just(400)].prop_map(Step::Wait),
        1 => Just(Step::Crash),
        1 => Just(Step::Relist),
        1 => any::<u64>().prop_map(Step::Flaky),
    ];
    prop::collection::vec(step, 1..40)
}

fn take(world: &mut World, index: usize, step: Step) {
    let running = |world: &World, pick: usize| {
        let pods: Vec<_> = world.pods.values().filter(|pod| is_running(pod)).cloned().collect();
        pods.get(pick % pods.len().max(1)).cloned()
    };
    match step {
        Step::Submit { size, gpus, apart, priority } => {
            let name = format!("g{index}");
            world.add(with(gang(&name, size, gpus), |pod| {
                pod.priority = priority;
                pod.shape.neighbours.anti_affinity.extend(apart.then(|| term(&name, HOST)));
            }));
        }
        Step::Finish(pick) => {
            running(world, pick).into_iter().for_each(|p| world.succeed(&p.key.name))
        }
        Step::Lose(pick) => {
            running(world, pick).into_iter().for_each(|lost| world.replace(&lost.key.name));
        }
        Step::ToggleNode(n) => {
            let name = format!("n{n}");
            match world.objects.contains_key(&(Kind::Node, Key::global(&*name))) {
                true => world.remove(Kind::Node, Key::global(name)),
                false => world.apply(Object::Node(node(&name, 4))),
            }
        }
        Step::Wait(seconds) => world.run_for(seconds),
        Step::Crash => {
            let sent = world.engine.poll(world.now);
            sent.into_iter().take(1).for_each(|(id, action)| world.carry_out(id, action));
            world.restart();
        }
        Step::Relist => {
            world.engine.handle(world.now, Event::ListStarted(Kind::Pod));
            world.pods.clone().keys().for_each(|name| world.edit(name, |_| {}));
            world.engine.handle(world.now, Event::ListFinished(Kind::Pod));
        }
        Step::Flaky(mut bits) => {
            world.interference = Box::new(move |_| {
                bits >>= 2;
                [None, None, Some(Outcome::Uncertain("".into())), Some(Outcome::Refused("".into()))]
                    [bits as usize % 4]
                    .clone()
            });
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    /// A restarted engine has no memory of who sleeps where, so it finds whatever was overlooked.
    #[test]
    fn under_faults_no_node_overflows_and_no_work_is_overlooked(steps in steps()) {
        let mut world = World::of_gpu_nodes(4, 4);
        for (index, step) in steps.into_iter().enumerate() {
            take(&mut world, index, step);
            let mut used: BTreeMap<_, i64> = BTreeMap::new();
            for pod in world.pods.values().filter(|pod| is_running(pod)) {
                *used.entry(&pod.node).or_default() += pod.shape.requests.get(GPU);
            }
            prop_assert!(used.values().all(|gpus| *gpus <= 4), "{used:?}");
        }
        world.interference = Box::new(|_| None);
        world.run_for(86_400);
        prop_assert_eq!(world.engine.next_wakeup(), None);
        prop_assert!(world.engine.waiting().all(|(_, wait)| wait.is_some()));
        world.log.clear();
        world.restart();
        world.run_for(2);
        prop_assert_eq!(bindings(&world).next(), None);
    }
}

#[test]
fn a_binding_of_unknown_outcome_keeps_its_room_for_a_while_after_its_repeat_is_refused() {
    let (mut world, mut tries) = (World::of_gpu_nodes(1, 8), 0);
    world.interference = Box::new(move |action| match action {
        Action::Bind { pod, .. } if &*pod.key.name == "first" => {
            tries += 1;
            Some(if tries == 1 { Outcome::Uncertain } else { Outcome::Refused }("no".into()))
        }
        _ => None,
    });
    world.submit([pod("first", 8)]);
    world.submit([pod("second", 8)]);
    world.run_for(15);
    assert_eq!(world.running("second"), 0);
    world.run_for(15);
    assert_eq!(world.running("second"), 1);
}
