//! Scalers, stepped on simulated metrics. The stock models run them as HPAs.

use std::collections::BTreeMap;
use std::time::Duration;

use windlass_api::crd::scaler::Scaler as Declared;
use windlass_api::workload::{Slot, Workload};
use windlass_core::object::{CPU, Expectation, Key, Name, Pod};
use windlass_core::replicas::{
    Metric, MetricKind, Mode, Observation, PodReading, Readiness, Reading, Replica, SYNC_PERIOD,
    Sample, Scaler, Serving, Spec, Target,
};
use windlass_core::{Event, Time};

use super::pods::PodId;
use super::{Timer, World};
use crate::scenario::Signal;
use crate::script::{MOST_PODS_OF_A_WORKLOAD, Service, WorkloadId};
use crate::stock::Scheduler;

/// In a run without a duration, scalers go on for this long after the last sample of demand.
const AFTERMATH: Duration = Duration::from_secs(3600);
/// What a model of the HPA scales a model server on, and the share of its true capacity to fill.
const STOCK_METRIC: &str = "windlass.dev/requests";
const STOCK_FILL: f64 = 0.8;

#[derive(Default)]
pub struct Scalers<'a>(BTreeMap<WorkloadId, Box<Running<'a>>>);

struct Running<'a> {
    service: &'a Service,
    declared: &'a Declared,
    spec: Spec,
    scaler: Scaler,
    /// The workload's, which tells its copies apart.
    key: Key,
    template: Pod,
    until: Time,
    /// The replicas that the engine was last told to expect, and when.
    expected: (u32, Time),
}

impl<'a> World<'a> {
    pub(super) fn add_scaler(&mut self, id: WorkloadId, service: &'a Service, workload: &Workload) {
        let is_ours = self.scheduler == Scheduler::Windlass;
        let hpa = service.scalers.iter().find(|it| it.is_hpa && !is_ours);
        let Some(declared) = hpa.or(service.scalers.first()) else { return };
        let mut spec = if is_ours { declared.spec.clone() } else { as_hpa(declared, service) };
        spec.max_replicas = spec.max_replicas.min(MOST_PODS_OF_A_WORKLOAD);
        let last = service.demand.as_ref().and_then(|it| it.samples.last());
        let until = last.map_or(self.now, |(offset, _)| self.now + *offset + AFTERMATH);
        let running = Running {
            service,
            declared,
            spec,
            scaler: declared.status.resume(),
            key: workload.metadata.key(),
            template: workload.stamp(Slot::default(), self.now, &self.script.translator).pod,
            until: self.script.end.unwrap_or(until),
            expected: (0, self.now),
        };
        self.scalers.0.insert(id, Box::new(running));
        if let Some(flow) = self.traffic.at(id, self.now) {
            flow.account.scaler = Some(declared.key.clone());
        }
        let wait = declared.created.map_or(Duration::ZERO, |created| created.since(self.now));
        self.set_timer(wait, Timer::Rescale(id));
    }

    pub(super) fn rescale(&mut self, id: WorkloadId) {
        let Some(mut running) = self.scalers.0.remove(&id) else { return };
        let now = self.now;
        let ids = self.controllers.pods(id).filter(|pod| self.pods.get(*pod).is_some());
        let ids: Vec<_> = ids.collect();
        let serving = running.spec.inference.as_ref().and_then(|_| self.serving(id));
        let pods: Vec<_> = ids.iter().map(|pod| self.replica(*pod, serving)).collect();
        let metrics = running.spec.metrics.iter().enumerate();
        let readings = metrics.map(|(index, metric)| self.read(id, &running, index, metric, &ids));
        let readings: Vec<_> = readings.collect();
        let schedule =
            (self.scheduler == Scheduler::Windlass).then_some(&running.declared.schedule);
        let seen = Observation {
            now,
            replicas: self.controllers.wanted(id),
            status_replicas: ids.len() as u32,
            pods: &pods,
            readings: &readings,
            scheduled_minimum: schedule
                .map_or(0, |it| it.minimum(now, now + running.scaler.lead_time())),
        };
        let decision = running.scaler.step(&running.spec, &seen);
        if decision.replicas != seen.replicas {
            running.scaler.scaled(now, seen.replicas, decision.replicas);
            self.scale(id, decision.replicas);
        }
        let is_ahead = decision.expected > decision.replicas;
        self.expect(&mut running, if is_ahead { decision.expected } else { 0 });
        if now + SYNC_PERIOD <= running.until {
            self.set_timer(SYNC_PERIOD, Timer::Rescale(id));
        }
        self.scalers.0.insert(id, running);
    }

