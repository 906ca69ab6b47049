//! The heap stays flat while work comes and goes under names that are never used again. Set
//! `WINDLASS_CHURN_PODS` for a longer run.

use windlass_core::object::*;

use crate::cloud::{budget_for, confined_to};
use crate::devices::{claiming, slice_of, whole};
use crate::world::*;

const JOBS_PER_WAVE: usize = 24;
const PODS_PER_JOB: u32 = 2;

/// With a size, labels and rules of its own, and one of several features.
fn job(world: &mut World, serial: usize) -> Vec<Pod> {
    let name = format!("job{serial}");
    let pods = with(gang(&name, PODS_PER_JOB, 1), |pod| {
        pod.shape.requests = [(CPU, 1), (MEMORY, serial as i64), (GPU, 1)].into_iter().collect();
        let key = Some(name.as_str().into());
        pod.shape.nodes.tolerations =
            vec![Toleration { key, operator: Operator::Exists, effect: None }];
    });
    match serial % 8 {
        0 => with(pods, |pod| pod.shape.neighbours.anti_affinity = vec![term(&name, HOST)]),
        1 => with(pods, |pod| pod.shape.neighbours.spread = vec![spread(&name, "zone", true)]),
        2 => claiming(world, pods, &whole(1)),
        3 => confined_to("zone", pods),
        4 => with(pods, |pod| pod.shape.requests = [(&*name, 1)].into_iter().collect()),
        5 => {
            let (key, volume) = (Key::new("default", &*name), Name::from(&*name));
            world.apply(Object::Volume(Volume { name: volume.clone(), ..Volume::default() }));
            let claim = VolumeClaim { key, bind_completed: true, ..VolumeClaim::default() };
            world.apply(Object::VolumeClaim(VolumeClaim { volume: Some(volume.clone()), ..claim }));
            let mount = PodVolume::Claim { name: volume, ephemeral: false };
            with(pods, |pod| pod.shape.volumes = vec![mount.clone()])
        }
        6 => {
            let group = group(GroupKind::Native, &name, PODS_PER_JOB);
            world.apply(Object::Group(group.clone()));
            members_of(&group, 0..PODS_PER_JOB, 1)
        }
        _ => {
            world.apply(budget_for(&name, 1));
            with(pods, |pod| pod.membership = None)
        }
    }
}

/// Nodes come, work runs, waits and is preempted, and then everything goes.
fn wave(world: &mut World, number: usize) {
    for index in 0..4 {
        let node = in_zone(node(&format!("n{number}-{index}"), 8), &format!("z{number}"));
        world.apply(Object::DeviceSlice(slice_of(&node.name, 4, |_| {})));
        world.apply(Object::Node(node));
    }
    for serial in number * JOBS_PER_WAVE..(number + 1) * JOBS_PER_WAVE {
        let pods = job(world, serial);
        world.add(pods);
    }
    world.run_for(2);
    world.submit(with(gang(&format!("urgent{number}"), 2, 4), |pod| pod.priority = 1));
    assert_eq!(world.running("urgent"), 2);
    assert!(!world.evicted().is_empty() && world.reports() > 0);
    world.pods.clone().keys().for_each(|pod| world.delete(pod));
    for (kind, key) in world.objects.keys().cloned().collect::<Vec<_>>() {
        if !matches!(kind, Kind::Queue | Kind::DeviceClass) {
            world.remove(kind, key);
        }
    }
    world.run_for(60);
    world.log.clear();
}

#[test]
fn the_heap_stays_flat_while_pods_nodes_and_all_that_they_name_come_and_go() {
    let pods = std::env::var("WINDLASS_CHURN_PODS").map_or(30_000, |pods| pods.parse().unwrap());
    let waves = pods / (JOBS_PER_WAVE * PODS_PER_JOB as usize) / 3;
    let mut world = World::new([]);
    world.apply(Object::Queue(queue("default", 8)));
    world.apply(Object::DeviceClass(DeviceClass { name: "gpu".into(), ..Default::default() }));
    // Caches fill and are swept, so peaks are compared, and the first third only fills them.
    let mut kept = 0;
    let peaks = [0, 1, 2].map(|third| {
        let heap = allocation_counter::measure(|| {
            (third * waves..(third + 1) * waves).for_each(|number| wave(&mut world, number));
        });
        let peak = kept + heap.bytes_max as i64;
        kept += heap.bytes_current;
        peak
    });
    println!("the heap's peak in each third of {pods} pods: {peaks:?} bytes");
    assert!(peaks[2] < peaks[1] + peaks[1] / 20, "the heap grows: {peaks:?}");
}
