use std::collections::BTreeSet;

use windlass_core::Action;
use windlass_core::object::*;

use crate::world::*;

/// Two zones of two racks of two four-GPU nodes, whose names do not follow the racks.
fn racks() -> World {
    World::new((0..8).map(|index| {
        let (name, rack) = (format!("n{index}"), index % 4);
        let labels = [
            (HOST, name.clone()),
            ("rack", format!("r{rack}")),
            ("zone", format!("z{}", rack % 2)),
        ];
        Node { labels: labels.into_iter().collect(), ..node(&name, 4) }
    }))
}

fn racks_of(world: &World, prefix: &str) -> BTreeSet<u8> {
    let named = world.pods.iter().filter(|(name, _)| name.starts_with(prefix));
    named
        .filter_map(|(_, pod)| pod.node.as_ref())
        .map(|node| node[1..].parse::<u8>().unwrap() % 4)
        .collect()
}

fn role(name: &str, min_count: u32) -> RolePolicy {
    RolePolicy { name: name.into(), min_count, ..RolePolicy::default() }
}

fn cast(layout: &Layout, role: &str, count: u32, gpus: i64) -> Vec<Pod> {
    with((0..count).map(|index| member("a", format!("{role}{index}"), 1, gpus)).collect(), |pod| {
        let membership = pod.membership.as_mut().unwrap();
        (membership.role, membership.layout) = (Some(role.into()), Some(layout.clone().into()));
    })
}

#[test]
fn used_racks_fill_first() {
    let mut world = racks();
    world.submit([Pod { node: Some("n6".into()), ..pod("p-first", 1) }]);
    world.submit(lone("p", 7, 1));
    assert_eq!(racks_of(&world, "p"), [2].into());
}

#[test]
fn a_gang_takes_the_tightest_level_that_it_fits_in() {
    let mut world = racks();
    world.submit([Pod { node: Some("n0".into()), ..pod("taken", 1) }]);
    world.submit(with(gang("a", 2, 4), |pod| {
        pod.membership.as_mut().unwrap().topology_key = Some("zone".into())
    }));
    assert_eq!(racks_of(&world, "a").len(), 1);
    let layout = Layout { preferred_topology: Some("rack".into()), ..Layout::default() };
    world.submit(with(gang("b", 3, 4), |pod| {
        pod.membership.as_mut().unwrap().layout = Some(layout.clone().into())
    }));
    let zones: BTreeSet<_> = racks_of(&world, "b").into_iter().map(|rack| rack % 2).collect();
    assert_eq!((world.running("b"), zones.len()), (3, 1));
}

#[test]
fn roles_start_together_each_in_its_own_rack() {
    let in_rack = |role| RolePolicy { topology_key: Some("rack".into()), ..role };
    let layout = Layout {
        roles: vec![in_rack(role("prefill", 2)), in_rack(role("decode", 8))],
        ..Layout::default()
    };
    let mut world = racks();
    world.submit(cast(&layout, "prefill", 2, 2));
    assert!(world.message("a-prefill0").ends_with("2 of 10 pods exist and can be scheduled"));
    world.submit(cast(&layout, "decode", 8, 1));
    assert_eq!(
        (
            world.running("a"),
            racks_of(&world, "a-prefill").len(),
            racks_of(&world, "a-decode").len()
        ),
        (10, 1, 1)
    );
}

#[test]
fn a_total_can_ask_for_more_than_the_roles_do() {
    let layout = Layout { roles: vec![role("ps", 1), role("worker", 1)], ..Layout::default() };
    for (gpus, expected) in [(3, 0), (4, 4)] {
        let mut world = World::of_gpu_nodes(1, gpus);
        let pods = [cast(&layout, "ps", 1, 1), cast(&layout, "worker", 4, 1)].concat();
        world.submit(with(pods, |pod| pod.membership.as_mut().unwrap().min_count = Some(4)));
        assert_eq!(world.running("a"), expected);
    }
}

