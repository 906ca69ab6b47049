//! The figures of a simulation, as `-o json` prints them.

mod numbers;
mod table;

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use windlass_core::Time;

pub(crate) use self::numbers::{amount, wait};
pub use self::numbers::{grouped, percent};
use crate::history::{Ending, GroupAccount, History, Story};
use crate::ledger::{Ledger, Use};
use crate::plan::Plan;
use crate::services;
use crate::stock::Scheduler;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub scenario: String,
    pub seed: u64,
    pub start: Timestamp,
    pub seconds: f64,
    /// Windlass first.
    pub runs: Vec<Figures>,
    /// How Windlass left the cluster.
    #[serde(rename = "final")]
    pub final_state: Plan,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub scheduler: Scheduler,
    pub gpu_hours: GpuHours,
    /// Of the idle ones: free while waiting pods asked for as many.
    pub stranded_gpu_hours: f64,
    /// Of the idle ones: ordered and not yet registered, and on groups' nodes that run only daemons.
    pub booting_gpu_hours: f64,
    pub empty_node_gpu_hours: f64,
    /// `None` if no node has a price.
    pub cost: Option<f64>,
    pub highest_hourly_cost: Option<f64>,
    pub node_groups: Vec<NodeGroup>,
    pub jobs: Jobs,
    pub job_waits: Waits,
    /// Of the jobs, those that are gangs.
    pub gang_waits: Waits,
    /// Those with 64 GPUs or more, with at most 8, and with a priority above zero.
    pub large_job_waits: Waits,
    pub small_job_waits: Waits,
    pub urgent_job_waits: Waits,
    pub replica_waits: Waits,
    /// Of the workloads whose usage the scenario gives.
    pub sizes: Option<crate::sizes::Sizes>,
    /// The workloads that have traffic.
    pub services: Vec<services::Service>,
    pub evictions: usize,
    pub node_failures: u32,
    /// Those that a node shutdown left, and nothing has removed.
    pub failed_pods_left: usize,
    /// The longest first.
    pub wait_reasons: Vec<WaitReason>,
}

/// `paid` is the sum of the others.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GpuHours {
    pub paid: f64,
    pub useful: f64,
    pub held_by_partial_gangs: f64,
    pub idle: f64,
    pub lost: f64,
}

/// Machines count from their order to their deletion.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeGroup {
    pub name: String,
    pub capacity_type: String,
    pub node_hours: f64,
    pub cost: f64,
    pub most_nodes: i64,
    pub final_nodes: i64,
    pub bought: u32,
    pub released: usize,
    pub reclaims: u32,
    /// How often its provider could not deliver.
    pub faults: u32,
}

/// Each job that arrived is in one of the other counts.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Jobs {
    pub arrived: usize,
    pub finished: usize,
    pub failed: usize,
    pub unfinished: usize,
    pub never_started: usize,
    /// From the start of the run.
    pub last_finish_seconds: Option<f64>,
}

/// From arrival until the first work. What never started ranks last, and a percentile that falls
/// there is `None`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waits {
    pub count: usize,
    pub never_started: usize,
    /// Of those that started.
    pub mean_seconds: Option<f64>,
    pub p50_seconds: Option<f64>,
    pub p95_seconds: Option<f64>,
    /// These two add the waits after evictions and failures. What still waits ranks last.
    pub total_mean_seconds: Option<f64>,
    pub total_p95_seconds: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitReason {
    pub reason: String,
    pub pods: u64,
    pub pod_hours: f64,
    pub gpu_hours: f64,
    /// The message of the pod that waited longest.
    pub example: String,
}

