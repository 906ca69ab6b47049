//! What a tenant writes in its own namespace gains it nothing.

use std::time::Duration;

use windlass_core::Action;
use windlass_core::object::*;

use crate::preemption::urgent;
use crate::queues::{edited, limited};
use crate::world::*;

/// Plenty of GPUs, of which this namespace's queue may use one.
fn at_its_limit() -> World {
    let open_to = |namespace: &str, queue| {
        edited(queue, |terms| terms.allowed_namespaces = Some(vec![namespace.into()]))
    };
    let child = edited(queue("child", 0), |terms| terms.parent = Some("parent".into()));
    let mut world = World::of_gpu_nodes(2, 1);
    world.slow_exits = true;
    for queue in [
        open_to("default", limited("own", 0, 1)),
        open_to("other", queue("rich", 8)),
        queue("parent", 0),
        child,
    ] {
        world.apply(Object::Queue(queue));
    }
    world.submit([pod("first", 1)]);
    assert_eq!(world.running("first"), 1);
    world
}

#[test]
fn a_queue_that_is_closed_to_a_namespace_starts_none_of_its_pods() {
    let mut world = at_its_limit();
    world.submit(in_queue("rich", vec![pod("second", 1)]));
    assert_eq!(world.running("second"), 0);
}

#[test]
fn a_bound_pod_that_names_a_queue_which_it_may_not_use_is_charged_to_its_own() {
    for name in ["rich", "absent", "parent"] {
        let mut world = at_its_limit();
        world.edit("first", |pod| {
            (pod.standing.queue, pod.standing.charged_to) = (Some(name.into()), Some(name.into()))
        });
        world.restart();
        world.submit([pod("second", 1)]);
        assert!(world.message("second").starts_with("Over the limit"), "{name}");
    }
}

#[test]
fn a_pod_that_may_take_long_to_stop_is_charged_until_it_has() {
    for (grace, running) in [(30, 1), (86_400, 0)] {
        let mut world = at_its_limit();
        world.edit("first", |pod| {
            (pod.terminating, pod.mooring.grace) = (true, Duration::from_secs(grace))
        });
        world.submit([pod("second", 1)]);
        assert_eq!(world.running("second"), running);
        world.delete("first");
        world.run_for(2);
        assert_eq!(world.running("second"), 1);
    }
}

#[test]
fn preempting_its_own_pod_that_never_stops_takes_no_queue_past_its_limit() {
    let mut world = at_its_limit();
    world.edit("first", |pod| pod.mooring.grace = Duration::from_secs(86_400));
    world.submit(urgent(vec![pod("second", 1)]));
    world.run_for(3600);
    assert_eq!((world.evicted(), world.running("second")), (vec!["first"], 0));
}

#[test]
fn a_daemon_set_borrows_no_gpus() {
    let daemons = |name, gpus| with(lone(name, 3, gpus), |pod| pod.standing.part_of_node = true);
    let mut world = World::of_gpu_nodes(3, 1);
    world.apply(Object::Queue(queue("default", 1)));
    world.submit([daemons("gpu", 1), daemons("logs", 0)].concat());
    assert_eq!((world.running("gpu"), world.running("logs")), (1, 3));
}

#[test]
fn no_message_names_the_pods_of_another_namespace_that_are_in_the_way() {
    let mut world = World::of_gpu_nodes(2, 1);
    world.slow_exits = true;
    world.submit(with(gang("secret", 2, 1), |pod| {
        pod.key.namespace = "secret".into();
        pod.shape.neighbours.anti_affinity = vec![term("shunned", HOST)];
    }));
    world.submit([pod("full", 1), member("shunned", 0, 1, 0)]);
    world.submit(urgent(vec![pod("preemptor", 1)]));
    let told = world.log.iter().filter_map(|action| match action {
        Action::ReportWait { wait, .. } => Some(wait.to_string()),
        _ => None,
    });
    let told: Vec<_> = told.collect();
    assert!(told.len() >= 3 && !told.concat().contains("secret"), "{told:?}");
}
