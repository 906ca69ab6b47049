use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

/// Pods, GPUs for each, copies, minutes of work, and whether it is a gang.
type JobKind = (u32, u32, u32, u32, bool);

fn jobs() -> impl Strategy<Value = Vec<JobKind>> {
    prop::collection::vec((1..4u32, 1..5u32, 1..6u32, 1..200u32, any::<bool>()), 1..4)
}

/// Four nodes with four GPUs each.
fn cluster(extra: &str, jobs: &[JobKind]) -> (String, Vec<Value>) {
    let mut objects = vec![node("n", 4)];
    let mut rules = String::new();
    for (index, &(pods, gpus, copies, minutes, is_gang)) in jobs.iter().enumerate() {
        let name = format!("j{index}");
        let job = if is_gang { gang(&name, pods, gpus) } else { job(&name, pods, gpus) };
        objects.push(job.with(json!({"spec": {"backoffLimit": 1000}})));
        let checkpoints = ["", "checkpointEvery: 7m"][index % 2];
        rules += &format!(
            "{{name: {name}, copies: {copies}, every: {{mean: 30m}}, runtime: {minutes}m, {checkpoints}}},"
        );
    }
    (format!("{extra}, nodes: [{{name: n, copies: 4}}], workloads: [{rules}]"), objects)
}

fn stormy(seed: u64) -> String {
    format!(
        "seed: {seed}, duration: 8h, apiErrorRate: 0.2, failures: [{{nodes: '*', every: {{mean: 1h}}, for: {{mean: 30m}}}}]"
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_paid_gpu_hour_is_useful_held_idle_or_lost(seed in 0..1000u64, jobs in jobs()) {
        let (spec, objects) = cluster(&stormy(seed), &jobs);
        for run in compare(&ALL, &spec, &objects).runs {
            let hours = run.gpu_hours;
            let parts = [hours.useful, hours.held_by_partial_gangs, hours.idle, hours.lost];
            prop_assert_eq!(hours.paid, 16.0 * 8.0);
            prop_assert!(parts.iter().all(|part| *part >= 0.0), "{parts:?}");
            prop_assert!((parts.iter().sum::<f64>() - hours.paid).abs() < 1e-9, "{parts:?}");
        }
    }

    #[test]
    fn useful_hours_are_exactly_the_work_asked_for_despite_failures(seed in 0..1000u64, jobs in jobs()) {
        let failures = "failures: [{nodes: n-0, at: 25m, for: 1h}, {nodes: n-1, at: 50m, for: 2m}, {nodes: '*', at: 2h, for: 9m}]";
        let (spec, objects) = cluster(&format!("seed: {seed}, apiErrorRate: 0.2, {failures}"), &jobs);
        let asked: u32 = jobs.iter().map(|(pods, gpus, copies, minutes, _)| pods * gpus * copies * minutes).sum();
        let run = &compare(&[Windlass], &spec, &objects).runs[0];
        prop_assert_eq!(run.jobs.finished, run.jobs.arrived);
        prop_assert!((run.gpu_hours.useful * 60.0 - f64::from(asked)).abs() < 1e-6);
    }
}

#[test]
fn a_seed_reproduces_a_run_exactly() {
    let printed = |seed| {
        let (spec, objects) = cluster(&stormy(seed), &[(3, 4, 9, 90, true), (2, 1, 30, 40, false)]);
        serde_json::to_string(&compare(&ALL, &spec, &objects).runs).unwrap()
    };
    assert_eq!(printed(1), printed(1));
    assert_ne!(printed(1), printed(2));
}
