use windlass_core::object::*;
use windlass_core::{Action, Event};

use crate::world::*;

#[test]
fn of_two_interleaved_gangs_one_runs_and_the_other_holds_nothing() {
    let mut world = World::of_gpu_nodes(100, 1);
    for (a, b) in gang("a", 100, 1).into_iter().zip(gang("b", 100, 1)) {
        world.add([a, b]);
        world.run_for(0);
    }
    assert_eq!((world.running("a"), world.running("b")), (100, 0));
    (0..100).for_each(|index| world.succeed(&format!("a-{index}")));
    world.run_for(0);
    assert_eq!(world.running("b"), 100);
}

#[test]
fn a_gang_that_waits_for_a_day_is_told_once_what_is_short() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit(with(vec![pod("busy", 3)], |pod| pod.standing.service = true));
    world.submit(gang("a", 8, 1));
    for round in 0..144 {
        world.submit([pod(&format!("passing-{round}"), 1)]);
        world.delete(&format!("passing-{round}"));
        world.run_for(600);
    }
    world.restart();
    world.run_for(60);
    assert_eq!(
        world.message("a-0"),
        "Insufficient nvidia.com/gpu: the gang needs 8, 5 free, 3 short; room for 5 of 8 pods. \
         Nodes ruled out: 1 by insufficient nvidia.com/gpu."
    );
    assert_eq!(world.reports(), 8);
    assert_eq!(world.engine.next_wakeup(), None);
}

#[test]
fn extra_members_follow_as_room_allows() {
    let mut world = World::of_gpu_nodes(1, 5);
    world.submit([pod("busy", 1)]);
    world.submit((0..6).map(|index| member("a", index, 3, 1)));
    assert_eq!(world.running("a"), 4);
    assert!(world.message("a-5").starts_with("Insufficient nvidia.com/gpu: the pod needs 1"));
    world.delete("busy");
    world.run_for(0);
    assert_eq!(world.running("a"), 5);
}

#[test]
fn lowering_the_minimum_starts_a_gang() {
    let (mut world, wide) = (World::of_gpu_nodes(1, 4), group(GroupKind::Coscheduling, "a", 6));
    world.apply(Object::Group(wide.clone()));
    world.submit(members_of(&wide, 0..6, 1));
    assert_eq!(world.running("a"), 0);
    world.apply(Object::Group(group(GroupKind::Coscheduling, "a", 4)));
    world.run_for(2);
    assert_eq!(world.running("a"), 4);
}

#[test]
fn pods_that_arrive_before_their_enlarged_group_do_not_start_in_part() {
    let (mut world, small) = (World::of_gpu_nodes(1, 3), group(GroupKind::Coscheduling, "a", 2));
    world.apply(Object::Group(small.clone()));
    world.submit(members_of(&small, 0..2, 1));
    // The API server has the update, but the watch is behind.
    let enlarged = Object::Group(group(GroupKind::Coscheduling, "a", 4));
    world.objects.insert(enlarged.identity(), enlarged.clone());
    world.add(members_of(&small, 2..4, 1));
    world.run_for(30);
    world.apply(enlarged);
    world.run_for(30);
    assert_eq!(world.running("a"), 2);
    assert!(world.message("a-3").contains("room for 1 of 2 pods"));
}

#[test]
fn conflicting_minimums_start_nothing() {
    let mut world = World::of_gpu_nodes(1, 8);
    world.submit([member("a", 0, 2, 1), member("a", 1, 3, 1), member("a", 2, 2, 1), pod("b", 1)]);
    assert_eq!((world.running("a"), world.running("b")), (0, 1));
    assert!(world.message("a-0").contains("disagree on windlass.dev/min-count: 2 and 3"));
}

#[test]
fn an_earlier_runs_pods_never_count() {
    let endings: [fn(&mut World, &str); 4] = [
        |world, name| world.succeed(name),
        |world, name| world.edit(name, |pod| pod.phase = Phase::Failed),
        |world, name| world.edit(name, |pod| pod.terminating = true),
        |_, _| {},
    ];
    for end in endings {
        let mut world = World::of_gpu_nodes(1, 8);
        world.submit(gang("a", 3, 1));
        ["a-0", "a-1", "a-2"].into_iter().for_each(|name| end(&mut world, name));
        let mut second =
            with((0..3).map(|i| member("a", format!("new{i}"), 3, 1)).collect(), |pod| {
                pod.owner.as_mut().unwrap().uid = "second-run".into();
            });
        world.submit(second.drain(..2));
        assert_eq!(world.running("a-new"), 0);
        world.submit(second);
        assert_eq!(world.running("a-new"), 3);
    }
}