    fn expect(&mut self, running: &mut Running, pods: u32) {
        let (told, at) = running.expected;
        if pods != told || (pods > 0 && self.now.since(at) > Expectation::LASTS / 2) {
            running.expected = (pods, self.now);
            let expectation = Expectation {
                key: running.key.clone(),
                selector: running.service.selector.clone(),
                pods,
                template: Some(Box::new(running.template.clone())),
            };
            self.engine.handle(self.now, Event::Expect(expectation));
        }
    }

    fn replica(&self, id: PodId, serving: Option<Serving>) -> Replica {
        let (pod, ready_since) = (&self.pods[id].pod, self.pods[id].ready_since);
        // When a pod from the manifests turned ready is not known.
        let is_known = |since: &Time| *since > self.script.start;
        let since = ready_since.filter(is_known).unwrap_or_default();
        Replica {
            phase: pod.phase,
            terminating: pod.terminating,
            created: pod.created,
            started: ready_since.map(|_| since),
            readiness: ready_since.map(|_| Readiness { ready: true, since }),
            serving: serving.filter(|_| ready_since.is_some()),
        }
    }

    /// What each ready model server reports.
    fn serving(&mut self, id: WorkloadId) -> Option<Serving> {
        let flow = self.traffic.at(id, self.now)?;
        let running = flow.signal(Signal::Running, true);
        Some(Serving {
            at: self.now,
            running,
            queued: flow.signal(Signal::Queued, true),
            throughput: Some(running / flow.plan.request_time.as_secs_f64()),
            latency: (running > 0.0).then(|| flow.wait()),
        })
    }

    fn read(
        &mut self,
        id: WorkloadId,
        running: &Running,
        index: usize,
        metric: &Metric,
        pods: &[PodId],
    ) -> Result<Reading, Name> {
        let now = self.now;
        if matches!(metric.kind, MetricKind::Resource | MetricKind::ContainerResource) {
            let container = running.declared.origins[index].container.as_deref();
            let load = self.traffic.at(id, now).map(|flow| flow.load());
            let read = |pod: &PodId| self.resource(*pod, container, &metric.name, load);
            return Ok(Reading::PerPod(pods.iter().map(read).collect()));
        }
        let signal = match &*metric.name {
            STOCK_METRIC => Signal::Requests,
            name => running.service.signals.get(name).copied().unwrap_or(Signal::Demand),
        };
        let value = self.traffic.at(id, now).map(|it| it.signal(signal, metric.kind.is_per_pod()));
        let sample = value.and_then(|value| Sample::of(value, now)).ok_or("there is no traffic")?;
        Ok(match metric.kind.is_per_pod() {
            true => Reading::PerPod(vec![
                PodReading { sample: Some(sample), request: None };
                pods.len()
            ]),
            false => Reading::Total(sample),
        })
    }

    /// Without a `usage`, a replica at full load uses the CPU that it requests.
    fn resource(
        &self,
        id: PodId,
        container: Option<&str>,
        name: &str,
        load: Option<f64>,
    ) -> PodReading {
        let requested = self.pods[id].pod.shape.requests.get(name);
        let assumed = load.filter(|_| name == CPU).map(|load| (load * requested as f64) as i64);
        let (used, requested) = match self.usage(id, container, name, load) {
            Some((used, requested)) => (Some(used), requested),
            None => (assumed, requested),
        };
        let thousandths =
            |amount: i64| if name == CPU { amount } else { amount.saturating_mul(1000) };
        PodReading {
            sample: used.map(|it| Sample {
                value: thousandths(it),
                at: self.now,
                window: SYNC_PERIOD,
            }),
            request: (requested > 0).then(|| thousandths(requested)),
        }
    }
}

/// An HPA cannot learn what a model server carries, so it is told.
fn as_hpa(declared: &Declared, service: &Service) -> Spec {
    let mut spec = Spec { mode: Mode::Reactive, ..declared.spec.clone() };
    if let Some(demand) = spec.inference.take().and(service.demand.as_ref()) {
        let target = Target::AverageValue((STOCK_FILL * demand.per_replica * 1000.0).ceil() as i64);
        spec.metrics.push(Metric { kind: MetricKind::Pods, name: STOCK_METRIC.into(), target });
    }
    spec
}
