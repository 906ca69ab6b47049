use windlass_core::object::*;

use crate::world::*;

fn nodes_used(world: &World) -> usize {
    let nodes: std::collections::BTreeSet<_> = world.pods.values().flat_map(|p| &p.node).collect();
    nodes.len()
}

#[test]
fn gpus_are_packed_and_other_work_stays_off_gpu_nodes() {
    let mut world = World::new([node("a", 8), node("b", 8), node("c", 8), node("cpu", 0)]);
    world.submit((0..8).map(|index| pod(&format!("small-{index}"), 1)));
    assert_eq!(nodes_used(&world), 1);
    world.submit([pod("web", 0)]);
    assert_eq!(world.node_of("web"), Some("cpu"));
}

#[test]
fn higher_priority_goes_first_then_age() {
    let mut world = World::of_gpu_nodes(0, 0);
    world.submit([pod("z-old", 1)]);
    world.submit([pod("a-young", 1), Pod { priority: 5, ..pod("urgent", 1) }]);
    assert!(world.message("urgent").starts_with("No nodes in the cluster"));
    world.apply(Object::Node(node("n0", 2)));
    world.run_for(0);
    assert_eq!(["urgent", "z-old", "a-young"].map(|name| world.running(name)), [1, 1, 0]);
}

#[test]
fn a_message_changes_when_the_blocker_does() {
    let taint = Taint { key: "team".into(), value: "".into(), effect: Effect::NoSchedule };
    let mut world = World::new([Node { taints: vec![taint], ..node("n0", 1) }]);
    world.submit([pod("a", 2), pod("b", 2)]);
    assert!(world.message("b").starts_with("Untolerated taint team"));
    world.apply(Object::Node(node("n0", 1)));
    world.run_for(2);
    assert!(world.message("b").starts_with("Insufficient nvidia.com/gpu: the pod needs 2, 1 free"));
}

#[test]
fn a_pod_is_retried_when_its_neighbour_comes_or_goes() {
    let mut world = World::of_gpu_nodes(1, 8);
    let mut friend = pod("friend", 1);
    friend.shape.neighbours.affinity = vec![term("a", HOST)];
    world.submit([friend]);
    assert_eq!(world.node_of("friend"), None);
    world.submit(with(gang("a", 1, 1), |pod| {
        pod.shape.neighbours.anti_affinity = vec![term("b", HOST)]
    }));
    assert_eq!(world.node_of("friend"), Some("n0"));
    world.submit(gang("b", 1, 1));
    assert!(world.message("b-0").starts_with("Another pod's anti-affinity"));
    world.delete("a-0");
    world.run_for(0);
    assert_eq!(world.running("b"), 1);
}

#[test]
fn preferences_outrank_packing() {
    let mut world = World::of_gpu_nodes(4, 8);
    world.submit(with(gang("a", 4, 1), |pod| {
        pod.shape.neighbours.spread = vec![spread("a", HOST, false)]
    }));
    assert_eq!(nodes_used(&world), 4);
    let mut choosy = pod("choosy", 1);
    let labels = Selector(vec![Requirement::equals(HOST, "n3")]);
    choosy.shape.nodes.preferred =
        vec![Weighted { weight: 1, term: NodeTerm { labels, name: vec![] } }];
    world.submit([choosy]);
    assert_eq!(world.node_of("choosy"), Some("n3"));
}

#[test]
fn large_gangs_get_a_definite_answer() {
    let zoned = || (0..90).map(|n| in_zone(node(&format!("n{n:02}"), 8), ["x", "y", "y"][n % 3]));
    type Rule = fn(&mut NeighbourRules);
    let cases: [(Rule, u32, &str); 3] = [
        (|rules| rules.anti_affinity = vec![term("a", HOST)], 90, "Pod anti-affinity"),
        (|rules| rules.affinity = vec![term("a", "zone")], 480, "Pod affinity"),
        (|rules| rules.spread = vec![spread("a", "zone", true)], 481, "Topology spread"),
    ];
    for (rule, most, headline) in cases {
        for (size, expected) in [(most, most), (most + 1, 0)] {
            let mut world = World::new(zoned());
            world.submit(with(gang("a", size, 1), |pod| rule(&mut pod.shape.neighbours)));
            assert_eq!(world.running("a"), expected as usize, "{headline}");
            assert!(expected > 0 || world.message("a-0").starts_with(headline), "{headline}");
        }
    }
}

#[test]
fn a_hard_gang_does_not_stall_others_and_buys_no_nodes() {
    let mut world = World::new((0..20).map(|n| node(&format!("n{n}"), 100 + n)));
    // No node takes three, which no bound here notices.
    world.add((0..41).map(|index| member("hard", index, 41, 41 + i64::from(index % 9))));
    world.add([pod("later", 1)]);
    let first = world.engine.poll(world.now);
    std::assert_matches!(first[0].1, windlass_core::Action::Bind { .. });
    first.into_iter().for_each(|(id, action)| world.carry_out(id, action));
    world.run_for(2);
    let (_, wait) = world.engine.waiting().next().unwrap();
    assert_eq!(wait.unwrap().reason(), "SearchBudgetSpent");
}

#[test]
fn another_schedulers_pods_and_nominations_count() {
    let mut world = World::of_gpu_nodes(1, 2);
    world.submit([
        Pod { ours: false, node: Some("n0".into()), ..pod("bound", 1) },
        Pod { ours: false, nominated_node: Some("n0".into()), priority: 5, ..pod("nominated", 1) },
        Pod { priority: 5, ..pod("equal", 1) },
    ]);
    assert_eq!(world.node_of("equal"), None);
    world.submit([Pod { priority: 6, ..pod("higher", 1) }]);
    assert_eq!(world.node_of("higher"), Some("n0"));
}

#[test]
fn only_pods_that_more_nodes_would_start_are_called_unschedulable() {
    let mut world = World::of_gpu_nodes(1, 1);
    world.slow_exits = true;
    world.apply(Object::Queue(crate::queues::limited("default", 1, 4)));
    world.submit([pod("victim", 1)]);
    let mut unclaimed = pod("unclaimed", 2);
    unclaimed.shape.volumes = vec![PodVolume::Claim { name: "data".into(), ephemeral: false }];
    world.submit([unclaimed, pod("large", 2), pod("over", 5), member("half", 0, 2, 2)]);
    world.submit(in_queue("absent", vec![pod("lost", 2)]));
    world.submit([Pod { priority: 1, ..pod("preemptor", 1) }]);
    let waiting = world.engine.waiting().map(|(pod, wait)| (&*pod.name, wait.unwrap().reason()));
    let (spending, others): (Vec<_>, Vec<_>) = waiting.partition(|it| it.1 == "Unschedulable");
    assert_eq!((spending, others.len()), (vec![("large", "Unschedulable")], 5));
}
