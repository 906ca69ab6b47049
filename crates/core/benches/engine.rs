//! The engine alone: events in, actions out, every action done at once.

use std::time::{Duration, Instant};

use windlass_core::object::*;
use windlass_core::{Action, Engine, Event, Outcome, Settings, Time};

#[path = "../tests/engine/cloud.rs"]
#[allow(dead_code, reason = "only the builders are used")]
mod cloud;
#[path = "../tests/engine/world.rs"]
#[allow(dead_code, reason = "only the builders are used")]
mod world;

use cloud::{confined_to, labelled, offering};
use world::{
    GPU, HOST, World, gang, in_queue, in_zone, lone, node, pod, queue, spread, term, with,
};

const RUNS: usize = 5;

fn cluster(nodes: usize) -> Engine {
    let mut engine = Engine::new(Settings::default());
    for index in 0..nodes {
        let node = in_zone(node(&format!("n{index:05}"), 8), &(index % 4).to_string());
        engine.handle(Time(0), Event::Applied(Object::Node(node)));
    }
    engine
}

/// Returns how many were bound or evicted, and the time from the first event to the last action.
fn schedule(engine: &mut Engine, pods: Vec<Pod>) -> (usize, Duration) {
    let (start, mut bound) = (Instant::now(), 0);
    for pod in pods {
        engine.handle(Time(0), Event::Applied(Object::Pod(Box::new(pod))));
    }
    while engine.next_wakeup() == Some(Time(0)) {
        for (id, action) in engine.poll(Time(0)) {
            bound += usize::from(matches!(action, Action::Bind { .. } | Action::Evict { .. }));
            engine.handle(Time(0), Event::Finished(id, Outcome::Done));
        }
    }
    (bound, start.elapsed())
}

/// 0 to 4 GPUs, in `sizes` sizes.
fn mixed(count: usize, sizes: usize) -> Vec<Pod> {
    let sized = |index: usize| {
        let size = (index * 7919 % sizes) as i64;
        let (gpus, cpu, memory) =
            ([0, 1, 2, 4][size as usize % 4], 2000 << (size / 4 % 3), 8 << (size / 12 % 3));
        let mut pod = pod(&format!("p{index:06}"), 0);
        pod.shape.requests =
            [(GPU, gpus), (CPU, cpu + size / 36), (MEMORY, memory << 30)].into_iter().collect();
        pod
    };
    (0..count).map(sized).collect()
}

/// Twenty apps, each with host anti-affinity and zone spread.
fn spread_out(count: usize) -> Vec<Pod> {
    let mut pods = mixed(count, 36);
    for (index, pod) in pods.iter_mut().enumerate() {
        let app = (index % 20).to_string();
        pod.shape.neighbours.anti_affinity = vec![term(&app, HOST)];
        pod.shape.neighbours.spread = vec![spread(&app, "zone", true)];
        pod.labels = [("app", app)].into_iter().collect();
    }
    pods
}

fn measure(name: &str, nodes: usize, before: impl Fn() -> Vec<Pod>, pods: impl Fn() -> Vec<Pod>) {
    let mut runs: Vec<_> = (0..RUNS)
        .map(|_| {
            let mut engine = cluster(nodes);
            schedule(&mut engine, before());
            let (bound, time) = schedule(&mut engine, pods());
            (time, bound)
        })
        .collect();
    runs.sort();
    let (time, bound) = runs[RUNS / 2];
    let (rate, millis) = (bound as f64 / time.as_secs_f64(), time.as_secs_f64() * 1e3);
    println!("{name:<44} {nodes:>6} {bound:>7} {millis:>9.1} {rate:>12.0}");
}

/// Full nodes, whose pods are of many ages and belong to the first `borrowers` of the queues.
fn shared(nodes: usize, queues: usize, borrowers: usize) -> Engine {
    let mut engine = cluster(nodes);
    for index in 0..queues {
        let quota =
            (nodes * 8 / queues) as i64 * if nodes > 500 && index == queues - 1 { 16 } else { 1 };
        engine.handle(Time(0), Event::Applied(Object::Queue(queue(&index.to_string(), quota))));
    }
    for index in 0..nodes * 8 {
        let mut pod = pod(&format!("running{index}"), 1);
        pod.node = Some(format!("n{:05}", index / 8).into());
        pod.standing.queue = Some((index * 7919 % borrowers).to_string().into());
        pod.standing.started = Some(Time(-((index * 104_729 % 86_400_000) as i64)));
        engine.handle(Time(0), Event::Applied(Object::Pod(Box::new(pod))));
    }
    schedule(&mut engine, Vec::new());
    engine
}

