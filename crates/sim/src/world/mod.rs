//! Everything around the engine, on virtual time. It decides nothing about placement.
//!
//! Each file plays one part and extends [`World`]. A part tells the engine of a change through
//! [`World::publish`], and asks for a later turn with a [`Timer`].

mod api_server;
mod budgets;
mod claimed_gpus;
mod claims;
mod cloud;
mod controllers;
mod device_taints;
mod drivers;
mod gangs;
mod health;
mod kubelets;
mod nodes;
mod pods;
mod scalers;
mod sizing;
mod traffic;
mod volumes;
mod work;

use std::collections::BTreeMap;
use std::time::Duration;

use windlass_core::object::{DeviceId, Key, Kind, Name, Object};
use windlass_core::{Engine, Event, Time};

use crate::Error;
use crate::history::History;
use crate::ledger::Ledger;
use crate::plan::Plan;
use crate::scenario::{DeviceState, Span};
use crate::script::{Cue, Script, WorkloadId};
use crate::stock::Scheduler;
use api_server::ApiServer;
use budgets::Budgets;
use claimed_gpus::ClaimedGpus;
use claims::Claims;
use cloud::Cloud;
use controllers::Controllers;
use device_taints::DeviceTaints;
use drivers::Drivers;
use gangs::Groups;
use nodes::Nodes;
use pods::{PodId, Pods};
use volumes::Volumes;
pub use work::Effort;
use work::Work;

/// A run without a set end is over once only the engine's own retries have gone on for this long.
/// It outlasts the engine's longest hold. The time is not billed unless something comes of it.
const PATIENCE: Duration = Duration::from_secs(86_400);
pub const MOST_PODS_AT_ONCE: usize = 1_000_000;
const STEPS_BETWEEN_PROGRESS: u64 = 1024;

enum Timer {
    PodStarted(PodId),
    PodStopped(PodId),
    NodeRepaired(Name),
    FaultOver(DeviceState, DeviceId),
    DeviceTainted(PodId),
    BindClaim(Key),
    BackoffOver(WorkloadId),
    JobDeadline(WorkloadId),
    Measure,
    Rescale(WorkloadId),
}

/// Timers that are due together fire in the order in which they were set.
type TimerId = (Time, u64);

pub struct World<'a> {
    script: &'a Script,
    /// What is left of the script.
    cues: &'a [(Time, Cue)],
    scheduler: Scheduler,
    engine: Engine,
    now: Time,
    /// When something other than the engine last moved.
    last_change: Time,
    timers: BTreeMap<TimerId, Timer>,
    serial: u64,
    api_server: ApiServer,
    nodes: Nodes,
    cloud: Cloud,
    pods: Pods,
    budgets: Budgets,
    groups: Groups,
    volumes: Volumes,
    claims: Claims,
    claimed_gpus: ClaimedGpus,
    drivers: Drivers,
    device_taints: DeviceTaints,
    controllers: Controllers,
    sizing: sizing::Sizing,
    traffic: traffic::Traffic<'a>,
    scalers: scalers::Scalers<'a>,
    work: Work,
}

impl<'a> World<'a> {
    pub fn new(script: &'a Script, scheduler: Scheduler) -> Self {
        let mut work = Work::new(script.start);
        work.history.groups = Cloud::accounts(script);
        Self {
            script,
            cues: &script.cues,
            scheduler,
            engine: Engine::new(scheduler.settings(&script.cluster_autoscaler)),
            now: script.start,
            last_change: script.start,
            timers: BTreeMap::new(),
            serial: 0,
            api_server: ApiServer::new(script),
            nodes: Nodes::default(),
            cloud: Cloud::new(script),
            pods: Pods::default(),
            budgets: Budgets::default(),
            groups: Groups::default(),
            volumes: Volumes::default(),
            claims: Claims::default(),
            claimed_gpus: ClaimedGpus::default(),
            drivers: Drivers::default(),
            device_taints: DeviceTaints::default(),
            controllers: Controllers::default(),
            sizing: Default::default(),
            traffic: Default::default(),
            scalers: Default::default(),
            work,
        }
    }

    /// Returns when the run ended. `progress` is told the share that is done.
    pub fn run(&mut self, progress: &mut dyn FnMut(f64)) -> Result<Time, Error> {
        let Script { start, end, .. } = *self.script;
        let expected =
            end.or(self.cues.last().map(|(time, _)| *time)).unwrap_or(start).since(start);
        for step in 1.. {
            self.play_what_is_due()?;
            for (id, action) in self.engine.poll(self.now) {
                self.send_request(id, action);
            }
            let Some(next) = self.next_moment() else { break };
            self.now = next;
            if step % STEPS_BETWEEN_PROGRESS == 0 {
                progress(next.since(start).div_duration_f64(expected).min(1.0));
            }
        }
        Ok(end.unwrap_or(self.last_change))
    }

    fn next_moment(&mut self) -> Option<Time> {
        let change = self.next_change();
        let last = match (self.script.end, change) {
            (Some(end), _) => end,
            (None, Some(_)) => self.script.start + Span::LONGEST.0,
            (None, None) => self.end_of_patience(),
        };
        let moments = [
            change,
            self.api_server.next_answer(),
            self.drivers.next_answer(),
            self.cloud.next_step(),
            self.engine.next_wakeup(),
        ];
        moments
            .into_iter()
            .flatten()
            .min()
            .map(|next| next.max(self.now))
            .filter(|next| *next <= last)
    }

