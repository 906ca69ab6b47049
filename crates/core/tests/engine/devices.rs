//! Claims through the engine: with holds, preemption and queues, and under faults.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use windlass_core::object::*;
use windlass_core::{Action, ClaimWrite, Outcome};

use crate::world::*;

const DRIVER: &str = "gpu.nvidia.com";

/// Each GPU has 1000 of one capacity.
pub fn cluster(nodes: usize, gpus: usize, change: impl Fn(&mut Device)) -> World {
    let mut world = World::of_gpu_nodes(nodes, 0);
    world.apply(Object::DeviceClass(DeviceClass { name: "gpu".into(), ..DeviceClass::default() }));
    for node in (0..nodes).map(|index| Name::from(format!("n{index}"))) {
        world.apply(Object::DeviceSlice(slice_of(&node, gpus, &change)));
    }
    world
}

pub fn slice_of(node: &Name, gpus: usize, change: impl Fn(&mut Device)) -> DeviceSlice {
    let capacities = [Capacity { name: "part".into(), total: 1000, policy: None }].into();
    let description = Description { driver: DRIVER.into(), capacities, ..Default::default() };
    let devices = (0..gpus).map(|index| {
        let (name, reach) = (index.to_string().into(), Reach::Node(node.clone()));
        let mut device =
            Device { name, reach, description: description.clone().into(), ..Device::default() };
        change(&mut device);
        device
    });
    let pool = PoolId { driver: DRIVER.into(), name: node.clone() };
    DeviceSlice {
        name: node.clone(),
        pool,
        slice_count: 1,
        devices: devices.collect(),
        ..Default::default()
    }
}

pub fn whole(count: u32) -> Alternative {
    Alternative {
        name: "gpu".into(),
        class: "gpu".into(),
        count: Some(count),
        ..Default::default()
    }
}

/// Gives each pod a claim of its own name.
pub fn claiming(world: &mut World, mut pods: Vec<Pod>, wanted: &Alternative) -> Vec<Pod> {
    for pod in &mut pods {
        let requests = vec![Request { name: "gpu".into(), alternatives: vec![wanted.clone()] }];
        world.apply(Object::DeviceClaim(Box::new(DeviceClaim {
            key: pod.key.clone(),
            uid: pod.uid.clone(),
            version: "1".into(),
            spec: ClaimSpec { requests, ..ClaimSpec::default() }.into(),
            owner: Some(pod.uid.clone()),
            ..DeviceClaim::default()
        })));
        let entry = PodClaim { claim: Some(pod.key.name.clone()), ..PodClaim::default() };
        pod.shape.claims = Some(Box::new(PodClaims { entries: vec![entry], ..Default::default() }));
    }
    pods
}

fn submit(world: &mut World, pods: Vec<Pod>, wanted: &Alternative) {
    let pods = claiming(world, pods, wanted);
    world.submit(pods);
}

fn allocated(world: &World) -> Vec<&DeviceClaim> {
    let claims = world.objects.values().filter_map(|object| match object {
        Object::DeviceClaim(claim) => claim.allocation.is_some().then_some(&**claim),
        _ => None,
    });
    claims.collect()
}

/// As the controller manager does for a pod that is gone.
pub fn release(world: &mut World, name: &str) {
    let claim = world.device_claim(&Key::new("default", name));
    world.store_claim(DeviceClaim { allocation: None, consumers: Vec::new(), ..claim });
}

#[test]
fn a_holder_is_preempted_and_nobody_else_while_its_claim_is_being_released() {
    let mut world = cluster(2, 2, |_| {});
    submit(&mut world, lone("low", 2, 0), &whole(2));
    submit(&mut world, vec![Pod { priority: 100, ..pod("urgent", 0) }], &whole(2));
    submit(&mut world, vec![pod("stranger", 0)], &whole(1));
    world.run_for(60);
    let [victim] = world.evicted()[..] else { panic!("{:?}", world.evicted()) };
    let victim = victim.to_owned();
    assert_eq!(world.running("urgent"), 0);
    release(&mut world, &victim);
    world.run_for(2);
    assert_eq!(
        (world.running("urgent"), world.running("stranger"), world.evicted().len()),
        (1, 0, 1)
    );
}

#[test]
fn claimed_gpus_and_shares_count_against_a_queues_limit() {
    let mut world =
        cluster(1, 8, |gpu| std::sync::Arc::make_mut(&mut gpu.description).shareable = true);
    let mut limited = queue("a", 0);
    limited.terms.allowances[0].limit = Some(3000);
    world.apply(Object::Queue(limited));
    submit(&mut world, in_queue("a", vec![pod("pair", 0)]), &whole(2));
    let half = Alternative { capacity: vec![("part".into(), 500)], ..whole(1) };
    submit(&mut world, in_queue("a", lone("half", 3, 0)), &half);
    assert_eq!((world.running("pair"), world.running("half"), allocated(&world).len()), (1, 2, 3));
    assert!(world.message("half-2").starts_with("Over the limit"), "{}", world.message("half-2"));
}

#[test]
fn a_lost_members_devices_are_held_for_its_successor() {
    let mut world = cluster(1, 4, |_| {});
    submit(&mut world, gang("train", 2, 0), &whole(2));
    submit(&mut world, vec![pod("stranger", 0)], &whole(1));
    world.delete("train-1");
    world.run_for(2);
    release(&mut world, "train-1");
    world.run_for(60);
    assert_eq!(world.running("stranger"), 0);
    submit(&mut world, vec![member("train", 2, 2, 0)], &whole(2));
    assert_eq!((world.running("train"), world.running("stranger")), (2, 0));
}

