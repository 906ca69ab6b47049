//! What happened to each job and replica, and why pods waited.

use std::collections::BTreeMap;
use std::time::Duration;

use windlass_core::object::{CapacityType, Key, Name};
use windlass_core::{Constraint, Shortfall, Time, Wait};

use crate::ledger::{Bill, Curve, MilliGpus, Use, hours};

pub type StoryId = usize;

/// Of a Job, a gang of bare pods, a lone pod or one replica of a service.
#[derive(Debug, Default)]
pub struct Story {
    pub key: Key,
    pub is_replica: bool,
    pub is_gang: bool,
    pub is_urgent: bool,
    /// It ends when its controller says so, not with its last pod.
    pub is_job: bool,
    /// It needed the scheduler, so its wait counts.
    pub measured: bool,
    pub arrived: Time,
    /// When it first did work.
    pub started: Option<Time>,
    pub ended: Option<(Time, Ending)>,
    /// The most that its pods asked for at once.
    pub gpus: MilliGpus,
    /// For gangs: from when on its GPUs were put to which use.
    pub phases: Vec<(Time, Use)>,
    /// The waits that have ended, and since when it has done no work.
    waited: Duration,
    stopped: Option<Time>,
    gpus_now: MilliGpus,
    pods: u32,
    pods_working: u32,
    pods_held: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Failed,
}

impl Story {
    pub fn new(key: Key, arrived: Time) -> Self {
        Self { key, arrived, stopped: Some(arrived), ..Self::default() }
    }

    pub fn add_pod(&mut self, gpus: MilliGpus) {
        self.pods += 1;
        self.gpus_now += gpus;
        self.gpus = self.gpus.max(self.gpus_now);
    }

    pub fn remove_pod(&mut self, gpus: MilliGpus) {
        self.pods -= 1;
        self.gpus_now -= gpus;
    }

    pub fn has_pods(&self) -> bool {
        self.pods > 0
    }

    /// With the waits after evictions and failures. `None` while it still waits.
    pub fn total_wait(&self) -> Option<Duration> {
        let has_ended = self.started.is_some() && self.ended.is_some();
        (has_ended || self.stopped.is_none()).then_some(self.waited)
    }

    pub fn pod_moved(&mut self, now: Time, from: Use, to: Use) {
        for (count, usage) in
            [(&mut self.pods_working, Use::Useful), (&mut self.pods_held, Use::Held)]
        {
            *count = *count + u32::from(to == usage) - u32::from(from == usage);
        }
        let phase = match (self.pods_working, self.pods_held) {
            (0, 0) => Use::Idle,
            (0, _) => Use::Held,
            _ => Use::Useful,
        };
        if phase == Use::Useful {
            self.started.get_or_insert(now);
            self.waited += self.stopped.take().map_or(Duration::ZERO, |since| now.since(since));
        } else {
            self.stopped.get_or_insert(now);
        }
        if self.is_gang {
            self.phases.pop_if(|(since, _)| *since == now);
            if self.phases.last().map_or(Use::Idle, |(_, last)| *last) != phase {
                self.phases.push((now, phase));
            }
        }
    }
}

#[derive(Default)]
pub struct History {
    pub stories: Vec<Story>,
    /// By headline.
    pub causes: BTreeMap<String, Cause>,
    pub evictions: Vec<(Key, Key)>,
    pub node_failures: u32,
    /// `None` unless the scenario gives some workload's usage.
    pub sizes: Option<crate::sizes::Account>,
    /// In the order of the script's workloads.
    pub services: Vec<crate::services::Account>,
    /// In the order of the script's suppliers.
    pub groups: Vec<GroupAccount>,
    /// Those that a node shutdown left, and that are still there at the end.
    pub failed_pods_left: usize,
}

pub struct GroupAccount {
    pub name: Name,
    pub capacity: CapacityType,
    /// The machines that are paid for, in thousandths.
    pub curve: Curve,
    pub bill: Bill,
    pub machines: i64,
    pub most_machines: i64,
    pub bought: u32,
    pub released: Vec<Name>,
    pub reclaims: u32,
    pub faults: u32,
}

impl GroupAccount {
    pub fn new(name: &Name, capacity: CapacityType, start: Time) -> Self {
        let (curve, bill, released) = (Curve::new(start), Bill::default(), Vec::new());
        let (machines, most_machines, bought, reclaims, faults) = Default::default();
        let name = name.clone();
        Self {
            name,
            capacity,
            curve,
            bill,
            machines,
            most_machines,
            bought,
            released,
            reclaims,
            faults,
        }
    }

    pub fn pay(&mut self, now: Time, machines: i64, hourly_price: f64) {
        self.curve.shift(now, machines * 1000);
        self.bill.shift(now, hourly_price);
        self.machines += machines;
        self.most_machines = self.most_machines.max(self.machines);
    }
}

pub struct Cause {
    pub pods: u64,
    pub pod_hours: f64,
    pub gpu_hours: f64,
    /// The full message of the pod that waited longest.
    pub example: String,
    longest: Duration,
}

impl History {
    pub fn open(&mut self, story: Story) -> StoryId {
        self.stories.push(story);
        self.stories.len() - 1
    }

    pub fn pod_waited(&mut self, wait: &Wait, span: Duration, gpus: MilliGpus) {
        let cause = self.causes.entry(headline(wait)).or_insert_with(|| Cause {
            pods: 0,
            pod_hours: 0.0,
            gpu_hours: 0.0,
            example: wait.to_string(),
            longest: span,
        });
        cause.pods += 1;
        cause.pod_hours += hours(span);
        cause.gpu_hours += hours(span) * gpus as f64 / 1000.0;
        if span > cause.longest {
            (cause.longest, cause.example) = (span, wait.to_string());
        }
    }
}

/// Tells a fragmented cluster from a full one, as it was when the wait was reported.
fn headline(wait: &Wait) -> String {
    match wait {
        Wait::NoRoom(Shortfall {
            constraint: Constraint::Resource(name),
            amounts: Some(amounts),
            ..
        }) if amounts.free >= amounts.needed => format!("Enough {name} was free, but scattered"),
        _ => wait.headline(),
    }
}
