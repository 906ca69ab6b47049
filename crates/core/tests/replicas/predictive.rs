use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use windlass_core::replicas::*;

use crate::service::*;

fn predictive(replicas: usize) -> Service {
    Service { cadence: 60, ..Service::new(on_load(Mode::Predictive), replicas) }
}

/// Four times the load from nine to five.
fn office_hours(seconds: u64) -> f64 {
    if (9 * HOUR..17 * HOUR).contains(&(seconds % DAY)) { 200.0 } else { 50.0 }
}

/// From -1 to 1, and the same throughout a minute.
fn noise(seconds: u64) -> f64 {
    ((seconds / MINUTE).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as f64 / 512.0 - 1.0
}

#[test]
fn constant_load_gets_no_headroom() {
    assert_eq!(predictive(5).run(DAY, |_| 50.0), (0.0, 5.0));
}

#[test]
fn one_tenfold_surge_costs_under_a_replica_afterwards() {
    let mut service = predictive(5);
    let load = |seconds| if (HOUR..2 * HOUR).contains(&seconds) { 500.0 } else { 50.0 };
    service.run(2 * HOUR + 15 * MINUTE, load);
    let (_, replicas) = service.run(6 * HOUR, load);
    assert!(replicas < 6.0, "{replicas}");
}

#[test]
fn replicas_are_ready_for_a_ramp() {
    let ramp = |seconds| 50.0 + seconds as f64 / 12.0;
    let second_hour = |mode| {
        let mut service = Service::new(on_load(mode), 5);
        service.run(HOUR, ramp);
        service.run(HOUR, ramp).0
    };
    assert!(second_hour(Mode::Reactive) > 0.05);
    assert!(second_hour(Mode::Predictive) < 0.01);
}

#[test]
fn a_daily_peak_is_met_in_time_and_expected_earlier_also_after_a_restart() {
    let mut service = predictive(5);
    service.run(4 * DAY, office_hours);
    let memory = service.scaler.memory();
    assert!(memory.numbers.len() <= Memory::LIMIT);
    service.scaler = Scaler::resume(&memory, false);
    assert_eq!(service.scaler.memory(), memory);

    let (_, at_night) = service.run(9 * HOUR - 10 * MINUTE, office_hours);
    assert!(at_night < 5.5, "{at_night}");
    assert!(
        service.decision.expected >= 17 && service.decision.replicas < 8,
        "{:?}",
        service.decision
    );
    service.run(11 * MINUTE, office_hours);
    assert!(service.ready() >= 17, "{}", service.ready());
}

#[test]
fn a_weekly_peak_is_met_on_its_day() {
    let mut service = predictive(5);
    let load =
        |seconds: u64| if (seconds / DAY).is_multiple_of(7) { office_hours(seconds) } else { 50.0 };
    service.run(21 * DAY + 9 * HOUR + MINUTE, load);
    assert!(service.ready() >= 16, "{}", service.ready());
    service.run(3 * DAY, load);
    assert!(service.ready() <= 6, "{}", service.ready());
}

#[test]
fn headroom_follows_the_noise_and_the_allowed_shortfall() {
    let second_day = |shortfall| {
        let mut service = predictive(30);
        service.spec.shortfall = shortfall;
        let load = |seconds| 300.0 + 60.0 * (noise(seconds / 10) + noise(seconds / 10 + DAY));
        service.run(DAY, load);
        service.run(DAY, load)
    };
    let (lax, strict) = (second_day(0.02), second_day(0.002));
    assert!(lax.0 < 0.025 && strict.0 < 0.004 && lax.1 + 1.0 < strict.1, "{lax:?} {strict:?}");
}

#[test]
fn the_cadence_does_not_change_the_count() {
    let counts = [1, 15, 60].map(|cadence| {
        let mut service = Service { cadence, ..predictive(20) };
        let load = |seconds| 200.0 + (seconds / MINUTE) as f64 + 30.0 * noise(seconds);
        service.run(2 * HOUR, load).1
    });
    assert!(counts.iter().all(|count| (count / counts[0] - 1.0).abs() < 0.02), "{counts:?}");
}

#[test]
fn the_lead_time_is_measured_on_new_pods() {
    let mut service = Service { start_seconds: 900, ..predictive(1) };
    service.run(20 * MINUTE, |_| 40.0);
    assert_eq!(service.scaler.lead_time(), Duration::from_secs(900));
}

#[test]
fn starting_replicas_count_so_it_does_not_snowball() {
    let metrics = vec![metric(MetricKind::Pods, "requests", Target::AverageValue(500))];
    let mut service = Service::new(Spec { metrics, ..on_load(Mode::Predictive) }, 2);
    for _ in 0..20 {
        assert_eq!(service.step(vec![service.cpu(&[100, 100])]), 4);
    }
}

#[test]
fn overload_that_makes_every_pod_unready_scales_up() {
    let mut service = Service::new(on_cpu(Mode::Predictive), 2);
    for pod in &mut service.pods {
        (pod.created, pod.started) = (at(-120), Some(at(-120)));
        pod.readiness = Some(Readiness { ready: false, since: at(-5) });
    }
    let unready = service.pods.clone();
    assert_eq!(service.step(vec![service.cpu(&[100, 100])]), 4);

    let metrics = vec![metric(MetricKind::External, "depth", Target::Value(10_000))];
    let spec = Spec { metrics, ..on_load(Mode::Predictive) };
    assert_eq!(Service { pods: unready, ..Service::new(spec, 0) }.load(20.0), 4);
}

#[test]
fn a_crashing_rollout_without_metrics_at_low_load_holds() {
    let mut service = Service::new(on_cpu(Mode::Predictive), 6);
    for pod in &mut service.pods[2..] {
        pod.readiness = Some(Readiness { ready: false, since: at(-7199) });
    }
    for _ in 0..200 {
        assert_eq!(service.step(vec![service.cpu(&[5, 5])]), 6);
    }
    assert!(service.has_reason("FailedGetResourceMetric"));
}

#[test]
fn a_model_that_is_loading_after_a_wake_is_not_scaled_to_zero() {
    let spec = Spec { min_replicas: 0, behavior: without_windows(), ..on_load(Mode::Predictive) };
    let mut service = Service { start_seconds: 20 * MINUTE, ..Service::new(spec, 1) };
    assert_eq!([0.0, 5.0].map(|load| service.load(load)), [0, 1]);
    assert_eq!(service.run(19 * MINUTE, |_| 0.0).1, 1.0);
    service.run(2 * MINUTE, |_| 0.0);
    assert!(service.pods.is_empty());
}

#[test]
fn memory_that_does_not_fall_with_more_replicas_gets_no_headroom() {
    let metrics = vec![metric(MetricKind::Resource, "memory", Target::Utilization(50))];
    let mut service = Service::new(Spec { metrics, ..on_load(Mode::Predictive) }, 20);
    for _ in 0..1000 {
        assert_eq!(service.step(vec![service.cpu(&[54; 100])]), 20);
    }
}

#[test]
fn a_memory_of_another_version_or_length_is_ignored() {
    let mut service = predictive(5);
    service.run(HOUR, |_| 50.0);
    let Memory { version, numbers } = service.scaler.memory();
    let short = Memory { version, numbers: numbers[1..].to_vec() };
    for memory in [short, Memory { version: version + 1, numbers }] {
        assert_eq!(Scaler::resume(&memory, false).memory(), Scaler::default().memory());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_it_remembers_it_gives_present_load_its_due_within_the_bounds(
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<f32>()), 0..200),
        loads in prop::collection::vec(prop_oneof![0.0..400.0_f64, Just(1e300), Just(-5.0)], 60),
    ) {
        let mut service = predictive(5);
        service.run(30 * MINUTE, |_| 50.0);
        let mut memory = service.scaler.memory();
        damage.into_iter().for_each(|(index, number)| *index.get_mut(&mut memory.numbers) = number);
        service.scaler = Scaler::resume(&memory, false);
        for load in loads {
            let due = (load / 11.0).min(2.0 * service.pods.len() as f64).clamp(1.0, 100.0);
            let replicas = service.load(load);
            prop_assert!((due..=100.0).contains(&(replicas as f64)));
            prop_assert!((replicas..=100).contains(&(service.decision.expected as usize)));
        }
        prop_assert!(service.scaler.memory().numbers.iter().all(|number| number.is_finite()));
    }
}

#[test]
fn one_pod_without_a_sample_holds_the_count() {
    let spec = Spec { behavior: without_windows(), ..on_cpu(Mode::Predictive) };
    for (percents, replicas) in [(&[5; 3][..], 4), (&[5; 4], 1)] {
        let mut service = Service::new(spec.clone(), 4);
        assert_eq!(service.step(vec![service.cpu(percents)]), replicas);
    }
}

#[test]
fn no_load_takes_the_count_past_the_maximum() {
    for mode in [Mode::Reactive, Mode::Predictive] {
        let mut service = Service::new(Spec { max_replicas: 7, ..on_load(mode) }, 4);
        assert_eq!(service.run(HOUR, |_| 1e6).1, 7.0);
    }
}