#[test]
fn a_jobs_last_wave_may_be_smaller_than_its_minimum() {
    let (mut world, mut job) = (World::of_gpu_nodes(1, 8), group(GroupKind::Job, "a", 4));
    let progress = Some(JobProgress { completions: Some(6), finished: 4 });
    job.policy = Policy::Gang(GangPolicy { min_count: 4, size: 4, progress, ..Default::default() });
    world.apply(Object::Group(job.clone()));
    world.submit(members_of(&job, 4..5, 1));
    assert_eq!(world.running("a"), 0);
    world.submit(members_of(&job, 5..6, 1));
    assert_eq!(world.running("a"), 2);
}

#[test]
fn so_may_that_of_a_job_whose_gang_is_declared_otherwise() {
    let (mut world, mut job) = (World::of_gpu_nodes(1, 8), group(GroupKind::Job, "a", 1));
    (job.policy, job.context.completions) = (Policy::Independent, Some(4));
    world.apply(Object::Group(job));
    world.submit(gang("a", 3, 1));
    ["a-0", "a-1", "a-2"].into_iter().for_each(|name| world.succeed(name));
    world.submit([member("a", 3, 3, 1)]);
    assert_eq!(world.running("a"), 1);
}

#[test]
fn pods_wait_for_their_job_unless_it_does_not_exist() {
    let mut world = World::of_gpu_nodes(1, 2);
    let (unseen, absent) = (group(GroupKind::Job, "a", 4), group(GroupKind::Job, "b", 4));
    let stored = Object::Group(unseen.clone());
    world.objects.insert(stored.identity(), stored);
    world.add(members_of(&unseen, 0..4, 1));
    world.add(members_of(&absent, 0..1, 1));
    world.run_for(10);
    assert_eq!((world.running("a"), world.running("b")), (0, 1));
}

#[test]
fn a_native_groups_condition_is_written_once_each_way_and_never_reverts() {
    let (mut world, native) = (World::of_gpu_nodes(1, 2), group(GroupKind::Native, "a", 2));
    world.submit([pod("busy", 1)]);
    world.apply(Object::Group(native.clone()));
    world.submit(members_of(&native, 0..2, 1));
    world.delete("busy");
    world.run_for(2);
    world.delete("a-0");
    world.submit(members_of(&native, 2..3, 5));
    let written = world.log.iter().filter_map(|action| match action {
        Action::ReportGroup { wait, .. } => Some(wait.is_none()),
        _ => None,
    });
    assert_eq!(written.collect::<Vec<_>>(), [false, true]);
}

#[test]
fn nothing_is_written_until_every_list_has_finished_and_a_list_replaces_state() {
    let mut world = World::of_gpu_nodes(1, 1);
    world.submit([pod("gone", 1)]);
    world.log.clear();
    world.engine.handle(world.now, Event::ListStarted(Kind::Pod));
    world.submit([pod("new", 1)]);
    assert_eq!(world.log, []);
    world.engine.handle(world.now, Event::ListFinished(Kind::Pod));
    world.run_for(0);
    assert_eq!(world.node_of("new"), Some("n0"));
}

#[test]
fn a_gang_with_a_topology_takes_the_tightest_domain_and_stays_in_it() {
    let sizes = [("n0", 8, "wide"), ("n1", 8, "wide"), ("n2", 2, "tight"), ("n3", 2, "tight")];
    let mut world = World::new(sizes.map(|(name, gpus, zone)| in_zone(node(name, gpus), zone)));
    let confine =
        |pod: &mut Pod| pod.membership.as_mut().unwrap().topology_key = Some("zone".into());
    world.submit(with(gang("a", 4, 1), confine));
    assert!(world.pods.values().all(|pod| matches!(pod.node.as_deref(), Some("n2" | "n3"))));
    world.submit(with(vec![member("a", "extra", 4, 1)], confine));
    assert_eq!(world.node_of("a-extra"), None);
}
