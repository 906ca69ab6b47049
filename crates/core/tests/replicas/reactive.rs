use std::time::Duration;

use windlass_core::object::Phase;
use windlass_core::replicas::*;

use crate::service::*;

fn prompt(spec: Spec, replicas: usize) -> Service {
    Service::new(Spec { behavior: without_windows(), ..spec }, replicas)
}

#[test]
fn a_ratio_within_the_tolerance_changes_nothing() {
    for mode in [Mode::Reactive, Mode::Predictive] {
        for (load, replicas) in [(109.0, 10), (91.0, 10), (111.0, 12), (89.0, 9)] {
            assert_eq!(prompt(on_load(mode), 10).load(load), replicas, "{mode:?} at {load}");
        }
    }
}

#[test]
fn pods_without_samples_damp_a_change_in_either_direction() {
    let cases: [(&[i64], usize); 5] = [
        (&[100, 100, 100, 100], 8),
        (&[100, 100, 100], 6),
        // Counted as idle, the missing ones would reverse the direction.
        (&[70], 4),
        (&[10, 10, 10, 10], 1),
        // The missing one counts as using all of its request.
        (&[10, 10, 10], 3),
    ];
    for (percents, replicas) in cases {
        let mut service = prompt(on_cpu(Mode::Reactive), 4);
        assert_eq!(service.step(vec![service.cpu(percents)]), replicas, "{percents:?}");
    }
}

#[test]
fn the_cpu_of_starting_pods_is_left_out() {
    for mode in [Mode::Reactive, Mode::Predictive] {
        let mut service = prompt(on_cpu(mode), 2);
        assert_eq!(service.step(vec![service.cpu(&[100, 100])]), 4);
        assert_eq!(service.step(vec![service.cpu(&[100, 100, 400, 400])]), 4);
    }
}

#[test]
fn a_value_target_scales_the_ready_pods() {
    for mode in [Mode::Reactive, Mode::Predictive] {
        let metrics = vec![metric(MetricKind::Object, "depth", Target::Value(10_000))];
        let mut service = prompt(Spec { metrics, ..on_load(mode) }, 4);
        service.pods[3] = Replica { phase: Phase::Pending, ..Replica::default() };
        assert_eq!(service.load(20.0), 6);
    }
}

#[test]
fn without_behavior_the_count_doubles_once_per_sync_at_any_cadence() {
    for cadence in [1, 5, 15] {
        let mut service = Service { cadence, ..Service::new(on_load(Mode::Reactive), 1) };
        let counts = [(); 4].map(|()| service.run(15, |_| 200.0).1);
        assert_eq!(counts, [4.0, 8.0, 16.0, 20.0]);
    }
}

#[test]
fn shrinking_waits_for_the_window_also_after_a_restart() {
    let mut service = Service::new(on_load(Mode::Reactive), 10);
    assert_eq!(service.run(5 * MINUTE, |_| 20.0).1, 10.0);
    assert!(service.has_reason("ScaleDownStabilized"));
    assert_eq!(service.load(20.0), 2);
}

#[test]
fn policies_limit_each_period_and_select_chooses_among_them() {
    for (select, counts) in
        [(Select::Max, [72, 72, 64]), (Select::Min, [76, 76, 72]), (Select::Disabled, [80; 3])]
    {
        let mut service = Service { cadence: 30, ..prompt(on_load(Mode::Reactive), 80) };
        let policies = [Change::Pods(4), Change::Percent(10)]
            .map(|change| Policy { change, period: Duration::from_secs(60) });
        let down = &mut service.spec.behavior.as_mut().unwrap().down;
        (down.select, down.policies) = (select, policies.into());
        assert_eq!([(); 3].map(|()| service.load(100.0)), counts);
        assert!(service.has_reason("ScaleDownLimit"));
    }
}

#[test]
fn a_failed_metric_lets_the_others_grow_the_count_but_not_shrink_it() {
    for mode in [Mode::Reactive, Mode::Predictive] {
        let mut service = prompt(on_load(mode), 4);
        service.spec.metrics.extend(on_cpu(mode).metrics);
        assert_eq!(service.step(vec![service.total(10.0), Err("refused".into())]), 4);
        assert!(service.has_reason("FailedGetResourceMetric"));
        assert_eq!(service.step(vec![service.total(60.0), Err("refused".into())]), 6);
    }
}

#[test]
fn empty_stale_and_undefined_metrics_hold_the_count() {
    for mode in [Mode::Reactive, Mode::Predictive] {
        let mut service = prompt(on_load(mode), 4);
        let stale = Ok(Reading::Total(Sample { at: at(-301), ..Sample::default() }));
        for readings in [vec![stale], vec![service.total(f64::NAN)], vec![]] {
            assert_eq!(service.step(readings), 4);
            assert!(service.has_reason("FailedGetExternalMetric"));
        }
    }
}

#[test]
fn it_wakes_from_its_own_zero_but_not_from_anothers() {
    let spec = Spec { min_replicas: 0, ..on_load(Mode::Reactive) };
    let mut service = prompt(spec.clone(), 1);
    assert_eq!([0.0, 0.0, 15.0].map(|load| service.load(load)), [0, 0, 2]);

    let mut paused = prompt(spec, 0);
    assert_eq!(paused.load(15.0), 0);
    assert!(paused.has_reason("ScalingDisabled"));
    paused.scaler = Scaler::resume(&Memory::default(), true);
    assert_eq!(paused.load(15.0), 2);
}

#[test]
fn a_scheduled_minimum_holds_even_without_metrics() {
    let mut service = Service { scheduled_minimum: 30, ..prompt(on_load(Mode::Reactive), 2) };
    assert_eq!(service.step(vec![]), 30);
    assert_eq!(service.load(10.0), 30);
    service.scheduled_minimum = 0;
    assert_eq!(service.load(10.0), 1);
}