#[test]
fn a_device_that_is_not_ready_in_ten_minutes_is_given_back() {
    let handling = Handling { binding_conditions: vec!["Attached".into()], ..Handling::default() };
    let mut world = cluster(1, 1, |gpu| gpu.handling = Some(handling.clone().into()));
    submit(&mut world, vec![pod("slow", 0)], &whole(1));
    let releases = |world: &World| {
        let is_release = |it: &&Action| {
            matches!(it, Action::WriteClaim(ClaimWrite::Release { deallocate: true, .. }))
        };
        world.log.iter().filter(is_release).count()
    };
    world.run_for(300);
    world.restart();
    world.run_for(290);
    assert_eq!(
        (releases(&world), world.message("slow")),
        (0, "Waiting for devices to be made ready")
    );
    world.run_for(20);
    assert_eq!((releases(&world), world.running("slow")), (1, 0));
}

#[test]
fn shares_go_where_they_leave_room_for_the_sizes_that_are_common() {
    let mut world =
        cluster(45, 1, |gpu| std::sync::Arc::make_mut(&mut gpu.description).shareable = true);
    let part = |amount| Alternative { capacity: vec![("part".into(), amount)], ..whole(1) };
    for index in 0..40 {
        submit(&mut world, vec![pod(&format!("large-{index}"), 0)], &part(600));
        submit(&mut world, vec![pod(&format!("medium-{index}"), 0)], &part(400));
    }
    submit(&mut world, vec![pod("open", 0)], &part(600));
    submit(&mut world, vec![pod("odd", 0)], &part(500));
    submit(&mut world, vec![pod("small", 0)], &part(100));
    // Best fit would take the gap of 400, which a medium share fills exactly.
    assert_eq!(world.node_of("small"), world.node_of("odd"));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn faults_and_restarts_neither_double_nor_leak_a_device(
        gangs in prop::collection::vec((1..4u32, 1..4u32, any::<bool>()), 1..6),
        faults in prop::collection::vec(0..8u8, 0..40),
    ) {
        let mut world = cluster(3, 4, |_| {});
        let mut faults = faults.into_iter();
        world.interference = Box::new(move |action| {
            matches!(action, Action::WriteClaim(_) | Action::Bind { .. }).then_some(())?;
            match faults.next()? {
                0 => Some(Outcome::Refused("no".into())),
                1 | 2 => Some(Outcome::Uncertain("lost".into())),
                _ => None,
            }
        });
        for (index, (size, gpus, restarts)) in gangs.into_iter().enumerate() {
            let pods = claiming(&mut world, gang(&format!("g{index}"), size, 0), &whole(gpus));
            world.add(pods);
            world.run_for(0);
            if restarts {
                world.restart();
            }
        }
        world.run_for(200);
        let mut taken = BTreeSet::new();
        for claim in allocated(&world) {
            let node = world.node_of(&claim.key.name);
            for Grant { device, .. } in claim.allocation.iter().flat_map(|it| &it.grants) {
                prop_assert_eq!(node, Some(&*device.pool.name), "{}", &claim.key);
                prop_assert!(taken.insert(device), "{device} is given twice");
            }
        }
        prop_assert_eq!(allocated(&world).len(), world.running("g"));
    }
}

/// Accepts every device, at the greatest cost that it is allowed.
struct Costly;

impl Program for Costly {
    fn evaluate(&self, _: &Arc<Description>, allowance: &mut u64) -> Result<Attribute, Name> {
        *allowance = 0;
        Ok(Attribute::One(Scalar::Bool(true)))
    }
}

fn selecting(expressions: usize) -> Alternative {
    let costly =
        |at: usize| Expression { source: at.to_string().into(), program: Arc::new(Costly) };
    Alternative { selectors: (0..expressions).map(costly).collect(), ..whole(1) }
}

#[test]
fn a_costly_selector_on_a_large_fleet_waits_while_later_work_goes_ahead() {
    let serial = std::cell::Cell::new(0);
    let mut world = cluster(50, 8, |device| {
        let value = Attribute::One(Scalar::Int(serial.replace(serial.get() + 1)));
        Arc::make_mut(&mut device.description).attributes = [("serial".into(), value)].into();
    });
    let costly = claiming(&mut world, vec![Pod { priority: 1, ..pod("costly", 0) }], &selecting(1));
    world.submit([costly, vec![pod("plain", 0)]].concat());
    let bound = world.log.iter().filter_map(|action| match action {
        Action::Bind { pod, .. } => Some(&*pod.key.name),
        _ => None,
    });
    std::assert_matches!(world.log[0], Action::Bind { .. }, "no claim is written before it");
    assert_eq!(Vec::from_iter(bound), ["plain", "costly"]);
}

#[test]
fn too_many_expressions_are_refused() {
    let mut world = cluster(1, 8, |_| {});
    submit(&mut world, vec![pod("most", 0)], &selecting(512));
    submit(&mut world, vec![pod("more", 0)], &selecting(513));
    assert_eq!((world.running("most"), world.running("more")), (1, 0));
    assert!(world.message("more").contains("more than 512 distinct CEL expressions"));
}
