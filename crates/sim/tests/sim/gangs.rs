use crate::support::*;

fn member(gang: &str, min_count: &str) -> Value {
    let metadata = json!({"labels": {"windlass.dev/gang": gang}, "annotations": {"windlass.dev/min-count": min_count}});
    pod(gang, 1).with(json!({"metadata": metadata}))
}

#[test]
fn a_deadlock_ends_the_run_and_shows_in_the_waits() {
    let spec = format!(
        "{INSTANT}, workloads: [{{name: '*', copies: 2, every: 2s, runtime: 1h}}, {{name: blue, at: 1s}}]"
    );
    let objects = [node("n", 2), member("red", "2"), member("blue", "2")];
    assert_eq!(compare(&[StockModel], &spec, &objects).seconds, 3.0);
    let summary = compare(&ALL, &spec, &objects);
    assert_eq!([0, 1, 2].map(|run| summary.runs[run].jobs.finished), [2, 0, 2]);
    assert_eq!(
        [hours(&summary, 0), hours(&summary, 1)],
        [[4.0, 0.0, 0.0, 0.0], [0.0, 4.0, 0.0, 0.0]]
    );
    let waits = &summary.runs[1].job_waits;
    assert_eq!((waits.count, waits.never_started, waits.p50_seconds), (2, 2, None));
}

#[test]
fn a_gang_that_never_fits_holds_nothing_and_says_why() {
    let summary = run("duration: 1h", &[node("n", 8), gang("big", 3, 4), job("small", 1, 1)]);
    let run = &summary.runs[0];
    assert_eq!((hours(&summary, 0), run.jobs.never_started), ([1.0, 0.0, 0.0, 7.0], 1));
    assert_eq!((run.job_waits.p50_seconds, run.job_waits.p95_seconds), (Some(0.0), None));
    assert_eq!(
        (&*run.wait_reasons[0].reason, run.wait_reasons[0].gpu_hours),
        ("Insufficient nvidia.com/gpu", 12.0)
    );
    assert_eq!(summary.final_state.pending.len(), 3);
}

#[test]
fn a_failure_sends_the_whole_gang_back_to_its_checkpoint_under_any_scheduler() {
    let spec = format!(
        "{INSTANT}, workloads: [{{name: g, runtime: 4h, checkpointEvery: 1h}}], failures: [{{nodes: a, at: 90m, for: 1h}}]"
    );
    let summary = compare(&ALL, &spec, &[node("a", 1), node("b", 1), gang("g", 2, 1)]);
    assert_eq!(summary.seconds, 5.5 * 3600.0);
    for run in 0..3 {
        assert_eq!(hours(&summary, run), [8.0, 1.0, 1.0, 1.0]);
        let waits = &summary.runs[run].gang_waits;
        assert_eq!((waits.p95_seconds, waits.total_p95_seconds), (Some(0.0), Some(3600.0)));
    }
}

#[test]
fn losing_a_spare_member_does_not_stop_the_gang() {
    let elastic =
        job("g", 2, 1).with(json!({"metadata": {"annotations": {"windlass.dev/min-count": "1"}}}));
    let summary =
        run("duration: 2h, failures: [{nodes: a, at: 1h}]", &[node("a", 1), node("b", 1), elastic]);
    assert_eq!(hours(&summary, 0), [2.0, 0.0, 1.0, 1.0]);
}

#[test]
fn windlass_releases_a_broken_gang_for_other_work_and_the_models_do_not() {
    let spec = format!(
        "{INSTANT}, duration: 3h, workloads: [{{name: late, at: 1h, runtime: 1h}}], failures: [{{nodes: a, at: 1h}}]"
    );
    let summary =
        compare(&ALL, &spec, &[node("a", 1), node("b", 1), gang("g", 2, 1), job("late", 1, 1)]);
    assert_eq!(
        [0, 1, 2].map(|run| (summary.runs[run].evictions, summary.runs[run].jobs.finished)),
        [(1, 1), (0, 0), (0, 0)]
    );
    assert_eq!(summary.final_state.evictions.len(), 1);
}

#[test]
fn a_jobs_scheduling_is_basic_unless_it_asks_for_a_gang() {
    let placed = |scheduling| {
        let job = job("j", 3, 1).with(json!({"spec": {"scheduling": scheduling}}));
        placements(&run("", &[node("n", 2), job])).len()
    };
    assert_eq!(placed(json!({})), 2);
    assert_eq!(placed(json!({"schedulingPolicy": {"gang": {}}})), 0);
    assert_eq!(placed(json!({"schedulingPolicy": {"gang": {"minCount": 2}}})), 2);
}

#[test]
fn a_gang_job_works_through_its_completions_in_waves() {
    let native =
        job("j", 3, 1).with(json!({"spec": {"scheduling": {"schedulingPolicy": {"gang": {}}}}}));
    let labelled = job("j", 3, 1)
        .with(json!({"spec": {"template": {"metadata": member("j", "3")["metadata"]}}}));
    for (job, completions) in [(gang("j", 3, 1), 4), (native, 6), (labelled, 6)] {
        let objects = [node("n", 3), job.with(json!({"spec": {"completions": completions}}))];
        let summary = run("workloads: [{name: j, runtime: 1h}]", &objects);
        assert_eq!((summary.runs[0].jobs.finished, summary.seconds), (1, 7200.0));
    }
}

#[test]
fn the_models_spread_pods_and_windlass_packs_them() {
    let objects = [node("a", 8), node("b", 8), pod("p", 1), pod("q", 1)];
    let placed = ALL.map(|scheduler| placements(&compare(&[scheduler], "", &objects)));
    assert_eq!(placed, [["p@a", "q@a"], ["p@a", "q@b"], ["p@a", "q@b"]]);
}

#[test]
fn a_wait_for_scattered_gpus_is_told_from_a_wait_for_a_full_cluster() {
    let objects = [node("a", 2), node("b", 2), pod("p", 1), pod("q", 1), pod("wide", 2)];
    let summary = compare(&[StockModel], "duration: 1h", &objects);
    assert_eq!(
        summary.runs[0].wait_reasons[0].reason,
        "Enough nvidia.com/gpu was free, but scattered"
    );
}

#[test]
fn a_later_member_can_be_the_first_to_state_the_minimum() {
    let member = |name, metadata| {
        pod(name, 1)
            .with(json!({"metadata": {"labels": {"windlass.dev/gang": "pair"}}}))
            .with(metadata)
    };
    let stated = json!({"metadata": {"annotations": {"windlass.dev/min-count": "2"}}});
    let running = json!({"spec": {"nodeName": "n"}, "status": {"phase": "Running"}});
    let summary = run("duration: 1h", &[node("n", 2), member("a", running), member("b", stated)]);
    assert_eq!(placements(&summary), ["a@n", "b@n"]);
}
