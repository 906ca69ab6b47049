//! What must hold of node groups, whatever the work and however their providers fail.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

/// Pods, GPUs for each, copies and minutes of work.
type GangKind = (u32, u32, u32, u32);

/// GPUs of a node, the least nodes, and how many more there may be.
type GroupKind = (u32, u32, u32);

const MOST_SPEND: u32 = 40;

fn gangs() -> impl Strategy<Value = Vec<GangKind>> {
    prop::collection::vec((1..5u32, 1..5u32, 1..5u32, 1..90u32), 1..4)
}

fn groups() -> impl Strategy<Value = Vec<GroupKind>> {
    prop::collection::vec((prop::sample::select(&[2, 4, 8][..]), 0..2u32, 1..5u32), 1..4)
}

/// A node costs one for each GPU. The last group can run any gang, within the cap on spend.
fn cluster(gangs: &[GangKind], groups: &[GroupKind], capacity: &str) -> (String, Vec<Value>) {
    let own = |kind, name: &str, spec| {
        object("windlass.dev/v1alpha1", kind, name).with(json!({"spec": spec}))
    };
    let group = |name: &str, &(gpus, least, more): &GroupKind, capacity| {
        let template = json!({"allocatable": node("", gpus)["status"]["allocatable"]});
        let spec = json!({
            "minNodes": least, "maxNodes": least + more, "hourlyPrice": gpus.to_string(),
            "capacityType": capacity, "template": template,
        });
        own("NodeGroup", name, spec)
    };
    let mut objects: Vec<_> =
        groups.iter().enumerate().map(|(at, it)| group(&format!("g{at}"), it, capacity)).collect();
    objects.push(group("sure", &(4, 0, 4), "OnDemand"));
    objects.push(own("NodePolicy", "cap", json!({"maxHourlySpend": MOST_SPEND.to_string()})));
    objects.push(service("DaemonSet", "agent", 1, 0));
    let mut rules = String::new();
    for (at, &(pods, gpus, copies, minutes)) in gangs.iter().enumerate() {
        objects.push(
            gang(&format!("j{at}"), pods, gpus).with(json!({"spec": {"backoffLimit": 1000}})),
        );
        rules += &format!(
            "{{name: j{at}, copies: {copies}, every: {{mean: 30m}}, runtime: {minutes}m, checkpointEvery: 7m}},"
        );
    }
    (format!("workloads: [{rules}]"), objects)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn groups_keep_their_bounds_break_no_gang_and_return_to_their_minimum(
        seed in 0..1000u64, gangs in gangs(), groups in groups(), late in any::<bool>(),
    ) {
        let (work, objects) = cluster(&gangs, &groups, "OnDemand");
        let faults = if late { "atomic: false, faultsAfter: 90s" } else { "atomic: true" };
        let stock = "stock: [{machines: 1}, {at: 1h, machines: 0}, {at: 2h, machines: 9}]";
        let cloud = format!("nodeGroups: [{{name: 'g*', startup: {{min: 2m, max: 8m}}, neverJoin: 0.1, {stock}, {faults}}}]");
        let spec = format!("seed: {seed}, apiErrorRate: 0.1, {work}, {cloud}");
        let run = &compare(&[Windlass], &spec, &objects).runs[0];
        prop_assert_eq!((run.jobs.finished, run.evictions, run.gpu_hours.lost), (run.jobs.arrived, 0, 0.0));
        prop_assert!(run.highest_hourly_cost <= Some(MOST_SPEND.into()));
        for (group, (_, least, more)) in run.node_groups.iter().zip(groups.iter().chain([&(4, 0, 4)])) {
            prop_assert!(group.most_nodes <= i64::from(least + more), "{}", group.name);
            prop_assert_eq!(group.final_nodes, i64::from(*least), "{}", group.name);
        }
        let bought = |run: &windlass_sim::summary::Figures| run.node_groups.iter().map(|it| it.bought).sum::<u32>();
        let longer = compare(&[Windlass], &format!("duration: 30d, {spec}"), &objects);
        prop_assert_eq!(bought(&longer.runs[0]), bought(run));
    }

    #[test]
    fn reclaims_lose_no_job_and_every_machine_hour_is_accounted_for(
        seed in 0..1000u64, gangs in gangs(), groups in groups(),
        sequel in prop::sample::select(&["Shrink", "Replace", "Recreate"][..]),
        notice in prop::sample::select(&[0, 30, 120][..]),
    ) {
        let (work, objects) = cluster(&gangs, &groups, "Spot");
        let reclaims = "reclaims: [{at: 3m}, {at: 20m}, {at: 21m, machines: 2}, {at: 1h}, {at: 2h, machines: 9}]";
        let cloud = format!("nodeGroups: [{{name: 'g*', notice: {notice}, afterReclaim: {sequel}, {reclaims}}}]");
        let spec = format!("seed: {seed}, apiErrorRate: 0.1, {work}, {cloud}");
        let runs = compare(&ALL, &spec, &objects).runs;
        prop_assert_eq!((runs[0].jobs.finished, runs[0].failed_pods_left), (runs[0].jobs.arrived, 0));
        for (group, (_, least, more)) in runs[0].node_groups.iter().zip(&groups) {
            prop_assert!(group.most_nodes <= i64::from(least + more), "{}", group.name);
            prop_assert_eq!(group.final_nodes, i64::from(*least), "{}", group.name);
        }
        for run in runs {
            let hours = run.gpu_hours;
            prop_assert!((hours.paid - run.cost.unwrap_or(0.0)).abs() < 1e-6);
            prop_assert!(run.booting_gpu_hours + run.empty_node_gpu_hours <= hours.idle + 1e-6);
            let parts = hours.useful + hours.held_by_partial_gangs + hours.idle + hours.lost;
            prop_assert!((parts - hours.paid).abs() < 1e-6);
        }
    }
}