    fn next_change(&self) -> Option<Time> {
        let cue = self.cues.first().map(|(time, _)| *time);
        let timer = self.timers.first_key_value().map(|((time, _), _)| *time);
        [cue, timer, self.work.next_finish().map(|(time, _)| time)].into_iter().flatten().min()
    }

    fn play_what_is_due(&mut self) -> Result<(), Error> {
        let now = self.now;
        if self.next_change().is_some_and(|time| time <= now) {
            self.last_change = now;
        }
        if !self.cues.is_empty() || self.work.next_finish().is_some() {
            self.end_lull();
        }
        while let Some((_, pod)) = self.work.next_finish().filter(|(time, _)| *time <= now) {
            self.finish_pod(pod);
        }
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let timer = timer.remove();
            if !matches!(timer, Timer::PodStarted(_) | Timer::PodStopped(_)) {
                self.end_lull();
            }
            self.fire(timer);
        }
        while let Some(((_, cue), rest)) =
            self.cues.split_first().filter(|((time, _), _)| *time <= now)
        {
            self.cues = rest;
            self.play(cue);
        }
        self.answer_requests();
        self.answer_binding_conditions();
        self.play_cloud();
        while self.sync_next_workload() {
            if self.pods.count() > MOST_PODS_AT_ONCE {
                return Err(Error::TooLarge { what: "pods at once", most: MOST_PODS_AT_ONCE });
            }
        }
        self.work.disband_empty_crews();
        self.review_budgets();
        Ok(())
    }

    fn play(&mut self, cue: &Cue) {
        match cue {
            Cue::Node { node, hourly_price } => self.add_given_node(node, *hourly_price),
            Cue::Slice(slice) => self.add_slice((**slice).clone()),
            Cue::Object(object) => match (**object).clone() {
                Object::Group(group) => self.apply_group(group, None),
                Object::VolumeClaim(claim) => self.add_claim(claim),
                Object::Volume(volume) => self.add_volume(volume),
                Object::StorageClass(class) => self.add_storage_class(class),
                Object::DeviceClaim(claim) => self.add_device_claim(*claim),
                Object::DeviceClass(class) => {
                    self.claimed_gpus.add_class(&class);
                    self.publish(Object::DeviceClass(class));
                    self.follow_device_taints(&self.drivers.pools());
                }
                Object::DeviceTaintRule(rule) => self.add_taint_rule(rule),
                Object::NodeGroup(group) => self.add_node_group(*group),
                Object::DisruptionBudget(budget) => self.add_budget(budget),
                other => self.publish(other),
            },
            Cue::Pod { pod, effort } => self.add_bare_pod((**pod).clone(), **effort),
            Cue::Workload(id) => self.add_workload(*id),
            Cue::Replicas { workload, count } => self.scale(*workload, *count),
            Cue::Market { supplier, change } => self.change_market(*supplier, *change),
            Cue::Outage { node, length } => self.fail_node(node, *length),
            Cue::DeviceFault { state, device, length } => self.begin_fault(*state, device, *length),
        }
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::PodStarted(pod) => self.start_pod(pod),
            Timer::PodStopped(pod) => self.remove_pod(pod),
            Timer::NodeRepaired(node) => self.repair_node(&node),
            Timer::FaultOver(state, device) => self.end_fault(state, &device),
            Timer::DeviceTainted(pod) => self.delete_for_taint(pod),
            Timer::BindClaim(claim) => self.bind_claim(&claim),
            Timer::Rescale(workload) => self.rescale(workload),
            Timer::BackoffOver(job) => self.controllers.wake(job),
            Timer::Measure => self.measure(),
            Timer::JobDeadline(job) => self.expire_job(job),
        }
    }

    fn set_timer(&mut self, delay: Duration, timer: Timer) -> TimerId {
        let id = (self.now + delay, self.next_serial());
        self.timers.insert(id, timer);
        id
    }

    fn cancel_timer(&mut self, id: Option<TimerId>) {
        if let Some(id) = id {
            self.timers.remove(&id);
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn next_version(&mut self) -> Name {
        self.next_serial().to_string().into()
    }

    fn publish(&mut self, object: Object) {
        if let Some(object) = self.scheduler.view(object) {
            self.engine.handle(self.now, Event::Applied(object));
        }
    }

    fn publish_deletion(&mut self, kind: Kind, key: Key) {
        self.engine.handle(self.now, Event::Deleted(kind, key));
    }

    /// Closes the books at `end`, which is no earlier than the end of the run.
    pub fn close(mut self, end: Time) -> (Ledger, History, Plan) {
        self.now = end;
        let plan = self.final_plan();
        self.end_all_waits();
        let remnants = self.pods.ids().filter(|id| self.pods[*id].pod.mooring.is_remnant);
        self.work.history.failed_pods_left = remnants.count();
        self.work.history.services = self.traffic.close(end);
        (self.work.ledger, self.work.history, plan)
    }
}