fn measure_sharing(
    name: &str,
    nodes: usize,
    engine: impl Fn() -> Engine,
    pods: impl Fn() -> Vec<Pod>,
) {
    let mut runs: Vec<_> = (0..RUNS).map(|_| schedule(&mut engine(), pods())).collect();
    runs.sort_by_key(|(_, time)| *time);
    let (evicted, time) = runs[RUNS / 2];
    println!("{name:<44} {nodes:>6} {evicted:>7} {:>9.1}", time.as_secs_f64() * 1e3);
}

fn sharing() {
    println!("\n{:<44} {:>6} {:>7} {:>9}", "median of five", "nodes", "evicted", "ms");
    let full = || shared(5000, 1000, 500);
    measure_sharing("64 pods of 8 GPUs reclaim; 1,000 queues", 5000, full, || {
        in_queue("999", gang("a", 64, 8))
    });
    measure_sharing("512 pods of 1 GPU reclaim; 1,000 queues", 5000, full, || {
        in_queue("999", gang("a", 512, 1))
    });
    for queues in [2, 1000] {
        let waiting = || {
            let job = |index: usize| {
                in_queue(
                    &(queues / 2 + index % (queues / 2)).to_string(),
                    gang(&format!("w{index}"), 1, 1),
                )
            };
            (0..4000).flat_map(job).collect()
        };
        let name = format!("4,000 jobs wait on 4,000; {queues} queues");
        measure_sharing(&name, 500, || shared(500, queues, queues / 2), waiting);
    }
}

/// From the first pod to the last order, with `nodes` full nodes and 50 groups, one for each rack.
fn measure_buying(name: &str, nodes: usize, pods: impl Fn() -> Vec<Pod>) {
    let run = |_| {
        let mut world = World::of_gpu_nodes(nodes, 8);
        for index in 0..50 {
            let (name, gpus) = (format!("r{index:02}"), [1, 2, 4, 8, 8][index % 5]);
            let group = offering(
                &name,
                gpus,
                (3 * gpus) as f64 + index as f64 / 50.0,
                100 + 2 * index as u32,
            );
            world.add_group(labelled(group, "rack", &name));
        }
        world.submit(lone("running", nodes as u32, 8));
        let (pods, start) = (pods(), Instant::now());
        world.submit(pods);
        (start.elapsed(), world.sizes().iter().sum::<u32>())
    };
    let mut runs: Vec<_> = (0..RUNS).map(run).collect();
    runs.sort();
    let (time, bought) = runs[RUNS / 2];
    println!("{name:<44} {nodes:>6} {bought:>7} {:>9.1}", time.as_secs_f64() * 1e3);
}

fn buying() {
    println!("\n{:<44} {:>6} {:>7} {:>9}", "median of five; 50 groups", "nodes", "bought", "ms");
    for nodes in [1000, 10_000] {
        measure_buying("gang of 16 x 8 GPUs", nodes, || gang("a", 16, 8));
        let in_rack = |size| confined_to("rack", gang("a", size, 8));
        measure_buying("gang of 190 x 8 GPUs in one rack", nodes, || in_rack(190));
        measure_buying("gang that no rack can hold", nodes, || in_rack(250));
        measure_buying("10,000 lone pods, 36 sizes", nodes, || mixed(10_000, 36));
    }
}

/// Arguments pick among the parts.
fn main() {
    let picked: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let parts = [
        ("buying", buying as fn()),
        ("sharing", sharing),
        ("growth", growth),
        ("placing", placing),
    ];
    for (name, part) in parts {
        if picked.is_empty() || picked.iter().any(|it| it == name) {
            part();
        }
    }
}

fn placing_heading() {
    println!(
        "\n{:<44} {:>6} {:>7} {:>9} {:>12}",
        "median of five", "nodes", "bound", "ms", "placements/s"
    );
}

fn growth() {
    placing_heading();
    for (nodes, pods) in [(5000, 10_000), (50_000, 10_000), (50_000, 100_000)] {
        measure("mixed, 36 sizes", nodes, Vec::new, || mixed(pods, 36));
        measure("spread", nodes, Vec::new, || spread_out(pods));
    }
}

fn placing() {
    placing_heading();
    let half_full = || mixed(10_000, 36);
    measure("every pod a size of its own", 5000, Vec::new, || mixed(10_000, 10_000));
    measure("gang of 1,024 on a half-full cluster", 5000, half_full, || gang("a", 1024, 8));
    measure("the same, with host anti-affinity", 5000, half_full, || {
        with(gang("a", 1024, 1), |pod| pod.shape.neighbours.anti_affinity = vec![term("a", HOST)])
    });
    let unfit =
        || with(mixed(10_000, 36), |pod| pod.shape.requests = [(GPU, 9)].into_iter().collect());
    measure("one pod behind 10,000 that cannot fit", 5000, unfit, || vec![pod("new", 1)]);
}