/// A leader, which goes on to create two workers with two GPUs each.
fn staged() -> Layout {
    let template = Template { shape: pod("", 2).shape, ..Template::default() };
    let workers = RolePolicy { later: Some(template.into()), ..role("worker", 2) };
    Layout { roles: vec![role("leader", 1), workers], ..Layout::default() }
}

#[test]
fn a_gang_that_awaits_a_later_stage_is_not_released() {
    let mut world = World::of_gpu_nodes(1, 5);
    world.submit(cast(&staged(), "leader", 1, 1));
    world.submit([pod("rival", 5)]);
    world.run_for(86_400);
    assert_eq!((world.evicted().len(), world.running("a")), (0, 1));
}

#[test]
fn an_early_stage_starts_only_with_room_for_the_rest_which_is_held() {
    let layout = staged();
    let mut world = World::of_gpu_nodes(1, 5);
    world.submit([pod("busy", 1)]);
    world.submit(cast(&layout, "leader", 1, 1));
    assert_eq!(world.running("a"), 0);
    world.delete("busy");
    world.submit([pod("stranger", 1)]);
    world.run_for(900);
    assert_eq!((world.running("a"), world.running("stranger")), (1, 0));
    world.submit(cast(&layout, "worker", 2, 2));
    assert_eq!(world.running("a"), 3);
}

fn child(kind: GroupKind, name: &str, min_count: u32, parent: &str) -> Group {
    let mut group = group(kind, name, min_count);
    group.context.parent = Some(parent.into());
    group
}

#[test]
fn a_composite_starts_its_minimum_of_groups_and_then_each_further_one_whole() {
    let mut world = World::of_gpu_nodes(1, 5);
    let groups = ["g0", "g1", "g2"].map(|name| child(GroupKind::Native, name, 2, "top"));
    groups.iter().for_each(|group| world.apply(Object::Group(group.clone())));
    world.submit(members_of(&groups[0], 0..2, 1));
    assert!(world.message("g0-0").starts_with("Waiting for CompositePodGroup top"));
    world.apply(Object::Group(group(GroupKind::Composite, "top", 2)));
    world.run_for(2);
    assert_eq!(world.running("g"), 0);
    world.submit([members_of(&groups[1], 0..2, 1), members_of(&groups[2], 0..2, 1)].concat());
    assert_eq!(world.running("g"), 4);
    let started = world.log.iter().filter_map(|action| match action {
        Action::ReportGroup { group, wait: None, .. } => Some(&*group.key.name),
        _ => None,
    });
    assert_eq!(started.collect::<BTreeSet<_>>(), ["g0", "g1", "top"].into());
    world.apply(Object::Node(node("n1", 1)));
    world.run_for(0);
    assert_eq!(world.running("g"), 6);
}

#[test]
fn a_cycle_of_composites_is_reported() {
    let (mut world, leaf) = (World::of_gpu_nodes(1, 4), child(GroupKind::Native, "g", 1, "x"));
    for group in [
        leaf.clone(),
        child(GroupKind::Composite, "x", 1, "y"),
        child(GroupKind::Composite, "y", 1, "x"),
    ] {
        world.apply(Object::Group(group));
    }
    world.submit(members_of(&leaf, 0..1, 1).into_iter().chain([pod("other", 1)]));
    assert!(world.message("g-0").contains("form a cycle"));
    assert_eq!(world.running("other"), 1);
}

#[test]
fn explain_tries_remedies_on_the_model() {
    let mut world = racks();
    world.apply(Object::Queue(queue("default", 0)));
    world.submit(with(gang("a", 3, 4), |pod| {
        pod.membership.as_mut().unwrap().topology_key = Some("rack".into())
    }));
    let explanation = world.engine.explain(&Key::new("default", "a-1")).unwrap();
    assert!(explanation.wait.unwrap().to_string().contains("room for 2 of 3 pods within one rack"));
    assert_eq!(
        explanation.tried.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "fits if the topology is widened to zone",
            "fits if its minimum is lowered to 2",
            "does not fit even if every pod that can end has ended",
        ]
    );
}
