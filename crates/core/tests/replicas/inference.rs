use std::time::Duration;

use windlass_core::replicas::*;

use crate::service::*;

/// What a replica runs at once, and for how long each request runs.
const BATCH: f64 = 32.0;
const SERVICE_SECONDS: f64 = 8.0;

fn servers(replicas: usize) -> Service {
    let inference = Some(Inference { latency_target: Duration::from_secs(1) });
    let spec = Spec { metrics: Vec::new(), inference, ..on_load(Mode::Predictive) };
    Service { cadence: 1, ..Service::new(spec, replicas) }
}

/// Spreads requests evenly over the ready pods, and steps.
fn serve(service: &mut Service, running: f64, queued: f64, latency: f64) -> usize {
    let ready = service.ready() as f64;
    let serving = Serving {
        at: service.now(),
        running: running / ready,
        queued: queued / ready,
        throughput: Some(running / ready / SERVICE_SECONDS),
        latency: Some(Duration::from_secs_f64(latency)),
    };
    for pod in &mut service.pods {
        pod.serving = pod.readiness.filter(|it| it.ready).map(|_| serving);
    }
    service.step(Vec::new())
}

/// Requests arrive whether or not earlier ones are done. Gives the highest count.
fn open_loop(service: &mut Service, seconds: u64, replicas_worth: f64) -> usize {
    let (mut queued, offered) = (0.0_f64, replicas_worth * BATCH);
    let steps = seconds / service.cadence;
    let step = |_| {
        let room = service.ready() as f64 * BATCH;
        queued = (queued + (offered - room) / SERVICE_SECONDS * service.cadence as f64).max(0.0);
        let running = if queued > 0.0 { room } else { offered };
        serve(service, running, queued, 0.2 + queued / room * SERVICE_SECONDS)
    };
    (0..steps).map(step).max().unwrap()
}

#[test]
fn a_queue_adds_replicas_at_the_first_sight_of_it() {
    let mut service = servers(2);
    assert_eq!(serve(&mut service, 40.0, 0.0, 0.2), 2);
    assert_eq!(serve(&mut service, 64.0, 64.0, 0.2), 4);
}

#[test]
fn it_learns_what_a_replica_carries_without_snowballing_on_the_queue() {
    for cadence in [1, 15] {
        let mut service = Service { cadence, ..servers(10) };
        open_loop(&mut service, MINUTE, 8.0);
        // By the time that replicas are ready, the queue is as long as 90 batches.
        let highest = open_loop(&mut service, HOUR, 12.0);
        assert!(highest <= 20, "{highest}");
        assert!((15..=16).contains(&service.pods.len()), "{}", service.pods.len());
        open_loop(&mut service, HOUR, 4.0);
        assert_eq!(service.pods.len(), 5);
    }
}

#[test]
fn replacements_that_work_off_a_queue_are_not_taken_for_more_demand() {
    for cadence in [1, 15] {
        let mut service = Service { cadence, ..servers(10) };
        open_loop(&mut service, HOUR, 12.4);
        let needed = service.pods.len();
        service.restart_from(12);
        assert_eq!(open_loop(&mut service, HOUR, 12.4), needed);
    }
}

#[test]
fn a_queue_that_is_there_at_the_first_look_is_not_taken_to_be_growing() {
    let mut service = Service { cadence: 15, ..servers(20) };
    service.restart_from(12);
    for _ in 0..4 {
        assert_eq!(serve(&mut service, 12.0 * BATCH, 2000.0, 40.0), 20);
    }
}

#[test]
fn clients_that_wait_their_turn_all_get_room() {
    let mut service = servers(2);
    for _ in 0..20 * MINUTE {
        let running = (service.ready() as f64 * BATCH).min(200.0);
        serve(&mut service, running, 200.0 - running, 0.2);
    }
    assert_eq!(service.ready(), 8);
}

#[test]
fn too_many_replicas_shrink_until_their_capacity_shows() {
    let mut service = Service { cadence: 5, ..servers(40) };
    open_loop(&mut service, 4 * HOUR, 8.0);
    assert!((9..=11).contains(&service.pods.len()), "{}", service.pods.len());
}

#[test]
fn latency_without_a_queue_adds_replicas_until_it_is_met() {
    let mut service = Service { cadence: 5, ..servers(4) };
    for _ in 0..12 * 30 {
        let latency = 120.0 / service.ready() as f64 / 20.0;
        serve(&mut service, 120.0, 0.0, latency);
    }
    assert!((6..=8).contains(&service.ready()), "{}", service.ready());
}

#[test]
fn latency_that_replicas_cannot_cure_stops_at_three_times_as_many() {
    let mut service = Service { cadence: 15, ..servers(4) };
    let highest = (0..4 * 240).map(|_| serve(&mut service, 120.0, 0.0, 5.0)).max();
    assert!((5..=12).contains(&highest.unwrap()), "{highest:?}");
}

#[test]
fn a_server_that_does_not_answer_holds_the_count() {
    let mut service = Service { cadence: 60, ..servers(4) };
    for _ in 0..30 {
        service.pods[0].serving = Some(Serving { at: service.now(), ..Serving::default() });
        service.pods[1].serving =
            Some(Serving { at: service.now(), running: f64::NAN, ..Serving::default() });
        assert_eq!(service.step(Vec::new()), 4);
        assert!(service.has_reason("FailedGetInferenceMetric"));
    }
}

#[test]
fn an_idle_server_sleeps_and_its_daily_pattern_wakes_it() {
    let mut service = Service { cadence: 60, ..servers(1) };
    (service.spec.min_replicas, service.spec.metrics) = (0, on_load(Mode::Predictive).metrics);
    let mut run = |seconds: u64| {
        for _ in 0..seconds / 60 {
            let is_day = (0..8 * HOUR).contains(&(service.seconds % DAY));
            let running = if is_day { 20.0 } else { 0.0 };
            let serving = Serving {
                at: service.now(),
                running: running / service.ready().max(1) as f64,
                ..Serving::default()
            };
            for pod in &mut service.pods {
                pod.serving = pod.readiness.filter(|it| it.ready).map(|_| serving);
            }
            service.load(running);
        }
        service.ready()
    };
    assert_eq!(run(8 * HOUR + 20 * MINUTE), 0);
    assert_eq!(run(4 * DAY + 15 * HOUR), 0);
    assert!(run(40 * MINUTE) > 0);
}
