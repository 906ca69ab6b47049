//! Requests, as a fluid. Ready replicas share one queue, which grows while demand is beyond them
//! and which requests leave when they time out.

use std::collections::BTreeMap;
use std::time::Duration;

use windlass_api::workload::Workload;
use windlass_core::Time;
use windlass_core::object::Phase;

use super::World;
use super::pods::PodId;
use crate::scenario::Signal;
use crate::script::{Demand, WorkloadId};
use crate::services::Account;

/// Latency is sampled this often while the queue changes.
const QUEUE_STEP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Traffic<'a>(BTreeMap<WorkloadId, Flow<'a>>);

pub struct Flow<'a> {
    pub plan: &'a Demand,
    pub account: Account,
    appeared: Time,
    /// How far it has been played.
    now: Time,
    /// The samples that are yet to come.
    samples: &'a [(Duration, f64)],
    demand: f64,
    queued: f64,
    ready: usize,
}

impl Flow<'_> {
    fn capacity(&self) -> f64 {
        self.ready as f64 * self.plan.per_replica
    }

    pub fn running(&self) -> f64 {
        if self.queued > 0.0 { self.capacity() } else { self.demand.min(self.capacity()) }
    }

    pub fn wait(&self) -> Duration {
        let seconds = self.queued / self.capacity() * self.plan.request_time.as_secs_f64();
        let wait = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        if self.queued > 0.0 { wait.min(self.plan.timeout) } else { Duration::ZERO }
    }

    /// The share of a ready replica's capacity that is in use.
    pub fn load(&self) -> f64 {
        self.running() / self.capacity().max(f64::MIN_POSITIVE)
    }

    /// For the whole service, or for each ready replica.
    pub fn signal(&self, signal: Signal, per_replica: bool) -> f64 {
        let shares = if per_replica { self.ready.max(1) as f64 } else { 1.0 };
        match signal {
            Signal::Demand => self.demand / shares,
            Signal::Running => self.running() / shares,
            Signal::Queued => self.queued / shares,
            Signal::Requests => (self.running() + self.queued) / shares,
            Signal::Latency if self.demand == 0.0 => 0.0,
            Signal::Latency => (self.wait() + self.plan.request_time).as_secs_f64(),
            Signal::Utilization => 100.0 * self.load(),
        }
    }

    fn advance(&mut self, to: Time) {
        while let Some(((offset, demand), rest)) =
            self.samples.split_first().filter(|((offset, _), _)| self.appeared + *offset <= to)
        {
            self.flow(self.appeared + *offset);
            (self.samples, self.demand) = (rest, *demand);
            self.record();
        }
        self.flow(to);
    }

    /// At the present demand and capacity.
    fn flow(&mut self, to: Time) {
        let Demand { request_time, timeout, .. } = *self.plan;
        let longest = self.demand * timeout.div_duration_f64(request_time);
        while self.now < to {
            let excess = self.demand - self.capacity();
            let after = |span: Duration| {
                (self.queued + excess * span.div_duration_f64(request_time)).clamp(0.0, longest)
            };
            let left = to.since(self.now);
            let is_steady = after(left) == self.queued;
            // Long stretches get at most a hundred samples or so.
            let span = if is_steady { left } else { left.min(QUEUE_STEP.max(left / 16)) };
            self.queued = after(span);
            self.now = self.now + span;
            let latency = self.wait() + request_time;
            self.account.count_requests(self.demand * span.as_secs_f64(), latency);
        }
    }

    fn record(&mut self) {
        let (demand, capacity) = (self.demand / self.plan.per_replica, self.ready as f64);
        let served = demand.min(capacity);
        let heights = [served, demand - served, capacity - served];
        self.account.levels.iter_mut().zip(heights).for_each(|(level, it)| level.set(self.now, it));
    }
}

impl<'a> Traffic<'a> {
    /// Played up to `now`.
    pub fn at(&mut self, id: WorkloadId, now: Time) -> Option<&mut Flow<'a>> {
        let flow = self.0.get_mut(&id)?;
        flow.advance(now);
        Some(flow)
    }

    pub fn close(self, end: Time) -> Vec<Account> {
        let close = |mut flow: Flow| {
            flow.advance(end);
            flow.account
        };
        self.0.into_values().map(close).collect()
    }
}

impl World<'_> {
    pub(super) fn add_service(&mut self, id: WorkloadId, workload: &Workload) {
        let (script, now) = (self.script, self.now);
        let Some(service) = script.services.by_workload.get(&id) else { return };
        if let Some(plan) = &service.demand {
            let account =
                Account::new(workload.metadata.key(), script.start, now, workload.wanted());
            let samples = &plan.samples;
            let flow = Flow {
                plan,
                account,
                appeared: now,
                now,
                samples,
                demand: 0.0,
                queued: 0.0,
                ready: 0,
            };
            self.traffic.0.insert(id, flow);
        }
        self.add_scaler(id, service, workload);
    }

    /// The pod has changed.
    pub(super) fn note_for_traffic(&mut self, id: PodId) {
        let pod = &mut self.pods[id];
        let is_ready = pod.is_live() && pod.pod.phase == Phase::Running && !pod.is_crashing;
        if is_ready == pod.ready_since.is_some() {
            return;
        }
        pod.ready_since = is_ready.then_some(self.now);
        if let Some(flow) = pod.controller.and_then(|it| self.traffic.at(it, self.now)) {
            flow.ready = if is_ready { flow.ready + 1 } else { flow.ready - 1 };
            flow.record();
        }
    }

    pub(super) fn load_time(&self, id: PodId) -> Duration {
        let service =
            self.pods[id].controller.and_then(|it| self.script.services.by_workload.get(&it));
        service.map_or(Duration::ZERO, |service| service.load_time)
    }
}