impl Figures {
    pub(crate) fn new(
        scheduler: Scheduler,
        ledger: &Ledger,
        history: &History,
        start: Time,
        end: Time,
    ) -> Self {
        let hours = |usage| ledger.curve(usage).gpu_hours(end);
        let waits = |wanted: fn(&Story) -> bool| {
            Waits::of(history.stories.iter().filter(|story| story.measured && wanted(story)))
        };
        let reasons = history.causes.iter().map(|(headline, cause)| WaitReason {
            reason: headline.clone(),
            pods: cause.pods,
            pod_hours: cause.pod_hours,
            gpu_hours: cause.gpu_hours,
            example: cause.example.clone(),
        });
        let mut wait_reasons: Vec<_> = reasons.collect();
        wait_reasons.sort_by(|one, other| other.pod_hours.total_cmp(&one.pod_hours));
        Self {
            scheduler,
            gpu_hours: GpuHours {
                paid: ledger.paid.gpu_hours(end),
                useful: hours(Use::Useful),
                held_by_partial_gangs: hours(Use::Held),
                idle: hours(Use::Idle),
                lost: hours(Use::Lost),
            },
            stranded_gpu_hours: ledger.stranded.gpu_hours(end),
            booting_gpu_hours: ledger.booting.gpu_hours(end),
            empty_node_gpu_hours: ledger.vacant.gpu_hours(end),
            cost: ledger.bill.map(|bill| bill.total(end)),
            highest_hourly_cost: ledger.bill.map(|bill| bill.highest_rate),
            node_groups: history.groups.iter().map(|group| NodeGroup::of(group, end)).collect(),
            failed_pods_left: history.failed_pods_left,
            jobs: Jobs::of(history, start),
            job_waits: waits(|story| !story.is_replica),
            gang_waits: waits(|story| !story.is_replica && story.is_gang),
            large_job_waits: waits(|story| !story.is_replica && story.gpus >= 64_000),
            small_job_waits: waits(|story| !story.is_replica && story.gpus <= 8000),
            urgent_job_waits: waits(|story| !story.is_replica && story.is_urgent),
            replica_waits: waits(|story| story.is_replica),
            sizes: history.sizes.as_ref().map(|account| account.close(end)),
            services: history.services.iter().map(|account| account.close(end)).collect(),
            evictions: history.evictions.len(),
            node_failures: history.node_failures,
            wait_reasons,
        }
    }
}

impl NodeGroup {
    fn of(account: &GroupAccount, end: Time) -> Self {
        Self {
            name: account.name.to_string(),
            capacity_type: format!("{:?}", account.capacity),
            node_hours: account.curve.gpu_hours(end),
            cost: account.bill.total(end),
            most_nodes: account.most_machines,
            final_nodes: account.machines,
            bought: account.bought,
            released: account.released.len(),
            reclaims: account.reclaims,
            faults: account.faults,
        }
    }
}

impl GpuHours {
    pub(crate) fn of(&self, usage: Use) -> f64 {
        match usage {
            Use::Useful => self.useful,
            Use::Lost => self.lost,
            Use::Held => self.held_by_partial_gangs,
            Use::Idle => self.idle,
        }
    }

    pub(crate) fn share(&self, usage: Use) -> f64 {
        if self.paid > 0.0 { self.of(usage) / self.paid } else { 0.0 }
    }
}

impl Jobs {
    fn of(history: &History, start: Time) -> Self {
        let mut jobs = Self::default();
        let took_part = |story: &&Story| story.measured || story.started.is_some();
        for story in history.stories.iter().filter(|story| !story.is_replica).filter(took_part) {
            jobs.arrived += 1;
            match (story.started, story.ended) {
                (None, _) => jobs.never_started += 1,
                (_, None) => jobs.unfinished += 1,
                (_, Some((_, Ending::Failed))) => jobs.failed += 1,
                (_, Some((time, Ending::Finished))) => {
                    jobs.finished += 1;
                    let seconds = time.since(start).as_secs_f64();
                    jobs.last_finish_seconds =
                        Some(seconds.max(jobs.last_finish_seconds.unwrap_or(0.0)));
                }
            }
        }
        jobs
    }
}

impl Waits {
    fn of<'a>(stories: impl Iterator<Item = &'a Story> + Clone) -> Self {
        let count = stories.clone().count();
        let sorted = |wait: fn(&Story) -> Option<Duration>| {
            let mut waits: Vec<_> = stories.clone().filter_map(wait).collect();
            waits.sort_unstable();
            waits
        };
        let first = sorted(|story| Some(story.started?.since(story.arrived)));
        let total = sorted(Story::total_wait);
        let mean = |waits: &[Duration]| {
            let sum: f64 = waits.iter().map(Duration::as_secs_f64).sum();
            (!waits.is_empty()).then(|| sum / waits.len() as f64)
        };
        let percentile = |waits: &[Duration], percent: usize| {
            let rank = (count * percent).div_ceil(100);
            Some(waits.get(rank.checked_sub(1)?)?.as_secs_f64())
        };
        Self {
            count,
            never_started: count - first.len(),
            mean_seconds: mean(&first),
            p50_seconds: percentile(&first, 50),
            p95_seconds: percentile(&first, 95),
            total_mean_seconds: mean(&total),
            total_p95_seconds: percentile(&total, 95),
        }
    }
}
